#include "daemon/jobs/inputs/hooks.h"

#include <sys/stat.h>

#include "daemon/jobs/attribution/charge.h"
#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/inputs/cgroups.h"
#include "daemon/jobs/resume_state.h"
#include "daemon/jobs/scan_schedule.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* What an event points at, once it has been checked. */
struct claims {
    struct cgroup cgroup;
    struct task_stat process;
    int64_t process_uid;
};

static void claims_release(struct claims *claims)
{
    free(claims->cgroup.path);
}

static int open_claims(const struct jobs *jobs, const struct job_event *event,
                       struct claims *claims, struct error *error)
{
    const struct host *host = jobs->sampler->host;
    struct process_status status;
    CPUS_FOREACH (cpu, &event->cpus)
        if (cpu >= host->cpu_limit)
            return FAIL(error, EINVAL, "the field \"cpus\" names CPU %d, but this node has 0-%d",
                        cpu, host->cpu_limit - 1);
    /* What a past event pointed at may be gone, and its run is still worth recording. */
    bool past = event->time_us;
    if (event->cgroup && cgroup_open(event->cgroup, &claims->cgroup, error) < 0 && !past)
        return -EINVAL;
    if (event->pid > 0 && !past) {
        if (task_read_stat(host->proc_fd, (int)event->pid, 0, &claims->process) < 0 ||
            process_read_status(host->proc_fd, (int)event->pid, &status) < 0)
            return FAIL(error, EINVAL, "the field \"pid\": there is no process %d",
                        (int)event->pid);
        claims->process_uid = status.uid;
    }
    return 0;
}

static bool owns_process(const struct jobs *jobs, int64_t uid, int64_t pid)
{
    /* The folder of a process that runs a set-uid program is root's, whoever started it. */
    char folder[32];
    struct stat status;
    snprintf(folder, sizeof(folder), "%d", (int)pid);
    return fstatat(jobs->sampler->host->proc_fd, folder, &status, 0) == 0 && status.st_uid == uid;
}

static int check_rights(const struct jobs *jobs, const struct caller *caller,
                        const struct job_event *event, const struct claims *claims,
                        struct error *error)
{
    struct stat status;
    struct cpus allowed;
    const struct cgroup *cgroup = &claims->cgroup;
    if (event->uid >= 0 && event->uid != caller->uid)
        return FAIL(error, EPERM, "only an admin may give a job to another uid");
    if (event->pause || event->alias)
        return FAIL(error, EPERM, "only an admin may set the field \"%s\"",
                    event->pause ? "pause" : "alias");
    if (event->is_end)
        return 0;
    if (event->pid > 0 &&
        (claims->process_uid != caller->uid || !owns_process(jobs, caller->uid, event->pid)))
        return FAIL(error, EPERM, "process %d is not yours", (int)event->pid);
    /* A folder that only looks like a cgroup could list anyone's processes. */
    if (event->cgroup && (!cgroup->path || cgroup->hierarchy == HIERARCHY_NONE ||
                          stat(cgroup->path, &status) < 0 || status.st_uid != caller->uid))
        return FAIL(error, EPERM, "%s is not a cgroup of yours", event->cgroup);
    if (event->has_cpus && !(event->pid > 0 && task_affinity((int)event->pid, &allowed) &&
                             cpus_within(&event->cpus, &allowed)))
        return FAIL(error, EPERM,
                    "only an admin may claim CPUs; give the \"pid\" of your process, which may run "
                    "on them, or use coretally run");
    return 0;
}

static int check_quota(struct jobs *jobs, const struct caller *caller, bool adds,
                       struct error *error)
{
    size_t own = 0, users = 0;
    for (size_t i = 0; i < jobs->n_open; i++) {
        own += jobs->open[i]->run->scope == caller->uid && !jobs->open[i]->ended_ns;
        users += !job_is_system(jobs->open[i]);
    }
    if (adds && jobs->n_open >= OPEN_JOB_LIMIT)
        return FAIL(error, EDQUOT, "%d jobs are open, which is the limit", OPEN_JOB_LIMIT);
    if (caller->admin)
        return 0;
    if (adds && (own >= USER_JOB_LIMIT || users >= OPEN_JOB_LIMIT / 4))
        return FAIL(error, EDQUOT, "too many jobs are open (%d for each user); end some first",
                    USER_JOB_LIMIT);
    return 0;
}

