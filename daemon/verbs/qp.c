/* SPDX-License-Identifier: MIT */
/* The qp kind: creating and destroying one. */
#include "daemon/verbs/qp.h"

#include "daemon/device/device.h"
#include "daemon/device/gid_choice.h"
#include "daemon/verbs/work.h"

const struct rd_name rd_qp_types[] = {
    {"rc", IBV_QPT_RC}, {"uc", IBV_QPT_UC}, {"ud", IBV_QPT_UD}, {0}};

const struct rd_name rd_qp_states[] = {
    {"reset", IBV_QPS_RESET}, {"init", IBV_QPS_INIT}, {"rtr", IBV_QPS_RTR}, {"rts", IBV_QPS_RTS},
    {"sqd", IBV_QPS_SQD},     {"sqe", IBV_QPS_SQE},   {"err", IBV_QPS_ERR}, {0},
};

const struct rd_name rd_qp_create_flags[] = {
    {"block_self_mcast_lb", IBV_QP_CREATE_BLOCK_SELF_MCAST_LB},
    {"pci_write_end_padding", IBV_QP_CREATE_PCI_WRITE_END_PADDING},
    {0}};

enum ibv_qp_type rd_qp_type(const struct rd_object *qp)
{
    return ((const struct rd_qp_params *)qp->params)->qp_type;
}

const char *rd_qp_type_name(const struct rd_object *qp)
{
    return rd_name_of(rd_qp_types, rd_qp_type(qp));
}

static int check_sizes(struct rd_call *call, const struct rd_qp_cap *cap)
{
    const struct ibv_device_attr *device = rd_device_attr(call->device);
    int r =
        rd_check_limit(call, "cap.max_send_wr", cap->max_send_wr, "max_qp_wr", device->max_qp_wr);

    if (r == 0)
        r = rd_check_limit(call, "cap.max_recv_wr", cap->max_recv_wr, "max_qp_wr",
                           device->max_qp_wr);
    if (r == 0)
        r = rd_check_limit(call, "cap.max_send_sge", cap->max_send_sge, "max_sge", device->max_sge);
    if (r == 0)
        r = rd_check_limit(call, "cap.max_recv_sge", cap->max_recv_sge, "max_sge", device->max_sge);
    return r;
}

static int check(struct rd_call *call)
{
    const struct rd_qp_params *p = call->params;
    int r = check_sizes(call, &p->cap);

    call->cost.pinned_bytes =
        rd_queue_bytes(p->cap.max_send_wr, p->cap.max_send_sge, p->cap.max_inline_data) +
        rd_queue_bytes(p->srq ? 0 : p->cap.max_recv_wr, p->cap.max_recv_sge, 0);
    return r < 0 ? r : rd_check_port(call->device, p->port_num, "port_num", call->error);
}

int rd_qp_locate(struct rd_call *call)
{
    const struct rd_qp_params *p = call->object->params;
    struct rd_qp_state *state = call->object->state;
    struct rd_endpoint *endpoint = &state->endpoint;
    g_autoptr(rd_ports) ports = NULL;
    int r = rd_device_ports(call->device, call->verbs, &ports);

    if (r < 0)
        return r;

    const struct ibv_port_attr *port = &ports->ports.items[state->port_num - 1].attr;
    const struct rd_gid_entry *entry =
        p->has_gid_index
            ? rd_gid_at(ports, state->port_num, p->gid_index)
            : rd_gid_choose(ports, &(struct rd_gid_wish){.port = state->port_num}, NULL);

    if (!entry && p->has_gid_index && !call->object->hw)
        return rd_fail_param(call->error, "gid_index", "Port %u of %s has no GID at index %u.",
                             state->port_num, call->device->name, p->gid_index);
    endpoint->lid = port->lid;
    RD_SET(endpoint, mtu, p->has_mtu ? MIN(p->mtu, port->active_mtu) : port->active_mtu);
    endpoint->has_gid = state->has_gid_index = entry && entry->index <= UINT8_MAX;
    if (endpoint->has_gid) {
        endpoint->gid = entry->gid;
        state->gid_index = entry->index;
    }
    return 0;
}

