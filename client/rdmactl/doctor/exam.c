/* SPDX-License-Identifier: MIT */
/* Which devices and ports the doctor examines. */
#include "client/rdmactl/doctor/exam.h"

#include "client/rdmactl/doctor/wanted.h"
#include "client/rdmactl/output/format.h"
#include "common/host/choice.h"
#include "common/host/pci.h"
#include "common/host/uplink.h"

const struct device_reading *reading_of(const struct facts *facts, const char *device)
{
    RD_EACH (reading, facts->readings)
        if (g_str_equal(reading->name, device))
            return reading;
    return NULL;
}

static const struct port_reading *port_reading_of(const struct device_reading *device,
                                                  uint32_t number)
{
    static const struct port_reading empty;

    for (size_t i = 0; device && i < device->ports.count; i++)
        if (device->ports.items[i].number == number)
            return &device->ports.items[i];
    return &empty;
}

static const struct port_history *history_of(const struct facts *facts, const char *device,
                                             uint32_t number)
{
    RD_EACH (history, facts->daemon.ports)
        if (history->port == number && !history->is_missing && g_str_equal(history->device, device))
            return history;
    return NULL;
}

static bool is_in_expected_up(const struct facts *facts, const struct rd_host_device *device,
                              const struct rd_host_port *port)
{
    RD_EACH (named, facts->settings.expected_up)
        if (names_port(named, device, port))
            return true;
    return false;
}

static void add_port(struct exam *exam, const struct rd_host_device *device,
                     const struct rd_host_port *port)
{
    const struct facts *facts = exam->facts;
    const struct named_port *wanted = find_wanted(facts, device, port);

    if ((facts->wanted.count && !wanted) ||
        (device->role == RD_DEVICE_REPRESENTOR && port->state == RD_LINK_UNKNOWN))
        return;

    struct exam_port it = {
        .device = device,
        .port = port,
        .reading = port_reading_of(reading_of(facts, device->name), port->number),
        .history = history_of(facts, device->name, port->number),
        .gid = rd_choose_host_gid(
            port, wanted && rd_port_has_interface(port, wanted->device) ? wanted->device : NULL),
        .gpu = rd_gpu_on_switch(&facts->host, &device->pci),
        .is_named = wanted || is_in_expected_up(facts, device, port),
    };

    it.is_named_by_upper = wanted && it.gid && g_strcmp0(it.gid->netdev, wanted->device) == 0 &&
                           g_strcmp0(port->netdev, wanted->device) != 0;
    g_array_append_val(exam->ports, it);
}

bool has_address_here(const struct rd_host_port *port)
{
    const struct rd_host_gid *gid = rd_choose_host_gid(port, NULL);

    return gid && !gid->is_foreign && rd_host_gid_rank(port, gid) <= RD_GID_ROUTABLE_IPV6;
}

/* Most virtual functions of a host wait for a pod, or have left for one. */
static bool is_in_service(const struct rd_host_device *device)
{
    RD_EACH (port, device->ports)
        if (device->opened == RD_OPEN_OK && rd_port_is_active(port) && has_address_here(port))
            return true;
    return false;
}

/* A pod, whose own function should have an address, does not see the uplink's interface. */
bool is_for_pods(const struct rd_host *host, const struct rd_host_device *device)
{
    if (!device->pci.address || device->is_ignored || device->depth < RD_DEPTH_LINKS)
        return false;
    RD_EACH (port, device->ports)
        if (has_address_here(port))
            return false;

    const struct rd_host_port *uplink = rd_uplink_of(host, device);

    return uplink && uplink->interfaces.count;
}

static void choose_devices(struct exam *exam)
{
    const struct facts *facts = exam->facts;
    enum rd_device_role role = rd_host_job_role(&facts->host);
    bool has_choice = false;

    RD_EACH (device, facts->host.devices)
        has_choice |= role != RD_DEVICE_CARD && device->role == role && is_in_service(device);
    RD_EACH (device, facts->host.devices) {
        bool is_chosen =
            facts->wanted.count
                ? find_wanted(facts, device, NULL) != NULL
                : is_in_expected_up(facts, device, NULL) ||
                      (device->role == role &&
                       (has_choice ? is_in_service(device) : !is_for_pods(&facts->host, device)));

        if (is_chosen && !device->is_ignored)
            g_ptr_array_add(exam->devices, device);
    }
}

static void clear_port(void *port)
{
    g_free(((struct exam_port *)port)->left_out);
}

void exam_begin(struct exam *exam, json_object *ignored, json_object *failing)
{
    exam->devices = g_ptr_array_new();
    exam->ports = g_array_new(FALSE, FALSE, sizeof(struct exam_port));
    exam->environment = json_object_new_object();
    g_array_set_clear_func(exam->ports, clear_port);
    findings_init(&exam->findings, ignored, failing);
    choose_devices(exam);
    for (guint i = 0; i < exam->devices->len; i++) {
        const struct rd_host_device *device = exam->devices->pdata[i];

        for (size_t n = 0; device->depth >= RD_DEPTH_LINKS && n < device->ports.count; n++)
            add_port(exam, device, &device->ports.items[n]);
    }
}

void exam_clear(struct exam *exam)
{
    g_ptr_array_unref(exam->devices);
    g_array_unref(exam->ports);
    json_object_put(exam->environment);
    findings_clear(&exam->findings);
}

bool is_usable(const struct exam *exam, const struct exam_port *it)
{
    return is_for_jobs(it->device) && rd_port_is_connected(it->port) &&
           !findings_rule_out(&exam->findings, subject_of(it));
}

const char *netdev_of(const struct exam_port *it)
{
    return it->gid && it->gid->netdev ? it->gid->netdev : it->port->netdev;
}

uint32_t netdev_mtu_of(const struct exam_port *it)
{
    const struct rd_host_netdev *interface = rd_port_interface(it->port, netdev_of(it));

    return interface ? interface->mtu : 0;
}

const char *interface_word(const char *name)
{
    return name ? shell_word(name) : "INTERFACE";
}
