/* SPDX-License-Identifier: MIT */
/* Receive work queues, indirection tables, and the hash that chooses among them. */

#include "common/prm/field.h"
#include "emulator/core/poller.h"
#include "emulator/verbs/ethernet.h"
#include "emulator/verbs/mkey.h"

#include <netinet/in.h>

enum {
    HASH_IPV4 = MLX5_RX_HASH_SRC_IPV4 | MLX5_RX_HASH_DST_IPV4,
    HASH_IPV6 = MLX5_RX_HASH_SRC_IPV6 | MLX5_RX_HASH_DST_IPV6,
    HASH_TCP = MLX5_RX_HASH_SRC_PORT_TCP | MLX5_RX_HASH_DST_PORT_TCP,
    HASH_UDP = MLX5_RX_HASH_SRC_PORT_UDP | MLX5_RX_HASH_DST_PORT_UDP,
};

struct receiver wq_receiver(struct wq *wq)
{
    return (struct receiver){.queue = &wq->queue,
                             .pd = wq->pd,
                             .cq = wq->cq,
                             .user_index = wq->user_index,
                             .qpn = wq->object.number};
}

bool wq_can_enter(const struct wq *wq, enum ibv_wq_state state)
{
    static const unsigned next_states[] = {
        [IBV_WQS_RESET] = BIT(IBV_WQS_RESET) | BIT(IBV_WQS_RDY),
        [IBV_WQS_RDY] = BIT(IBV_WQS_RESET) | BIT(IBV_WQS_RDY) | BIT(IBV_WQS_ERR),
        [IBV_WQS_ERR] = BIT(IBV_WQS_RESET),
    };

    return next_states[wq->state] & BIT(state);
}

void wq_enter_state(struct wq *wq, enum ibv_wq_state state)
{
    wq->state = state;
    if (state == IBV_WQS_RESET)
        wq->queue.taken = 0;
    poller_schedule(&wq->object);
}

/* Posting a receive rings no doorbell, so a queue in error has to be watched. */
static bool service_wq(struct object *object)
{
    struct wq *wq = (struct wq *)object;
    struct receiver receiver = wq_receiver(wq);

    if (wq->state == IBV_WQS_ERR)
        receiver_flush(&receiver);
    return wq->state == IBV_WQS_ERR;
}

static void dump_wq(const struct object *object, json_object *to)
{
    static const char *const states[] = {"reset", "rdy", "err"};
    static const char *const flags[] = {"cvlan_stripping"};
    const struct wq *wq = (const struct wq *)object;

    dump_number(to, "wq_num", object->number);
    dump_string(to, "wq_state", states[wq->state]);
    dump_reference(to, "pd", wq->pd);
    dump_reference(to, "cq", wq->cq);
    dump_number(to, "max_wr", wq->queue.count);
    DUMP_BITS(to, "flags", wq->flags, flags);
}

const struct object_type wq_type = {
    .name = "wq",
    .size = sizeof(struct wq),
    .uverbs_id = UVERBS_OBJECT_WQ,
    .space = "qp", /* the receive queue of a raw-packet QP has the QP's number */
    .service = service_wq,
    .dump = dump_wq,
};

