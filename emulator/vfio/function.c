/* SPDX-License-Identifier: MIT */
/* The device's own file: its regions, its interrupts, and the polling of its BAR. */

#include "emulator/vfio/vfio.h"

#include <linux/pci_regs.h>
#include <linux/vfio.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

enum {
    REGION_SHIFT = 40,
    PCI_VENDOR = 0x15b3,
    QUEUE_GEOMETRY = 0x56, /* 32 slots of 64 bytes, as logarithms */
    SYNDROME_INTERNAL_ERROR = 1,

    /* Times are in microseconds. */
    MIN_PAUSE = 20,
    MAX_PAUSE = 5000,
    PAUSES_PER_IDLE_TIME = 8,
};

_Atomic uint32_t *bar_word(const struct function *function, size_t offset)
{
    return (_Atomic uint32_t *)((char *)function->bar->base + offset);
}

static void put_word(const struct function *function, size_t offset, uint32_t value)
{
    *bar_word(function, offset) = htobe32(value);
}

static unsigned vector_count(const struct function *function)
{
    return function->device->attr[ATTR_NUM_COMP_VECTORS];
}

void function_interrupt(const struct function *function, unsigned vector)
{
    if (function->interrupts[vector] >= 0)
        eventfd_write(function->interrupts[vector], 1);
}

void function_report_fatal(struct function *function)
{
    if (!function)
        return;
    event_del(function->timer);
    for (struct slot *slot = function->slots; slot != function->slots + COMMAND_SLOTS; slot++)
        g_clear_pointer(&slot->timer, event_free);
    /* An unplugged device reads as all ones. */
    if (function->device->state == DEVICE_UNPLUGGED)
        put_word(function, PRM_BAR_HEALTH_VERSION, UINT32_MAX);
    put_word(function, PRM_BAR_HEALTH_SYNDROME, SYNDROME_INTERNAL_ERROR << 16);
    put_word(function, PRM_BAR_HEALTH_RESET_REQUEST, BIT(31));
}

/* One doorbell can overwrite another, so every slot is checked after any of them. */
LOOP_CALLBACK(on_timer, argument)
{
    struct function *function = argument;
    int64_t idle;

    put_word(function, PRM_BAR_HEARTBEAT, ++function->heartbeat);
    if (function->config[PCI_COMMAND] & PCI_COMMAND_MASTER &&
        atomic_exchange(bar_word(function, PRM_BAR_DOORBELL), 0)) {
        command_queue_scan(function);
        function->last_command = g_get_monotonic_time();
    }
    idle = g_get_monotonic_time() - function->last_command;
    loop_schedule(function->timer, CLAMP(idle / PAUSES_PER_IDLE_TIME, MIN_PAUSE, MAX_PAUSE));
}

static int describe_region(struct call *call)
{
    struct vfio_region_info info;
    int error = vfio_argument(call, &info, sizeof(info));

    if (error || info.index >= VFIO_PCI_NUM_REGIONS)
        return error ? error : -EINVAL;
    info = (struct vfio_region_info){info.argsz, .index = info.index,
                                     .offset = (uint64_t)info.index << REGION_SHIFT};
    if (info.index == VFIO_PCI_BAR0_REGION_INDEX) {
        info.flags = VFIO_REGION_INFO_FLAG_MMAP;
        info.size = BAR_BYTES;
    } else if (info.index == VFIO_PCI_CONFIG_REGION_INDEX) {
        info.size = PCI_CONFIG_BYTES;
    }
    if (info.size)
        info.flags |= VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
    return vfio_result(call, &info, sizeof(info));
}

static int describe_interrupts(struct call *call, const struct function *function)
{
    struct vfio_irq_info info;
    int error = vfio_argument(call, &info, sizeof(info));

    if (error || info.index >= VFIO_PCI_NUM_IRQS)
        return error ? error : -EINVAL;
    info.flags = VFIO_IRQ_INFO_EVENTFD;
    info.count = info.index == VFIO_PCI_MSIX_IRQ_INDEX ? vector_count(function) : 0;
    return vfio_result(call, &info, sizeof(info));
}

static int set_interrupts(struct call *call, struct function *function)
{
    struct vfio_irq_set set;
    int fds[MAX_VECTORS];
    int error = vfio_argument(call, &set, sizeof(set));

    if (error)
        return error;
    if (set.index != VFIO_PCI_MSIX_IRQ_INDEX ||
        set.flags != (VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER) ||
        !range_fits(set.start, set.count, vector_count(function)) ||
        set.argsz < sizeof(set) + set.count * sizeof(int))
        return -EINVAL;
    if (!process_read(call->process, call->request.address + sizeof(set), fds,
                      set.count * sizeof(int)))
        return -EFAULT;
    for (uint32_t i = 0; i < set.count; i++)
        if (fds[i] >= 0 && (fds[i] = call_fd(call, fds[i])) < 0)
            return fds[i];
    for (uint32_t i = 0; i < set.count; i++) {
        close_fd(&function->interrupts[set.start + i]);
        if (fds[i] >= 0)
            function->interrupts[set.start + i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 0);
    }
    return 0;
}

