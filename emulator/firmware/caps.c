/* SPDX-License-Identifier: MIT */
/* QUERY_HCA_CAP, and the capabilities that belong to no module of their own. */

#include "emulator/core/clock.h"
#include "emulator/firmware/firmware.h"
#include "emulator/verbs/qp.h"

enum {
    SIZES_4_AND_8 = 3,
    SWAP_AND_ADD = 3,
};

static uint64_t capability_value(const struct capability *capability, uint64_t attribute)
{
    if (capability->value == AS_LOGARITHM || capability->value == AS_LOGARITHM_OF_NEXT)
        return g_bit_storage(attribute + (capability->value == AS_LOGARITHM_OF_NEXT)) - 1;
    return capability->value == AS_ATTRIBUTE ? attribute : capability->value;
}

/* Sets the fields of one capability page. Returns whether any module knows the page. */
static bool fill_capabilities(const struct device *device, unsigned page, void *data)
{
    bool known = false;

    MODULE_FOREACH_ROW (capability, capabilities, field) {
        uint64_t attribute = device->attr[capability->needs];

        if (capability->page != page)
            continue;
        known = true;
        if (attribute)
            prm_set(data, capability->field, capability_value(capability, attribute));
    }
    return known;
}

static enum prm_status query_hca_cap(struct mailbox *box)
{
    unsigned page = prm_get(box->in, PRM_IN_OP_MOD) >> 1;

    return fill_capabilities(box->device, page, box->out + PRM_CAP_PAGE_BASE / 8)
               ? PRM_STATUS_OK
               : PRM_STATUS_BAD_PARAMETER;
}

static const struct firmware_command commands[] = {
    {"query_hca_cap", PRM_OP_QUERY_HCA_CAP, 0, ROUTE_GENERAL, .run = query_hca_cap,
     .without_devx = true},
    {0},
};

static const struct capability capabilities[] = {
    {PRM_PAGE_GENERAL, PRM_CAP_HCA_CAP_2, ATTR_ALWAYS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_NUM_PORTS, ATTR_ALWAYS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_MSG, ATTR_ALWAYS, LOG_MAX_MESSAGE},
    {PRM_PAGE_GENERAL, PRM_CAP_CQE_VERSION, ATTR_ALWAYS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_CQ_RESIZE, ATTR_ALWAYS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_RC, ATTR_ALWAYS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_UC, ATTR_ALWAYS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_UD, ATTR_ALWAYS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_PORT_TYPE, ATTR_ETHERNET, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_ROCE, ATTR_ETHERNET, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_XRC, ATTR_XRC, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_DCT, ATTR_DC, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_LAG_DCT, ATTR_DC, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_ATOMIC, ATTR_ATOMICS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_NULL_MKEY, ATTR_NULL_MR, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_ON_DEMAND_PAGING, ATTR_ODP, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_CQ_MODERATION, ATTR_CQ_MODERATION, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_FREQUENCY_KHZ, ATTR_CLOCK, CLOCK_KHZ},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_PD, ATTR_MAX_PD, AS_LOGARITHM},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_MKEY, ATTR_MAX_MR, AS_LOGARITHM},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_CQ, ATTR_MAX_CQ, AS_LOGARITHM},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_CQ_SIZE, ATTR_MAX_CQE, AS_LOGARITHM_OF_NEXT},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_QP, ATTR_MAX_QP, AS_LOGARITHM},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_QP_SIZE, ATTR_MAX_QP_WR, AS_LOGARITHM},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_SRQ, ATTR_MAX_SRQ, AS_LOGARITHM},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_SRQ_SIZE, ATTR_MAX_SRQ_WR, AS_LOGARITHM_OF_NEXT},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_READS_SENT, ATTR_MAX_QP_RD_ATOM, AS_LOGARITHM},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_READS_SERVED, ATTR_MAX_QP_RD_ATOM, AS_LOGARITHM},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_DC_READS_SENT, ATTR_MAX_QP_RD_ATOM, AS_LOGARITHM},
    {PRM_PAGE_GENERAL, PRM_CAP_LOG_MAX_DC_READS_SERVED, ATTR_MAX_QP_RD_ATOM, AS_LOGARITHM},
    {PRM_PAGE_GENERAL, PRM_CAP_DEVICE_MEMORY, ATTR_MAX_DM_SIZE, 1},
    {PRM_PAGE_DEVICE_MEMORY, PRM_CAP_MEMIC, ATTR_MAX_DM_SIZE, 1},
    {PRM_PAGE_DEVICE_MEMORY, PRM_CAP_MAX_MEMIC_SIZE, ATTR_MAX_DM_SIZE, AS_ATTRIBUTE},
    {PRM_PAGE_DEVICE_MEMORY, PRM_CAP_MEMIC_OPERATIONS, ATTR_DM_OPERATIONS, AS_ATTRIBUTE},
    {PRM_PAGE_ODP, PRM_CAP_DC_ODP_SEND, ATTR_ODP, 1},
    {PRM_PAGE_ODP, PRM_CAP_DC_ODP_WRITE, ATTR_ODP, 1},
    {PRM_PAGE_ODP, PRM_CAP_DC_ODP_READ, ATTR_ODP, 1},
    {PRM_PAGE_ODP, PRM_CAP_DC_ODP_ATOMIC, ATTR_ODP, 1},
    {PRM_PAGE_ODP, PRM_CAP_DC_ODP_SRQ_RECEIVE, ATTR_ODP, 1},
    {PRM_PAGE_ATOMIC, PRM_CAP_ATOMIC_HOST_ORDER, ATTR_ATOMICS, 1},
    {PRM_PAGE_ATOMIC, PRM_CAP_ATOMIC_OPERATIONS, ATTR_ATOMICS, SWAP_AND_ADD},
    {PRM_PAGE_ATOMIC, PRM_CAP_ATOMIC_SIZES_QP, ATTR_ATOMICS, sizeof(uint64_t)},
    {PRM_PAGE_ATOMIC, PRM_CAP_ATOMIC_SIZES_DC, ATTR_ATOMICS, sizeof(uint64_t)},
    {PRM_PAGE_ATOMIC, PRM_CAP_PCI_FETCH_ADD, ATTR_PCI_ATOMICS, SIZES_4_AND_8},
    {PRM_PAGE_ATOMIC, PRM_CAP_PCI_SWAP, ATTR_PCI_ATOMICS, SIZES_4_AND_8},
    {PRM_PAGE_ATOMIC, PRM_CAP_PCI_COMPARE_SWAP, ATTR_PCI_ATOMICS, SIZES_4_AND_8},
    {0},
};

RD_MODULE(caps, .commands = commands, .capabilities = capabilities);
