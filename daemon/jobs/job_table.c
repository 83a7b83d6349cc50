#include "daemon/jobs/job_table.h"

#include "daemon/jobs/attribution/charge.h"
#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/resume_state.h"
#include "daemon/jobs/scan_schedule.h"
#include "lib/util/alloc.h"

/* So many of the last runs keep their parts, in case another step of theirs follows. */
#define REOPEN_LIMIT 32

#define USER_EVENT_NS (10 * NS_PER_MS)
#define USER_BURST_NS (20 * NS_PER_S)
/* One user gets at most this part of the event loop's time. */
#define USER_REST 10

struct job *jobs_find(const struct jobs *jobs, int64_t scope, const char *id)
{
    for (size_t i = 0; id && i < jobs->n_open; i++) {
        struct job *job = jobs->open[i];
        if (job->run->scope == scope && !job->ended_ns &&
            (streq(job->run->id, id) || streq(job->alias, id)))
            return job;
    }
    return NULL;
}

struct job *jobs_by_key(const struct jobs *jobs, int64_t key)
{
    for (size_t i = 0; i < jobs->n_open; i++)
        if (jobs->open[i]->run->key == key)
            return jobs->open[i];
    return NULL;
}

struct recent *jobs_find_recent(const struct jobs *jobs, int64_t scope, const char *id)
{
    for (size_t i = jobs->n_recent; id && i-- > 0;)
        if (jobs->recent[i].run->scope == scope && streq(jobs->recent[i].run->id, id))
            return &jobs->recent[i];
    return NULL;
}

struct recent *jobs_recent_by_key(const struct jobs *jobs, int64_t key)
{
    for (size_t i = jobs->n_recent; i-- > 0;)
        if (jobs->recent[i].run->key == key)
            return &jobs->recent[i];
    return NULL;
}

static struct job *adopt(struct jobs *jobs, struct run *run)
{
    struct job *job = *APPEND(jobs->open, jobs->n_open) = job_new(run, jobs->sampler);
    scan_soon(job, jobs->sampler->now_ns);
    return job;
}

struct job *jobs_add(struct jobs *jobs, int64_t scope, const char *id)
{
    struct host *host = jobs->sampler->host;
    struct run *run = run_new();
    run->id = xstrdup(id);
    run->scope = scope;
    run->host = xstrdup(jobs->host_name);
    run->start_us = host->wall_us(host);
    /* Keys follow the clock, so that none comes again even if the database was set aside. */
    run->key = jobs->last_key = MAX(jobs->last_key + 1, run->start_us);
    return adopt(jobs, run);
}

void job_backdate(struct job *job, int64_t by_ns)
{
    job->origin_ns -= MAX(by_ns, 0);
    job->run->start_us -= MAX(by_ns, 0) / NS_PER_US;
}

static struct run *take_recent(struct jobs *jobs, struct recent *recent)
{
    struct run *run = recent->run;
    memmove(recent, recent + 1, (jobs->recent + --jobs->n_recent - recent) * sizeof(*recent));
    return run;
}

struct job *jobs_reopen(struct jobs *jobs, struct recent *recent)
{
    int64_t ended_ns = recent->ended_ns;
    struct run *run = take_recent(jobs, recent);
    run->state = RUN_RUNNING;
    run->end_us = 0;
    /* It had no tasks meanwhile, so none went uncounted. */
    double gap_s = ended_ns ? (double)(jobs->sampler->now_ns - ended_ns) / NS_PER_S : 0;
    run->runtime_s += gap_s;
    run->measured_s += gap_s;
    struct job *job = adopt(jobs, run);
    while (job->n_cgroups)
        free(job->cgroups[--job->n_cgroups].path);
    return job;
}

