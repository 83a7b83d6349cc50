/* Drops old runs, or only their detail, in steps that are each a short transaction. */
#pragma once

#include "store/runs/find.h"

/* The caller sets the first five and may set `after`; the rest starts as zero. */
struct prune {
    int64_t before_us; /* runs that ended before then */
    bool whole_runs;   /* or else only their threads, per-CPU totals and steps */
    bool dry_run;
    int64_t now_us;
    int64_t free_bytes; /* on the disk, before each step; -1 if it is not known */

    struct run_ref after; /* the last run that was looked at, by start and key */
    bool walked;          /* no run is left to look at */

    int64_t runs;         /* that lost something; a job merged from several nodes is one */
    int64_t detail_bytes; /* the size of the detail among it */
    int64_t running;      /* started before then, and left alone since they have not ended */
};

/* A writer_work for writer_call_freeing(): gives 1 while there is more to do. The last steps give
 * the free pages back to the file system. After a failure the counts include the failed step. */
int prune_step(sqlite3 *db, void *prune, struct error *error);
