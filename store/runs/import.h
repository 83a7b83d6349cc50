/* Takes in runs from elsewhere, and joins the nodes' runs of one job. */
#pragma once

#include "store/runs/runs.h"

struct import_counts {
    size_t added, updated, unchanged;
};

/* Gives 1 with the next run, which the import frees, and the cursor that it had at its source or
 * -1; or 0 after the last; or a negative errno. The run's key is the one at its source, or -1. A
 * running run's cursor is the highest that its source had given out by then. */
typedef int import_source(void *context, struct run **run, int64_t *version, struct error *error);

/* Stores all the source's runs, inside the caller's transaction, which the caller rolls back on
 * failure. A run with the id, scope, node and start of a stored one replaces it, unless that is
 * this node's own or a later version.
 *
 * `node` is from site_note_batch(), or IMPORT_BY_HAND. A node replaces only the runs that it sent
 * itself, and gets -EINVAL for a later version of any other. Its wide jobs are left to
 * site_keep_up(), as merging one again for each of its nodes' reports would take time by the square
 * of their number. */
#define IMPORT_BY_HAND (-1)
int runs_import(sqlite3 *db, import_source *source, void *context, int64_t node,
                struct import_counts *counts, struct error *error);
