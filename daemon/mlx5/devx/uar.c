/* SPDX-License-Identifier: MIT */
/* The uar kind: a doorbell page for queues that firmware commands make. */
#include "daemon/mlx5/barrier.h"
#include "daemon/mlx5/support.h"

#include <string.h>

#define FEATURE "DevX UARs of this type"

enum doorbell {
    SEND_DOORBELL,
    CQ_DOORBELL,
};

static const struct rd_name types[] = {
    {"nc", MLX5DV_UAR_ALLOC_TYPE_NC}, {"bf", MLX5DV_UAR_ALLOC_TYPE_BF}, {0}};
static const struct rd_name doorbells[] = {{"send", SEND_DOORBELL}, {"cq", CQ_DOORBELL}, {0}};

#define PARAMS(X) \
    X(ENUM(types), type, \
      "nc: the context's one uncached page; bf: a BlueFlame register of its own", \
      .initial = MLX5DV_UAR_ALLOC_TYPE_NC, .always = true, .column = true)
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(U32, page_id, "The firmware's number for the page, which a queue's context names", \
      .column = true) \
    X(U32, reg_offset, "Where in the page its send doorbell is", .unit = "bytes") \
    X(HEX, mmap_off, "Where to map the page in its context's descriptor")
RD_RESULT(state, STATE);

#define RINGING(X) \
    X(REF(uar), id, "Id or name of the UAR", .required = true) \
    X(ENUM(doorbells), doorbell, "send starts a send queue; cq arms a CQ") \
    X(BYTES, data, "The start of the last WQE, or the CQ's arming word and number", \
      .required = true, .min = sizeof(uint64_t), .max = sizeof(uint64_t))
RD_PARAMS(uar_ringing, RINGING);

static int check(struct rd_call *call)
{
    return rd_need_devx(call, "DevX UARs");
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    int r = check(call);

    if (r == 0)
        r = RD_CREATED(call, mlx5dv_devx_uar, mlx5dv_devx_alloc_uar(call->verbs, p->type));
    if (r < 0)
        return rd_name_feature(call, r, FEATURE);

    const struct mlx5dv_devx_uar *uar = RD_HW_OF(call->object, mlx5dv_devx_uar);

    *RD_STATE_OF(call->object, state) = (struct state){
        .page_id = uar->page_id,
        .reg_offset = (char *)uar->reg_addr - (char *)uar->base_addr,
        .mmap_off = uar->mmap_off,
    };
    return 0;
}

/* The library keeps the page for the next one, until the context is closed. */
static int destroy(struct rd_call *call)
{
    mlx5dv_devx_free_uar(RD_HW_OF(call->object, mlx5dv_devx_uar));
    return 0;
}

static int ring(struct rd_call *call)
{
    const struct uar_ringing *p = RD_PARAMS_OF(call, uar_ringing);
    const struct mlx5dv_devx_uar *uar = RD_HW_OF(p->id, mlx5dv_devx_uar);
    void *place =
        p->doorbell == CQ_DOORBELL ? (char *)uar->base_addr + MLX5_CQ_DOORBELL : uar->reg_addr;
    uint64_t word;

    memcpy(&word, p->data.data, sizeof(word));
    /* The queue's memory must be there first, and a write-combining page must be flushed after. */
    RD_MMIO_FLUSH();
    *(volatile uint64_t *)place = word;
    RD_MMIO_FLUSH();
    return 0;
}

static const struct rd_kind kind = {
    .name = "uar",
    .doc = "User access region: a doorbell page for queues made through DevX (mlx5)",
    .params = params_record,
    .state = state_record,
    .role = RD_ADMIN,
    .needs = {&rd_mlx5_firmware, "DevX UARs"},
    .check = check,
    .create = create,
    .destroy = destroy,
};

static const struct rd_method methods[] = {
    {"uar.ring", "Write eight bytes to a doorbell", uar_ringing_record, .role = RD_ADMIN,
     .effect = RD_FINAL, .run = ring},
    {0},
};

RD_MODULE(uar, .kind = &kind, .methods = methods);
