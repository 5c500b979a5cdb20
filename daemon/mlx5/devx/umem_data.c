/* SPDX-License-Identifier: MIT */
/* The bytes of a UMEM: umem.read, umem.write and umem.fd. */
#include "daemon/base/settings.h"
#include "daemon/mlx5/barrier.h"
#include "daemon/mlx5/devx/umem.h"
#include "protocol/format.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#define TARGET(X) X(REF(umem), id, "Id or name of the UMEM", .required = true)
RD_PARAMS(umem_target, TARGET);

#define READING(X) \
    TARGET(X) \
    X(SIZE, offset, "Where to start") \
    X(SIZE, length, "How many bytes", .required = true, .max = 8 * RD_MIB)
RD_PARAMS(umem_reading, READING);

#define WRITING(X) \
    TARGET(X) \
    X(SIZE, offset, "Where to start") \
    X(BYTES, data, "What to write", .required = true, .min = 1)
RD_PARAMS(umem_writing, WRITING);

#define UMEM_BYTES(X) X(BYTES, data, "The bytes")
RD_RESULT(umem_bytes, UMEM_BYTES);

#define UMEM_MAPPING(X) \
    X(OWNED_FD, fd, "The memfd, to map with MAP_SHARED") \
    X(SIZE, offset, "Where in it the UMEM starts") \
    X(SIZE, length, "The UMEM's length")
RD_RESULT(umem_mapping, UMEM_MAPPING);

static const struct rd_umem *umem_of(const struct rd_call *call)
{
    return RD_EXTRA_OF(call->object, rd_umem);
}

static int check_mapped(struct rd_call *call)
{
    if (!umem_of(call)->is_dmabuf)
        return 0;
    return rd_fail_param(call->error, "id", "%s is on a dma-buf, which the daemon has not mapped.",
                         call->object->id);
}

int rd_umem_check_range(struct rd_call *call, uint64_t offset, uint64_t length,
                        const char *length_field)
{
    uint64_t size = umem_of(call)->length;

    if (offset <= size && length <= size - offset)
        return check_mapped(call);
    return rd_fail_param(call->error, offset > size ? "offset" : length_field,
                         "%s has only %" PRIu64 " byte%s.", call->object->id, size,
                         rd_plural(size));
}

static int check_read(struct rd_call *call)
{
    const struct umem_reading *p = RD_PARAMS_OF(call, umem_reading);

    call->reply_bytes += 2 * p->length;
    return rd_umem_check_range(call, p->offset, p->length, "length");
}

static int read_bytes(struct rd_call *call)
{
    const struct umem_reading *p = RD_PARAMS_OF(call, umem_reading);

    /* An earlier step may have read the entry which says that these bytes have come. */
    RD_DMA_READ_BARRIER();
    RD_RESULT_OF(call, umem_bytes)->data = (struct rd_bytes){
        g_memdup2(umem_of(call)->memory.address + p->offset, p->length), p->length};
    return 0;
}

static int check_write(struct rd_call *call)
{
    const struct umem_writing *p = RD_PARAMS_OF(call, umem_writing);

    return rd_umem_check_range(call, p->offset, p->data.length, "data");
}

static int write_bytes(struct rd_call *call)
{
    const struct umem_writing *p = RD_PARAMS_OF(call, umem_writing);

    /* This may be a doorbell record, for entries that an earlier step wrote. */
    RD_DMA_WRITE_BARRIER();
    memcpy(umem_of(call)->memory.address + p->offset, p->data.data, p->data.length);
    return 0;
}

static int pass_descriptor(struct rd_call *call)
{
    const struct rd_umem *umem = umem_of(call);
    struct umem_mapping *result = RD_RESULT_OF(call, umem_mapping);

    RD_SET(result, fd, fcntl(umem->memory.fd, F_DUPFD_CLOEXEC, 0));
    result->offset = umem->memory.offset;
    result->length = umem->length;
    return result->fd < 0 ? rd_errno() : 0;
}

static const struct rd_method methods[] = {
    {"umem.read", "Read bytes from a UMEM", umem_reading_record, umem_bytes_record,
     .role = RD_ADMIN, .effect = RD_READS, .check = check_read, .run = read_bytes},
    /* The device may act on a doorbell record at once, so old bytes would undo nothing. */
    {"umem.write", "Write bytes to a UMEM", umem_writing_record, .role = RD_ADMIN,
     .effect = RD_CHANGES_TARGET, .check = check_write, .run = write_bytes},
    {"umem.fd", "Get a UMEM's memory as a descriptor to map", umem_target_record,
     umem_mapping_record, .role = RD_ADMIN, .effect = RD_READS, .check = check_mapped,
     .run = pass_descriptor},
    {0},
};

RD_MODULE(umem_data, .methods = methods);
