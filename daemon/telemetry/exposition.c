/* SPDX-License-Identifier: MIT */
/* Prometheus' text format. */
#include "daemon/telemetry/exposition.h"

#include "protocol/printable.h"

#include <inttypes.h>
#include <string.h>

#define PREFIX "rdmad_"

struct rd_exposition {
    GTree *families; /* name -> GString */
};

static int compare_names(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

struct rd_exposition *rd_exposition_new(void)
{
    struct rd_exposition *exposition = g_new(struct rd_exposition, 1);

    exposition->families = g_tree_new_full(compare_names, NULL, g_free, NULL);
    return exposition;
}

char *rd_exposition_finish(struct rd_exposition *exposition)
{
    GString *text = g_string_new(NULL);

    for (GTreeNode *node = g_tree_node_first(exposition->families); node;
         node = g_tree_node_next(node)) {
        g_autoptr(GString) family = g_tree_node_value(node);

        g_string_append(text, family->str);
    }
    g_tree_unref(exposition->families);
    g_free(exposition);
    return g_string_free(text, FALSE);
}

/* The format has an escape only for newline, so other control characters become text such as \x1b.
 */
static void append_escaped(GString *out, const char *value)
{
    g_auto(GStrv) lines = g_strsplit(value, "\n", -1);

    for (char **line = lines; *line; line++) {
        g_autofree char *printable = rd_printable(*line);

        if (line != lines)
            g_string_append(out, "\\n");
        for (const char *c = printable; *c; c++) {
            if (*c == '\\' || *c == '"')
                g_string_append_c(out, '\\');
            g_string_append_c(out, *c);
        }
    }
}

/* Returns the family's text, with a line begun that lacks its value. */
static GString *begin_sample(struct rd_exposition *exposition, const struct rd_metric *metric,
                             const char *suffix, const char *const *labels)
{
    GString *out = g_tree_lookup(exposition->families, metric->name);

    if (!out) {
        out = g_string_new(NULL);
        g_string_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", metric->name,
                        metric->help, metric->name, metric->type);
        g_tree_insert(exposition->families, g_strdup(metric->name), out);
    }
    g_string_append_printf(out, PREFIX "%s%s", metric->name, suffix);
    for (const char *const *label = labels; label && *label; label += 2) {
        g_string_append_printf(out, "%c%s=\"", label == labels ? '{' : ',', label[0]);
        append_escaped(out, label[1] ? label[1] : "");
        g_string_append(out, label[2] ? "\"" : "\"}");
    }
    return out;
}

void rd_expose(struct rd_exposition *exposition, const struct rd_metric *metric,
               const char *const *labels, uint64_t value)
{
    g_string_append_printf(begin_sample(exposition, metric, "", labels), " %" PRIu64 "\n", value);
}

void rd_expose_real(struct rd_exposition *exposition, const struct rd_metric *metric,
                    const char *suffix, const char *const *labels, double value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];

    g_string_append_printf(begin_sample(exposition, metric, suffix, labels), " %s\n",
                           g_ascii_formatd(text, sizeof(text), "%.15g", value));
}
