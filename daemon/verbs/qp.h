/* SPDX-License-Identifier: MIT */
/* What the files of the qp kind share. */
#pragma once

#include "daemon/verbs/path.h"

#define RD_24_BITS 0xffffff

extern const struct rd_name rd_qp_types[], rd_qp_states[], rd_qp_create_flags[];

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
    X(MTU, mtu, "Largest MTU it can use")
RD_PARAMS(rd_endpoint, RD_ENDPOINT);

#define RD_MULTICAST_GROUP(X) \
    X(GID, gid, "The group's GID", .required = true) \
    X(U16, lid, "Its LID, on InfiniBand", .always = true)
RD_PARAMS(rd_multicast_group, RD_MULTICAST_GROUP);

#define RD_QP_PARAMS(X) \
    X(ENUM(rd_qp_types), qp_type, "Transport", .tag = true, .initial = IBV_QPT_RC, .always = true, \
      .column = true) \
    X(REF(pd), pd, "Protection domain", .required = true) \
    X(REF(cq), send_cq, "CQ for its send requests", .required = true) \
    X(REF(cq), recv_cq, "CQ for its receive requests; by default \"send_cq\"") \
    X(REF(srq), srq, "Shared receive queue to use in place of its own") \
    X(STRUCT(rd_qp_cap), cap, "Least sizes of its queues", .always = true) \
    X(BOOL, sq_sig_all, "Give every send request a completion") \
    X(FLAGS(rd_qp_create_flags), create_flags, "Options") \
    X(U8, port_num, "Port for its endpoint", .initial = 1, .min = 1) \
    X(U8, gid_index, "GID for its endpoint; by default the one that gid.select gives") \
    X(MTU, mtu, "Largest MTU for its endpoint; by default the port's")
RD_PARAMS(rd_qp_params, RD_QP_PARAMS);

#define RD_QP_STATE(X) \
    X(U32, qp_num, "Its number", .column = true) \
    X(ENUM(rd_qp_states), qp_state, "Its state; in a list, as last seen", .column = true) \
    X(STRUCT(rd_qp_cap), cap, "Sizes of its queues") \
    X(STRUCT(rd_endpoint), endpoint, "What a peer gives to qp.connect as \"remote\"") \
    X(U8, port_num, "Its port") \
    X(U8, gid_index, "Index of the GID it sends from", .nullable = true) \
    X(MTU, path_mtu, "MTU of its connection", .nullable = true) \
    X(U32, dest_qp_num, "Number of the QP it is connected to", .nullable = true, .column = true) \
    X(LIST(STRUCT(rd_multicast_group)), multicast_groups, "Groups it is attached to") \
    X(REF(sched_leaf), requestor, "Scheduling leaf of its requests", .nullable = true) \
    X(REF(sched_leaf), responder, "Scheduling leaf of its answers", .nullable = true) \
    X(U32, handle, "The kernel's handle for it")
RD_RESULT(rd_qp_state, RD_QP_STATE);

enum ibv_qp_type rd_qp_type(const struct rd_object *qp);
const char *rd_qp_type_name(const struct rd_object *qp);

/* Asks the device for the QP's state, which it may have changed by itself, and records it. */
int rd_qp_refresh_state(struct rd_object *qp);

/* Points the endpoint at the port's present LID, GID and MTU. */
int rd_qp_locate(struct rd_call *call);

/* Modifies the call's QP and records the outcome. Names a missing or misplaced attribute. */
int rd_qp_apply(struct rd_call *call, struct ibv_qp_attr *attr, int mask);

/* Only admins may use a Q_Key with its top bit set. */
int rd_check_qkey(struct rd_call *call, uint32_t qkey);

bool rd_qp_can_send(const struct rd_object *qp, enum ibv_wr_opcode opcode);
int rd_qp_check_ready_to_send(const struct rd_object *qp, struct rd_error *error);

/* The kernel will not destroy a QP that is in a group. */
int rd_qp_leave_all_groups(struct rd_object *qp);
