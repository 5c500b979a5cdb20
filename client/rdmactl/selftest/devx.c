/* SPDX-License-Identifier: MIT */
/* Checks of raw firmware commands, up to a CQ and a QP that are made by nothing else. */
#include "client/rdmactl/selftest/check.h"
#include "client/rdmactl/selftest/end.h"
#include "common/prm/command.h"
#include "common/prm/cq.h"
#include "common/prm/qp.h"

#include <endian.h>
#include <string.h>

#define QPC(name) PRM_QP(PRM_QPC_##name)

enum {
    LOG_ENTRIES = 4,
    CQE_BYTES = 64,
    CQE_REQUEST_DONE = 0, /* in the top four bits of its last byte */
    CQE_INVALID = 0xf,
    WQE_RDMA_WRITE = 0x08,
    WQE_SIGNALED = 0x08,
    SEGMENT_BYTES = 16,
    DOORBELL_BYTES = 8,
    RETRIES = 7,
    MTU_1024 = 3,
    LOG_MAX_MESSAGE = 30,
    /* Places in the UMEM. Each ring starts a page. */
    CQ_RING = 0,
    SEND_RING = 4096,
    CQ_RECORD = 8192,
    QP_RECORD = CQ_RECORD + 64,
    UMEM_BYTES = 12288,
};

struct queues {
    struct end memory; /* for its PD and its MR */
    const char *umem, *uar, *cq, *qp;
    uint32_t umem_id, page_id, cqn, qpn;
};

static struct bytes mailbox(struct trial *trial, uint16_t opcode, size_t length, uint32_t number)
{
    struct bytes in = zeroes(trial, length);

    prm_set(in.data, PRM_IN_OPCODE, opcode);
    prm_set(in.data, PRM_IN_NUMBER, number);
    return in;
}

/* Connects a new verbs QP to itself, and returns the firmware's view of it. */
static struct bytes query_reference(struct trial *trial, struct end *reference)
{
    *reference = end_new(trial, "rc", "");
    trial_call(trial, "qp.connect", "'id': '%s', 'remote': %s, 'timeout': %d", reference->qp,
               json_text(reference->endpoint), ACK_TIMEOUT);

    struct bytes in =
        mailbox(trial, PRM_OP_QUERY_QP, PRM_HEADER_BYTES, number_of(reference->endpoint, "qpn"));
    json_object *reply = trial_call(trial, "devx.query", "'id': '%s', 'in': '%s', 'outlen': %d",
                                    reference->qp, base64(trial, in), PRM_QUERY_QP_OUT_BYTES);

    return bytes_of(trial, reply, "out", PRM_QUERY_QP_OUT_BYTES);
}

static void check_commands(struct trial *trial)
{
    struct end reference;
    struct bytes out = query_reference(trial, &reference);
    unsigned state = prm_get(out.data, QPC(STATE)), peer = prm_get(out.data, QPC(REMOTE_QPN));

    expect(trial, state == PRM_QP_STATE_RTS && peer == number_of(reference.endpoint, "qpn"),
           "QP %s is connected to itself, but the firmware gives state %u and peer %u.",
           text_of(reference.endpoint, "qpn"), state, peer);
}

static const char *create(struct trial *trial, struct bytes in, const char *depends_on,
                          uint32_t *number)
{
    json_object *made = trial_call(trial, "devx_obj.create",
                                   "'context': '%s', 'in': '%s', 'outlen': %d, 'depends_on': [%s]",
                                   trial->context, base64(trial, in), PRM_HEADER_BYTES, depends_on);

    *number = number_of(made, "number");
    return text_of(made, "id");
}

static void create_memory(struct trial *trial, struct queues *queues)
{
    json_object *umem = trial_call(trial, "umem.create", "'context': '%s', 'length': %d",
                                   trial->context, UMEM_BYTES);
    json_object *uar = trial_call(trial, "uar.create", "'context': '%s'", trial->context);
    uint8_t invalid = CQE_INVALID << 4;

    queues->umem = text_of(umem, "id");
    queues->umem_id = number_of(umem, "umem_id");
    queues->uar = text_of(uar, "id");
    queues->page_id = number_of(uar, "page_id");
    write_memory(trial, queues->umem, CQ_RING + CQE_BYTES - 1, (struct bytes){&invalid, 1});
}

