/* Reads delimited text one cell at a time, as RFC 4180 does but with any separator and any kind of
 * line end. text_add_csv() writes a cell. */
#pragma once

#include "lib/util/buf.h"

struct csv_dialect {
    char separator;
    const char *quotes;  /* any of these opens a quoted part at the start of a cell */
    const char *padding; /* any of these is skipped before a cell */
};

struct csv_cell {
    const char *raw; /* in the input, with its quotes and without the separator or line end */
    size_t length;
    bool last;     /* of its row */
    bool unclosed; /* its quote runs to the end of the input */
};

/* Reads the cell at *at, which is NUL-terminated, and moves past its separator or line end. Adds
 * its text without quotes to `text`, unless that is NULL. */
struct csv_cell csv_read_cell(const char **at, const struct csv_dialect *dialect, struct buf *text);
