/* SPDX-License-Identifier: MIT */
/*
 * What is known about a host's RDMA devices and what surrounds them. read.h fills these in, and
 * everything that judges them is a pure function, so facts that were saved as JSON give the same
 * result on any machine. A number that is 0 or a string that is NULL is unknown, or does not apply.
 * Free them with rd_value_clear() and their record.
 */
#pragma once

#include "protocol/field.h"

enum rd_device_role {
    RD_DEVICE_CARD,             /* what jobs use */
    RD_DEVICE_VIRTUAL_FUNCTION, /* or a subfunction; it may leave for a pod at any time */
    RD_DEVICE_REPRESENTOR,      /* or any other Ethernet device that has RDMA turned off */
    RD_DEVICE_MANAGEMENT,       /* an SMI sub-device, or a port that leads only to NVSwitches */
};

/* How much of a device has been read. Each depth includes those before it. */
enum rd_depth {
    RD_DEPTH_NONE,
    RD_DEPTH_NAME,      /* PCI address and driver: no file of the device is opened */
    RD_DEPTH_ROLE,      /* role, GUIDs, model, port numbers and link layers */
    RD_DEPTH_ADDRESSES, /* interfaces, those above them, and GIDs: all from the kernel's memory */
    RD_DEPTH_LINKS,     /* state, rate, bond and firmware: a few firmware commands for each port */
    RD_DEPTH_ALL,       /* P_Keys and the PCIe path */
};

enum rd_protocol {
    RD_PROTOCOL_OTHER,
    RD_PROTOCOL_INFINIBAND,
    RD_PROTOCOL_ROCE,
    RD_PROTOCOL_IWARP,
};

/* The values are those of enum ibv_port_state. */
enum rd_link_state {
    RD_LINK_UNKNOWN,
    RD_LINK_DOWN,
    RD_LINK_INIT,
    RD_LINK_ARMED,
    RD_LINK_ACTIVE,
    RD_LINK_ACTIVE_DEFER,
};

enum rd_answer {
    RD_UNKNOWN,
    RD_NO,
    RD_YES,
};

/* How far a process got when it opened a device. read.h opens none, and leaves it untried. */
enum rd_open_result {
    RD_OPEN_UNTRIED,
    RD_OPEN_OK,
    RD_OPEN_NO_NODE,
    RD_OPEN_DENIED,
    RD_OPEN_NO_PROVIDER,
    RD_OPEN_FAILED,
    RD_OPEN_STALLED,
    RD_OPEN_CRASHED,
};

extern const struct rd_name rd_device_roles[], rd_depths[], rd_protocols[], rd_link_states[],
    rd_answers[], rd_open_results[];

#define RD_HOST_UNKNOWN(X) \
    X(STRING, file, "What should have told", .required = true) \
    X(STRING, reason, "Why it did not", .required = true)
RD_RESULT(rd_host_unknown, RD_HOST_UNKNOWN);

#define RD_HOST_UNKNOWNS(X) \
    X(LIST(STRUCT(rd_host_unknown)), unknowns, "Files that are missing, unreadable or odd")
RD_RESULT(rd_host_unknowns, RD_HOST_UNKNOWNS);

#define RD_PCI_LINK(X) \
    X(U32, speed_mts, "Megatransfers a second in each lane") \
    X(U16, lanes, "Its width")
RD_RESULT(rd_pci_link, RD_PCI_LINK);

#define RD_PCI_HOP(X) \
    X(STRING, address, "The PCI address of a bridge, or of the function", .required = true) \
    X(STRUCT(rd_pci_link), link, "Its link, as it is") \
    X(STRUCT(rd_pci_link), best_link, "The most that this end of the link can do") \
    X(ENUM(rd_answers), redirects, "Whether ACS sends peer-to-peer traffic up to the CPU")
RD_RESULT(rd_pci_hop, RD_PCI_HOP);