static struct ibv_qp_init_attr_ex init_attr_of(const struct rd_call *call)
{
    const struct rd_qp_params *p = call->params;

    return (struct ibv_qp_init_attr_ex){
        .qp_context = call->object,
        .send_cq = p->send_cq->hw,
        .recv_cq = (p->recv_cq ? p->recv_cq : p->send_cq)->hw,
        .srq = rd_hw(p->srq),
        .cap = {p->cap.max_send_wr, p->srq ? 0 : p->cap.max_recv_wr, p->cap.max_send_sge,
                p->srq ? 0 : p->cap.max_recv_sge, p->cap.max_inline_data},
        .qp_type = p->qp_type,
        .sq_sig_all = p->sq_sig_all,
        .comp_mask = IBV_QP_INIT_ATTR_PD | (p->create_flags ? IBV_QP_INIT_ATTR_CREATE_FLAGS : 0),
        .pd = p->pd->hw,
        .create_flags = p->create_flags,
    };
}

static void report(struct rd_qp_state *state, const struct ibv_qp *qp, const struct ibv_qp_cap *cap)
{
    state->qp_num = state->endpoint.qpn = qp->qp_num;
    /* Random, so that stray packets of an earlier QP with this number are not taken for its own. */
    state->endpoint.psn = g_random_int() & RD_24_BITS;
    state->qp_state = IBV_QPS_RESET;
    state->handle = qp->handle;
    RD_SET(&state->cap, max_send_wr, cap->max_send_wr);
    RD_SET(&state->cap, max_recv_wr, cap->max_recv_wr);
    RD_SET(&state->cap, max_send_sge, cap->max_send_sge);
    RD_SET(&state->cap, max_recv_sge, cap->max_recv_sge);
    RD_SET(&state->cap, max_inline_data, cap->max_inline_data);
}

static int create(struct rd_call *call)
{
    const struct rd_qp_params *p = call->params;
    struct rd_qp_state *state = call->object->state;
    struct ibv_qp_init_attr_ex attr = init_attr_of(call);

    state->port_num = p->port_num;

    int r = rd_qp_locate(call);

    if (r == 0)
        r = rd_created(call, ibv_create_qp_ex(call->verbs, &attr));
    if (r == 0)
        report(state, call->object->hw, &attr.cap);
    return rd_name_feature(call, r, "QPs of this type with these options");
}

int rd_qp_refresh_state(struct rd_object *qp)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr = {0};
    int r = rd_status(ibv_query_qp(qp->hw, &attr, IBV_QP_STATE, &init));

    if (r == 0)
        ((struct rd_qp_state *)qp->state)->qp_state = attr.qp_state;
    return r;
}

static int refresh(struct rd_call *call)
{
    const struct rd_qp_state *state = call->object->state;
    int r = rd_qp_refresh_state(call->object);

    /* Until it is connected, its endpoint follows the port. */
    return r == 0 && state->qp_state <= IBV_QPS_INIT ? rd_qp_locate(call) : r;
}

static int destroy(struct rd_call *call)
{
    int r = rd_qp_leave_all_groups(call->object);

    return r < 0 && !call->context->is_lost ? r : rd_status(ibv_destroy_qp(call->object->hw));
}

static bool uses_gid(const struct rd_object *object, uint32_t port, uint32_t gid_index)
{
    const struct rd_qp_state *state = object->shown_state;

    return state->has_gid_index && state->port_num == port && state->gid_index == gid_index;
}

static const struct rd_kind kind = {
    .name = "qp",
    .doc = "Queue pair: one end of a connection, or a datagram socket",
    .params = rd_qp_params_record,
    .state = rd_qp_state_record,
    .has_events = true,
    .check = check,
    .create = create,
    .refresh = refresh,
    .destroy = destroy,
    .uses_gid = uses_gid,
};

RD_MODULE(qp, .kind = &kind);
