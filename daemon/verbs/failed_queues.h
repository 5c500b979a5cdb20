/* SPDX-License-Identifier: MIT */
/* A completion with an error is often the only sign that its QP or WQ has changed state. */
#pragma once

#include "daemon/core/kind.h"

/*
 * On a worker: updates the state of the CQ's users after failed completions whose qp_num are the
 * keys of `numbers`. Returns those updated in an array that ends with NULL. The caller frees it,
 * and it holds no references.
 */
struct rd_object **rd_failed_queues_update(const struct rd_object *cq, GHashTable *numbers);

/* On the loop, before the lock is released: lets lists see the updates. Accepts NULL. */
void rd_failed_queues_show(struct rd_object *const *queues);
