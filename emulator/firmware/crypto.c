/* SPDX-License-Identifier: MIT */
/* Crypto logins and data encryption keys. */

#include "emulator/firmware/crypto.h"

#include "emulator/firmware/firmware.h"
#include "emulator/verbs/mkey.h"

#include <openssl/evp.h>

enum {
    LOG_MAX_DEKS = 20,
};

/* What every emulated device is provisioned with, each under id 0. docs/emulator.md gives both. */
static const uint8_t import_kek[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
static const char credential[] = "rdmad-emu test credential, not a secret.";

static const struct object_type login_type = {
    .name = "crypto_login",
    .size = sizeof(struct object),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_OBJ,
    .destroy_command = "destroy_crypto_login",
};

static void dump_dek(const struct object *object, json_object *to)
{
    const struct dek *dek = (const struct dek *)object;

    dump_reference(to, "pd", dek->pd);
    dump_number(to, "key_size", dek->key_bytes / 2 * CHAR_BIT);
    dump_bool(to, "has_keytag", dek->has_keytag);
    dump_bool(to, "wrapped", dek->is_wrapped);
    dump_hex(to, "opaque", dek->opaque);
}

const struct object_type dek_type = {
    .name = "dek",
    .size = sizeof(struct dek),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_OBJ,
    .destroy_command = "destroy_dek",
    .dump = dump_dek,
};

/* AES key wrap, undone. @size is that of the result. */
static bool unwrap(const uint8_t *wrapped, uint8_t *plain, size_t size)
{
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int length;
    bool done;

    EVP_CIPHER_CTX_set_flags(cipher, EVP_CIPHER_CTX_FLAG_WRAP_ALLOW);
    done = EVP_DecryptInit_ex(cipher, EVP_aes_128_wrap(), NULL, import_kek, NULL) > 0 &&
           EVP_DecryptUpdate(cipher, plain, &length, wrapped, (int)size + PRM_KEY_WRAP_BYTES) > 0 &&
           (size_t)length == size;
    EVP_CIPHER_CTX_free(cipher);
    return done;
}

static bool is_logged_in(const struct mailbox *box)
{
    g_autoptr(GList) logins = objects_of_type(box->device, &login_type);

    for (const GList *link = logins; link; link = link->next)
        if (((const struct object *)link->data)->context == box->context)
            return true;
    return false;
}

static enum prm_status create_login(struct mailbox *box)
{
    uint8_t given[PRM_LOGIN_CREDENTIAL_BYTES - PRM_KEY_WRAP_BYTES];

    if (is_logged_in(box))
        return PRM_STATUS_BAD_RESOURCE_STATE;
    if (prm_get(box->in, PRM_LOGIN_CREDENTIAL_ID) || prm_get(box->in, PRM_LOGIN_KEK_ID))
        return PRM_STATUS_BAD_RESOURCE;
    if (!unwrap(box->in + PRM_LOGIN_CREDENTIAL, given, sizeof(given)) ||
        memcmp(given, credential, sizeof(given)) != 0)
        return PRM_STATUS_BAD_PARAMETER;
    mailbox_create(box, &login_type, 1);
    return PRM_STATUS_OK;
}

/* The credential is never revoked, so the state stays 0, which is "valid". */
static enum prm_status query_login(struct mailbox *box G_GNUC_UNUSED)
{
    return PRM_STATUS_OK;
}

static enum prm_status create_dek(struct mailbox *box)
{
    struct object *pd = mailbox_find(box, &pd_type, prm_get(box->in, PRM_DEK_PD));
    uint64_t size_code = prm_get(box->in, PRM_DEK_KEY_SIZE);
    struct dek *dek;
    size_t size;

    if (!pd)
        return PRM_STATUS_BAD_RESOURCE;
    if (size_code > 1 || prm_get(box->in, PRM_DEK_PURPOSE) != PRM_DEK_PURPOSE_XTS)
        return PRM_STATUS_BAD_PARAMETER;
    if (box->device->attr[ATTR_CRYPTO_WRAPPED] && !is_logged_in(box))
        return PRM_STATUS_BAD_RESOURCE_STATE;

    dek = mailbox_create(box, &dek_type, 1);
    dek->pd = object_use(dek, pd);
    dek->key_bytes = size_code ? MAX_XTS_KEY_BYTES : MAX_XTS_KEY_BYTES / 2;
    dek->has_keytag = prm_get(box->in, PRM_DEK_HAS_KEYTAG);
    dek->is_wrapped = box->device->attr[ATTR_CRYPTO_WRAPPED];
    dek->opaque = prm_get(box->in, PRM_DEK_OPAQUE);
    size = dek->key_bytes + (dek->has_keytag ? PRM_KEYTAG_BYTES : 0);
    if (!dek->is_wrapped)
        memcpy(dek->key, box->in + PRM_DEK_KEY, size);
    else if (!unwrap(box->in + PRM_DEK_KEY, dek->key, size))
        return PRM_STATUS_BAD_PARAMETER;
    /* XTS is weak with equal halves, and OpenSSL will not encrypt with them. */
    return memcmp(dek->key, dek->key + dek->key_bytes / 2, dek->key_bytes / 2) == 0
               ? PRM_STATUS_BAD_PARAMETER
               : PRM_STATUS_OK;
}

static enum prm_status query_dek(struct mailbox *box)
{
    const struct dek *dek = (const struct dek *)box->object;

    if (dek->is_wrapped && !is_logged_in(box))
        return PRM_STATUS_BAD_RESOURCE_STATE;
    prm_set(box->out, PRM_DEK_OPAQUE, dek->opaque);
    return PRM_STATUS_OK;
}

static const struct firmware_command commands[] = {
    {"create_crypto_login", PRM_OP_CREATE_GENERAL_OBJECT, PRM_OBJECT_CRYPTO_LOGIN, ROUTE_CREATE,
     create_login, &login_type, PRM_CRYPTO_OBJECT_BYTES, .needs = ATTR_CRYPTO_WRAPPED},
    {"query_crypto_login", PRM_OP_QUERY_GENERAL_OBJECT, PRM_OBJECT_CRYPTO_LOGIN, ROUTE_QUERY,
     query_login, &login_type, .out_size = PRM_CRYPTO_OBJECT_BYTES},
    {"create_dek", PRM_OP_CREATE_GENERAL_OBJECT, PRM_OBJECT_DEK, ROUTE_CREATE, create_dek,
     &dek_type, PRM_CRYPTO_OBJECT_BYTES, .needs = ATTR_CRYPTO},
    {"query_dek", PRM_OP_QUERY_GENERAL_OBJECT, PRM_OBJECT_DEK, ROUTE_QUERY, query_dek, &dek_type,
     .out_size = PRM_CRYPTO_OBJECT_BYTES},
    {0},
};

static const struct capability capabilities[] = {
    {PRM_PAGE_GENERAL, PRM_CAP_CRYPTO, ATTR_CRYPTO, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_XTS_SINGLE_BLOCK, ATTR_CRYPTO, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_XTS_MULTI_BLOCK, ATTR_XTS_MULTI_BLOCK, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_GENERAL_OBJECT(PRM_OBJECT_DEK), ATTR_CRYPTO, 1},
    {PRM_PAGE_GENERAL, PRM_CAP_GENERAL_OBJECT(PRM_OBJECT_CRYPTO_LOGIN), ATTR_CRYPTO_WRAPPED, 1},
    {PRM_PAGE_CRYPTO, PRM_CAP_LOG_MAX_DEKS, ATTR_CRYPTO, LOG_MAX_DEKS},
    {PRM_PAGE_CRYPTO, PRM_CAP_WRAPPED_OPERATIONAL, ATTR_CRYPTO_WRAPPED, 1},
    {PRM_PAGE_CRYPTO, PRM_CAP_WRAPPED_XTS, ATTR_CRYPTO_WRAPPED, 1},
    {0},
};

RD_MODULE(crypto, .commands = commands, .capabilities = capabilities);
