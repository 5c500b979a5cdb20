/* SPDX-License-Identifier: MIT */
/* What --tos and --sl do, to the address of a connected QP and to address handles. */
#include "client/preload/verbs/marking.h"

#include "client/preload/verbs/module.h"
#include "client/preload/verbs/report.h"

void mark_address(struct ibv_context *context, struct ibv_ah_attr *address)
{
    struct ibv_port_attr port;

    if (settings->sl != RUN_UNMARKED)
        address->sl = settings->sl;
    if (settings->tos == RUN_UNMARKED)
        return;
    address->grh.traffic_class = settings->tos;
    if (!address->is_global && ibv_query_port(context, address->port_num, &port) == 0 &&
        port.link_layer != IBV_LINK_LAYER_ETHERNET)
        REPORT_OPTION(context->device,
                      "--tos does not mark InfiniBand packets without a global route header, as "
                      "the program sends on %s. Use --sl.",
                      context->device->name);
}

struct ibv_ah *on_ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct ibv_ah_attr marked = *attr;

    mark_address(pd->context, &marked);
    return next->ibv_create_ah(pd, &marked);
}

/* Some distributions bind the call from this to ibv_create_ah() inside libibverbs. */
struct ibv_ah *on_ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
                                        uint8_t port_num)
{
    struct ibv_ah_attr attr;

    if (ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr) != 0)
        return NULL;
    return on_ibv_create_ah(pd, &attr);
}
