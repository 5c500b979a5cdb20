/* SPDX-License-Identifier: MIT */
/* A region as the source of an MR's memory. */
#include "daemon/region/allow.h"
#include "daemon/region/guest_objects.h"
#include "daemon/region/publish.h"
#include "daemon/verbs/mr_source.h"

#include <unistd.h>

static int measure_region(struct rd_call *call, struct rd_mr *mr)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);
    struct rd_region *region = RD_EXTRA_OF(p->region, rd_region);
    int r = rd_region_check_open(region, call->session, call->error);

    if (r == 0)
        r = rd_mr_take_range(call, mr, region->size);
    mr->is_read_only =
        rd_region_is_published(region) || rd_allow_is_reader(p->region, call->session);
    /* So that a byte has one address, whichever key a peer reaches it with. */
    if (!p->has_iova && region->range.start && !(p->access & IBV_ACCESS_ZERO_BASED))
        mr->iova = region->range.start + p->offset;
    rd_guest_objects_note_caller(region, call->session);
    /* For admins only: a hole that an attacher punches in huge pages could raise SIGBUS here. */
    if (r == 0 && rd_region_params(region)->huge_pages)
        r = rd_session_require(call->session, RD_ADMIN, "An MR on huge pages", call->error);
    if (r == 0 && rd_region_params(region)->huge_pages)
        r = rd_mr_check_huge_offset(call, region->page_size);
    return r < 0 ? r : rd_mr_place_pages(call, mr);
}

static int map_region(struct rd_call *call, struct rd_mr *mr)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);
    const struct rd_region *region = RD_EXTRA_OF(p->region, rd_region);
    /* Huge pages can only be unmapped whole. */
    uint64_t length = rd_round_up(mr->length, region->page_size);

    int r = rd_memory_adopt(&mr->memory, region->memory_fd, p->offset, length, call->error);

    if (r < 0 || !mr->is_read_only)
        return r;

    /* The mapping stays writable, since Linux 6.1 registers no other. mr.fd passes this on. */
    int fd = rd_region_open_read_only(region, call->error);

    if (fd < 0)
        return fd;
    close(mr->memory.fd);
    mr->memory.fd = fd;
    return 0;
}

static void start(void)
{
    static const struct rd_mr_source source = {"region",
                                               "an MR on a region",
                                               "region",
                                               .refused_access = IBV_ACCESS_ON_DEMAND,
                                               .measure = measure_region,
                                               .map = map_region};

    rd_mr_source_add(&source);
}

RD_MODULE(region_mr, .start = start);
