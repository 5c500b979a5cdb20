/* SPDX-License-Identifier: MIT */
/*
 * Turning events and samples into each port's history.
 *
 * Events give exact times, but quick flaps lose them. Counters miss nothing, but have no times, and
 * may be read just before or just after the event that they count. So each counter has a number
 * of pending downs, which the history already holds, and only its rise beyond those is added.
 *
 * Where the physical link's downs are counted, a down may also be the driver applying a setting. It
 * is then entered with a count of 0, until a sample confirms it or removes it.
 */
#include "daemon/telemetry/health.h"

#include "daemon/base/settings.h"
#include "daemon/device/affected.h"
#include "daemon/device/identity.h"
#include "daemon/telemetry/down_processes.h"
#include "daemon/telemetry/watched.h"
#include "protocol/format.h"

#include <inttypes.h>
#include <string.h>

#define MAX_AFFECTED 16

/* How far apart an event and its count may be. The kernel holds carrier changes up to a second. */
#define LAG_US (3 * (int64_t)G_USEC_PER_SEC)

/* A counter that leaps further is faulty; this keeps the sums exact in JSON. */
#define MAX_MISSED_AT_ONCE UINT16_MAX

#define FLAPPING(X) \
    X(COUNT, count, "Its downs within the window") \
    X(U32, window_seconds, "The window", .unit = "s")
RD_RESULT(flapping, FLAPPING);

#define DEGRADATION(X) \
    X(RATE, rate_mbps, "Its rate now", .unit = "Mbit/s") \
    X(U32, lanes, "Its width now; 0 for a bond") \
    X(RATE, best_rate_mbps, "The highest rate that it has had", .unit = "Mbit/s") \
    X(U32, best_lanes, "The greatest width that it has had")
RD_RESULT(degradation, DEGRADATION);

const struct rd_event_type rd_port_flapping_event = {
    "port_flapping", "A port has gone down too often", LOG_WARNING, flapping_record};
const struct rd_event_type rd_port_degraded_event = {
    "port_degraded", "A link is slower or narrower than it has been", LOG_WARNING,
    degradation_record};

uint64_t rd_health_recent_downs(const struct rd_history *history)
{
    int64_t window = (int64_t)rd_settings()->health.flap_window_seconds * G_USEC_PER_SEC;
    int64_t now = g_get_real_time();
    uint64_t count = 0;

    RD_EACH (down, history->past.downs) {
        /* Downs that were counted over a long absence may lie far apart. */
        bool is_vague = down->has_after && (int64_t)(down->time - down->after) > window;

        if (now - (int64_t)down->time <= window && !is_vague)
            count += down->count;
    }
    return count;
}

bool rd_health_is_up(const struct rd_history *history)
{
    return history->device && history->past.is_up;
}

bool rd_health_is_flapping(const struct rd_history *history)
{
    return rd_health_recent_downs(history) >= rd_settings()->health.flap_count;
}

bool rd_health_is_degraded(const struct rd_history *history)
{
    const struct rd_port_past *past = &history->past;

    return rd_health_is_up(history) &&
           (past->rate_mbps < past->best_rate_mbps || past->lanes < past->best_lanes);
}

bool rd_health_is_of_device(const struct rd_history *history, const char *device)
{
    const struct rd_port_past *past = &history->past;
    uint64_t guid;

    if (history->device)
        return history->device == rd_device_find(device, NULL);
    return g_str_equal(past->name, device) || g_strcmp0(past->pci_address, device) == 0 ||
           (rd_parse_guid(device, &guid) && guid == past->node_guid);
}

static bool is_named_by(const struct rd_history *history, const struct rd_expected_port *expected)
{
    return history->past.port == expected->port &&
           rd_health_is_of_device(history, expected->device);
}

static bool is_in_expected_up(const struct rd_history *history)
{
    RD_EACH (expected, rd_settings()->health.expected_up) {
        if (is_named_by(history, expected))
            return true;
    }
    return false;
}

