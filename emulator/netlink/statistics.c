/* SPDX-License-Identifier: MIT */
/* "rdma statistic qp": the automatic mode, and the sets of counters that it has bound. */

#include "emulator/netlink/netlink.h"
#include "emulator/verbs/counter_set.h"

#include <errno.h>

enum {
    QP_ENTRY_BYTES = 12,
    /* A set must fit in one message of 32 KiB, or the kernel cannot list it. */
    MAX_QPS_LISTED = 2500,
};

static void put_mode(struct nlmsghdr *reply, uint32_t mask)
{
    mnl_attr_put_u32(reply, NL(PORT_INDEX), PORT_NUMBER);
    mnl_attr_put_u32(reply, NL(STAT_MODE), mask ? RDMA_COUNTER_MODE_AUTO : RDMA_COUNTER_MODE_NONE);
}

static void put_qps(struct nlmsghdr *reply, const struct counter_set *set)
{
    struct nlattr *nest = mnl_attr_nest_start(reply, NL(RES_QP));

    QUEUE_FOREACH (const struct qp, qp, &set->qps) {
        struct nlattr *entry = mnl_attr_nest_start(reply, NL(RES_QP_ENTRY));

        mnl_attr_put_u32(reply, NL(RES_LQPN), qp->object.number);
        mnl_attr_nest_end(reply, entry);
    }
    mnl_attr_nest_end(reply, nest);
}

static void put_values(struct nlmsghdr *reply, const struct counter_set *set)
{
    struct nlattr *nest = mnl_attr_nest_start(reply, NL(STAT_HWCOUNTERS));

    for (size_t i = 0; i < SET_COUNTER_COUNT; i++) {
        struct nlattr *entry = mnl_attr_nest_start(reply, NL(STAT_HWCOUNTER_ENTRY));

        mnl_attr_put_strz(reply, NL(STAT_HWCOUNTER_ENTRY_NAME), set_counters[i].name);
        mnl_attr_put_u64(reply, NL(STAT_HWCOUNTER_ENTRY_VALUE),
                         set->values[set_counters[i].counter]);
        mnl_attr_nest_end(reply, entry);
    }
    mnl_attr_nest_end(reply, nest);
}

static void put_set(const struct query *query, const struct counter_set *set)
{
    struct nlmsghdr *reply =
        reply_about(query, query->device, NETLINK_MESSAGE_BYTES + QP_ENTRY_BYTES * set->qps.length);
    struct nlattr *nest = mnl_attr_nest_start(reply, NL(STAT_COUNTER));
    struct nlattr *entry = mnl_attr_nest_start(reply, NL(STAT_COUNTER_ENTRY));

    put_mode(reply, set->mask);
    mnl_attr_put_u32(reply, NL(STAT_COUNTER_ID), set->id);
    if (set->mask & RDMA_COUNTER_MASK_QP_TYPE)
        mnl_attr_put_u8(reply, NL(RES_TYPE), set->qp_type);
    if (set->mask & RDMA_COUNTER_MASK_PID)
        put_thread(reply, set->pid, set->thread);
    put_qps(reply, set);
    put_values(reply, set);
    mnl_attr_nest_end(reply, entry);
    mnl_attr_nest_end(reply, nest);
}

static bool is_about_qps(const struct query *query)
{
    return query->device && query_u32(query, NL(STAT_RES), 0) == NL(RES_QP);
}

int query_statistics(struct query *query)
{
    struct nlmsghdr *reply;

    if (!is_about_qps(query))
        return -EINVAL;
    if (query->is_dump) {
        QUEUE_FOREACH (const struct counter_set, set, &query->device->counter_sets)
            if (set->qps.length <= MAX_QPS_LISTED)
                put_set(query, set);
        return 0;
    }
    reply = reply_about(query, query->device, NETLINK_MESSAGE_BYTES);
    put_mode(reply, query->device->counter_mask);
    if (query->device->counter_mask)
        mnl_attr_put_u32(reply, NL(STAT_AUTO_MODE_MASK), query->device->counter_mask);
    return 0;
}

int set_statistics(struct query *query)
{
    uint32_t mask = query_u32(query, NL(STAT_AUTO_MODE_MASK), 0);

    if (!query->is_admin)
        return -EPERM;
    if (!is_about_qps(query) || mask & ~(RDMA_COUNTER_MASK_QP_TYPE | RDMA_COUNTER_MASK_PID))
        return -EINVAL;
    if (query_u32(query, NL(STAT_MODE), 0) != RDMA_COUNTER_MODE_AUTO)
        return -EOPNOTSUPP;
    query->device->counter_mask = mask;
    return 0;
}
