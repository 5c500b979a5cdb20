/* SPDX-License-Identifier: MIT */
/*
 * Reconciling a region: one task that closes the contexts of devices that went, imports or
 * registers on those that came, and cleans up after attachers that have gone and guests who are no
 * longer allowed.
 */
#include "daemon/region/region_reconcile.h"

#include "daemon/base/fd_store.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/thread.h"
#include "daemon/device/device.h"
#include "daemon/device/events.h"
#include "daemon/region/attachment.h"
#include "daemon/region/guest_objects.h"
#include "daemon/region/pages.h"
#include "daemon/region/record.h"
#include "daemon/region/region_object_record.h"

#define FIRST_RETRY_MS 500
#define MAX_DOUBLINGS 9
#define FIRST_REAP_RETRY_MS 10
#define MAX_REAP_DOUBLINGS 12

#define REGION_KEYS(X) \
    X(U32, lkey, "Key for local access", .hex = true) \
    X(U32, rkey, "Key for remote access", .hex = true)
RD_RESULT(region_keys, REGION_KEYS);

const struct rd_event_type rd_region_registered_event = {
    "region_registered", "A region is registered on a device again, maybe with new keys", LOG_INFO,
    region_keys_record};
static const struct rd_event_type unregistered_event = {
    "region_unregistered", "A region lost its registration on a device, and keeps its bytes",
    LOG_WARNING, NULL};
static const struct rd_event_type leftovers_event = {
    "region_leftovers", "Objects of a region's past attachers cannot be destroyed", LOG_WARNING,
    NULL};

struct reconcile {
    struct rd_task task;
    struct rd_region *region; /* a primary, with a reference to its object */
    bool applies;
    struct rd_memory mapping;
};

static size_t under_way;
static atomic_bool is_stopping;

static void place(struct rd_registration *registration)
{
    const struct rd_registration *primary = registration->primary;

    if (registration->context)
        return;
    if (primary != registration)
        return rd_registration_place(registration,
                                     primary->context ? primary->context->device : NULL);
    rd_registration_place(registration, rd_registration_find_device(registration));
    if (registration->context && registration->inherited_fd >= 0)
        rd_region_objects_plan(registration);
}

static void prepare(struct rd_task *task)
{
    struct reconcile *reconcile = (struct reconcile *)task;
    struct rd_region *region = reconcile->region;

    region->awaits_reconcile = false;
    reconcile->applies = region->object->phase == RD_LIVE;
    if (!reconcile->applies || is_stopping)
        return;
    if (region->has_new_allow)
        rd_guest_objects_evict_uninvited(region);
    region->has_new_allow = false;
    RD_EACH_IN (rd_region, sharer, region->sharers) {
        RD_EACH_IN (rd_registration, registration, sharer->registrations)
            place(registration);
    }
}

static void register_anew(struct reconcile *reconcile, struct rd_registration *registration)
{
    if (!reconcile->mapping.address &&
        rd_pages_map(registration->region, &reconcile->mapping, &registration->problem) < 0)
        return;
    if (rd_registration_create(registration, &reconcile->mapping) < 0)
        return;
    if (rd_registration_keep(registration, &registration->problem) < 0) {
        rd_registration_revoke(registration);
        return rd_registration_forget(registration);
    }
    registration->region->has_unrecorded_keys = true;
}

/* The device still works, and attachers' copies of the context would keep the keys valid. */
static void revoke_keys(struct rd_registration *primary)
{
    RD_EACH_IN (rd_registration, companion, primary->companions)
        rd_registration_revoke(companion);
    rd_registration_revoke(primary);
}

static void reconcile_registration(struct reconcile *reconcile,
                                   struct rd_registration *registration)
{
    const struct rd_registration *primary = registration->primary;

    if (!registration->context)
        return;
    if (registration->context->is_lost) {
        if (primary != registration)
            return;
        if (registration->context->device->is_released)
            revoke_keys(registration);
        rd_registration_close(registration);
        /* If the daemon is stopping, the context stays in the store for the next run. */
        if (!is_stopping && registration->inherited_fd < 0)
            rd_registration_forget(registration);
        return;
    }
    if (registration->mr)
        return;
    if (primary != registration && !primary->mr) {
        rd_error_clear(&registration->problem);
        rd_fail(&registration->problem, ENODEV, "It waits for the context of region %s.",
                rd_region_label(primary->region));
        return;
    }
    if (rd_registration_is_inherited(registration) &&
        rd_registration_import(registration) != -ESTALE)
        return;
    register_anew(reconcile, registration);
}

static void record_new_keys(struct rd_region *region)
{
    g_auto(rd_error) error = {0};

    rd_fd_store_flush();
    region->has_unrecorded_keys = rd_record_update(region, rd_region_params(region), &error) < 0;
    region->record_failures = region->has_unrecorded_keys ? region->record_failures + 1 : 0;
    if (region->record_failures == 1)
        rd_log(LOG_ERR, "%s Until it can be, a restart will give region %s other keys.",
               error.message, rd_region_label(region));
}

static void reconcile_region(struct reconcile *reconcile, struct rd_region *region)
{
    RD_EACH_IN (rd_registration, registration, region->registrations) {
        rd_job_renew(&reconcile->task.job, rd_pinning_time_ms(region->size));
        reconcile_registration(reconcile, registration);
    }
    rd_memory_release(&reconcile->mapping);
    if (region->has_unrecorded_keys)
        record_new_keys(region);
}

static void run(struct rd_task *task)
{
    struct reconcile *reconcile = (struct reconcile *)task;

    if (!reconcile->applies)
        return;
    RD_EACH_IN (rd_region, sharer, reconcile->region->sharers)
        reconcile_region(reconcile, sharer);
    RD_EACH_IN (rd_registration, registration, reconcile->region->registrations)
        registration->needs_reap |= registration->orphans.deferrals > 0;
    rd_attachments_reap(reconcile->region);
}

