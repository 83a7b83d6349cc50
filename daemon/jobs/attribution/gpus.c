#include "daemon/jobs/attribution/gpus.h"

#include "collectors/tasks.h"
#include "daemon/jobs/job_cgroups.h"
#include "lib/util/alloc.h"

static uint64_t mix(uint64_t hash, uint64_t word)
{
    return (hash + word + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

/* Reading each job's list of processes is slow, so it is done only when something has changed. */
static void match_processes(struct job_table *table, const struct gpu_reading *gpus, size_t count)
{
    int proc_fd = table->sampler->host->proc_fd;
    AUTO_PIDS struct pids pids = {0};
    uint64_t hash = 0;
    for (const struct gpu_reading *gpu = gpus; gpu < gpus + count; gpu++)
        for (size_t i = 0; i < gpu->n_processes; i++) {
            struct task_stat stat = {0};
            int pid = *APPEND(pids.ids, pids.count) = gpu->processes[i].pid;
            task_read_stat(proc_fd, pid, 0, &stat);
            hash = mix(mix(hash, (uint64_t)pid), stat.start_ticks);
        }
    for (size_t i = 0; i < table->count; i++)
        hash = mix(mix(hash, (uint64_t)table->jobs[i]->run->key),
                   table->jobs[i]->n_cgroups + table->jobs[i]->pid);
    for (size_t i = 0; hash != table->gpu_processes && i < table->count; i++) {
        pids_release(&table->jobs[i]->gpus.pids);
        if (pids.count)
            job_pick_pids(table->jobs[i], proc_fd, &pids, &table->jobs[i]->gpus.pids);
    }
    table->gpu_processes = hash;
}

struct gpu_use {
    size_t gpu;
    double joules, busy_s, bytes;
};

static void add_use(struct job *job, const struct gpu_use *use)
{
    job->gpus.mask |= 1U << use->gpu;
    job->gpus.bytes = add_measured(job->gpus.bytes, use->bytes);
    job->gpus.busy_s = add_measured(job->gpus.busy_s, use->busy_s);
}

static bool has_process(const struct job *job, const struct job *sole, int pid)
{
    return job_is_open(job) &&
           (pids_have(&job->gpus.pids, pid) || (job == sole && !job_is_located(job)));
}

/* Every job that has the process gets its figures. All but the outermost are nested, so that the
 * node's energy is counted once. */
static void charge_process(struct job_table *table, int pid, const struct gpu_use *use)
{
    struct job *outer = NULL, *sole = job_table_sole(table);
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        if (has_process(job, sole, pid) &&
            (!outer || (job_is_system(job) && !job_is_system(outer))))
            outer = job;
    }
    if (!outer)
        ledger_charge_gpu(table->sampler->ledger, NULL, use->joules, 0);
    for (size_t i = 0; outer && i < table->count; i++) {
        struct job *job = table->jobs[i];
        bool inner = job != outer && job_is_located(job);
        if (!has_process(job, sole, pid) || (job != outer && !inner))
            continue;
        if (inner)
            job_note_within(job, outer);
        job->account->nested |= inner;
        add_use(job, use);
        ledger_charge_gpu(table->sampler->ledger, job->account, use->joules, 0);
    }
}

/* A GPU goes to the processes on it, by their use of it, or evenly where that is not known. */
static void charge_gpu(struct job_table *table, const struct gpu_reading *gpu, size_t index,
                       double span_s)
{
    struct ledger *ledger = table->sampler->ledger;
    double used = 0;
    for (size_t i = 0; i < gpu->n_processes; i++)
        used += gpu->processes[i].utilization;
    if (!gpu->n_processes)
        ledger_charge_gpu(ledger, NULL, gpu->energy_j, 0);
    for (size_t i = 0; i < gpu->n_processes; i++) {
        const struct gpu_process *process = &gpu->processes[i];
        double share = used > 0 ? process->utilization / used : 1.0 / (double)gpu->n_processes;
        charge_process(table, process->pid,
                       &(struct gpu_use){index, share * gpu->energy_j,
                                         share * gpu->utilization * span_s, process->memory_bytes});
    }
}

void charge_gpus(struct job_table *table, const struct gpu_reading *gpus, size_t count,
                 double span_s)
{
    bool metered = false;
    match_processes(table, gpus, count);
    for (size_t i = 0; i < table->count; i++)
        table->jobs[i]->gpus.bytes = NAN;
    for (size_t i = 0; i < count; i++) {
        charge_gpu(table, &gpus[i], i, span_s);
        metered |= !isnan(gpus[i].energy_j);
    }
    if (metered)
        ledger_charge_gpu(table->sampler->ledger, NULL, 0, span_s);
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        job->run->gpu_peak_memory_bytes = fmax(job->run->gpu_peak_memory_bytes, job->gpus.bytes);
        if (job_is_open(job))
            job->gpus.watched_s = add_measured(job->gpus.watched_s, span_s);
        if (job->gpus.mask && metered && job_is_open(job))
            ledger_charge_gpu(table->sampler->ledger, job->account, 0, span_s);
    }
}
