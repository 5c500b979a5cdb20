/* SPDX-License-Identifier: MIT */
/* Checks of indirect keys, of what they do to the data, and of mlx5's own work requests. */
#include "client/rdmactl/selftest/check.h"
#include "client/rdmactl/selftest/end.h"

#include <string.h>

#define CONFIGURES "'mlx5_send_ops_flags': ['mkey_configure']"

enum {
    BLOCK_BYTES = 512,
    DIF_BYTES = 8,
    APP_TAG = 0x5e1f,
    REF_TAG = 7,
    T10DIF_POLYNOMIAL = 0x8bb7,
};

static const char *new_key(struct trial *trial, const struct end *end, const char *flags)
{
    return trial_create(trial, "mkey", "'pd': '%s', 'create_flags': [%s]", end->pd, flags);
}

static void configure(struct trial *trial, const struct end *end, const char *key,
                      const char *members)
{
    trial_call(trial, "mkey.configure", "'id': '%s', 'qp': '%s', 'access': ['local_write'], %s",
               key, end->qp, members);
    completion(trial, end);
}

/* The key covers the start of the end's MR. */
static void configure_over(struct trial *trial, const struct end *end, const char *key,
                           size_t length, const char *members)
{
    configure(
        trial, end, key,
        text(trial, "'layout': {'entries': [%s]}, %s", sge_of(trial, end->mr, length), members));
}

static void send_key(struct trial *trial, const struct pair *pair, const char *key)
{
    post_receive(trial, &pair->far);
    post_and_wait(trial, &pair->near, "send", text(trial, "{'mkey': '%s'}", key), "");
}

static void receive_in_key(struct trial *trial, const struct pair *pair, const char *key,
                           struct bytes wire)
{
    write_memory(trial, pair->far.mr, 0, wire);
    trial_call(trial, "qp.post_recv", "'id': '%s', 'wrs': [{'sg_list': [{'mkey': '%s'}]}]",
               pair->near.qp, key);
    post_and_wait(trial, &pair->far, "send", sge_of(trial, pair->far.mr, wire.length), "");
    completion(trial, &pair->near);
}

static void try_layout(struct trial *trial, const struct pair *pair, const char *layout,
                       const char *expected)
{
    static const char digits[] = "0123456789abcdef";
    const char *key = new_key(trial, &pair->near, "");

    write_memory(trial, pair->near.mr, 0, (struct bytes){(uint8_t *)digits, strlen(digits)});
    configure(trial, &pair->near, key, text(trial, "'layout': {%s}", layout));
    send_key(trial, pair, key);
    expect_received(trial, &pair->far, 0, (struct bytes){(uint8_t *)expected, strlen(expected)});
}

static void check_layouts(struct trial *trial)
{
    struct pair pair = pair_new(trial, CONFIGURES);
    const char *low = text(trial, "'mr': '%s', 'length': 2", pair.near.mr);
    const char *high = text(trial, "'mr': '%s', 'offset': 10, 'length': 1", pair.near.mr);

    try_layout(trial, &pair, text(trial, "'entries': [{%s}, {%s}]", high, low), "a01");
    try_layout(trial, &pair,
               text(trial,
                    "'type': 'interleaved', 'repeat_count': 3, "
                    "'entries': [{%s, 'skip': 1}, {%s, 'skip': 1}]",
                    low, high),
               "01a34c67e");
}

static uint16_t t10dif_crc(struct bytes block)
{
    uint16_t crc = 0;

    for (size_t i = 0; i < block.length; i++) {
        crc ^= block.data[i] << 8;
        for (int bit = 0; bit < 8; bit++)
            crc = crc << 1 ^ (crc & 0x8000 ? T10DIF_POLYNOMIAL : 0);
    }
    return crc;
}

static struct bytes with_dif(struct trial *trial, struct bytes block)
{
    struct bytes whole = zeroes(trial, block.length + DIF_BYTES);
    uint16_t guard = t10dif_crc(block);
    uint8_t dif[DIF_BYTES] = {guard >> 8, guard & 0xff, APP_TAG >> 8, APP_TAG & 0xff, 0, 0,
                              0,          REF_TAG};

    memcpy(whole.data, block.data, block.length);
    memcpy(whole.data + block.length, dif, sizeof(dif));
    return whole;
}

static void expect_verdict(struct trial *trial, const char *key, const char *expected)
{
    const char *found = text_of(trial_call(trial, "mkey.check", "'id': '%s'", key), "err_type");

    expect(trial, strcmp(found, expected) == 0, "The signature check gave %s, not %s.", found,
           expected);
}

static bool has_signatures(struct trial *trial)
{
    json_object *caps = mlx5_capability(trial, "sig_caps");

    return has_item(member(caps, "block_prot"), "t10dif") &&
           has_item(member(caps, "t10dif_bg"), "crc") &&
           has_item(member(caps, "block_size"), "512");
}

