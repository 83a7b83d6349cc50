/* Named columns of a CSV or TSV table, as programs write it and spreadsheets save it. */
#pragma once

#include "lib/model/model.h"

#define INPUT_TABLE_MAX_BYTES ((size_t)1 << 30)
#define INPUT_TABLE_MAX_CELLS 100000000 /* in the wanted columns */

/* What a column is for: an enum model_role, or one of these. */
enum { USE_TARGET = INPUT_ROLE_COUNT, USE_GROUP, USE_OTHER };

struct column {
    char *name;
    int use;
    int kind; /* a target's enum model_kind */
    bool optional;
    char *unit;     /* as its cells or a line of units give it; may be NULL */
    double *values; /* for each row, NAN where empty or absent; a group's number, from 0 */
};

/* A zeroed one is empty. */
struct input_table {
    struct column *columns;
    size_t n_columns, n_rows;
    char decimal;  /* the decimal mark, if the user named it */
    size_t *lines; /* where each row is in the file; NULL without one */
    json_t *notes; /* sentences on what was left out, for the user; may be NULL */
};

/* Asks for a column. The result is valid until the next call. */
struct column *input_table_want(struct input_table *table, const char *name, int use);

/* Fills the columns. The header is the line that names most of them, and tells the separator.
 * -EINVAL, with the line, for what is wrong or ambiguous. */
int input_table_parse(struct input_table *table, const struct buf *text, struct error *error);

/* The same from a file, or from standard input for "-". */
int input_table_load(struct input_table *table, const char *path, struct error *error);

/* " (LEAD line N)" for a note on that row; "" if the table is not from a file. */
struct input_table_line {
    char text[48];
};
struct input_table_line input_table_line(const struct input_table *table, size_t row,
                                         const char *lead);

/* Appends a sentence to a list, which is made if need be, unless the list has it. */
void add_note(json_t **notes, const char *format, ...) PRINTF(2, 3);

void input_table_release(struct input_table *table);
#define AUTO_INPUT_TABLE __attribute__((cleanup(input_table_release)))
