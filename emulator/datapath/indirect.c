/* SPDX-License-Identifier: MIT */
/* Moves bytes through an indirect key's layout and transforms. */

#include "emulator/datapath/indirect.h"

#include "common/prm/mkey.h"
#include "emulator/verbs/qp.h"

enum {
    MAX_INDIRECTION = 4,
};

/* Remote rights are those of the outermost key alone. */
static bool walk_layout(const struct indirect *key, const struct access *outer, uint64_t offset,
                        uint8_t *data, size_t size)
{
    struct access access = *outer;

    access.rights = access.write ? IBV_ACCESS_LOCAL_WRITE : 0;
    if (++access.depth > MAX_INDIRECTION || !range_fits(offset, size, key->memory_bytes))
        return false;
    while (size) {
        const struct layout_entry *entry = (const struct layout_entry *)key->entries->data;
        uint64_t round = offset / key->pattern_bytes, within = offset % key->pattern_bytes;
        size_t part;

        for (; within >= entry->size; entry++)
            within -= entry->size;
        part = MIN(size, entry->size - within);
        if (!mkey_transfer(&access, entry->key, entry->address + round * entry->stride + within,
                           data, part))
            return false;
        offset += part;
        data += part;
        size -= part;
    }
    return true;
}

static void describe_error(const struct indirect *key, const struct signature_error *error,
                           struct mlx5_cqe64 *cqe)
{
    bool has_tags = signature_is_t10dif(&key->transform.signing.domains[error->domain]);

    if (!has_tags || error->bad_bits >> 48)
        prm_set(cqe, PRM_SIGERR_BAD_GUARD, 1);
    else
        prm_set(cqe, error->bad_bits >> 32 ? PRM_SIGERR_BAD_APP_TAG : PRM_SIGERR_BAD_REF_TAG, 1);
    prm_set(cqe, PRM_SIGERR_EXPECTED_HIGH, error->stored >> 32);
    prm_set(cqe, PRM_SIGERR_EXPECTED_LOW, error->stored);
    prm_set(cqe, PRM_SIGERR_ACTUAL_HIGH, error->computed >> 32);
    prm_set(cqe, PRM_SIGERR_ACTUAL_LOW, error->computed);
    prm_set(cqe, PRM_SIGERR_IN_MEMORY, error->domain == DOMAIN_MEMORY);
    prm_set(cqe, PRM_SIGERR_MKEY, mkey_key(&key->mkey));
    prm_set(cqe, PRM_SIGERR_OFFSET, error->offset);
}

/* Reports a bad signature in a completion. The transfer itself succeeds. */
static void report(struct indirect *key, const struct access *access,
                   const struct signature_error *error)
{
    struct qp *qp = object_by_number(access->pd->device, &qp_type, access->qpn);
    struct mlx5_cqe64 cqe = {0};
    struct cq *cq;

    if (!qp || key->has_reported)
        return;
    key->has_reported = true;
    qp->attrs.must_drain = qp->attrs.drains_on_bad_signature;
    cq = access->receive_cq ? access->receive_cq : qp->send_cq ? qp->send_cq : qp->recv_cq;
    describe_error(key, error, &cqe);
    if (cq)
        cq_push(cq, &cqe, &(struct cqe_payload){0}, MLX5_CQE_SIG_ERR, 0, false);
}

/* Applies the cipher and the signatures, and cuts the result to @max_bytes. */
static bool transform(struct stream *stream, size_t max_bytes)
{
    const struct cipher *cipher = &stream->transform->cipher;
    bool comes_first = cipher->side == stream->from;

    if ((cipher->unit_bytes && comes_first && !cipher_apply(stream)) || !signing_apply(stream))
        return false;
    g_byte_array_set_size(stream->bytes, MIN(stream->bytes->len, max_bytes));
    return !cipher->unit_bytes || comes_first || cipher_apply(stream);
}

static uint64_t wire_to_memory(const struct indirect *key, uint64_t size)
{
    const struct domain *domains = key->transform.signing.domains;

    return data_to_domain(&domains[DOMAIN_MEMORY], domain_to_data(&domains[DOMAIN_WIRE], size));
}

static bool transmit(const struct indirect *key, const struct access *access, struct stream *stream,
                     void *data, size_t size)
{
    uint64_t offset = stream->offset;
    uint64_t end = MIN(wire_to_memory(key, offset + size), key->memory_bytes);

    stream->offset = MIN(wire_to_memory(key, offset), end);
    g_byte_array_set_size(stream->bytes, end - stream->offset);
    if (!walk_layout(key, access, stream->offset, stream->bytes->data, stream->bytes->len) ||
        !transform(stream, size) || stream->offset != offset || stream->bytes->len != size)
        return false;
    memcpy(data, stream->bytes->data, size);
    return true;
}

static bool receive(const struct indirect *key, const struct access *access, struct stream *stream,
                    const void *data, size_t size)
{
    uint64_t start = MIN(wire_to_memory(key, stream->offset), key->memory_bytes);

    g_byte_array_append(stream->bytes, data, size);
    return transform(stream, key->memory_bytes - start) &&
           walk_layout(key, access, start, stream->bytes->data, stream->bytes->len);
}

bool indirect_transfer(const struct mkey *mkey, const struct access *access, uint64_t offset,
                       void *data, size_t size)
{
    struct indirect *key = (struct indirect *)mkey;
    struct stream stream = {&key->transform, mkey->pd, access->write ? DOMAIN_WIRE : DOMAIN_MEMORY,
                            .offset = offset};
    bool done;

    if (key->needs_cipher && !key->transform.cipher.unit_bytes)
        return false;
    stream.bytes = g_byte_array_new();
    done = access->write ? receive(key, access, &stream, data, size)
                         : transmit(key, access, &stream, data, size);
    if (stream.error.found)
        report(key, access, &stream.error);
    g_byte_array_unref(stream.bytes);
    return done;
}
