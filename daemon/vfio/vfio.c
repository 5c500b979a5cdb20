/* SPDX-License-Identifier: MIT */
/* Opening, sharing and watching a VFIO device. */
#include "daemon/vfio/vfio.h"

#include "daemon/base/loop.h"
#include "daemon/base/options.h"
#include "daemon/device/events.h"
#include "daemon/device/own_context.h"
#include "daemon/vfio/ring.h"

#include <sys/eventfd.h>

/* Bad health wakes no descriptor. The library samples it at most once a second. */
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

void rd_vfio_add_devices(void)
{
    for (char **address = rd_options()->vfio; address && *address; address++) {
        struct rd_device *device = rd_device_add(NULL, NULL, *address);

        device->is_mlx5 = true;
        device->vfio = g_new0(struct rd_vfio, 1);
        pthread_mutex_init(&device->vfio->lock, NULL);
        rd_own_context_start(device);
    }
}

void rd_vfio_free(struct rd_vfio *vfio)
{
    if (!vfio)
        return;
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

struct ibv_context *rd_vfio_open(struct rd_device *device)
{
    struct rd_vfio *vfio = device->vfio;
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

const char *rd_vfio_hint(int r)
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

struct ibv_context *rd_vfio_share(struct rd_device *device)
{
    struct rd_vfio *vfio = device->vfio;

    pthread_mutex_lock(&vfio->lock);
    struct ibv_context *verbs = vfio->verbs;
    vfio->users += verbs != NULL;
    pthread_mutex_unlock(&vfio->lock);

    if (!verbs)
        errno = ENODEV;
    return verbs;
}

void rd_vfio_close(struct rd_device *device)
{
    struct rd_vfio *vfio = device->vfio;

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
    rd_ring_drain(&device->vfio->port_events, relay_port_event, device);
}

/* A worker that waits for a command takes from the same descriptor, which does no harm. */
static void on_firmware_due(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    struct rd_device *device = data;

    if (!rd_vfio_process_events(device, device->own_context->verbs))
        rd_vfio_unwatch(device);
}

void rd_vfio_watch(struct rd_device *device)
{
    struct rd_vfio *vfio = device->vfio;
    int events_fd = mlx5dv_vfio_get_events_fd(device->own_context->verbs);

    vfio->firmware_watch = rd_watch_readable(events_fd, on_firmware_due, device);
    vfio->port_watch = rd_watch_readable(vfio->port_vector->fd, on_port_interrupt, device);
    vfio->health_timer = rd_event_new(-1, EV_PERSIST, on_firmware_due, device);
    rd_timer_start(vfio->health_timer, HEALTH_PERIOD_MS);
}

void rd_vfio_unwatch(struct rd_device *device)
{
    g_clear_pointer(&device->vfio->firmware_watch, event_free);
    g_clear_pointer(&device->vfio->port_watch, event_free);
    g_clear_pointer(&device->vfio->health_timer, event_free);
}
