/* SPDX-License-Identifier: MIT */
/* The names of the firmware's events. */
#include "daemon/mlx5/devx/eqe.h"

const struct rd_name rd_firmware_events[] = {
    {"completion", PRM_EVENT_COMPLETION},
    {"path_migrated", PRM_EVENT_PATH_MIGRATED},
    {"comm_established", PRM_EVENT_COMM_ESTABLISHED},
    {"sq_drained", PRM_EVENT_SQ_DRAINED},
    {"cq_error", PRM_EVENT_CQ_ERROR},
    {"wq_catastrophic", PRM_EVENT_WQ_CATASTROPHIC},
    {"path_migration_failed", PRM_EVENT_PATH_MIGRATION_FAILED},
    {"port_change", PRM_EVENT_PORT_CHANGE},
    {"nic_vport_change", PRM_EVENT_NIC_VPORT_CHANGE},
    {"wq_invalid_request", PRM_EVENT_WQ_INVALID_REQUEST},
    {"wq_access_error", PRM_EVENT_WQ_ACCESS_ERROR},
    {"srq_catastrophic", PRM_EVENT_SRQ_CATASTROPHIC},
    {"last_wqe_reached", PRM_EVENT_LAST_WQE_REACHED},
    {"srq_limit", PRM_EVENT_SRQ_LIMIT},
    {"port_module", PRM_EVENT_PORT_MODULE},
    {"temperature_warning", PRM_EVENT_TEMPERATURE_WARNING},
    {"dct_drained", PRM_EVENT_DCT_DRAINED},
    {"dct_key_violation", PRM_EVENT_DCT_KEY_VIOLATION},
    {"object_change", PRM_EVENT_OBJECT_CHANGE},
    {0},
};

const struct rd_name rd_port_changes[] = {
    {"down", PRM_PORT_DOWN},
    {"active", PRM_PORT_ACTIVE},
    {"initialized", PRM_PORT_INITIALIZED},
    {"lid", PRM_PORT_LID},
    {"pkey", PRM_PORT_PKEY},
    {"guid", PRM_PORT_GUID},
    {"client_reregister", PRM_PORT_CLIENT_REREGISTER},
    {0},
};

struct rd_eqe rd_eqe_decode(uint8_t *entry)
{
    uint8_t type = prm_get(entry, PRM_EQE_TYPE), subtype = prm_get(entry, PRM_EQE_SUBTYPE);
    struct rd_eqe eqe = {0};

    RD_SET(&eqe, event_num, type);
    RD_SET(&eqe, subtype, subtype);
    RD_SET(&eqe, eqe, ((struct rd_bytes){entry, PRM_EQE_BYTES}));
    if (rd_name_of(rd_firmware_events, type))
        RD_SET(&eqe, event, type);
    if (type == PRM_EVENT_PORT_CHANGE && rd_name_of(rd_port_changes, subtype))
        RD_SET(&eqe, change, subtype);
    return eqe;
}

uint32_t rd_eqe_port(const uint8_t *entry)
{
    return prm_get(entry, PRM_EQE_TYPE) == PRM_EVENT_PORT_CHANGE ? prm_get(entry, PRM_EQE_PORT) : 0;
}
