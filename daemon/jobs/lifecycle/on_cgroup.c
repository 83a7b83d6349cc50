#include "daemon/jobs/lifecycle/on_cgroup.h"

#include "collectors/tasks.h"
#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/job_cgroups.h"
#include "daemon/jobs/job_memory.h"
#include "daemon/jobs/job_record.h"
#include "daemon/jobs/scan_schedule.h"
#include "daemon/log.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

/* An event that is read later than this is not taken to have happened just now. */
#define LATE_NS (500 * NS_PER_MS)
/* Under cgroup v1 each hierarchy reports a job, within this time of the others. */
#define HIERARCHY_SPREAD_US (2 * US_PER_S)

/* From the first such cgroup on, hooks' ids get an alias that their cgroups have too. */
static void alias_pbs_jobs(struct job_set *set)
{
    char id[JOB_ID_LIMIT + 1];
    set->pbs_drops_server = true;
    for (size_t i = 0; i < set->table.count; i++) {
        struct job *job = set->table.jobs[i];
        if (job_is_system(job) && !job->alias && pattern_pbs_id(job->run->id, id))
            job->alias = xstrdup(id);
    }
}

void on_cgroup_admit(struct job_set *set, struct lifecycle_event *event)
{
    if (event->cgroup.lacks_server)
        alias_pbs_jobs(set);
    event->search = (struct run_search){SEARCH_BY_CGROUP, SCOPE_SYSTEM, event->cgroup.id};
}

/* The wall clock at that earlier time. */
static int64_t wall_of(const struct job_set *set, int64_t time_ns)
{
    return job_set_now_us(set) - (job_set_now_ns(set) - time_ns) / NS_PER_US;
}

/* inotify gives no times, and normally the daemon wakes at once. If the timer is overdue, it has
 * been held up. The result is then the earliest that the event can have happened; otherwise 0. */
static int64_t held_up_since_ns(const struct job_set *set, int64_t after_ns)
{
    int64_t now_ns = job_set_now_ns(set), since_ns = MAX(after_ns, set->timer_sample_ns);
    bool overdue = now_ns > set->timer_sample_ns + set->period_ns + LATE_NS;
    return overdue && now_ns > since_ns + LATE_NS ? since_ns : 0;
}

static int64_t oldest_task_us(const struct job_set *set, const char *path)
{
    AUTO_PIDS struct pids pids = {0};
    struct task_stat stat;
    int64_t age_ns = 0;
    cgroup_add_pids(path, &pids);
    for (size_t i = 0; i < pids.count; i++)
        if (task_read_stat(set->table.sampler->host->proc_fd, pids.ids[i], 0, &stat) == 0)
            age_ns = MAX(age_ns, process_age_ns(stat.start_ticks));
    return job_set_now_us(set) - age_ns / NS_PER_US;
}

/* When that new folder was made, if its event is seen late; otherwise 0. */
static int64_t late_start_us(const struct job_set *set, const char *path, int64_t after_ns)
{
    int64_t since_ns = held_up_since_ns(set, after_ns);
    if (!since_ns)
        return 0;
    /* The kernel dates a cgroup by its first use, unless it has forgotten that since. */
    return MAX(MIN(cgroup_made_us(path), oldest_task_us(set, path)), wall_of(set, since_ns));
}

/* After a stall, the spool's epilog may be applied before the daemon hears of the job's cgroup. */
static bool precedes_epilog(const struct job *job, int64_t end_us, const struct cgroup *cgroup)
{
    return job->had_end_hook && cgroup->hierarchy != HIERARCHY_NONE &&
           cgroup_made_us(cgroup->path) < end_us;
}

static struct job *start_job(struct job_set *set, const struct lifecycle_event *event)
{
    const struct cgroup_event *change = &event->cgroup;
    if (event->kind == EVENT_CGROUP_FOUND)
        return transition_start(set, SCOPE_SYSTEM, change->id, oldest_task_us(set, change->path));
    return transition_start_unsampled(set, change->id,
                                      late_start_us(set, change->path, change->after_ns));
}

static bool may_go_on(const struct job_set *set, const struct job *job, int64_t uid)
{
    return job_may_resume(job) && (uid < 0 || uid == job->run->uid) &&
           job_set_now_us(set) - job->run->end_us < ENDED_RUN_OPEN_US;
}

