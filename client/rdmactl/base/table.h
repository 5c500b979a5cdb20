/* SPDX-License-Identifier: MIT */
/* Rows of text in aligned columns. */
#pragma once

#include "client/rdmactl/base/term.h"

typedef struct table Table;

Table *table_new(void);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* All columns come before the first cell. The title is printed in capitals. */
void table_column(Table *table, const char *title, bool right_aligned);

/* Fills rows from left to right, and takes over text. NULL is shown as a dash. */
void table_cell(Table *table, enum style style, char *text);

/* Leaves out the columns in which every cell is NULL. */
void table_print(const Table *table, int indent);