static void announce(struct rd_registration *registration)
{
    const struct rd_registration_keys *keys = &registration->keys;
    const char *label = rd_region_label(registration->region);
    struct rd_event event = {.object = registration->region->object,
                             .device = registration->context->device};
    bool is_registered = registration->mr != NULL;

    if (is_registered && !registration->was_registered) {
        event.type = &rd_region_registered_event;
        event.details = &(struct region_keys){.lkey = keys->lkey, .rkey = keys->rkey};
        rd_event_emit(&event, "Region %s is registered on %s, with rkey %#x.", label,
                      event.device->name, keys->rkey);
    } else if (!is_registered && (registration->was_registered || registration->failures == 1)) {
        event.type = &unregistered_event;
        rd_event_emit(&event, "Region %s keeps its bytes, but is not registered on %s. %s", label,
                      event.device->name,
                      registration->failures ? registration->problem.message
                                             : "The device has gone.");
    }
    registration->was_registered = is_registered;
}

static void on_retry(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *region)
{
    rd_region_ask_for_reconcile(region);
}

static void retry_later(struct rd_region *region, unsigned int failures)
{
    if (!region->retry_timer)
        region->retry_timer = rd_event_new(-1, 0, on_retry, region);
    rd_timer_start(region->retry_timer,
                   failures ? FIRST_RETRY_MS << MIN(failures, MAX_DOUBLINGS) : 0);
}

void rd_region_retry_reaps(struct rd_region *region)
{
    rd_assert_on_loop();
    unsigned int deferrals = UINT_MAX;

    region = region->primary;
    RD_EACH_IN (rd_registration, registration, region->registrations) {
        if (registration->orphans.deferrals > 0)
            deferrals = MIN(deferrals, registration->orphans.deferrals);
    }
    if (deferrals == UINT_MAX)
        return;
    if (!region->reap_timer)
        region->reap_timer = rd_event_new(-1, 0, on_retry, region);
    rd_timer_start(region->reap_timer, FIRST_REAP_RETRY_MS << MIN(deferrals, MAX_REAP_DOUBLINGS));
}

static void conclude(struct rd_registration *registration)
{
    bool is_lost = registration->context->is_lost;

    /* The device went while the task ran, and another reconcile is already queued. */
    if (is_lost && registration->mr)
        return;
    registration->failures = registration->mr || is_lost ? 0 : registration->failures + 1;
    announce(registration);
    if (registration->mr)
        return;
    if (is_lost)
        rd_error_clear(&registration->problem);
    rd_registration_place(registration, NULL);
    /* Even a device that went may be back already. */
    retry_later(registration->region, registration->failures);
}

static void report_leftovers(struct rd_registration *registration)
{
    if (rd_registration_is_live(registration) &&
        registration->leftovers > registration->announced_leftovers)
        rd_event_emit(
            &(struct rd_event){.type = &leftovers_event,
                               .object = registration->region->object,
                               .device = registration->context->device},
            "Attachers of region %s have left %u object%s on %s that cannot be destroyed.",
            rd_region_label(registration->region), registration->leftovers,
            registration->leftovers == 1 ? "" : "s", registration->context->device->name);
    registration->announced_leftovers = registration->leftovers;
}

static void conclude_region(struct rd_region *region)
{
    if (region->has_unrecorded_keys)
        retry_later(region, region->record_failures);
    RD_EACH_IN (rd_registration, registration, region->registrations) {
        if (registration->context)
            conclude(registration);
        report_leftovers(registration);
    }
    rd_region_publish_if_changed(region);
}

static void done(struct rd_task *task)
{
    g_autofree struct reconcile *reconcile = (struct reconcile *)task;
    struct rd_region *region = reconcile->region;

    RD_EACH_IN (rd_registration, registration, region->registrations)
        rd_region_objects_publish(registration);
    if (reconcile->applies && !is_stopping) {
        RD_EACH_IN (rd_region, sharer, region->sharers)
            conclude_region(sharer);
        rd_region_retry_reaps(region);
    }
    rd_object_unref(region->object);
    under_way--;
}

void rd_region_ask_for_reconcile(struct rd_region *region)
{
    rd_assert_on_loop();
    region = region->primary;
    if (region->awaits_reconcile)
        return;

    struct reconcile *reconcile = g_new0(struct reconcile, 1);

    reconcile->task = (struct rd_task){
        .purpose = "reconciling a region", .prepare = prepare, .run = run, .done = done};
    reconcile->region = region;
    region->awaits_reconcile = true;
    under_way++;
    rd_task_start(&reconcile->task, rd_object_ref(region->object)->lock);
}

static void on_event(const struct rd_event *event)
{
    if (event->type != &rd_device_added_event && event->type != &rd_device_renamed_event)
        return;
    for (GTreeNode *node = rd_objects_after(&rd_region_kind, 0); node;
         node = g_tree_node_next(node)) {
        const struct rd_object *object = g_tree_node_value(node);

        if (object->phase == RD_LIVE)
            rd_region_ask_for_reconcile(RD_EXTRA_OF(object, rd_region));
    }
}

static bool is_ready(void)
{
    return under_way == 0;
}

/* The devices are retired next, and each region is then reconciled one last time. */
static void stop(void)
{
    is_stopping = true;
}

static const struct rd_event_type *const events[] = {&rd_region_registered_event,
                                                     &unregistered_event, &leftovers_event, NULL};

RD_MODULE(region_reconcile, .events = events, .start = rd_records_restore, .is_ready = is_ready,
          .stop = stop, .on_event = on_event);
