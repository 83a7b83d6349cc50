#include "daemon/jobs/inputs/cgroups.h"

#include "daemon/jobs/attribution/charge.h"
#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/resume_state.h"
#include "daemon/jobs/scan_schedule.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

/* How long an allocation may stand between two steps and still be the same run. */
#define REOPEN_US (24 * 3600 * US_PER_S)

bool job_has_cgroup(const struct job *job, const struct cgroup *cgroup)
{
    for (size_t i = 0; i < job->n_cgroups; i++)
        if (job->cgroups[i].inode == cgroup->inode && streq(job->cgroups[i].path, cgroup->path))
            return true;
    return false;
}

static bool has_tasks(const char *path)
{
    AUTO_PIDS struct pids pids = {0};
    cgroup_add_pids(path, &pids);
    return pids.count > 0;
}

void job_add_cgroup(struct jobs *jobs, struct job *job, struct cgroup *cgroup, bool old)
{
    struct sampler *sampler = jobs->sampler;
    if (job->n_cgroups == JOB_CGROUP_LIMIT || job_has_cgroup(job, cgroup))
        return;
    /* What a CPU list measured stands, unless the cgroup shows that there were no tasks yet. */
    bool unused = !old || !(has_tasks(cgroup->path) || cgroup_cpu_ns(cgroup->path) > 0);
    if (!job_is_located(job) && (unused || !job->bound))
        job_start_over(job, sampler, unused);
    if (old)
        job->throttled_before_s =
            fmax(job->throttled_before_s, cgroup_throttled_ns(cgroup->path) / NS_PER_S);
    job->flags |= HAD_CGROUP;
    job->cgroups[job->n_cgroups++] = *cgroup;
    cgroup->path = NULL;
    job_read_cgroups(job, &sampler->topology->online);
    if (!job_is_exact(job, sampler))
        job->last_cpu_ns = old || job->n_cgroups > 1 ? job_cpu_ns(job, sampler->host->proc_fd) : 0;
    scan_soon(job, sampler->now_ns);
    owners_reset(jobs);
}

/* Between the steps of an allocation, Slurm may remove the job's cgroup and make it again. */
static bool may_go_on(const struct jobs *jobs, const struct run *run, int64_t uid)
{
    struct host *host = jobs->sampler->host;
    return run->state == RUN_FINISHED && run->n_steps && run_find_step(run, "batch") < 0 &&
           (uid < 0 || uid == run->uid) && resume_state_is_current(run) &&
           !(resume_state_flags(run) & SEEN_END_HOOK) &&
           host->wall_us(host) - run->end_us < REOPEN_US;
}

static int64_t age_of_tasks_ns(const char *path, int proc_fd)
{
    AUTO_PIDS struct pids pids = {0};
    struct task_stat stat;
    int64_t age_ns = 0;
    cgroup_add_pids(path, &pids);
    for (size_t i = 0; i < pids.count; i++)
        if (task_read_stat(proc_fd, pids.ids[i], 0, &stat) == 0)
            age_ns = MAX(age_ns, process_age_ns(stat.start_ticks));
    return age_ns;
}

/* The run that a new cgroup starts or carries on; NULL if it is none, or too early to tell. */
static struct job *open_for(struct jobs *jobs, const struct job_match *match,
                            const struct cgroup *cgroup, const char *step, enum sighting sighting)
{
    bool real = cgroup->hierarchy != HIERARCHY_NONE;
    struct recent *recent = jobs_find_recent(jobs, SCOPE_SYSTEM, match->id);
    bool left_behind =
        sighting != SIGHTING_NEW && (real || sighting == SIGHTING_USED) && !has_tasks(cgroup->path);
    /* An Epilog may come before the cgroup's removal. */
    bool already_ended = recent && (real || step || sighting != SIGHTING_NEW) &&
                         (resume_state_flags(recent->run) & SEEN_END_HOOK) &&
                         resume_state_has_cgroup(recent->run, cgroup);
    if (jobs->n_open >= OPEN_JOB_LIMIT || left_behind || already_ended)
        return NULL;
    if (recent && sighting != SIGHTING_USED && may_go_on(jobs, recent->run, match->uid)) {
        if (!step)
            return NULL;
        /* A requeued job starts with the same step again. */
        if (run_find_step(recent->run, step) < 0)
            return jobs_reopen(jobs, recent);
    }
    return jobs_add(jobs, SCOPE_SYSTEM, match->id);
}

