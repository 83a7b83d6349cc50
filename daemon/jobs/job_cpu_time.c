#include "daemon/jobs/job_cpu_time.h"

#include "collectors/tasks.h"
#include "lib/util/clock.h"

static double read_cgroups(const struct job *job)
{
    double cpu_ns = NAN;
    for (size_t i = 0; i < job->n_cgroups && isnan(cpu_ns); i++) {
        enum hierarchy hierarchy = job->cgroups[i].hierarchy;
        if (hierarchy <= HIERARCHY_UNIFIED || hierarchy == HIERARCHY_CPUACCT)
            cpu_ns = cgroup_cpu_ns(job->cgroups[i].path);
    }
    return cpu_ns;
}

static double advance_processes(struct job *job, int proc_fd)
{
    struct process_times *times = &job->cpu_time.processes;
    AUTO_PIDS struct pids pids = {0};
    if (job->n_cgroups)
        cgroup_add_pids(job->cgroups[0].path, &pids);
    else if (job_process_exists(job, proc_fd))
        process_add_tree(proc_fd, job->pid, &pids);
    double used_ns = process_times_advance(times, proc_fd, &pids, !job->n_cgroups);
    /* A cgroup's tasks have their parents outside it. */
    if (job->n_cgroups ? times->count && !job->cpu_time.kept : times->leaves_gaps)
        job_note_limit(job, LIMIT_UNWAITED);
    return used_ns;
}

double job_cpu_time_advance(struct job *job, int proc_fd)
{
    struct job_cpu_time *time = &job->cpu_time;
    double before_ns = time->last_ns;
    time->last_ns = read_cgroups(job);
    if (!isnan(time->last_ns)) {
        /* Under cgroup v1, cpuacct's may come just after another, and go just before. */
        job->limits &= ~(unsigned)LIMIT_UNWAITED;
        time->kept = true;
    }
    if (isnan(time->last_ns) && time->emptied)
        return 0;
    /* For CPUs that are the job's alone, /proc/stat says the same at less cost. */
    if (isnan(time->last_ns) && !(job->bound && job->n_cgroups))
        return advance_processes(job, proc_fd);
    process_times_release(&time->processes);
    return isnan(time->last_ns - before_ns) ? NAN : MAX(time->last_ns - before_ns, 0);
}

void job_cpu_time_begin(struct job *job, int proc_fd, bool is_new)
{
    process_times_release(&job->cpu_time.processes);
    if (is_new) {
        job->cpu_time.last_ns = 0;
        job->cpu_time.processes.read_ns = clock_ns(CLOCK_MONOTONIC);
    } else {
        job_cpu_time_advance(job, proc_fd);
    }
}
