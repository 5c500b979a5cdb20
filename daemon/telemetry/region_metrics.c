/* SPDX-License-Identifier: MIT */
/* Sums over what region.get shows, which the loop may read without a region's lock. */
#include "daemon/telemetry/region_metrics.h"

#include "daemon/region/region.h"

/* clang-format off */
static const struct rd_metric
    regions = {"regions", "gauge", "Regions"},
    bytes = {"region_bytes", "gauge", "The size of all regions"},
    attachers = {"region_attachers", "gauge", "Attachments to regions"},
    evicted = {"region_attachers_evicted", "gauge", "Attachments that were detached, and whose process has yet to let go"},
    untracked = {"region_attachers_untracked", "gauge", "Attachments that were found not to mark what they hold"},
    lost = {"region_registrations_lost", "gauge", "Regions that are not registered on the device now"},
    orphans = {"region_orphans", "gauge", "Objects that no attacher is known to hold, and that wait to be destroyed"},
    leftovers = {"region_leftovers", "gauge", "Objects of past attachers that could not be destroyed"};
/* clang-format on */

struct device_sums {
    uint64_t lost, orphans, leftovers;
};

struct sums {
    uint64_t regions, bytes, attachers, evicted, untracked;
    GHashTable *devices; /* name -> device_sums */
};

static void add_device(struct sums *sums, const struct rd_region_device *entry, bool has_context)
{
    struct device_sums *device = g_hash_table_lookup(sums->devices, entry->device);

    if (!device) {
        device = g_new0(struct device_sums, 1);
        g_hash_table_insert(sums->devices, entry->device, device);
    }
    device->lost += entry->lost;
    /* A companion shows its primary's. */
    if (!has_context)
        return;
    device->orphans += entry->orphans;
    device->leftovers += entry->leftovers;
}

static void add_region(struct sums *sums, const struct rd_object *object)
{
    const struct rd_region_state *state = RD_SHOWN_STATE_OF(object, rd_region_state);

    sums->regions++;
    sums->bytes += state->size;
    sums->attachers += state->attachers.count;
    RD_EACH (attacher, state->attachers) {
        sums->evicted += attacher->has_evicted;
        sums->untracked += attacher->has_untracked;
    }
    RD_EACH (entry, state->devices)
        add_device(sums, entry, !rd_region_is_companion(RD_EXTRA_OF(object, rd_region)));
}

static void expose_device(void *name, void *data, void *out)
{
    const struct device_sums *device = data;
    const char *const *labels = RD_LABELS("device", name);

    rd_expose(out, &lost, labels, device->lost);
    rd_expose(out, &orphans, labels, device->orphans);
    rd_expose(out, &leftovers, labels, device->leftovers);
}

void rd_region_metrics_expose(struct rd_exposition *out)
{
    g_autoptr(GHashTable) devices = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    struct sums sums = {.devices = devices};

    for (GTreeNode *node = rd_objects_after(&rd_region_kind, 0); node;
         node = g_tree_node_next(node)) {
        const struct rd_object *object = g_tree_node_value(node);

        if (object->phase == RD_LIVE)
            add_region(&sums, object);
    }
    rd_expose(out, &regions, NULL, sums.regions);
    rd_expose(out, &bytes, NULL, sums.bytes);
    rd_expose(out, &attachers, NULL, sums.attachers);
    rd_expose(out, &evicted, NULL, sums.evicted);
    rd_expose(out, &untracked, NULL, sums.untracked);
    g_hash_table_foreach(devices, expose_device, out);
}
