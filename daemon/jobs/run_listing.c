#include "daemon/jobs/run_listing.h"

#include "daemon/jobs/job_record.h"
#include "lib/analysis/placement.h"
#include "lib/util/alloc.h"

/* So many rows take the loop about 0.2 ms to sort and count. A job takes as long as a few. */
#define QUICK_ROWS 256
#define ROWS_FOR_A_JOB 4

/* A job that has a turn of its own. */
struct listed_job {
    int64_t key;
    size_t room;       /* for so many thread rows */
    struct run *rows;  /* has nothing but RUN_THREADS, and that only once it is copied */
    struct run *spare; /* the same, merged, for the job to take; then what the job had */
    bool unsummarized;
    struct busy_count busy;
};

/* An open job's run, whose placement is yet to be worked out. */
struct open_run {
    struct run *run;
    bool allotted;
};

bool run_is_selected(const struct run_selection *selection, const struct run *run)
{
    return (!selection->id || streq(run->id, selection->id)) &&
           (!selection->spelling || spelling_matches(selection->spelling, run)) &&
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

static size_t work_for(const struct run_listing *listing, const struct job *job)
{
    bool selected = run_is_selected(&listing->selection, job->run);
    return rows_to_work_on(listing, job) + (selected ? ROWS_FOR_A_JOB : 0);
}

static bool is_quick(const struct run_listing *listing, const struct job_table *table)
{
    size_t rows = 0;
    for (size_t i = 0; i < table->count; i++)
        rows += work_for(listing, table->jobs[i]);
    return rows <= QUICK_ROWS;
}

static void plan_turns(struct run_listing *listing, const struct job_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        job->tasks.planned = true;
        if (work_for(listing, job))
            *APPEND(listing->jobs, listing->n_jobs) =
                (struct listed_job){job->run->key, rows_to_work_on(listing, job)};
    }
}

static void copy_rows(struct listed_job *copy, struct job *job)
{
    const struct run *run = job->run;
    if (!copy->room || run->n_thread_times > copy->room)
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

/* Takes the threads out of `rows`, if that has them. */
static void add_run(struct run_listing *listing, struct job *job, const struct sampler *sampler,
                    struct run *rows)
{
    const struct run_selection *selection = &listing->selection;
    if (!run_is_selected(selection, job->run))
        return;
    unsigned parts = selection->totals_only ? 0 : selection->parts | RUN_CPUS | RUN_THREADS;
    struct run *run = job_snapshot(job, sampler, rows ? parts & ~rows->parts : parts, false);
    if (rows && parts)
        run_take_parts(run, rows);
    *APPEND(listing->open, listing->n_open) = (struct open_run){run, job_is_allotted(job)};
    if (parts && !listing->topology)
        listing->topology = topology_copy(sampler->topology);
}

/* Gives the job its merged rows back, and adds its run. */
static void finish_job(struct run_listing *listing, const struct job_table *table,
                       const struct listed_job *listed)
{
    struct job *job = job_table_by_key(table, listed->key);
    if (!job || !job->tasks.planned)
        return;
    if (listed->spare && job->tasks.copied)
        job_swap_threads(job, listed->spare, listed->busy);
    add_run(listing, job, table->sampler, job->tasks.copied ? listed->rows : NULL);
}

/* Finishes the last job, and copies the next one's rows. False if there is none. */
static bool take_next_job(struct run_listing *listing, const struct job_table *table)
{
    size_t at = listing->next_job++;
    if (at)
        finish_job(listing, table, &listing->jobs[at - 1]);
    if (at == listing->n_jobs)
        return false;
    struct job *job = job_table_by_key(table, listing->jobs[at].key);
    if (job)
        copy_rows(&listing->jobs[at], job);
    return true;
}

bool run_listing_turn(struct run_listing *listing, struct job_table *table)
{
    if (!listing->n_jobs && table->count) {
        if (listing->exclusive ? threads_drain_part(table, &listing->drain)
                               : !threads_drained(table))
            return false;
        if (!is_quick(listing, table)) {
            if (listing->exclusive)
                plan_turns(listing, table);
            return false;
        }
    }
    if (listing->n_jobs && take_next_job(listing, table))
        return false;

    listing->n_in_turns = listing->n_open;
    /* All of a quick listing's jobs, or else those that have come since the plan. */
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        if (listing->n_jobs && job->tasks.planned)
            continue;
        threads_merge(job);
        add_run(listing, job, table->sampler, NULL);
    }
    return true;
}

void run_listing_work(struct run_listing *listing)
{
    size_t at = listing->next_job;
    if (at > 1) {
        run_free(TAKE(listing->jobs[at - 2].rows));
        run_free(TAKE(listing->jobs[at - 2].spare));
    }
    if (at && listing->jobs[at - 1].unsummarized) {
        struct listed_job *last = &listing->jobs[at - 1];
        thread_stats_merge(last->rows);
        last->busy = thread_stats_count_dated(last->rows);
        last->spare = run_copy(last->rows, RUN_THREADS);
    }
    if (at == listing->n_jobs)
        return;
    /* By writing to the room now, this thread takes the page faults. */
    struct listed_job *next = &listing->jobs[at];
    next->rows = run_new();
    while (next->rows->n_thread_times < next->room)
        APPEND(next->rows->thread_times, next->rows->n_thread_times);
}

/* Whether its job ended, or began again, after its turn. */
static bool is_outdated(const struct run_listing *listing, size_t n_ended, size_t index)
{
    int64_t key = listing->open[index].run->key;
    for (size_t i = 0; i < n_ended; i++)
        if (listing->runs.runs[i]->key == key)
            return true;
    for (size_t i = listing->n_in_turns; i < listing->n_open; i++)
        if (listing->open[i].run->key == key)
            return true;
    return false;
}

void run_listing_finish(struct run_listing *listing)
{
    size_t n_ended = listing->runs.count;
    for (size_t i = 0; i < listing->n_open; i++) {
        AUTO_RUN struct run *run = listing->open[i].run;
        if (i < listing->n_in_turns && is_outdated(listing, n_ended, i))
            continue;
        if (!listing->selection.totals_only)
            placement_summarize(run, listing->topology, listing->open[i].allotted);
        run_drop_parts(run, RUN_ALL_PARTS & ~listing->selection.parts);
        run_list_add(&listing->runs, TAKE(run));
    }
    for (size_t i = 0; i < listing->n_jobs; i++) {
        run_free(listing->jobs[i].rows);
        run_free(listing->jobs[i].spare);
    }
    free(listing->jobs);
    free(listing->open);
    topology_free(listing->topology);
}
