/* A run's rows in `runs` and `run_parts`, without the summaries that follow from them. */
#pragma once

#include "store/runs/runs.h"

enum run_origin { ORIGIN_LOCAL, ORIGIN_IMPORTED, ORIGIN_MERGED };

/* The columns that only the store knows of; schema/001_runs.sql explains them. -1 is NULL. */
struct row_meta {
    int origin; /* enum run_origin */
    int64_t part_of, changed, version;
    unsigned compared; /* from configurations_accept() */
};
#define ROW_META(from) ((struct row_meta){(from), -1, -1, -1, 0})

/* As runs_get(); `meta` may be NULL. */
int row_get(sqlite3 *db, int64_t key, unsigned parts, struct run **run, struct row_meta *meta,
            struct error *error);

/* Inserts the row if it is new or else replaces it, and the parts that the run has. */
int row_put(sqlite3 *db, const struct run *run, const struct row_meta *meta, bool is_new,
            struct error *error);

/* Stores a running run again without touching an index, and gives 1; or gives 0 where it is new or
 * has changed in what an index holds. */
int row_refresh(sqlite3 *db, const struct run *run, struct error *error);

int row_delete(sqlite3 *db, int64_t key, struct error *error);
