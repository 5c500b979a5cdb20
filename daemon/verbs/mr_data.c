/* SPDX-License-Identifier: MIT */
/* The bytes of a memory region: ranges, mr.read, mr.write and mr.fd. */
#include "daemon/base/settings.h"
#include "daemon/base/thread.h"
#include "daemon/verbs/mr_source.h"
#include "daemon/verbs/vendor.h"
#include "protocol/format.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

/* In base64, this fits a message of the default size. */
#define MAX_READ (8 * RD_MIB)

#define TARGET(X) X(REF(mr), id, "Id or name of the MR", .required = true)
RD_PARAMS(target, TARGET);

#define READING(X) \
    TARGET(X) \
    X(SIZE, offset, "Where to start") \
    X(SIZE, length, "How many bytes; by default all the rest", .max = MAX_READ)
RD_PARAMS(reading, READING);

#define WRITING(X) \
    TARGET(X) \
    X(SIZE, offset, "Where to start") \
    X(BYTES, data, "What to write", .required = true)
RD_PARAMS(writing, WRITING);

#define MR_BYTES(X) X(BYTES, data, "The bytes")
RD_RESULT(mr_bytes, MR_BYTES);

#define MR_WRITTEN(X) X(SIZE, length, "How many bytes were written")
RD_RESULT(mr_written, MR_WRITTEN);

#define MR_MAPPING(X) \
    X(OWNED_FD, fd, "The memfd, to map with MAP_SHARED") \
    X(SIZE, offset, "Where in it the MR starts") \
    X(SIZE, length, "The MR's length")
RD_RESULT(mr_mapping, MR_MAPPING);

static const struct rd_mr *mr_of(const struct rd_sge *sge)
{
    return RD_EXTRA_OF(sge->mr, rd_mr);
}

bool rd_mr_is_mapped(const struct rd_object *mr)
{
    return mr && RD_EXTRA_OF(mr, rd_mr)->source->map != NULL;
}

static uint64_t size_of_whole(const struct rd_sge *sge)
{
    return sge->mkey ? rd_verbs_ops_of(sge->mkey)->mkey_length(sge->mkey) : mr_of(sge)->length;
}

static int check_range(const struct rd_sge *sge, const char *field, struct rd_error *error)
{
    uint64_t size = size_of_whole(sge);

    if (sge->offset <= size && sge->length <= size - sge->offset)
        return 0;
    return rd_fail_param(error, field,
                         "A range of %" PRIu64 " byte%s at offset %" PRIu64
                         " does not lie within %s, which has %" PRIu64 ".",
                         sge->length, rd_plural(sge->length), sge->offset,
                         (sge->mr ? sge->mr : sge->mkey)->id, size);
}

int rd_sge_check(const struct rd_sge *sge, const char *field, struct rd_error *error)
{
    if (!sge->mr == !sge->mkey)
        return rd_fail_param(error, field, "A scatter entry needs either \"mr\" or \"mkey\".");
    if (sge->mkey)
        return 0;
    if (!mr_of(sge)->is_unusable)
        return check_range(sge, field, error);
    rd_fail(error, ESTALE, "%s has been unusable since its re-registration failed.", sge->mr->id);
    return rd_error_hint(error, "mr.modify registers its memory again.");
}

int rd_sge_check_now(const struct rd_sge *sge, const char *field, struct rd_error *error)
{
    rd_assert_on_worker();
    int r = sge->mkey ? rd_verbs_ops_of(sge->mkey)->check_mkey(sge->mkey, error)
                      : rd_sge_check(sge, field, error);

    if (r == 0 && sge->mkey)
        r = check_range(sge, field, error);
    if (r == 0 && rd_sge_length(sge) > INT32_MAX)
        return rd_fail_param(error, field, "One scatter entry must be shorter than 2 GiB.");
    return r;
}

struct ibv_sge rd_sge_convert(const struct rd_sge *sge)
{
    uint32_t lkey = sge->mr ? RD_HW_OF(sge->mr, ibv_mr)->lkey
                            : rd_verbs_ops_of(sge->mkey)->mkey_lkey(sge->mkey);

    return (struct ibv_sge){rd_sge_iova(sge), rd_sge_length(sge), lkey};
}

