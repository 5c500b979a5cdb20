/* SPDX-License-Identifier: MIT */
/* A port's link, best GID, MTUs and counters. All but the RDMA MTU need no right to the device. */
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "client/rdmactl/doctor/facts.h"
#include "common/host/gid_rank.h"
#include "common/host/links.h"
#include "common/host/sample.h"
#include "protocol/format.h"

enum {
    PHYS_STATE_LINK_UP = 5
};

/* Of a figure for which 0 stands for unknown. */
static void put_known(json_object *object, const char *key, uint64_t number)
{
    json_object_object_add(object, key, number ? json_object_new_uint64(number) : NULL);
}

static const char *state_name(uint32_t state)
{
    static const char *const names[] = {
        [IBV_PORT_DOWN] = "down",
        [IBV_PORT_INIT] = "init",
        [IBV_PORT_ARMED] = "armed",
        [IBV_PORT_ACTIVE] = "active",
        [IBV_PORT_ACTIVE_DEFER] = "active_defer",
    };

    return state < G_N_ELEMENTS(names) && names[state] ? names[state] : "unknown";
}

static const char *protocol_of(const char *device_path, const char *port_path)
{
    g_autofree char *node_type = rd_file_text(device_path, "node_type");
    g_autofree char *link_layer = rd_file_text(port_path, "link_layer");
    uint64_t type = node_type ? g_ascii_strtoull(node_type, NULL, 10) : IBV_NODE_CA;

    if (type == IBV_NODE_RNIC)
        return "iwarp";
    if (type == IBV_NODE_CA && g_strcmp0(link_layer, "Ethernet") == 0)
        return "roce";
    return g_strcmp0(link_layer, "InfiniBand") == 0 ? "infiniband" : "other";
}

static char *entry_text(const char *port_path, const char *table, const char *index)
{
    g_autofree char *folder = g_build_filename(port_path, table, NULL);

    return rd_file_text(folder, index);
}

/* An empty place reads as zeros, after the subnet prefix on InfiniBand. */
static enum rd_gid_rank rank_at(const char *port_path, const char *index, bool is_roce)
{
    static const uint8_t zeros[sizeof(struct rd_gid)];
    g_autofree char *text = entry_text(port_path, "gids", index);
    size_t prefix = is_roce ? 0 : sizeof(zeros) / 2;
    struct rd_gid gid;

    if (!text || !rd_parse_gid(text, &gid) ||
        memcmp(gid.raw + prefix, zeros, sizeof(zeros) - prefix) == 0)
        return RD_GID_NO_RANK;
    if (!is_roce)
        return RD_GID_NATIVE;

    g_autofree char *type = entry_text(port_path, "gid_attrs/types", index);

    return rd_roce_gid_rank(gid.raw, g_strcmp0(type, "RoCE v2") == 0);
}

/* Returns a new string with the interface that the best GID belongs to, or NULL. */
static char *choose_gid(const char *port_path, json_object *port)
{
    g_autofree char *table = g_build_filename(port_path, "gids", NULL);
    g_autoptr(GPtrArray) indices = folder_names(table);
    bool is_roce = member_is(port, "protocol", "roce");
    enum rd_gid_rank best_rank = RD_GID_NO_RANK;
    const char *best = NULL;

    for (guint i = 0; i < indices->len; i++) {
        enum rd_gid_rank rank = rank_at(port_path, indices->pdata[i], is_roce);

        if (rank < best_rank) {
            best_rank = rank;
            best = indices->pdata[i];
        }
    }
    put_number(port, "gid_rank", best_rank);
    put_text(port, "gid_reason", rd_gid_rank_reason(best_rank));
    if (!best)
        return NULL;

    g_autofree char *gid = rd_file_text(table, best);

    put_number(port, "gid_index", g_ascii_strtoll(best, NULL, 10));
    put_text(port, "gid", gid);
    return entry_text(port_path, "gid_attrs/ndevs", best);
}

static uint64_t netdev_number(json_object *port, const char *file)
{
    uint64_t number = 0;

    if (member(port, "netdev")) {
        g_autofree char *folder = sysfs_path("class/net/%s", member_text(port, "netdev"));

        rd_file_number(folder, file, &number);
    }
    return number;
}

static void note_mtus(struct ibv_context *verbs, uint32_t number, json_object *port)
{
    struct ibv_port_attr attr = {0};

    put_known(port, "netdev_mtu", netdev_number(port, "mtu"));
    if (!verbs || ibv_query_port(verbs, number, &attr) != 0)
        return;
    put_known(port, "active_mtu", rd_mtu_bytes(attr.active_mtu));
    put_known(port, "max_mtu", rd_mtu_bytes(attr.max_mtu));
}

static void note_errors(const struct rd_sample *earlier, const struct rd_sample *now,
                        json_object *port)
{
    json_object *rising = json_object_new_array();
    json_object *saturated = json_object_new_array();

    for (const struct rd_reading *it = now->readings; it != now->readings + now->count; it++) {
        const struct rd_reading *before = rd_sample_find(earlier, it->name);

        if (!it->known->is_error || it->problem)
            continue;
        if (it->is_saturated)
            json_object_array_add(saturated, json_object_new_string(it->name));
        if (before && it->value > before->value) {
            json_object *rise = json_object_new_object();

            put_text(rise, "counter", it->name);
            put_known(rise, "rise", it->value - before->value);
            json_object_array_add(rising, rise);
        }
    }
    json_object_object_add(port, "rising_errors", rising);
    json_object_object_add(port, "saturated", saturated);
}

/* Drivers turn the carrier off as they load, so only its ups tell that there has been a link. */
static void note_downs(const struct rd_sample *now, json_object *port)
{
    const struct rd_reading *link_downed = rd_sample_find(now, "link_downed");
    uint64_t ups = now->is_ethernet ? netdev_number(port, "carrier_up_count") : 0;
    uint64_t downs = MAX(link_downed ? link_downed->value : 0, ups ? ups - 1 : 0);

    put_known(port, "downs", downs);
    json_object_object_add(port, "was_up", json_object_new_boolean(downs || ups));
}

json_object *port_facts(const char *device, uint32_t number, struct ibv_context *verbs,
                        const struct rd_sample *earlier)
{
    g_autofree char *device_path = sysfs_path("class/infiniband/%s", device);
    g_autofree char *path = g_strdup_printf("%s/ports/%u", device_path, number);
    json_object *port = json_object_new_object();
    struct rd_sample now;

    rd_sample_read(path, &now);
    put_text(port, "device", device);
    put_number(port, "port", number);
    put_text(port, "state", state_name(now.state));
    put_text(port, "protocol", protocol_of(device_path, path));
    put_known(port, "rate_mbps", now.state > IBV_PORT_DOWN ? now.rate_mbps : 0);
    json_object_object_add(port, "is_link_up",
                           json_object_new_boolean(now.phys_state == PHYS_STATE_LINK_UP));

    g_autofree char *netdev = choose_gid(path, port);

    if (!netdev)
        netdev = rd_netdev_of(device_path, number);
    put_text(port, "netdev", netdev);
    note_mtus(verbs, number, port);
    note_errors(earlier, &now, port);
    note_downs(&now, port);
    rd_sample_clear(&now);
    return port;
}
