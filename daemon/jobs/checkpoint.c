#include "daemon/jobs/checkpoint.h"

#include "daemon/jobs/job_record.h"
#include "daemon/jobs/resume_state.h"
#include "daemon/log.h"
#include "lib/accounting/account_to_run.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "store/runs/parts.h"
#include "store/samples/catch_up.h"

/* So many per-CPU totals, or twice the node's CPUs, are all stored at each checkpoint. */
#define FEW_ROWS 256
/* Past that, each job has its turn within so many checkpoints, or fewer with ticks under a second.
 * That bounds the catching up. */
#define LONGEST_ROUND 60
#define SHORTEST_ROUND 12
/* A start that took much longer would be ended by systemd, again and again. */
#define CATCH_UP_NS (30 * NS_PER_S)

static bool is_at_tick(const struct sampler *sampler)
{
    return sampler->now_ns == sampler->tick_ns && sampler->latest.time_us;
}

/* Gives the snapshot the rows of steps in which one has begun or ended since they were stored. */
static void add_changed_steps(struct run *run, struct job *job, const struct sampler *sampler)
{
    size_t count = job->run->n_steps;
    run->parts |= RUN_STEPS;
    run->steps = xcalloc(count, sizeof(*run->steps));
    run->n_steps = count;
    for (size_t first = 0; first < count; first += STEPS_PER_ROW) {
        size_t end = MIN(first + STEPS_PER_ROW, count);
        bool changed = false;
        for (size_t i = first; i < end; i++)
            changed |= !job->steps[i].stored;
        for (size_t i = first; changed && i < end; i++) {
            run->steps[i] = job_snapshot_step(job, sampler, i);
            job->steps[i].stored = true;
        }
    }
}

/* Notes that those parts are being stored, and brings the resume state in line. */
static void note_stored(struct job *job, const struct sampler *sampler, unsigned parts,
                        bool changed)
{
    struct job_stored_cpus *cpus = &job->stored_cpus;
    int64_t tick_us = sampler->latest.time_us;
    bool in_step = cpus->any && cpus->until_us && !cpus->behind_until_us && parts & RUN_CPUS;
    if (parts & RUN_CPUS)
        *cpus = (struct job_stored_cpus){true, is_at_tick(sampler) ? tick_us : 0};
    else
        cpus->behind_until_us = tick_us;
    if (changed || !in_step)
        resume_state_write(job);
    for (size_t i = 0; parts & RUN_STEPS && i < job->run->n_steps; i++)
        job->steps[i].stored = true;
}

void checkpoint_job(struct job *job, const struct sampler *sampler, struct writer *writer)
{
    bool all = !job_is_open(job) || !job->stored_cpus.until_us;
    note_stored(job, sampler, all ? RUN_ALL_PARTS : 0, true);
    struct run *run =
        all ? job_snapshot(job, sampler, RUN_ALL_PARTS, false) : job_snapshot_totals(job, sampler);
    if (!all)
        add_changed_steps(run, job, sampler);
    writer_put_run(writer, run);
}

/* How many jobs, from the one whose turn it is, get their per-CPU totals stored now. */
static size_t count_turns(const struct job_table *table, struct checkpoint_turn *turn)
{
    const struct ledger *ledger = table->sampler->ledger;
    AUTO_FREE size_t *rows = xcalloc(table->count, sizeof(*rows));
    size_t all_rows = 0, count = 0;
    for (size_t i = 0; i < table->count; i++) {
        const struct job *job = table->jobs[i];
        rows[i] = MAX(job->run->n_per_cpu, account_count_cpus(ledger, job->account));
        all_rows += rows[i];
    }
    if (all_rows <= MAX(FEW_ROWS, 2 * (size_t)ledger->cpu_limit))
        return table->count;
    /* Samples can only be added to totals that end with a tick. */
    if (!is_at_tick(table->sampler))
        return 0;
    double round = fmax(LONGEST_ROUND * fmin(table->sampler->latest.span_s, 1), SHORTEST_ROUND);
    turn->credit += MAX((size_t)ledger->cpu_limit, (size_t)((double)all_rows / round));
    for (; count < table->count && rows[(turn->next + count) % table->count] <= turn->credit;
         count++)
        turn->credit -= rows[(turn->next + count) % table->count];
    return count;
}

void checkpoint_jobs(struct job_table *table, struct checkpoint_turn *turn,
                     enum checkpoint_kind kind, struct writer *writer)
{
    if (!table->count)
        return;
    bool whole = kind != CHECKPOINT_TOTALS;
    size_t turns = kind == CHECKPOINT_LAST ? table->count : count_turns(table, turn);
    size_t first = turn->next % table->count;
    turn->next = (first + turns) % table->count;
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        bool due = (i + table->count - first) % table->count < turns ||
                   !job->stored_cpus.until_us || !job_is_open(job);
        unsigned parts =
            (due ? RUN_CPUS : 0) | (whole ? RUN_STEPS | RUN_THREADS | RUN_ATTACHMENTS : 0);
        note_stored(job, table->sampler, parts, whole);
        writer_put_run(writer, job_snapshot(job, table->sampler, parts, whole));
    }
}

void checkpoint_catch_up(sqlite3 *db, const struct run_list *running)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + CATCH_UP_NS;
    for (size_t i = 0; i < running->count; i++) {
        struct run *run = running->runs[i];
        struct job_stored_cpus cpus = resume_state_cpus(run);
        struct error error = {"there was no time to read its samples"};
        if (cpus.behind_until_us > cpus.until_us &&
            (clock_ns(CLOCK_MONOTONIC) > deadline_ns ||
             samples_catch_up(db, run, cpus.until_us, cpus.behind_until_us, &error) < 0))
            log_printf("the per-CPU totals of job %s are short: %s", run->id, error.text);
    }
}

bool checkpoint_left_gap(const struct run *run)
{
    double cpu_s = 0;
    for (size_t i = 0; i < run->n_per_cpu; i++)
        cpu_s += fmax(run->per_cpu[i].cpu_s, 0);
    return fabs(cpu_s - run->cpu_s) > 0.01 * run->cpu_s && resume_state_cpus(run).behind_until_us;
}
