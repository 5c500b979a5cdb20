/* SPDX-License-Identifier: MIT */
/* What the host model says of each device. */
#include "daemon/device/identity.h"

#include "common/host/gid_rank.h"
#include "daemon/base/thread.h"
#include "daemon/device/private.h"
#include "protocol/value.h"

static void (*on_change)(void);

void rd_identities_listen(void (*listener)(void))
{
    on_change = listener;
}

static struct rd_host_device *read_to_role(const char *name, const struct rd_good_node *node)
{
    struct rd_host_device *identity = rd_value_new(rd_host_device_record());

    identity->name = g_strdup(name);
    rd_host_device_read(identity, RD_DEPTH_ROLE, node);
    return identity;
}

struct rd_host_device *rd_identity_read(const char *name, const struct rd_good_node *node)
{
    rd_assert_on_worker();
    struct rd_host_device *identity = read_to_role(name, node);

    if (identity->is_ignored || identity->depth == RD_DEPTH_ROLE)
        return identity;

    /* Each poll goes on from a copy of it, and would never read these deeper facts again. */
    rd_value_free(rd_host_device_record(), identity);
    return read_to_role(name, NULL);
}

void rd_device_set_identity(struct rd_device *device, struct rd_host_device *identity)
{
    identity->opened = device->private->identity->opened;
    rd_value_free(rd_host_device_record(), device->private->identity);
    device->private->identity = identity;
    on_change();
}

const struct rd_host_device *rd_device_identity(const struct rd_device *device)
{
    return device->private->identity;
}

bool rd_device_is_ignored(const struct rd_device *device)
{
    return device->private->identity->is_ignored;
}

void rd_device_note_open(struct rd_device *device, int r)
{
    enum rd_open_result *opened = &device->private->identity->opened;

    if (r == -EACCES || r == -EPERM)
        *opened = RD_OPEN_DENIED;
    else if (r == -ENOENT)
        *opened = RD_OPEN_NO_NODE;
    else
        *opened = r == 0 ? RD_OPEN_OK : RD_OPEN_FAILED;
    on_change();
}

void rd_device_set_facts(struct rd_device *device, struct rd_host_device *facts)
{
    rd_value_free(rd_host_device_record(), device->private->facts);
    device->private->facts = facts;
}

struct rd_host_device *rd_device_facts(const struct rd_device *device)
{
    const struct rd_device_private *private = device->private;

    return private->facts && !rd_device_is_ignored(device) ? private->facts : private->identity;
}

/* Virtual functions go by their identity, since the answer decides whether they are read further.
 */
enum rd_device_role rd_job_role(void)
{
    const GPtrArray *devices = rd_devices();
    g_autofree struct rd_host_device *borrowed = g_new(struct rd_host_device, devices->len);
    struct rd_host host = {.devices.items = borrowed};

    for (guint i = 0; i < devices->len; i++) {
        const struct rd_device *device = devices->pdata[i];
        const struct rd_host_device *identity = rd_device_identity(device);

        if (rd_device_has(device, &rd_kernel_verbs))
            borrowed[host.devices.count++] =
                identity->role == RD_DEVICE_CARD ? *rd_device_facts(device) : *identity;
    }
    return rd_host_job_role(&host);
}

bool rd_device_is_in_service(const struct rd_device *device)
{
    RD_EACH (entry, device->ports->gids) {
        bool is_routable = entry->type == IBV_GID_TYPE_IB ||
                           rd_roce_gid_rank(entry->gid.raw, entry->type == IBV_GID_TYPE_ROCE_V2) <=
                               RD_GID_ROUTABLE_IPV6;

        if (is_routable && !entry->foreign && entry->port <= device->ports->ports.count &&
            device->ports->ports.items[entry->port - 1].attr.state == IBV_PORT_ACTIVE)
            return true;
    }
    return false;
}

GPtrArray *rd_job_devices(void)
{
    enum rd_device_role role = rd_job_role();
    const GPtrArray *devices = rd_devices();
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    g_autoptr(GPtrArray) in_service = g_ptr_array_new();

    for (guint i = 0; i < devices->len; i++) {
        struct rd_device *device = devices->pdata[i];

        if (!device->is_usable || !rd_device_has(device, &rd_kernel_verbs) ||
            device->info->role != role || rd_device_is_ignored(device))
            continue;
        g_ptr_array_add(all, device);
        if (role != RD_DEVICE_CARD && rd_device_is_in_service(device))
            g_ptr_array_add(in_service, device);
    }
    return g_ptr_array_ref(in_service->len ? in_service : all);
}
