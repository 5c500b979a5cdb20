/* SPDX-License-Identifier: MIT */
/* The region kind. */
#include "daemon/region/region.h"
#include "daemon/device/identity.h"

#include "daemon/base/fd_store.h"
#include "daemon/base/loop.h"
#include "daemon/base/thread.h"
#include "daemon/device/device.h"
#include "daemon/region/allow.h"
#include "daemon/region/attachment.h"
#include "daemon/region/companion.h"
#include "daemon/region/guest_objects.h"
#include "daemon/region/pages.h"
#include "daemon/region/progress.h"
#include "daemon/region/publish.h"
#include "daemon/region/record.h"
#include "daemon/region/region_reconcile.h"
#include "daemon/verbs/mr.h"
#include "protocol/value.h"

#include <string.h>
#include <unistd.h>

#define MAX_ATTACHERS_NAMED 5

const struct rd_name rd_region_access_flags[] = {
    {"local_write", IBV_ACCESS_LOCAL_WRITE},
    {"remote_write", IBV_ACCESS_REMOTE_WRITE},
    {"remote_read", IBV_ACCESS_REMOTE_READ},
    {"remote_atomic", IBV_ACCESS_REMOTE_ATOMIC},
    {"mw_bind", IBV_ACCESS_MW_BIND},
    {"relaxed_ordering", IBV_ACCESS_RELAXED_ORDERING},
    {0},
};

const struct rd_name rd_addressing_names[] = {
    {"pointers", RD_POINTERS},
    {"offsets", RD_OFFSETS},
    {0},
};

struct rd_region *rd_region_init(struct rd_object *object, uint64_t size, uint64_t page_size)
{
    struct rd_object *shared = RD_PARAMS_OF(object, rd_region_params)->share_with;
    struct rd_region *region = RD_EXTRA_OF(object, rd_region);

    *region = (struct rd_region){
        .object = object,
        .size = size,
        .page_size = page_size,
        .memory_fd = -1,
        .is_draft = object->session != NULL,
        .primary = shared ? RD_EXTRA_OF(rd_object_ref(shared), rd_region) : region,
        .sharers = g_ptr_array_new(),
        .registrations = g_ptr_array_new_with_free_func((GDestroyNotify)rd_registration_free),
        .attachments = g_ptr_array_new_with_free_func((GDestroyNotify)rd_attachment_free),
    };
    g_ptr_array_add(region->sharers, region);
    return region;
}

static void clear(struct rd_object *object)
{
    struct rd_region *region = RD_EXTRA_OF(object, rd_region);

    rd_address_release(rd_address_space_of_host(), &region->range);
    g_clear_pointer(&region->retry_timer, event_free);
    g_clear_pointer(&region->reap_timer, event_free);
    g_clear_pointer(&region->guest_groups, g_hash_table_unref);
    g_clear_pointer(&region->attachments, g_ptr_array_unref);
    g_clear_pointer(&region->registrations, g_ptr_array_unref);
    g_clear_pointer(&region->sharers, g_ptr_array_unref);
    if (region->primary && rd_region_is_companion(region))
        rd_object_unref(region->primary->object);
}

struct rd_pool *rd_region_store_pool(void)
{
    rd_assert_on_loop();
    return rd_regions_are_kept() ? rd_fd_store_pool() : NULL;
}

struct rd_cost rd_region_cost(const struct rd_region *region)
{
    uint32_t contexts = rd_region_is_companion(region) ? 0 : region->registrations->len;

    return (struct rd_cost){rd_round_up(region->size, region->page_size),
                            .descriptors = 1 + contexts, .pool = rd_region_store_pool(),
                            .pool_amount = 1 + contexts};
}

