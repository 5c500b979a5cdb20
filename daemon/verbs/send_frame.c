/* SPDX-License-Identifier: MIT */
/*
 * Sending on a raw-packet QP. On some devices the provider reads a frame's header itself, taking
 * the first scatter address for a pointer. An MR's addresses start at its iova and are not
 * pointers, so the header is sent from a copy that is registered at its own address.
 */
#include "daemon/verbs/send.h"

#include <string.h>

uint32_t rd_frame_extra_sges(const struct rd_object *qp)
{
    return rd_qp_type(qp) == IBV_QPT_RAW_PACKET;
}

/* One more than can be under way, so that the next one is free even when the queue is full. */
static size_t slot_count(const struct rd_object *qp)
{
    return RD_STATE_OF(qp, rd_qp_state)->cap.max_send_wr + 1;
}

int rd_frame_headers_register(struct rd_object *qp, struct rd_error *error)
{
    const struct rd_qp_params *p = RD_PARAMS_OF(qp, rd_qp_params);
    struct rd_frame_headers *headers = RD_EXTRA_OF(qp, rd_frame_headers);
    size_t bytes = slot_count(qp) * sizeof(*headers->slots);

    if (!headers->slots)
        headers->slots = g_malloc0(bytes);
    if (!headers->mr)
        headers->mr = ibv_reg_mr(RD_HW_OF(p->pd, ibv_pd), headers->slots, bytes, 0);
    if (headers->mr)
        return 0;

    int r = rd_errno();

    return rd_fail(error, -r, "The frame headers of %s cannot be registered: %s.", qp->id,
                   g_strerror(-r));
}

int rd_frame_headers_deregister(struct rd_object *qp)
{
    struct rd_frame_headers *headers = RD_EXTRA_OF(qp, rd_frame_headers);
    int r = headers->mr ? rd_status(ibv_dereg_mr(headers->mr)) : 0;

    if (r == 0)
        headers->mr = NULL;
    return r;
}

void rd_frame_headers_free(struct rd_object *qp)
{
    g_free(RD_EXTRA_OF(qp, rd_frame_headers)->slots);
}

int rd_send_frame(struct rd_object *qp, const struct rd_send_wr *wr)
{
    struct rd_frame_headers *headers = RD_EXTRA_OF(qp, rd_frame_headers);
    g_autofree struct ibv_sge *whole =
        rd_sg_list_convert(wr->sg_list.items, wr->sg_list.count, false);
    g_autofree struct ibv_sge *list = g_new(struct ibv_sge, wr->sg_list.count + 1);
    uint8_t *header = headers->slots[headers->next];
    size_t count = 0, copied = 0;

    list[count++] = (struct ibv_sge){(uintptr_t)header, RD_FRAME_HEADER_BYTES, headers->mr->lkey};
    for (size_t i = 0; i < wr->sg_list.count; i++) {
        size_t part = MIN(whole[i].length, RD_FRAME_HEADER_BYTES - copied);

        if (part)
            memcpy(header + copied, rd_sge_address(&wr->sg_list.items[i]), part);
        copied += part;
        if (part < whole[i].length)
            list[count++] =
                (struct ibv_sge){whole[i].addr + part, whole[i].length - part, whole[i].lkey};
    }

    int r = rd_send_post(RD_HW_OF(qp, ibv_qp), wr, list, count);

    if (r == 0)
        headers->next = (headers->next + 1) % slot_count(qp);
    return r;
}
