#include "daemon/jobs/lifecycle/on_restart.h"

#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/checkpoint.h"
#include "daemon/jobs/job_cgroups.h"
#include "daemon/jobs/job_cpu_time.h"
#include "daemon/jobs/job_record.h"
#include "daemon/jobs/resume_state.h"

static bool is_still_there(struct job *job, int proc_fd)
{
    for (size_t i = job->n_cgroups; i-- > 0;)
        if (!cgroup_exists(&job->cgroups[i]))
            job_drop_cgroup(job, i);
    if (job->earlier_boot)
        return false;
    if (job->locator == LOCATOR_CGROUP)
        return job->n_cgroups > 0;
    return job->locator == LOCATOR_NONE || job_process_exists(job, proc_fd);
}

static void restore(struct job_set *set, struct run *run)
{
    const struct sampler *sampler = set->table.sampler;
    bool waited;
    AUTO_ENDED struct job *job = resume_state_read(run, &waited);
    if (checkpoint_left_gap(run))
        job_amend_limit(job, LIMIT_PER_CPU);
    if (!is_still_there(job, sampler->host->proc_fd)) {
        run->state = RUN_LOST;
        job_set_store(set, job);
        return;
    }
    /* Its cgroup may have come and gone while no daemon watched. */
    job->limits &= ~LIMIT_NO_CGROUP;
    transition_resume(set, job, 0);
    if (waited)
        transition_await_cgroup(job);
    owners_tag(&set->table, job);
    for (size_t i = 0; i < job->n_cgroups; i++)
        set->watch_cgroup(set->context, job->cgroups[i].path);
    if (!job_is_exact(job, sampler))
        job_cpu_time_begin(job, sampler->host->proc_fd, false);
}

int on_restart(struct job_set *set, struct error *error)
{
    AUTO_RUN_LIST struct run_list running = {0};
    int result =
        ended_runs_restore(set->ended, job_set_now_us(set), &running, &set->last_key, error);
    for (size_t i = 0; i < running.count; i++)
        restore(set, TAKE(running.runs[i]));
    return result;
}
