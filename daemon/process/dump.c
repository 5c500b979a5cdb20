/* SPDX-License-Identifier: MIT */
/* From netlink's attributes to plain structs. */
#include "daemon/process/dump.h"

#include "daemon/base/thread.h"
#include "daemon/device/resources.h"

#include <arpa/inet.h>
#include <string.h>

#define ATTR(name) RDMA_NLDEV_ATTR_##name

static const struct {
    uint16_t command, table;
} requests[RD_TRACKED_TYPES] = {
    [RD_TRACKED_QP] = {RDMA_NLDEV_CMD_RES_QP_GET, ATTR(RES_QP)},
    [RD_TRACKED_CONTEXT] = {RDMA_NLDEV_CMD_RES_CTX_GET, ATTR(RES_CTX)},
    [RD_TRACKED_PD] = {RDMA_NLDEV_CMD_RES_PD_GET, ATTR(RES_PD)},
    [RD_TRACKED_CQ] = {RDMA_NLDEV_CMD_RES_CQ_GET, ATTR(RES_CQ)},
    [RD_TRACKED_CM_ID] = {RDMA_NLDEV_CMD_RES_CM_ID_GET, ATTR(RES_CM_ID)},
    [RD_TRACKED_MR] = {RDMA_NLDEV_CMD_RES_MR_GET, ATTR(RES_MR)},
    [RD_TRACKED_COUNTER] = {RDMA_NLDEV_CMD_STAT_GET, ATTR(STAT_COUNTER)},
};

static uint32_t u32_or(const struct nlattr *attribute, uint32_t absent)
{
    return attribute ? mnl_attr_get_u32(attribute) : absent;
}

static uint8_t u8_of(const struct nlattr *attribute)
{
    return attribute ? mnl_attr_get_u8(attribute) : 0;
}

/* NULL unless it is an IP address with a port, as a listener's peer is not. */
static char *format_address(const struct nlattr *attribute)
{
    union {
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {0}};
    char text[INET6_ADDRSTRLEN];

    if (attribute)
        memcpy(&address, mnl_attr_get_payload(attribute),
               MIN(sizeof(address), mnl_attr_get_payload_len(attribute)));
    if (address.v4.sin_family == AF_INET && address.v4.sin_port)
        return g_strdup_printf("%s:%u",
                               inet_ntop(AF_INET, &address.v4.sin_addr, text, sizeof(text)),
                               ntohs(address.v4.sin_port));
    if (address.v6.sin6_family == AF_INET6 && address.v6.sin6_port)
        return g_strdup_printf("[%s]:%u",
                               inet_ntop(AF_INET6, &address.v6.sin6_addr, text, sizeof(text)),
                               ntohs(address.v6.sin6_port));
    return NULL;
}

static void note_bound_qp(const struct nlattr *const *entry, void *qps)
{
    uint32_t number = u32_or(entry[ATTR(RES_LQPN)], RD_NO_ID);

    g_array_append_val((GArray *)qps, number);
}

static void note_value(const struct nlattr *const *entry, void *values)
{
    const struct nlattr *name = entry[ATTR(STAT_HWCOUNTER_ENTRY_NAME)];
    const struct nlattr *value = entry[ATTR(STAT_HWCOUNTER_ENTRY_VALUE)];

    if (name && value)
        g_hash_table_insert(values, (char *)g_intern_string(mnl_attr_get_str(name)),
                            g_memdup2(&(uint64_t){mnl_attr_get_u64(value)}, sizeof(uint64_t)));
}

static void note_entry(const struct nlattr *const *entry, void *list)
{
    struct rd_tracked item = {
        .pd = u32_or(entry[ATTR(RES_PDN)], RD_NO_ID),
        .context = u32_or(entry[ATTR(RES_CTXN)], RD_NO_ID),
        .qp_num = u32_or(entry[ATTR(RES_LQPN)], RD_NO_ID),
        .thread = (pid_t)u32_or(entry[ATTR(RES_PID)], 0),
        .is_kernels = entry[ATTR(RES_KERN_NAME)] != NULL,
        .length = entry[ATTR(RES_MRLEN)] ? mnl_attr_get_u64(entry[ATTR(RES_MRLEN)]) : 0,
        .port = u32_or(entry[ATTR(PORT_INDEX)], 0),
        .dest_qp_num = u32_or(entry[ATTR(RES_RQPN)], 0),
        .send_psn = u32_or(entry[ATTR(RES_SQ_PSN)], 0),
        .recv_psn = u32_or(entry[ATTR(RES_RQ_PSN)], 0),
        .qp_type = u8_of(entry[ATTR(RES_TYPE)]),
        .qp_state = u8_of(entry[ATTR(RES_STATE)]),
        .local = format_address(entry[ATTR(RES_SRC_ADDR)]),
        .remote = format_address(entry[ATTR(RES_DST_ADDR)]),
    };

    if (entry[ATTR(STAT_HWCOUNTERS)] && entry[ATTR(RES_QP)]) {
        item.bound_qps = g_array_new(FALSE, FALSE, sizeof(uint32_t));
        item.values = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        rd_resources_visit_nest(entry[ATTR(RES_QP)], note_bound_qp, item.bound_qps);
        rd_resources_visit_nest(entry[ATTR(STAT_HWCOUNTERS)], note_value, item.values);
    }
    g_array_append_val((GArray *)list, item);
}

static void clear_entry(void *data)
{
    struct rd_tracked *item = data;

    g_free(item->local);
    g_free(item->remote);
    g_clear_pointer(&item->bound_qps, g_array_unref);
    g_clear_pointer(&item->values, g_hash_table_unref);
}

bool rd_dump_has_ownerless_qps(const struct rd_dump *dump)
{
    RD_EACH_TRACKED (qp, dump->lists[RD_TRACKED_QP]) {
        if (!qp->thread && !qp->is_kernels)
            return true;
    }
    return false;
}

void rd_dump_read(struct rd_dump *dump, int device_index, bool is_brief)
{
    rd_assert_on_worker();
    int end = is_brief ? RD_TRACKED_QP + 1 : RD_TRACKED_TYPES;

    for (int type = 0; type < RD_TRACKED_TYPES; type++) {
        GArray *list = dump->lists[type] = g_array_new(FALSE, FALSE, sizeof(struct rd_tracked));

        g_array_set_clear_func(list, clear_entry);
        if (type >= end)
            continue;
        dump->outcomes[type] = rd_resources_visit(device_index, requests[type].command,
                                                  requests[type].table, note_entry, list);
        if (dump->outcomes[type] < 0)
            g_array_set_size(list, 0);
        if (type == RD_TRACKED_QP && (dump->outcomes[type] < 0 || rd_dump_has_ownerless_qps(dump)))
            end = MAX(end, RD_TRACKED_MR);
    }
}

void rd_dump_clear(struct rd_dump *dump)
{
    for (int type = 0; type < RD_TRACKED_TYPES; type++)
        g_clear_pointer(&dump->lists[type], g_array_unref);
    *dump = (struct rd_dump){0};
}