static void add_step(struct jobs *jobs, struct job *job, const char *path, const char *folder,
                     const char *name)
{
    AUTO_FREE char *step_path = xasprintf("%s/%s", path, folder);
    int index = job_open_step(job, name, jobs->sampler);
    struct cgroup cgroup;
    if (index < 0)
        return;
    struct job_step *step = &job->steps[index];
    step->closing = false;
    scan_soon(job, jobs->sampler->now_ns);
    if (cgroup_open(step_path, &cgroup, NULL) < 0)
        return;
    free(cgroup.path);
    size_t at = 0;
    while (at < step->n_ids && step->ids[at].hierarchy != cgroup.hierarchy)
        at++;
    if (at == ARRAY_LEN(step->ids))
        return;
    step->ids[at] = (struct cgroup_id){cgroup.hierarchy, cgroup.inode};
    step->n_folders += at == step->n_ids;
    step->n_ids = MAX(step->n_ids, at + 1);
    owners_reset(jobs);
}

static bool others_hold_tasks(const struct job *job, size_t except)
{
    for (size_t i = 0; i < job->n_cgroups; i++)
        if (i != except && has_tasks(job->cgroups[i].path))
            return true;
    return false;
}

/* Without BPF, its CPU time goes with the cgroup, which is soon removed once it is empty. */
static void look_again(struct jobs *jobs, struct job *job)
{
    job_read_cgroups(job, &jobs->sampler->topology->online);
    if (job_is_exact(job, jobs->sampler) || !jobs_allow(jobs, job->run->uid))
        return;
    bool empty = !others_hold_tasks(job, job->n_cgroups);
    jobs_sample(jobs, SAMPLE_COUNTERS, 0);
    job->emptied = empty && !isnan(job->last_cpu_ns);
}

static void take_owner(struct job *job, const struct job_match *match)
{
    if (match->uid >= 0 && !(job->flags & GIVEN_UID)) {
        job->run->uid = match->uid;
        job->flags |= GIVEN_UID;
    }
}

void cgroups_seen(struct jobs *jobs, const struct job_match *match, const char *path,
                  const char *folder, enum sighting sighting)
{
    const char *step = folder ? text_after(folder, "step_") : NULL;
    struct cgroup cgroup = {0};
    if ((folder && !step) || cgroup_open(path, &cgroup, NULL) < 0)
        return;
    struct job *job = jobs_find(jobs, SCOPE_SYSTEM, match->id);
    if (job && job->closing) {
        cgroups_settle(jobs);
        job = NULL;
    }
    bool known = job && job_has_cgroup(job, &cgroup), first = !job || !job->n_cgroups;
    bool old = sighting == SIGHTING_OLD;
    int64_t last_key = jobs->last_key;
    if (old && first)
        jobs_sample(jobs, SAMPLE_METERED, 0);
    if (!job)
        job = open_for(jobs, match, &cgroup, step, sighting);
    bool fresh = jobs->last_key != last_key;
    if (job && !known)
        job_add_cgroup(jobs, job, &cgroup, old);
    free(cgroup.path);
    if (!job)
        return;
    if (step)
        add_step(jobs, job, path, folder, step);
    take_owner(job, match);
    if (old && fresh)
        job_backdate(job, age_of_tasks_ns(path, jobs->sampler->host->proc_fd));
    job->newborn |= fresh && !old;
    job->unsettled |= !known;
    if (known && sighting == SIGHTING_USED)
        look_again(jobs, job);
    jobs->changed(jobs->context);
}