static int add_device(const struct rd_call *call, struct rd_device *device)
{
    struct rd_region *region = RD_EXTRA_OF(call->object, rd_region);
    struct rd_call on_device = {.device = device, .error = call->error};

    if (!rd_device_has(device, &rd_kernel_verbs)) {
        rd_unsupported(&on_device, "regions");
        return rd_error_hint(call->error, "mr.create registers a region's pages on a VFIO device.");
    }
    RD_EACH_IN (rd_registration, other, region->registrations) {
        if (other->context->device == device)
            return rd_fail_param(call->error, "devices", "\"devices\" names %s twice.",
                                 device->name);
    }
    rd_registration_place(rd_registration_add(region, device->name, device->node_guid), device);
    return rd_check_limit(&on_device, "size", region->size, "max_mr_size",
                          rd_device_attr(device)->max_mr_size);
}

static int add_named_devices(const struct rd_call *call)
{
    const struct rd_region_params *params = RD_PARAMS_OF(call, rd_region_params);

    RD_EACH (name, params->devices) {
        struct rd_device *device = rd_device_find_usable(*name, call->error);
        int r = device ? add_device(call, device) : rd_error_field(call->error, "devices");

        if (r < 0)
            return r;
    }
    return 0;
}

static int add_all_devices(const struct rd_call *call)
{
    const struct rd_region *region = RD_EXTRA_OF(call->object, rd_region);
    g_autoptr(GPtrArray) devices = rd_job_devices();
    int r = 0;

    RD_EACH_IN (rd_device, device, devices) {
        if (r == 0)
            r = add_device(call, device);
    }
    if (r < 0 || region->registrations->len > 0)
        return r;
    rd_fail(call->error, ENODEV, "This host has no usable RDMA device.");
    rd_error_hint(call->error, "An empty \"devices\" makes a region that is only memory.");
    return rd_error_field(call->error, "devices");
}

static int check_get(struct rd_call *call)
{
    call->reply_bytes =
        rd_region_reply_bytes(call->object, call->object->phase == RD_LIVE
                                                ? RD_SHOWN_PARAMS_OF(call->object, rd_region_params)
                                                : RD_PARAMS_OF(call, rd_region_params));
    return 0;
}

static int check(struct rd_call *call)
{
    const struct rd_region_params *params = RD_PARAMS_OF(call, rd_region_params);
    uint64_t page_size = 1;
    int r = rd_companion_check_allow(call);

    if (r == 0)
        r = rd_allow_check(call);
    if (r == 0)
        r = rd_region_check_labels(call);
    if (r < 0)
        return r;
    if (call->changes) {
        call->reply_bytes = rd_region_reply_bytes(call->object, params);
        rd_guest_objects_plan_evictions(call);
        return 0;
    }
    r = rd_record_check_name(call->object->name, call->error);
    if (r == 0)
        r = rd_check_access(params->access, call->error);
    if (r == 0)
        r = rd_pages_choose(params, &page_size, call->error);
    if (r < 0)
        return r;

    uint64_t size = params->huge_pages ? rd_round_up(params->size, page_size) : params->size;
    struct rd_region *region = rd_region_init(call->object, size, page_size);

    if (params->share_with)
        r = rd_companion_plan(call);
    else
        r = params->has_devices ? add_named_devices(call) : add_all_devices(call);
    /* If no address is free, rd_pages_allocate() reports that, after checking for memory. */
    if (r == 0 && params->addressing == RD_POINTERS)
        rd_address_choose(rd_address_space_of_host(), size, page_size, &region->range);
    call->cost = rd_region_cost(region);
    call->extra_ms = rd_pinning_time_ms(size) * (1 + region->registrations->len);
    return r;
}

static int check_fd_store(const struct rd_region *region, struct rd_error *error)
{
    size_t count = 1;

    RD_EACH_IN (rd_registration, registration, region->registrations)
        count += !rd_region_is_companion(region) &&
                 rd_device_has(registration->context->device, &rd_shared_contexts);
    return rd_regions_are_kept() ? rd_fd_store_check_room(count, error) : 0;
}

static int register_one(const struct rd_region_work *work, size_t index)
{
    struct rd_registration *registration = work->region->registrations->pdata[index];

    return registration->context ? rd_registration_create(registration, work->data) : 0;
}