/* `eq` has an eqn, and an id unless it is the kernel's. */
static void create_cq(struct trial *trial, struct queues *queues, json_object *eq)
{
    struct bytes in = mailbox(trial, PRM_OP_CREATE_CQ, PRM_CQ_BYTES, 0);

    prm_set(in.data, PRM_CQC_LOG_SIZE, LOG_ENTRIES);
    prm_set(in.data, PRM_CQC_UAR_PAGE, queues->page_id);
    prm_set(in.data, PRM_CQC_EQN, number_of(eq, "eqn"));
    prm_set(in.data, PRM_CQC_DBR_UMEM_ID, queues->umem_id);
    prm_set(in.data, PRM_CQC_DBR_OFFSET, CQ_RECORD);
    prm_set(in.data, PRM_CREATE_CQ_UMEM_ID, queues->umem_id);
    prm_set(in.data, PRM_CREATE_CQ_UMEM_OFFSET, CQ_RING);
    queues->cq = create(trial, in,
                        text(trial, "'%s', '%s'%s", queues->umem, queues->uar,
                             member(eq, "id") ? text(trial, ", '%s'", text_of(eq, "id")) : ""),
                        &queues->cqn);
}

static void create_qp(struct trial *trial, struct queues *queues, struct bytes reference)
{
    struct bytes in = mailbox(trial, PRM_OP_CREATE_QP, PRM_CREATE_QP_IN_BYTES, 0);

    prm_set(in.data, QPC(SERVICE_TYPE), PRM_ST_RC);
    prm_set(in.data, QPC(PM_STATE), PRM_PM_MIGRATED);
    prm_set(in.data, QPC(PD), prm_get(reference.data, QPC(PD)));
    prm_set(in.data, QPC(TS_FORMAT), prm_get(reference.data, QPC(TS_FORMAT)));
    prm_set(in.data, QPC(LOG_SQ_SIZE), LOG_ENTRIES);
    prm_set(in.data, QPC(RQ_TYPE), PRM_RQ_NONE);
    prm_set(in.data, QPC(UAR_PAGE), queues->page_id);
    prm_set(in.data, QPC(SEND_CQN), queues->cqn);
    prm_set(in.data, QPC(RECV_CQN), queues->cqn);
    prm_set(in.data, QPC(DBR_UMEM_ID), queues->umem_id);
    prm_set(in.data, QPC(DBR_OFFSET), QP_RECORD);
    prm_set(in.data, PRM_CREATE_QP_UMEM_ID, queues->umem_id);
    prm_set(in.data, PRM_CREATE_QP_UMEM_OFFSET, SEND_RING);
    queues->qp =
        create(trial, in, text(trial, "'%s', '%s'", queues->cq, queues->memory.pd), &queues->qpn);
}

/* Connects the QP to itself, by the address path in the reference QP context. */
static void connect_qp(struct trial *trial, const struct queues *queues, struct bytes reference)
{
    size_t path = prm_byte(QPC(FORCE_LOOPBACK));
    size_t path_end = prm_byte(QPC(RMAC)) + prm_width(QPC(RMAC)) / 8;

    for (int opcode = PRM_OP_RST2INIT_QP; opcode <= PRM_OP_RTR2RTS_QP; opcode++) {
        struct bytes in = mailbox(trial, opcode, PRM_MODIFY_QP_IN_BYTES, queues->qpn);

        memcpy(in.data + path, reference.data + path, path_end - path);
        prm_set(in.data, QPC(PM_STATE), PRM_PM_MIGRATED);
        prm_set(in.data, QPC(RWE), 1);
        prm_set(in.data, QPC(MTU), prm_get(reference.data, QPC(MTU)));
        prm_set(in.data, QPC(LOG_MSG_MAX), prm_get(reference.data, QPC(LOG_MSG_MAX)));
        prm_set(in.data, QPC(REMOTE_QPN), queues->qpn);
        prm_set(in.data, QPC(RETRY_COUNT), RETRIES);
        trial_call(trial, "devx_obj.modify", "'id': '%s', 'in': '%s', 'outlen': %d", queues->qp,
                   base64(trial, in), PRM_HEADER_BYTES);
    }
}

static void ring(struct trial *trial, const struct queues *queues, const char *doorbell,
                 void *value)
{
    trial_call(trial, "uar.ring", "'id': '%s', 'doorbell': '%s', 'data': '%s'", queues->uar,
               doorbell, base64(trial, (struct bytes){value, DOORBELL_BYTES}));
}

static void arm(struct trial *trial, const struct queues *queues)
{
    write_memory(trial, queues->umem, CQ_RECORD, zeroes(trial, PRM_DOORBELL_RECORD_BYTES));
    ring(trial, queues, "cq", (uint32_t[]){0, htobe32(queues->cqn)});
}

