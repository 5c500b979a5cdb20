/* SPDX-License-Identifier: MIT */
/* The sources of an MR's memory: how each is measured, and how it is mapped or registered. */
#include "daemon/verbs/mr_source.h"

#include "daemon/device/device.h"
#include "protocol/format.h"
#include "protocol/value.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

static int check_aligned(struct rd_call *call, const char *field, uint64_t value)
{
    long page = sysconf(_SC_PAGESIZE);

    if (value % page == 0)
        return 0;
    return rd_fail_param(call->error, field, "\"%s\" must be a multiple of %ld.", field, page);
}

int rd_mr_refuse_field(struct rd_call *call, const struct rd_mr *mr, const char *field)
{
    return rd_fail_param(call->error, field, "\"%s\" does not apply to %s.", field,
                         mr->source->description);
}

/* Takes "offset" and "length" as a range within a source of `size` bytes. */
int rd_mr_take_range(struct rd_call *call, struct rd_mr *mr, uint64_t size)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);

    if (p->offset >= size || p->length > size - p->offset)
        return rd_fail_param(call->error, p->offset >= size ? "offset" : "length",
                             "The range does not lie within the %" PRIu64 " byte%s of \"%s\".",
                             size, rd_plural(size), mr->source->field);
    mr->length = p->has_length ? p->length : size - p->offset;
    return 0;
}

/*
 * The checks and the cost of any source that is made of pages. On-demand pages are charged like
 * pinned ones, since their owner can bring them all in.
 */
int rd_mr_place_pages(struct rd_call *call, const struct rd_mr *mr)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);
    int r = rd_check_limit(call, "length", mr->length, "max_mr_size",
                           rd_device_attr(call->device)->max_mr_size);

    if (r == 0)
        r = check_aligned(call, "offset", p->offset);
    if (r == 0)
        r = check_aligned(call, "iova", p->iova);
    if (r == 0 &&
        (p->iova > UINT64_MAX - mr->length || (p->iova && (p->access & IBV_ACCESS_ZERO_BASED))))
        r = rd_fail_param(call->error, "iova",
                          "\"iova\" must leave room for the length, and be 0 with zero_based.");
    call->cost.pinned_bytes = rd_round_up(mr->length, sysconf(_SC_PAGESIZE));
    call->cost.descriptors = mr->source->map != NULL;
    call->extra_ms = rd_pinning_time_ms(mr->length);
    return r;
}

/* For new memory, and for a dma-buf: asking a descriptor for its size could wait on a server. */
static int measure_by_length(struct rd_call *call, struct rd_mr *mr)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);

    mr->length = p->length;
    if (p->has_length)
        return rd_mr_place_pages(call, mr);
    return rd_fail_param(call->error, "length", "\"length\" is required for %s.",
                         mr->source->description);
}

static bool is_on_demand(const struct rd_mr_params *p)
{
    return p->access & IBV_ACCESS_ON_DEMAND;
}

static int measure_new(struct rd_call *call, struct rd_mr *mr)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);

    if (p->has_offset)
        return rd_mr_refuse_field(call, mr, "offset");
    if (is_on_demand(p) && !p->has_length)
        return rd_fail_param(call->error, "length",
                             "\"length\" is required: an implicit on-demand MR would expose the "
                             "daemon's own memory.");

    return measure_by_length(call, mr);
}

static int map_new(struct rd_call *call, struct rd_mr *mr)
{
    if (is_on_demand(RD_PARAMS_OF(call, rd_mr_params)))
        return rd_memory_reserve(&mr->memory, -1, 0, mr->length, call->error);
    return rd_memory_allocate(&mr->memory, mr->length, call->error);
}

int rd_mr_check_huge_offset(struct rd_call *call, uint64_t page_size)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);

    if (p->offset % page_size == 0)
        return 0;
    return rd_fail_param(call->error, "offset",
                         "\"offset\" must be a multiple of %s, the size of the huge pages there.",
                         rd_format_size(page_size).text);
}

/* For admins only: a hole punched in huge pages may not refill, and a copy would raise SIGBUS. */
static int check_huge_pages(struct rd_call *call, int fd)
{
    struct statfs status;

    if (fstatfs(fd, &status) < 0 || status.f_type != HUGETLBFS_MAGIC)
        return 0;

    int r = rd_session_require(call->session, RD_ADMIN, "Passing huge pages", call->error);

    return r < 0 ? r : rd_mr_check_huge_offset(call, status.f_bsize);
}