static void check_signatures(struct trial *trial)
{
    struct pair pair = pair_new(trial, CONFIGURES);
    const char *key = new_key(trial, &pair.near, "'block_signature'");
    struct bytes outward = random_bytes(trial, BLOCK_BYTES),
                 inward = random_bytes(trial, BLOCK_BYTES);
    struct bytes wire = with_dif(trial, inward);
    const char *signature =
        text(trial, "'signature': {'wire': {'type': 't10dif', 'app_tag': %d, 'ref_tag': %d}}",
             APP_TAG, REF_TAG);

    write_memory(trial, pair.near.mr, 0, outward);
    configure_over(trial, &pair.near, key, BLOCK_BYTES, signature);
    send_key(trial, &pair, key);
    expect_received(trial, &pair.far, 0, with_dif(trial, outward));

    /* A key keeps its place in the data from one transfer to the next, until it is configured. */
    configure_over(trial, &pair.near, key, BLOCK_BYTES, signature);
    receive_in_key(trial, &pair, key, wire);
    expect_stored(trial, pair.near.mr, 0, inward);
    expect_verdict(trial, key, "no_err");

    wire.data[0] ^= 1;
    configure_over(trial, &pair.near, key, BLOCK_BYTES, signature);
    receive_in_key(trial, &pair, key, wire);
    expect_verdict(trial, key, "bad_guard");
}

static struct bytes from_hex(struct trial *trial, const char *hex)
{
    struct bytes bytes = zeroes(trial, strlen(hex) / 2);

    for (size_t i = 0; i < bytes.length; i++)
        bytes.data[i] =
            g_ascii_xdigit_value(hex[2 * i]) << 4 | g_ascii_xdigit_value(hex[2 * i + 1]);
    return bytes;
}

static bool has_crypto(struct trial *trial)
{
    return length_of(member(mlx5_capability(trial, "crypto_caps"), "crypto_engines")) > 0;
}

/* Vector 4 of IEEE 1619: sector 0 holds the bytes 0 to 255, twice. */
static void check_crypto(struct trial *trial)
{
    struct bytes secret = from_hex(trial, "27182818284590452353602874713526"
                                          "31415926535897932384626433832795");
    struct bytes start = from_hex(trial, "27a7479befa1d476489f308cd4cfa6e2");
    struct bytes end = from_hex(trial, "0a282df920147beabe421ee5319d0568");
    struct bytes plain = zeroes(trial, BLOCK_BYTES);

    for (size_t i = 0; i < plain.length; i++)
        plain.data[i] = (uint8_t)i;
    skip_unless(trial,
                length_of(member(mlx5_capability(trial, "crypto_caps"), "wrapped_import_method")) ==
                    0,
                "The device takes only wrapped keys, which need its owner's credential.");

    struct pair pair = pair_new(trial, CONFIGURES);
    const char *dek = trial_create(trial, "dek", "'pd': '%s', 'key_size': 128, 'key': '%s'",
                                   pair.near.pd, base64(trial, secret));
    const char *key = new_key(trial, &pair.near, "'crypto'");
    const char *crypto = text(trial, "'crypto': {'dek': '%s'}", dek);

    write_memory(trial, pair.near.mr, 0, plain);
    configure_over(trial, &pair.near, key, BLOCK_BYTES, crypto);
    send_key(trial, &pair, key);
    expect_received(trial, &pair.far, BLOCK_BYTES - end.length, end);
    expect_stored(trial, pair.far.mr, 0, start);

    write_memory(trial, pair.near.mr, 0, zeroes(trial, BLOCK_BYTES));
    configure_over(trial, &pair.near, key, BLOCK_BYTES, crypto);
    receive_in_key(trial, &pair, key, read_memory(trial, pair.far.mr, 0, BLOCK_BYTES));
    expect_stored(trial, pair.near.mr, 0, plain);
}

static uint64_t max_memcpy_length(struct trial *trial)
{
    return json_object_get_uint64(mlx5_capability(trial, "max_wr_memcpy_length"));
}

static bool has_memcpy(struct trial *trial)
{
    return max_memcpy_length(trial) > 0;
}

static void check_memcpy(struct trial *trial)
{
    uint64_t longest = max_memcpy_length(trial);
    struct bytes message = random_bytes(trial, MIN(longest, MESSAGE_BYTES));
    struct end end = pair_new(trial, "'mlx5_send_ops_flags': ['memcpy']").near;

    write_memory(trial, end.mr, 0, message);
    trial_call(trial, "qp.post_memcpy", "'id': '%s', 'src': %s, 'dest': {'mr': '%s', 'offset': %d}",
               end.qp, sge_of(trial, end.mr, message.length), end.mr, END_BYTES / 2);
    completion(trial, &end);
    expect_stored(trial, end.mr, END_BYTES / 2, message);
}

static void check_raw_wqe(struct trial *trial)
{
    struct pair pair = pair_new(trial, "'mlx5_send_ops_flags': ['raw_wqe']");
    struct bytes message = random_bytes(trial, MESSAGE_BYTES);

    write_memory(trial, pair.near.mr, 0, message);
    post_receive(trial, &pair.far);
    trial_call(trial, "qp.post_wqe", "'id': '%s', 'opcode': 'send', 'segments': [{'sge': %s}]",
               pair.near.qp, sge_of(trial, pair.near.mr, message.length));
    completion(trial, &pair.near);
    expect_received(trial, &pair.far, 0, message);
}

const struct check mkey_checks[] = {
    {"mkey-layouts", check_layouts, .needs_mlx5 = true},
    {"signatures", check_signatures, .is_claimed = has_signatures, .needs_mlx5 = true},
    {"crypto", check_crypto, .is_claimed = has_crypto, .needs_mlx5 = true, .needs_admin = true},
    {"dma-memcpy", check_memcpy, .is_claimed = has_memcpy, .needs_mlx5 = true},
    {"raw-wqe", check_raw_wqe, .needs_mlx5 = true, .needs_admin = true},
    {0},
};
