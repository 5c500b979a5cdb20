/* SPDX-License-Identifier: MIT */
/* The VFIO provider: opening, sharing and watching a device. */
#include "daemon/vfio/vfio.h"

#include "daemon/base/loop.h"
#include "daemon/base/options.h"
#include "daemon/device/events.h"
#include "daemon/device/own_context.h"
#include "daemon/verbs/context.h"
#include "daemon/verbs/vendor.h"
#include "daemon/vfio/ring.h"

#include <sys/eventfd.h>

/* No descriptor signals bad health, so it is polled. The library samples at most once a second. */
#define HEALTH_PERIOD_MS 500
#define PORT_EVENT_ENTRIES 1024

struct rd_vfio {
    struct ibv_device **list;

    pthread_mutex_t lock; /* guards the next two */
    struct ibv_context *verbs;
    size_t users;

    /* The library's own EQ leaves out port events. */
    struct mlx5dv_devx_msi_vector *port_vector;
    struct rd_ring port_events;

    struct event *firmware_watch, *port_watch, *health_timer;
};

static struct rd_vfio *vfio_of(const struct rd_device *device)
{
    return rd_provider_data(device);
}

static void clear(struct rd_device *device)
{
    struct rd_vfio *vfio = vfio_of(device);

    g_clear_pointer(&vfio->list, ibv_free_device_list);
    pthread_mutex_destroy(&vfio->lock);
    g_free(vfio);
}

static int listen_to_port(struct rd_vfio *vfio, struct ibv_context *verbs)
{
    struct rd_ring_wish wish = {.entries = PORT_EVENT_ENTRIES};

    vfio->port_vector = mlx5dv_devx_alloc_msi_vector(verbs);
    if (!vfio->port_vector)
        return rd_errno();
    wish.vector = vfio->port_vector->vector;
    rd_ring_want(&wish, PRM_EVENT_PORT_CHANGE);
    return rd_ring_open(&vfio->port_events, verbs, &wish);
}

static void shut_down(struct rd_vfio *vfio, struct ibv_context *verbs)
{
    rd_ring_close(&vfio->port_events);
    g_clear_pointer(&vfio->port_vector, mlx5dv_devx_free_msi_vector);
    ibv_close_device(verbs);
}

static struct ibv_context *open_device(struct rd_device *device)
{
    struct rd_vfio *vfio = vfio_of(device);
    struct mlx5dv_vfio_context_attr attr = {.pci_name = device->name};

    /* A new list each time: the device may have come back in another IOMMU group. */
    g_clear_pointer(&vfio->list, ibv_free_device_list);
    errno = ENODEV; /* the library sets none for another vendor's device */
    vfio->list = mlx5dv_get_vfio_device_list(&attr);
    device->verbs = vfio->list ? vfio->list[0] : NULL;

    struct ibv_context *verbs = device->verbs ? ibv_open_device(device->verbs) : NULL;
    int r = verbs ? listen_to_port(vfio, verbs) : rd_errno();

    if (r < 0) {
        if (verbs)
            shut_down(vfio, verbs);
        errno = -r;
        return NULL;
    }
    pthread_mutex_lock(&vfio->lock);
    vfio->verbs = verbs;
    vfio->users = 1;
    pthread_mutex_unlock(&vfio->lock);
    return verbs;
}

static const char *explain_open(int r)
{
    switch (-r) {
    case ENOENT:
        return ". There must be a device at that address, bound to vfio-pci behind an IOMMU";
    case ENODEV:
        return ". Only an mlx5 (ConnectX) device can be served";
    case EBUSY:
        return ". Another process may hold its IOMMU group";
    case EACCES:
    case EPERM:
        return ". The daemon needs its group's node in /dev/vfio";
    case EINVAL:
        return ". Every device in its IOMMU group must be bound to vfio-pci";
    case ENOMEM:
        return ". Its memory counts against the daemon's memlock limit";
    default:
        return "";
    }
}

static int share_context(struct rd_call *call)
{
    const struct rd_context_params *params = RD_PARAMS_OF(call, rd_context_params);
    struct rd_context_state *state = RD_STATE_OF(call->object, rd_context_state);
    struct rd_vfio *vfio = vfio_of(call->device);

    pthread_mutex_lock(&vfio->lock);
    struct ibv_context *verbs = vfio->verbs;
    vfio->users += verbs != NULL;
    pthread_mutex_unlock(&vfio->lock);

    state->devx = params->devx || !params->has_devx;
    return verbs ? RD_CREATED(call, ibv_context, verbs) : -ENODEV;
}

