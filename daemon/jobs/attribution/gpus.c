#include "daemon/jobs/attribution/gpus.h"

#include "collectors/tasks.h"

static bool job_holds_pid(const struct job *job, int proc_fd, int pid)
{
    if (!job->n_cgroups)
        return job_process_exists(job, proc_fd) && process_descends_from(proc_fd, pid, job->pid);
    AUTO_PIDS struct pids pids = {0};
    cgroup_add_pids(job->cgroups[0].path, &pids);
    for (size_t i = 0; i < pids.count; i++)
        if (pids.ids[i] == pid)
            return true;
    return false;
}

/* A job of CPUs alone has the processes that may run nowhere else. */
static bool job_confines_pid(const struct job *job, int pid)
{
    struct cpus allowed;
    return !job_is_located(job) && job->bound && job_is_system(job) &&
           task_affinity(pid, &allowed) && cpus_within(&allowed, &job->cpus);
}

static struct job *job_of_pid(struct job_table *table, int pid)
{
    for (size_t i = 0; i < table->count; i++)
        if (job_is_open(table->jobs[i]) &&
            (job_holds_pid(table->jobs[i], table->sampler->host->proc_fd, pid) ||
             job_confines_pid(table->jobs[i], pid)))
            return table->jobs[i];
    struct job *sole = job_table_sole(table);
    return sole && !job_is_located(sole) ? sole : NULL;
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
        struct job *job = job_of_pid(table, process->pid);
        ledger_charge_gpu(ledger, job ? job->account : NULL, share * gpu->energy_j, 0);
        if (!job)
            continue;
        job->gpus.mask |= 1U << index;
        job->gpus.bytes = add_measured(job->gpus.bytes, process->memory_bytes);
        job->gpus.busy_s = add_measured(job->gpus.busy_s, share * gpu->utilization * span_s);
    }
}

void charge_gpus(struct job_table *table, const struct gpu_reading *gpus, size_t count,
                 double span_s)
{
    bool metered = false;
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
