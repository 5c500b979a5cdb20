/* SPDX-License-Identifier: MIT */
/* qp.connect: from reset to rts in one call. */
#include "common/host/choice.h"
#include "daemon/device/device.h"
#include "daemon/device/gid_choice.h"
#include "daemon/verbs/mr.h"
#include "daemon/verbs/qp.h"
#include "protocol/format.h"

#include <string.h>

#define USUAL_RD_ATOMIC 16
#define SUBNET_PREFIX_BYTES 8

#define CONNECTION(X) \
    RD_QP_TARGET(X) \
    X(STRUCT(rd_endpoint), remote, "The other QP's \"endpoint\"; only for RC, UC and XRC") \
    X(FLAGS(rd_access_flags), qp_access_flags, \
      "What the peer may do; by default all that the transport has, within each MR's own access") \
    X(U16, pkey_index, "Index of the partition key; by default one that both endpoints can use") \
    X(BOOL, routed, "The peer is on another InfiniBand subnet, and \"remote\" has a router's LID") \
    X(U32, qkey, "Q_Key of a UD QP", .initial = 0x11111111, .hex = true) \
    X(U8, max_rd_atomic, "Most reads and atomics under way, each way; by default up to 16") \
    X(U8, min_rnr_timer, "Code of how long a peer waits when no receive is posted", .initial = 12, \
      .max = 31) \
    X(U8, timeout, "Wait for an acknowledgement, as a power of two of 4.096 us; 0: for ever", \
      .initial = 14, .max = 31) \
    X(U8, retry_cnt, "Retries after a time-out", .initial = 7, .max = 7) \
    X(U8, rnr_retry, "Retries when the peer has no receive posted; 7: for ever", .initial = 7, \
      .max = 7) \
    X(INLINE(rd_path_class), class, "")
RD_PARAMS(connection, CONNECTION);

/* The mask that takes the QP to `to` from the state before it, or -1 if it never goes there. */
static int step_mask(const struct rd_object *qp, enum ibv_qp_state to)
{
    /* On RoCE, the path is how an initiator learns its own GID. */
    int path = to == IBV_QPS_RTR && rd_qp_type(qp) == RD_QPT_DCI ? IBV_QP_AV : 0;

    return rd_qp_required(qp, to - 1, to) | path;
}

static uint32_t max_rd_atomic_of(const struct rd_device *device)
{
    return MIN(rd_device_attr(device)->max_qp_rd_atom, rd_device_attr(device)->max_qp_init_rd_atom);
}

static int check(struct rd_call *call)
{
    const struct connection *p = RD_PARAMS_OF(call, connection);
    bool needs_remote = step_mask(p->id, IBV_QPS_RTR) & IBV_QP_DEST_QPN;

    if (rd_qp_check_has_states(call) < 0)
        return -call->error->number;
    if (needs_remote != p->has_remote)
        return rd_fail_param(call->error, "remote", "A QP of type %s %s \"remote\".",
                             rd_qp_type_name(p->id), needs_remote ? "needs" : "has no");

    int r = rd_check_qkey(call, p->qkey);

    return r < 0 ? r
                 : rd_check_limit(call, "max_rd_atomic", p->max_rd_atomic, "max_qp_rd_atom",
                                  max_rd_atomic_of(call->device));
}

