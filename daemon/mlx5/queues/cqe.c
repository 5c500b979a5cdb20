/* SPDX-License-Identifier: MIT */
/* Completions as the device writes them: in a CQ, or in the UMEM of a CQ made through DevX. */
#include "daemon/mlx5/queues/cqe.h"

#include "daemon/mlx5/barrier.h"
#include "daemon/mlx5/devx/umem.h"
#include "daemon/mlx5/queues/creation.h"
#include "daemon/mlx5/support.h"

#include <endian.h>

#define CQE_BYTES sizeof(struct mlx5_cqe64)
#define CQE_TEXT_BYTES 512
#define MAX_CQES 4096
#define LOW_24_BITS 0xffffff
#define OPCODE_SHIFT 4

const struct rd_name rd_wqe_opcodes[] = {
    {"nop", MLX5_OPCODE_NOP},
    {"send_inval", MLX5_OPCODE_SEND_INVAL},
    {"rdma_write", MLX5_OPCODE_RDMA_WRITE},
    {"rdma_write_imm", MLX5_OPCODE_RDMA_WRITE_IMM},
    {"send", MLX5_OPCODE_SEND},
    {"send_imm", MLX5_OPCODE_SEND_IMM},
    {"tso", MLX5_OPCODE_TSO},
    {"rdma_read", MLX5_OPCODE_RDMA_READ},
    {"atomic_cs", MLX5_OPCODE_ATOMIC_CS},
    {"atomic_fa", MLX5_OPCODE_ATOMIC_FA},
    {"atomic_masked_cs", MLX5_OPCODE_ATOMIC_MASKED_CS},
    {"atomic_masked_fa", MLX5_OPCODE_ATOMIC_MASKED_FA},
    {"set_psv", MLX5_OPCODE_SET_PSV},
    {"umr", MLX5_OPCODE_UMR},
    {"mmo", MLX5_OPCODE_MMO},
    {0},
};

static const struct rd_name cqe_opcodes[] = {
    {"req", MLX5_CQE_REQ},
    {"resp_wr_imm", MLX5_CQE_RESP_WR_IMM},
    {"resp_send", MLX5_CQE_RESP_SEND},
    {"resp_send_imm", MLX5_CQE_RESP_SEND_IMM},
    {"resp_send_inv", MLX5_CQE_RESP_SEND_INV},
    {"resize_cq", MLX5_CQE_RESIZE_CQ},
    {"no_packet", MLX5_CQE_NO_PACKET},
    {"sig_err", MLX5_CQE_SIG_ERR},
    {"req_err", MLX5_CQE_REQ_ERR},
    {"resp_err", MLX5_CQE_RESP_ERR},
    {"invalid", MLX5_CQE_INVALID},
    {0},
};

enum {
    NO_DATA,
    DATA_32,
    DATA_64,
    COMPRESSED
};

static const struct rd_name cqe_formats[] = {{"no_data", NO_DATA},
                                             {"inline_data_32", DATA_32},
                                             {"inline_data_64", DATA_64},
                                             {"compressed", COMPRESSED},
                                             {0}};

static const struct rd_name syndromes[] = {
    {"local_length_err", MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR},
    {"local_qp_op_err", MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR},
    {"local_prot_err", MLX5_CQE_SYNDROME_LOCAL_PROT_ERR},
    {"wr_flush_err", MLX5_CQE_SYNDROME_WR_FLUSH_ERR},
    {"mw_bind_err", MLX5_CQE_SYNDROME_MW_BIND_ERR},
    {"bad_resp_err", MLX5_CQE_SYNDROME_BAD_RESP_ERR},
    {"local_access_err", MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR},
    {"remote_inval_req_err", MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR},
    {"remote_access_err", MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR},
    {"remote_op_err", MLX5_CQE_SYNDROME_REMOTE_OP_ERR},
    {"transport_retry_exc_err", MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR},
    {"rnr_retry_exc_err", MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR},
    {"remote_aborted_err", MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR},
    {0},
};

