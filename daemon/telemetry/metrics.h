/* SPDX-License-Identifier: MIT */
/* All metrics, as Prometheus' text. */
#pragma once

/* From the last samples: rd_sampler_refresh() makes them fresh. The caller frees it. */
char *rd_metrics_text(void);