static struct recent *remember(struct jobs *jobs, struct run *run, int64_t ended_ns)
{
    if (jobs->n_recent == RECENT_LIMIT) {
        /* Users' runs get a quarter of the room at most, so that they cannot push out the
         * scheduler's. */
        struct recent *oldest_users = NULL;
        size_t users = 0;
        for (size_t i = jobs->n_recent; i-- > 0;)
            if (jobs->recent[i].run->scope != SCOPE_SYSTEM) {
                oldest_users = &jobs->recent[i];
                users++;
            }
        run_free(take_recent(jobs, users > RECENT_LIMIT / 4 ? oldest_users : jobs->recent));
    }
    *APPEND(jobs->recent, jobs->n_recent) = (struct recent){run, ended_ns, 0};
    return &jobs->recent[jobs->n_recent - 1];
}

static void slim_recent(struct jobs *jobs)
{
    uint64_t committed = writer_committed(jobs->writer);
    for (size_t i = 0; i < jobs->n_recent; i++) {
        struct run *run = jobs->recent[i].run;
        bool may_reopen = run->n_steps && run->exit_code < 0 && i + REOPEN_LIMIT >= jobs->n_recent;
        if (run->parts && !may_reopen && jobs->recent[i].ticket <= committed)
            run_drop_parts(run, RUN_ALL_PARTS);
    }
}

static void bring_in_step(struct jobs *jobs)
{
    owners_reset(jobs);
    jobs_apply_pause(jobs);
    jobs->ticket = writer_flush(jobs->writer, false);
    jobs->changed(jobs->context);
}

void jobs_commit(struct jobs *jobs, struct job *job)
{
    resume_state_write(job);
    writer_put_run(jobs->writer, job_snapshot(job, jobs->sampler, RUN_ALL_PARTS, false));
    bring_in_step(jobs);
}

void jobs_commit_recent(struct jobs *jobs, struct recent *recent)
{
    writer_put_run(jobs->writer, run_copy(recent->run, RUN_ALL_PARTS));
    bring_in_step(jobs);
    recent->ticket = jobs->ticket;
}

static void retire(struct jobs *jobs, struct job *job)
{
    job_fold(job, jobs->sampler, NULL);
    resume_state_write(job);
    slim_recent(jobs);
    struct recent *recent = remember(jobs, run_copy(job->run, RUN_ALL_PARTS), job->ended_ns);
    size_t at = 0;
    while (jobs->open[at] != job)
        at++;
    memmove(jobs->open + at, jobs->open + at + 1, (--jobs->n_open - at) * sizeof(job));
    job_free(job);
    jobs_commit_recent(jobs, recent);
    scan_name_owner(jobs, recent->run);
}

void jobs_end(struct jobs *jobs, struct job *job, enum run_state state, int64_t time_us)
{
    struct sampler *sampler = jobs->sampler;
    struct run *run = job->run;
    int64_t now_us = sampler->host->wall_us(sampler->host);
    threads_drain(jobs);
    job_read_cgroups(job, &sampler->topology->online);
    owners_untag(jobs, job);

    job->ended_ns = sampler->now_ns;
    if (time_us)
        job->ended_ns = MIN(job->origin_ns + (time_us - run->start_us) * NS_PER_US, job->ended_ns);
    job->ended_ns = MAX(job->ended_ns, job->origin_ns + 1);
    time_us = MAX(time_us ? time_us : now_us, run->start_us);
    run->state = state;
    run->end_us = state == RUN_LOST ? 0 : time_us;
    for (size_t i = 0; i < run->n_steps; i++)
        job_close_step(job, i, run->end_us);
    if (!ledger_is_settled(sampler->ledger, job->account))
        jobs_commit(jobs, job);
    else
        retire(jobs, job);
}

static int64_t *allowance_of(struct jobs *jobs, int64_t uid)
{
    return &jobs->paid_until_ns[(uint64_t)uid % ARRAY_LEN(jobs->paid_until_ns)];
}

bool jobs_allow(struct jobs *jobs, int64_t uid)
{
    int64_t now_ns = jobs->sampler->host->monotonic_ns(jobs->sampler->host);
    int64_t *paid_ns = allowance_of(jobs, uid);
    if (*paid_ns > now_ns + USER_BURST_NS)
        return false;
    *paid_ns = MAX(*paid_ns, now_ns) + USER_EVENT_NS;
    return true;
}

