/* SPDX-License-Identifier: MIT */
/* Opens devices as a job would, and watches their counters. */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <string.h>
#include <unistd.h>

#include "client/rdmactl/doctor/ethtool.h"
#include "client/rdmactl/doctor/network.h"
#include "client/rdmactl/doctor/readers.h"
#include "common/host/sample.h"
#include "common/host/sysfs.h"
#include "protocol/format.h"

/* A port from the start of the watch to its end. */
struct watch {
    const char *driver; /* may be NULL */
    struct rd_host_port *port;
    struct port_reading *reading;
    char *path;
    struct rd_sample earlier;
    struct pause_counts *pauses; /* one for each of the reading's links */
};

/* libibverbs leaves a device out of its list for a missing node as for a missing provider. */
static enum rd_open_result try_node(struct device_reading *reading)
{
    if (!reading->node)
        return RD_OPEN_NO_NODE;

    int fd = open(reading->node, O_RDWR | O_CLOEXEC);

    if (fd >= 0) {
        close(fd);
        return RD_OPEN_OK;
    }
    reading->error_number = errno;
    if (errno == ENOENT)
        return RD_OPEN_NO_NODE;
    return errno == EACCES || errno == EPERM ? RD_OPEN_DENIED : RD_OPEN_FAILED;
}

/* As NCCL finds out: a driver that has the verb gets as far as the bad descriptor. */
static enum rd_answer try_dmabuf(struct ibv_context *verbs)
{
    struct ibv_pd *pd = ibv_alloc_pd(verbs);

    if (!pd)
        return RD_UNKNOWN;
    ibv_reg_dmabuf_mr(pd, 0, 0, 0, -1, 0);

    bool is_absent = errno == EOPNOTSUPP || errno == EPROTONOSUPPORT;

    ibv_dealloc_pd(pd);
    return is_absent ? RD_NO : RD_YES;
}

static void query_mtus(struct ibv_context *verbs, struct rd_host_device *device)
{
    RD_EACH (port, device->ports) {
        struct ibv_port_attr attr = {0};

        if (port->number > UINT8_MAX || ibv_query_port(verbs, port->number, &attr) != 0)
            continue;
        port->active_mtu = rd_mtu_bytes(attr.active_mtu);
        port->max_mtu = rd_mtu_bytes(attr.max_mtu);
    }
}

static enum rd_open_result try_verbs(const struct attempt *attempt, struct ibv_device **list,
                                     bool asks_dmabuf)
{
    while (*list && strcmp(ibv_get_device_name(*list), attempt->device->name) != 0)
        list++;
    if (!*list)
        return RD_OPEN_NO_PROVIDER;

    struct ibv_context *verbs = ibv_open_device(*list);

    if (!verbs) {
        attempt->reading->error_number = errno;
        return RD_OPEN_FAILED;
    }
    query_mtus(verbs, attempt->device);
    if (asks_dmabuf)
        attempt->reading->takes_dmabuf = try_dmabuf(verbs);
    ibv_close_device(verbs);
    return RD_OPEN_OK;
}

static void open_devices(const struct verbs_list *list, const struct attempt *attempts,
                         size_t count, bool asks_dmabuf)
{
    for (const struct attempt *it = attempts; it != attempts + count; it++) {
        it->device->opened = try_node(it->reading);
        if (it->device->opened != RD_OPEN_OK)
            continue;
        if (!list->devices)
            it->reading->error_number = list->error_number;
        it->device->opened =
            list->devices ? try_verbs(it, list->devices, asks_dmabuf) : list->failure;
    }
}

static void note_errors(const struct watch *watch, const struct rd_sample *now)
{
    for (const struct rd_reading *it = now->readings; it != now->readings + now->count; it++) {
        const struct rd_reading *before = rd_sample_find(&watch->earlier, it->name);

        if (!it->known->is_error || it->problem)
            continue;
        if (it->is_saturated)
            *RD_LIST_APPEND(watch->reading->saturated) = g_strdup(it->name);
        if (before && it->value > before->value)
            *RD_LIST_APPEND(watch->reading->rises) = (struct counter_rise){
                .counter = g_strdup(it->name), .rise = it->value - before->value};
    }
}

