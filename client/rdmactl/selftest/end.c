/* SPDX-License-Identifier: MIT */
/* Makes and connects QPs, and moves bytes between them. */
#include "client/rdmactl/selftest/end.h"

static const char *with_comma(struct trial *trial, const char *more)
{
    return *more ? text(trial, ", %s", more) : "";
}

struct end end_with_memory(struct trial *trial)
{
    const char *pd = trial_create(trial, "pd", "'context': '%s'", trial->context);
    json_object *mr = trial_call(
        trial, "mr.create", "'pd': '%s', 'length': %d, 'access': [" READ_WRITE "]", pd, END_BYTES);

    return (struct end){
        .pd = pd,
        .mr = text_of(mr, "id"),
        .rkey = (uint32_t)number_of(mr, "rkey"),
    };
}

struct end end_prepare(struct trial *trial, const char *more)
{
    struct end end = end_with_memory(trial);

    end.cq =
        trial_create(trial, "cq", "'context': '%s'%s", trial->context, with_comma(trial, more));
    return end;
}

void end_add_qp(struct trial *trial, struct end *end, const char *members)
{
    json_object *qp =
        trial_call(trial, "qp.create", "%s, 'port_num': %d", members, trial->target->port_num);

    end->qp = text_of(qp, "id");
    end->endpoint = member(qp, "endpoint");
    if (!end->receiver)
        end->receiver = end->qp;
}

void end_add_plain_qp(struct trial *trial, struct end *end, const char *type, const char *more)
{
    end_add_qp(trial, end,
               text(trial, "'qp_type': '%s', 'pd': '%s', 'send_cq': '%s'%s", type, end->pd, end->cq,
                    with_comma(trial, more)));
}

struct end end_new(struct trial *trial, const char *type, const char *more)
{
    struct end end = end_prepare(trial, "");

    end_add_plain_qp(trial, &end, type, more);
    return end;
}

void end_make_ready(struct trial *trial, struct end *end)
{
    end->endpoint =
        member(trial_call(trial, "qp.connect", "'id': '%s', 'timeout': %d", end->qp, ACK_TIMEOUT),
               "endpoint");
}

static void connect_to(struct trial *trial, const struct end *end, const struct end *remote)
{
    trial_call(trial, "qp.connect", "'id': '%s', 'remote': %s, 'timeout': %d", end->qp,
               json_text(remote->endpoint), ACK_TIMEOUT);
}

void ends_connect(struct trial *trial, const struct end *near, const struct end *far)
{
    connect_to(trial, near, far);
    connect_to(trial, far, near);
}

struct pair pair_new(struct trial *trial, const char *more)
{
    struct pair pair;

    pair.near = end_new(trial, "rc", more);
    pair.far = end_new(trial, "rc", "");
    ends_connect(trial, &pair.near, &pair.far);
    return pair;
}

const char *address_of(struct trial *trial, const struct end *from, const struct end *to)
{
    const struct target *target = trial->target;
    const char *lid = text(trial, ", 'dlid': %s", text_of(to->endpoint, "lid"));
    const char *gid = text(trial, ", 'dgid': '%s'", text_of(to->endpoint, "gid"));
    bool has_lid = number_of(to->endpoint, "lid") != 0;
    bool needs_gid = !has_lid || has_item(member(target->port, "flags"), "grh_required");

    return trial_create(trial, "ah", "'pd': '%s', 'port_num': %d%s%s", from->pd, target->port_num,
                        has_lid ? lid : "", needs_gid ? gid : "");
}

const char *sge_of(struct trial *trial, const char *mr, size_t length)
{
    return text(trial, "{'mr': '%s', 'length': %zu}", mr, length);
}

json_object *completion(struct trial *trial, const struct end *end)
{
    int64_t start = g_get_monotonic_time();

    do {
        json_object *polled = trial_call(trial, "cq.poll", "'id': '%s', 'max': 1", end->cq);

        EACH_ITEM (found, member(polled, "completions")) {
            expect(trial, member_is(found.value, "status", "success"),
                   "A work request ended with %s (vendor error 0x%x).",
                   text_of(found.value, "status"), (unsigned)number_of(found.value, "vendor_err"));
            return found.value;
        }
    } while (keep_waiting(trial, start, "completion"));
    return NULL;
}

void post_and_wait(struct trial *trial, const struct end *end, const char *opcode,
                   const char *entry, const char *more)
{
    trial_call(trial, "qp.post_send", "'id': '%s', 'wrs': [{'opcode': '%s', 'sg_list': [%s]%s}]",
               end->qp, opcode, entry, with_comma(trial, more));
    completion(trial, end);
}

void post_receive(struct trial *trial, const struct end *end)
{
    trial_call(trial, method_of(trial, end->receiver, "post_recv"),
               "'id': '%s', 'wrs': [{'sg_list': [{'mr': '%s'}]}]", end->receiver, end->mr);
}

json_object *expect_received(struct trial *trial, const struct end *end, size_t header,
                             struct bytes expected)
{
    json_object *done = completion(trial, end);
    size_t length = number_of(done, "byte_len");

    expect(trial, length == header + expected.length, "%zu bytes arrived, not %zu.", length,
           header + expected.length);
    expect_stored(trial, end->mr, header, expected);
    return done;
}

json_object *try_send(struct trial *trial, const struct pair *pair, const char *more)
{
    struct bytes message = random_bytes(trial, MESSAGE_BYTES);

    write_memory(trial, pair->near.mr, 0, message);
    post_receive(trial, &pair->far);
    post_and_wait(trial, &pair->near, "send", sge_of(trial, pair->near.mr, message.length), more);
    return expect_received(trial, &pair->far, 0, message);
}

void try_write(struct trial *trial, const struct end *from, uint32_t rkey, const char *memory,
               const char *more)
{
    struct bytes message = random_bytes(trial, MESSAGE_BYTES);
    const char *remote = text(trial, "'rkey': %u%s", rkey, with_comma(trial, more));

    write_memory(trial, from->mr, 0, message);
    post_and_wait(trial, from, "rdma_write", sge_of(trial, from->mr, message.length), remote);
    /* A write may complete before it is in memory; a read after it may not. */
    post_and_wait(trial, from, "rdma_read", sge_of(trial, from->mr, 1), remote);
    expect_stored(trial, memory, 0, message);
}

void try_read(struct trial *trial, const struct end *to, uint32_t rkey, const char *memory,
              const char *more)
{
    struct bytes message = random_bytes(trial, MESSAGE_BYTES);

    write_memory(trial, memory, 0, message);
    post_and_wait(trial, to, "rdma_read", sge_of(trial, to->mr, message.length),
                  text(trial, "'rkey': %u%s", rkey, with_comma(trial, more)));
    expect_stored(trial, to->mr, 0, message);
}
