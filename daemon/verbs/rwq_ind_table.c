/* SPDX-License-Identifier: MIT */
/* The rwq_ind_table kind. */
#include "daemon/core/kind.h"
#include "daemon/device/device.h"

#define FEATURE "RSS indirection tables"

#define PARAMS(X) \
    X(LIST(REF(wq)), ind_tbl, "The WQs, a power of two of them; one may appear several times", \
      .required = true, .min = 1, .max = 1 << 16, .column = true)
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(U32, ind_tbl_num, "Its number", .column = true) \
    X(U32, log_ind_tbl_size, "How many entries it has, as a power of two")
RD_RESULT(state, STATE);

static int check(struct rd_call *call)
{
    size_t count = RD_PARAMS_OF(call, params)->ind_tbl.count;
    uint32_t most = call->device->info->attr.rss_caps.max_rwq_indirection_table_size;

    if (most == 0)
        return rd_unsupported(call, FEATURE);
    if (count & (count - 1)) {
        rd_fail_param(call->error, "ind_tbl", "\"ind_tbl\" has %zu entries, not a power of two.",
                      count);
        return rd_error_hint(call->error, "Name some WQs more than once.");
    }
    return rd_check_limit(call, "ind_tbl", count, "max_rwq_indirection_table_size", most);
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    g_autofree struct ibv_wq **wqs = g_new(struct ibv_wq *, p->ind_tbl.count);
    struct ibv_rwq_ind_table_init_attr attr = {
        .log_ind_tbl_size = g_bit_storage(p->ind_tbl.count) - 1, .ind_tbl = wqs};

    for (size_t i = 0; i < p->ind_tbl.count; i++)
        wqs[i] = RD_HW_OF(p->ind_tbl.items[i], ibv_wq);

    struct ibv_rwq_ind_table *table = ibv_create_rwq_ind_table(call->verbs, &attr);

    if (table)
        *RD_STATE_OF(call->object, state) = (struct state){
            .ind_tbl_num = table->ind_tbl_num, .log_ind_tbl_size = attr.log_ind_tbl_size};
    return rd_name_feature(call, RD_CREATED(call, ibv_rwq_ind_table, table), FEATURE);
}

static int destroy(struct rd_call *call)
{
    return rd_status(ibv_destroy_rwq_ind_table(RD_HW_OF(call->object, ibv_rwq_ind_table)));
}

static const struct rd_kind kind = {
    .name = "rwq_ind_table",
    .doc = "Indirection table: the WQs among which an RSS QP's hash chooses",
    .params = params_record,
    .state = state_record,
    .role = RD_ADMIN,
    .check = check,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(rwq_ind_table, .kind = &kind);