static int create_wq(struct call *call)
{
    struct wq *wq = call_create_at(call, UVERBS_ATTR_CREATE_WQ_HANDLE, &wq_type);
    struct mlx5_ib_create_wq layout;

    CALL_READ(call, UVERBS_ATTR_UHW_IN, layout);
    wq->pd = object_use(wq, call_object(call, UVERBS_ATTR_CREATE_WQ_PD_HANDLE, &pd_type));
    wq->cq = object_use(wq, call_object(call, UVERBS_ATTR_CREATE_WQ_CQ_HANDLE, &cq_type));
    wq->flags = call_number(call, UVERBS_ATTR_CREATE_WQ_FLAGS);
    wq->user_index = layout.user_index;
    if (!call->device->attr[ATTR_RSS] || layout.comp_mask ||
        wq->flags & ~IB_UVERBS_WQ_FLAGS_CVLAN_STRIPPING)
        return -EOPNOTSUPP;
    if (!wq->pd || !wq->cq || !layout.rq_wqe_count ||
        call_number(call, UVERBS_ATTR_CREATE_WQ_TYPE) != IB_UVERBS_WQT_RQ ||
        !recv_queue_init(&wq->queue, &wq->object, layout.buf_addr, layout.db_addr,
                         layout.rq_wqe_count, layout.rq_wqe_shift))
        return -EINVAL;
    if (layout.flags & MLX5_WQ_FLAG_SIGNATURE)
        wq->queue.header = sizeof(struct mlx5_wqe_data_seg);

    call_write_u32(call, UVERBS_ATTR_CREATE_WQ_RESP_MAX_WR,
                   call_number(call, UVERBS_ATTR_CREATE_WQ_MAX_WR));
    call_write_u32(call, UVERBS_ATTR_CREATE_WQ_RESP_MAX_SGE,
                   call_number(call, UVERBS_ATTR_CREATE_WQ_MAX_SGE));
    call_write_u32(call, UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM, wq->object.number);
    return call_open_events(call, UVERBS_ATTR_CREATE_WQ_EVENT_FD, CHANNEL_ASYNC,
                            call_number(call, UVERBS_ATTR_CREATE_WQ_USER_HANDLE),
                            &wq->object.async);
}

static int modify_wq(struct call *call)
{
    struct ib_uverbs_ex_modify_wq request;
    struct wq *wq;

    CALL_READ(call, UVERBS_ATTR_CORE_IN, request);
    wq = object_by_handle(call->context, request.wq_handle, &wq_type);
    if (!wq || !request.attr_mask || request.attr_mask >= IBV_WQ_ATTR_RESERVED)
        return -EINVAL;
    if (!(request.attr_mask & IBV_WQ_ATTR_STATE))
        request.wq_state = wq->state;
    if (!(request.attr_mask & IBV_WQ_ATTR_FLAGS))
        request.flags_mask = 0;
    if ((request.attr_mask & IBV_WQ_ATTR_CURR_STATE && request.curr_wq_state != wq->state) ||
        request.wq_state > IBV_WQS_ERR || !wq_can_enter(wq, request.wq_state))
        return -EINVAL;
    if (request.flags_mask & ~IB_UVERBS_WQ_FLAGS_CVLAN_STRIPPING)
        return -EOPNOTSUPP;

    wq->flags = (wq->flags & ~request.flags_mask) | (request.flags & request.flags_mask);
    wq_enter_state(wq, request.wq_state);
    return 0;
}

static void release_table(struct object *object)
{
    g_free(((struct rwq_table *)object)->entries);
}

static void dump_table(const struct object *object, json_object *to)
{
    const struct rwq_table *table = (const struct rwq_table *)object;
    json_object *entries = dump_array(to, "wqs");

    dump_number(to, "log_ind_tbl_size", table->log_size);
    for (unsigned i = 0; i < BIT(table->log_size); i++)
        json_object_array_add(entries, json_object_new_uint64(table->entries[i]->object.number));
}

const struct object_type rwq_table_type = {
    .name = "rwq_ind_table",
    .size = sizeof(struct rwq_table),
    .uverbs_id = UVERBS_OBJECT_RWQ_IND_TBL,
    .release = release_table,
    .dump = dump_table,
};

