/* Tallies for each track and column, gathered from blocks whose columns may differ. */
#pragma once

#include "lib/samples/block.h"
#include "lib/samples/series_index.h"

/* Column names, numbered in the order of insertion. A zeroed list is empty. */
struct names {
    char **items;
    size_t count;
};

/* The number of the name, which is added if it is new. */
size_t names_find(struct names *names, const char *name);
void names_release(struct names *names);

/* A zeroed one is empty. */
struct totals {
    struct series_index tracks;
    struct names columns;
};

/* `column` is a number from `totals->columns`. */
void totals_add(struct totals *totals, int64_t run, int cpu, const char *job_id, size_t column,
                const struct tally *tally);

/* An empty tally where nothing was added. */
struct tally totals_get(const struct series_entry *track, size_t column);

void totals_release(struct totals *totals);
#define AUTO_TOTALS __attribute__((cleanup(totals_release)))
