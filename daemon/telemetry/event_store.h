/* SPDX-License-Identifier: MIT */
/* The event log's copy in the state directory. */
#pragma once

/* Puts the stored events back into the log. Call it after rd_ids_load(), before any new event. */
void rd_event_store_load(void);