static int create_table(struct call *call)
{
    g_autofree struct ib_uverbs_ex_create_rwq_ind_table *request =
        call_read_all(call, UVERBS_ATTR_CORE_IN, sizeof(*request));
    struct rwq_table *table = call_create(call, &rwq_table_type);
    struct ib_uverbs_ex_create_rwq_ind_table_resp reply = {.response_length = sizeof(reply),
                                                           .ind_tbl_handle = table->object.handle,
                                                           .ind_tbl_num = table->object.number};

    table->log_size = request->log_ind_tbl_size;
    if (table->log_size > MAX_LOG_TABLE_SIZE ||
        call_length(call, UVERBS_ATTR_CORE_IN) <
            sizeof(*request) + (sizeof(uint32_t) << table->log_size))
        return -EINVAL;
    table->entries = g_new(struct wq *, BIT(table->log_size));
    for (unsigned i = 0; i < BIT(table->log_size); i++) {
        table->entries[i] =
            object_use(table, object_by_handle(call->context, request->wq_handles[i], &wq_type));
        if (!table->entries[i])
            return -EINVAL;
    }
    CALL_WRITE(call, UVERBS_ATTR_CORE_OUT, reply);
    return 0;
}

int rss_check(const struct mlx5_ib_create_qp_rss *rss)
{
    uint64_t fields = rss->rx_hash_fields_mask;

    if (rss->rx_hash_function != MLX5_RX_HASH_FUNC_TOEPLITZ || fields & ~RSS_FIELDS)
        return -EOPNOTSUPP;
    if (rss->rx_key_len != RSS_KEY_BYTES || (fields & HASH_IPV4 && fields & HASH_IPV6) ||
        (fields & HASH_TCP && fields & HASH_UDP))
        return -EINVAL;
    return 0;
}

/* Each set bit of the input adds the 32 bits of the key that start at the same position. */
static uint32_t toeplitz(const uint8_t *key, const uint8_t *input, size_t size)
{
    uint32_t hash = 0;

    for (unsigned bit = 0; bit < size * 8; bit++)
        if (prm_get(input, PRM_FIELD(bit, 1)))
            hash ^= prm_get(key, PRM_FIELD(bit, 32));
    return hash;
}

struct wq *rss_choose(const struct qp *qp, const struct frame *frame)
{
    const struct {
        unsigned fields;
        const void *bytes;
        size_t size;
    } parts[] = {
        {MLX5_RX_HASH_SRC_IPV4, &frame->ipv4.src_ip, 4},
        {MLX5_RX_HASH_DST_IPV4, &frame->ipv4.dst_ip, 4},
        {MLX5_RX_HASH_SRC_IPV6, frame->ipv6.src_ip, 16},
        {MLX5_RX_HASH_DST_IPV6, frame->ipv6.dst_ip, 16},
        {MLX5_RX_HASH_SRC_PORT_TCP | MLX5_RX_HASH_SRC_PORT_UDP, &frame->ports.src_port, 2},
        {MLX5_RX_HASH_DST_PORT_TCP | MLX5_RX_HASH_DST_PORT_UDP, &frame->ports.dst_port, 2},
    };
    uint64_t fields = qp->rss->rx_hash_fields_mask;
    uint8_t input[RSS_KEY_BYTES];
    size_t size = 0;

    fields &= ~(frame->protocol == IPPROTO_TCP ? HASH_UDP : HASH_TCP);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (fields & parts[i].fields) {
            memcpy(input + size, parts[i].bytes, parts[i].size);
            size += parts[i].size;
        }
    }
    return qp->table
        ->entries[toeplitz(qp->rss->rx_hash_key, input, size) % BIT(qp->table->log_size)];
}

static const struct method methods[] = {
    {"create_wq", UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_CREATE, .run = create_wq},
    {"modify_wq", WRITE_COMMAND, EXTENDED(IB_USER_VERBS_EX_CMD_MODIFY_WQ), .run = modify_wq},
    {"destroy_wq", UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_DESTROY, .run = call_destroy},
    {"create_rwq_ind_table", WRITE_COMMAND, EXTENDED(IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL),
     .run = create_table, .needs = ATTR_RSS},
    {"destroy_rwq_ind_table", UVERBS_OBJECT_RWQ_IND_TBL, UVERBS_METHOD_RWQ_IND_TBL_DESTROY,
     .run = call_destroy},
    {0},
};

RD_MODULE(wq, .methods = methods);
