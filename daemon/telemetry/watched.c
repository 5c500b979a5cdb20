/* SPDX-License-Identifier: MIT */
/* Which devices are watched. */
#include "daemon/telemetry/watched.h"

#include "daemon/base/settings.h"
#include "daemon/device/identity.h"

static enum rd_device_role job_role;
static GSList *named; /* the interned names of the devices in health.expected_up */

void rd_watched_update(void)
{
    job_role = rd_job_role();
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
           (role == RD_DEVICE_CARD || role == job_role ||
            rd_expects_role(&rd_settings()->node, role) || g_slist_find(named, device->name));
}