static int measure_memfd(struct rd_call *call, struct rd_mr *mr)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);
    uint64_t size = 0;
    int r = rd_memfd_size(p->fd, &size, call->error);

    if (r == 0)
        r = rd_mr_take_range(call, mr, size);
    if (r == 0)
        r = check_huge_pages(call, p->fd);
    return r < 0 ? r : rd_mr_place_pages(call, mr);
}

static int map_memfd(struct rd_call *call, struct rd_mr *mr)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);

    if (is_on_demand(p))
        return rd_memory_reserve(&mr->memory, p->fd, p->offset, mr->length, call->error);
    return rd_memory_adopt(&mr->memory, p->fd, p->offset, mr->length, call->error);
}

int rd_mr_check_writing(const struct rd_object *mr, uint64_t access, struct rd_error *error)
{
    const struct rd_object *region = RD_PARAMS_OF(mr, rd_mr_params)->region;

    if (!RD_EXTRA_OF(mr, rd_mr)->is_read_only || !(access & RD_WRITING_ACCESS))
        return 0;
    rd_fail(error, EACCES, "An MR of %s on %s can only read it.", mr->owner->name, region->id);
    return rd_error_hint(error, "The region is published, or that user is only in \"allow_read\".");
}

static int enroll_dmabuf(struct rd_call *call, const struct rd_mr *mr)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);
    int r = RD_CREATED(
        call, ibv_mr,
        ibv_reg_dmabuf_mr(mr->pd, p->offset, mr->length, mr->iova, p->dmabuf_fd, (int)mr->access));

    if (r == -EINVAL || r == -EBADF)
        return rd_fail_param(
            call->error, "dmabuf_fd",
            "\"dmabuf_fd\" is not a dma-buf, or the range does not lie within it.");
    return rd_name_feature(call, r, "dma-buf MRs");
}

static int measure_null(struct rd_call *call, struct rd_mr *mr)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);

    mr->length = RD_MR_ENDLESS;
    if (p->has_length || p->has_offset)
        return rd_mr_refuse_field(call, mr, p->has_length ? "length" : "offset");
    return p->iova ? rd_mr_refuse_field(call, mr, "iova") : 0;
}

static int enroll_null(struct rd_call *call, const struct rd_mr *mr)
{
    return rd_name_feature(call, RD_CREATED(call, ibv_mr, ibv_alloc_null_mr(mr->pd)), "null MRs");
}

/* The first is the default. */
static const struct rd_mr_source sources[] = {
    {"new", "an MR on new memory", .measure = measure_new, .map = map_new},
    {"memfd", "an MR on a memfd", "fd", .measure = measure_memfd, .map = map_memfd},
    {"dmabuf", "an MR on a dma-buf", "dmabuf_fd", "Map the dma-buf itself.",
     .refused_access = ~(RD_PLAIN_ACCESS | IBV_ACCESS_RELAXED_ORDERING),
     .measure = measure_by_length, .enroll = enroll_dmabuf},
    {"null", "a null MR", "null", "Only the device can use it, in a scatter list.",
     .refused_access = ~IBV_ACCESS_LOCAL_WRITE, .measure = measure_null, .enroll = enroll_null},
};

static GSList *added;

void rd_mr_source_add(const struct rd_mr_source *source)
{
    added = g_slist_append(added, (void *)source);
}

/* NULL unless the parameter is given, and is one that chooses a source. */
static const struct rd_mr_source *source_chosen_by(const struct rd_field *field, const void *params)
{
    if (field->type == RD_TYPE_BOOL ? !*(bool *)rd_field_slot(field, params)
                                    : !rd_field_given(field, params))
        return NULL;
    for (size_t i = 1; i < G_N_ELEMENTS(sources); i++) {
        if (g_str_equal(sources[i].field, field->name))
            return &sources[i];
    }
    for (const GSList *link = added; link; link = link->next) {
        if (g_str_equal(((const struct rd_mr_source *)link->data)->field, field->name))
            return link->data;
    }
    return NULL;
}

const struct rd_mr_source *rd_mr_source_choose(struct rd_call *call)
{
    const struct rd_mr_source *chosen = &sources[0];

    RD_EACH_FIELD (field, rd_mr_params_record()) {
        const struct rd_mr_source *source = source_chosen_by(field, call->params);

        if (!source)
            continue;
        if (chosen->field) {
            rd_fail_param(call->error, source->field, "\"%s\" and \"%s\" exclude each other.",
                          chosen->field, source->field);
            return NULL;
        }
        chosen = source;
    }
    return chosen;
}
