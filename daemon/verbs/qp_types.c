/* SPDX-License-Identifier: MIT */
/* The table of QP types. */
#include "daemon/verbs/qp.h"

#define OP(name) (1U << IBV_WR_##name)
#define SENDS (OP(SEND) | OP(SEND_WITH_IMM))
#define ONE_WAY (SENDS | OP(SEND_WITH_INV) | OP(RDMA_WRITE) | OP(RDMA_WRITE_WITH_IMM))
#define FETCHES (OP(RDMA_READ) | OP(ATOMIC_CMP_AND_SWP) | OP(ATOMIC_FETCH_AND_ADD))
#define WINDOWS (OP(BIND_MW) | OP(LOCAL_INV))

const struct rd_name rd_qp_types[] = {
    {"rc", IBV_QPT_RC},
    {"uc", IBV_QPT_UC},
    {"ud", IBV_QPT_UD},
    {"xrc_send", IBV_QPT_XRC_SEND},
    {"xrc_recv", IBV_QPT_XRC_RECV},
    {"dci", RD_QPT_DCI},
    {"dct", RD_QPT_DCT},
    {"raw_packet", IBV_QPT_RAW_PACKET},
    {"rss", RD_QPT_RSS},
    {0},
};

static const struct rd_qp_traits all_traits[] = {
    {IBV_QPT_RC, IBV_QPT_RC, "RC QPs", ONE_WAY | FETCHES | WINDOWS, .takes_receives = true},
    {IBV_QPT_UC, IBV_QPT_UC, "UC QPs", ONE_WAY | WINDOWS, .takes_receives = true},
    {IBV_QPT_UD, IBV_QPT_UD, "UD QPs", SENDS, .takes_receives = true},
    {IBV_QPT_XRC_SEND, IBV_QPT_XRC_SEND, "XRC QPs", .opcodes = ONE_WAY | FETCHES | WINDOWS},
    {IBV_QPT_XRC_RECV, IBV_QPT_XRC_RECV, "XRC QPs", .opcodes = 0},
    {RD_QPT_DCI, IBV_QPT_DRIVER, "DC initiators", .opcodes = ONE_WAY | FETCHES},
    {RD_QPT_DCT, IBV_QPT_DRIVER, "DC targets", .opcodes = 0},
    {IBV_QPT_RAW_PACKET, IBV_QPT_RAW_PACKET, "raw-packet QPs", OP(SEND) | OP(TSO),
     .takes_receives = true, .is_ethernet = true},
    {RD_QPT_RSS, IBV_QPT_RAW_PACKET, "RSS QPs", .is_ethernet = true},
};

uint32_t rd_qp_type(const struct rd_object *qp)
{
    return RD_PARAMS_OF(qp, rd_qp_params)->qp_type;
}

const char *rd_qp_type_name(const struct rd_object *qp)
{
    return rd_name_of(rd_qp_types, rd_qp_type(qp));
}

const struct rd_qp_traits *rd_qp_traits(const struct rd_object *qp)
{
    for (size_t i = 0; i < G_N_ELEMENTS(all_traits); i++) {
        if (all_traits[i].type == rd_qp_type(qp))
            return &all_traits[i];
    }
    g_assert_not_reached();
}

bool rd_qp_can_send(const struct rd_object *qp, enum ibv_wr_opcode opcode)
{
    return rd_qp_traits(qp)->opcodes & (1U << opcode);
}

int rd_qp_check_role(struct rd_call *call)
{
    if (!rd_qp_traits(call->object)->is_ethernet)
        return 0;
    return rd_session_require(call->session, RD_ADMIN, "A raw-packet or RSS QP", call->error);
}

int rd_qp_check_has_states(struct rd_call *call)
{
    if (rd_qp_type(call->object) == RD_QPT_RSS)
        return rd_fail_param(call->error, "id",
                             "An RSS QP cannot be changed, and receives as soon as its WQs do.");
    return rd_qp_check_role(call);
}
