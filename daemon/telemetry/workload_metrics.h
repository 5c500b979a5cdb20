/* SPDX-License-Identifier: MIT */
/* Metrics by workload. They name people's jobs, so they exist only if the settings ask. */
#pragma once

#include "daemon/telemetry/exposition.h"

/* Scans the devices if these metrics are on. It may call `done` before it returns. */
void rd_workload_metrics_refresh(void (*done)(void *data), void *data);

/* From the last refresh. */
void rd_workload_metrics_expose(struct rd_exposition *out);