/* The QP's first request: an RDMA write from the start of the MR to further on in it. */
static void post_write(struct trial *trial, const struct queues *queues, size_t length, size_t to)
{
    struct {
        uint32_t opcode, qpn_and_size, flags, immediate;
        uint64_t remote_address;
        uint32_t rkey, reserved;
        uint32_t length, lkey;
        uint64_t address;
    } wqe = {
        .opcode = htobe32(WQE_RDMA_WRITE),
        .qpn_and_size = htobe32(queues->qpn << 8 | sizeof(wqe) / SEGMENT_BYTES),
        .flags = htobe32(WQE_SIGNALED),
        .remote_address = htobe64(to),
        .rkey = htobe32(queues->memory.rkey),
        .length = htobe32(length),
        .lkey = htobe32(queues->memory.rkey), /* on mlx5 an MR's two keys are the same */
    };
    uint32_t record[] = {0, htobe32(1)};

    write_memory(trial, queues->umem, SEND_RING, (struct bytes){(uint8_t *)&wqe, sizeof(wqe)});
    write_memory(trial, queues->umem, QP_RECORD, (struct bytes){(uint8_t *)record, sizeof(record)});
    ring(trial, queues, "send", &wqe);
}

/* The completion must raise `event` on `relay`. */
static void try_queues(struct trial *trial, struct queues *queues, struct bytes reference,
                       const char *event, const char *relay)
{
    struct bytes message = random_bytes(trial, MESSAGE_BYTES);

    create_qp(trial, queues, reference);
    connect_qp(trial, queues, reference);
    trial_call(trial, "event.subscribe", "'types': ['%s']", event);
    arm(trial, queues);
    write_memory(trial, queues->memory.mr, 0, message);
    post_write(trial, queues, message.length, END_BYTES / 2);
    await_event(trial, event, relay);

    unsigned opcode = read_memory(trial, queues->umem, CQ_RING, CQE_BYTES).data[CQE_BYTES - 1] >> 4;

    expect(trial, opcode == CQE_REQUEST_DONE, "The completion has the opcode 0x%x.", opcode);
    expect_stored(trial, queues->memory.mr, END_BYTES / 2, message);
}

static void check_queues(struct trial *trial)
{
    struct queues queues;
    struct bytes reference = query_reference(trial, &queues.memory);
    const char *channel = trial_create(trial, "event_channel", "'context': '%s'", trial->context);

    create_memory(trial, &queues);
    create_cq(trial, &queues,
              trial_call(trial, "devx.query_eqn", "'id': '%s', 'vector': 0", trial->context));
    trial_call(trial, "event_channel.subscribe",
               "'id': '%s', 'source': '%s', 'events': ['completion']", channel, queues.cq);
    try_queues(trial, &queues, reference, "devx_event", channel);
}

/* Under VFIO no kernel resolves a path, so the QP uses forced loopback. */
static struct bytes loopback_reference(struct trial *trial, const char *pd)
{
    struct bytes reference = zeroes(trial, PRM_QUERY_QP_OUT_BYTES);

    prm_set(reference.data, QPC(PD),
            number_of(trial_call(trial, "mlx5.query_object", "'id': '%s'", pd), "pdn"));
    prm_set(reference.data, QPC(FORCE_LOOPBACK), 1);
    prm_set(reference.data, QPC(PORT), trial->target->port_num);
    prm_set(reference.data, QPC(MTU), MTU_1024);
    prm_set(reference.data, QPC(LOG_MSG_MAX), LOG_MAX_MESSAGE);
    return reference;
}

static void check_vfio_queues(struct trial *trial)
{
    struct queues queues = {.memory = end_with_memory(trial)};
    const char *vector = trial_create(trial, "msi_vector", "'context': '%s'", trial->context);
    json_object *eq = trial_call(trial, "eq.create", "'msi_vector': '%s'", vector);

    create_memory(trial, &queues);
    create_cq(trial, &queues, eq);
    try_queues(trial, &queues, loopback_reference(trial, queues.memory.pd), "eq_entry",
               text_of(eq, "id"));
}

const struct check devx_checks[] = {
    {"devx-commands", check_commands, .needs_mlx5 = true, .needs_admin = true},
    {"devx-queues", check_queues, .needs_mlx5 = true, .needs_admin = true},
    {"vfio-queues", check_vfio_queues, .is_claimed = always, .is_for_vfio = true,
     .needs_admin = true},
    {0},
};
