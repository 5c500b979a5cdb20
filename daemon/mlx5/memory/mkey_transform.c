/* SPDX-License-Identifier: MIT */
/* Signatures and encryption on a memory key. libmlx5 has one bare EINVAL for all their faults. */
#include "daemon/mlx5/memory/crypto.h"
#include "daemon/mlx5/memory/mkey_settings.h"

#include <endian.h>
#include <string.h>

#define SHORT_SIGNATURE_BYTES 4
#define LONG_SIGNATURE_BYTES 8
#define AFTER_CRYPTO MLX5DV_SIGNATURE_CRYPTO_ORDER_SIGNATURE_AFTER_CRYPTO_ON_TX

const struct rd_name rd_signature_types[] = {
    {"t10dif", RD_SIG_T10DIF},
    {"crc32", MLX5DV_SIG_CRC_TYPE_CRC32},
    {"crc32c", MLX5DV_SIG_CRC_TYPE_CRC32C},
    {"crc64_xp10", MLX5DV_SIG_CRC_TYPE_CRC64_XP10},
    {0},
};

const struct rd_name rd_guard_types[] = {
    {"crc", MLX5DV_SIG_T10DIF_CRC}, {"csum", MLX5DV_SIG_T10DIF_CSUM}, {0}};

const struct rd_name rd_t10dif_flags[] = {
    {"ref_remap", MLX5DV_SIG_T10DIF_FLAG_REF_REMAP},
    {"app_escape", MLX5DV_SIG_T10DIF_FLAG_APP_ESCAPE},
    {"app_ref_escape", MLX5DV_SIG_T10DIF_FLAG_APP_REF_ESCAPE},
    {0},
};

const struct rd_name rd_signature_orders[] = {
    {"signature_after_crypto_on_tx", AFTER_CRYPTO},
    {"signature_before_crypto_on_tx", MLX5DV_SIGNATURE_CRYPTO_ORDER_SIGNATURE_BEFORE_CRYPTO_ON_TX},
    {0},
};

/* An enum mlx5dv_block_size, or -1. */
static int block_code(uint64_t bytes)
{
    static const uint64_t sizes[] = {
        [MLX5DV_BLOCK_SIZE_512] = 512,   [MLX5DV_BLOCK_SIZE_520] = 520,
        [MLX5DV_BLOCK_SIZE_4048] = 4048, [MLX5DV_BLOCK_SIZE_4096] = 4096,
        [MLX5DV_BLOCK_SIZE_4160] = 4160,
    };

    for (size_t code = 0; code < G_N_ELEMENTS(sizes); code++) {
        if (sizes[code] == bytes)
            return (int)code;
    }
    return -1;
}

static int refuse(struct rd_call *call, const char *group, const char *member,
                  const char *complaint)
{
    g_autofree char *field = g_strconcat(group, ".", member, NULL);

    return rd_fail_param(call->error, field, "\"%s\" %s.", field, complaint);
}

static int check_block_size(struct rd_call *call, const char *group, const char *member,
                            uint64_t bytes)
{
    return block_code(bytes) < 0
               ? refuse(call, group, member, "must be 512, 520, 4048, 4096 or 4160")
               : 0;
}

static size_t signature_bytes(const struct rd_sig_domain *domain)
{
    if (!domain->has_type)
        return 0;
    return domain->type == MLX5DV_SIG_CRC_TYPE_CRC32 || domain->type == MLX5DV_SIG_CRC_TYPE_CRC32C
               ? SHORT_SIGNATURE_BYTES
               : LONG_SIGNATURE_BYTES;
}

static uint64_t all_ones(const struct rd_sig_domain *domain)
{
    return signature_bytes(domain) == SHORT_SIGNATURE_BYTES ? UINT32_MAX : UINT64_MAX;
}

static int check_domain(struct rd_call *call, const char *name, const struct rd_sig_domain *domain)
{
    if (!domain->has_type)
        return 0;
    if (domain->bg && domain->bg != UINT16_MAX)
        return refuse(call, name, "bg", "must be 0 or 0xffff");
    if (domain->seed && domain->seed != all_ones(domain))
        return refuse(call, name, "seed", "must be 0, or as many ones as the CRC has bits");
    return check_block_size(call, name, "block_size", domain->block_size);
}

int rd_signature_check(struct rd_call *call, const struct rd_mkey_signature *signature)
{
    const struct rd_sig_domain *mem = &signature->mem, *wire = &signature->wire;
    int r = check_domain(call, "signature.mem", mem);

    if (r == 0)
        r = check_domain(call, "signature.wire", wire);
    if (r == 0 && signature->has_copy_mask &&
        (!mem->has_type || mem->type != wire->type || mem->block_size != wire->block_size))
        return refuse(call, "signature", "copy_mask",
                      "needs \"mem\" and \"wire\" with the same type and block size");
    return r;
}

int rd_crypto_check(struct rd_call *call, const struct rd_mkey_crypto *crypto)
{
    if (crypto->has_sector && crypto->has_initial_tweak)
        return refuse(call, "crypto", "sector", "and \"initial_tweak\" exclude each other");
    if (crypto->has_keytag != rd_dek_has_keytag(crypto->dek))
        return refuse(call, "crypto", "keytag",
                      crypto->has_keytag ? "is only for a key with \"has_keytag\""
                                         : "is required for a key with \"has_keytag\"");
    return check_block_size(call, "crypto", "data_unit_size", crypto->data_unit_size);
}