static int register_all(struct rd_region *region, struct rd_memory *mapping, struct rd_error *error)
{
    int r = rd_region_work_run(&(struct rd_region_work){
        .region = region,
        .phase = RD_REGISTERING,
        .total_bytes = region->size * region->registrations->len,
        .piece_bytes = region->size,
        .max_threads = region->registrations->len,
        .do_piece = register_one,
        .data = mapping,
    });

    RD_EACH_IN (rd_registration, registration, region->registrations) {
        if (!registration->problem.code)
            continue;
        *error = registration->problem;
        registration->problem = (struct rd_error){0};
        return -error->number;
    }
    return r;
}

static int create(struct rd_call *call)
{
    struct rd_region *region = RD_EXTRA_OF(call->object, rd_region);
    struct rd_memory mapping = {0};
    int r = rd_allow_resolve(RD_PARAMS_OF(call, rd_region_params), &rd_region_state(region)->guests,
                             call->error);

    if (r == 0)
        r = check_fd_store(region, call->error);
    if (r == 0)
        r = rd_pages_allocate(region, &mapping, call->error);
    if (r == 0)
        r = register_all(region, &mapping, call->error);
    rd_memory_release(&mapping);
    if (r == 0)
        r = rd_record_create(region, call->error);
    if (r == 0 && rd_region_is_companion(region))
        rd_companion_join(region);
    return r;
}

static void ask_for_reconcile(void *region)
{
    rd_region_ask_for_reconcile(region);
}

/* Existing attachments stay, since descriptors that were handed out cannot be taken back. */
static int modify(struct rd_call *call)
{
    struct rd_region *region = RD_EXTRA_OF(call->object, rd_region);
    struct rd_region_guests *guests = &rd_region_state(region)->guests;
    struct rd_region_guests before = *guests;

    *guests = (struct rd_region_guests){0};

    int r = rd_allow_resolve(RD_PARAMS_OF(call, rd_region_params), guests, call->error);

    if (r == 0)
        r = rd_record_update(region, RD_PARAMS_OF(call, rd_region_params), call->error);
    rd_value_clear(rd_region_guests_record(), r < 0 ? guests : &before);
    if (r < 0) {
        *guests = before;
        return r;
    }
    /* The check could not resolve new names, so guests are checked again after the transaction. */
    region->has_new_allow = true;
    rd_job_post(ask_for_reconcile, region);
    return 0;
}

/* A cascade checks only its target, so this covers the companions too. */
static int check_unused(const struct rd_object *object, struct rd_error *error)
{
    const struct rd_region *region = RD_EXTRA_OF(object, rd_region);
    g_autoptr(GString) names = g_string_new(NULL);
    size_t count = 0;

    RD_EACH_IN (rd_region, sharer, region->sharers) {
        RD_EACH_IN (rd_attachment, attachment, sharer->attachments) {
            if (attachment->is_evicted)
                continue;
            /* Each poll is a system call, so those that are not named are only counted. */
            if (count >= MAX_ATTACHERS_NAMED) {
                count++;
                continue;
            }
            if (!rd_attachment_is_present(attachment))
                continue;
            count++;
            g_string_append_printf(names, "%sprocess %d of %s", names->len ? ", " : "",
                                   attachment->pid, attachment->user->name);
            if (sharer != region)
                g_string_append_printf(names, " (through region %s)", rd_region_label(sharer));
        }
    }
    if (count == 0)
        return 0;
    if (count > MAX_ATTACHERS_NAMED)
        g_string_append_printf(names, " and %zu more", count - MAX_ATTACHERS_NAMED);
    rd_fail(error, EBUSY, "Region %s is attached by %s.", rd_region_label(region), names->str);
    return rd_error_hint(error, "End those first, or force it, which makes their keys invalid.");
}

static int destroy(struct rd_call *call)
{
    return rd_record_remove(RD_EXTRA_OF(call->object, rd_region), call->error);
}

