/* SPDX-License-Identifier: MIT */
/* What the doctor can find. Scripts rely on the ids, so they never change. */
#pragma once

#include "client/rdmactl/base/jsonutil.h"

enum severity {
    SEVERITY_NOTE,
    SEVERITY_WARNING,
    SEVERITY_FAILURE,
};

/* clang-format off */
#define FINDINGS(X) \
    X(no_device, FAILURE) \
    X(device_missing, FAILURE) \
    X(no_device_node, FAILURE) \
    X(permission_denied, FAILURE) \
    X(no_provider, FAILURE) \
    X(device_unusable, FAILURE) \
    X(device_stalled, FAILURE) \
    X(no_active_port, FAILURE) \
    X(too_few_ports, FAILURE) \
    X(port_down, FAILURE) \
    X(no_subnet_manager, FAILURE) \
    X(rate_too_low, FAILURE) \
    X(no_gid, FAILURE) \
    X(netdev_mtu_too_small, FAILURE) \
    X(memlock_too_low, FAILURE) \
    X(memlock_limited, WARNING) \
    X(no_routable_gid, WARNING) \
    X(rdma_mtu_too_small, WARNING) \
    X(pcie_too_slow, WARNING) \
    X(errors_rising, WARNING) \
    X(port_flapping, WARNING) \
    X(port_degraded, WARNING) \
    X(daemon_stalled, WARNING) \
    X(object_held, WARNING) \
    X(object_gone, WARNING) \
    X(set_failed, WARNING) \
    X(no_daemon, NOTE) \
    X(object_ended, NOTE) \
    X(memlock_exempt, NOTE) \
    X(port_unused, NOTE) \
    X(port_was_down, NOTE) \
    X(counter_saturated, NOTE) \
    X(mtus_differ, NOTE) \
    X(gid_indices_differ, NOTE)
/* clang-format on */

#define FINDING_ID(id, severity) FINDING_##id,
enum finding_id {
    FINDINGS(FINDING_ID)
};
#undef FINDING_ID

struct finding {
    enum finding_id id;
    char *device;  /* NULL for the host */
    uint32_t port; /* 0 for the whole device */
    char *cause, *fix;
};

struct findings {
    GPtrArray *all;       /* struct finding */
    GPtrArray *list;      /* those that are not ignored, the worst first; borrowed */
    json_object *ignored; /* ids, borrowed */
};

/* What a finding is about. */
struct subject {
    const char *device;
    uint32_t port;
};

#define THE_HOST ((struct subject){0})

void findings_init(struct findings *findings, json_object *ignored);
void findings_clear(struct findings *findings);

/* Takes over both sentences. */
void findings_add(struct findings *findings, enum finding_id id, struct subject subject,
                  char *cause, char *fix);

#define SAY(...) g_strdup_printf(__VA_ARGS__)

/* SEVERITY_NOTE if there is none. */
enum severity findings_worst(const struct findings *findings);

/* Whether a failure, ignored or not, is about this port or its whole device. */
bool findings_rule_out(const struct findings *findings, struct subject port);

const char *finding_name(const struct finding *finding);
enum severity finding_severity(const struct finding *finding);
