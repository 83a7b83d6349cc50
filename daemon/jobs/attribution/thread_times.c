#include "daemon/jobs/attribution/thread_times.h"

#include "collectors/bpf/program.h"
#include "daemon/jobs/attribution/endings.h"
#include "daemon/jobs/attribution/launches.h"
#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/job_memory.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define BATCH 256 /* records */

static void add_program(struct job *job, const struct program_id *program, double cpu_s)
{
    struct run *run = job->run;
    enum program_rank rank = programs_add(&job->tasks.programs, program, cpu_s);
    if (rank == PROGRAM_NOT_TOP)
        return;
    /* A thread that is on its way out has no path any more. */
    if (*program->path ? !streq(run->executable, program->path) : rank == PROGRAM_NEW_TOP)
        replace_string(&run->executable, *program->path ? program->path : NULL);
}

void threads_add(struct job *job, int step, const struct thread_slice *slice)
{
    struct run *run = job->run;
    struct program_id by_thread;
    const struct program_id *program = slice->program;
    if (!*program->name) {
        program_identify(&(struct command_line){slice->row.name, "", ""}, &by_thread);
        program = &by_thread;
    }
    const char *exe = program->name;
    if (job_is_located(job))
        job_infer_owner(job, slice->uid, program_is_launcher(exe) ? 0 : slice->row.cpu_s);
    bool stranger = !job_is_located(job) && slice->uid != run->uid;
    /* A thread's own name may be any word, and its last moments must not give that to the job. */
    bool named = !slice->exiting || programs_have(&job->tasks.programs, exe);
    if (named && !stranger)
        add_program(job, program, slice->row.cpu_s);
    if (job->locator == LOCATOR_PROCESS && program_launches_elsewhere(exe))
        job_note_limit(job, LIMIT_LAUNCHER);
    if (named && step >= 0 && job->steps[step].programs)
        programs_add(job->steps[step].programs, program, slice->row.cpu_s);
    job->tasks.unsummarized = job->tasks.unsorted = true;
    job->tasks.copied = false;
    run->wait_s = add_measured(run->wait_s, slice->row.wait_s);
    /* Neither a launcher that only waits nor, on a job's CPUs, another user is part of its layout.
     */
    bool launcher = slice->row.pid == job->pid && streq(exe, "coretally");

    if (launcher || !(slice->row.cpu_s > 0))
        return;
    struct run_thread *row = APPEND(run->thread_times, run->n_thread_times);
    *row = slice->row;
    text_repair_utf8(row->name);
    if (stranger || !row->pid)
        *row = (struct run_thread){0, 0, row->cpu, "(others)", row->cpu_s, row->wait_s};
}

void threads_merge(struct job *job)
{
    if (job->tasks.unsorted)
        thread_stats_merge(job->run);
    job->tasks.unsorted = false;
}

static void add_record(struct job_table *table, const struct job *sole,
                       const struct exact_thread_record *record, const struct program_id *program)
{
    const struct exact_thread *thread = &record->thread;
    struct thread_slice slice = {
        {(int)thread->pid, (int)record->key.tid, record->key.cpu, "",
         (double)thread->cpu_ns / NS_PER_S, (double)thread->wait_ns / NS_PER_S,
         (int64_t)thread->first_ns, (int64_t)thread->last_ns},
        program,
        thread->uid,
        !thread->exe[0],
    };
    memcpy(slice.row.name, thread->name, sizeof(slice.row.name));

    const struct owner *owner = owners_resolve(table, record->key.owner);
    for (size_t i = 0; i < owner->count; i++) {
        struct job *job = owner->jobs[i].job;
        threads_add(job, owner->jobs[i].step, &slice);
        job->tasks.last_active_ns = MAX(job->tasks.last_active_ns, (int64_t)thread->last_ns);
        job_memory_take_traced(job, thread->peak_pages);
        if (thread->job_key == (uint64_t)job->run->key)
            job_memory_take_traced(job, thread->job_peak_pages);
    }
    if (owner->count && job_is_system(owner->jobs[0].job))
        return;
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        if (job_holds_cpu(job, sole, slice.row.cpu))
            threads_add(job, -1, &slice);
    }
}

bool threads_drained(const struct job_table *table)
{
    return !table->sampler->exact || table->drained_ns == table->sampler->now_ns;
}

static void give_waiting(struct job_table *table)
{
    launches_drain(table);
    endings_retry(table);
}

void threads_drain_once(struct job_table *table)
{
    if (!threads_drained(table))
        threads_drain(table);
    else if (table->sampler->exact)
        give_waiting(table);
}

/* Adds a batch of those that were gathered. False if that was the last. */
static bool add_batch(struct job_table *table)
{
    give_waiting(table);
    AUTO_FREE struct exact_thread_record *records = NULL;
    size_t count = thread_queue_take(exact_thread_queue(table->sampler->exact), BATCH, &records);
    const struct job *sole = job_table_sole(table);
    struct program_id program;
    for (size_t i = 0; i < count; i++)
        if (records[i].thread.ending.flags)
            endings_add(table, &records[i]);
    for (size_t i = 0; table->count && i < count; i++) {
        const struct exact_thread *thread = &records[i].thread;
        if (!i || !thread->command || thread->command != records[i - 1].thread.command)
            exact_identify_program(table->sampler->exact, thread, &program);
        add_record(table, sole, &records[i], &program);
    }
    return count == BATCH;
}

bool threads_drain_part(struct job_table *table, struct thread_drain *drain)
{
    if (drain->done || threads_drained(table))
        return false;
    if (!drain->sample_ns)
        drain->sample_ns = table->sampler->now_ns;
    if (!drain->gathered && exact_gather_threads(table->sampler->exact, &drain->cursor))
        return true;
    drain->gathered = true;
    if (add_batch(table))
        return true;
    drain->done = true;
    table->drained_ns = MAX(table->drained_ns, drain->sample_ns);
    return false;
}

void threads_drain(struct job_table *table)
{
    if (!table->sampler->exact)
        return;
    table->drained_ns = table->sampler->now_ns;
    for (uint32_t cursor = 0; exact_gather_threads(table->sampler->exact, &cursor);)
        continue;
    while (add_batch(table))
        continue;
    for (size_t i = 0; i < table->count; i++)
        threads_merge(table->jobs[i]);
}
