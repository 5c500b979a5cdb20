/* SPDX-License-Identifier: MIT */
/* The table of devices. */
#include "daemon/core/device.h"

#include "daemon/base/thread.h"
#include "protocol/format.h"

#include <string.h>

static GPtrArray *table;

static int compare_names(const void *a, const void *b)
{
    return strverscmp((*(struct rd_device *const *)a)->name, (*(struct rd_device *const *)b)->name);
}

static GPtrArray *the_table(void)
{
    if (!table)
        table = g_ptr_array_new();
    return table;
}

const GPtrArray *rd_devices(void)
{
    rd_assert_on_loop();
    g_ptr_array_sort(the_table(), compare_names);
    return table;
}

struct rd_device *rd_device_enter(const struct rd_device_ops *ops, const char *name)
{
    struct rd_device *device = g_rc_box_new0(struct rd_device);

    device->ops = ops;
    device->name = g_intern_string(name);
    device->memory = (struct rd_pool){"the device's memory", "device_memory", .is_bytes = true};
    g_ptr_array_add(the_table(), device);
    return device;
}

void rd_device_unlist(struct rd_device *device)
{
    g_ptr_array_remove(table, device);
    rd_device_unref(device);
}

struct rd_device *rd_device_ref(struct rd_device *device)
{
    return g_rc_box_acquire(device);
}

static void clear(void *data)
{
    struct rd_device *device = data;

    device->ops->clear(device);
    g_free(device->problem);
}

void rd_device_unref(struct rd_device *device)
{
    g_rc_box_release_full(device, clear);
}

size_t rd_usable_device_count(void)
{
    size_t count = 0;

    RD_EACH_IN (rd_device, device, the_table())
        count += device->is_usable;
    return count;
}

static bool has_name(const struct rd_device *device, const char *text)
{
    return strcmp(device->name, text) == 0;
}

static bool has_guid(const struct rd_device *device, const char *text)
{
    uint64_t guid;

    return device->node_guid && rd_parse_guid(text, &guid) && guid == device->node_guid;
}

static bool has_alias(const struct rd_device *device, const char *text)
{
    return device->ops->has_alias(device, text);
}

static bool is_below(const struct rd_device *device, const char *text)
{
    return device->ops->is_below(device, text);
}

static void refuse_ambiguous(const char *text, const struct rd_device *one,
                             const struct rd_device *other, struct rd_error *error)
{
    rd_fail_param(error, "device", "\"%.100s\" fits both %s and %s.", text, one->name, other->name);
    rd_error_hint(error, "Give the device's name or its PCI address.");
}

static void refuse_unknown(const char *text, struct rd_error *error)
{
    const GPtrArray *devices = rd_devices();
    g_autoptr(GString) names = g_string_new(NULL);

    for (guint i = 0; i < devices->len; i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "",
                               ((struct rd_device *)devices->pdata[i])->name);
    rd_fail(error, ENOENT, "There is no device \"%.100s\".", text);
    rd_error_field(error, "device");
    rd_error_hint(error, "This host has %s.", names->len ? names->str : "no RDMA device");
}

struct rd_device *rd_device_find(const char *text, struct rd_error *error)
{
    static const struct {
        bool (*fits)(const struct rd_device *device, const char *text);
        bool must_be_unique; /* else the first that fits is meant */
    } tests[] = {{has_name, false}, {has_guid, true}, {has_alias, false}, {is_below, true}};

    for (size_t t = 0; t < G_N_ELEMENTS(tests); t++) {
        struct rd_device *found = NULL;

        for (guint i = 0; i < the_table()->len && (!found || tests[t].must_be_unique); i++) {
            if (!tests[t].fits(table->pdata[i], text))
                continue;
            if (found && error)
                refuse_ambiguous(text, found, table->pdata[i], error);
            if (found)
                return NULL;
            found = table->pdata[i];
        }
        if (found)
            return found;
    }
    if (error)
        refuse_unknown(text, error);
    return NULL;
}

struct rd_device *rd_device_find_usable(const char *text, struct rd_error *error)
{
    struct rd_device *device = rd_device_find(text, error);

    if (!device || device->is_usable)
        return device;
    rd_fail(error, ENODEV, "%s cannot be used now. %s", device->name,
            device->problem ? device->problem : "It is being opened.");
    rd_error_field(error, "device");
    return NULL;
}
