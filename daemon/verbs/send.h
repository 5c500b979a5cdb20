/* SPDX-License-Identifier: MIT */
/* Send requests, and the three ways to post one that qp_post.c has checked. */
#pragma once

#include "daemon/verbs/qp.h"
#include "daemon/verbs/work.h"

/* An Ethernet header with a VLAN tag. */
#define RD_FRAME_HEADER_BYTES 18

extern const struct rd_name rd_send_opcodes[], rd_send_flags[];

#define RD_ATOMICS "atomic_cmp_and_swp atomic_fetch_and_add"
#define RD_REMOTE_ACCESS "rdma_write rdma_write_with_imm rdma_read " RD_ATOMICS

#define RD_SEND_WR(X) \
    X(ENUM(rd_send_opcodes), opcode, "What to do", .tag = true, .initial = IBV_WR_SEND) \
    X(U64, wr_id, "Comes back in the completion") \
    X(LIST(STRUCT(rd_sge)), sg_list, "The local bytes", .max = RD_MAX_SGES) \
    X(FLAGS(rd_send_flags), send_flags, "Options", .initial = IBV_SEND_SIGNALED) \
    X(U32, imm_data, "Immediate data", .when = "send_with_imm rdma_write_with_imm", \
      .required = true) \
    X(U32, rkey, "Key of the peer's memory", .when = RD_REMOTE_ACCESS, .required = true, \
      .hex = true) \
    X(HEX, remote_addr, "Address in it: an offset, if its iova is 0", .when = RD_REMOTE_ACCESS) \
    X(U64, compare_add, "What to compare with, or to add", .when = RD_ATOMICS, .required = true) \
    X(U64, swap, "What to put there if they are equal", .when = "atomic_cmp_and_swp", \
      .required = true) \
    X(U32, invalidate_rkey, "Key to invalidate", .when = "send_with_inv local_inv", \
      .required = true, .hex = true) \
    X(REF(ah), ah, "Where it goes, from a UD QP or a DC initiator") \
    X(U32, remote_qpn, "The QP that a datagram is for; 16777215 for a group", .max = RD_24_BITS) \
    X(U32, remote_qkey, "Its Q_Key; with the top bit set, the sender's own", \
      .initial = 0x11111111, .hex = true) \
    X(U32, remote_srqn, "Number of the XRC SRQ that it is for", .max = RD_24_BITS) \
    X(U32, remote_dctn, "Number of the DC target that it is for", .max = RD_24_BITS) \
    X(HEX, remote_dc_key, "That target's \"dct_access_key\"") \
    X(U16, stream_id, "The DC initiator's stream to send it on") \
    X(BYTES, hdr, "The headers that each segment gets", .when = "tso", .required = true, \
      .min = RD_FRAME_HEADER_BYTES) \
    X(U16, mss, "Most payload in each segment", .unit = "bytes", .when = "tso", .required = true, \
      .min = 1)
RD_PARAMS(rd_send_wr, RD_SEND_WR);

static inline bool rd_is_atomic(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* Through ibv_post_send(), with `list` in place of the request's own. */
int rd_send_post(struct ibv_qp *qp, const struct rd_send_wr *wr, struct ibv_sge *list,
                 size_t count);

/* Through the ibv_wr_*() builders, on an mlx5 QP that was created with them. */
int rd_send_build(struct ibv_qp *qp, const struct rd_send_wr *wr);

/* A frame, on a raw-packet QP whose headers are registered. */
int rd_send_frame(struct rd_object *qp, const struct rd_send_wr *wr);

/* A QP's `extra`: copies of the headers of the frames under way. Empty until one is sent. */
struct rd_frame_headers {
    uint8_t (*slots)[RD_FRAME_HEADER_BYTES];
    size_t next;
    struct ibv_mr *mr;
};

/* How many scatter entries of each request the daemon keeps for itself. */
uint32_t rd_frame_extra_sges(const struct rd_object *qp);

/* Each does nothing the second time. */
int rd_frame_headers_register(struct rd_object *qp, struct rd_error *error);
int rd_frame_headers_deregister(struct rd_object *qp);

void rd_frame_headers_free(struct rd_object *qp);
