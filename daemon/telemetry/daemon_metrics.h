/* SPDX-License-Identifier: MIT */
/* What the daemon counts of itself: events, requests, objects and memory. */
#pragma once

#include "daemon/core/kind.h"
#include "daemon/telemetry/exposition.h"

void rd_metrics_count_request(const struct rd_method *method, int64_t microseconds,
                              bool has_failed);

void rd_daemon_metrics_expose(struct rd_exposition *out);
