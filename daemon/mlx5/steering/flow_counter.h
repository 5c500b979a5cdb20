/* SPDX-License-Identifier: MIT */
/* What rules need to know of a flow_counter, whose `hw` is a struct mlx5dv_devx_obj. */
#pragma once

#include "daemon/core/kind.h"

/* Refuses an offset beyond the bulk, as the parameter `field`. The counter may be only planned. */
int rd_flow_counter_check_offset(struct rd_call *call, const struct rd_object *counter,
                                 uint32_t offset, const char *field);
