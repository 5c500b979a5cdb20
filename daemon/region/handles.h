/* SPDX-License-Identifier: MIT */
/*
 * The objects in an mlx5 context, by the kernel's handles. Those of another process have no
 * library object here, so these are bare ioctls on the context's descriptor. For workers.
 */
#pragma once

#include "common/prm/command.h"
#include "protocol/field.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#define RD_MAX_ATTRIBUTES 4

struct rd_handle {
    uint16_t type; /* such as UVERBS_OBJECT_QP */
    uint32_t number;
};

/* A header and its attributes. */
struct rd_ioctl {
    _Alignas(struct ib_uverbs_ioctl_hdr) uint8_t header[sizeof(struct ib_uverbs_ioctl_hdr)];
    struct ib_uverbs_attr attributes[RD_MAX_ATTRIBUTES];
};

/* The buffers of a DevX create, from which its outcome can be read even after a crash. */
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

/* One argument of a method: a value of up to 8 bytes, or the address of an input or an output. */
struct ib_uverbs_attr rd_attribute(uint16_t id, uint16_t length, uint64_t data);

/* Calls a method that creates an object of `handle->type`. The first attribute is its handle. */
int rd_handle_create(int context_fd, uint16_t method, const struct ib_uverbs_attr *attributes,
                     uint16_t count, struct rd_handle *handle);

int rd_handle_destroy(int context_fd, struct rd_handle handle);

/* Firmware commands. libmlx5 before 63 neither tells a DevX object's handle nor takes one. */
int rd_handle_create_devx(int context_fd, const struct rd_bytes *in, struct rd_devx_birth *birth);
bool rd_devx_was_born(const struct rd_devx_birth *birth, struct rd_handle *handle);
/* `method` is MLX5_IB_METHOD_DEVX_OBJ_QUERY or _MODIFY. */
int rd_handle_command(int context_fd, uint16_t method, uint32_t number, const struct rd_bytes *in,
                      const struct rd_bytes *out);

/* Appends the handles of all types, users before what they use. False if some may be missing. */
bool rd_handles_list_all(int context_fd, GArray *handles);

/* Leaves in the array those that could not be destroyed. */
void rd_handles_destroy(int context_fd, GArray *handles);

/* Moves a QP to the error state. */
int rd_handle_stop_qp(int context_fd, uint32_t number);

/* Asks for its state and its peer. */
int rd_handle_query_qp(int context_fd, uint32_t number, struct ib_uverbs_query_qp_resp *response);

/* Destroys every memory window, and keeps its handle taken with an unbound one on this PD. */
void rd_handles_replace_windows(int context_fd, uint32_t pd);
