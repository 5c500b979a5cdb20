/* SPDX-License-Identifier: MIT */
/* The objects of every process on a device, as RDMA netlink lists them. For workers. */
#pragma once

#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>

/* `entry` has an object's attributes by RDMA_NLDEV_ATTR_*, and NULL for those that it lacks. */
typedef void (*rd_resource_visitor)(const struct nlattr *const *entry, void *data);

/* `command` is such as RDMA_NLDEV_CMD_RES_QP_GET, and `table` such as RDMA_NLDEV_ATTR_RES_QP. */
int rd_resources_visit(int device_index, uint16_t command, uint16_t table,
                       rd_resource_visitor visit, void *data);

/* The same for a table within an entry. */
void rd_resources_visit_nest(const struct nlattr *nest, rd_resource_visitor visit, void *data);
