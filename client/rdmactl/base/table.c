/* SPDX-License-Identifier: MIT */
/* Measures and prints tables. Nothing is cut short, so the output is safe to copy from. */
#include "client/rdmactl/base/table.h"

enum {
    GUTTER = 2
};

struct cell {
    char *text;
    enum style style;
};

struct column {
    int width;
    bool right_aligned;
    bool used;
};

struct table {
    GArray *columns;
    GArray *cells; /* row by row, titles first */
};

Table *table_new(void)
{
    Table *table = g_new(Table, 1);

    table->columns = g_array_new(false, false, sizeof(struct column));
    table->cells = g_array_new(false, false, sizeof(struct cell));
    return table;
}

void table_free(Table *table)
{
    for (unsigned i = 0; i < table->cells->len; i++)
        g_free(g_array_index(table->cells, struct cell, i).text);
    g_array_unref(table->cells);
    g_array_unref(table->columns);
    g_free(table);
}

static struct column *column_of(const Table *table, unsigned cell)
{
    return &g_array_index(table->columns, struct column, cell % table->columns->len);
}

void table_column(Table *table, const char *title, bool right_aligned)
{
    struct column column = {term_text_width(title), right_aligned, false};
    struct cell cell = {g_ascii_strup(title, -1), STYLE_BOLD};

    g_array_append_val(table->columns, column);
    g_array_append_val(table->cells, cell);
}

void table_cell(Table *table, enum style style, char *text)
{
    struct column *column = column_of(table, table->cells->len);
    struct cell cell = {text ? text : g_strdup("-"), text ? style : STYLE_DIM};
    int width = term_text_width(cell.text);

    column->used |= text != NULL;
    column->width = MAX(column->width, width);
    g_array_append_val(table->cells, cell);
}

void table_print(const Table *table, int indent)
{
    int padding = indent;

    for (unsigned i = 0; i < table->cells->len; i++) {
        const struct cell *cell = &g_array_index(table->cells, struct cell, i);
        const struct column *column = column_of(table, i);

        if (column->used) {
            int spare = column->width - term_text_width(cell->text);

            printf("%*s", padding + (column->right_aligned ? spare : 0), "");
            term_print(stdout, cell->style, cell->text);
            padding = GUTTER + (column->right_aligned ? 0 : spare);
        }
        if ((i + 1) % table->columns->len == 0) {
            putchar('\n');
            padding = indent;
        }
    }
}
