/* SPDX-License-Identifier: MIT */
/*
 * The objects in a shared mlx5 context, by the kernel's handles. Those of another process have no
 * library object here, so these are bare ioctls on the context's descriptor. For workers.
 */
#pragma once

#include "prm/command.h"
#include "protocol/field.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#define RD_MOST_ATTRIBUTES 3

struct rd_handle {
    uint16_t type; /* such as UVERBS_OBJECT_QP */
    uint32_t number;
};

/* A header and its attributes. */
struct rd_ioctl {
    _Alignas(struct ib_uverbs_ioctl_hdr) uint8_t header[sizeof(struct ib_uverbs_ioctl_hdr)];
    struct ib_uverbs_attr attributes[RD_MOST_ATTRIBUTES];
};

/* All that the kernel writes when it makes a DevX object. */
struct rd_devx_birth {
    struct rd_ioctl command;
    uint8_t out[PRM_HEADER_BYTES];
};

/* Arrays here hold struct rd_handle. */
GArray *rd_handles_new(void);
bool rd_handles_contain(const GArray *handles, struct rd_handle handle);
void rd_handles_remove(GArray *handles, struct rd_handle handle);

/* Appends those of one type. Nothing is appended for a type that the kernel lacks. */
int rd_handles_list(int context_fd, uint16_t type, GArray *handles);

int rd_handle_destroy(int context_fd, struct rd_handle handle);

/* Firmware commands. libmlx5 before 63 neither tells a DevX object's handle nor takes one. */
int rd_handle_create_devx(int context_fd, const struct rd_bytes *in, struct rd_devx_birth *birth);
bool rd_devx_was_born(const struct rd_devx_birth *birth, struct rd_handle *handle);
int rd_handle_modify(int context_fd, uint32_t number, const struct rd_bytes *in,
                     const struct rd_bytes *out);
int rd_handle_query(int context_fd, uint32_t number, const struct rd_bytes *in,
                    const struct rd_bytes *out);

/* Destroys all but the `spared`, users first. Returns how many would not go. */
uint32_t rd_handles_sweep(int context_fd, const GArray *spared);
