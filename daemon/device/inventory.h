/* SPDX-License-Identifier: MIT */
/* What a device and its ports report. Reading it can block, so that is for workers. */
#pragma once

#include "common/host/facts.h"
#include "daemon/device/attributes.h"
#include "protocol/error.h"

struct rd_device;

#define RD_SPEED_NDR 128 /* the highest code that ibv_port_attr.active_speed holds */
#define RD_SPEED_XDR 256

#define RD_PORT(X) \
    X(U32, port, "Its number, from 1", .column = true) \
    X(STRING, netdev, "Its network interface", .nullable = true, .column = true) \
    X(LIST(STRING), interfaces, "Its own interface, its bond's members, and those above it") \
    X(LIST(U16), pkeys, "Its partition keys on InfiniBand, by index", .hex = true) \
    X(RATE, rate_mbps, "Link rate; null if a code is unknown", .unit = "Mbit/s", .nullable = true, \
      .column = true) \
    X(STRING, speed, "Name of the lane speed, such as ndr", .nullable = true) \
    X(U32, lanes, "Link width", .nullable = true) \
    X(U32, active_speed_ex, "Code of the lane speed, also beyond 128; 0 if it cannot be told") \
    X(INLINE(ibv_port_attr), attr, "")
RD_RESULT(rd_port, RD_PORT);

#define RD_GID_ENTRY(X) \
    X(U32, port, "Its port", .column = true) \
    X(U32, index, "Its place in the port's table", .column = true) \
    X(GID, gid, "The GID", .column = true) \
    X(ENUM(rd_gid_types), type, "The protocol it is for", .column = true) \
    X(STRING, address, "The IP address it stands for", .nullable = true, .column = true) \
    X(STRING, netdev, "The network interface it belongs to", .nullable = true, .column = true) \
    X(BOOL, foreign, "Whether that interface is in another network namespace than the daemon") \
    X(BOOL, deprecated, "Whether it is an IPv6 address on its way out")
RD_RESULT(rd_gid_entry, RD_GID_ENTRY);

/* All that changes while a device runs. Reference-counted, and never changed once it is shared. */
#define RD_PORTS(X) \
    X(LIST(STRUCT(rd_port)), ports, "The ports") \
    X(LIST(STRUCT(rd_gid_entry)), gids, "The GIDs in use, of all ports")
RD_RESULT(rd_ports, RD_PORTS);

#define RD_DEVICE_INFO(X) \
    X(STRING, name, "Its name", .column = true) \
    X(ENUM(rd_device_roles), role, "What it is for; null if it is bound to vfio-pci", \
      .nullable = true, .column = true) \
    X(STRING, driver, "Its kernel driver", .nullable = true, .column = true) \
    X(STRING, pci_address, "Its PCI address", .nullable = true, .column = true) \
    X(STRING, parent, "The PCI address of a virtual function's card", .nullable = true) \
    X(INT, index, "The kernel's index for it, which a rename keeps", .nullable = true) \
    X(ENUM(rd_node_types), node_type, "What sort of node it is") \
    X(ENUM(rd_transport_types), transport_type, "Its transport") \
    X(BOOL, mlx5, "Whether it has the mlx5 direct verbs") \
    X(BOOL, vfio, "Whether it is bound to vfio-pci, which leaves few of the verbs") \
    X(U32, num_comp_vectors, "Number of completion vectors") \
    X(INLINE(ibv_device_attr_ex), attr, "") \
    X(LIST(STRUCT(rd_port)), ports, "Its ports", .column = true)
RD_RESULT(rd_device_info, RD_DEVICE_INFO);

int rd_ports_read(const struct rd_device *device, struct ibv_context *verbs,
                  struct rd_ports **result);

/* A copy that the caller may change until it is shared. */
struct rd_ports *rd_ports_copy(const struct rd_ports *ports);

struct rd_ports *rd_ports_ref(struct rd_ports *ports);
void rd_ports_unref(struct rd_ports *ports); /* accepts NULL */

typedef struct rd_ports rd_ports;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_ports, rd_ports_unref)

/* Refuses a port that the device does not have, or that the verbs cannot name. */
int rd_check_port(const struct rd_device *device, uint32_t port, const char *field,
                  struct rd_error *error);

/* NULL if that index is empty. */
const struct rd_gid_entry *rd_gid_at(const struct rd_ports *ports, uint32_t port, uint32_t index);

/* The entry with the same port, GID and type, wherever it stands now; or NULL. */
const struct rd_gid_entry *rd_gid_like(const struct rd_ports *ports,
                                       const struct rd_gid_entry *like);

/* 0 for a code that is not known. */
uint32_t rd_lane_count(uint8_t width_code);

/* The code of a speed from NDR on, by the rate of a lane in Mbit/s; 0 if none is known. */
uint32_t rd_speed_code(uint32_t lane_mbps);

/* Fills in the rate, speed and lanes from the port's codes. */
void rd_port_work_out_rate(struct rd_port *port);
