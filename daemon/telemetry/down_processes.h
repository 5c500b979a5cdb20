/* SPDX-License-Identifier: MIT */
/* Adding to a down in a port's history the processes that it hit. */
#pragma once

#include "daemon/telemetry/history.h"

/* They are entered later, if the down is still in the history by then. */
void rd_down_find_processes(const struct rd_history *history, const struct rd_down *down);
