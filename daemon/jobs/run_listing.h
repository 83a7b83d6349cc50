/* Copies the open jobs' runs for another thread, without holding up the event loop. That thread
 * takes turns with the loop: it sorts and sums the threads' rows, and the loop only moves them. */
#pragma once

#include "daemon/jobs/attribution/thread_times.h"
#include "lib/runs/job_id.h"

struct run_selection {
    const char *id; /* NULL for any */
    int64_t uid;    /* -1 for any */
    unsigned parts;
    /* Leaves open runs' placement out of date, and gives ended ones by run_share(). No parts. */
    bool totals_only;
    const struct spelling *spelling; /* NULL for any */
};

bool run_is_selected(const struct run_selection *selection, const struct run *run);

/* Start with {selection}. */
struct run_listing {
    struct run_selection selection;
    /* Set once no other listing is under way. Until then a turn finishes only what is quick. */
    bool exclusive;
    struct run_list runs;

    struct thread_drain drain;
    struct listed_job *jobs;
    size_t n_jobs, next_job;
    struct open_run *open;
    size_t n_open, n_in_turns; /* the first so many were copied before the last turn */
    struct topology *topology;
};

/* One short turn, on the event loop's thread. True for the last, in which the caller may add ended
 * runs to `runs`. */
bool run_listing_turn(struct run_listing *listing, struct job_table *table);

/* After each turn but the last, on any thread. */
void run_listing_work(struct run_listing *listing);

/* After the last, on any thread. Adds the open jobs' runs to `runs`, and frees all else. */
void run_listing_finish(struct run_listing *listing);
