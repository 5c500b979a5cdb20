/* SPDX-License-Identifier: MIT */
/* Checks of each transport, and of what CQs do beside being polled. */
#include "client/rdmactl/selftest/check.h"
#include "client/rdmactl/selftest/end.h"

#include <inttypes.h>

#define GRH_BYTES 40
#define IMMEDIATE 0x01020304
#define DC_KEY "'0x5e1f7e57c0ffee01'"

static void check_send(struct trial *trial)
{
    struct pair pair = pair_new(trial, "");

    try_send(trial, &pair, "");
    post_receive(trial, &pair.far);
    post_and_wait(trial, &pair.near, "send_with_imm", sge_of(trial, pair.near.mr, 1),
                  text(trial, "'imm_data': %d", IMMEDIATE));

    uint64_t immediate = number_of(completion(trial, &pair.far), "imm_data");

    expect(trial, immediate == IMMEDIATE, "The immediate data is 0x%" PRIx64 ", not 0x%x.",
           immediate, IMMEDIATE);
}

static void check_write(struct trial *trial)
{
    struct pair pair = pair_new(trial, "");

    try_write(trial, &pair.near, pair.far.rkey, pair.far.mr, "");
}

static void check_read(struct trial *trial)
{
    struct pair pair = pair_new(trial, "");

    try_read(trial, &pair.near, pair.far.rkey, pair.far.mr, "");
}

static bool has_atomics(struct trial *trial)
{
    return !member_is(trial->target->device, "atomic_cap", "none");
}

/* A word of equal bytes, since the daemon's host may have another byte order. */
static uint64_t word_of(uint8_t byte)
{
    return byte * UINT64_C(0x0101010101010101);
}

static void expect_word(struct trial *trial, const char *mr, uint8_t byte)
{
    uint64_t word = word_of(byte);

    expect_stored(trial, mr, 0, (struct bytes){(uint8_t *)&word, sizeof(word)});
}

static void check_atomics(struct trial *trial)
{
    struct pair pair = pair_new(trial, "");
    json_object *mr = trial_call(
        trial, "mr.create", "'pd': '%s', 'length': 8, 'access': ['local_write', 'remote_atomic']",
        pair.far.pd);
    const char *result = sge_of(trial, pair.near.mr, sizeof(uint64_t));
    const char *add =
        text(trial, "'rkey': %s, 'compare_add': '%" PRIu64 "'", text_of(mr, "rkey"), word_of(2));

    post_and_wait(trial, &pair.near, "atomic_fetch_and_add", result, add);
    post_and_wait(trial, &pair.near, "atomic_cmp_and_swp", result,
                  text(trial, "%s, 'swap': '%" PRIu64 "'", add, word_of(5)));
    expect_word(trial, pair.near.mr, 2);
    post_and_wait(trial, &pair.near, "atomic_fetch_and_add", result, add);
    expect_word(trial, pair.near.mr, 5);
    expect_word(trial, text_of(mr, "id"), 7);
}

static void check_uc(struct trial *trial)
{
    struct pair pair;

    pair.near = end_new(trial, "uc", "");
    pair.far = end_new(trial, "uc", "");
    ends_connect(trial, &pair.near, &pair.far);
    try_send(trial, &pair, "");
}

static void check_ud(struct trial *trial)
{
    struct end near = end_new(trial, "ud", ""), far = end_new(trial, "ud", "");
    struct bytes message = random_bytes(trial, PACKET_BYTES);

    end_make_ready(trial, &near);
    end_make_ready(trial, &far);
    write_memory(trial, near.mr, 0, message);
    post_receive(trial, &far);
    post_and_wait(trial, &near, "send", sge_of(trial, near.mr, message.length),
                  text(trial, "'ah': '%s', 'remote_qpn': %s", address_of(trial, &near, &far),
                       text_of(far.endpoint, "qpn")));
    expect_received(trial, &far, GRH_BYTES, message);
}

static bool has_multicast(struct trial *trial)
{
    return number_of(trial->target->device, "max_mcast_grp") > 0;
}

/* Nothing is sent: it would leave the host. */
static void check_multicast(struct trial *trial)
{
    struct end end = end_new(trial, "ud", "");
    const char *group = text(trial, "'id': '%s', 'gid': 'ff11::5e1f', 'lid': %d", end.qp, 0xc001);

    end_make_ready(trial, &end);
    trial_call(trial, "qp.attach_mcast", "%s", group);
    trial_call(trial, "qp.detach_mcast", "%s", group);
}

static bool has_srqs(struct trial *trial)
{
    return number_of(trial->target->device, "max_srq") > 0;
}

static void check_srq(struct trial *trial)
{
    struct pair pair;

    pair.near = end_new(trial, "rc", "");
    pair.far = end_prepare(trial, "");
    pair.far.receiver = trial_create(trial, "srq", "'pd': '%s'", pair.far.pd);
    end_add_plain_qp(trial, &pair.far, "rc", text(trial, "'srq': '%s'", pair.far.receiver));
    ends_connect(trial, &pair.near, &pair.far);
    try_send(trial, &pair, "");
}