/*
 * Drivers turn the carrier off as they load, so only its ups tell that there has been a link. mlx5
 * also does so when its rings or its trust mode change, so only its count of real downs will do.
 */
static void note_downs(const struct watch *watch, const struct rd_sample *now,
                       const struct pause_counts *counts)
{
    const struct rd_reading *link_downed = rd_sample_find(now, "link_downed");
    const struct rd_host_netdev *own = rd_port_interface(watch->port, watch->port->netdev);
    uint64_t ups = own && now->is_ethernet ? own->carrier_ups : 0;
    bool is_mlx5 = watch->driver && g_str_has_prefix(watch->driver, "mlx5_core");
    uint64_t downs = counts->has_link_downs || is_mlx5 ? counts->link_downs : MAX(ups, 1) - 1;

    watch->reading->downs = MIN(MAX(link_downed ? link_downed->value : 0, downs), UINT32_MAX);
    watch->port->was_up = watch->reading->downs || ups;
}

static void start_watch(struct watch *watch, bool has_time)
{
    watch->pauses = g_new0(struct pause_counts, watch->reading->links.count);
    if (!has_time)
        return;
    rd_sample_read(watch->path, &watch->earlier);
    for (size_t i = 0; i < watch->reading->links.count; i++)
        ethtool_read_counts(watch->reading->links.items[i].netdev, &watch->pauses[i]);
}

static void end_watch(struct watch *watch)
{
    struct pause_counts own = {0};
    struct rd_sample now;

    for (size_t i = 0; i < watch->reading->links.count; i++) {
        struct link_qos *link = &watch->reading->links.items[i];
        struct pause_counts counts = {0};

        ethtool_read_counts(link->netdev, &counts);
        note_pauses(&watch->pauses[i], &counts, link);
        if (g_strcmp0(link->netdev, watch->port->netdev) == 0)
            own = counts;
    }
    rd_sample_read(watch->path, &now);
    note_errors(watch, &now);
    note_downs(watch, &now, &own);
    rd_sample_clear(&now);
    rd_sample_clear(&watch->earlier);
    g_free(watch->pauses);
    g_free(watch->path);
}

static void add_watches(const struct attempt *attempt, GArray *watches)
{
    RD_LIST_ALLOCATE(attempt->reading->ports, attempt->device->ports.count);

    struct port_reading *reading = attempt->reading->ports.items;

    RD_EACH (port, attempt->device->ports) {
        struct watch watch = {
            .driver = attempt->device->pci.driver, .port = port, .reading = reading++};

        watch.reading->number = watch.port->number;
        watch.path = rd_sysfs_path("class/infiniband/%s/ports/%u", attempt->device->name,
                                   watch.port->number);
        if (watch.port->protocol == RD_PROTOCOL_ROCE)
            read_network(attempt->device, watch.port, watch.reading);
        g_array_append_val(watches, watch);
    }
}

void try_devices(const struct verbs_list *list, const struct attempt *attempts, size_t count,
                 double watch_seconds, bool asks_dmabuf)
{
    g_autoptr(GArray) watches = g_array_new(FALSE, FALSE, sizeof(struct watch));

    open_devices(list, attempts, count, asks_dmabuf);
    for (size_t i = 0; i < count; i++)
        add_watches(&attempts[i], watches);
    for (guint i = 0; i < watches->len; i++)
        start_watch(&g_array_index(watches, struct watch, i), watch_seconds > 0);
    g_usleep((gulong)(watch_seconds * G_USEC_PER_SEC));
    for (guint i = 0; i < watches->len; i++)
        end_watch(&g_array_index(watches, struct watch, i));
}
