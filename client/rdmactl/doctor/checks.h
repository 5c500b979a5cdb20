/* SPDX-License-Identifier: MIT */
/* The checks. Each adds its findings, and reads nothing but the exam's facts. */
#pragma once

#include "client/rdmactl/doctor/exam.h"

#define CABLE_ADVICE "Reseat, clean or replace the cable and its modules"

void check_access(struct exam *exam, const struct rd_host_device *device);

/* These are for an active port that jobs may use. */
void check_port(struct exam *exam, const struct exam_port *it);
void check_qos(struct exam *exam, const struct exam_port *it);
void check_shared_subnet(struct exam *exam, const struct exam_port *it);
void check_gpu_path(struct exam *exam, const struct exam_port *it);

void check_history(struct exam *exam, const struct exam_port *it);

/* After those, since a port with a failure does not count. It also explains ports that are down. */
void check_expectations(struct exam *exam);

void check_inventory(struct exam *exam);
void check_gpudirect(struct exam *exam);
void check_rdma_cm(struct exam *exam);
void check_memlock(struct exam *exam);
void check_daemon(struct exam *exam);

/* A new string with a sentence for each card that has no RDMA device, each after a space. */
char *describe_idle_cards(const struct rd_host *host);
