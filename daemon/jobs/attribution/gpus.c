#include "daemon/jobs/attribution/gpus.h"

#include "daemon/jobs/attribution/charge.h"

static bool job_holds_pid(const struct job *job, int proc_fd, int pid)
{
    if (!job->n_cgroups)
        return job->pid && process_descends_from(proc_fd, pid, job->pid);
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

static struct job *job_of_pid(struct jobs *jobs, int pid)
{
    for (size_t i = 0; i < jobs->n_open; i++)
        if (!jobs->open[i]->ended_ns &&
            (job_holds_pid(jobs->open[i], jobs->sampler->host->proc_fd, pid) ||
             job_confines_pid(jobs->open[i], pid)))
            return jobs->open[i];
    struct job *sole = jobs_sole(jobs);
    return sole && !job_is_located(sole) ? sole : NULL;
}

/* A GPU goes to the processes on it, by their use of it, or evenly where that is not known. */
static void charge_gpu(struct jobs *jobs, const struct gpu_reading *gpu, size_t index,
                       double span_s)
{
    struct ledger *ledger = jobs->sampler->ledger;
    double used = 0;
    for (size_t i = 0; i < gpu->n_processes; i++)
        used += gpu->processes[i].utilization;
    if (!gpu->n_processes)
        ledger_charge_gpu(ledger, NULL, gpu->energy_j, 0);
    for (size_t i = 0; i < gpu->n_processes; i++) {
        const struct gpu_process *process = &gpu->processes[i];
        double share = used > 0 ? process->utilization / used : 1.0 / (double)gpu->n_processes;
        struct job *job = job_of_pid(jobs, process->pid);
        ledger_charge_gpu(ledger, job ? job->account : NULL, share * gpu->energy_j, 0);
        if (!job)
            continue;
        job->gpu_mask |= 1U << index;
        job->gpu_bytes = add_measured(job->gpu_bytes, process->memory_bytes);
        job->gpu_busy_s = add_measured(job->gpu_busy_s, share * gpu->utilization * span_s);
    }
}

void charge_gpus(struct jobs *jobs, const struct gpu_reading *gpus, size_t count, double span_s)
{
    bool metered = false;
    for (size_t i = 0; i < jobs->n_open; i++)
        jobs->open[i]->gpu_bytes = NAN;
    for (size_t i = 0; i < count; i++) {
        charge_gpu(jobs, &gpus[i], i, span_s);
        metered |= !isnan(gpus[i].energy_j);
    }
    if (metered)
        ledger_charge_gpu(jobs->sampler->ledger, NULL, 0, span_s);
    for (size_t i = 0; i < jobs->n_open; i++) {
        struct job *job = jobs->open[i];
        job->run->gpu_peak_memory_bytes = fmax(job->run->gpu_peak_memory_bytes, job->gpu_bytes);
        if (!job->ended_ns)
            job->gpu_watched_s = add_measured(job->gpu_watched_s, span_s);
        if (job->gpu_mask && metered && !job->ended_ns)
            ledger_charge_gpu(jobs->sampler->ledger, job->account, 0, span_s);
    }
}
