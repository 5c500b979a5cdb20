/* SPDX-License-Identifier: MIT */
/* When the daemon applies sets by itself: at start, on reload, and when devices come and go. */
#include "daemon/base/loop.h"
#include "daemon/core/registry.h"
#include "daemon/declared/discarded.h"
#include "daemon/declared/folder.h"
#include "daemon/declared/journal.h"
#include "daemon/declared/pending_destroy.h"
#include "daemon/declared/queue.h"
#include "daemon/declared/records.h"
#include "daemon/device/discovery.h"
#include "daemon/device/events.h"
#include "daemon/recovery/loss.h"
#include "daemon/region/region_reconcile.h"
#include "daemon/region/replace.h"

/* After this, a device that is slow to open no longer holds up the sets on the others. */
#define TIMEOUT_US (5 * G_USEC_PER_SEC)
#define PROMPT_LOOK_MS 2
#define PATIENT_LOOK_MS 200

static struct event *gate_timer, *device_timer;
static int64_t start_time;
static bool is_gate_open;

static bool is_ready(void)
{
    return is_gate_open && rd_queue_is_empty();
}

static bool others_are_ready(void)
{
    for (const struct rd_module *const *module = rd_modules; *module; module++) {
        if ((*module)->is_ready && (*module)->is_ready != is_ready && !(*module)->is_ready())
            return false;
    }
    return true;
}

/*
 * Sets wait until regions are restored, or they would create them again, and until discarded
 * objects are destroyed, which may be in their way.
 */
static void watch_gate(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    bool is_late = g_get_monotonic_time() - start_time > TIMEOUT_US;

    is_gate_open =
        (is_late || rd_discovery_is_settled()) && others_are_ready() && !rd_discarded_destroy();
    if (is_gate_open || is_late)
        rd_queue_set_gate(is_gate_open ? RD_GATE_OPEN : RD_GATE_AJAR);
    if (!is_gate_open)
        rd_timer_start(gate_timer, is_late ? PATIENT_LOOK_MS : PROMPT_LOOK_MS);
}

static void on_devices_changed(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED,
                               void *data G_GNUC_UNUSED)
{
    if (is_gate_open)
        rd_discarded_destroy();
    rd_queue_unsettled();
}

static bool is_declared(const struct rd_object *object)
{
    return object->name && object->owner == rd_declaring_user() &&
           rd_name_is_expected(object->name, NULL);
}

static void start(void)
{
    rd_replace_protect(is_declared);
    rd_records_load();
    rd_folder_load();
    rd_journals_recover();

    g_autoptr(GPtrArray) sets = rd_sets();

    for (guint i = 0; i < sets->len; i++)
        rd_queue_reconcile(sets->pdata[i]);
    start_time = g_get_monotonic_time();
    device_timer = rd_event_new(-1, 0, on_devices_changed, NULL);
    gate_timer = rd_event_new(-1, 0, watch_gate, NULL);
    rd_timer_start(gate_timer, 0);
}

static void reload(void)
{
    rd_folder_load();
    rd_queue_unsettled();
}

static void stop(void)
{
    g_clear_pointer(&gate_timer, event_free);
    g_clear_pointer(&device_timer, event_free);
    rd_queue_stop();
    rd_discarded_stop();
    rd_pending_destroy_stop();
}

/* A device's removal is announced before its objects are lost, so the sets are retried later. */
static void on_event(const struct rd_event *event)
{
    const struct rd_event_type *type = event->type;

    if (device_timer && (type == &rd_device_added_event || type == &rd_device_removed_event ||
                         type == &rd_device_fatal_event || type == &rd_device_renamed_event ||
                         type == &rd_device_released_event || type == &rd_region_registered_event ||
                         type == &rd_losses_cleared_event))
        event_active(device_timer, EV_TIMEOUT, 0);
}

RD_MODULE(reconcile, .start = start, .is_ready = is_ready, .reload = reload, .stop = stop,
          .on_event = on_event);