#define CQE(X) \
    X(U32, index, "Its place in the ring, or from \"offset\" on", .column = true) \
    X(ENUM(cqe_opcodes), opcode, "What kind of entry it is; absent if that has no name", \
      .optional = true, .column = true) \
    X(U8, owner, "The bit that flips with each round of the ring", .column = true) \
    X(BOOL, solicited, "Whether it asks for an event") \
    X(ENUM(cqe_formats), format, "Whether it carries data or other completions") \
    X(U32, qpn, "Number of the QP", .optional = true, .column = true) \
    X(U16, wqe_counter, "Index of the queue entry that it completes", .optional = true, \
      .column = true) \
    X(ENUM(rd_wqe_opcodes), wqe_opcode, "That entry's opcode, if it was in a send queue", \
      .optional = true, .column = true) \
    X(U32, byte_cnt, "Bytes moved", .unit = "bytes", .optional = true, .column = true) \
    X(U32, imm_inval_pkey, "Immediate data, the invalidated key or the P_Key", .optional = true) \
    X(U64, timestamp, "The device's clock", .optional = true) \
    X(ENUM(syndromes), syndrome, "What went wrong", .optional = true, .column = true) \
    X(U8, vendor_err_synd, "The device's own code for it", .optional = true, .hex = true) \
    X(BYTES, raw, "Its 64 bytes; of a larger entry, the last")
RD_RESULT(raw_cqe, CQE);

#define CQES(X) X(LIST(STRUCT(raw_cqe)), cqes, "The entries, in order")
RD_RESULT(raw_cqes, CQES);

#define PEEKING(X) \
    X(REF(cq), id, "Id or name of the CQ", .required = true) \
    X(U32, max, "Most entries to show", .initial = 64, .min = 1, .max = MAX_CQES)
RD_PARAMS(cq_peeking, PEEKING);

#define RING(X) \
    X(REF(umem), id, "Id or name of the UMEM", .required = true) \
    X(SIZE, offset, "Where the first entry starts") \
    X(U32, count, "How many entries", .required = true, .min = 1, .max = MAX_CQES) \
    X(U16, cqe_size, "Size of one, 64 or 128", .unit = "bytes", .initial = CQE_BYTES, \
      .min = CQE_BYTES, .max = 2 * CQE_BYTES)
RD_PARAMS(cqe_ring, RING);