static int check_supported(struct rd_call *call, const struct mlx5dv_sig_caps *caps,
                           const struct rd_sig_domain *domain)
{
    if (!domain->has_type)
        return 0;

    bool has_type = domain->type == RD_SIG_T10DIF ? caps->t10dif_bg & 1U << domain->bg_type
                                                  : caps->crc_type & 1U << domain->type;

    if (has_type && caps->block_size & 1U << block_code(domain->block_size))
        return 0;

    g_autofree char *feature =
        g_strdup_printf("%s signatures on blocks of %u bytes",
                        rd_name_of(rd_signature_types, domain->type), (unsigned)domain->block_size);

    return rd_unsupported(call, feature);
}

static int check_engine(struct rd_call *call, const struct mlx5dv_crypto_caps *caps,
                        const struct rd_mkey_settings *settings, uint64_t memory_bytes)
{
    const struct rd_mkey_crypto *crypto = &settings->crypto;
    bool signs_ciphertext =
        crypto->encrypt_on_tx == (crypto->signature_crypto_order == AFTER_CRYPTO);

    if (!(caps->crypto_engines & MLX5DV_CRYPTO_ENGINES_CAP_AES_XTS_MULTI_BLOCK) &&
        memory_bytes > crypto->data_unit_size)
        return rd_unsupported(call, "AES-XTS on a layout of more than one data unit");
    if (signs_ciphertext && settings->signature.has_mem && settings->signature.has_wire) {
        rd_unsupported(call, "signatures on ciphertext in both memory and wire");
        return rd_error_field(call->error, "crypto.signature_crypto_order");
    }
    return 0;
}

int rd_transform_check(struct rd_call *call, const struct rd_mkey_settings *settings,
                       uint64_t memory_bytes)
{
    struct mlx5dv_context device;

    if (!rd_signature_is_set(&settings->signature) && !settings->has_crypto)
        return 0;
    if (memory_bytes > UINT32_MAX)
        return rd_fail_param(call->error, "layout",
                             "With signatures or encryption, \"layout\" must be under 4 GiB.");

    int r = rd_query_offloads(call, "signatures and encryption", &device);

    if (r == 0)
        r = check_supported(call, &device.sig_caps, &settings->signature.mem);
    if (r == 0)
        r = check_supported(call, &device.sig_caps, &settings->signature.wire);
    if (r == 0 && settings->has_crypto)
        r = check_engine(call, &device.crypto_caps, settings, memory_bytes);
    return r;
}

uint64_t rd_signature_wire_bytes(const struct rd_mkey_signature *signature, uint64_t memory_bytes)
{
    const struct rd_sig_domain *mem = &signature->mem, *wire = &signature->wire;
    uint64_t stride = mem->block_size + signature_bytes(mem), data = memory_bytes;

    if (stride)
        data = data / stride * mem->block_size + MIN(data % stride, mem->block_size);
    return wire->block_size ? data + data / wire->block_size * signature_bytes(wire) : data;
}

struct converted_domain {
    struct mlx5dv_sig_block_domain domain;
    struct mlx5dv_sig_t10dif dif;
    struct mlx5dv_sig_crc crc;
};

static const struct mlx5dv_sig_block_domain *convert(const struct rd_sig_domain *from,
                                                     struct converted_domain *to)
{
    if (!from->has_type)
        return NULL;
    to->domain = (struct mlx5dv_sig_block_domain){.block_size = block_code(from->block_size)};
    if (from->type == RD_SIG_T10DIF) {
        to->dif = (struct mlx5dv_sig_t10dif){from->bg_type, from->bg, from->app_tag, from->ref_tag,
                                             from->flags};
        to->domain.sig_type = MLX5DV_SIG_TYPE_T10DIF;
        to->domain.sig.dif = &to->dif;
    } else {
        to->crc = (struct mlx5dv_sig_crc){from->type, from->has_seed ? from->seed : all_ones(from)};
        to->domain.sig_type = MLX5DV_SIG_TYPE_CRC;
        to->domain.sig.crc = &to->crc;
    }
    return &to->domain;
}

void rd_signature_set(struct mlx5dv_qp_ex *qp, const struct rd_mkey_signature *signature)
{
    size_t longest = MAX(signature_bytes(&signature->mem), signature_bytes(&signature->wire));
    uint8_t whole = longest == SHORT_SIGNATURE_BYTES ? MLX5DV_SIG_MASK_CRC32 : UINT8_MAX;
    struct converted_domain mem, wire;
    struct mlx5dv_sig_block_attr attr = {
        .mem = convert(&signature->mem, &mem),
        .wire = convert(&signature->wire, &wire),
        .flags = signature->has_copy_mask ? MLX5DV_SIG_BLOCK_ATTR_FLAG_COPY_MASK : 0,
        .check_mask = signature->has_check_mask ? signature->check_mask : whole,
        .copy_mask = signature->copy_mask,
    };

    mlx5dv_wr_set_mkey_sig_block(qp, &attr);
}

void rd_crypto_set(struct mlx5dv_qp_ex *qp, const struct rd_mkey_crypto *crypto)
{
    uint64_t sector = htole64(crypto->sector);
    struct mlx5dv_crypto_attr attr = {
        .crypto_standard = MLX5DV_CRYPTO_STANDARD_AES_XTS,
        .encrypt_on_tx = crypto->encrypt_on_tx,
        .signature_crypto_order = crypto->signature_crypto_order,
        .data_unit_size = block_code(crypto->data_unit_size),
        .dek = RD_HW_OF(crypto->dek, mlx5dv_dek),
    };

    memcpy(attr.initial_tweak, &sector, sizeof(sector));
    if (crypto->has_initial_tweak)
        memcpy(attr.initial_tweak, crypto->initial_tweak.data, sizeof(attr.initial_tweak));
    if (crypto->has_keytag)
        memcpy(attr.keytag, crypto->keytag.data, sizeof(attr.keytag));
    mlx5dv_wr_set_mkey_crypto(qp, &attr);
}
