/* SPDX-License-Identifier: MIT */
/* AES-XTS on data units. */

#include "common/prm/mkey.h"
#include "emulator/core/device.h"
#include "emulator/datapath/transform.h"

#include <openssl/evp.h>

bool cipher_parse(struct cipher *cipher, const uint8_t *bsf, const struct device *device)
{
    const uint8_t *tweak = bsf + prm_byte(PRM_BSF_TWEAK);
    unsigned order = prm_get(bsf, PRM_BSF_ORDER);

    *cipher = (struct cipher){
        .unit_bytes = prm_block_bytes(prm_get(bsf, PRM_BSF_DATA_UNIT)),
        .encrypts_on_send =
            order == PRM_ENCRYPTED_WIRE_AND_SIGNATURE || order == PRM_ENCRYPTED_WIRE_DATA,
        .side = order == PRM_ENCRYPTED_MEMORY_AND_SIGNATURE || order == PRM_ENCRYPTED_WIRE_DATA
                    ? DOMAIN_MEMORY
                    : DOMAIN_WIRE,
        .dek = prm_get(bsf, PRM_BSF_DEK),
    };
    /* The engine that takes many units at once has its tweak big-endian. */
    for (size_t i = 0; i < PRM_TWEAK_BYTES; i++)
        cipher->tweak[i] = tweak[device->attr[ATTR_XTS_MULTI_BLOCK] ? PRM_TWEAK_BYTES - 1 - i : i];
    memcpy(cipher->keytag, bsf + prm_byte(PRM_BSF_KEYTAG), sizeof(cipher->keytag));
    return cipher->unit_bytes && order <= PRM_ENCRYPTED_MEMORY_DATA &&
           !prm_get(bsf, PRM_BSF_STANDARD);
}

static const struct dek *find_dek(const struct cipher *cipher, const struct object *pd)
{
    const struct dek *dek = object_by_number(pd->device, &dek_type, cipher->dek);

    if (!dek || dek->pd != pd ||
        (dek->has_keytag &&
         memcmp(dek->key + dek->key_bytes, cipher->keytag, sizeof(cipher->keytag)) != 0))
        return NULL;
    return dek;
}

static void tweak_of_unit(const struct cipher *cipher, uint64_t unit, uint8_t *tweak)
{
    for (size_t i = 0; i < PRM_TWEAK_BYTES; i++) {
        unit += cipher->tweak[i];
        tweak[i] = unit;
        unit >>= CHAR_BIT;
    }
}

bool cipher_apply(struct stream *stream)
{
    const struct cipher *cipher = &stream->transform->cipher;
    const struct dek *dek = find_dek(cipher, stream->pd);
    bool encrypts = cipher->encrypts_on_send == (stream->from == DOMAIN_MEMORY), done = true;
    GByteArray *bytes = stream->bytes;
    const EVP_CIPHER *algorithm;
    EVP_CIPHER_CTX *context;

    if (!dek || stream->offset % cipher->unit_bytes)
        return false;
    algorithm = dek->key_bytes == MAX_XTS_KEY_BYTES ? EVP_aes_256_xts() : EVP_aes_128_xts();
    context = EVP_CIPHER_CTX_new();
    for (size_t at = 0; done && at < bytes->len; at += cipher->unit_bytes) {
        int size = (int)MIN(cipher->unit_bytes, bytes->len - at);
        uint8_t tweak[PRM_TWEAK_BYTES];

        tweak_of_unit(cipher, (stream->offset + at) / cipher->unit_bytes, tweak);
        done = EVP_CipherInit_ex(context, algorithm, NULL, dek->key, tweak, encrypts) > 0 &&
               EVP_CipherUpdate(context, bytes->data + at, &size, bytes->data + at, size) > 0;
    }
    EVP_CIPHER_CTX_free(context);
    return done;
}