bool rd_health_is_expected_up(const struct rd_history *history)
{
    return history->past.was_up || history->is_in_expectation || is_in_expected_up(history);
}

/* Of a port that has no open device. */
static bool is_ignored(const struct rd_port_past *past)
{
    struct rd_host_device as_seen = {
        .name = past->name, .depth = RD_DEPTH_NAME, .pci.address = past->pci_address};
    const struct rd_device *device =
        rd_device_find(past->pci_address ? past->pci_address : past->name, NULL);

    return device ? rd_device_is_ignored(device) : rd_is_ignored(&rd_settings()->node, &as_seen);
}

static bool has_member_at(const struct rd_host_device *facts, const char *pci_address)
{
    RD_EACH (port, facts->ports) {
        RD_EACH (member, port->bond.members) {
            if (g_strcmp0(member->pci_address, pci_address) == 0)
                return true;
        }
    }
    return false;
}

/* When a bond forms, its second function gives up its RDMA device. */
static bool has_joined_bond(const struct rd_port_past *past)
{
    const GPtrArray *devices = rd_devices();

    if (!past->pci_address || rd_device_find(past->pci_address, NULL))
        return false;
    for (guint i = 0; i < devices->len; i++) {
        if (has_member_at(rd_device_facts(devices->pdata[i]), past->pci_address))
            return true;
    }
    return false;
}

static bool is_listed(const struct rd_history *history)
{
    const struct rd_port_past *past = &history->past;

    if (history->device)
        return rd_is_watched(history->device);
    if (past->role != RD_DEVICE_CARD)
        return is_in_expected_up(history) && !is_ignored(past);
    return !is_ignored(past) && (is_in_expected_up(history) || !has_joined_bond(past));
}

static gboolean is_match(const void *history, const void *expected)
{
    return is_named_by(history, expected);
}

GPtrArray *rd_health_ports(const struct rd_device *also)
{
    const GPtrArray *histories = rd_histories();
    GPtrArray *ports = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < histories->len; i++) {
        const struct rd_history *history = histories->pdata[i];

        if ((also && history->device == also) || is_listed(history))
            g_ptr_array_add(ports, g_memdup2(history, sizeof(*history)));
    }
    RD_EACH (expected, rd_settings()->health.expected_up) {
        struct rd_history blank = {.past = {.name = expected->device, .port = expected->port}};

        if (!g_ptr_array_find_with_equal_func(ports, expected, is_match, NULL) &&
            !is_ignored(&blank.past))
            g_ptr_array_add(ports, g_memdup2(&blank, sizeof(blank)));
    }
    return ports;
}

/* Raises port_flapping when the port begins to flap, and not again while it goes on. */
static void check_flapping(struct rd_history *history, bool was_flapping)
{
    const struct rd_device *device = history->device;
    uint32_t port = history->past.port;
    struct flapping details = {.count = rd_health_recent_downs(history),
                               .window_seconds = rd_settings()->health.flap_window_seconds};

    if (!rd_health_is_flapping(history))
        return;
    RD_SET(&history->past, last_flapping, g_get_real_time());
    if (was_flapping || !rd_is_watched(device))
        return;

    g_autoptr(GPtrArray) objects = rd_affected_objects(device, port);

    rd_event_emit(&(struct rd_event){&rd_port_flapping_event, device, port, .affected = objects,
                                     .details = &details},
                  "Port %u of %s is flapping: it has gone down %" PRIu64 " times within %u s.",
                  port, device->name, details.count, details.window_seconds);
}

static void remember_affected(const struct rd_history *history, struct rd_down *down)
{
    g_autoptr(GPtrArray) objects = rd_affected_objects(
        history->device, down->source == RD_DOWN_WITH_DEVICE ? 0 : history->past.port);

    down->affected_count = objects->len;
    down->has_affected = true;
    RD_LIST_ALLOCATE(down->affected, MIN(objects->len, MAX_AFFECTED));
    RD_EACH (entry, down->affected) {
        const struct rd_object *object = objects->pdata[entry - down->affected.items];

        entry->id = g_strdup(object->id);
        entry->uid = object->owner->uid;
        RD_SET(entry, capped, object->owner->is_capped);
    }
}

