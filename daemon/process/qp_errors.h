/* SPDX-License-Identifier: MIT */
/* The event for another process's QPs that have gone into the error state. */
#pragma once

#include "daemon/core/event.h"
#include "daemon/process/snapshot.h"

extern const struct rd_event_type rd_process_qp_error_event;

/* Raises it for each process with a QP in error that was not so in `before`, which may be NULL. */
void rd_qp_errors_report(const struct rd_device *device, const struct rd_snapshot *before,
                         const struct rd_snapshot *now);
