/* SPDX-License-Identifier: MIT */
/* Judges a host's ports against what is expected, and against each other. It reads no file. */
#pragma once

#include "common/host/expect.h"
#include "common/host/verdict.h"

/* Whether the caller knows of a fault that keeps an active port from counting, and reports it. */
typedef bool rd_port_fault_fn(const struct rd_host_device *device, const struct rd_host_port *port,
                              const void *data);

/*
 * Fills `judgement`, which the caller clears. Only devices that were read to RD_DEPTH_LINKS take
 * part, and PCIe links are compared only at RD_DEPTH_ALL. `node` and `has_fault` may be NULL.
 */
void rd_host_judge(const struct rd_host *host, const struct rd_good_node *node,
                   rd_port_fault_fn *has_fault, const void *data, struct rd_judgement *judgement);

/* NULL if the port took no part. One that has an expectation is expected up. */
const struct rd_judged_port *rd_judgement_find(const struct rd_judgement *judgement,
                                               const struct rd_host_port *port);
