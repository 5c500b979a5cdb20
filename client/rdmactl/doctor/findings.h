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
    X(mtu_too_low, FAILURE) \
    X(address_missing, FAILURE) \
    X(no_guid, FAILURE) \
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
    X(port_unknown, WARNING) \
    X(peer_down, WARNING) \
    X(peer_slower, WARNING) \
    X(peer_pcie_slower, WARNING) \
    X(firmware_differs, WARNING) \
    X(card_without_device, WARNING) \
    X(bond_member_down, WARNING) \
    X(not_for_jobs, WARNING) \
    X(gid_not_local, WARNING) \
    X(limited_pkey, WARNING) \
    X(pkey_indices_differ, WARNING) \
    X(subnets_differ, WARNING) \
    X(ports_share_subnet, WARNING) \
    X(qos_mismatch, WARNING) \
    X(qos_differs, WARNING) \
    X(pause_storm, WARNING) \
    X(no_rdma_cm, WARNING) \
    X(no_gpudirect, WARNING) \
    X(acs_redirects, WARNING) \
    X(iommu_translates, WARNING) \
    X(settings_unreadable, WARNING) \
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
    X(pause_storm_past, NOTE) \
    X(several_addresses, NOTE) \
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
    enum severity severity;
    char *device;  /* NULL for the host */
    uint32_t port; /* 0 for the whole device */
    char *cause, *fix;
};

struct findings {
    GPtrArray *all;                 /* struct finding */
    GPtrArray *list;                /* those that are not ignored; borrowed */
    GHashTable *ruled_out;          /* "DEVICE/PORT" of each failure */
    json_object *ignored, *failing; /* ids, borrowed */
};

/* What a finding is about. */
struct subject {
    const char *device;
    uint32_t port;
};

#define THE_HOST ((struct subject){0})

void findings_init(struct findings *findings, json_object *ignored, json_object *failing);
void findings_clear(struct findings *findings);

/* Takes over both sentences. */
void findings_add(struct findings *findings, enum finding_id id, struct subject subject,
                  char *cause, char *fix);

#define SAY(...) g_strdup_printf(__VA_ARGS__)

/* Puts the worst first, and otherwise keeps the order. */
void findings_sort(struct findings *findings);

/* Once they are sorted. SEVERITY_NOTE if there is none. */
enum severity findings_worst(const struct findings *findings);

/* Whether a failure, ignored or not, is about this port or its whole device. */
bool findings_rule_out(const struct findings *findings, struct subject port);

const char *finding_name(const struct finding *finding);
