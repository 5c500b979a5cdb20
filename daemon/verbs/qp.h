/* SPDX-License-Identifier: MIT */
/* What the files of the qp kind share. */
#pragma once

#include "daemon/verbs/path.h"
#include "daemon/verbs/qp_types.h"

#define RD_24_BITS 0xffffff
#define RD_DEFAULT_PKEY 0xffff /* full membership of the default partition */
#define RD_RSS_KEY_BYTES 40

extern const struct rd_name rd_qp_states[], rd_qp_create_flags[], rd_qp_mlx5_create_flags[],
    rd_qp_mlx5_builders[];

#define RD_QP_TARGET(X) X(REF(qp), id, "Id or name of the QP", .required = true)
RD_PARAMS(rd_qp_target, RD_QP_TARGET);

#define RD_QP_CAP(X) \
    X(U32, max_send_wr, "Most send requests under way", .initial = 64) \
    X(U32, max_recv_wr, "Most receive requests posted", .initial = 64) \
    X(U32, max_send_sge, "Most scatter entries in a send request", .initial = 1) \
    X(U32, max_recv_sge, "Most scatter entries in a receive request", .initial = 1) \
    X(U32, max_inline_data, "Most bytes in an inline send", .unit = "bytes", .max = 65535)
RD_PARAMS(rd_qp_cap, RD_QP_CAP);

#define RD_ENDPOINT(X) \
    X(U32, qpn, "QP number", .required = true, .max = RD_24_BITS) \
    X(U32, psn, "First packet sequence number that it sends", .always = true, .max = RD_24_BITS) \
    X(U16, lid, "Its port's LID; 0 on RoCE", .always = true) \
    X(GID, gid, "The GID it sends from", .nullable = true) \
    X(MTU, mtu, "Largest MTU it can use") \
    X(U16, pkey, "The partition key it would use on InfiniBand, unless that is 0xffff", .hex = true)
RD_PARAMS(rd_endpoint, RD_ENDPOINT);

#define RD_MULTICAST_GROUP(X) \
    X(GID, gid, "The group's GID", .required = true) \
    X(U16, lid, "Its LID, on InfiniBand", .always = true)
RD_PARAMS(rd_multicast_group, RD_MULTICAST_GROUP);

/* The first name is spelled as in libmlx5. */
#define RD_DCI_STREAMS(X) \
    X(U8, log_num_concurent, "How many streams run at once, as a power of two", .always = true) \
    X(U8, log_num_errored, "How many failed streams fail the whole QP, as a power of two", \
      .always = true)
RD_PARAMS(rd_dci_streams, RD_DCI_STREAMS);

#define RD_SENDING_QPS "rc uc ud xrc_send dci raw_packet"

