#include "daemon/jobs/run_listing.h"

#include "daemon/jobs/job_record.h"
#include "lib/analysis/placement.h"
#include "lib/util/alloc.h"

/* So many rows take the loop about 0.1 ms to sort and count. */
#define QUICK_ROWS 256

/* One job's threads, outside the loop. */
struct thread_copy {
    int64_t key;
    size_t room;       /* in rows */
    struct run *rows;  /* has nothing but RUN_THREADS, and that only once it is copied */
    struct run *spare; /* the same, merged, for the job to take; then what the job had */
    bool unsummarized;
    struct busy_count busy;
};

/* A run in the listing whose placement is yet to be worked out. */
struct unplaced {
    struct run *run;
    bool allotted;
};

bool run_is_selected(const struct run_selection *selection, const struct run *run)
{
    return (!selection->id || streq(run->id, selection->id)) &&
           (selection->uid < 0 || run->uid == selection->uid);
}

static bool wants_threads(const struct run_selection *selection, const struct run *run)
{
    return run_is_selected(selection, run) && !selection->totals_only;
}

/* Jobs that are not selected are merged too, or their rows would pile up. */
static size_t rows_to_work_on(const struct run_listing *listing, const struct job *job)
{
    return job->tasks.unsummarized || wants_threads(&listing->selection, job->run)
               ? job->run->n_thread_times
               : 0;
}

static bool is_quick(const struct run_listing *listing, const struct job_table *table)
{
    size_t rows = 0;
    for (size_t i = 0; i < table->count; i++)
        rows += rows_to_work_on(listing, table->jobs[i]);
    return rows <= QUICK_ROWS;
}

static void plan_copies(struct run_listing *listing, const struct job_table *table)
{
    listing->planned = true;
    for (size_t i = 0; i < table->count; i++) {
        size_t rows = rows_to_work_on(listing, table->jobs[i]);
        if (rows)
            *APPEND(listing->copies, listing->n_copies) =
                (struct thread_copy){table->jobs[i]->run->key, rows};
    }
}

static void copy_rows(struct thread_copy *copy, struct job *job)
{
    const struct run *run = job->run;
    if (run->n_thread_times > copy->room)
        return;
    copy->rows->parts = RUN_THREADS;
    copy->rows->n_thread_times = run->n_thread_times;
    if (run->n_thread_times)
        memcpy(copy->rows->thread_times, run->thread_times,
               run->n_thread_times * sizeof(*run->thread_times));
    for (size_t i = 0; i < run->n_memory; i++)
        *APPEND(copy->rows->memory, copy->rows->n_memory) = run->memory[i];
    copy->unsummarized = job->tasks.unsummarized;
    job->tasks.copied = true;
}

/* Gives the last job its merged rows back, and copies the next one's. False after the last. */
static bool exchange_rows(struct run_listing *listing, const struct job_table *table)
{
    size_t at = listing->next_copy++;
    struct thread_copy *last = at ? &listing->copies[at - 1] : NULL;
    struct job *job = last && last->spare ? job_table_by_key(table, last->key) : NULL;
    if (job && job->tasks.copied)
        job_swap_threads(job, last->spare, last->busy);
    if (at == listing->n_copies)
        return false;
    if ((job = job_table_by_key(table, listing->copies[at].key)))
        copy_rows(&listing->copies[at], job);
    return true;
}

void run_listing_work(struct run_listing *listing)
{
    size_t at = listing->next_copy;
    struct thread_copy *last = at ? &listing->copies[at - 1] : NULL;
    if (last && last->unsummarized) {
        thread_stats_merge(last->rows);
        last->busy = thread_stats_count_dated(last->rows);
        last->spare = run_copy(last->rows, RUN_THREADS);
    }
    if (at == listing->n_copies)
        return;
    /* By writing to the room now, this thread takes the page faults. */
    struct thread_copy *next = &listing->copies[at];
    next->rows = run_new();
    while (next->rows->n_thread_times < next->room)
        APPEND(next->rows->thread_times, next->rows->n_thread_times);
}

static struct run *copy_of(const struct run_listing *listing, const struct job *job)
{
    for (size_t i = 0; i < listing->n_copies; i++)
        if (listing->copies[i].key == job->run->key && listing->copies[i].rows->parts)
            return listing->copies[i].rows;
    return NULL;
}

static void add_run(struct run_listing *listing, struct job *job, const struct sampler *sampler)
{
    const struct run_selection *selection = &listing->selection;
    unsigned parts = selection->totals_only ? 0 : selection->parts | RUN_CPUS | RUN_THREADS;
    struct run *rows = parts & RUN_THREADS ? copy_of(listing, job) : NULL;
    struct run *run = job_snapshot(job, sampler, rows ? parts & ~RUN_THREADS : parts, false);
    if (rows)
        run_take_parts(run, rows);
    run_list_add(&listing->runs, run);
    if (!selection->totals_only)
        *APPEND(listing->unplaced, listing->n_unplaced) =
            (struct unplaced){run, job_is_allotted(job)};
}

bool run_listing_turn(struct run_listing *listing, struct job_table *table)
{
    if (!listing->planned && table->count) {
        if (listing->exclusive ? threads_drain_part(table, &listing->drain)
                               : !threads_drained(table))
            return false;
        if (!is_quick(listing, table)) {
            if (listing->exclusive)
                plan_copies(listing, table);
            return false;
        }
    }
    if (listing->planned && exchange_rows(listing, table))
        return false;

    for (size_t i = 0; i < table->count; i++) {
        threads_merge(table->jobs[i]);
        if (run_is_selected(&listing->selection, table->jobs[i]->run))
            add_run(listing, table->jobs[i], table->sampler);
    }
    if (listing->n_unplaced)
        listing->topology = topology_copy(table->sampler->topology);
    return true;
}

void run_listing_finish(struct run_listing *listing)
{
    for (size_t i = 0; i < listing->n_unplaced; i++) {
        struct run *run = listing->unplaced[i].run;
        placement_summarize(run, listing->topology, listing->unplaced[i].allotted);
        run_drop_parts(run, RUN_ALL_PARTS & ~listing->selection.parts);
    }
    for (size_t i = 0; i < listing->n_copies; i++) {
        run_free(listing->copies[i].rows);
        run_free(listing->copies[i].spare);
    }
    free(listing->copies);
    free(listing->unplaced);
    topology_free(listing->topology);
}
