/* Joins the pages of one of the daemon's CSV tables. Each page has the columns of its own rows, so
 * they differ where the events did; the joined table has them all. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

/* A zeroed one is empty. */
struct csv_pages {
    size_t rows;
    json_t *columns;   /* each heading, as CSV has it, and its place */
    struct buf latest; /* the last page that has rows */
    FILE *earlier;     /* the others, each ended by a NUL */
};

int csv_pages_add(struct csv_pages *pages, const char *page, struct error *error);
int csv_pages_print(struct csv_pages *pages, FILE *out, struct error *error);

/* The last row's cell in that column, as CSV has it; or NULL. The caller frees it. */
char *csv_pages_last(const struct csv_pages *pages, const char *column);

void csv_pages_release(struct csv_pages *pages);
#define AUTO_CSV_PAGES __attribute__((cleanup(csv_pages_release)))
