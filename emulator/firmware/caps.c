/* SPDX-License-Identifier: MIT */
/* QUERY_HCA_CAP, and the capabilities that belong to no module of their own. */

#include "emulator/core/clock.h"
#include "emulator/modules.h"

enum {
    SIZES_4_AND_8 = 3,
};

static enum prm_status query_hca_cap(struct mailbox *box)
{
    unsigned page = prm_get(box->in, PRM_IN_OP_MOD) >> 1;

    return module_fill_capabilities(box->device, page, box->out + PRM_CAP_PAGE_BASE / 8)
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
    {PRM_PAGE_GENERAL, PRM_CAP_ATOMIC, ATTR_ATOMICS, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_NULL_MKEY, ATTR_NULL_MR, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_ON_DEMAND_PAGING, ATTR_ODP, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_CQ_MODERATION, ATTR_CQ_MODERATION, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_FREQUENCY_KHZ, ATTR_CLOCK, CLOCK_KHZ},
    {PRM_PAGE_ODP, PRM_CAP_DC_ODP_SEND, ATTR_ODP, 1},
    {PRM_PAGE_ODP, PRM_CAP_DC_ODP_WRITE, ATTR_ODP, 1},
    {PRM_PAGE_ODP, PRM_CAP_DC_ODP_READ, ATTR_ODP, 1},
    {PRM_PAGE_ODP, PRM_CAP_DC_ODP_ATOMIC, ATTR_ODP, 1},
    {PRM_PAGE_ODP, PRM_CAP_DC_ODP_SRQ_RECEIVE, ATTR_ODP, 1},
    {PRM_PAGE_ATOMIC, PRM_CAP_PCI_FETCH_ADD, ATTR_PCI_ATOMICS, SIZES_4_AND_8},
    {PRM_PAGE_ATOMIC, PRM_CAP_PCI_SWAP, ATTR_PCI_ATOMICS, SIZES_4_AND_8},
    {PRM_PAGE_ATOMIC, PRM_CAP_PCI_COMPARE_SWAP, ATTR_PCI_ATOMICS, SIZES_4_AND_8},
    {0},
};

const struct module caps_module = {.commands = commands, .capabilities = capabilities};