#define RD_QP_PARAMS(X) \
    X(ENUM(rd_qp_types), qp_type, "Transport", .tag = true, .initial = IBV_QPT_RC, .always = true, \
      .column = true) \
    X(REF(pd), pd, "Protection domain", .when = RD_SENDING_QPS " dct rss", .required = true) \
    X(REF(cq), send_cq, "CQ for its send requests", .when = RD_SENDING_QPS, .required = true) \
    X(REF(cq), recv_cq, "CQ for its receive requests; by default \"send_cq\"", \
      .when = "rc uc ud raw_packet dct") \
    X(REF(srq), srq, "Shared receive queue to use in place of its own", .when = "rc uc ud dct") \
    X(STRUCT(rd_qp_cap), cap, "Least sizes of its queues", .when = RD_SENDING_QPS, .always = true) \
    X(BOOL, sq_sig_all, "Give every send request a completion", .when = RD_SENDING_QPS) \
    X(FLAGS(rd_qp_create_flags), create_flags, "Options", .when = RD_SENDING_QPS) \
    X(FLAGS(rd_qp_mlx5_create_flags), mlx5_create_flags, "Options of mlx5 devices", \
      .when = RD_SENDING_QPS " rss") \
    X(FLAGS(rd_qp_mlx5_builders), mlx5_send_ops_flags, \
      "The mlx5 request builders it needs; a DC initiator can have raw_wqe and memcpy", \
      .when = "rc dci") \
    X(REF(xrcd), xrcd, "XRC domain whose SRQs it delivers to", .when = "xrc_recv", \
      .required = true) \
    X(HEX, dct_access_key, "The 64-bit key that initiators must give", .when = "dct", \
      .required = true) \
    X(STRUCT(rd_dci_streams), dci_streams, "Give it streams, which proceed and fail separately", \
      .when = "dci") \
    X(U16, max_tso_header, "Longest header of a tso request", .unit = "bytes", \
      .when = "raw_packet") \
    X(REF(rwq_ind_table), rwq_ind_tbl, "The WQs that it spreads packets over", .when = "rss", \
      .required = true) \
    X(FLAGS(rd_rx_hash_fields), rx_hash_fields_mask, "The packet fields to hash", .when = "rss", \
      .initial = IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4) \
    X(ENUM(rd_rx_hash_functions), rx_hash_function, "The hash function", .when = "rss", \
      .initial = IBV_RX_HASH_FUNC_TOEPLITZ) \
    X(BYTES, rx_hash_key, "Its key; by default one that hashes both directions of a flow alike", \
      .when = "rss", .min = RD_RSS_KEY_BYTES, .max = RD_RSS_KEY_BYTES) \
    X(U8, port_num, "Port for its endpoint", .initial = 1, .min = 1) \
    X(U8, gid_index, "GID for its endpoint; by default the one that gid.select gives") \
    X(U16, pkey_index, \
      "P_Key for its endpoint; by default the first of which the port is a full member") \
    X(MTU, mtu, "Largest MTU for its endpoint; by default the port's")
RD_PARAMS(rd_qp_params, RD_QP_PARAMS);

#define RD_QP_STATE(X) \
    X(U32, qp_num, "Its number; 0 for a DC target until it is in rtr", .column = true) \
    X(ENUM(rd_qp_states), qp_state, \
      "Its state; in a list, as of its last event or polled completion", .column = true) \
    X(STRUCT(rd_qp_cap), cap, "Sizes of its queues") \
    X(STRUCT(rd_endpoint), endpoint, "What a peer gives to qp.connect as \"remote\"") \
    X(U8, port_num, "Its port") \
    X(U8, gid_index, "Index of the GID it sends from", .nullable = true) \
    X(MTU, path_mtu, "MTU of its connection", .nullable = true) \
    X(U32, dest_qp_num, "Number of the QP it is connected to", .nullable = true, .column = true) \
    X(U16, udp_sport, "The UDP source port that qp.set_udp_sport gave it", .optional = true) \
    X(LIST(STRUCT(rd_multicast_group)), multicast_groups, "Groups it is attached to") \
    X(REF(sched_leaf), requestor, "Scheduling leaf of its requests", .nullable = true) \
    X(REF(sched_leaf), responder, "Scheduling leaf of its answers", .nullable = true) \
    X(U32, handle, "The kernel's handle for it")
RD_RESULT(rd_qp_state, RD_QP_STATE);

/*
 * Queries the attributes in `*mask` that this QP has now, clears the other bits, and records the
 * QP's state.
 */
int rd_qp_query(struct rd_object *qp, struct ibv_qp_attr *attr, int *mask);

/* Asks the device for the QP's state, which it may have changed by itself, and records it. */
int rd_qp_refresh_state(struct rd_object *qp);

/* Modifies the call's QP and records the outcome. Names a missing or misplaced attribute. */
int rd_qp_apply(struct rd_call *call, struct ibv_qp_attr *attr, int mask);

/* The attributes that a transition needs, or -1 if it is not a usual one for this QP. */
int rd_qp_required(const struct rd_object *qp, enum ibv_qp_state from, enum ibv_qp_state to);

/* Only admins may use a Q_Key with its top bit set. */
int rd_check_qkey(struct rd_call *call, uint32_t qkey);

int rd_qp_check_ready_to_send(const struct rd_object *qp, struct rd_error *error);

/* ENOMEM, for a send queue that cannot take so many more. */
int rd_qp_refuse_full(const struct rd_object *qp, size_t requests, struct rd_error *error);

/* The kernel will not destroy a QP that is in a group. */
int rd_qp_leave_all_groups(struct rd_object *qp);
