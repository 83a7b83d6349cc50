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

/* 1 if the run is stored as ended. Sets *part_of if it is stored at all. */
int row_has_ended(sqlite3 *db, int64_t key, int64_t *part_of, struct error *error);

/* Visits the running runs of that user, or with -1 of all; with `parts`, merged runs' nodes too.
 * Each has its key, its origin and part_of, and those members, which end with NULL. It lasts for
 * the call, and takes a fraction of row_get()'s time. */
typedef void row_visitor(const struct run *run, const struct row_meta *meta, void *context);
int rows_visit_running(sqlite3 *db, int64_t uid, bool parts, const char *const *members,
                       row_visitor *visit, void *context, struct error *error);