/* Gives the job that a cgroup starts or carries on; NULL if it is none, or too early to tell. */
static int open_job(struct job_set *set, const struct lifecycle_event *event,
                    const struct cgroup *cgroup, struct job **job)
{
    const struct cgroup_event *change = &event->cgroup;
    /* A plain folder has no tasks to go by, and may get the inode of an earlier one. */
    bool real = cgroup->hierarchy != HIERARCHY_NONE, made = event->kind == EVENT_CGROUP_MADE;
    bool changed = event->kind == EVENT_CGROUP_CHANGED;
    if (!made && (real || changed) && !cgroup_has_tasks(cgroup->path))
        return 0;
    AUTO_ENDED struct job *ended = NULL;
    if (job_set_find_ended(set, &event->search, &ended) == -EAGAIN)
        return -EAGAIN;
    /* An epilog may come before the cgroup's removal. */
    if (ended && ended->had_end_hook && (real || change->step || !made) &&
        job_has_cgroup(ended, cgroup))
        return 0;
    if (ended && made && held_up_since_ns(set, change->after_ns) &&
        precedes_epilog(ended, ended->run->end_us, cgroup))
        return 0;
    if (set->table.count >= OPEN_JOB_LIMIT) {
        log_printf("job %s is not recorded: %d jobs are open", change->id, OPEN_JOB_LIMIT);
        return 0;
    }
    bool goes_on = ended && !changed && may_go_on(set, ended, change->uid);
    if (goes_on && !change->step)
        return 0;
    /* A requeued job starts with the same step again. */
    if (goes_on && run_find_step(ended->run, change->step) < 0) {
        while (ended->n_cgroups)
            job_drop_cgroup(ended, 0);
        transition_resume(set, *job = ended, late_start_us(set, change->path, change->after_ns));
    } else {
        *job = start_job(set, event);
    }
    return 0;
}

static void take_owner(struct job *job, int64_t uid)
{
    if (uid >= 0 && job->basis.uid < BASIS_KERNEL) {
        job->run->uid = uid;
        job->basis.uid = BASIS_KERNEL;
    }
}

/* The cgroup came and went before it could be looked at. */
static int on_missed(struct job_set *set, const struct lifecycle_event *event)
{
    const struct cgroup_event *change = &event->cgroup;
    struct job *job = job_table_find(&set->table, SCOPE_SYSTEM, change->id);
    bool made_again = job && job->state == JOB_STOPPING && job_find_cgroup(job, change->path) >= 0;
    if (job && (job->locator != LOCATOR_CGROUP || made_again))
        job_note_limit(job, LIMIT_MISSED_CGROUP);
    if (job)
        return 0;
    AUTO_ENDED struct job *ended = NULL;
    if (job_set_find_ended(set, &event->search, &ended) == -EAGAIN)
        return -EAGAIN;
    int64_t since_ns = held_up_since_ns(set, change->after_ns);
    int64_t since_us = since_ns ? wall_of(set, since_ns) : job_set_now_us(set);
    bool recent = ended && run_last_us(ended->run) > since_us - HIERARCHY_SPREAD_US;
    if (recent && ended->limits & LIMIT_UNSEEN)
        return 0;
    if (recent || (ended && may_go_on(set, ended, change->uid))) {
        job_amend_limit(ended, LIMIT_MISSED_CGROUP);
        job_set_store(set, ended);
        return 0;
    }
    job = transition_start(set, SCOPE_SYSTEM, change->id, 0);
    job_note_limit(job, LIMIT_UNSEEN);
    take_owner(job, change->uid);
    transition_end(set, job, RUN_LOST, 0);
    return 0;
}

/* A job's owner can cause changes to its cgroup, so the samples for them are limited. */
static bool owner_may_sample(struct job_set *set, const struct job *job)
{
    return user_limits_allow(&set->users, job->run->uid, job_set_now_ns(set));
}

/* Without BPF its CPU time goes with the cgroup, which is soon removed once it is empty. */
static void on_changed(struct job_set *set, struct job *job)
{
    job_read_cgroups(job, &set->table.sampler->topology->online);
    job_memory_read_last(job);
    if (job_is_exact(job, set->table.sampler) || !owner_may_sample(set, job))
        return;
    bool empty = !job_cgroups_have_tasks(job, -1);
    transition_sample(set, SAMPLE_COUNTERS, 0);
    job->cpu_time.emptied = empty && !isnan(job->cpu_time.last_ns);
}

static void add_step(struct job_set *set, struct job *job, const struct cgroup_event *change)
{
    AUTO_FREE char *path = xasprintf("%s/step_%s", change->path, change->step);
    int64_t start_us = late_start_us(set, path, change->after_ns);
    job_add_step_folder(job, change->step, path,
                        start_us ? MAX(start_us, job->run->start_us) : job_set_now_us(set));
    scan_soon(job, job_set_now_ns(set));
    owners_reset(&set->table);
}

/* Whether a sample since a stall has charged nobody with what the new cgroup used. */
static bool sampled_without(const struct job_set *set, const struct cgroup_event *change)
{
    int64_t made_us = late_start_us(set, change->path, change->after_ns);
    return made_us && wall_of(set, set->table.sampler->now_ns - LATE_NS) > made_us;
}

