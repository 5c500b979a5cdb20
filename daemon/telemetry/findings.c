/* SPDX-License-Identifier: MIT */
/* Has the host model judge the latest readings, and raises an event when its findings change. */
#include "daemon/telemetry/findings.h"

#include "common/host/judge.h"
#include "common/host/uplink.h"
#include "daemon/base/settings.h"
#include "daemon/device/discovery.h"
#include "daemon/device/identity.h"
#include "daemon/telemetry/bus.h"
#include "daemon/telemetry/health.h"
#include "daemon/telemetry/sampler.h"
#include "daemon/telemetry/watched.h"
#include "protocol/format.h"
#include "protocol/value.h"

const struct rd_name rd_finding_ids[] = {
    {"too_few_ports", RD_TOO_FEW_PORTS},
    {"port_down", RD_PORT_DOWN},
    {"rate_too_low", RD_RATE_TOO_LOW},
    {"mtu_too_low", RD_MTU_TOO_LOW},
    {"address_missing", RD_ADDRESS_MISSING},
    {"peer_down", RD_PEER_DOWN},
    {"peer_slower", RD_PEER_SLOWER},
    {"peer_pcie_slower", RD_PEER_PCIE_SLOWER},
    {"firmware_differs", RD_FIRMWARE_DIFFERS},
    {"bond_member_down", RD_BOND_MEMBER_DOWN},
    {"card_without_device", RD_CARD_WITHOUT_DEVICE},
    {0},
};

/* By enum rd_verdict_kind. An unknown fact is no finding. */
static const enum rd_finding_id ids[] = {
    [RD_VERDICT_TOO_FEW] = RD_TOO_FEW_PORTS,          [RD_VERDICT_DOWN] = RD_PORT_DOWN,
    [RD_VERDICT_WRONG_RATE] = RD_RATE_TOO_LOW,        [RD_VERDICT_MTU_TOO_SMALL] = RD_MTU_TOO_LOW,
    [RD_VERDICT_NOT_ROUTABLE] = RD_ADDRESS_MISSING,   [RD_VERDICT_PEER_DOWN] = RD_PEER_DOWN,
    [RD_VERDICT_PEER_SLOWER] = RD_PEER_SLOWER,        [RD_VERDICT_PEER_PCIE] = RD_PEER_PCIE_SLOWER,
    [RD_VERDICT_PEER_FIRMWARE] = RD_FIRMWARE_DIFFERS,
};

#define CHANGE(X) X(ENUM(rd_finding_ids), finding, "Its id")
RD_RESULT(finding_change, CHANGE);

static const struct rd_event_type raised_event = {
    "finding_raised", "The host falls short of \"expect\", or a card of those like it", LOG_WARNING,
    finding_change_record};
static const struct rd_event_type cleared_event = {"finding_cleared", "A finding no longer holds",
                                                   LOG_NOTICE, finding_change_record};

static struct rd_findings current, announced;

static void clear(struct rd_findings *findings)
{
    RD_EACH (finding, findings->list)
        rd_value_clear(rd_finding_record(), finding);
    g_free(findings->list.items);
    g_clear_pointer(&findings->tallies, g_array_unref);
    *findings = (struct rd_findings){0};
}

/* Takes over `cause`. */
static void add(struct rd_findings *findings, enum rd_finding_id id, const char *device,
                uint32_t port, char *cause)
{
    *RD_LIST_APPEND(findings->list) = (struct rd_finding){
        .id = id, .device = g_strdup(device), .port = port, .has_port = port != 0, .cause = cause};
}

/* Adds what sysfs does not tell. An event may also be newer than the reading. */
static void complete_port(const struct rd_device *device, struct rd_host_port *port)
{
    struct rd_history *history = rd_history_find(device, port->number);

    if (!history)
        return;

    const struct ibv_port_attr *attr = &device->ports->ports.items[port->number - 1].attr;

    history->is_in_expectation = false;
    port->was_up = rd_health_is_expected_up(history);
    if (history->state)
        port->state = history->state;
    port->active_mtu = attr->active_mtu ? rd_mtu_bytes(attr->active_mtu) : 0;
}