uint64_t rd_sge_length(const struct rd_sge *sge)
{
    return sge->has_length ? sge->length : size_of_whole(sge) - sge->offset;
}

uint64_t rd_sge_iova(const struct rd_sge *sge)
{
    return (sge->mr ? mr_of(sge)->iova : 0) + sge->offset;
}

uint8_t *rd_sge_address(const struct rd_sge *sge)
{
    return mr_of(sge)->memory.address + sge->offset;
}

static struct rd_sge range_to_write(const struct writing *p)
{
    return (struct rd_sge){
        .mr = p->id, .offset = p->offset, .length = p->data.length, .has_length = true};
}

static int check_mapped(struct rd_call *call)
{
    const struct rd_mr_source *source = RD_EXTRA_OF(call->object, rd_mr)->source;

    if (source->map)
        return 0;
    rd_fail_param(call->error, "id", "%s is %s, which the daemon has not mapped.", call->object->id,
                  source->description);
    return rd_error_hint(call->error, "%s", source->way_to_bytes);
}

static int check_read(struct rd_call *call)
{
    struct rd_sge range = RD_SGE_OF(call->object, RD_PARAMS_OF(call, reading));
    int r = check_mapped(call);

    if (r == 0)
        r = check_range(&range, range.offset > mr_of(&range)->length ? "offset" : "length",
                        call->error);
    if (r < 0)
        return r;
    if (rd_sge_length(&range) > MAX_READ) {
        rd_fail_param(call->error, "length",
                      "One read gives at most 8 MiB, so it needs a \"length\".");
        return rd_error_hint(call->error, "For more, map the descriptor from mr.fd.");
    }
    call->reply_bytes += 2 * rd_sge_length(&range);
    return 0;
}

static int read_bytes(struct rd_call *call)
{
    struct rd_sge range = RD_SGE_OF(call->object, RD_PARAMS_OF(call, reading));
    struct mr_bytes *result = RD_RESULT_OF(call, mr_bytes);

    result->data.length = rd_sge_length(&range);
    result->data.data = g_memdup2(rd_sge_address(&range), result->data.length);
    return 0;
}

static int check_write(struct rd_call *call)
{
    struct rd_sge range = range_to_write(RD_PARAMS_OF(call, writing));
    int r = check_mapped(call);

    if (r == 0)
        r = rd_mr_check_writing(call->object, IBV_ACCESS_LOCAL_WRITE, call->error);
    return r < 0 ? r : check_range(&range, "offset", call->error);
}

static int write_bytes(struct rd_call *call)
{
    const struct writing *p = RD_PARAMS_OF(call, writing);
    struct rd_sge range = range_to_write(p);

    call->saved = g_memdup2(rd_sge_address(&range), range.length);
    memcpy(rd_sge_address(&range), p->data.data, range.length);
    RD_RESULT_OF(call, mr_written)->length = range.length;
    return 0;
}

static int put_back(struct rd_call *call)
{
    struct rd_sge range = range_to_write(RD_PARAMS_OF(call, writing));

    if (call->saved)
        memcpy(rd_sge_address(&range), call->saved, range.length);
    return 0;
}

static int pass_descriptor(struct rd_call *call)
{
    const struct rd_mr *mr = RD_EXTRA_OF(call->object, rd_mr);
    struct mr_mapping *result = RD_RESULT_OF(call, mr_mapping);

    RD_SET(result, fd, fcntl(mr->memory.fd, F_DUPFD_CLOEXEC, 0));
    result->offset = mr->memory.offset;
    result->length = mr->length;
    return result->fd < 0 ? rd_errno() : 0;
}

static const struct rd_method methods[] = {
    {"mr.read", "Read bytes from an MR", reading_record, mr_bytes_record, .effect = RD_READS,
     .check = check_read, .run = read_bytes},
    {"mr.write", "Write bytes to an MR", writing_record, mr_written_record, .effect = RD_UNDOABLE,
     .check = check_write, .run = write_bytes, .undo = put_back},
    {"mr.fd", "Get an MR's memory as a descriptor to map", target_record, mr_mapping_record,
     .effect = RD_READS, .check = check_mapped, .run = pass_descriptor},
    {0},
};

RD_MODULE(mr_data, .methods = methods);