static bool has_xrc(struct trial *trial)
{
    return has_capability(trial, "xrc");
}

static void check_xrc(struct trial *trial)
{
    const char *xrcd = trial_create(trial, "xrcd", "'context': '%s'", trial->context);
    struct pair pair;

    pair.near = end_new(trial, "xrc_send", "");
    pair.far = end_prepare(trial, "");

    json_object *srq =
        trial_call(trial, "srq.create", "'srq_type': 'xrc', 'pd': '%s', 'cq': '%s', 'xrcd': '%s'",
                   pair.far.pd, pair.far.cq, xrcd);

    pair.far.receiver = text_of(srq, "id");
    end_add_qp(trial, &pair.far, text(trial, "'qp_type': 'xrc_recv', 'xrcd': '%s'", xrcd));
    ends_connect(trial, &pair.near, &pair.far);
    try_send(trial, &pair, text(trial, "'remote_srqn': %s", text_of(srq, "srq_num")));
}

/* Returns the members that take a request from the initiator to the target. */
static const char *make_dc_pair(struct trial *trial, struct pair *pair, const char *initiator)
{
    struct end *target = &pair->far;

    pair->near = end_new(trial, "dci", initiator);
    *target = end_prepare(trial, "");
    target->receiver = trial_create(trial, "srq", "'pd': '%s'", target->pd);
    end_add_qp(trial, target,
               text(trial,
                    "'qp_type': 'dct', 'pd': '%s', 'recv_cq': '%s', 'srq': '%s', "
                    "'dct_access_key': " DC_KEY,
                    target->pd, target->cq, target->receiver));
    end_make_ready(trial, &pair->near);
    end_make_ready(trial, target);
    return text(trial, "'ah': '%s', 'remote_dctn': %s, 'remote_dc_key': " DC_KEY,
                address_of(trial, &pair->near, target), text_of(target->endpoint, "qpn"));
}

static void check_dc(struct trial *trial)
{
    struct pair pair;
    const char *destination = make_dc_pair(trial, &pair, "");

    try_send(trial, &pair, destination);
    try_write(trial, &pair.near, pair.far.rkey, pair.far.mr, destination);
    try_read(trial, &pair.near, pair.far.rkey, pair.far.mr, destination);
}

static bool has_dc_streams(struct trial *trial)
{
    return number_of(mlx5_capability(trial, "dci_streams_caps"), "max_log_num_concurent") > 0;
}

static void check_dc_streams(struct trial *trial)
{
    struct pair pair;
    const char *destination =
        make_dc_pair(trial, &pair, "'dci_streams': {'log_num_concurent': 1, 'log_num_errored': 0}");

    for (int stream = 0; stream < 2; stream++)
        try_send(trial, &pair, text(trial, "%s, 'stream_id': %d", destination, stream));
}

/* The far end's CQ takes these members. */
static struct pair pair_with_cq(struct trial *trial, const char *members)
{
    struct pair pair;

    pair.near = end_new(trial, "rc", "");
    pair.far = end_prepare(trial, members);
    end_add_plain_qp(trial, &pair.far, "rc", "");
    ends_connect(trial, &pair.near, &pair.far);
    return pair;
}

static void check_cq_events(struct trial *trial)
{
    const char *channel = trial_create(trial, "comp_channel", "'context': '%s'", trial->context);
    struct pair pair = pair_with_cq(trial, text(trial, "'channel': '%s'", channel));

    trial_call(trial, "event.subscribe", "'types': ['cq_notify']");
    trial_call(trial, "cq.arm", "'id': '%s'", pair.far.cq);
    try_send(trial, &pair, "");
    await_event(trial, "cq_notify", pair.far.cq);
}

static bool has_timestamps(struct trial *trial)
{
    return number_of(trial->target->device, "completion_timestamp_mask") != 0;
}

static void check_timestamps(struct trial *trial)
{
    struct pair pair = pair_with_cq(trial, "'wc_flags': ['byte_len', 'completion_timestamp']");
    uint64_t first = number_of(try_send(trial, &pair, ""), "completion_timestamp");
    uint64_t second = number_of(try_send(trial, &pair, ""), "completion_timestamp");

    expect(trial, second > first, "A completion at %" PRIu64 " followed one at %" PRIu64 ".",
           second, first);
}

const struct check transport_checks[] = {
    {"send", check_send, .is_claimed = always},
    {"rdma-write", check_write, .is_claimed = always},
    {"rdma-read", check_read, .is_claimed = always},
    {"atomics", check_atomics, .is_claimed = has_atomics},
    {"uc", .run = check_uc},
    {"ud", .run = check_ud},
    {"multicast", check_multicast, .is_claimed = has_multicast},
    {"srq", check_srq, .is_claimed = has_srqs},
    {"xrc", check_xrc, .is_claimed = has_xrc},
    {"dc", check_dc, .needs_mlx5 = true},
    {"dc-streams", check_dc_streams, .is_claimed = has_dc_streams, .needs_mlx5 = true},
    {"cq-events", check_cq_events, .is_claimed = always},
    {"timestamps", check_timestamps, .is_claimed = has_timestamps},
    {0},
};
