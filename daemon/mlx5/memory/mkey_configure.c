/* SPDX-License-Identifier: MIT */
/*
 * mkey.configure. Each request carries all of the key's settings: libmlx5 remembers those of a
 * request that it then refuses, and would later follow a pointer to a key that has been destroyed.
 */
#include "common/prm/mkey.h"
#include "daemon/mlx5/memory/crypto.h"
#include "daemon/mlx5/memory/mkey.h"
#include "daemon/mlx5/queues/builders.h"
#include "daemon/verbs/mr.h"
#include "protocol/value.h"

#define SIGNS MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE
#define ENCRYPTS MLX5DV_MKEY_INIT_ATTR_FLAGS_CRYPTO

const struct rd_name rd_mkey_access_flags[] = {
    {"local_write", IBV_ACCESS_LOCAL_WRITE},
    {"remote_write", IBV_ACCESS_REMOTE_WRITE},
    {"remote_read", IBV_ACCESS_REMOTE_READ},
    {"remote_atomic", IBV_ACCESS_REMOTE_ATOMIC},
    {0},
};

#define CONFIGURING(X) \
    X(REF(mkey), id, "Id or name of the mkey", .required = true) \
    X(REF(qp), qp, "A connected RC QP with the mkey_configure builder, to post the request on", \
      .required = true) \
    X(INLINE(rd_mkey_settings), settings, "") \
    X(U64, wr_id, "Comes back in the request's completion")
RD_PARAMS(mkey_configuring, CONFIGURING);

static int need_flag(struct rd_call *call, const char *field, uint32_t flag)
{
    if (rd_mkey_has(call->object, flag))
        return 0;
    return rd_fail_param(call->error, field, "\"%s\" needs an mkey that was created with %s.",
                         field, rd_name_of(rd_mkey_create_flags, flag));
}

static int check(struct rd_call *call)
{
    const struct rd_mkey_settings *given = &RD_PARAMS_OF(call, mkey_configuring)->settings;
    int r = rd_check_access(given->access, call->error);

    if (r == 0 && given->has_layout)
        r = rd_layout_check(call, &given->layout);
    if (r == 0 && given->has_signature)
        r = need_flag(call, "signature", SIGNS);
    if (r == 0 && given->has_signature)
        r = rd_signature_check(call, &given->signature);
    if (r == 0 && given->has_crypto)
        r = need_flag(call, "crypto", ENCRYPTS);
    return r == 0 && given->has_crypto ? rd_crypto_check(call, &given->crypto) : r;
}

/* Settings that the call leaves out keep their values, and so their dependencies. */
static bool makes_edge(const struct rd_call *call, const char *field)
{
    return rd_field_given(rd_record_find(mkey_configuring_record(), field), call->params);
}

/* mkey_configure, unless the QP has only an older builder that will do. */
static uint64_t choose_builder(const struct mkey_configuring *p,
                               const struct rd_mkey_settings *settings)
{
    uint64_t older = settings->layout.type == RD_LAYOUT_LIST ? MLX5DV_QP_EX_WITH_MR_LIST
                                                             : MLX5DV_QP_EX_WITH_MR_INTERLEAVED;

    if (rd_mkey_has(p->id, SIGNS | ENCRYPTS) || !rd_qp_has_builder(p->qp, older) ||
        rd_qp_has_builder(p->qp, MLX5DV_QP_EX_WITH_MKEY_CONFIGURE))
        return MLX5DV_QP_EX_WITH_MKEY_CONFIGURE;
    return older;
}

static int check_complete(struct rd_call *call, const struct rd_mkey_settings *settings)
{
    const char *missing =
        rd_mkey_has(call->object, ENCRYPTS) && !settings->has_crypto ? "crypto" : NULL;

    if (!settings->has_layout)
        missing = "layout";
    if (!missing)
        return 0;
    return rd_fail_param(call->error, missing, "\"%s\" is required, since %s has none yet.",
                         missing, call->object->id);
}

static int check_domains(struct rd_call *call, const struct rd_mkey_settings *settings)
{
    const struct mkey_configuring *p = RD_PARAMS_OF(call, mkey_configuring);
    const struct ibv_pd *pd = RD_HW_OF(RD_PARAMS_OF(p->id, rd_mkey_params)->pd, ibv_pd);

    if (RD_HW_OF(p->qp, ibv_qp)->pd != pd)
        return rd_fail_param(call->error, "qp", "%s and %s are in different protection domains.",
                             p->qp->id, p->id->id);
    if (settings->has_crypto && rd_dek_pd(settings->crypto.dek) != pd)
        return rd_fail_param(call->error, "crypto.dek",
                             "%s and %s are in different protection domains.",
                             settings->crypto.dek->id, p->id->id);
    return rd_layout_check_pd(call, &settings->layout, pd);
}