static int access_config(struct call *call, struct function *function)
{
    const struct wire_request *request = &call->request;
    uint64_t at = request->offset - ((uint64_t)VFIO_PCI_CONFIG_REGION_INDEX << REGION_SHIFT);

    if (!range_fits(at, request->length, PCI_CONFIG_BYTES))
        return -EINVAL;
    if (request->type == WIRE_READ
            ? process_write(call->process, request->address, function->config + at, request->length)
            : process_read(call->process, request->address, function->config + at, request->length))
        return (int)request->length;
    return -EFAULT;
}

static int serve(struct call *call)
{
    struct function *function = call->context->file;

    if (call->request.type == WIRE_READ || call->request.type == WIRE_WRITE)
        return access_config(call, function);
    if (call->request.type != WIRE_VFIO_IOCTL)
        return -EINVAL;
    switch (call->request.length) {
    case VFIO_DEVICE_GET_REGION_INFO:
        return describe_region(call);
    case VFIO_DEVICE_GET_IRQ_INFO:
        return describe_interrupts(call, function);
    case VFIO_DEVICE_SET_IRQS:
        return set_interrupts(call, function);
    default:
        return -ENOTTY;
    }
}

/* The kernel resets a device when its file is opened and closed, which revives dead firmware. */
static void reset(struct device *device)
{
    if (device->state == DEVICE_FATAL)
        device->state = DEVICE_RUNNING;
    g_hash_table_remove_all(device->spaces);
}

static void on_closed(struct context *context)
{
    struct function *function = context->file;
    struct device *device = function->device;

    function_report_fatal(function);
    for (unsigned i = 0; i < MAX_VECTORS; i++)
        close_fd(&function->interrupts[i]);
    g_queue_clear(&context->doorbells);
    g_ptr_array_unref(function->uar_views);
    g_array_unref(function->pages);
    event_free(function->timer);
    pages_free(function->bar);
    process_unref(function->driver);
    g_clear_pointer(&device->group->function, g_free);
    group_release(device->group);
    reset(device);
}

/* The shim recognizes the client's end by its peer's name, so the device's end is bound. */
static int make_connection(int pair[2])
{
    struct sockaddr_un name = {AF_UNIX, WIRE_SOCKET_PREFIX WIRE_VFIO_NODE "device"};
    int error = 0;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    unlink(name.sun_path);
    if (bind(pair[0], (struct sockaddr *)&name, sizeof(name)) < 0 ||
        fcntl(pair[0], F_SETFL, O_NONBLOCK) < 0) {
        error = -errno;
        close(pair[0]);
        close(pair[1]);
    }
    unlink(name.sun_path);
    return error;
}

static void power_up(struct function *function)
{
    const struct firmware_version *firmware = &function->device->firmware;
    uint16_t ids[] = {htole16(PCI_VENDOR), htole16(function->device->attr[ATTR_VENDOR_PART_ID])};

    memcpy(function->config + PCI_VENDOR_ID, ids, sizeof(ids));
    for (unsigned i = 0; i < MAX_VECTORS; i++)
        function->interrupts[i] = -1;
    for (unsigned i = 0; i < COMMAND_SLOTS; i++)
        function->slots[i].function = function;
    put_word(function, PRM_BAR_FIRMWARE, (uint32_t)firmware->minor << 16 | firmware->major);
    put_word(function, PRM_BAR_INTERFACE, PRM_INTERFACE_REVISION << 16 | firmware->build);
    put_word(function, PRM_BAR_QUEUE_LOW, QUEUE_GEOMETRY);
    function->timer = evtimer_new(loop, on_timer, function);
    loop_schedule(function->timer, MIN_PAUSE);
}

int function_open(struct device *device, struct process *driver)
{
    static const struct node_type type = {{"vfio_device", .run = serve}, on_closed};
    struct pages *bar = pages_new("rdmad-emu-bar", BAR_BYTES);
    struct function *function;
    int pair[2];
    int error = bar ? make_connection(pair) : -ENOMEM;

    if (error) {
        pages_free(bar);
        return error;
    }
    reset(device);
    function = device->group->function = g_new(struct function, 1);
    *function = (struct function){.device = device,
                                  .context = context_open(pair[0], device, &type, function),
                                  .container = device->group->container,
                                  .driver = process_ref(driver),
                                  .bar = bar,
                                  .pages = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                                  .uar_views = g_ptr_array_new_with_free_func(g_free)};
    function->context->allocated = function->context->devx = true;
    function->context->opener = driver->pid;
    g_hash_table_insert(function->context->mappings, GSIZE_TO_POINTER(0), bar);
    power_up(function);
    return pair[1];
}

void function_dump(const struct device *device, json_object *to)
{
    const struct function *function = device->group->function;
    json_object *vectors = dump_array(to, "vectors");

    for (unsigned i = 0; function && i < MAX_VECTORS; i++)
        if (function->interrupts[i] >= 0)
            json_object_array_add(vectors, json_object_new_uint64(i));
    dump_number(to, "iommu_group", device->index);
    dump_bool(to, "open", function != NULL);
    dump_bool(to, "initialized", function && function->is_initialized);
    dump_number(to, "firmware_pages", function ? function->pages->len : 0);
    container_dump(device->group->container, to);
}
