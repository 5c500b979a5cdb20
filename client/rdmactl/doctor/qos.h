/* SPDX-License-Identifier: MIT */
/* Which priority a link gives RoCE traffic, and whether that priority is lossless. */
#pragma once

#include "client/rdmactl/doctor/facts.h"

/* The upper six bits of a type of service are its DSCP, and the other two are for ECN. */
#define DSCP_OF(tos) ((tos) >> 2)

/* Whether the link has PFC on some priority, and takes a packet's priority from its DSCP. */
bool has_dscp_pfc(const struct link_qos *link);

unsigned int priority_of(const struct link_qos *link, unsigned int dscp);
bool is_lossless(const struct link_qos *link, unsigned int dscp);

/* A type of service that the link makes lossless, or -1. */
int lossless_tos(const struct link_qos *link);

/* What a job on this port should ask for; 0 if it need not, or if that is unknown. */
unsigned int tos_for_jobs(const struct port_reading *port);

/* A new string that is the same for links that are set alike, or NULL without DCB. */
char *describe_qos(const struct link_qos *link);
