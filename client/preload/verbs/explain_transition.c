/* SPDX-License-Identifier: MIT */
/* Which attribute has made ibv_modify_qp() fail. The kernel does not say, so this checks anew. */
#include "client/preload/verbs/explain.h"
#include "client/preload/verbs/report.h"
#include "client/preload/verbs/words.h"
#include "common/host/gid_rank.h"

#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

enum {
    RC = 1 << IBV_QPT_RC,
    UC = 1 << IBV_QPT_UC,
    UD = 1 << IBV_QPT_UD,

    PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    PEER_OPTIONS = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
    SENDING_OPTIONS = IBV_QP_CUR_STATE | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS |
                      IBV_QP_PATH_MIG_STATE | IBV_QP_RATE_LIMIT,
    UD_OPTIONS = IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_RATE_LIMIT,
};

/* The steps of an ordinary connection, from ibv_modify_qp(3). Others' masks are not judged. */
static const struct step {
    enum ibv_qp_state from, to;
    unsigned int types;
    int required, optional;
} steps[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, RC | UC, PLACE | IBV_QP_ACCESS_FLAGS, 0},
    {IBV_QPS_RESET, IBV_QPS_INIT, UD, PLACE | IBV_QP_QKEY, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, RC | UC, 0, PLACE | IBV_QP_ACCESS_FLAGS},
    {IBV_QPS_INIT, IBV_QPS_INIT, UD, 0, PLACE | IBV_QP_QKEY},
    {IBV_QPS_INIT, IBV_QPS_RTR, RC, PEER | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
     PEER_OPTIONS},
    {IBV_QPS_INIT, IBV_QPS_RTR, UC, PEER, PEER_OPTIONS},
    {IBV_QPS_INIT, IBV_QPS_RTR, UD, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPS_RTR, IBV_QPS_RTS, RC,
     IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
     SENDING_OPTIONS | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPS_RTR, IBV_QPS_RTS, UC, IBV_QP_SQ_PSN, SENDING_OPTIONS},
    {IBV_QPS_RTR, IBV_QPS_RTS, UD, IBV_QP_SQ_PSN, UD_OPTIONS},
    {IBV_QPS_RTS, IBV_QPS_RTS, RC, 0, SENDING_OPTIONS | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPS_RTS, IBV_QPS_RTS, UC, 0, SENDING_OPTIONS},
    {IBV_QPS_RTS, IBV_QPS_RTS, UD, 0, UD_OPTIONS},
};

#define TO(state) (1 << IBV_QPS_##state)
static const struct {
    const char *name;
    unsigned int successors; /* besides RESET */
} states[] = {
    [IBV_QPS_RESET] = {"RESET", TO(INIT)},
    [IBV_QPS_INIT] = {"INIT", TO(INIT) | TO(RTR) | TO(ERR)},
    [IBV_QPS_RTR] = {"RTR", TO(RTS) | TO(ERR)},
    [IBV_QPS_RTS] = {"RTS", TO(RTS) | TO(SQD) | TO(ERR)},
    [IBV_QPS_SQD] = {"SQD", TO(RTS) | TO(SQD) | TO(ERR)},
    [IBV_QPS_SQE] = {"SQE", TO(RTS) | TO(ERR)},
    [IBV_QPS_ERR] = {"ERR", TO(ERR)},
};

#define NAMED(bit) \
    { \
        IBV_QP_##bit, "IBV_QP_" #bit \
    }
static const struct {
    int bit;
    const char *name;
} mask_bits[] = {
    NAMED(CUR_STATE),
    NAMED(EN_SQD_ASYNC_NOTIFY),
    NAMED(ACCESS_FLAGS),
    NAMED(PKEY_INDEX),
    NAMED(PORT),
    NAMED(QKEY),
    NAMED(AV),
    NAMED(PATH_MTU),
    NAMED(TIMEOUT),
    NAMED(RETRY_CNT),
    NAMED(RNR_RETRY),
    NAMED(RQ_PSN),
    NAMED(MAX_QP_RD_ATOMIC),
    NAMED(ALT_PATH),
    NAMED(MIN_RNR_TIMER),
    NAMED(SQ_PSN),
    NAMED(MAX_DEST_RD_ATOMIC),
    NAMED(PATH_MIG_STATE),
    NAMED(CAP),
    NAMED(DEST_QPN),
    NAMED(RATE_LIMIT),
};

struct transition {
    struct ibv_qp *qp;
    const struct ibv_qp_attr *attr;
    int mask;
    int error;
    enum ibv_qp_state from, to;
    uint8_t port_num; /* or 0 */
    struct ibv_device_attr device;
    struct ibv_port_attr port;
    struct line line;
};

/* Each check adds its finding to the line, and returns whether it has one. */
#define FINDING(transition, ...) (line_add(&(transition)->line, " " __VA_ARGS__), true)

static const char *state_name(enum ibv_qp_state state)
{
    return state < COUNT(states) ? states[state].name : "an unknown state";
}

