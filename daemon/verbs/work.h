/* SPDX-License-Identifier: MIT */
/* Work requests: what sending and receiving have in common, and receiving on any queue. */
#pragma once

#include "daemon/verbs/mr.h"

#define RD_MAX_SGES 1024

#define RD_RECV_WR(X) \
    X(U64, wr_id, "Comes back in the completion") \
    X(LIST(STRUCT(rd_sge)), sg_list, "Where the bytes go", .max = RD_MAX_SGES)
RD_PARAMS(rd_recv_wr, RD_RECV_WR);

#define RD_POSTED(X) X(U32, posted, "How many requests were posted")
RD_RESULT(rd_posted, RD_POSTED);

/* Refuses ranges outside their MRs in request number `index`. */
int rd_sg_list_check(const struct rd_sge *list, size_t count, size_t index, struct rd_error *error);

/* On a worker: refuses what rd_sge_check_now() does, and more entries than the queue takes. */
int rd_sg_list_check_fit(const struct rd_sge *list, size_t count, uint32_t max_sge, size_t index,
                         struct rd_error *error);

/* Inline data is copied by the library, so it needs the daemon's addresses. The caller frees it. */
struct ibv_sge *rd_sg_list_convert(const struct rd_sge *list, size_t count, bool is_inline);

/* Fails with a message that says which request the queue refused, and how many it took. */
int rd_explain_refused_post(struct rd_call *call, int r, size_t index);

int rd_recv_check(const struct rd_recv_wr *wrs, size_t count, struct rd_error *error);

/* Posts on the call's QP, SRQ or WQ, and fills in its rd_posted result. */
int rd_recv_post(struct rd_call *call, const struct rd_recv_wr *wrs, size_t count,
                 uint32_t max_sge);

/* A rough size of a work queue, to charge for. */
uint64_t rd_queue_bytes(uint32_t max_wr, uint32_t max_sge, uint32_t inline_bytes);
