/* SPDX-License-Identifier: MIT */
/* What came, went or moved in a GID table. */
#include "daemon/device/gid_changes.h"

#include "daemon/core/kind.h"
#include "daemon/device/events.h"
#include "daemon/device/private.h"
#include "protocol/format.h"

/* An address that goes with its link may come back at another index, long afterwards. */
#define DEPARTURES_REMEMBERED 256

static GPtrArray *senders_from(const struct rd_device *device, const struct rd_gid_entry *entry)
{
    GPtrArray *senders = g_ptr_array_new();

    for (GTreeNode *node = rd_objects_after(NULL, 0); node; node = g_tree_node_next(node)) {
        struct rd_object *object = g_tree_node_value(node);

        if (object->phase == RD_LIVE && rd_object_device(object) == device &&
            object->kind->uses_gid && object->kind->uses_gid(object, entry->port, entry->index))
            g_ptr_array_add(senders, object);
    }
    return senders;
}

static char *describe_move(const struct rd_gid_entry *old, const struct rd_gid_entry *now)
{
    if (!old)
        return g_strdup_printf("is new at index %u", now->index);
    if (!now)
        return g_strdup_printf("has gone from index %u", old->index);
    if (old->index == now->index)
        return g_strdup_printf("is back at index %u", now->index);
    return g_strdup_printf("has moved from index %u to %u", old->index, now->index);
}

/* One of the two entries may be NULL. */
static void report(const struct rd_device *device, const struct rd_gid_entry *old,
                   const struct rd_gid_entry *now)
{
    const struct rd_gid_entry *entry = now ? now : old;
    bool left_its_index = old && (!now || now->index != old->index);
    g_autoptr(GPtrArray) senders = left_its_index ? senders_from(device, old) : g_ptr_array_new();
    g_autofree char *what = describe_move(old, now);
    struct rd_gid_move move = {0};

    RD_SET(&move, gid, entry->gid);
    RD_SET(&move, gid_type, entry->type);
    if (old)
        RD_SET(&move, old_index, old->index);
    if (now)
        RD_SET(&move, new_index, now->index);
    rd_event_emit(&(struct rd_event){&rd_gid_change_event, device, entry->port, .affected = senders,
                                     .details = &move},
                  "On port %u of %s, the GID %s %s.", entry->port, device->name,
                  entry->address ? entry->address : rd_format_gid(&entry->gid).text, what);
}

static void remember_departure(struct rd_device *device, const struct rd_gid_entry *entry)
{
    struct rd_gid_entry bare = {
        .port = entry->port, .index = entry->index, .gid = entry->gid, .type = entry->type};

    if (device->private->departed_gids->len == DEPARTURES_REMEMBERED)
        g_array_remove_index(device->private->departed_gids, 0);
    g_array_append_val(device->private->departed_gids, bare);
}

static void report_arrival(struct rd_device *device, const struct rd_gid_entry *entry)
{
    GArray *departed = device->private->departed_gids;
    struct rd_ports memory = {.gids = {(struct rd_gid_entry *)departed->data, departed->len}};
    const struct rd_gid_entry *old = rd_gid_like(&memory, entry);

    report(device, old, entry);
    if (old)
        g_array_remove_index(departed, old - memory.gids.items);
}

static bool stands_in(const struct rd_ports *ports, const struct rd_gid_entry *entry)
{
    const struct rd_gid_entry *same = rd_gid_like(ports, entry);

    return same && same->index == entry->index;
}

static bool report_differences(struct rd_device *device, const struct rd_ports *before)
{
    const struct rd_ports *after = device->ports;
    bool differs = false;

    RD_EACH (entry, before->gids) {
        if (stands_in(after, entry))
            continue;

        const struct rd_gid_entry *elsewhere = rd_gid_like(after, entry);

        remember_departure(device, entry);
        /* A move is reported once, as an arrival. */
        if (!elsewhere || stands_in(before, elsewhere))
            report(device, entry, NULL);
        differs = true;
    }
    RD_EACH (entry, after->gids) {
        if (stands_in(before, entry))
            continue;
        report_arrival(device, entry);
        differs = true;
    }
    return differs;
}

void rd_gid_changes_report(struct rd_device *device, const struct rd_ports *before, size_t events)
{
    GArray *ports = device->private->gid_event_ports;
    bool differs = report_differences(device, before);

    for (size_t i = 0; i < events && !differs; i++) {
        uint32_t port = g_array_index(ports, uint32_t, i);

        rd_event_emit(&(struct rd_event){&rd_gid_change_event, device, port,
                                         .details = &(struct rd_gid_move){.has_gid = false}},
                      "The GID table of port %u of %s was written, with no further change.", port,
                      device->name);
    }
    if (events)
        g_array_remove_range(ports, 0, events);
}
