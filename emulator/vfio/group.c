/* SPDX-License-Identifier: MIT */
/* /dev/vfio/N: the IOMMU group, which one driver at a time can hold. */

#include "emulator/vfio/vfio.h"

#include <linux/vfio.h>

void group_release(struct vfio_group *group)
{
    if (!--group->holders)
        g_clear_pointer(&group->container, container_detach);
}

static int get_status(struct call *call, const struct vfio_group *group)
{
    struct vfio_group_status status;
    int error = vfio_argument(call, &status, sizeof(status));

    status.flags =
        VFIO_GROUP_FLAGS_VIABLE | (group->container ? VFIO_GROUP_FLAGS_CONTAINER_SET : 0);
    return error ? error : vfio_result(call, &status, sizeof(status));
}

static int set_container(struct call *call, struct vfio_group *group)
{
    int number, fd;

    if (!process_read(call->process, call->request.address, &number, sizeof(number)))
        return -EFAULT;
    fd = call_fd(call, number);
    if (fd < 0)
        return fd;
    if (group->container || !container_find(fd))
        return -EINVAL;
    group->container = container_find(fd);
    container_attach(group->container);
    return 0;
}

static int open_device(struct call *call, struct device *device)
{
    char name[sizeof(device->pci_address)];
    size_t size = strlen(device->pci_address) + 1;
    int fd;

    if (!process_read(call->process, call->request.address, name, size) ||
        memcmp(name, device->pci_address, size) != 0 || device->state == DEVICE_UNPLUGGED)
        return -ENODEV;
    if (!container_has_iommu(device->vfio->container))
        return -EINVAL;
    /* The kernel would give a second descriptor, which libmlx5 never asks for. */
    if (device->vfio->function)
        return -EBUSY;
    fd = function_open(device, call->process);
    if (fd < 0)
        return fd;
    device->vfio->holders++;
    call->new_fd = fd;
    return 0;
}

static int claim(struct call *call, struct vfio_group *group)
{
    if (group->holders)
        return -EBUSY;
    group->holders++;
    call->context->allocated = true;
    return 0;
}

static int serve(struct call *call)
{
    struct device *device = call->context->file;

    if (call->request.type == WIRE_OPEN)
        return claim(call, device->vfio);
    if (call->request.type != WIRE_VFIO_IOCTL || !call->context->allocated)
        return -EINVAL;
    switch (call->request.length) {
    case VFIO_GROUP_GET_STATUS:
        return get_status(call, device->vfio);
    case VFIO_GROUP_SET_CONTAINER:
        return set_container(call, device->vfio);
    case VFIO_GROUP_GET_DEVICE_FD:
        return open_device(call, device);
    default:
        return -ENOTTY;
    }
}

static void on_closed(struct context *context)
{
    if (context->allocated)
        group_release(((struct device *)context->file)->vfio);
}

/* The file outlasts a failure of its device, so its context has none. */
static void on_opened(int fd, void *device)
{
    static const struct node_type type = {{"vfio_group", .run = serve}, on_closed};

    context_open(fd, NULL, &type, device);
}

bool vfio_plug(struct device *device, GError **error)
{
    g_autofree char *name = g_strdup_printf(WIRE_VFIO_NODE "%u", device->index);

    if (containers_listen())
        device->vfio->node = listener_new(name, SOCK_SEQPACKET, on_opened, device);
    if (!device->vfio->node)
        return refuse(error, "cannot make the node of %s: %s", device->name, g_strerror(errno));
    device->state = DEVICE_RUNNING;
    sysfs_add_vfio(device);
    return true;
}

void vfio_unplug(struct device *device)
{
    g_clear_pointer(&device->vfio->node, listener_free);
    function_show_death(device->vfio->function);
}
