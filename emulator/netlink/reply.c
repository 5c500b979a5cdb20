/* SPDX-License-Identifier: MIT */
/* What every answer needs. */

#include "emulator/netlink/netlink.h"

#include <errno.h>
#include <signal.h>

struct nlmsghdr *reply_new(const struct query *query, uint16_t type, size_t capacity)
{
    struct nlmsghdr *reply = mnl_nlmsg_put_header(g_malloc0(capacity));

    reply->nlmsg_type = type;
    reply->nlmsg_seq = query->header.nlmsg_seq;
    reply->nlmsg_flags = query->is_dump && type != NLMSG_ERROR ? NLM_F_MULTI : 0;
    g_queue_push_tail(query->replies, reply);
    return reply;
}

struct nlmsghdr *reply_about(const struct query *query, const struct device *device,
                             size_t capacity)
{
    struct nlmsghdr *reply = reply_new(query, query->header.nlmsg_type, capacity);

    if (device) {
        mnl_attr_put_u32(reply, NL(DEV_INDEX), device->netlink_index);
        mnl_attr_put_strz(reply, NL(DEV_NAME), device->name);
    }
    return reply;
}

uint32_t query_u32(const struct query *query, uint16_t attribute, uint32_t absent)
{
    const struct nlattr *value = query->attrs[attribute];

    return value && mnl_attr_validate(value, MNL_TYPE_U32) == 0 ? mnl_attr_get_u32(value) : absent;
}

void put_thread(struct nlmsghdr *reply, pid_t pid, pid_t thread)
{
    if (tgkill(pid, thread, 0) == 0 || errno == EPERM)
        mnl_attr_put_u32(reply, NL(RES_PID), thread);
}
