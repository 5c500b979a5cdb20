/* SPDX-License-Identifier: MIT */
/* The crypto_login kind, through either of libmlx5's two interfaces. */
#include "common/prm/crypto.h"
#include "daemon/base/secret.h"
#include "daemon/mlx5/abandon.h"
#include "daemon/mlx5/memory/crypto.h"

#include <string.h>

#define FEATURE "crypto logins"
#define MAX_ID 0xffffff

static const struct rd_name login_states[] = {
    {"valid", MLX5DV_CRYPTO_LOGIN_STATE_VALID},
    {"no_login", MLX5DV_CRYPTO_LOGIN_STATE_NO_LOGIN},
    {"invalid", MLX5DV_CRYPTO_LOGIN_STATE_INVALID},
    {0},
};

#define PARAMS(X) \
    X(U32, credential_id, "Which of the device's credentials it is", .max = MAX_ID, \
      .always = true, .column = true) \
    X(U32, import_kek_id, "Which of the device's import keys wraps it, and the DEKs to come", \
      .max = MAX_ID, .always = true, .column = true) \
    RD_SECRET_ROWS(X, credential, "The wrapped credential: 48 bytes") \
    X(BOOL, global, "Use libmlx5's older interface, mlx5dv_crypto_login()", .always = true)
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(ENUM(login_states), state, "invalid once the device's credential or import key is deleted", \
      .column = true)
RD_RESULT(state, STATE);

static bool is_global(const struct rd_object *login)
{
    return RD_PARAMS_OF(login, params)->global;
}

struct mlx5dv_crypto_login_obj *rd_crypto_login_handle(const struct rd_object *login)
{
    return is_global(login) ? NULL : RD_HW_OF(login, mlx5dv_crypto_login_obj);
}

/* The length must be checked, since libmlx5 copies any credential into a fixed-size field. */
static struct rd_secret secret_of(const struct params *p)
{
    return RD_SECRET(p, credential, PRM_LOGIN_CREDENTIAL_BYTES);
}

/* One login for each context. libmlx5 enforces that only for its older interface. */
static int check_alone(struct rd_call *call)
{
    for (const GList *link = call->context->object->users.head; link; link = link->next) {
        const struct rd_object *other = ((const struct rd_edge *)link->data)->user;

        if (other->kind == call->object->kind && other != call->object && !other->is_doomed)
            return rd_fail(call->error, EEXIST, "%s has a login already: %s.",
                           call->context->object->id, other->id);
    }
    return 0;
}

static int check(struct rd_call *call)
{
    struct rd_secret secret = secret_of(RD_PARAMS_OF(call, params));
    int r = rd_check_secret(call, &secret);

    if (r == 0)
        r = rd_need_devx(call, FEATURE);
    return r < 0 ? r : check_alone(call);
}

static int log_in_globally(struct rd_call *call, const uint8_t *credential)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct mlx5dv_crypto_login_attr attr = {p->credential_id, p->import_kek_id, .comp_mask = 0};
    int r;

    memcpy(attr.credential, credential, sizeof(attr.credential));
    RD_MAY_BE_ABANDONED(r = rd_status(mlx5dv_crypto_login(call->verbs, &attr)));
    explicit_bzero(&attr, sizeof(attr));
    return r < 0 ? r : RD_CREATED(call, ibv_context, call->verbs);
}

static int log_in(void *data, const uint8_t *credential)
{
    struct rd_call *call = data;
    const struct params *p = RD_PARAMS_OF(call, params);
    struct mlx5dv_crypto_login_attr_ex attr = {p->credential_id, p->import_kek_id, credential,
                                               PRM_LOGIN_CREDENTIAL_BYTES, 0};
    int r = rd_need_devx(call, FEATURE);

    if (r == 0)
        r = p->global ? log_in_globally(call, credential)
                      : RD_CREATED(call, mlx5dv_crypto_login_obj,
                                   mlx5dv_crypto_login_create(call->verbs, &attr));
    if (r != -EINVAL)
        return rd_name_feature(call, r, FEATURE);
    rd_fail(call->error, EACCES, "%s refused the login.", call->device->name);
    return rd_error_hint(call->error, "The credential must be the one under \"credential_id\", "
                                      "wrapped with the key under \"import_kek_id\".");
}

static int create(struct rd_call *call)
{
    struct rd_secret secret = secret_of(RD_PARAMS_OF(call, params));

    return rd_secret_use(call->error, &secret, log_in, call);
}

static int refresh(struct rd_call *call)
{
    struct mlx5dv_crypto_login_query_attr attr = {0};
    int r = rd_status(
        is_global(call->object)
            ? mlx5dv_crypto_login_query_state(call->verbs, &attr.state)
            : mlx5dv_crypto_login_query(RD_HW_OF(call->object, mlx5dv_crypto_login_obj), &attr));

    if (r == 0)
        RD_STATE_OF(call->object, state)->state = attr.state;
    return r;
}

static int destroy(struct rd_call *call)
{
    if (is_global(call->object))
        return rd_status(mlx5dv_crypto_logout(call->verbs));
    return rd_mlx5_destroyed(call, rd_status(mlx5dv_crypto_login_destroy(
                                       RD_HW_OF(call->object, mlx5dv_crypto_login_obj))));
}

static const struct rd_kind kind = {
    .name = "crypto_login",
    .doc = "Login to a device's crypto engine, which lets a context load wrapped keys (mlx5)",
    .params = params_record,
    .state = state_record,
    .role = RD_ADMIN,
    .check = check,
    .create = create,
    .refresh = refresh,
    .destroy = destroy,
};

RD_MODULE(crypto_login, .kind = &kind);