static struct rd_down *add_down(struct rd_history *history, enum rd_down_source source,
                                uint64_t count)
{
    struct rd_down *down = rd_history_add_down(history);

    RD_SET(down, time, g_get_real_time());
    RD_SET(down, count, count);
    RD_SET(down, source, source);
    if (source == RD_DOWN_BY_POLL || source == RD_DOWN_BY_COUNTER)
        RD_SET(down, after, MIN(history->past.last_seen, down->time));
    remember_affected(history, down);
    rd_down_find_processes(history, down);
    return down;
}

static void count_downs(struct rd_history *history, uint64_t count)
{
    history->past.down_count += count;
    history->past.link_downed.pending += count;
    history->past.carrier_down_count.pending += count;
    history->last_down = g_get_monotonic_time();
}

/*
 * Removes a down that a counter has just reported, as the one seen now is probably the same. If
 * it is not, the counter will be ahead again at the next sample.
 */
static bool take_back_counted_down(struct rd_history *history)
{
    RD_EACH (down, history->past.downs) {
        if (down->source != RD_DOWN_BY_COUNTER || g_get_real_time() - (int64_t)down->time > LAG_US)
            continue;
        if (--down->count == 0)
            rd_history_remove_down(history, down);
        return true;
    }
    return false;
}

static void go_down(struct rd_history *history, enum rd_down_source source)
{
    bool was_flapping = rd_health_is_flapping(history);
    bool is_counted = source != RD_DOWN_WITH_DEVICE && take_back_counted_down(history);
    bool is_confirmed =
        is_counted || source == RD_DOWN_WITH_DEVICE || !history->counts_physical_downs;

    if (is_confirmed && !is_counted)
        count_downs(history, 1);

    struct rd_down *down = add_down(history, source, is_confirmed ? 1 : 0);

    RD_SET(down, ongoing, true);
    history->past.is_up = false;
    if (is_confirmed)
        check_flapping(history, was_flapping);
}

static void come_up(struct rd_history *history, bool is_time_known)
{
    RD_EACH (down, history->past.downs) {
        if (down->ongoing && is_time_known)
            RD_SET(down, end, MAX((uint64_t)g_get_real_time(), down->time));
        down->ongoing = false;
    }
    history->past.is_up = history->past.was_up = true;
}

static void note_state(struct rd_history *history, uint32_t state, enum rd_down_source source)
{
    bool is_up = state == IBV_PORT_ACTIVE || state == IBV_PORT_ACTIVE_DEFER;
    bool was_watched = history->state != 0;

    history->state = state;
    if (is_up == history->past.is_up)
        return;
    if (is_up)
        come_up(history, was_watched);
    else
        go_down(history, source);
    rd_histories_save();
}

void rd_health_note_event(const struct rd_device *device, uint32_t port, bool is_up)
{
    struct rd_history *history = rd_history_find(device, port);

    if (!history)
        return;
    history->last_event = g_get_monotonic_time();
    note_state(history, is_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN, RD_DOWN_BY_EVENT);
}

uint32_t rd_health_port_count(const struct rd_device *device)
{
    size_t count = device->ports->ports.count;

    return device->info->role == RD_DEVICE_REPRESENTOR ? MIN(count, 1) : count;
}

void rd_health_note_rename(const struct rd_device *device)
{
    for (uint32_t port = 1; port <= rd_health_port_count(device); port++) {
        struct rd_port_past *past = &rd_history_find(device, port)->past;

        g_free(past->name);
        past->name = g_strdup(device->name);
    }
    rd_histories_save();
}