static void release(struct rd_object *object)
{
    struct rd_region *region = RD_EXTRA_OF(object, rd_region);

    if (rd_region_is_companion(region)) {
        rd_attachments_hand_over(region);
        rd_companion_leave(region);
    }
    RD_EACH_IN (rd_registration, registration, region->registrations) {
        rd_registration_revoke(registration);
        rd_registration_forget(registration);
    }
    rd_record_drop_descriptors(region);
    /* So that the last close, which frees every page, is this thread's and not systemd's. */
    rd_fd_store_flush();
    if (region->memory_fd >= 0)
        close(region->memory_fd);
    region->memory_fd = -1;
}

static void attach(struct rd_object *object)
{
    struct rd_region *region = RD_EXTRA_OF(object, rd_region);

    rd_region_state(region)->address = region->range.start;
    rd_region_publish(region);
}

static void detach(struct rd_object *object)
{
    struct rd_region *region = RD_EXTRA_OF(object, rd_region);

    rd_attachments_unwatch(region);
    rd_region_wake_waiters(region);
    /* The reconcile runs after the destroy, and shows the attachments that the primary got. */
    if (rd_region_is_companion(region))
        rd_region_ask_for_reconcile(region);
}

static bool uses_device(const struct rd_object *object, const struct rd_device *device)
{
    const struct rd_region_state *state = RD_SHOWN_STATE_OF(object, rd_region_state);

    RD_EACH (entry, state->devices) {
        if (entry->node_guid == device->node_guid && strcmp(entry->device, device->name) == 0)
            return true;
    }
    return false;
}

static int choose_lender(const struct rd_region *region, const struct rd_device *device,
                         guint *index, struct rd_error *error)
{
    const GPtrArray *registrations = region->registrations;
    const char *label = rd_region_label(region);

    for (*index = 0; *index < registrations->len; ++*index) {
        if (device ? rd_registration_is_on(registrations->pdata[*index], device)
                   : registrations->len == 1)
            return 0;
    }
    if (device)
        return rd_fail_param(error, "device", "Region %s is not on %s.", label, device->name);
    if (registrations->len == 0)
        return rd_fail_param(error, "region", "Region %s is on no device.", label);
    return rd_fail_param(error, "device",
                         "Region %s has a context on each of %u devices, and \"device\" must say "
                         "which is meant.",
                         label, registrations->len);
}

static int lend_context(const struct rd_object *object, const struct rd_device *device,
                        struct rd_context **context, const char **absent, struct rd_error *error)
{
    const struct rd_region *region = RD_EXTRA_OF(object, rd_region);
    const struct rd_region_state *state = RD_SHOWN_STATE_OF(object, rd_region_state);
    guint index;
    int r = choose_lender(region, device, &index, error);

    if (r < 0)
        return r;

    const struct rd_registration *registration = region->registrations->pdata[index];

    *context = registration->context;
    if (*context && !(*context)->is_lost &&
        (object->phase == RD_PLANNED || !state->devices.items[index].lost))
        return 0;
    *absent = registration->keys.device;
    return rd_fail(error, ENODEV, "Region %s is not registered on %s now.", rd_region_label(region),
                   *absent);
}

static void on_context_lost(struct rd_object *object)
{
    rd_region_ask_for_reconcile(RD_EXTRA_OF(object, rd_region));
}

static const struct rd_lender_ops lender_ops = {
    .lend_context = lend_context,
    .on_context_lost = on_context_lost,
    .uses_device = uses_device,
    .admits = rd_allow_admits,
    .check_get = check_get,
    .complete_shown = rd_region_complete_shown,
    .clear = clear,
};

const struct rd_kind rd_region_kind = {
    .name = "region",
    .doc = "Registered memory that processes attach to, and that outlives a restart",
    .params = rd_region_params_record,
    .state = rd_region_state_record,
    RD_EXTRA(rd_region),
    .lender = &lender_ops,
    .check = check,
    .create = create,
    .modify = modify,
    .destroy = destroy,
    .release = release,
    .attach = attach,
    .detach = detach,
    .check_unused = check_unused,
};

static const struct rd_event_type *const events[] = {&rd_region_progress_event, NULL};

RD_MODULE(region, .kind = &rd_region_kind, .events = events);