#define RD_PCI_FUNCTION(X) \
    X(STRING, address, "Such as 0000:3b:00.0; null for a device that is not on PCI") \
    X(STRING, driver, "The driver that is bound to it") \
    X(U16, vendor_id, "Its vendor", .hex = true) \
    X(U16, device_id, "Its chip", .hex = true) \
    X(U32, numa_node, "Its NUMA node", .nullable = true) \
    X(STRING, iommu, "The type of its IOMMU group, such as identity or DMA-FQ") \
    X(STRING, root, "Its host bridge, such as pci0000:00") \
    X(LIST(STRUCT(rd_pci_hop)), path, "The root port first, and the function last", .max = 64)
RD_RESULT(rd_pci_function, RD_PCI_FUNCTION);

#define RD_HOST_NETDEV(X) \
    X(STRING, name, "The interface", .required = true) \
    X(U32, mtu, "Its MTU") \
    X(ENUM(rd_answers), is_enabled, "Whether it has been set up, with or without a carrier") \
    X(COUNT, carrier_ups, "How often its carrier has come on")
RD_RESULT(rd_host_netdev, RD_HOST_NETDEV);

#define RD_BOND_MEMBER(X) \
    X(STRING, name, "The interface", .required = true) \
    X(ENUM(rd_answers), is_up, "Whether it has a link, and is in the bond's aggregator") \
    X(U32, rate_mbps, "Its rate") \
    X(STRING, pci_address, "Its function, which need have no RDMA device of its own")
RD_RESULT(rd_bond_member, RD_BOND_MEMBER);

#define RD_HOST_BOND(X) \
    X(STRING, name, "The bond's interface; null if the port is in none") \
    X(STRING, mode, "Such as 802.3ad or active-backup") \
    X(LIST(STRUCT(rd_bond_member)), members, "Its members", .max = 256)
RD_RESULT(rd_host_bond, RD_HOST_BOND);

#define RD_HOST_GID(X) \
    X(U32, index, "Its place in the table", .required = true) \
    X(GID, gid, "Its value", .required = true) \
    X(BOOL, is_v2, "Whether it is for RoCE v2") \
    X(STRING, netdev, "The interface that it belongs to") \
    X(BOOL, is_foreign, "Whether that interface is in another network namespace") \
    X(BOOL, is_deprecated, "Whether it is an IPv6 address on its way out") \
    X(U8, prefix_length, "Of the address's subnet, out of the GID's 128 bits", .max = 128)
RD_RESULT(rd_host_gid, RD_HOST_GID);

#define RD_HOST_PORT(X) \
    X(U32, number, "From 1; a representor has hundreds", .required = true, .min = 1) \
    X(ENUM(rd_protocols), protocol, "What it speaks") \
    X(STRING, link_layer, "As sysfs has it: InfiniBand, Ethernet or Unknown") \
    X(STRING, netdev, "The interface of the port itself") \
    X(STRING, connector, "That interface's phys_port_name, such as p0") \
    X(LIST(STRING), uppers, "Bonds, VLANs and other interfaces above it, and those of its GIDs") \
    X(LIST(STRUCT(rd_host_gid)), gids, "The entries in use", .max = 4096) \
    X(ENUM(rd_link_states), state, "Its logical state") \
    X(BOOL, is_link_up, "Whether the physical link is up") \
    X(U32, rate_mbps, "As it reports it while not down; see rd_port_rate()") \
    X(U32, lanes, "Its width, while it is not down") \
    X(LIST(STRUCT(rd_host_netdev)), interfaces, "Those of netdev and uppers in this namespace") \
    X(STRUCT(rd_host_bond), bond, "The bond that it is in") \
    X(U16, sm_lid, "The LID of its subnet manager, on InfiniBand") \
    X(LIST(U16), pkeys, "The partition keys on InfiniBand, by index", .hex = true) \
    X(U32, active_mtu, "The RDMA MTU in bytes. Only verbs tell it, so the caller sets it", \
      .max = 4096) \
    X(U32, max_mtu, "The most that it can be; likewise", .max = 4096) \
    X(BOOL, is_cut_off, "Whether its uplink is down, which its own state does not show") \
    X(BOOL, was_up, "Whether it has been up; the caller may set it from counters or history")
RD_RESULT(rd_host_port, RD_HOST_PORT);

