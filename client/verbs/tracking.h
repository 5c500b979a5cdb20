/* SPDX-License-Identifier: MIT */
/* Records which handles this process holds in a shared context; see protocol/sharing.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tracking;

/*
 * For one attachment, before the context is imported; or with `is_imported`, when it joins an
 * import. The descriptors stay the caller's. NULL with errno on failure.
 */
struct tracking *tracking_begin(int context_fd, uint32_t epoch, int table_fd, bool is_imported);

/* Before the context is closed. Accepts NULL. */
void tracking_end(struct tracking *tracking);

struct rd_qp_slot;

/*
 * Gives, once, the handle of the QP that this thread has created last, if it is in this context.
 * From then on a QP's slot in `table` is freed just before the QP is destroyed.
 */
bool tracking_take_last_qp(struct tracking *tracking, struct rd_qp_slot *table, uint32_t *handle);