static bool check_states(struct transition *t)
{
    if (t->to >= COUNT(states))
        return FINDING(t, "qp_state is %u, which is no state.", t->to);
    if (t->from >= COUNT(states) || t->to == IBV_QPS_RESET ||
        states[t->from].successors & 1 << t->to)
        return false;
    return FINDING(t, "qp_state cannot take that step: the order is RESET, INIT, RTR, RTS%s.",
                   t->mask & IBV_QP_STATE ? "" : ", and the mask lacks IBV_QP_STATE");
}

static bool add_bits(struct transition *t, const char *introduction, int bits)
{
    const char *separator = " ";

    if (!bits)
        return false;
    line_add(&t->line, " %s", introduction);
    for (size_t i = 0; i < COUNT(mask_bits); i++) {
        if (bits & mask_bits[i].bit) {
            line_add(&t->line, "%s%s", separator, mask_bits[i].name);
            bits &= ~mask_bits[i].bit;
            separator = ", ";
        }
    }
    if (bits)
        line_add(&t->line, "%s%#x", separator, bits);
    line_add(&t->line, ".");
    return true;
}

static bool check_mask(struct transition *t)
{
    for (const struct step *step = steps; step < steps + COUNT(steps); step++) {
        if (step->from != t->from || step->to != t->to || t->qp->qp_type > IBV_QPT_UD ||
            !(step->types & 1 << t->qp->qp_type))
            continue;

        bool lacks = add_bits(t, "The mask lacks", step->required & ~t->mask);

        return add_bits(t, "This step does not take",
                        t->mask & ~(IBV_QP_STATE | step->required | step->optional)) ||
               lacks;
    }
    return false;
}

static bool check_range(struct transition *t, int bit, const char *name, uint32_t value,
                        uint32_t least, uint32_t most)
{
    return t->mask & bit && (value < least || value > most) &&
           FINDING(t, "%s is %u, and must be from %u to %u.", name, value, least, most);
}

#define CHECK_RANGE(bit, member, least, most) \
    check_range(t, IBV_QP_##bit, #member, t->attr->member, least, most)

static bool check_ports(struct transition *t)
{
    if (CHECK_RANGE(PORT, port_num, 1, t->device.phys_port_cnt) ||
        CHECK_RANGE(AV, ah_attr.port_num, 1, t->device.phys_port_cnt))
        return true;
    return t->mask & IBV_QP_AV && t->port_num && t->attr->ah_attr.port_num != t->port_num &&
           FINDING(t, "ah_attr.port_num is %u, and the QP is on port %u.",
                   t->attr->ah_attr.port_num, t->port_num);
}

static bool check_values(struct transition *t)
{
    if (t->mask & IBV_QP_QKEY && t->attr->qkey >> 31 && t->error == EPERM)
        return FINDING(t, "qkey is %#x, and one with the top bit set needs CAP_NET_RAW.",
                       t->attr->qkey);
    return (t->port.pkey_tbl_len &&
            CHECK_RANGE(PKEY_INDEX, pkey_index, 0, t->port.pkey_tbl_len - 1)) ||
           CHECK_RANGE(PATH_MTU, path_mtu, IBV_MTU_256, IBV_MTU_4096) ||
           CHECK_RANGE(DEST_QPN, dest_qp_num, 0, 0xffffff) ||
           CHECK_RANGE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, 0, t->device.max_qp_rd_atom) ||
           CHECK_RANGE(MAX_QP_RD_ATOMIC, max_rd_atomic, 0, t->device.max_qp_init_rd_atom);
}

/* Some drivers take these as they come, so they are blamed only when nothing else is. */
static bool check_lenient_values(struct transition *t)
{
    if (t->mask & IBV_QP_PATH_MTU && t->port.active_mtu && t->attr->path_mtu > t->port.active_mtu)
        return FINDING(t, "path_mtu is %u bytes, and the port's active MTU is %u.",
                       mtu_bytes(t->attr->path_mtu), mtu_bytes(t->port.active_mtu));
    if (t->mask & IBV_QP_RATE_LIMIT)
        return FINDING(t, "rate_limit is for raw-packet QPs, within the device's pacing limits.");
    return CHECK_RANGE(TIMEOUT, timeout, 0, 31) || CHECK_RANGE(RETRY_CNT, retry_cnt, 0, 7) ||
           CHECK_RANGE(RNR_RETRY, rnr_retry, 0, 7) ||
           CHECK_RANGE(MIN_RNR_TIMER, min_rnr_timer, 0, 31) || CHECK_RANGE(AV, ah_attr.sl, 0, 15);
}

