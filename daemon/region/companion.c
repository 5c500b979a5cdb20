/* SPDX-License-Identifier: MIT */
/* Which regions may share a context, and which do. */
#include "daemon/region/companion.h"

#include "daemon/base/thread.h"
#include "daemon/device/device.h"

int rd_companion_check_allow(const struct rd_call *call)
{
    rd_assert_on_loop();
    const struct rd_region_params *params = RD_PARAMS_OF(call, rd_region_params);

    if (!params->share_with || params->allow.count + params->allow_read.count == 0)
        return 0;

    const char *field = params->allow.count ? "allow" : "allow_read";

    rd_fail_param(call->error, field,
                  "A region with \"share_with\" has no \"%s\" of its own, since whoever "
                  "attaches to one region of a context can reach them all.",
                  field);
    return rd_error_hint(call->error, "The \"%s\" of region %s holds for both.", field,
                         rd_region_label(RD_EXTRA_OF(params->share_with, rd_region)));
}

static int check_primary(const struct rd_call *call, const struct rd_region *primary)
{
    const char *label = rd_region_label(primary);

    if (primary->object->owner != call->object->owner) {
        rd_fail(call->error, EPERM,
                "Region %s belongs to %s, and only regions of one owner can share a context.",
                label, primary->object->owner->name);
        return rd_error_field(call->error, "share_with");
    }
    if (rd_region_is_companion(primary)) {
        rd_fail_param(call->error, "share_with", "Region %s has no context of its own.", label);
        return rd_error_hint(call->error, "Share with region %s, as it does.",
                             rd_region_label(primary->primary));
    }
    if (rd_region_state(primary)->publication.replaced_by)
        return rd_fail_param(call->error, "share_with", "Region %s has been replaced.", label);
    if (primary->registrations->len == 0)
        return rd_fail_param(call->error, "share_with",
                             "Region %s is on no device, so it has no context to share.", label);
    return 0;
}

/* An attacher's QP serves all regions of a context, and is made for offsets or for pointers. */
static int inherit_addressing(const struct rd_call *call, const struct rd_region *primary)
{
    struct rd_region_params *params =
        (struct rd_region_params *)RD_PARAMS_OF(call->object, rd_region_params);
    enum rd_addressing addressing = rd_region_params(primary)->addressing;

    if (params->has_addressing && params->addressing != addressing)
        return rd_fail_param(call->error, "addressing",
                             "Region %s is addressed by %s, and so is every region that shares "
                             "its context.",
                             rd_region_label(primary), rd_name_of(rd_addressing_names, addressing));
    RD_SET(params, addressing, addressing);
    return 0;
}

/* If the primary is not registered now, both are registered when the device is back. */
static int add_beside(const struct rd_call *call, struct rd_registration *primary)
{
    struct rd_region *region = RD_EXTRA_OF(call->object, rd_region);

    RD_EACH_IN (rd_registration, other, region->registrations) {
        if (other->primary == primary)
            return rd_fail_param(call->error, "devices", "\"devices\" names %s twice.",
                                 primary->keys.device);
    }

    struct rd_registration *registration =
        rd_registration_add(region, primary->keys.device, primary->keys.node_guid);

    registration->primary = primary;
    registration->was_registered = primary->context && !primary->context->is_lost;
    if (!registration->was_registered)
        return 0;

    struct rd_device *device = primary->context->device;

    rd_registration_place(registration, device);
    return rd_check_limit(&(struct rd_call){.device = device, .error = call->error}, "size",
                          region->size, "max_mr_size", rd_device_attr(device)->max_mr_size);
}

static int add_named(const struct rd_call *call, const struct rd_region *primary, const char *name)
{
    const struct rd_device *device = rd_device_find_usable(name, call->error);

    if (!device)
        return rd_error_field(call->error, "devices");
    RD_EACH_IN (rd_registration, registration, primary->registrations) {
        if (rd_registration_is_on(registration, device))
            return add_beside(call, registration);
    }
    return rd_fail_param(call->error, "devices",
                         "Region %s is not on %s, so it has no context to share there.",
                         rd_region_label(primary), device->name);
}

int rd_companion_plan(const struct rd_call *call)
{
    rd_assert_on_loop();
    const struct rd_region_params *params = RD_PARAMS_OF(call, rd_region_params);
    const struct rd_region *primary = RD_EXTRA_OF(params->share_with, rd_region);
    int r = check_primary(call, primary);

    if (r == 0)
        r = inherit_addressing(call, primary);
    if (r == 0 && params->has_devices && params->devices.count == 0)
        return rd_fail_param(call->error, "devices",
                             "An empty \"devices\" does not go with \"share_with\".");
    RD_EACH (name, params->devices) {
        if (r == 0)
            r = add_named(call, primary, *name);
    }
    RD_EACH_IN (rd_registration, registration, primary->registrations) {
        if (r == 0 && !params->has_devices)
            r = add_beside(call, registration);
    }
    return r;
}

void rd_companion_join(struct rd_region *region)
{
    g_ptr_array_add(region->primary->sharers, region);
    RD_EACH_IN (rd_registration, registration, region->registrations)
        g_ptr_array_add(registration->primary->companions, registration);
}

void rd_companion_leave(struct rd_region *region)
{
    g_ptr_array_remove(region->primary->sharers, region);
    RD_EACH_IN (rd_registration, registration, region->registrations)
        g_ptr_array_remove(registration->primary->companions, registration);
}
