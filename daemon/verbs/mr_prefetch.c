/* SPDX-License-Identifier: MIT */
/* mr.prefetch: bringing in the pages of an on-demand MR before the device needs them. */
#include "daemon/base/settings.h"
#include "daemon/device/device.h"
#include "daemon/device/provider.h"
#include "daemon/verbs/mr.h"

/* A scatter entry's length has 32 bits. */
#define PIECE (1024 * RD_MIB)

static const struct rd_name advices[] = {
    {"prefetch", IBV_ADVISE_MR_ADVICE_PREFETCH},
    {"prefetch_write", IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE},
    {"prefetch_no_fault", IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT},
    {0},
};

#define PREFETCHING(X) \
    X(REF(mr), id, "Id or name of an on-demand MR", .required = true) \
    X(SIZE, offset, "Where to start") \
    X(SIZE, length, "How many bytes; by default all the rest") \
    X(ENUM(advices), advice, "For reading, for writing too, or only the pages that are resident", \
      .initial = IBV_ADVISE_MR_ADVICE_PREFETCH) \
    X(BOOL, flush, "Answer only when the pages are in", .initial = true)
RD_PARAMS(prefetching, PREFETCHING);

static int check(struct rd_call *call)
{
    const struct prefetching *p = RD_PARAMS_OF(call, prefetching);
    struct rd_sge range = RD_SGE_OF(p->id, p);
    uint64_t access = rd_mr_access(p->id);

    if (!(call->device->info->attr.odp_caps.general_caps & IBV_ODP_SUPPORT))
        return rd_unsupported(call, "on-demand paging");
    if (!(access & IBV_ACCESS_ON_DEMAND))
        return rd_fail_param(call->error, "id", "%s does not have on_demand access.", p->id->id);
    if (p->advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE))
        return rd_fail_param(call->error, "advice",
                             "prefetch_write needs local_write access, which %s does not have.",
                             p->id->id);

    int r = rd_sge_check(&range, "length", call->error);

    if (r == 0)
        call->extra_ms = rd_pinning_time_ms(rd_sge_length(&range));
    return r;
}

static int prefetch(struct rd_call *call)
{
    const struct prefetching *p = RD_PARAMS_OF(call, prefetching);
    const struct rd_mr *own = RD_EXTRA_OF(call->object, rd_mr);
    const struct ibv_mr *mr = RD_HW_OF(call->object, ibv_mr);
    struct rd_sge range = RD_SGE_OF(p->id, p);
    uint64_t length = rd_sge_length(&range);
    int r = 0;

    if (p->advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
        r = rd_memfd_check_room(own->memory.fd, length, call->error);
    for (uint64_t done = 0; done < length && r == 0; done += PIECE) {
        struct ibv_sge piece = {rd_sge_iova(&range) + done, MIN(PIECE, length - done), mr->lkey};

        r = rd_status(
            ibv_advise_mr(mr->pd, p->advice, p->flush ? IBV_ADVISE_MR_FLAG_FLUSH : 0, &piece, 1));
    }
    return rd_name_feature(call, r, "prefetching");
}

static const struct rd_method methods[] = {
    {"mr.prefetch", "Bring in the pages of an on-demand MR", prefetching_record, .effect = RD_READS,
     .check = check, .run = prefetch, .needs.feature = &rd_kernel_verbs},
    {0},
};

RD_MODULE(mr_prefetch, .methods = methods);