void jobs_bill(struct jobs *jobs, int64_t uid, int64_t cpu_ns)
{
    *allowance_of(jobs, uid) += MAX(cpu_ns * USER_REST - USER_EVENT_NS, 0);
}

static bool has_users_job(const struct jobs *jobs)
{
    for (size_t i = 0; i < jobs->n_open; i++)
        if (!job_is_system(jobs->open[i]))
            return true;
    return false;
}

/* It starts at the sample, or as long before it as it is known to have run. */
static void date_newborn(struct job *job, int64_t now_ns)
{
    job->newborn = false;
    job->origin_ns = job->opened_ns = now_ns;
    job_backdate(job, (int64_t)(job->account->measured_s * NS_PER_S));
}

void jobs_retire_settled(struct jobs *jobs)
{
    for (size_t i = jobs->n_open; i-- > 0;)
        if (jobs->open[i]->ended_ns &&
            ledger_is_settled(jobs->sampler->ledger, jobs->open[i]->account))
            retire(jobs, jobs->open[i]);
}

void jobs_sample(struct jobs *jobs, enum sample_kind kind, int64_t due_ns)
{
    if (jobs->replaying)
        return;
    sampler_read(jobs->sampler, kind);
    attribute(jobs);
    for (size_t i = 0; i < jobs->n_open; i++)
        if (jobs->open[i]->newborn)
            date_newborn(jobs->open[i], jobs->sampler->now_ns);
    sampler_finish(jobs->sampler, kind, due_ns, has_users_job(jobs));
    jobs_retire_settled(jobs);
}

void jobs_checkpoint(struct jobs *jobs, bool whole)
{
    if (whole) {
        threads_drain(jobs);
        slim_recent(jobs);
    }
    for (size_t i = 0; i < jobs->n_open; i++) {
        if (whole)
            resume_state_write(jobs->open[i]);
        writer_put_run(jobs->writer, job_snapshot(jobs->open[i], jobs->sampler,
                                                  whole ? RUN_ALL_PARTS : RUN_CPUS, whole));
    }
}

static bool process_is_gone(const struct job *job, int proc_fd)
{
    struct task_stat stat;
    return job->pid && !(job->flags & HAD_CGROUP) &&
           (task_read_stat(proc_fd, job->pid, 0, &stat) < 0 || stat.start_ticks != job->pid_start);
}

void jobs_reap(struct jobs *jobs)
{
    for (size_t i = jobs->n_open; i-- > 0;)
        if (!jobs->open[i]->ended_ns &&
            process_is_gone(jobs->open[i], jobs->sampler->host->proc_fd))
            jobs_end(jobs, jobs->open[i], RUN_LOST, 0);
}

static int64_t settle_due_ns(const struct jobs *jobs)
{
    for (size_t i = 0; i < jobs->n_open; i++)
        if (jobs->open[i]->ended_ns)
            return MAX(jobs->sampler->energy.settled_ns + NS_PER_S,
                       jobs->sampler->energy.read_ns + 100 * NS_PER_MS);
    return 0;
}

static int64_t sooner(int64_t a, int64_t b)
{
    return a && b ? MIN(a, b) : a + b;
}

int64_t jobs_next_wake_ns(const struct jobs *jobs)
{
    int64_t wake_ns = sooner(jobs->pause_until_ns, settle_due_ns(jobs));
    for (size_t i = 0; i < jobs->n_open; i++)
        if (!jobs->open[i]->ended_ns)
            wake_ns = sooner(wake_ns, jobs->open[i]->scan_ns);
    return wake_ns;
}

void jobs_wake(struct jobs *jobs)
{
    int64_t now_ns = jobs->sampler->host->monotonic_ns(jobs->sampler->host);
    int64_t settle_ns = settle_due_ns(jobs);
    if (settle_ns && now_ns >= settle_ns)
        jobs_sample(jobs, SAMPLE_METERED, 0);
    if (jobs->pause_until_ns && now_ns >= jobs->pause_until_ns) {
        jobs->pause_until_ns = 0;
        jobs_sample(jobs, SAMPLE_COUNTERS, 0);
        jobs_apply_pause(jobs);
    }
    scan_due(jobs, now_ns);
}