/* The layout and the formats take the place of inline data in the request, and must fit there. */
static int check_fit(struct rd_call *call, const struct rd_mkey_settings *settings)
{
    const struct mkey_configuring *p = RD_PARAMS_OF(call, mkey_configuring);
    unsigned most = RD_STATE_OF(p->id, rd_mkey_state)->max_entries;
    size_t slots = rd_layout_slots(&settings->layout);
    size_t formats = settings->has_crypto ? 1 + rd_mkey_has(p->id, SIGNS)
                                          : rd_signature_is_set(&settings->signature);
    size_t blocks = (slots * PRM_OCTOWORD + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB;
    size_t needed =
        blocks * MLX5_SEND_WQE_BB + formats * PRM_BSF_BYTES - sizeof(struct mlx5_wqe_inl_data_seg);

    if (slots > most)
        return rd_fail_param(call->error, "layout.entries",
                             "The layout needs a \"max_entries\" of %zu, and %s has %u.", slots,
                             p->id->id, most);
    if (needed > RD_STATE_OF(p->qp, rd_qp_state)->cap.max_inline_data)
        return rd_fail_param(call->error, "qp",
                             "The request needs a QP with a \"cap.max_inline_data\" of %zu.",
                             needed);
    return 0;
}

static int check_settings(struct rd_call *call, const struct rd_mkey_settings *settings)
{
    const struct mkey_configuring *p = RD_PARAMS_OF(call, mkey_configuring);
    int r = rd_mkey_check_usable(p->id, call->error);

    if (r == 0)
        r = check_complete(call, settings);
    if (r == 0)
        r = rd_need_builder(call, p->qp, choose_builder(p, settings));
    /* An earlier step of the transaction may have left an MR unusable. */
    if (r == 0)
        r = rd_layout_check(call, &settings->layout);
    if (r == 0)
        r = check_domains(call, settings);
    if (r == 0)
        r = check_fit(call, settings);
    return r < 0 ? r : rd_transform_check(call, settings, rd_layout_bytes(&settings->layout));
}

static void build(struct mlx5dv_qp_ex *qp, struct mlx5dv_mkey *mkey,
                  const struct rd_mkey_settings *settings)
{
    struct mlx5dv_mkey_conf_attr attr = {.conf_flags = MLX5DV_MKEY_CONF_FLAG_RESET_SIG_ATTR};
    bool signs = rd_signature_is_set(&settings->signature);

    mlx5dv_wr_mkey_configure(qp, mkey, 2 + signs + settings->has_crypto, &attr);
    mlx5dv_wr_set_mkey_access_flags(qp, settings->access);
    rd_layout_set(qp, &settings->layout);
    if (signs)
        rd_signature_set(qp, &settings->signature);
    if (settings->has_crypto)
        rd_crypto_set(qp, &settings->crypto);
}

static int post(struct rd_call *call, const struct rd_mkey_settings *settings)
{
    const struct mkey_configuring *p = RD_PARAMS_OF(call, mkey_configuring);
    struct mlx5dv_mkey *mkey = RD_HW_OF(p->id, mlx5dv_mkey), before = *mkey;
    /* The seed of each side's signatures is set by a request of its own. */
    size_t requests = 1 + settings->signature.has_mem + settings->signature.has_wire;
    struct mlx5dv_qp_ex *qp =
        rd_batch_start(call, p->qp, requests, p->wr_id, IBV_SEND_SIGNALED | IBV_SEND_INLINE);

    if (!qp)
        return -call->error->number;
    if (rd_mkey_has(p->id, MLX5DV_MKEY_INIT_ATTR_FLAGS_UPDATE_TAG))
        mkey->lkey = mkey->rkey = ibv_inc_rkey(mkey->rkey);
    if (choose_builder(p, settings) == MLX5DV_QP_EX_WITH_MKEY_CONFIGURE)
        build(qp, mkey, settings);
    else
        rd_layout_build(qp, mkey, settings->access, &settings->layout);

    int r = rd_batch_complete(p->qp);

    if (r < 0)
        *mkey = before;
    return r;
}

static void record(struct rd_object *object, const struct rd_mkey_settings *settings)
{
    const struct mlx5dv_mkey *mkey = RD_HW_OF(object, mlx5dv_mkey);
    struct rd_mkey_state *state = RD_STATE_OF(object, rd_mkey_state);

    rd_value_overlay(rd_mkey_settings_record(), &state->settings, settings);
    state->settings.has_access = true;
    state->lkey = mkey->lkey;
    state->rkey = mkey->rkey;
    state->length =
        rd_signature_wire_bytes(&settings->signature, rd_layout_bytes(&settings->layout));
}

static int configure(struct rd_call *call)
{
    const struct rd_record *table = rd_mkey_settings_record();
    const struct rd_mkey_state *state = RD_STATE_OF(call->object, rd_mkey_state);
    struct rd_mkey_settings *settings = rd_value_copy(table, &state->settings);

    rd_value_overlay(table, settings, &RD_PARAMS_OF(call, mkey_configuring)->settings);

    int r = check_settings(call, settings);

    if (r == 0)
        r = post(call, settings);
    if (r == 0)
        record(call->object, settings);
    rd_value_free(table, settings);
    return r;
}

static const struct rd_method methods[] = {
    {"mkey.configure", "Post a request that changes an mkey's rights, layout, signatures or cipher",
     mkey_configuring_record, .reply_bytes = 8192, .check = check, .run = configure,
     .makes_edge = makes_edge},
    {0},
};

RD_MODULE(mkey_configure, .methods = methods);