static void follow_process(struct jobs *jobs, struct job *job, int pid, const struct claims *claims)
{
    struct sampler *sampler = jobs->sampler;
    struct cpus allowed;
    if (!job->bound)
        job_start_over(job, sampler, false);
    job->pid = pid;
    job->pid_start = claims->process.start_ticks;
    job_infer_owner(job, claims->process_uid, 0);
    job->flags |= GIVEN_UID;
    if (!job->bound && task_affinity(pid, &allowed) &&
        !cpus_within(&sampler->topology->online, &allowed)) {
        job_set_cpus(job, &allowed, true);
        job->flags |= GIVEN_CPUS;
    }
    owners_tag(jobs, job);
    if (!sampler->exact)
        job->last_cpu_ns = job_cpu_ns(job, sampler->host->proc_fd);
}

static void locate(struct jobs *jobs, struct job *job, const struct job_event *event,
                   struct claims *claims)
{
    if (event->has_cpus) {
        job_set_cpus(job, &event->cpus, true);
        job->flags |= GIVEN_CPUS;
    }
    if (claims->cgroup.path) {
        jobs->watch(jobs->context, claims->cgroup.path);
        job_add_cgroup(jobs, job, &claims->cgroup, true);
    } else if (claims->process_uid >= 0 && !job_is_located(job)) {
        follow_process(jobs, job, (int)event->pid, claims);
    }
}

/* A cgroup that was found under its alias gets the id that users know. */
static void describe(struct job *job, const struct job_event *event)
{
    job->flags |= run_describe(job->run, event) | (event->pause ? WANTS_PAUSE : 0);
    bool listed = job->flags & (GIVEN_CPUS | HAS_CPUSET);
    if (job->bound && (listed || job->run->cpu_count < cpus_count(&job->cpus)))
        job->run->cpu_count = cpus_count(&job->cpus);
    if (!event->alias)
        return;
    replace_string(&job->alias, event->alias);
    if (streq(job->run->id, event->alias)) {
        replace_string(&job->run->id, event->id);
        replace_string(&job->account->job_id, event->id);
    }
}

static struct job *find_open(const struct jobs *jobs, int64_t scope, const struct job_event *event)
{
    struct job *job = jobs_find(jobs, scope, event->id);
    return job ? job : jobs_find(jobs, scope, event->alias);
}

/* The last moment at which it is known to have run. */
static int64_t run_last_us(const struct run *run)
{
    return run->end_us ? run->end_us
                       : run->start_us + (int64_t)(fmax(run->runtime_s, 0) * US_PER_S);
}

/* The ended run that a past start belongs to, or the latest for an end. */
static struct recent *find_ended(const struct jobs *jobs, int64_t scope,
                                 const struct job_event *event)
{
    struct recent *found = NULL;
    for (struct recent *each = jobs->recent; each < jobs->recent + jobs->n_recent; each++) {
        const struct run *run = each->run;
        if (run->scope != scope || !(streq(run->id, event->id) || streq(run->id, event->alias)))
            continue;
        if (!event->is_end && event->time_us && event->time_us <= run_last_us(run))
            return each;
        if (event->is_end && (!event->time_us || event->time_us >= run->start_us))
            found = each;
    }
    return found;
}

static void finish_lost(struct jobs *jobs, struct run *run, int64_t time_us)
{
    struct host *host = jobs->sampler->host;
    run->state = RUN_FINISHED;
    run->end_us = MAX(time_us ? time_us : host->wall_us(host), run_last_us(run));
    double runtime_s = (double)(run->end_us - run->start_us) / US_PER_S;
    for (size_t i = 0; runtime_s > 0 && i < run->n_counters; i++)
        run->counters[i].coverage *= fmin(run->runtime_s / runtime_s, 1);
    run->runtime_s = runtime_s;
    char *reason = xasprintf("%s%sthe daemon did not see the run end",
                             run->reason ? run->reason : "", run->reason ? "; " : "");
    free(run->reason);
    run->reason = reason;
}

static int64_t amend(struct jobs *jobs, struct recent *recent, const struct job_event *event)
{
    struct run *run = recent->run;
    run_describe(run, event);
    if (!event->is_end && event->time_us && (resume_state_flags(run) & WENT_UNSEEN))
        run->start_us = event->time_us;
    replace_string(&run->id, event->id);
    if (event->is_end)
        resume_state_add_flags(run, SEEN_END_HOOK);
    if (event->is_end && run->state == RUN_LOST)
        finish_lost(jobs, run, event->time_us);
    jobs_commit_recent(jobs, recent);
    return run->key;
}

