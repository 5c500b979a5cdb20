/* SPDX-License-Identifier: MIT */
/* All metrics, as Prometheus' text. */
#pragma once

/*
 * Calls `done` once the ports have been read for a scrape. If they were just read for another, that
 * is before this returns.
 */
void rd_metrics_refresh(void (*done)(void *data), void *data);

/* From the last samples. The caller frees it. */
char *rd_metrics_text(void);