static void close_device(struct rd_device *device, struct ibv_context *verbs G_GNUC_UNUSED)
{
    struct rd_vfio *vfio = vfio_of(device);

    pthread_mutex_lock(&vfio->lock);
    struct ibv_context *last = --vfio->users == 0 ? g_steal_pointer(&vfio->verbs) : NULL;
    pthread_mutex_unlock(&vfio->lock);

    if (last)
        shut_down(vfio, last);
}

static void relay_port_event(void *device, uint8_t *entry)
{
    static const enum ibv_event_type types[] = {
        [PRM_PORT_DOWN] = IBV_EVENT_PORT_ERR,
        [PRM_PORT_INITIALIZED] = IBV_EVENT_PORT_ERR,
        [PRM_PORT_ACTIVE] = IBV_EVENT_PORT_ACTIVE,
        [PRM_PORT_LID] = IBV_EVENT_LID_CHANGE,
        [PRM_PORT_PKEY] = IBV_EVENT_PKEY_CHANGE,
        [PRM_PORT_GUID] = IBV_EVENT_GID_CHANGE,
        [PRM_PORT_CLIENT_REREGISTER] = IBV_EVENT_CLIENT_REREGISTER,
    };
    uint64_t change = prm_get(entry, PRM_EQE_SUBTYPE);

    if (change < G_N_ELEMENTS(types) && types[change])
        rd_async_relay(device, types[change], prm_get(entry, PRM_EQE_PORT));
}

static void on_port_interrupt(int fd, short what G_GNUC_UNUSED, void *data)
{
    struct rd_device *device = data;

    eventfd_read(fd, &(eventfd_t){0});
    rd_ring_drain(&vfio_of(device)->port_events, relay_port_event, device);
}

static void unwatch(struct rd_context *context)
{
    struct rd_vfio *vfio = vfio_of(context->device);

    if (context != context->device->own_context)
        return;
    g_clear_pointer(&vfio->firmware_watch, event_free);
    g_clear_pointer(&vfio->port_watch, event_free);
    g_clear_pointer(&vfio->health_timer, event_free);
}

/* A worker that waits for a command takes from the same descriptor, which does no harm. */
static void on_firmware_due(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    struct rd_device *device = data;

    if (!rd_vfio_process_events(device, device->own_context->verbs))
        unwatch(device->own_context);
}

/* All contexts share one of the library's, so only the daemon's own watches the firmware. */
static void watch(struct rd_context *context)
{
    struct rd_device *device = context->device;
    struct rd_vfio *vfio = vfio_of(device);

    if (context != device->own_context)
        return;
    vfio->firmware_watch =
        rd_watch_readable(mlx5dv_vfio_get_events_fd(context->verbs), on_firmware_due, device);
    vfio->port_watch = rd_watch_readable(vfio->port_vector->fd, on_port_interrupt, device);
    vfio->health_timer = rd_event_new(-1, EV_PERSIST, on_firmware_due, device);
    rd_timer_start(vfio->health_timer, HEALTH_PERIOD_MS);
}

static const struct rd_driver_ops driver = {
    .open = open_device,
    .close = close_device,
    .read_info = rd_vfio_read_info,
    .read_port = rd_vfio_read_port,
    .watch = watch,
    .unwatch = unwatch,
    .explain_open = explain_open,
    .check_call = rd_vfio_check_call,
    .after_call = rd_vfio_after_call,
    .after_hang = rd_vfio_after_hang,
    .clear = clear,
};

static const struct rd_verbs_ops verbs_ops = {
    .open_context = share_context,
    .reg_mr = rd_vfio_reg_mr,
    .dereg_mr = rd_vfio_dereg_mr,
};

static const struct rd_provider provider = {
    .features = (const struct rd_feature *const[]){&rd_basic_verbs, &rd_queries, &rd_mlx5_firmware,
                                                   &rd_vfio_interrupts, NULL},
    .hint = "It is bound to vfio-pci, and so has no kernel driver. Firmware commands work: see "
            "devx_obj.",
    .driver = &driver,
    .verbs = &verbs_ops,
    .sysfs_folder = "/sys/bus/pci/devices",
};

static void add_devices(void)
{
    for (char **address = rd_options()->vfio.items; address && *address; address++) {
        struct rd_vfio *vfio = g_new0(struct rd_vfio, 1);

        pthread_mutex_init(&vfio->lock, NULL);
        rd_own_context_start(rd_device_add(&provider, *address, vfio));
    }
}

RD_MODULE(vfio, .start = add_devices);
