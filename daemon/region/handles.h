/* SPDX-License-Identifier: MIT */
/*
 * The objects in a shared mlx5 context, by the kernel's handles. Those of another process have no
 * library object here, so these are bare ioctls on the context's descriptor. For workers.
 */
#pragma once

#include <glib.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <stdbool.h>
#include <stdint.h>

struct rd_handle {
    uint16_t type; /* such as UVERBS_OBJECT_QP */
    uint32_t number;
};

/* Arrays here hold struct rd_handle. */
GArray *rd_handles_new(void);
bool rd_handles_contain(const GArray *handles, struct rd_handle handle);

/* Appends those of one type. Nothing is appended for a type that the kernel lacks. */
int rd_handles_list(int context_fd, uint16_t type, GArray *handles);

int rd_handle_destroy(int context_fd, struct rd_handle handle);

/* Destroys all but the `spared`, users first. Returns how many would not go. */
uint32_t rd_handles_sweep(int context_fd, const GArray *spared);
