/* SPDX-License-Identifier: MIT */
/* Prometheus' text format, in which all samples of a metric must stand together. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct rd_exposition;

struct rd_metric {
    const char *name; /* after "rdmad_" */
    const char *type;
    const char *help;
};

/* Names and values in turn. */
#define RD_LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct rd_exposition *rd_exposition_new(void);

/* Frees it. The caller frees the text. */
char *rd_exposition_finish(struct rd_exposition *exposition);

/* In any order. `labels` may be NULL. */
void rd_expose(struct rd_exposition *exposition, const struct rd_metric *metric,
               const char *const *labels, uint64_t value);

/* `suffix` is that of a histogram's series, or "". */
void rd_expose_real(struct rd_exposition *exposition, const struct rd_metric *metric,
                    const char *suffix, const char *const *labels, double value);