static int start(struct jobs *jobs, const struct caller *caller, const struct job_event *event,
                 struct claims *claims, int64_t *key, struct error *error)
{
    int64_t scope = caller->admin ? SCOPE_SYSTEM : caller->uid;
    struct recent *ended = find_ended(jobs, scope, event);
    if (ended) {
        *key = amend(jobs, ended, event);
        return 0;
    }
    struct job *job = find_open(jobs, scope, event);
    int result = check_quota(jobs, caller, !job, error);
    if (result < 0)
        return result;

    jobs_sample(jobs, caller->admin ? SAMPLE_METERED : SAMPLE_COUNTERS, 0);
    threads_drain(jobs);
    if (!job) {
        job = jobs_add(jobs, scope, event->id);
        if (event->time_us)
            job_backdate(job, (job->run->start_us - event->time_us) * NS_PER_US);
    }
    /* Until its cgroup came it would hold the node, and samples and scrapes would keep that. */
    if (event->from_scheduler && jobs->scheduler_has_cgroups)
        job->flags |= AWAITS_CGROUP;
    describe(job, event);
    locate(jobs, job, event, claims);
    if (job->run->uid < 0 && !(job->flags & HAD_CGROUP))
        job->run->uid = caller->uid;
    *key = job->run->key;
    jobs_commit(jobs, job);
    return 0;
}

static int end(struct jobs *jobs, const struct caller *caller, const struct job_event *event,
               int64_t *key, struct error *error)
{
    int64_t scope = caller->admin ? SCOPE_SYSTEM : caller->uid;
    struct job *job = find_open(jobs, scope, event);
    if (job && event->time_us && event->time_us < job->run->start_us)
        job = NULL;
    struct recent *ended = job ? NULL : find_ended(jobs, scope, event);
    /* An admin can also end what a user has left open. */
    for (size_t i = 0; caller->admin && !job && !ended && i < jobs->n_open; i++) {
        const struct run *run = jobs->open[i]->run;
        if (!jobs->open[i]->ended_ns && streq(run->id, event->id) && !event->time_us &&
            (event->uid < 0 || event->uid == run->uid))
            job = jobs->open[i];
    }
    /* One that has ended and waits for its energy is newer than any of those. */
    for (size_t i = 0; !job && i < jobs->n_open; i++) {
        struct job *each = jobs->open[i];
        if (each->ended_ns && each->run->scope == scope && streq(each->run->id, event->id)) {
            each->flags |= run_describe(each->run, event) | SEEN_END_HOOK;
            *key = each->run->key;
            jobs_commit(jobs, each);
            return 0;
        }
    }
    if (ended) {
        *key = amend(jobs, ended, event);
        return 0;
    }
    if (!job)
        return FAIL(error, ENOENT, "no job \"%s\" is running", event->id);

    jobs_sample(jobs, caller->admin ? SAMPLE_METERED : SAMPLE_COUNTERS, 0);
    describe(job, event);
    job->flags |= SEEN_END_HOOK;
    *key = job->run->key;
    jobs_end(jobs, job, RUN_FINISHED, event->time_us);
    return 0;
}

int hooks_apply(struct jobs *jobs, const struct caller *caller, const struct job_event *event,
                int64_t *key, struct error *error)
{
    __attribute__((cleanup(claims_release))) struct claims claims = {.process_uid = -1};
    int result = event->is_end ? 0 : open_claims(jobs, event, &claims, error);
    if (!caller->admin && (result == 0 || event->cgroup)) {
        int rights = check_rights(jobs, caller, event, &claims, error);
        result = rights < 0 ? rights : result;
    }
    if (result < 0)
        return result;
    /* An open job can always be ended. */
    bool ends_open = event->is_end && jobs_find(jobs, caller->uid, event->id);
    if (!caller->admin && !jobs_allow(jobs, caller->uid) && !ends_open)
        return FAIL(error, EDQUOT, "too many job starts and ends; try again in a few seconds");
    int64_t start_ns = caller->admin ? 0 : clock_ns(CLOCK_THREAD_CPUTIME_ID);
    result = event->is_end ? end(jobs, caller, event, key, error)
                           : start(jobs, caller, event, &claims, key, error);
    if (!caller->admin)
        jobs_bill(jobs, caller->uid, clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
    return result;
}
