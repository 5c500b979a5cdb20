/* SPDX-License-Identifier: MIT */
/* Which devices are watched. */
#include "daemon/telemetry/watched.h"

#include "daemon/base/settings.h"
#include "daemon/device/identity.h"

static enum rd_device_role job_role;
static bool has_representor;

/* These hold interned names of devices. */
static GSList *named;      /* in health.expected_up */
static GHashTable *served; /* virtual functions that have been in service since they appeared */

static void note_service(void)
{
    const GPtrArray *devices = rd_devices();
    g_autoptr(GHashTable) before = served;

    served = g_hash_table_new(NULL, NULL);
    has_representor = false;
    for (guint i = 0; i < devices->len; i++) {
        const struct rd_device *device = devices->pdata[i];
        char *name = (char *)device->name;

        has_representor |= rd_device_identity(device)->role == RD_DEVICE_REPRESENTOR;
        if (job_role == RD_DEVICE_VIRTUAL_FUNCTION && device->is_usable &&
            ((before && g_hash_table_contains(before, name)) || rd_device_is_in_service(device)))
            g_hash_table_add(served, name);
    }
}

/* A host with a representor hands virtual functions out by the hundred, and uses few itself. */
static bool stands_in(const struct rd_device *device)
{
    return !has_representor || rd_settings()->node.expect.count > 0 ||
           g_hash_table_contains(served, device->name);
}

void rd_watched_update(void)
{
    job_role = rd_job_role();
    note_service();
    g_clear_slist(&named, NULL);
    RD_EACH (expected, rd_settings()->health.expected_up) {
        const struct rd_device *device = rd_device_find(expected->device, NULL);

        if (device)
            named = g_slist_prepend(named, (char *)device->name);
    }
}

bool rd_is_watched(const struct rd_device *device)
{
    enum rd_device_role role = rd_device_identity(device)->role;

    return !rd_device_is_ignored(device) &&
           (role == RD_DEVICE_CARD || (role == job_role && stands_in(device)) ||
            rd_expects_role(&rd_settings()->node, role) || g_slist_find(named, device->name));
}

bool rd_has_watched_uplink(const struct rd_device *device)
{
    return job_role == RD_DEVICE_VIRTUAL_FUNCTION && rd_device_identity(device)->uplink &&
           !rd_device_is_ignored(device);
}