void rd_health_note_arrival(const struct rd_device *device)
{
    for (uint32_t i = 0; i < rd_health_port_count(device); i++)
        note_state(rd_history_claim(device, i + 1), device->ports->ports.items[i].attr.state,
                   RD_DOWN_BY_POLL);
    rd_health_note_rename(device);
}

void rd_health_note_departure(const struct rd_device *device)
{
    /* The link is none the worse if a function goes to a pod, or the daemon stops looking. */
    bool is_down = device->info->role == RD_DEVICE_CARD && !device->is_released &&
                   !rd_device_is_ignored(device);

    for (uint32_t port = 1; port <= rd_health_port_count(device); port++) {
        struct rd_history *history = rd_history_find(device, port);

        if (is_down)
            note_state(history, IBV_PORT_DOWN, RD_DOWN_WITH_DEVICE);
        g_clear_pointer(&history->past.counter_scope, g_free);
        history->device = NULL;
        history->counts_physical_downs = history->is_in_expectation = false;
    }
    rd_histories_save();
}

/* Stores a counter's value and returns its rise, which is 0 after a reset. */
static uint64_t take_reading(struct rd_down_counter *counter, bool is_readable, uint64_t value)
{
    uint64_t rise =
        is_readable && counter->has_value && value > counter->value ? value - counter->value : 0;

    counter->has_value = is_readable;
    counter->value = value;
    return MIN(rise, MAX_MISSED_AT_ONCE);
}

static uint64_t excess(uint64_t amount, uint64_t level)
{
    return amount > level ? amount - level : 0;
}

/* Counts can be compared with each other only within one scope. The caller frees it. */
static char *scope_of(const struct rd_netdev_sample *netdev)
{
    static char *boot_id;

    if (!boot_id)
        boot_id = rd_file_text("/proc/sys/kernel/random", "boot_id");
    return g_strdup_printf("%s %" PRIu64 "%s", boot_id ? boot_id : "", netdev->ifindex,
                           netdev->counts_physical_downs ? " physical" : "");
}

/*
 * A down is confirmed by one of the `*missed` that the counters have seen, or by lasting longer
 * than a change of settings does. One that ended before the sample without either is removed.
 * Returns how many were confirmed.
 */
static uint64_t confirm_downs(struct rd_history *history, int64_t sample_time, uint64_t *missed)
{
    uint64_t confirmed = 0;

    for (size_t i = history->past.downs.count; i-- > 0;) {
        struct rd_down *down = &history->past.downs.items[i];
        int64_t end = down->has_end ? (int64_t)down->end : sample_time;

        if (down->count > 0)
            continue;
        if (*missed > 0 || end - (int64_t)down->time > LAG_US || !history->counts_physical_downs) {
            down->count = 1;
            confirmed++;
            *missed = excess(*missed, 1);
        } else if (!down->ongoing && (int64_t)down->time <= sample_time) {
            rd_history_remove_down(history, down);
        }
    }
    return confirmed;
}

/* Returns whether the record changed. */
static bool count_missed_downs(struct rd_history *history, const struct rd_sample *sample,
                               const struct rd_netdev_sample *interface)
{
    struct rd_port_past *past = &history->past;
    struct rd_down_counter *link = &past->link_downed, *netdev = &past->carrier_down_count;
    const struct rd_reading *downed = rd_sample_find(sample, "link_downed");
    g_autofree char *scope = scope_of(interface);
    bool is_new_scope = g_strcmp0(past->counter_scope, scope) != 0;
    bool was_flapping = rd_health_is_flapping(history);
    size_t entries = past->downs.count;

    if (is_new_scope) {
        g_free(past->counter_scope);
        past->counter_scope = g_steal_pointer(&scope);
        *link = *netdev = (struct rd_down_counter){0};
    }

    uint64_t link_rise = take_reading(link, downed != NULL, downed ? downed->value : 0);
    uint64_t netdev_rise = take_reading(netdev, interface->has_down_count, interface->down_count);
    uint64_t missed = MAX(excess(link_rise, link->pending), excess(netdev_rise, netdev->pending));
    uint64_t confirmed = confirm_downs(history, sample->time, &missed);

    if (missed)
        add_down(history, RD_DOWN_BY_COUNTER, missed);
    if (confirmed || missed) {
        count_downs(history, confirmed + missed);
        check_flapping(history, was_flapping);
    }

    /* A counter can miss a down, and one that stayed pending would hide a later one. */
    bool is_settled = sample->monotonic_time - history->last_down > LAG_US;

    link->pending = is_settled ? 0 : link->pending - link_rise;
    netdev->pending = is_settled ? 0 : netdev->pending - netdev_rise;
    return is_new_scope || link_rise || netdev_rise || confirmed || past->downs.count != entries;
}