#define RD_HOST_DEVICE(X) \
    X(STRING, name, "Such as mlx5_0", .required = true, .min = 1) \
    X(ENUM(rd_depths), depth, "How much of it has been read", .required = true) \
    X(BOOL, is_ignored, "Whether the setting `ignore` stopped the reading") \
    X(ENUM(rd_device_roles), role, "What it is for") \
    X(STRUCT(rd_pci_function), pci, "Its function; a subfunction has only a driver here") \
    X(STRING, parent, "The PCI address of a virtual function's or subfunction's card") \
    X(GUID, node_guid, "Its GUID", .nullable = true) \
    X(GUID, system_guid, "The system image GUID, which the functions of one card share") \
    X(STRING, board_id, "The model of the card, such as MT_0000000838") \
    X(STRING, firmware, "Its version") \
    X(LIST(STRUCT(rd_host_port)), ports, "Of a representor only one is read") \
    X(U32, uplink, "The number of the port that leads to the wire, in switchdev mode") \
    X(ENUM(rd_open_results), opened, "What came of opening it; the caller may set it") \
    X(INLINE(rd_host_unknowns), gaps, "")
RD_RESULT(rd_host_device, RD_HOST_DEVICE);

#define RD_HOST(X) \
    X(LIST(STRUCT(rd_host_device)), devices, "In the natural order of their names", \
      .required = true, .max = 8192) \
    X(LIST(STRUCT(rd_pci_function)), idle_cards, \
      "Cards on the bus with no RDMA device, but for those in a bond or given to VFIO", \
      .max = 1024) \
    X(LIST(STRUCT(rd_pci_function)), gpus, "NVIDIA's and AMD's", .max = 1024) \
    X(INLINE(rd_host_unknowns), gaps, "")
RD_RESULT(rd_host, RD_HOST);

static inline bool rd_port_is_active(const struct rd_host_port *port)
{
    return port->state == RD_LINK_ACTIVE || port->state == RD_LINK_ACTIVE_DEFER;
}

/* What the port can carry in Mbit/s. In a bond that follows from the members that are up. */
uint32_t rd_port_rate(const struct rd_host_port *port);

/* Whether jobs can reach other hosts through it, as far as the links tell. */
static inline bool rd_port_is_connected(const struct rd_host_port *port)
{
    return rd_port_is_active(port) && !port->is_cut_off;
}

/* Whether the name, or glob, is of the port's interface, one above it, or a member of its bond. */
bool rd_port_has_interface(const struct rd_host_port *port, const char *pattern);

/* Whether a file of its GID table is among the unknowns, and so may hold a better GID. */
bool rd_has_unread_gids(const struct rd_host_device *device, const struct rd_host_port *port);

/* Each of these three is NULL if there is none. */
const struct rd_host_netdev *rd_port_interface(const struct rd_host_port *port, const char *name);
struct rd_host_port *rd_host_find_port(const struct rd_host_device *device, uint32_t number);
struct rd_host_device *rd_host_find_device(const struct rd_host *host, const char *name);

/* Whether the port is read and judged. Of a representor only the uplink is, or else the first. */
bool rd_port_counts(const struct rd_host_device *device, const struct rd_host_port *port);

/* Whether `text` is the device's name, PCI address or GUID, or an interface of one of its ports. */
bool rd_host_device_goes_by(const struct rd_host_device *device, const char *text);

/*
 * The role of the devices that jobs use here. It is that of cards, unless there are virtual
 * functions and no card is within reach, as in a pod or on a BlueField.
 */
enum rd_device_role rd_host_job_role(const struct rd_host *host);

/* The other half of a Socket Direct card, which shows the same port in another slot, or NULL. */
const struct rd_host_device *rd_host_sibling(const struct rd_host *host,
                                             const struct rd_host_device *device);

/* Whether the two have the same chip, board and driver. */
bool rd_same_model(const struct rd_host_device *one, const struct rd_host_device *other);

/* Adds a zeroed element to a LIST member, and gives its address. Earlier addresses become stale. */
#define RD_LIST_APPEND(list) \
    ((__typeof__((list).items))rd_list_grow((struct rd_list *)&(list), sizeof(*(list).items)))
void *rd_list_grow(struct rd_list *list, size_t item_size);