/* A job may have the PMU unless that would blind another user's job, which did not ask for it. */
static bool job_may_pause(const struct jobs *jobs, const struct job *job)
{
    if (!(job->flags & WANTS_PAUSE) || job->ended_ns || jobs->config->job_pause == JOB_PAUSE_NEVER)
        return false;
    for (size_t i = 0; jobs->config->job_pause == JOB_PAUSE_ALONE && i < jobs->n_open; i++) {
        const struct job *other = jobs->open[i];
        bool same_owner = other->run->uid >= 0 && other->run->uid == job->run->uid;
        bool counted = job_is_system(other) || job_is_located(other);
        if (!other->ended_ns && counted && !same_owner && !(other->flags & WANTS_PAUSE))
            return false;
    }
    return true;
}

void jobs_apply_pause(struct jobs *jobs)
{
    bool paused = jobs->pause_until_ns;
    for (size_t i = 0; !paused && i < jobs->n_open; i++)
        paused = job_may_pause(jobs, jobs->open[i]);
    if (paused != jobs->sampler->paused)
        sampler_pause(jobs->sampler, paused);
    for (size_t i = 0; paused && i < jobs->n_open; i++)
        jobs->open[i]->flags |= WAS_PAUSED;
}

void jobs_move_to(struct jobs *jobs, struct sampler *next)
{
    threads_drain(jobs);
    for (size_t i = 0; i < jobs->n_open; i++)
        job_fold(jobs->open[i], jobs->sampler, next);
    jobs->sampler = next;
    owners_reset(jobs);
    for (size_t i = 0; i < jobs->n_open; i++)
        owners_tag(jobs, jobs->open[i]);
    jobs_apply_pause(jobs);
}

static bool is_still_there(struct job *job, int proc_fd)
{
    size_t kept = 0;
    for (size_t i = 0; i < job->n_cgroups; i++)
        if (cgroup_exists(&job->cgroups[i]))
            job->cgroups[kept++] = job->cgroups[i];
        else
            free(job->cgroups[i].path);
    job->n_cgroups = kept;
    return job->flags & HAD_CGROUP ? kept > 0 : !process_is_gone(job, proc_fd);
}

static void restore_running(struct jobs *jobs, struct run *run)
{
    int proc_fd = jobs->sampler->host->proc_fd;
    if (resume_state_is_current(run)) {
        struct job *job = adopt(jobs, run_copy(run, RUN_ALL_PARTS));
        if (is_still_there(job, proc_fd)) {
            owners_reset(jobs);
            owners_tag(jobs, job);
            for (size_t i = 0; i < job->n_cgroups; i++)
                jobs->watch(jobs->context, job->cgroups[i].path);
            if (!jobs->sampler->exact || !job_is_traceable(job))
                job->last_cpu_ns = job_cpu_ns(job, proc_fd);
            run_free(run);
            return;
        }
        ledger_retire(job->account);
        job_free(jobs->open[--jobs->n_open]);
    }
    run->state = RUN_LOST;
    jobs_commit_recent(jobs, remember(jobs, run, 0));
}

void jobs_restore(struct jobs *jobs, struct run_list *runs)
{
    for (size_t i = 0; i < runs->count; i++)
        if (runs->runs[i]->state != RUN_RUNNING)
            remember(jobs, TAKE(runs->runs[i]), 0);
    slim_recent(jobs);
    for (size_t i = 0; i < runs->count; i++)
        if (runs->runs[i])
            restore_running(jobs, TAKE(runs->runs[i]));
}

void jobs_release(struct jobs *jobs)
{
    jobs_checkpoint(jobs, true);
    while (jobs->n_open)
        job_free(jobs->open[--jobs->n_open]);
    while (jobs->n_recent)
        run_free(jobs->recent[--jobs->n_recent].run);
    free(jobs->open);
    free(jobs->recent);
    free(jobs->owners);
    attribution_release(jobs);
}
