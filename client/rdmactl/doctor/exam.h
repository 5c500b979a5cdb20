/* SPDX-License-Identifier: MIT */
/* One judging of the facts: what was asked for, the ports that it covers, and what follows. */
#pragma once

#include "client/rdmactl/doctor/facts.h"
#include "client/rdmactl/doctor/findings.h"
#include "common/host/verdict.h"

/* A port that is examined, with everything that is known about it. */
struct exam_port {
    const struct rd_host_device *device;
    const struct rd_host_port *port;
    const struct port_reading *reading; /* never NULL, but empty if the device was not tried */
    const struct port_history *history; /* NULL unless the daemon knows the port */
    const struct rd_host_gid *gid;      /* the best, or NULL */
    const struct rd_pci_function *gpu;  /* the nearest on its PCIe switch, or NULL */
    bool is_named;                      /* by the command line or by health.expected_up */
    bool is_named_by_upper;             /* by an interface above its own, which picks the GID */
    char *left_out;                     /* why it is not recommended, or NULL */
};

struct exam {
    const struct facts *facts;
    struct rd_expectation from_options; /* --expect-ports and --expect-rate */
    uint64_t expected_memlock;
    bool has_expected_memlock;

    GPtrArray *devices; /* those that are examined; borrowed */
    GArray *ports;      /* struct exam_port */
    struct findings findings;
    json_object *environment; /* variables and their values */
};

#define EACH_PORT(it, exam) RD_EACH_OF (exam_port, it, (exam)->ports)

/* Picks the devices and ports, once the first four members are set. The lists are ids. */
void exam_begin(struct exam *exam, json_object *ignored, json_object *failing);
void exam_clear(struct exam *exam);

/* NULL if the device was not tried. */
const struct device_reading *reading_of(const struct facts *facts, const char *device);

static inline struct subject subject_of(const struct exam_port *it)
{
    return (struct subject){it->device->name, it->port->number};
}

/* Takes over both sentences. */
static inline void find_on_port(struct exam *exam, enum finding_id id, const struct exam_port *it,
                                char *cause, char *fix)
{
    findings_add(&exam->findings, id, subject_of(it), cause, fix);
}

static inline bool is_for_jobs(const struct rd_host_device *device)
{
    return device->role == RD_DEVICE_CARD || device->role == RD_DEVICE_VIRTUAL_FUNCTION;
}

/* Whether it has a routable address in this network namespace. */
bool has_address_here(const struct rd_host_port *port);

/* Whether it is a virtual function of a host in switchdev mode that waits for a pod or is in one.
 */
bool is_for_pods(const struct rd_host *host, const struct rd_host_device *device);

/* By the checks so far. */
bool is_usable(const struct exam *exam, const struct exam_port *it);

/* The interface of the best GID, or else the port's own. NULL if there is neither. */
const char *netdev_of(const struct exam_port *it);

/* 0 if it is unknown. */
uint32_t netdev_mtu_of(const struct exam_port *it);

/* A name for a command in a fix, with a placeholder for NULL. */
const char *interface_word(const char *name);
