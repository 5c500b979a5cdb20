/* SPDX-License-Identifier: MIT */
/* An emulated device with its one port: attributes, addresses, counters and life cycle. */
#pragma once

#include "emulator/core/attributes.h"
#include "emulator/core/util.h"

#include <infiniband/verbs.h>
#include <net/ethernet.h>
#include <net/if.h>

enum {
    MAX_DEVICES = 32,
    MAX_GIDS = 256,
    PORT_NUMBER = 1,
    VENDOR_ID = 0x02c9,
    GID_TEXT_SIZE = 40,
    FIRMWARE_MAJOR = 22,
    FIRMWARE_MINOR = 36,
    FIRMWARE_BUILD = 1010,
};

#define COUNTERS(X) \
    X(XMIT_BYTES, "counters/port_xmit_data") \
    X(RCV_BYTES, "counters/port_rcv_data") \
    X(XMIT_PACKETS, "counters/port_xmit_packets") \
    X(RCV_PACKETS, "counters/port_rcv_packets") \
    X(LINK_DOWNED, "counters/link_downed") \
    X(XMIT_DISCARDS, "counters/port_xmit_discards") \
    X(RX_WRITE_REQUESTS, "hw_counters/rx_write_requests") \
    X(RX_READ_REQUESTS, "hw_counters/rx_read_requests") \
    X(RX_ATOMIC_REQUESTS, "hw_counters/rx_atomic_requests") \
    X(OUT_OF_BUFFER, "hw_counters/out_of_buffer") \
    X(RNR_NAK_RETRY_ERR, "hw_counters/rnr_nak_retry_err") \
    X(LOCAL_ACK_TIMEOUT_ERR, "hw_counters/local_ack_timeout_err") \
    X(REQ_CQE_ERROR, "hw_counters/req_cqe_error") \
    X(REQ_CQE_FLUSH_ERROR, "hw_counters/req_cqe_flush_error") \
    X(RESP_CQE_ERROR, "hw_counters/resp_cqe_error") \
    X(RESP_CQE_FLUSH_ERROR, "hw_counters/resp_cqe_flush_error") \
    X(RESP_REMOTE_ACCESS_ERRORS, "hw_counters/resp_remote_access_errors")

#define COUNTER_CONSTANT(id, path) COUNTER_##id,
enum counter {
    COUNTERS(COUNTER_CONSTANT) COUNTER_COUNT
};
#undef COUNTER_CONSTANT

struct gid_entry {
    bool valid;
    union ibv_gid gid;
    enum ibv_gid_type type;
    char netdev[IF_NAMESIZE];
};

enum device_state {
    DEVICE_UNPLUGGED,
    DEVICE_RUNNING,
    DEVICE_FATAL,
};

struct device;
struct object;

/* What a device that is bound to vfio-pci does differently. The VFIO layer fills this in. */
struct vfio_ops {
    bool (*plug)(struct device *device, GError **error);
    /* Called once the state has become unplugged or fatal. */
    void (*stop)(struct device *device);
    void (*release_stalled)(struct device *device);
    /* Adds to the device's entry in the dump, after everything else. */
    void (*dump)(const struct device *device, json_object *to);
    /* The driver makes the event queues (EQs), which on other devices are the kernel's. */
    struct object *(*find_eq)(const struct device *device, uint64_t eqn);
    void (*post_event)(const struct device *device, const uint8_t *eqe);
    void (*post_completion)(const struct object *cq);
};

struct device {
    unsigned index;
    char name[IBV_SYSFS_NAME_MAX];
    char pci_address[16];
    char netdev[IF_NAMESIZE];
    uint8_t mac[ETH_ALEN];
    const char *profile;
    uint64_t attr[ATTR_COUNT];
    struct gid_entry gids[MAX_GIDS];

    enum device_state state;
    struct listener *node;
    const struct vfio_ops *vfio; /* NULL unless it is bound to vfio-pci */
    struct vfio_group *group;    /* likewise; private to that layer, and freed with the device */
    GQueue contexts;             /* the live ones */
    GHashTable *spaces;          /* name to the objects numbered in that space; object.c */
    GHashTable *object_counts;   /* object type to how many there are; object.c */
    GTree *command_counts;       /* fault.c */
    GQueue faults;               /* fault.c */

    uint64_t counters[COUNTER_COUNT];
    uint64_t published[COUNTER_COUNT]; /* the values last written to sysfs */
};

extern GPtrArray *devices;

/* Walks a GQueue. The body may remove the current element. */
#define QUEUE_FOREACH(type, item, queue) \
    for (GList *item##_link = (queue)->head, *item##_next; item##_link; item##_link = item##_next) \
        for (type *item = (item##_next = item##_link->next, item##_link->data); item; item = NULL)

/* device.c */
struct device *device_add(void);
void device_free_all(void);
struct device *device_find(const char *name_or_address, GError **error);
bool device_plug(struct device *device, GError **error);
void device_unplug(struct device *device);
void device_fail(struct device *device);
void device_set_port(struct device *device, bool up);
bool device_is_active(const struct device *device);
/* Tells every context of a port or device event. */
void device_raise(struct device *device, enum ibv_event_type type);
void device_count(struct device *device, enum counter counter, uint64_t amount);
void device_dump(const struct device *device, json_object *to);

/* settings.c */
bool device_set_profile(struct device *device, const char *name, GError **error);
/* Applies NAME=VALUE. */
bool device_set(struct device *device, const char *setting, GError **error);
void device_dump_attributes(const struct device *device, json_object *to);
enum ibv_mtu mtu_from_bytes(uint64_t bytes);

/* gid.c */
void gid_set_defaults(struct device *device);
/* @address may be "none"; @type and @netdev may be NULL. */
bool gid_set(struct device *device, const char *index, const char *address, const char *type,
             const char *netdev, GError **error);
/* NULL where the table has no entry. */
const struct gid_entry *gid_at(const struct device *device, unsigned index);
bool gid_is_local(const struct device *device, const uint8_t gid[16]);
bool gid_is_ipv4(const uint8_t gid[16]);
bool gid_is_multicast(const uint8_t gid[16]);
const char *gid_format(const uint8_t gid[16], char text[GID_TEXT_SIZE]);
void dump_gid(json_object *to, const char *key, const uint8_t gid[16]);
void gid_dump_table(const struct device *device, json_object *to);

/* sysfs.c */
void sysfs_create(void);
void sysfs_add(struct device *device);
void sysfs_add_vfio(const struct device *device);
void sysfs_remove(const struct device *device);
void sysfs_rename(struct device *device, const char *name);
void sysfs_update_port(const struct device *device);
void sysfs_update_gids(const struct device *device);
void sysfs_update_counters(struct device *device);
/* The interface index of an emulated network device, which is given one on first use. */
unsigned sysfs_ifindex(const char *netdev);
