/* SPDX-License-Identifier: MIT */
/*
 * Scheduling elements made by firmware commands, for contexts in which libmlx5's own will not do:
 * it hides an element's id and cannot adopt one, and it has none on a VFIO device.
 */
#pragma once

#include "daemon/mlx5/qos/sched.h"

bool rd_sched_is_devx(const struct rd_context *context);

/* Whether the firmware says that it has no weights. False if it cannot be asked. */
bool rd_sched_lacks_weights(struct rd_call *call);

/* A kind's functions. `parent` is NULL for a root, and `changes` as in rd_sched_attr(). */
int rd_sched_devx_create(struct rd_call *call, const struct rd_object *parent,
                         const struct rd_sched_values *values);
int rd_sched_devx_modify(struct rd_call *call, const struct rd_object *parent,
                         const struct rd_sched_values *values,
                         const struct rd_sched_values *changes);
int rd_sched_devx_adopt(struct rd_call *call, const struct rd_object *parent,
                        const struct rd_sched_values *values);
int rd_sched_devx_destroy(struct rd_call *call);

/* As rd_exchange_status(), but a refusal has the errno that libmlx5's own calls would give it. */
struct rd_exchange;
int rd_sched_status(struct rd_call *call, const struct rd_exchange *exchange, int returned);