static char *format_link(uint32_t mbps, uint32_t lanes)
{
    return lanes ? g_strdup_printf("%g Gbit/s (%uX)", mbps / 1000.0, lanes)
                 : g_strdup_printf("%g Gbit/s", mbps / 1000.0);
}

static void report_degradation(const struct rd_history *history)
{
    const struct rd_port_past *past = &history->past;
    struct degradation details = {.rate_mbps = past->rate_mbps,
                                  .lanes = past->lanes,
                                  .best_rate_mbps = past->best_rate_mbps,
                                  .best_lanes = past->best_lanes};
    g_autoptr(GPtrArray) objects = rd_affected_objects(history->device, past->port);
    g_autofree char *now = format_link(past->rate_mbps, past->lanes);
    g_autofree char *best = format_link(past->best_rate_mbps, past->best_lanes);

    rd_event_emit(&(struct rd_event){&rd_port_degraded_event, history->device, past->port,
                                     .affected = objects, .details = &details},
                  "Port %u of %s runs at %s, but has run at %s.", past->port, past->name, now,
                  best);
}

/* Returns whether the record changed. */
static bool note_rate(struct rd_history *history, const struct rd_netdev_sample *sample)
{
    struct rd_port_past *past = &history->past;
    struct rd_down *last = past->downs.count ? &past->downs.items[past->downs.count - 1] : NULL;
    bool has_come_back = last && !last->has_rate_mbps;
    /* Only a bond has no width, and its rate cannot be compared with a single link's. */
    bool is_comparable = (sample->lanes == 0) == (past->best_lanes == 0);
    bool has_dropped =
        is_comparable && (sample->rate_mbps < past->rate_mbps || sample->lanes < past->lanes);
    bool differs = sample->rate_mbps != past->rate_mbps || sample->lanes != past->lanes;

    if (has_come_back) {
        RD_SET(last, rate_mbps, sample->rate_mbps);
        last->lanes = sample->lanes;
        last->has_lanes = sample->lanes != 0;
    }
    if (!is_comparable)
        past->best_rate_mbps = past->best_lanes = 0;
    past->rate_mbps = sample->rate_mbps;
    past->lanes = sample->lanes;
    past->best_rate_mbps = MAX(past->best_rate_mbps, past->rate_mbps);
    past->best_lanes = MAX(past->best_lanes, past->lanes);
    if (has_dropped && rd_is_watched(history->device))
        report_degradation(history);
    return has_come_back || differs;
}

void rd_health_note_sample(const struct rd_device *device, uint32_t port,
                           const struct rd_sample *sample, const struct rd_netdev_sample *netdev)
{
    struct rd_history *history = rd_history_find(device, port);
    bool is_current = sample->monotonic_time > history->last_event;

    /* The files have gone, or moved under a rename. */
    if (!sample->state)
        return;
    history->counts_physical_downs = netdev->counts_physical_downs;
    if (is_current)
        note_state(history, sample->state, RD_DOWN_BY_POLL);

    bool has_changed = count_missed_downs(history, sample, netdev);

    if (is_current && history->past.is_up && netdev->rate_mbps)
        has_changed = note_rate(history, netdev) || has_changed;
    history->past.last_seen = sample->time;
    if (has_changed)
        rd_histories_save();
}
