/* SPDX-License-Identifier: MIT */
/* Injected failures and stalls. */

#include "emulator/core/fault.h"

#include "emulator/core/module.h"

void fault_add(struct device *device, const struct fault *fault)
{
    g_queue_push_tail(&device->faults, g_memdup2(fault, sizeof(*fault)));
}

static bool is_pending(const struct fault *fault)
{
    return !fault->count || fault->fired < fault->count;
}

/* Where several are due, the oldest fires, and the others wait for the next command. */
static const struct fault *fire(struct device *device, const char *command, bool takes_any)
{
    const struct fault *fired = NULL;

    QUEUE_FOREACH (struct fault, fault, &device->faults) {
        if (!is_pending(fault) ||
            !(fault->command ? g_str_equal(fault->command, command) : takes_any))
            continue;
        if (++fault->seen >= fault->nth && !fired) {
            fault->fired++;
            fault->fired_on = command;
            fired = fault;
        }
    }
    return fired;
}

const struct fault *fault_check(struct device *device, const char *command)
{
    size_t seen = GPOINTER_TO_SIZE(g_tree_lookup(device->command_counts, command));

    g_tree_insert(device->command_counts, (void *)command, GSIZE_TO_POINTER(seen + 1));
    return fire(device, command, true);
}

const struct fault *fault_check_named(struct device *device, const char *request)
{
    return fire(device, request, false);
}

void fault_release(struct device *device)
{
    for (const struct module *const *module = modules; *module; module++)
        if ((*module)->release_stalled)
            (*module)->release_stalled(device);
    QUEUE_FOREACH (struct context, context, &device->contexts)
        QUEUE_FOREACH (struct call, call, &context->calls)
            if (call->stalled)
                call_resume(call);
    if (device->vfio)
        device->vfio->release_stalled(device);
}

void fault_clear(struct device *device)
{
    g_queue_clear_full(&device->faults, g_free);
    fault_release(device);
}

static gboolean dump_count(void *command, void *count, void *to)
{
    dump_number(to, command, GPOINTER_TO_SIZE(count));
    return FALSE;
}

void fault_dump(const struct device *device, json_object *to)
{
    json_object *faults = dump_array(to, "faults");
    json_object *stalled = dump_array(to, "stalled");

    g_tree_foreach(device->command_counts, dump_count, dump_child(to, "commands"));
    QUEUE_FOREACH (const struct fault, fault, &device->faults) {
        json_object *item = dump_item(faults);

        dump_string(item, "action", fault->stall ? "stall" : "fail");
        dump_string(item, "command", fault->command ? fault->command : "any");
        dump_number(item, "nth", fault->nth);
        dump_number(item, "count", fault->count);
        dump_number(item, "seen", fault->seen);
        dump_number(item, "fired", fault->fired);
        dump_string(item, "fired_on", fault->fired_on);
        dump_bool(item, "pending", is_pending(fault));
    }
    QUEUE_FOREACH (struct context, context, &device->contexts)
        QUEUE_FOREACH (const struct call, call, &context->calls)
            if (call->stalled)
                json_object_array_add(stalled, json_object_new_string(call->name));
}