#define SET_IF_NAMED(record, member, names, value) \
    ((record)->member = (value), (record)->has_##member = rd_name_of(names, (record)->member))

static void decode_work(const struct mlx5_cqe64 *cqe, struct raw_cqe *to)
{
    const struct mlx5_err_cqe *failure = (const struct mlx5_err_cqe *)cqe;

    RD_SET(to, qpn, be32toh(cqe->sop_drop_qpn) & LOW_24_BITS);
    RD_SET(to, wqe_counter, be16toh(cqe->wqe_counter));
    if (to->opcode == MLX5_CQE_REQ || to->opcode == MLX5_CQE_REQ_ERR)
        SET_IF_NAMED(to, wqe_opcode, rd_wqe_opcodes, be32toh(cqe->sop_drop_qpn) >> 24);
    if (to->opcode == MLX5_CQE_REQ_ERR || to->opcode == MLX5_CQE_RESP_ERR) {
        SET_IF_NAMED(to, syndrome, syndromes, failure->syndrome);
        RD_SET(to, vendor_err_synd, failure->vendor_err_synd);
        return;
    }
    RD_SET(to, byte_cnt, be32toh(cqe->byte_cnt));
    RD_SET(to, timestamp, be64toh(cqe->timestamp));
    if (to->opcode != MLX5_CQE_REQ)
        RD_SET(to, imm_inval_pkey, be32toh(cqe->imm_inval_pkey));
}

/* From a copy, since the device or a client may be writing it. */
static void decode(const struct mlx5_cqe64 *entry, uint32_t index, struct raw_cqe *to)
{
    struct mlx5_cqe64 *cqe = g_memdup2(entry, CQE_BYTES);
    uint8_t opcode = mlx5dv_get_cqe_opcode(cqe);

    to->raw = (struct rd_bytes){(uint8_t *)cqe, CQE_BYTES};
    to->index = index;
    to->owner = mlx5dv_get_cqe_owner(cqe);
    to->solicited = mlx5dv_get_cqe_se(cqe);
    to->format = mlx5dv_get_cqe_format(cqe);
    if (to->format == COMPRESSED)
        return;
    SET_IF_NAMED(to, opcode, cqe_opcodes, opcode);
    if (opcode <= MLX5_CQE_RESP_SEND_INV || opcode == MLX5_CQE_REQ_ERR ||
        opcode == MLX5_CQE_RESP_ERR)
        decode_work(cqe, to);
}

static struct mlx5_cqe64 *entry_at(void *ring, size_t cqe_size, size_t index)
{
    return (struct mlx5_cqe64 *)((uint8_t *)ring + (index + 1) * cqe_size - CQE_BYTES);
}

static int check_peek(struct rd_call *call)
{
    call->reply_bytes += (uint64_t)RD_PARAMS_OF(call, cq_peeking)->max * CQE_TEXT_BYTES;
    return 0;
}

static int peek(struct rd_call *call)
{
    const struct cq_peeking *p = RD_PARAMS_OF(call, cq_peeking);
    struct raw_cqes *found = RD_RESULT_OF(call, raw_cqes);
    struct mlx5dv_cq ring;
    int r = rd_mlx5_cq_describe(p->id, &ring);

    if (r < 0)
        return r;

    size_t most = MIN(p->max, ring.cqe_cnt);

    found->cqes.items = g_new0(struct raw_cqe, most);
    /* The doorbell record starts with the count of entries taken. */
    for (uint32_t at = be32toh(ring.dbrec[0]); found->cqes.count < most; at++) {
        struct mlx5_cqe64 *entry = entry_at(ring.buf, ring.cqe_size, at % ring.cqe_cnt);

        if (mlx5dv_get_cqe_opcode(entry) == MLX5_CQE_INVALID ||
            mlx5dv_get_cqe_owner(entry) != !!(at & ring.cqe_cnt))
            break;
        RD_DMA_READ_BARRIER();
        decode(entry, at % ring.cqe_cnt, &found->cqes.items[found->cqes.count++]);
    }
    return 0;
}

static int check_ring(struct rd_call *call)
{
    const struct cqe_ring *p = RD_PARAMS_OF(call, cqe_ring);

    if (p->cqe_size % CQE_BYTES)
        return rd_fail_param(call->error, "cqe_size", "\"cqe_size\" must be 64 or 128.");
    if (p->offset % CQE_BYTES)
        return rd_fail_param(call->error, "offset", "\"offset\" must be a multiple of 64.");
    call->reply_bytes += (uint64_t)p->count * CQE_TEXT_BYTES;
    return rd_umem_check_range(call, p->offset, (uint64_t)p->count * p->cqe_size, "count");
}

static struct mlx5_cqe64 *entry_in_umem(const struct cqe_ring *p, size_t index)
{
    const struct rd_umem *umem = RD_EXTRA_OF(p->id, rd_umem);

    return entry_at(umem->memory.address + p->offset, p->cqe_size, index);
}

/* The device may be writing it. An owner bit that is new must not come with old contents. */
static struct mlx5_cqe64 copy_entry(const struct mlx5_cqe64 *entry)
{
    uint8_t op_own = *(const volatile uint8_t *)&entry->op_own;

    RD_DMA_READ_BARRIER();

    struct mlx5_cqe64 copy = *entry;

    copy.op_own = op_own;
    return copy;
}

static int read_ring(struct rd_call *call)
{
    const struct cqe_ring *p = RD_PARAMS_OF(call, cqe_ring);
    struct raw_cqes *found = RD_RESULT_OF(call, raw_cqes);

    RD_LIST_ALLOCATE(found->cqes, p->count);
    for (uint32_t i = 0; i < p->count; i++) {
        struct mlx5_cqe64 entry = copy_entry(entry_in_umem(p, i));

        decode(&entry, i, &found->cqes.items[i]);
    }
    return 0;
}

/* The device writes its first round with owner 0. */
static int reset_ring(struct rd_call *call)
{
    const struct cqe_ring *p = RD_PARAMS_OF(call, cqe_ring);

    for (uint32_t i = 0; i < p->count; i++) {
        struct mlx5_cqe64 *entry = entry_in_umem(p, i);

        *entry = (struct mlx5_cqe64){.op_own = MLX5_CQE_INVALID << OPCODE_SHIFT};
        mlx5dv_set_cqe_owner(entry, 1);
    }
    return 0;
}

static const struct rd_method methods[] = {
    {"cq.peek",
     "Decode the device's own entries for the completions that wait, and leave them (mlx5)",
     cq_peeking_record, raw_cqes_record, .effect = RD_READS, .check = check_peek, .run = peek,
     .needs = {&rd_mlx5_verbs, "raw completions"}},
    {"umem.read_cqes", "Decode part of a UMEM as a CQ's entries", cqe_ring_record, raw_cqes_record,
     .role = RD_ADMIN, .effect = RD_READS, .check = check_ring, .run = read_ring},
    {"umem.reset_cqes", "Mark part of a UMEM as empty entries, as a new CQ needs", cqe_ring_record,
     .role = RD_ADMIN, .effect = RD_CHANGES_TARGET, .check = check_ring, .run = reset_ring},
    {0},
};

RD_MODULE(cqe, .methods = methods);
