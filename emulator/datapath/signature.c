/* SPDX-License-Identifier: MIT */
/* T10-DIF and CRC signatures on blocks. */

#include "common/prm/mkey.h"
#include "emulator/datapath/transform.h"
#include "emulator/verbs/ethernet.h"

#include <endian.h>
#include <isa-l/crc.h>

#define GUARD_BITS UINT64_C(0xffff000000000000)
#define APP_TAG_BITS UINT64_C(0x0000ffff00000000)
#define REF_TAG_BITS UINT64_C(0x00000000ffffffff)
#define XP10_POLYNOMIAL UINT64_C(0x9a6c9329ac4bc9b5) /* reflected */

static const struct {
    const char *name;
    size_t bytes;
} types[] = {
    [SIGNATURE_NONE] = {"none", 0},
    [SIGNATURE_T10DIF_CRC] = {"t10dif_crc", 8},
    [SIGNATURE_T10DIF_CHECKSUM] = {"t10dif_csum", 8},
    [SIGNATURE_CRC32] = {"crc32", 4},
    [SIGNATURE_CRC32C] = {"crc32c", 4},
    [SIGNATURE_CRC64_XP10] = {"crc64_xp10", 8},
};

size_t signature_bytes(const struct domain *domain)
{
    return types[domain->type].bytes;
}

const char *signature_name(const struct domain *domain)
{
    return types[domain->type].name;
}

bool signature_is_t10dif(const struct domain *domain)
{
    return domain->type == SIGNATURE_T10DIF_CRC || domain->type == SIGNATURE_T10DIF_CHECKSUM;
}

static enum signature_type crc_type(unsigned selector)
{
    switch (selector & PRM_CRC_TYPE_MASK) {
    case PRM_CRC_32:
        return SIGNATURE_CRC32;
    case PRM_CRC_32C:
        return SIGNATURE_CRC32C;
    case PRM_CRC_64_XP10:
        return SIGNATURE_CRC64_XP10;
    default:
        return SIGNATURE_NONE;
    }
}

static bool parse_domain(struct domain *domain, uint64_t block, unsigned crc, const uint8_t *dif)
{
    bool is_checksum = prm_get(dif, PRM_DIF_GUARD) == PRM_DIF_GUARD_CHECKSUM;

    if (prm_get(dif, PRM_DIF_VALID))
        *domain = (struct domain){
            .type = is_checksum ? SIGNATURE_T10DIF_CHECKSUM : SIGNATURE_T10DIF_CRC,
            .seed = prm_get(dif, PRM_DIF_ONES_SEED) ? UINT16_MAX : 0,
            .app_tag = prm_get(dif, PRM_DIF_APP_TAG),
            .ref_tag = prm_get(dif, PRM_DIF_REF_TAG),
            .remaps = prm_get(dif, PRM_DIF_REMAP),
            .app_escapes = prm_get(dif, PRM_DIF_APP_ESCAPE),
            .app_ref_escapes = prm_get(dif, PRM_DIF_APP_REF_ESCAPE),
        };
    else
        *domain = (struct domain){crc_type(crc), .seed = crc & PRM_CRC_ZERO_SEED ? 0 : UINT64_MAX};
    domain->block_bytes = domain->type ? prm_block_bytes(block) : 0;
    return domain->type ? domain->block_bytes != 0 : crc == 0;
}

/* Expands each bit of @mask to a byte. */
static uint64_t widen(uint8_t mask)
{
    uint64_t bits = 0;

    for (unsigned i = 0; i < CHAR_BIT; i++)
        bits |= mask & BIT(i) ? (uint64_t)UINT8_MAX << i * CHAR_BIT : 0;
    return bits;
}

bool signing_parse(struct signing *signing, const uint8_t *bsf)
{
    bool is_same = prm_get(bsf, PRM_BSF_SAME_STRUCTURE);

    signing->check_mask = widen(prm_get(bsf, PRM_BSF_CHECK_MASK));
    signing->copy_mask = is_same ? widen(prm_get(bsf, PRM_BSF_COPY_MASK)) : 0;
    return parse_domain(&signing->domains[DOMAIN_MEMORY], prm_get(bsf, PRM_BSF_MEMORY_BLOCK),
                        prm_get(bsf, PRM_BSF_MEMORY_CRC), bsf + PRM_BSF_MEMORY_DIF) &&
           parse_domain(&signing->domains[DOMAIN_WIRE],
                        prm_get(bsf, is_same ? PRM_BSF_MEMORY_BLOCK : PRM_BSF_WIRE_BLOCK),
                        prm_get(bsf, PRM_BSF_WIRE_CRC), bsf + PRM_BSF_WIRE_DIF);
}

uint64_t domain_to_data(const struct domain *domain, uint64_t size)
{
    uint64_t stride = domain->block_bytes + signature_bytes(domain);

    if (!domain->type)
        return size;
    return size / stride * domain->block_bytes + MIN(size % stride, domain->block_bytes);
}