static int on_present(struct job_set *set, const struct lifecycle_event *event,
                      struct cgroup *cgroup)
{
    const struct cgroup_event *change = &event->cgroup;
    bool old = event->kind == EVENT_CGROUP_FOUND;
    struct job *job = job_table_find(&set->table, SCOPE_SYSTEM, change->id);
    if (job && job->state == JOB_STOPPING && !precedes_epilog(job, job->end_us, cgroup)) {
        transition_complete(set);
        job = NULL;
    }
    if (old && (!job || !job->n_cgroups))
        transition_sample_once(set, SAMPLE_METERED);
    int result = job ? 0 : open_job(set, event, cgroup, &job);
    if (!job)
        return result;

    bool known = job_has_cgroup(job, cgroup);
    if (!known)
        transition_add_cgroup(set, job, cgroup, old || sampled_without(set, change));
    if (change->step)
        add_step(set, job, change);
    take_owner(job, change->uid);
    job->needs_sample |= !known;
    job->ending.new_cgroup |= !known && event->kind == EVENT_CGROUP_MADE;
    if (known && event->kind == EVENT_CGROUP_CHANGED)
        on_changed(set, job);
    return 0;
}

/* The time of an end that is seen late; or 0, to end it at the next sample. */
static int64_t late_end_us(struct job_set *set, struct job *job, int64_t after_ns)
{
    int64_t since_ns = held_up_since_ns(set, after_ns);
    if (!since_ns || job->state == JOB_STARTING)
        return 0;
    threads_drain(&set->table);
    if (job_is_exact(job, set->table.sampler) || job->cpu_time.emptied)
        return wall_of(set, MAX(job->tasks.last_active_ns, since_ns));
    /* With a time of its own the job is left out of the sample, whose span then shows as a gap. */
    job_note_limit(job, LIMIT_END_UNKNOWN);
    return job_set_now_us(set);
}

/* Under cgroup v1 a job has several cgroups, and some are left behind empty. */
static void remove_cgroup(struct job_set *set, struct job *job, int index, int64_t after_ns)
{
    if (job_cgroups_have_tasks(job, index)) {
        job_drop_cgroup(job, (size_t)index);
        job->needs_sample = true;
    } else {
        transition_stop(set, job, late_end_us(set, job, after_ns));
    }
}

static void remove_step(struct job_set *set, struct job *job, const char *name)
{
    job_read_cgroups(job, &set->table.sampler->topology->online);
    job_memory_read_last(job);
    /* Past its owner's limit, the step ends with a later change. */
    if (job_remove_step_folder(job, name))
        job->needs_sample |= owner_may_sample(set, job);
}

static bool awaits_removal(const struct job *job)
{
    return job_is_open(job) && job->state != JOB_STOPPING;
}

static bool is_gone(const struct job *job, int index)
{
    /* The job may have been given a new cgroup of that name since. */
    return index >= 0 && (job->cgroups[index].hierarchy == HIERARCHY_NONE ||
                          !cgroup_exists(&job->cgroups[index]));
}

static void on_removed(struct job_set *set, const char *path, int64_t after_ns)
{
    const char *name = strrchr(path, '/'), *step = name ? text_after(name, "/step_") : NULL;
    AUTO_FREE char *parent = step ? xstrndup(path, (size_t)(name - path)) : NULL;
    /* Stopping a job may take a sample, which changes the table, so the search starts again. */
    for (size_t i = 0; i < set->table.count; i++) {
        struct job *job = set->table.jobs[i];
        if (awaits_removal(job) && is_gone(job, job_find_cgroup(job, path))) {
            remove_cgroup(set, job, job_find_cgroup(job, path), after_ns);
            i = (size_t)-1;
        }
    }
    for (size_t i = 0; parent && i < set->table.count; i++)
        if (awaits_removal(set->table.jobs[i]) && job_find_cgroup(set->table.jobs[i], parent) >= 0)
            remove_step(set, set->table.jobs[i], step);
}

int on_cgroup(struct job_set *set, const struct lifecycle_event *event)
{
    const struct cgroup_event *change = &event->cgroup;
    struct cgroup cgroup = {0};
    if (event->kind == EVENT_CGROUP_REMOVED) {
        on_removed(set, change->path, change->after_ns);
        return 0;
    }
    if (cgroup_open(change->path, &cgroup, NULL) < 0)
        return event->kind == EVENT_CGROUP_MADE && !change->step ? on_missed(set, event) : 0;
    int result = on_present(set, event, &cgroup);
    free(cgroup.path);
    return result;
}

void on_cgroups_unwatched(struct job_set *set, int64_t after_ns)
{
    AUTO_LISTING struct listing gone = {0};
    for (size_t i = 0; i < set->table.count; i++) {
        const struct job *job = set->table.jobs[i];
        for (size_t c = 0; c < job->n_cgroups; c++)
            if (!cgroup_exists(&job->cgroups[c]))
                *APPEND(gone.names, gone.count) = xstrdup(job->cgroups[c].path);
    }
    for (size_t i = 0; i < gone.count; i++)
        on_removed(set, gone.names[i], after_ns);
}