/* It borrows from the device. One that is not being read is in the host, but takes no part. */
static struct rd_host_device facts_of(const struct rd_device *device)
{
    const struct rd_sampled_device *sampled = rd_sampled(device);
    struct rd_host_device facts = *rd_device_identity(device);

    if (sampled && sampled->is_stalled) {
        facts.opened = RD_OPEN_STALLED;
    } else if (sampled && rd_is_watched(device)) {
        facts = *rd_device_facts(device);
        RD_EACH (port, facts.ports)
            complete_port(device, port);
    } else if (sampled && rd_has_watched_uplink(device)) {
        facts = *rd_device_facts(device);
    }
    facts.name = (char *)device->name;
    return facts;
}

static bool has_device(const struct rd_host *host, const struct rd_pci_function *card)
{
    RD_EACH (device, host->devices) {
        if (g_strcmp0(device->pci.address, card->address) == 0)
            return true;
    }
    return false;
}

/* The caller frees the arrays of devices and of idle cards, and nothing in them. */
static void borrow_host(struct rd_host *host)
{
    const GPtrArray *devices = rd_devices();

    RD_LIST_ALLOCATE(host->devices, devices->len);
    host->devices.count = 0;
    for (guint i = 0; i < devices->len; i++) {
        if (rd_device_has(devices->pdata[i], &rd_kernel_verbs))
            host->devices.items[host->devices.count++] = facts_of(devices->pdata[i]);
    }
    if (!rd_bus())
        return;
    host->gpus = rd_bus()->gpus;
    RD_EACH (card, rd_bus()->idle_cards) {
        if (!has_device(host, card))
            *RD_LIST_APPEND(host->idle_cards) = *card;
    }
}

static bool lacks_gid(const struct rd_host_device *device G_GNUC_UNUSED,
                      const struct rd_host_port *port, const void *data G_GNUC_UNUSED)
{
    return port->protocol == RD_PROTOCOL_ROCE && port->gids.count == 0;
}

static void check_bond(const struct rd_host_device *device, const struct rd_host_port *port,
                       struct rd_findings *findings)
{
    g_autoptr(GString) down = g_string_new(NULL);

    RD_EACH (member, port->bond.members) {
        if (member->is_up == RD_NO)
            g_string_append_printf(down, "%s%s", down->len ? ", " : "", member->name);
    }
    if (down->len && rd_port_is_active(port))
        add(findings, RD_BOND_MEMBER_DOWN, device->name, port->number,
            g_strdup_printf("Its bond %s has lost %s, and carries %g Gbit/s.", port->bond.name,
                            down->str, rd_port_rate(port) / 1e3));
}

/* The functions behind a dead uplink stay active, so nothing else would show it. */
static void check_uplink(const struct rd_host *host, const struct rd_host_device *device,
                         struct rd_findings *findings)
{
    const struct rd_host_port *uplink = rd_host_find_port(device, device->uplink);
    size_t cut_off = 0;

    RD_EACH (function, host->devices) {
        cut_off += uplink && function->ports.count && function->ports.items->is_cut_off &&
                   rd_uplink_of(host, function) == uplink;
    }
    if (cut_off)
        add(findings, RD_PORT_DOWN, device->name, uplink->number,
            g_strdup_printf("It is the uplink, and is down. That cuts off %zu function%s in use.",
                            cut_off, rd_plural(cut_off)));
}

/* A card with a driver may be meant for Ethernet alone, unless its like has an RDMA device. */
static void check_idle_card(const struct rd_host *host, const struct rd_pci_function *card,
                            struct rd_findings *findings)
{
    bool should_have_device = !card->driver;

    RD_EACH (device, host->devices) {
        should_have_device |=
            device->pci.vendor_id == card->vendor_id && device->pci.device_id == card->device_id;
    }
    if (should_have_device)
        add(findings, RD_CARD_WITHOUT_DEVICE, card->address, 0,
            g_strdup_printf("It is on the PCI bus with %s%s, and has no RDMA device.",
                            card->driver ? "the driver " : "no driver",
                            card->driver ? card->driver : ""));
}

