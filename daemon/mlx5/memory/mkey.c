/* SPDX-License-Identifier: MIT */
/* The mkey kind, and reading its signature errors. */
#include "daemon/mlx5/memory/mkey.h"

#include "daemon/base/thread.h"
#include "daemon/mlx5/abandon.h"
#include "daemon/mlx5/memory/crypto.h"
#include "daemon/verbs/cq.h"

#define FEATURE "indirect memory keys"
#define SIGNS MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE

const struct rd_name rd_mkey_create_flags[] = {
    {"indirect", MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT},
    {"block_signature", SIGNS},
    {"crypto", MLX5DV_MKEY_INIT_ATTR_FLAGS_CRYPTO},
    {"update_tag", MLX5DV_MKEY_INIT_ATTR_FLAGS_UPDATE_TAG},
    {"remote_invalidate", MLX5DV_MKEY_INIT_ATTR_FLAGS_REMOTE_INVALIDATE},
    {0},
};

static const struct rd_name error_types[] = {
    {"no_err", MLX5DV_MKEY_NO_ERR},
    {"bad_guard", MLX5DV_MKEY_SIG_BLOCK_BAD_GUARD},
    {"bad_reftag", MLX5DV_MKEY_SIG_BLOCK_BAD_REFTAG},
    {"bad_apptag", MLX5DV_MKEY_SIG_BLOCK_BAD_APPTAG},
    {0},
};

#define TARGET(X) X(REF(mkey), id, "Id or name of the mkey", .required = true)
RD_PARAMS(mkey_target, TARGET);

#define VERDICT(X) \
    X(ENUM(error_types), err_type, "Which part of a signature was wrong; a CRC counts as a guard") \
    X(SIZE, offset, "Where its block starts in the transfer", .optional = true) \
    X(HEX, expected_value, "What the signature says", .optional = true) \
    X(HEX, actual_value, "What the device computed", .optional = true)
RD_RESULT(mkey_verdict, VERDICT);

int rd_mkey_check_usable(const struct rd_object *mkey, struct rd_error *error)
{
    rd_assert_on_worker();
    if (RD_STATE_OF(mkey, rd_mkey_state)->usable)
        return 0;
    return rd_fail(error, ESTALE, "%s is half destroyed, and can only be destroyed again.",
                   mkey->id);
}

uint64_t rd_mkey_length(const struct rd_object *mkey)
{
    rd_assert_on_worker();
    return RD_STATE_OF(mkey, rd_mkey_state)->length;
}

uint32_t rd_mkey_lkey(const struct rd_object *mkey)
{
    rd_assert_on_worker();
    return RD_HW_OF(mkey, mlx5dv_mkey)->lkey;
}

static int check(struct rd_call *call)
{
    return rd_need_devx(call, FEATURE);
}

static int check_device(struct rd_call *call)
{
    struct mlx5dv_context device;
    int r = rd_query_offloads(call, FEATURE, &device);

    if (r == 0 && rd_mkey_has(call->object, SIGNS) && !device.sig_caps.block_prot)
        return rd_unsupported(call, "block signatures");
    if (r == 0 && rd_mkey_has(call->object, MLX5DV_MKEY_INIT_ATTR_FLAGS_CRYPTO) &&
        !(device.crypto_caps.crypto_engines & RD_XTS_ENGINES))
        return rd_unsupported(call, "AES-XTS");
    return r;
}

static int create(struct rd_call *call)
{
    const struct rd_mkey_params *p = RD_PARAMS_OF(call, rd_mkey_params);
    struct mlx5dv_mkey_init_attr attr = {RD_HW_OF(p->pd, ibv_pd),
                                         p->create_flags | MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT,
                                         p->max_entries};
    struct mlx5dv_mkey *mkey;
    int r = check_device(call);

    if (r < 0)
        return r;
    RD_MAY_BE_ABANDONED(mkey = mlx5dv_create_mkey(&attr));
    if (mkey)
        *RD_STATE_OF(call->object, rd_mkey_state) =
            (struct rd_mkey_state){.lkey = mkey->lkey,
                                   .rkey = mkey->rkey,
                                   .max_entries = attr.max_entries,
                                   .usable = true};
    return rd_name_feature(call, RD_CREATED(call, mlx5dv_mkey, mkey), FEATURE " with these flags");
}

/*
 * libmlx5 takes a key's signature state apart first, and does not put it back on failure. It also
 * follows a null pointer if a CQ reports a bad signature for a key that has no such state, which
 * may be the next one with this number.
 */
static int destroy(struct rd_call *call)
{
    bool signs = rd_mkey_has(call->object, SIGNS);

    if (signs)
        rd_cq_drain_all(call->context);

    int r = rd_status(mlx5dv_destroy_mkey(RD_HW_OF(call->object, mlx5dv_mkey)));

    if (signs && r < 0)
        RD_STATE_OF(call->object, rd_mkey_state)->usable = false;
    if (signs && r == 0)
        rd_cq_drain_all(call->context);
    return r;
}

static int check_signs(struct rd_call *call)
{
    if (rd_mkey_has(call->object, SIGNS))
        return 0;
    return rd_fail_param(call->error, "id", "%s was created without block_signature.",
                         call->object->id);
}

static int take_error(struct rd_call *call)
{
    struct mkey_verdict *verdict = RD_RESULT_OF(call, mkey_verdict);
    struct mlx5dv_mkey_err error = {0};
    int r = rd_mkey_check_usable(call->object, call->error);

    if (r < 0)
        return r;
    /* The library learns of an error only by polling the CQ that has it. */
    rd_cq_drain_all(call->context);
    r = rd_status(mlx5dv_mkey_check(RD_HW_OF(call->object, mlx5dv_mkey), &error));
    verdict->err_type = error.err_type;
    if (error.err_type != MLX5DV_MKEY_NO_ERR) {
        RD_SET(verdict, offset, error.err.sig.offset);
        RD_SET(verdict, expected_value, error.err.sig.expected_value);
        RD_SET(verdict, actual_value, error.err.sig.actual_value);
    }
    return r;
}

static const struct rd_kind kind = {
    .name = "mkey",
    .doc = "Indirect memory key: pieces of MRs as one, with signatures and encryption (mlx5)",
    .params = rd_mkey_params_record,
    .state = rd_mkey_state_record,
    .check = check,
    .create = create,
    .destroy = destroy,
};

static const struct rd_method methods[] = {
    {"mkey.check", "Take the first signature error since the key was configured",
     mkey_target_record, mkey_verdict_record, .effect = RD_CHANGES_TARGET, .check = check_signs,
     .run = take_error},
    {0},
};

RD_MODULE(mkey, .kind = &kind, .methods = methods);