uint64_t data_to_domain(const struct domain *domain, uint64_t size)
{
    return domain->type ? size + size / domain->block_bytes * signature_bytes(domain) : size;
}

/* ISA-L has this polynomial only from version 2.31. */
static uint64_t crc64_xp10(uint64_t crc, const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        crc ^= data[i];
        for (unsigned bit = 0; bit < CHAR_BIT; bit++)
            crc = crc >> 1 ^ (crc & 1 ? XP10_POLYNOMIAL : 0);
    }
    return ~crc;
}

/* Reflected CRCs are stored with their least significant byte first. */
static uint64_t compute(const struct domain *domain, uint8_t *block, uint64_t index)
{
    uint32_t size = domain->block_bytes, seed = domain->seed;
    uint64_t tags = (uint64_t)domain->app_tag << 32 |
                    (uint32_t)(domain->ref_tag + (domain->remaps ? index : 0));

    switch (domain->type) {
    case SIGNATURE_T10DIF_CRC:
        return (uint64_t)crc16_t10dif(seed, block, size) << 48 | tags;
    case SIGNATURE_T10DIF_CHECKSUM:
        return (uint64_t)internet_checksum(block, size, seed) << 48 | tags;
    case SIGNATURE_CRC32:
        return GUINT64_SWAP_LE_BE((uint64_t)crc32_gzip_refl(~seed, block, size));
    case SIGNATURE_CRC32C:
        return GUINT64_SWAP_LE_BE((uint64_t)(uint32_t)~crc32_iscsi(block, (int)size, seed));
    default:
        return GUINT64_SWAP_LE_BE(crc64_xp10(domain->seed, block, size));
    }
}

static uint64_t checked_bits(const struct signing *signing, const struct domain *domain,
                             uint64_t stored)
{
    uint64_t escape = APP_TAG_BITS | (domain->app_ref_escapes ? REF_TAG_BITS : 0);

    if ((domain->app_escapes || domain->app_ref_escapes) && (stored & escape) == escape)
        return signing->check_mask & ~GUARD_BITS;
    return signing->check_mask;
}

static void check_block(struct stream *stream, size_t at, uint64_t index, uint64_t stored)
{
    const struct signing *signing = &stream->transform->signing;
    const struct domain *domain = &signing->domains[stream->from];
    uint64_t computed = compute(domain, stream->bytes->data + at, index);
    uint64_t bad_bits = (stored ^ computed) & checked_bits(signing, domain, stored);

    if (bad_bits && !stream->error.found)
        stream->error =
            (struct signature_error){true, stream->from, stored, computed, bad_bits, at};
}

/* A last block that ends before its signature does is passed on unchecked. */
static bool strip(struct stream *stream, GArray *signatures)
{
    const struct domain *domain = &stream->transform->signing.domains[stream->from];
    size_t stride = domain->block_bytes + signature_bytes(domain), kept = 0;
    GByteArray *bytes = stream->bytes;

    if (stream->offset % stride)
        return false;
    for (size_t at = 0; at < bytes->len; at += stride) {
        size_t size = MIN(domain->block_bytes, bytes->len - at);
        uint64_t stored = 0;

        if (range_fits(at, stride, bytes->len)) {
            memcpy(&stored, bytes->data + at + size, signature_bytes(domain));
            stored = be64toh(stored);
            check_block(stream, at, (stream->offset + at) / stride, stored);
            g_array_append_val(signatures, stored);
        }
        memmove(bytes->data + kept, bytes->data + at, size);
        kept += size;
    }
    g_byte_array_set_size(bytes, kept);
    stream->offset = domain_to_data(domain, stream->offset);
    return true;
}

static bool insert(struct stream *stream, const GArray *stripped)
{
    const struct signing *signing = &stream->transform->signing;
    const struct domain *domain = &signing->domains[!stream->from];
    g_autoptr(GByteArray) data = g_steal_pointer(&stream->bytes);
    size_t block = domain->block_bytes;

    stream->bytes = g_byte_array_new();
    if (stream->offset % block)
        return false;
    for (size_t at = 0, i = 0; at < data->len; at += block, i++) {
        uint64_t signature;

        g_byte_array_append(stream->bytes, data->data + at, MIN(block, data->len - at));
        if (!range_fits(at, block, data->len))
            break;
        signature = compute(domain, data->data + at, stream->offset / block + i);
        if (i < stripped->len)
            signature ^= (signature ^ g_array_index(stripped, uint64_t, i)) & signing->copy_mask;
        signature = htobe64(signature);
        g_byte_array_append(stream->bytes, (const uint8_t *)&signature, signature_bytes(domain));
    }
    stream->offset = data_to_domain(domain, stream->offset);
    return true;
}

bool signing_apply(struct stream *stream)
{
    const struct domain *domains = stream->transform->signing.domains;
    g_autoptr(GArray) stripped = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    return (!domains[stream->from].type || strip(stream, stripped)) &&
           (!domains[!stream->from].type || insert(stream, stripped));
}
