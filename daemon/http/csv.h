/* JSON answers as CSV tables. No I/O. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

#define TABLE_COLUMN_LIMIT 2048

/* Appends the header line that a table of such objects would have. */
void table_add_heading(struct buf *out, json_t *row);

/* Appends a header line and a line for each object in the array `rows`. The columns are all that
 * any row has; nested members become "counters.cycles", and a list of plain values is one cell
 * with spaces between them. Null is an empty cell. Fails with -E2BIG. */
int table_add_csv(struct buf *out, const json_t *rows, struct error *error);
