/* SPDX-License-Identifier: MIT */
/* A device that is bound to vfio-pci, and so has its driver in the client. */
#pragma once

#include "common/prm/function.h"
#include "emulator/firmware/firmware.h"

enum {
    COMMAND_SLOTS = 32,
    MAX_VECTORS = 1024,
    PCI_CONFIG_BYTES = 256,
    BAR_BYTES = 64 << 20,
};

/* An IOMMU domain. */
struct container;

/* A device's IOMMU group, in which it is alone. */
struct vfio_group {
    struct listener *node;
    unsigned holders; /* its open file, and its device's */
    struct container *container;
    struct function *function;
};

struct slot {
    struct function *function;
    const char *stalled; /* the command that is held in it, or NULL */
    struct event *timer;
};

/* The device while its file is open. Closing that resets it. */
struct function {
    struct device *device;
    struct context *context; /* owns the objects that commands create */
    struct container *container;
    struct process *driver;

    struct pages *bar;
    uint8_t config[PCI_CONFIG_BYTES];
    int interrupts[MAX_VECTORS]; /* eventfds, or -1 */
    struct event *timer;
    int64_t last_command;
    uint32_t heartbeat;
    struct slot slots[COMMAND_SLOTS];

    bool is_enabled, is_initialized, has_roce;
    GArray *pages;        /* the addresses that firmware has been given */
    int64_t pages_wanted; /* more than it has; negative if it has some to spare */
    bool awaits_pages;
    GPtrArray *uar_views; /* struct pages within the BAR */
};

static inline struct function *function_of(const struct mailbox *box)
{
    return box->device->group->function;
}

/* group.c */
/* Makes it a VFIO device at that address, which is then its name too. */
bool device_bind_to_vfio(struct device *device, const char *address, GError **error);
/* The device's file has been closed. */
void group_release(struct vfio_group *group);

/* container.c */
bool containers_listen(void);
void containers_stop(void);
/* The container whose file @fd is, or NULL. */
struct container *container_find(int fd);
void container_attach(struct container *container);
void container_detach(struct container *container);
bool container_has_iommu(const struct container *container);
/* DMA. False for an address that is not mapped. */
bool container_read(const struct container *container, uint64_t iova, void *data, size_t size);
bool container_write(const struct container *container, uint64_t iova, const void *data,
                     size_t size);
/* How many bytes its mapping has from @iova on, and their address in the driver. */
uint64_t container_translate(const struct container *container, uint64_t iova, uint64_t *address);
void container_dump(const struct container *container, json_object *to);

/* Copy an ioctl's argument; the first checks its `argsz`. They return 0 or a negative errno. */
int vfio_argument(const struct call *call, void *argument, size_t size);
int vfio_result(const struct call *call, const void *argument, size_t size);

/* function.c. Opening returns the client's descriptor, or a negative errno. */
int function_open(struct device *device, struct process *driver);
void function_interrupt(const struct function *function, unsigned vector);
/* Shows in the BAR's health registers that the device has failed or left. It accepts NULL. */
void function_report_fatal(struct function *function);
void function_dump(const struct device *device, json_object *to);
_Atomic uint32_t *bar_word(const struct function *function, size_t offset);

/* command_queue.c */
void command_queue_scan(struct function *function);
void command_queue_release(struct device *device);
void command_queue_dump_stalled(const struct function *function, json_object *names);

/* destroy.c. The type of object that a command destroys, or NULL if it is no such command. */
const struct object_type *destroyed_type(const struct mailbox *box);
enum prm_status destroy_object(struct mailbox *box, const struct object_type *type);

/* startup.c. Has firmware ask for so many more pages, or fewer. */
void function_want_pages(struct function *function, int64_t change);

/* eq.c */
/* Posts an entry to the EQs that ask for its type. */
void eq_broadcast(const struct device *device, const uint8_t *eqe);
/* Tells the EQ that a CQ uses of its completion. */
void eq_post_completion(const struct object *cq);
/* The EQ with that number, or NULL. */
struct object *eq_find(const struct device *device, uint64_t eqn);

/* direct_memory.c */
extern const struct object_type direct_mkey_type;
/* The entry at @index in a list of page addresses. */
uint64_t page_list_get(const uint8_t *list, size_t index);
