/* SPDX-License-Identifier: MIT */
/* TIRs made through DevX, each of which leads straight to one receive queue. */

#include "emulator/steering/steering.h"

struct tir {
    struct object object;
    struct object *queue; /* a WQ or a raw-packet QP */
    bool blocks_own_unicast, blocks_own_multicast;
};

static void dump_tir(const struct object *object, json_object *to)
{
    dump_reference(to, "inline_rqn", ((const struct tir *)object)->queue);
}

const struct object_type tir_type = {
    .name = "tir",
    .size = sizeof(struct tir),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_OBJ,
    .space = "qp", /* the TIR of a raw-packet QP has the QP's number */
    .destroy_command = "destroy_tir",
    .dump = dump_tir,
};

void tir_deliver(const struct object *object, const struct frame *frame, uint32_t tag)
{
    const struct tir *tir = (const struct tir *)object;
    bool blocks = frame->eth.dst_mac[0] & 1 ? tir->blocks_own_multicast : tir->blocks_own_unicast;

    if (!blocks || frame->sender->object.context != object->context)
        frame_enqueue(tir->queue, frame, tag);
}

static bool is_receive_queue(const struct object *object)
{
    return object->type == &wq_type ||
           (object->type == &qp_type && ((const struct qp *)object)->kind == QP_RAW);
}

static enum prm_status create_tir(struct mailbox *box)
{
    struct object *queue =
        object_in_space(box->device, tir_type.space, prm_get(box->in, PRM_TIR_INLINE_RQN));
    struct tir *tir;

    if (prm_get(box->in, PRM_TIR_INDIRECT))
        return PRM_STATUS_BAD_PARAMETER;
    if (!queue || queue->context != box->context || !is_receive_queue(queue))
        return PRM_STATUS_BAD_RESOURCE;
    tir = mailbox_create(box, &tir_type, 1);
    tir->queue = object_use(tir, queue);
    tir->blocks_own_unicast = prm_get(box->in, PRM_TIR_BLOCK_OWN_UNICAST);
    tir->blocks_own_multicast = prm_get(box->in, PRM_TIR_BLOCK_OWN_MULTICAST);
    if (box->device->attr[ATTR_SW_STEERING])
        report_icm_address(box->out, ICM_ADDRESS(ICM_OF_TIRS, tir->object.number));
    return PRM_STATUS_OK;
}

static const struct firmware_command commands[] = {
    {"create_tir", PRM_OP_CREATE_TIR, 0, ROUTE_CREATE, create_tir, &tir_type, PRM_TIR_IN_BYTES,
     .needs = ATTR_RAW_PACKET},
    {0},
};

RD_MODULE(tir, .commands = commands);
