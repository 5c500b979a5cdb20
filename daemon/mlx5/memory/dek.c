/* SPDX-License-Identifier: MIT */
/* The dek kind. */
#include "common/prm/crypto.h"
#include "daemon/base/secret.h"
#include "daemon/mlx5/abandon.h"
#include "daemon/mlx5/memory/crypto.h"

#include <limits.h>
#include <string.h>

#define FEATURE "AES-XTS keys"
#define SHORT_KEY_BITS 128
#define LONG_KEY_BITS 256
#define OPAQUE_BYTES 8

static const struct rd_name dek_states[] = {
    {"ready", MLX5DV_DEK_STATE_READY}, {"error", MLX5DV_DEK_STATE_ERROR}, {0}};

#define PARAMS(X) \
    X(REF(pd), pd, "Protection domain", .required = true, .column = true) \
    X(U16, key_size, "Size of each of its two halves, 128 or 256", .unit = "bits", \
      .required = true, .min = SHORT_KEY_BITS, .max = LONG_KEY_BITS, .column = true) \
    RD_SECRET_ROWS(X, key, "Both halves and then the tag, if any; with a login, wrapped") \
    X(BOOL, has_keytag, "Whether 8 bytes follow the halves, which each user of it must repeat", \
      .always = true) \
    X(REF(crypto_login), login, "The login whose import key wraps it; none for a plaintext key", \
      .column = true) \
    X(BYTES, opaque, "A note that the device keeps with it, in the clear", .max = OPAQUE_BYTES)
RD_PARAMS(params, PARAMS);

#define STATE(X) \
    X(ENUM(dek_states), state, \
      "error if the device has found it damaged; in a list, as last seen", .column = true) \
    X(BYTES, opaque, "Its note, padded with zeroes to 8 bytes")
RD_RESULT(state, STATE);

struct ibv_pd *rd_dek_pd(const struct rd_object *dek)
{
    return RD_HW_OF(RD_PARAMS_OF(dek, params)->pd, ibv_pd);
}

bool rd_dek_has_keytag(const struct rd_object *dek)
{
    return RD_PARAMS_OF(dek, params)->has_keytag;
}

static struct rd_secret secret_of(const struct params *p)
{
    size_t length = 2 * p->key_size / CHAR_BIT + (p->has_keytag ? PRM_KEYTAG_BYTES : 0) +
                    (p->login ? PRM_KEY_WRAP_BYTES : 0);

    return RD_SECRET(p, key, length);
}

static int check(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct rd_secret secret = secret_of(p);

    if (p->key_size != SHORT_KEY_BITS && p->key_size != LONG_KEY_BITS)
        return rd_fail_param(call->error, "key_size", "\"key_size\" must be 128 or 256.");

    int r = rd_check_secret(call, &secret);

    return r < 0 ? r : rd_need_devx(call, FEATURE);
}

/* The library gives a bare EINVAL for the wrong way of importing. */
static int check_device(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct mlx5dv_context device;
    int r = rd_query_offloads(call, FEATURE, &device);

    if (r < 0)
        return r;
    if (!(device.crypto_caps.crypto_engines & RD_XTS_ENGINES))
        return rd_unsupported(call, FEATURE);
    if (!p->login == !device.crypto_caps.wrapped_import_method)
        return 0;
    rd_unsupported(call, p->login ? "wrapped keys" : "plaintext keys");
    rd_error_hint(call->error, "Its import method takes only %s.",
                  p->login ? "plaintext keys, with no \"login\""
                           : "wrapped keys, with a \"login\"");
    return rd_error_field(call->error, "login");
}

static int load(void *data, const uint8_t *key)
{
    struct rd_call *call = data;
    const struct params *p = RD_PARAMS_OF(call, params);
    struct mlx5dv_dek_init_attr attr = {
        .key_size =
            p->key_size == LONG_KEY_BITS ? MLX5DV_CRYPTO_KEY_SIZE_256 : MLX5DV_CRYPTO_KEY_SIZE_128,
        .has_keytag = p->has_keytag,
        .key_purpose = MLX5DV_CRYPTO_KEY_PURPOSE_AES_XTS,
        .pd = RD_HW_OF(p->pd, ibv_pd),
        .crypto_login = p->login ? rd_crypto_login_handle(p->login) : NULL,
    };
    int r = check_device(call);

    if (r < 0)
        return r;
    /* Without this bit the library takes the global login; with it, NULL means plaintext. */
    if (!p->login || attr.crypto_login)
        attr.comp_mask = MLX5DV_DEK_INIT_ATTR_CRYPTO_LOGIN;
    if (p->opaque.length)
        memcpy(attr.opaque, p->opaque.data, p->opaque.length);
    memcpy(attr.key, key, secret_of(p).length);
    r = RD_CREATED(call, mlx5dv_dek, mlx5dv_dek_create(call->verbs, &attr));
    explicit_bzero(attr.key, sizeof(attr.key));
    RD_STATE_OF(call->object, state)->opaque =
        (struct rd_bytes){g_memdup2(attr.opaque, OPAQUE_BYTES), OPAQUE_BYTES};
    if (r != -EINVAL)
        return rd_name_feature(call, r, FEATURE);
    rd_fail(call->error, EKEYREJECTED, "%s refused the key.", call->device->name);
    return rd_error_hint(call->error, "Its halves must differ%s.",
                         p->login ? ", and the login's import key must be what wraps it" : "");
}

static int create(struct rd_call *call)
{
    struct rd_secret secret = secret_of(RD_PARAMS_OF(call, params));

    return rd_secret_use(call->error, &secret, load, call);
}

static int refresh(struct rd_call *call)
{
    struct state *state = RD_STATE_OF(call->object, state);
    struct mlx5dv_dek_attr attr = {0};
    int r = rd_status(mlx5dv_dek_query(RD_HW_OF(call->object, mlx5dv_dek), &attr));

    if (r == 0) {
        state->state = attr.state;
        memcpy(state->opaque.data, attr.opaque, OPAQUE_BYTES);
    }
    return r;
}

static int destroy(struct rd_call *call)
{
    return rd_mlx5_destroyed(call,
                             rd_status(mlx5dv_dek_destroy(RD_HW_OF(call->object, mlx5dv_dek))));
}

static const struct rd_kind kind = {
    .name = "dek",
    .doc = "Data encryption key: an AES-XTS key inside the device, for mkeys to use (mlx5)",
    .params = params_record,
    .state = state_record,
    .check = check,
    .create = create,
    .refresh = refresh,
    .destroy = destroy,
};

RD_MODULE(dek, .kind = &kind);
