/* SPDX-License-Identifier: MIT */
/* Protection and transport domains made by firmware commands. */

#include "common/prm/domain.h"
#include "emulator/firmware/firmware.h"
#include "emulator/verbs/mkey.h"

const struct object_type transport_domain_type = {
    .name = "transport_domain",
    .size = sizeof(struct object),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_OBJ,
    .destroy_command = "dealloc_transport_domain",
};

static enum prm_status alloc_pd(struct mailbox *box)
{
    return mailbox_create(box, &pd_type, 1) ? PRM_STATUS_OK : PRM_STATUS_EXCEEDS_LIMIT;
}

static enum prm_status alloc_transport_domain(struct mailbox *box)
{
    mailbox_create(box, &transport_domain_type, 1);
    return PRM_STATUS_OK;
}

static const struct firmware_command commands[] = {
    {"alloc_pd", PRM_OP_ALLOC_PD, 0, ROUTE_CREATE, alloc_pd, .type = &pd_type},
    {"alloc_transport_domain", PRM_OP_ALLOC_TRANSPORT_DOMAIN, 0, ROUTE_CREATE,
     alloc_transport_domain, .type = &transport_domain_type},
    {0},
};

RD_MODULE(domains, .commands = commands);
