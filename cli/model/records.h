/* The rows of a user's table, as arrays of trimmed fields with their line numbers. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"

#define RECORD_MAX_FIELDS 16384

/* Set `next`, `separator` and `next_line` to start; the rest is zero. */
struct records {
    const char *next; /* ends with a NUL */
    char separator;
    size_t next_line;

    size_t line;   /* where the present record starts */
    char **fields; /* without quotes or white space at their ends */
    size_t n_fields;
    size_t n_filled; /* up to the last that is not empty */
    struct buf text;
    size_t capacity;
};

/* 1 for a record, 0 at the end, -EINVAL for an unclosed quote or too many fields. */
int records_next(struct records *records, struct error *error);
void records_release(struct records *records);
#define AUTO_RECORDS __attribute__((cleanup(records_release)))