void cgroups_missed(struct jobs *jobs, const struct job_match *match)
{
    /* Under cgroup v1, each of its hierarchies says so. */
    const struct recent *recent = jobs_find_recent(jobs, SCOPE_SYSTEM, match->id);
    if (jobs_find(jobs, SCOPE_SYSTEM, match->id) ||
        (recent && jobs->sampler->now_ns - recent->ended_ns < 2 * NS_PER_S))
        return;
    struct job *job = jobs_add(jobs, SCOPE_SYSTEM, match->id);
    job->flags |= HAD_CGROUP | WENT_UNSEEN;
    take_owner(job, match);
    jobs_end(jobs, job, RUN_LOST, 0);
}

/* Under cgroup v1 a job has several, and some are left behind empty. */
static void remove_cgroup(struct job *job, size_t index)
{
    job->unsettled = true;
    job->closing = !others_hold_tasks(job, index);
    if (job->closing)
        return;
    free(job->cgroups[index].path);
    job->cgroups[index] = job->cgroups[--job->n_cgroups];
    job->last_cpu_ns = NAN;
}

static void remove_step(struct jobs *jobs, struct job *job, const char *name)
{
    int index = run_find_step(job->run, name);
    job_read_cgroups(job, &jobs->sampler->topology->online);
    if (index < 0 || (job->steps[index].n_folders && --job->steps[index].n_folders))
        return;
    job->steps[index].closing = true;
    /* A user may own the job's folder. Past their allowance, the step ends with a later change. */
    job->unsettled |= jobs_allow(jobs, job->run->uid);
}

void cgroups_settle(struct jobs *jobs)
{
    bool any = false, system = false;
    for (size_t i = 0; i < jobs->n_open; i++) {
        const struct job *job = jobs->open[i];
        any |= job->unsettled;
        system |= job_is_system(job) && (job->newborn || job->closing);
    }
    if (!any)
        return;
    jobs_sample(jobs, system ? SAMPLE_METERED : SAMPLE_COUNTERS, 0);
    threads_drain(jobs);
    int64_t now_us = jobs->sampler->host->wall_us(jobs->sampler->host);
    for (size_t i = jobs->n_open; i-- > 0;) {
        struct job *job = jobs->open[i];
        if (!job->unsettled)
            continue;
        job->unsettled = false;
        for (size_t step = 0; step < job->run->n_steps; step++)
            if (job->steps[step].closing)
                job_close_step(job, step, now_us);
        if (job->closing)
            jobs_end(jobs, job, RUN_FINISHED, 0);
        else
            jobs_commit(jobs, job);
    }
}

/* The open job that has `path` as a cgroup, or with `below` as a folder of one. */
static struct job *find_by_path(const struct jobs *jobs, const char *path, const char *below,
                                size_t *index, const char **rest)
{
    for (size_t i = 0; i < jobs->n_open; i++)
        for (*index = 0; !jobs->open[i]->ended_ns && !jobs->open[i]->closing &&
                         *index < jobs->open[i]->n_cgroups;
             ++*index) {
            *rest = text_after(path, jobs->open[i]->cgroups[*index].path);
            if (*rest && (below ? (*rest = text_after(*rest, below)) != NULL : !**rest))
                return jobs->open[i];
        }
    return NULL;
}

void cgroups_removed(struct jobs *jobs, const char *path)
{
    size_t index;
    const char *name;
    struct job *job = find_by_path(jobs, path, "/step_", &index, &name);
    if (job && !strchr(name, '/'))
        remove_step(jobs, job, name);
    /* The job may have been given a new cgroup of that name since. */
    while (
        (job = find_by_path(jobs, path, NULL, &index, &name)) &&
        (job->cgroups[index].hierarchy == HIERARCHY_NONE || !cgroup_exists(&job->cgroups[index])))
        remove_cgroup(job, index);
}

void cgroups_check(struct jobs *jobs)
{
    AUTO_LISTING struct listing gone = {0};
    for (size_t i = 0; i < jobs->n_open; i++)
        for (size_t c = 0; c < jobs->open[i]->n_cgroups; c++)
            if (!cgroup_exists(&jobs->open[i]->cgroups[c]))
                *APPEND(gone.names, gone.count) = xstrdup(jobs->open[i]->cgroups[c].path);
    for (size_t i = 0; i < gone.count; i++)
        cgroups_removed(jobs, gone.names[i]);
}
