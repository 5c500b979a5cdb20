/* SPDX-License-Identifier: MIT */
/* The mr kind. */
#include "daemon/verbs/mr.h"

#include "daemon/device/device.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

const struct rd_name rd_access_flags[] = {
    {"local_write", IBV_ACCESS_LOCAL_WRITE},
    {"remote_write", IBV_ACCESS_REMOTE_WRITE},
    {"remote_read", IBV_ACCESS_REMOTE_READ},
    {"remote_atomic", IBV_ACCESS_REMOTE_ATOMIC},
    {"mw_bind", IBV_ACCESS_MW_BIND},
    {"zero_based", IBV_ACCESS_ZERO_BASED},
    {"hugetlb", IBV_ACCESS_HUGETLB},
    {"relaxed_ordering", IBV_ACCESS_RELAXED_ORDERING},
    {0},
};

const struct rd_name rd_remote_access_flags[] = {{"remote_write", IBV_ACCESS_REMOTE_WRITE},
                                                 {"remote_read", IBV_ACCESS_REMOTE_READ},
                                                 {"remote_atomic", IBV_ACCESS_REMOTE_ATOMIC},
                                                 {0}};

#define PARAMS(X) \
    X(REF(pd), pd, "Protection domain", .required = true, .column = true) \
    X(SIZE, length, "How many bytes; with \"fd\", by default all from \"offset\" on", .min = 1) \
    X(FLAGS(rd_access_flags), access, "What the device and its peers may do with it", \
      .column = true) \
    X(FD, fd, "A memfd, sealed against shrinking, to register in place of new memory") \
    X(SIZE, offset, "Where in \"fd\" it starts; a multiple of the page size") \
    X(HEX, iova, "Address of its first byte in work requests; a multiple of the page size", \
      .always = true)
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(SIZE, length, "How many bytes", .column = true) \
    X(U32, lkey, "Key for local access", .hex = true, .column = true) \
    X(U32, rkey, "Key for remote access", .hex = true, .column = true) \
    X(U32, handle, "The kernel's handle for it")
RD_RESULT(state, STATE);

int rd_check_access(uint64_t access, struct rd_error *error)
{
    if (!(access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) ||
        (access & IBV_ACCESS_LOCAL_WRITE))
        return 0;
    return rd_fail_param(error, "access", "remote_write and remote_atomic need local_write too.");
}

static int check_aligned(struct rd_call *call, const char *field, uint64_t value)
{
    long page = sysconf(_SC_PAGESIZE);

    if (value % page == 0)
        return 0;
    return rd_fail_param(call->error, field, "\"%s\" must be a multiple of %ld.", field, page);
}

/* Its owner could punch a hole that the pool cannot fill again, and a copy would raise SIGBUS. */
static int check_huge_pages(struct rd_call *call, int fd)
{
    struct statfs status;

    if (fstatfs(fd, &status) < 0 || status.f_type != HUGETLBFS_MAGIC)
        return 0;
    return rd_session_require(call->session, RD_ADMIN, "Passing huge pages", call->error);
}

static int measure_passed(struct rd_call *call, uint64_t *length)
{
    const struct params *p = call->params;
    uint64_t size = 0;
    int r = rd_memfd_size(p->fd, &size, call->error);

    if (r < 0)
        return r;
    if (p->offset >= size || p->length > size - p->offset)
        return rd_fail_param(call->error, p->offset >= size ? "offset" : "length",
                             "The range does not lie within the %" PRIu64 " bytes of \"fd\".",
                             size);
    *length = p->has_length ? p->length : size - p->offset;
    r = check_aligned(call, "offset", p->offset);
    return r < 0 ? r : check_huge_pages(call, p->fd);
}

static int measure(struct rd_call *call, uint64_t *length)
{
    const struct params *p = call->params;

    if (p->has_fd)
        return measure_passed(call, length);
    if (p->has_offset)
        return rd_fail_param(call->error, "offset", "\"offset\" needs \"fd\".");
    if (!p->has_length)
        return rd_fail_param(call->error, "length", "\"length\" is required without \"fd\".");
    *length = p->length;
    return 0;
}

static int check(struct rd_call *call)
{
    const struct params *p = call->params;
    struct rd_mr *mr = call->object->extra;
    uint64_t page = sysconf(_SC_PAGESIZE);
    int r = measure(call, &mr->length);

    if (r == 0)
        r = rd_check_limit(call, "length", mr->length, "max_mr_size",
                           rd_device_attr(call->device)->max_mr_size);
    if (r == 0)
        r = check_aligned(call, "iova", p->iova);
    if (r == 0 &&
        (p->iova > UINT64_MAX - mr->length || (p->iova && (p->access & IBV_ACCESS_ZERO_BASED))))
        r = rd_fail_param(call->error, "iova",
                          "\"iova\" must leave room for the length, and be 0 with zero_based.");
    mr->iova = p->iova;
    call->cost = (struct rd_cost){(mr->length + page - 1) / page * page, .descriptors = 1};
    call->extra_ms = rd_pinning_time_ms(mr->length);
    return r < 0 ? r : rd_check_access(p->access, call->error);
}

static int create(struct rd_call *call)
{
    const struct params *p = call->params;
    struct state *state = call->object->state;
    struct rd_mr *own = call->object->extra;
    int r = p->has_fd ? rd_memory_adopt(&own->memory, p->fd, p->offset, own->length, call->error)
                      : rd_memory_allocate(&own->memory, own->length, call->error);

    if (r < 0)
        return r;

    struct ibv_mr *mr =
        ibv_reg_mr_iova2(p->pd->hw, own->memory.address, own->length, own->iova, p->access);

    if (mr)
        *state = (struct state){
            .length = own->length, .lkey = mr->lkey, .rkey = mr->rkey, .handle = mr->handle};
    return rd_created(call, mr);
}

static int destroy(struct rd_call *call)
{
    return rd_status(ibv_dereg_mr(call->object->hw));
}

static void release(struct rd_object *object)
{
    rd_memory_release(&((struct rd_mr *)object->extra)->memory);
}

static const struct rd_kind kind = {
    .name = "mr",
    .doc = "Memory region: memory that a device may read and write",
    .params = params_record,
    .state = state_record,
    .extra_size = sizeof(struct rd_mr),
    .check = check,
    .create = create,
    .destroy = destroy,
    .release = release,
};

RD_MODULE(mr, .kind = &kind);