/* Names the best of the port's GIDs that is of the peer's family. */
static bool suggest_gid(struct transition *t)
{
    const union ibv_gid *peer = &t->attr->ah_attr.grh.dgid;
    enum rd_gid_rank best_rank = RD_GID_NO_RANK;
    struct ibv_gid_entry entry, best = {0};

    for (int index = 0; index < t->port.gid_tbl_len && index <= UINT8_MAX; index++) {
        if (ibv_query_gid_ex(t->qp->context, t->port_num, index, &entry, 0) != 0 ||
            rd_gid_is_ipv4(entry.gid.raw) != rd_gid_is_ipv4(peer->raw))
            continue;

        enum rd_gid_rank rank =
            rd_roce_gid_rank(entry.gid.raw, entry.gid_type == IBV_GID_TYPE_ROCE_V2);

        if (rank < best_rank) {
            best_rank = rank;
            best = entry;
        }
    }
    if (best_rank == RD_GID_NO_RANK)
        return FINDING(t, "The port has no GID of the peer's family: give its network device an "
                          "address.");
    return FINDING(t, "Try index %u (%s).", best.gid_index, gid_word(&best.gid).text);
}

static bool check_route(struct transition *t, const union ibv_gid *own)
{
    const struct ibv_global_route *route = &t->attr->ah_attr.grh;

    if (t->port.link_layer != IBV_LINK_LAYER_ETHERNET)
        return false;
    if (memcmp(&route->dgid, &(union ibv_gid){0}, sizeof(route->dgid)) == 0)
        return FINDING(t, "ah_attr.grh.dgid is zero: the peer has sent an empty GID.");
    if (rd_gid_is_ipv4(own->raw) != rd_gid_is_ipv4(route->dgid.raw))
        return FINDING(t,
                       "ah_attr.grh.sgid_index %u is %s and the peer's GID is %s: one is IPv4, and "
                       "the other is not.",
                       route->sgid_index, gid_word(own).text, gid_word(&route->dgid).text) &&
               suggest_gid(t);
    if (t->error != ETIMEDOUT && t->error != ENETUNREACH && t->error != EHOSTUNREACH &&
        t->error != ENODATA)
        return false;
    return FINDING(t, "ah_attr.grh.dgid %s cannot be reached from GID %u (%s): %s.",
                   gid_word(&route->dgid).text, route->sgid_index, gid_word(own).text,
                   t->port.state != IBV_PORT_ACTIVE ? "the port is down"
                   : t->error == ENETUNREACH        ? "there is no route"
                                                    : "neither it nor a router answers for it");
}

static bool check_address(struct transition *t)
{
    const struct ibv_ah_attr *address = &t->attr->ah_attr;
    struct ibv_gid_entry own;

    if (!(t->mask & IBV_QP_AV))
        return false;
    if (!address->is_global)
        return (t->port.link_layer == IBV_LINK_LAYER_ETHERNET ||
                t->port.flags & IBV_QPF_GRH_REQUIRED) &&
               FINDING(t, "ah_attr.is_global is 0, and this port needs GIDs: give the program a "
                          "GID index.");
    if (ibv_query_gid_ex(t->qp->context, t->port_num, address->grh.sgid_index, &own, 0) != 0)
        return FINDING(t, "ah_attr.grh.sgid_index is %u, and port %u has no GID there.",
                       address->grh.sgid_index, t->port_num) &&
               suggest_gid(t);
    return check_route(t, &own.gid);
}

static bool find_fault(struct transition *t)
{
    if (t->error == EIO || t->error == ENODEV || ibv_query_device(t->qp->context, &t->device) != 0)
        return FINDING(t, "The device has failed or has been removed.");
    if (check_states(t) || check_mask(t) || check_ports(t))
        return true;
    if (t->mask & IBV_QP_AV)
        t->port_num = t->attr->ah_attr.port_num;
    if (t->port_num)
        ibv_query_port(t->qp->context, t->port_num, &t->port);
    return check_address(t) || check_values(t) || check_lenient_values(t);
}

/* The program's copy is stale if the device has put the QP in the error state. */
static enum ibv_qp_state present_state(struct ibv_qp *qp)
{
    enum ibv_qp_state believed = qp->state;
    struct ibv_qp_init_attr created;
    struct ibv_qp_attr attr;
    bool is_known = ibv_query_qp(qp, &attr, IBV_QP_STATE, &created) == 0;

    qp->state = believed;
    return is_known ? attr.qp_state : believed;
}

void explain_transition(struct ibv_qp *qp, uint8_t port, const struct ibv_qp_attr *attr, int mask,
                        int error)
{
    int saved = errno;
    struct transition t = {.qp = qp,
                           .attr = attr,
                           .mask = mask,
                           .error = error,
                           .from = present_state(qp),
                           .port_num = mask & IBV_QP_PORT ? attr->port_num : port};

    t.to = mask & IBV_QP_STATE ? attr->qp_state : t.from;
    line_add(&t.line, "Taking %sQP %u on %s from %s to %s failed: %s.", qp_type_word(qp->qp_type),
             qp->qp_num, qp->context->device->name, state_name(t.from), state_name(t.to),
             strerror(error));
    if (!find_fault(&t))
        line_add(&t.line, " No attribute is known to be wrong; the kernel's log may say more.");
    report((struct failure){"transition", qp->context->device, t.port.state ? t.port_num : 0,
                            qp->qp_num},
           &t.line);
    errno = saved;
}
