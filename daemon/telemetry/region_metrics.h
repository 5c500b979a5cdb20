/* SPDX-License-Identifier: MIT */
/* The metrics of regions. Anybody may read them, so they are sums that name no region or user. */
#pragma once

#include "daemon/telemetry/exposition.h"

void rd_region_metrics_expose(struct rd_exposition *out);
