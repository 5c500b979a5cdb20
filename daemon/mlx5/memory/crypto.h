/* SPDX-License-Identifier: MIT */
/* What logins, data encryption keys and memory keys need of each other. */
#pragma once

#include "daemon/base/secret.h"
#include "daemon/core/kind.h"
#include "daemon/mlx5/support.h"

#define RD_XTS_ENGINES \
    (MLX5DV_CRYPTO_ENGINES_CAP_AES_XTS_SINGLE_BLOCK | MLX5DV_CRYPTO_ENGINES_CAP_AES_XTS_MULTI_BLOCK)

/* NULL for a global login, which the library keeps to itself. */
struct mlx5dv_crypto_login_obj *rd_crypto_login_handle(const struct rd_object *login);

struct ibv_pd *rd_dek_pd(const struct rd_object *dek);
bool rd_dek_has_keytag(const struct rd_object *dek);

static inline int rd_check_secret(struct rd_call *call, const struct rd_secret *secret)
{
    int r = rd_secret_check(call->error, secret);

    if (r < 0 || !secret->credential)
        return r;
    return rd_session_require(call->session, RD_ADMIN, "A systemd credential", call->error);
}