static unsigned int usual_access(const struct rd_call *call)
{
    bool has_atomics = rd_device_attr(call->device)->atomic_cap != IBV_ATOMIC_NONE;

    if (rd_qp_type(call->object) == IBV_QPT_UC)
        return IBV_ACCESS_REMOTE_WRITE;
    return IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
           (has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

/* The peer was told a GID, not an index, and the table may have changed since. */
static int find_own_gid(struct rd_call *call, uint8_t *index)
{
    const struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    g_autoptr(rd_ports) ports = NULL;
    const struct rd_gid_entry *found = NULL;
    int r = rd_device_ports(call->device, call->verbs, &ports);

    if (r < 0)
        return r;
    RD_EACH (entry, ports->gids) {
        if (entry->port != state->port_num ||
            memcmp(&entry->gid, &state->endpoint.gid, sizeof(entry->gid)) != 0)
            continue;
        /* Its old index if that still has the GID, and else the newest version of RoCE. */
        if (!found || entry->index == state->gid_index ||
            (found->index != state->gid_index && entry->type > found->type))
            found = entry;
    }
    if (!found || !state->has_gid_index) {
        rd_fail(call->error, EADDRNOTAVAIL, "The port no longer has the GID in the endpoint of %s.",
                call->object->id);
        return rd_error_hint(call->error, "qp.get gives a fresh endpoint for the peer.");
    }
    *index = found->index;
    return 0;
}

/* Only InfiniBand has LIDs, and there a GID starts with its subnet's prefix. */
static int check_subnet(struct rd_call *call, const struct rd_endpoint *own)
{
    const struct connection *p = RD_PARAMS_OF(call, connection);

    if (!own->lid || !own->has_gid || !p->remote.has_gid || p->routed ||
        memcmp(own->gid.raw, p->remote.gid.raw, SUBNET_PREFIX_BYTES) == 0)
        return 0;
    rd_fail(call->error, ENETUNREACH, "The GIDs %s and %s are on different InfiniBand subnets.",
            rd_format_gid(&own->gid).text, rd_format_gid(&p->remote.gid).text);
    return rd_error_hint(call->error, "Use ports of one subnet. To go through a router, put its "
                                      "LID in \"remote\" and give \"routed\".");
}

static uint16_t partition_of(uint16_t pkey)
{
    return pkey & ~RD_PKEY_FULL_MEMBER;
}

/*
 * Both sides must come to the same answer: a full member's partition, and then the lower one. The
 * default key always gives way, because an endpoint does not show it and the peer keeps its own.
 */
static uint16_t agree_on_partition(uint16_t one, uint16_t other)
{
    if (one == RD_DEFAULT_PKEY || other == RD_DEFAULT_PKEY)
        return partition_of(MIN(one, other));
    if ((one ^ other) & RD_PKEY_FULL_MEMBER)
        return partition_of(MAX(one, other));
    return partition_of(MIN(one, other));
}

/* The index of the port's key for the partition, a full member's if it has both; or -1. */
static int find_pkey(const struct rd_port *port, uint16_t partition)
{
    int found = -1;

    for (size_t i = 0; i < port->pkeys.count; i++) {
        if (partition_of(port->pkeys.items[i]) == partition &&
            (found < 0 || port->pkeys.items[i] > port->pkeys.items[found]))
            found = (int)i;
    }
    return found;
}

static int refuse_pkeys(struct rd_call *call, uint16_t own, uint16_t remote, const char *reason)
{
    rd_fail(call->error, EHOSTUNREACH, "The P_Key 0x%04x cannot talk to the peer's 0x%04x: %s.",
            own, remote, reason);
    return rd_error_hint(call->error,
                         "pkey.list shows each port's partitions. Create both QPs with "
                         "the \"pkey_index\" of one that has a full member.");
}

static int choose_pkey(struct rd_call *call, uint16_t *index)
{
    const struct rd_endpoint *remote = &RD_PARAMS_OF(call, connection)->remote;
    const struct rd_qp_params *created = RD_PARAMS_OF(call->object, rd_qp_params);
    const struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    uint16_t own = state->endpoint.pkey;
    g_autoptr(rd_ports) ports = NULL;
    int r = rd_device_ports(call->device, call->verbs, &ports);

    if (r < 0)
        return r;

    const struct rd_port *port = &ports->ports.items[state->port_num - 1];

    *index = created->has_pkey_index ? created->pkey_index
                                     : rd_choose_pkey(port->pkeys.items, port->pkeys.count);
    if (!partition_of(own) || !partition_of(remote->pkey))
        return 0;

    uint16_t partition = agree_on_partition(own, remote->pkey);
    int found = find_pkey(port, partition);

    if (found < 0 || (created->has_pkey_index && partition != partition_of(own)))
        return refuse_pkeys(call, own, remote->pkey,
                            partition == partition_of(own) ? "the port has left that partition"
                                                           : "they are in different partitions");
    if (!created->has_pkey_index)
        *index = found;
    else
        found = *index < port->pkeys.count ? *index : found;
    if (partition == partition_of(remote->pkey) &&
        !((port->pkeys.items[found] | remote->pkey) & RD_PKEY_FULL_MEMBER))
        return refuse_pkeys(call, own, remote->pkey, "both are limited members");
    return 0;
}

static int find_path(struct rd_call *call, struct ibv_ah_attr *attr)
{
    const struct connection *p = RD_PARAMS_OF(call, connection);
    const struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    /* A DC QP has no one peer, and takes only the local half of its path. */
    const struct rd_endpoint *peer = p->has_remote ? &p->remote : &state->endpoint;
    struct rd_path path = {.dlid = peer->lid, .class = p->class};

    if (!p->has_remote && !peer->has_gid && !peer->lid)
        return rd_refuse_without_gid(call->device, state->port_num, call->error);
    if (peer->has_gid) {
        if (state->endpoint.has_gid &&
            rd_gid_family(&peer->gid) != rd_gid_family(&state->endpoint.gid))
            return rd_fail_param(call->error, "remote.gid",
                                 "One endpoint has an IPv4 GID and the other an IPv6 one.");
        RD_SET(&path, dgid, peer->gid);
        path.has_sgid_index = true;

        int r = check_subnet(call, &state->endpoint);

        if (r == 0)
            r = find_own_gid(call, &path.sgid_index);
        if (r < 0)
            return r;
    }
    return rd_path_resolve(call, &path, state->port_num, attr);
}

static struct ibv_qp_attr attributes_of(const struct rd_call *call)
{
    const struct connection *p = RD_PARAMS_OF(call, connection);
    const struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    uint8_t rd_atomic = p->has_max_rd_atomic ? p->max_rd_atomic
                                             : MIN(USUAL_RD_ATOMIC, max_rd_atomic_of(call->device));

    return (struct ibv_qp_attr){
        /* Both sides take the smaller MTU, so they agree. */
        .path_mtu =
            p->remote.has_mtu ? MIN(p->remote.mtu, state->endpoint.mtu) : state->endpoint.mtu,
        .qkey = p->qkey,
        .rq_psn = p->remote.psn,
        .sq_psn = state->endpoint.psn,
        .dest_qp_num = p->remote.qpn,
        .qp_access_flags = p->has_qp_access_flags ? p->qp_access_flags : usual_access(call),
        .pkey_index = p->pkey_index,
        .max_rd_atomic = rd_atomic,
        .max_dest_rd_atomic = rd_atomic,
        .min_rnr_timer = p->min_rnr_timer,
        .port_num = state->port_num,
        .timeout = p->timeout,
        .retry_cnt = p->retry_cnt,
        .rnr_retry = p->rnr_retry,
    };
}

static int step_to(struct rd_call *call, struct ibv_qp_attr *attr, enum ibv_qp_state to)
{
    const struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    int mask = step_mask(call->object, to);

    /* Some types cannot repeat a step, and keep what they were given then. */
    if (mask < 0 || (state->qp_state == to && rd_qp_required(call->object, to, to) < 0))
        return 0;
    attr->qp_state = to;
    return rd_qp_apply(call, attr, mask | IBV_QP_STATE);
}

static int connect_qp(struct rd_call *call)
{
    const struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    struct ibv_qp_attr attr = attributes_of(call);

    if (state->qp_state > IBV_QPS_INIT) {
        rd_fail(call->error, EISCONN, "%s is in state %s already.", call->object->id,
                rd_name_of(rd_qp_states, state->qp_state));
        return rd_error_hint(call->error, rd_qp_type(call->object) == RD_QPT_DCT
                                              ? "Create a new DC target."
                                              : "First take it to reset with qp.modify.");
    }

    int r = step_mask(call->object, IBV_QPS_RTR) & IBV_QP_AV ? find_path(call, &attr.ah_attr) : 0;

    if (r == 0 && !RD_PARAMS_OF(call, connection)->has_pkey_index)
        r = choose_pkey(call, &attr.pkey_index);
    for (enum ibv_qp_state to = IBV_QPS_INIT; r == 0 && to <= IBV_QPS_RTS; to++)
        r = step_to(call, &attr, to);
    return r;
}

static const struct rd_method methods[] = {
    {"qp.connect", "Make a QP ready for traffic, connected to the given endpoint if it has a peer",
     connection_record, .effect = RD_CHANGES_TARGET, .check = check, .run = connect_qp},
    {0},
};

RD_MODULE(qp_connect, .methods = methods);