static void mark_histories(const struct rd_judgement *judgement)
{
    RD_EACH_OF (rd_judged_port, it, judgement->ports) {
        struct rd_history *history =
            it->expectation < 0
                ? NULL
                : rd_history_find(rd_device_find(it->device->name, NULL), it->port->number);

        if (history)
            history->is_in_expectation = true;
    }
}

static void take_verdict(const struct rd_verdict *verdict, struct rd_findings *findings)
{
    /* A port that is expected up is simply down, whatever its peers do. */
    if (verdict->kind == RD_VERDICT_UNKNOWN ||
        (verdict->kind == RD_VERDICT_PEER_DOWN && verdict->port->was_up))
        return;
    add(findings, ids[verdict->kind], verdict->device ? verdict->device->name : NULL,
        verdict->port ? verdict->port->number : 0, g_strdup(verdict->cause));
}

static void judge(struct rd_findings *findings)
{
    struct rd_judgement judgement;
    struct rd_host host = {0};

    borrow_host(&host);
    rd_host_follow_uplinks(&host);
    rd_host_judge(&host, &rd_settings()->node, lacks_gid, NULL, &judgement);
    mark_histories(&judgement);
    RD_EACH_OF (rd_verdict, verdict, judgement.verdicts)
        take_verdict(verdict, findings);
    RD_EACH (device, host.devices) {
        RD_EACH (port, device->ports)
            check_bond(device, port, findings);
        check_uplink(&host, device, findings);
    }
    RD_EACH (card, host.idle_cards)
        check_idle_card(&host, card, findings);
    findings->tallies = g_array_ref(judgement.tallies);
    rd_judgement_clear(&judgement);
    g_free(host.devices.items);
    g_free(host.idle_cards.items);
}

const struct rd_findings *rd_findings_update(void)
{
    clear(&current);
    judge(&current);
    return &current;
}

bool rd_finding_concerns(const struct rd_finding *finding, const char *device, uint32_t port)
{
    return g_strcmp0(finding->device, device) == 0 && (!finding->has_port || finding->port == port);
}

static bool is_among(const struct rd_finding *finding, const struct rd_findings *findings)
{
    RD_EACH (other, findings->list) {
        if (other->id == finding->id && other->port == finding->port &&
            g_strcmp0(other->device, finding->device) == 0)
            return true;
    }
    return false;
}

static void emit(const struct rd_event_type *type, const struct rd_finding *finding)
{
    struct finding_change details = {.finding = finding->id};
    const struct rd_device *device = finding->device ? rd_device_find(finding->device, NULL) : NULL;
    struct rd_event event = {type, device, finding->port, .details = &details};
    g_autofree char *subject =
        finding->port ? g_strdup_printf("Port %u of %s", finding->port, finding->device)
                      : g_strdup(finding->device ? finding->device : "This host");

    if (type == &raised_event)
        rd_event_emit(&event, "%s: %s", subject, finding->cause);
    else
        rd_event_emit(&event, "%s: The finding %s no longer holds.", subject,
                      rd_name_of(rd_finding_ids, finding->id));
}

/* Until every device has been tried and read once, the host would seem to lack some. */
static void announce(void)
{
    struct rd_findings now = {0};

    if (!rd_discovery_is_settled() || !rd_sampler_has_read_all())
        return;
    judge(&now);
    RD_EACH (finding, announced.list) {
        if (!is_among(finding, &now))
            emit(&cleared_event, finding);
    }
    RD_EACH (finding, now.list) {
        if (!is_among(finding, &announced))
            emit(&raised_event, finding);
    }
    clear(&announced);
    announced = now;
}

static void start(void)
{
    rd_sampler_listen(announce);
    rd_bus_listen(announce);
}

static const struct rd_event_type *const events[] = {&raised_event, &cleared_event, NULL};

RD_MODULE(findings, .events = events, .start = start);
