/* Aligned tables that are safe on a terminal, whatever the cells hold:
 *
 *     AUTO_TABLE struct table table = {0};
 *     table_columns(&table, "NAME\t>TIME");
 *     table_cell(&table, name);
 *     table_cell(&table, show_duration(seconds).text);
 *     table_print(&table, stdout);
 */
#pragma once

#include "lib/util/buf.h"

struct table {
    const char *indent; /* before each line; may be NULL */
    size_t cell_limit;  /* cells wider than this are cut, but not in the last column; 0 for none */
    bool *right;
    size_t n_columns;
    struct table_cell {
        char *text;
        double joules; /* NAN, or an energy that goes before the text */
    } * cells;         /* row by row, the headings first */
    size_t n_cells;
};

/* Adds columns, before any cell. Headings are between tabs; a leading > aligns that column right.
 * Where all headings are empty, they take no line. */
void table_columns(struct table *table, const char *headings);

/* Adds one column, whose heading may be anyone's text. */
void table_column(struct table *table, const char *heading, bool right);

/* Fills the next cell, row by row. NULL is shown as "-". */
void table_cell(struct table *table, const char *text);
void table_cellf(struct table *table, const char *format, ...) PRINTF(2, 3);

/* An energy, in the same unit as the others of its column, and then the `remark`. */
void table_energy_cell(struct table *table, double joules, const char *remark);

/* Leaves the rest of the row blank. */
void table_end_row(struct table *table);

/* Takes out the column of that heading if each of its cells is "-". The rows must be whole. */
void table_drop_if_missing(struct table *table, const char *heading);

void table_print(const struct table *table, FILE *out);
void table_release(struct table *table);
#define AUTO_TABLE __attribute__((cleanup(table_release)))
