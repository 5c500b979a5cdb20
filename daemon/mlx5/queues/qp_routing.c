/* SPDX-License-Identifier: MIT */
/* Which way a live QP's packets take: its LAG port, its UDP source port, and its DC streams. */
#include "daemon/mlx5/queues/creation.h"
#include "daemon/mlx5/support.h"

#define LAG_FEATURE "LAG port affinity"
#define UDP_FEATURE "setting a QP's UDP source port"
#define STREAM_FEATURE "resetting a DC stream"

#define LAG_PORT(X) \
    X(U8, port_num, "The port of the bond that the QP is set to", .column = true) \
    X(U8, active_port_num, "The one it sends from now, which differs after a fail-over", \
      .column = true)
RD_RESULT(lag_port, LAG_PORT);

#define LAG_CHOICE(X) \
    RD_QP_TARGET(X) \
    X(U8, port_num, "Port of the bond", .required = true, .min = 1, .max = 15)
RD_PARAMS(lag_choice, LAG_CHOICE);

#define UDP_CHOICE(X) \
    RD_QP_TARGET(X) \
    X(U16, udp_sport, "UDP source port; RoCE v2 uses 49152 and up", .required = true)
RD_PARAMS(udp_choice, UDP_CHOICE);

#define STREAM(X) \
    RD_QP_TARGET(X) \
    X(U16, stream_id, "The stream that has failed", .required = true)
RD_PARAMS(dci_stream, STREAM);

static int check_type(struct rd_call *call, bool fits, const char *feature)
{
    int r = rd_need_devx(call, feature);

    if (r == 0 && !fits)
        r = rd_fail_param(call->error, "id", "%s does not apply to a QP of type %s.",
                          call->method->name, rd_qp_type_name(call->object));
    return r < 0 ? r : rd_qp_check_role(call);
}

/* The library gives EOPNOTSUPP for the wrong state too, which would blame the device. */
static int need_state(struct rd_call *call, enum ibv_qp_state first, enum ibv_qp_state last)
{
    const struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    int r = rd_qp_refresh_state(call->object);

    if (r < 0 || (state->qp_state >= first && state->qp_state <= last))
        return r;
    rd_fail(call->error, ENOTCONN, "%s does not work while %s is in state %s.", call->method->name,
            call->object->id, rd_name_of(rd_qp_states, state->qp_state));
    return rd_error_hint(call->error, "Take it to rts with qp.connect.");
}

static int check_lag_query(struct rd_call *call)
{
    return check_type(call, rd_qp_can_send(call->object, IBV_WR_SEND), LAG_FEATURE);
}

static int check_lag_choice(struct rd_call *call)
{
    return check_type(call,
                      rd_qp_can_send(call->object, IBV_WR_SEND) &&
                          rd_qp_type(call->object) != IBV_QPT_XRC_SEND,
                      LAG_FEATURE);
}

static int read_lag_port(struct rd_call *call, struct lag_port *port)
{
    int r = mlx5dv_query_qp_lag_port(RD_HW_OF(call->object, ibv_qp), &port->port_num,
                                     &port->active_port_num);

    return rd_name_feature(call, rd_status(r), LAG_FEATURE);
}

static int write_lag_port(struct rd_call *call, uint8_t port_num)
{
    int r = rd_status(mlx5dv_modify_qp_lag_port(RD_HW_OF(call->object, ibv_qp), port_num));

    if (r == -EINVAL)
        return rd_fail_param(call->error, "port_num", "The bond does not take port %u.", port_num);
    return rd_name_feature(call, r, LAG_FEATURE);
}

static int query_lag_port(struct rd_call *call)
{
    int r = need_state(call, IBV_QPS_INIT, IBV_QPS_ERR);

    return r < 0 ? r : read_lag_port(call, RD_RESULT_OF(call, lag_port));
}

static int restore_lag_port(struct rd_call *call)
{
    /* A QP that this transaction made is about to be destroyed, and may be in any state. */
    if (call->object->phase == RD_PLANNED)
        return 0;
    return write_lag_port(call, ((const struct lag_port *)call->saved)->port_num);
}

static int set_lag_port(struct rd_call *call)
{
    int r = need_state(call, IBV_QPS_RTS, IBV_QPS_RTS);

    call->saved = g_new0(struct lag_port, 1);
    if (r == 0)
        r = read_lag_port(call, call->saved);
    return r < 0 ? r : write_lag_port(call, RD_PARAMS_OF(call, lag_choice)->port_num);
}

static int check_udp_sport(struct rd_call *call)
{
    uint32_t type = rd_qp_type(call->object);

    return check_type(call, type == IBV_QPT_RC || type == IBV_QPT_UC, UDP_FEATURE);
}

static int set_udp_sport(struct rd_call *call)
{
    const struct udp_choice *p = RD_PARAMS_OF(call, udp_choice);
    struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    int r = need_state(call, IBV_QPS_RTS, IBV_QPS_RTS);

    if (r == 0)
        r = rd_status(mlx5dv_modify_qp_udp_sport(RD_HW_OF(call->object, ibv_qp), p->udp_sport));
    if (r == 0)
        RD_SET(state, udp_sport, p->udp_sport);
    return rd_name_feature(call, r, UDP_FEATURE);
}

static int check_stream(struct rd_call *call)
{
    return rd_need_devx(call, STREAM_FEATURE);
}

static int reset_stream(struct rd_call *call)
{
    const struct dci_stream *p = RD_PARAMS_OF(call, dci_stream);
    const struct rd_qp_params *qp = RD_PARAMS_OF(call->object, rd_qp_params);
    int r = rd_need_dci_streams(call, &qp->dci_streams);

    if (r == 0 && !qp->has_dci_streams)
        r = rd_fail_param(call->error, "id", "%s is not a DC initiator with \"dci_streams\".",
                          call->object->id);
    if (r == 0)
        r = need_state(call, IBV_QPS_RTS, IBV_QPS_RTS);
    if (r < 0)
        return r;
    r = rd_status(mlx5dv_dci_stream_id_reset(RD_HW_OF(call->object, ibv_qp), p->stream_id));
    if (r == -EINVAL)
        return rd_fail_param(call->error, "stream_id",
                             "The device will not reset stream %u of %s; it may not have failed.",
                             p->stream_id, call->object->id);
    return rd_name_feature(call, r, STREAM_FEATURE);
}

static const struct rd_method methods[] = {
    {"qp.query_lag_port", "Ask which port of a bond a QP sends from", rd_qp_target_record,
     lag_port_record, .effect = RD_READS, .check = check_lag_query, .run = query_lag_port},
    {"qp.set_lag_port", "Choose which port of a bond a QP sends from", lag_choice_record,
     .effect = RD_UNDOABLE, .check = check_lag_choice, .run = set_lag_port,
     .undo = restore_lag_port},
    {"qp.set_udp_sport", "Set the UDP source port of a connection, which switches hash for a route",
     udp_choice_record, .effect = RD_CHANGES_TARGET, .check = check_udp_sport,
     .run = set_udp_sport},
    {"qp.reset_stream", "Make a failed stream of a DC initiator usable again", dci_stream_record,
     .effect = RD_CHANGES_TARGET, .check = check_stream, .run = reset_stream},
    {0},
};

RD_MODULE(qp_routing, .methods = methods);
