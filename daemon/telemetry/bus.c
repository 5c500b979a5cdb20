/* SPDX-License-Identifier: MIT */
/* Reading the PCI bus, now and then and whenever a card comes or goes. */
#include "daemon/telemetry/bus.h"

#include "daemon/base/loop.h"
#include "daemon/base/options.h"
#include "daemon/base/settings.h"
#include "daemon/device/events.h"
#include "daemon/device/identity.h"
#include "protocol/value.h"

/* The bus seldom changes without a device's event, and has a function for every virtual one. */
#define POLLS_PER_READING 6

static struct {
    struct rd_job job;
    struct rd_host *host; /* NULL unless a reading is under way */
    struct rd_good_node *node;
    bool is_wanted_again;
} reading;

static struct rd_host *latest;
static struct event *timer;
static void (*on_change)(void);

const struct rd_host *rd_bus(void)
{
    return latest;
}

void rd_bus_listen(void (*listener)(void))
{
    on_change = listener;
}

static void read_bus(struct rd_job *job G_GNUC_UNUSED)
{
    rd_host_read_bus(reading.host, reading.node);
}

static void on_read(struct rd_job *job G_GNUC_UNUSED)
{
    uint64_t interval_ms = (uint64_t)rd_settings()->health.poll_interval_ms * POLLS_PER_READING;

    rd_value_free(rd_good_node_record(), reading.node);
    rd_value_free(rd_host_record(), latest);
    latest = g_steal_pointer(&reading.host);
    g_clear_pointer(&latest->devices.items, g_free);
    latest->devices.count = 0;
    if (!timer)
        return;
    rd_timer_start(timer, reading.is_wanted_again ? 0 : interval_ms);
    on_change();
}

/* The model tells an RDMA card from another by the chips that have devices, and needs no more. */
static void list_chips(struct rd_host *host)
{
    const GPtrArray *devices = rd_devices();

    RD_LIST_ALLOCATE(host->devices, devices->len);
    for (guint i = 0; i < devices->len; i++) {
        const struct rd_pci_function *pci = &rd_device_identity(devices->pdata[i])->pci;

        host->devices.items[i].pci.vendor_id = pci->vendor_id;
        host->devices.items[i].pci.device_id = pci->device_id;
    }
}

static void on_timer(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    reading.is_wanted_again = reading.host != NULL;
    if (reading.host)
        return;
    reading.host = rd_value_new(rd_host_record());
    list_chips(reading.host);
    reading.node = rd_value_copy(rd_good_node_record(), &rd_settings()->node);
    reading.job = (struct rd_job){.run = read_bus, .done = on_read};
    rd_job_start(&reading.job);
}

static void read_soon(void)
{
    if (timer)
        rd_timer_start(timer, 0);
}

static void start(void)
{
    if (!rd_options()->vfio_only)
        timer = rd_event_new(-1, 0, on_timer, NULL);
    read_soon();
}

static bool is_ready(void)
{
    return !timer || (latest && !reading.host);
}

static void stop(void)
{
    g_clear_pointer(&timer, event_free);
}

static void on_event(const struct rd_event *event)
{
    if ((event->type == &rd_device_added_event || event->type == &rd_device_removed_event) &&
        rd_device_identity(event->device)->role != RD_DEVICE_VIRTUAL_FUNCTION)
        read_soon();
}

RD_MODULE(bus, .start = start, .is_ready = is_ready, .reload = read_soon, .stop = stop,
          .on_event = on_event);
