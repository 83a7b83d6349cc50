#include "daemon/jobs/lifecycle/on_hook.h"

#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/job_facts.h"
#include "daemon/jobs/job_memory.h"
#include "daemon/jobs/job_record.h"
#include "daemon/jobs/lifecycle/on_tags.h"
#include "lib/util/clock.h"

/* What a user is charged for a search of the database, which another thread makes. */
#define SEARCH_COST_NS (10 * NS_PER_MS)

static struct job *find_open(const struct job_set *set, const struct run_search *search)
{
    struct job *job = job_table_find(&set->table, search->scope, search->id);
    if (job)
        return job;
    /* A job that another hook has named is another job, even if it has the same alias. */
    job = job_table_find(&set->table, search->scope, search->alias);
    return job && streq(job->run->id, search->alias) ? job : NULL;
}

static void describe(struct job *job, const struct job_event *fields)
{
    job_describe(job, fields);
    job_facts_read_id(job);
    job_facts_give(job, fields);
}

/* What an ordinary user does triggers no read of the meters. */
static void sample_for(struct job_set *set, const struct caller *caller)
{
    transition_sample_once(set, caller->admin ? SAMPLE_METERED : SAMPLE_COUNTERS);
}

int on_hook_admit(struct job_set *set, struct lifecycle_event *event)
{
    const struct caller *caller = &event->hook.caller;
    const struct job_event *fields = &event->hook.fields;
    event->search = (struct run_search){fields->action == JOB_END ? SEARCH_LATEST : SEARCH_COVERING,
                                        caller->admin ? SCOPE_SYSTEM : caller->uid, fields->id,
                                        fields->alias, fields->time_us};
    if (caller->admin || user_limits_allow(&set->users, caller->uid, job_set_now_ns(set)) ||
        (fields->action == JOB_END && find_open(set, &event->search)))
        return 0;
    return FAIL(&event->error, EDQUOT, "too many job starts and ends; try again in a few seconds");
}

/* The open job that an end means. One from before the job's start is of an earlier run. */
static struct job *find_ending(const struct job_set *set, const struct run_search *search)
{
    struct job *job = find_open(set, search);
    return job && (!search->time_us || search->time_us >= job->run->start_us) ? job : NULL;
}

void on_hook_prepare(struct job_set *set, struct lifecycle_event *event)
{
    struct job_event *fields = &event->hook.fields;
    if (set->pbs_drops_server && event->hook.caller.admin && fields->id && !fields->alias &&
        pattern_pbs_id(fields->id, event->pbs_id))
        event->search.alias = fields->alias = event->pbs_id;
    struct job *job =
        fields->action == JOB_END && fields->time_us ? find_ending(set, &event->search) : NULL;
    if (job && job->state != JOB_STOPPING) {
        describe(job, fields);
        transition_stop(set, job, fields->time_us);
    }
}

static void finish_lost(struct run *run, int64_t end_us)
{
    run->state = RUN_FINISHED;
    run->end_us = MAX(end_us, run_last_us(run));
    double runtime_s = (double)(run->end_us - run->start_us) / US_PER_S;
    for (size_t i = 0; runtime_s > 0 && i < run->n_counters; i++)
        run->counters[i].coverage *= fmin(run->runtime_s / runtime_s, 1);
    run->runtime_s = runtime_s;
    run_add_reason(run, "the daemon did not see the run end");
}

/* Adds what the event says to a run that has ended. */
static int amend(struct job_set *set, struct job *job, struct lifecycle_event *event)
{
    const struct job_event *fields = &event->hook.fields;
    const struct caller *caller = &event->hook.caller;
    bool grows = !caller->admin && (fields->tags || job_event_has_names(fields) || fields->app);
    int refusal = grows ? writer_admit_user(set->writer, caller->uid, &event->error) : 0;
    if (refusal < 0)
        return refusal;
    describe(job, fields);
    if (fields->action == JOB_START && job->limits & LIMIT_UNSEEN)
        job->run->start_us = fields->time_us;
    if (fields->action == JOB_END && job->run->state == RUN_LOST)
        finish_lost(job->run, fields->time_us ? fields->time_us : job_set_now_us(set));
    job_set_store(set, job);
    event->key = job->run->key;
    return 0;
}

static int check_quota(const struct job_set *set, const struct caller *caller, struct error *error)
{
    size_t own = 0, users = 0;
    for (size_t i = 0; i < set->table.count; i++) {
        const struct job *job = set->table.jobs[i];
        own += job->run->scope == caller->uid && job_is_open(job);
        users += !job_is_system(job) && job_is_open(job);
    }
    if (!caller->admin && (own >= USER_JOB_LIMIT || users >= OPEN_JOB_LIMIT / 4))
        return FAIL(error, EDQUOT, "too many jobs are open (%d for each user); end some first",
                    USER_JOB_LIMIT);
    if (set->table.count >= OPEN_JOB_LIMIT)
        return FAIL(error, EDQUOT, "%d jobs are open, which is the limit", OPEN_JOB_LIMIT);
    return caller->admin ? 0 : writer_admit_user(set->writer, caller->uid, error);
}

static void locate(struct job_set *set, struct job *job, struct hook_event *hook)
{
    bool was_located = job_is_located(job);
    if (hook->fields.has_cpus)
        job_set_cpus(job, &hook->fields.cpus, true, BASIS_GIVEN);
    if (hook->cgroup.path) {
        set->watch_cgroup(set->context, hook->cgroup.path);
        transition_add_cgroup(set, job, &hook->cgroup, true);
    } else if (hook->process_uid >= 0 && !job_is_located(job)) {
        transition_add_process(set, job, (int)hook->fields.pid, hook->pid_start, hook->process_uid);
    }
    /* After a start from the past, what it holds now may well be its own. */
    if (!was_located && job_is_located(job) && !hook->fields.time_us)
        job_memory_inherit(job, set->table.sampler->host->proc_fd);
    /* Otherwise it would hold the node until its cgroup came, and samples would keep that. */
    if (hook->fields.from_scheduler && set->table.scheduler_has_cgroups)
        transition_await_cgroup(job);
}

static int on_start(struct job_set *set, struct lifecycle_event *event)
{
    struct hook_event *hook = &event->hook;
    const struct job *open = find_open(set, &event->search);
    if (open && open->state == JOB_STOPPING)
        transition_complete(set);
    /* A start from the past may be a second copy of one whose run has ended. */
    if (hook->fields.time_us) {
        AUTO_ENDED struct job *ended = NULL;
        int result = job_set_find_ended(set, &event->search, &ended);
        if (result != -ENOENT)
            return result < 0 ? result : amend(set, ended, event);
    }
    int refusal =
        find_open(set, &event->search) ? 0 : check_quota(set, &hook->caller, &event->error);
    if (refusal < 0)
        return refusal;

    sample_for(set, &hook->caller);
    threads_drain_once(&set->table);
    struct job *job = find_open(set, &event->search);
    if (!job)
        job = transition_start(set, event->search.scope, hook->fields.id, hook->fields.time_us);
    describe(job, &hook->fields);
    locate(set, job, hook);
    if (hook->timers && job->pid == hook->fields.pid &&
        job_process_exists(job, set->table.sampler->host->proc_fd))
        profile_collector_speed_up(set->profiles, job, TAKE(hook->timers));
    if (job->run->uid < 0 && job->locator != LOCATOR_CGROUP)
        job->run->uid = hook->caller.uid;
    event->key = job->run->key;
    job_set_store(set, job);
    return 0;
}

/* Schedulers use an id again in the end, and an epilog may come for a job that had no run here. */
static bool is_its_end(const struct job_set *set, const struct job *job,
                       const struct job_event *fields)
{
    const struct run *run = job->run;
    int64_t age_us = (fields->time_us ? fields->time_us : job_set_now_us(set)) - run_last_us(run);
    return age_us < ENDED_RUN_OPEN_US ||
           (run->state == RUN_LOST && (fields->uid < 0 || run->uid < 0 || fields->uid == run->uid));
}

/* An admin can also end what a user has left open, but a scheduler's epilog never means that. */
static struct job *find_users_job(const struct job_set *set, const struct hook_event *hook)
{
    const struct job_event *fields = &hook->fields;
    if (!hook->caller.admin || fields->time_us || fields->from_scheduler)
        return NULL;
    for (size_t i = 0; i < set->table.count; i++) {
        struct job *job = set->table.jobs[i];
        if (job_is_open(job) && streq(job->run->id, fields->id) &&
            (fields->uid < 0 || fields->uid == job->run->uid))
            return job;
    }
    return NULL;
}

static int on_end(struct job_set *set, struct lifecycle_event *event)
{
    const struct hook_event *hook = &event->hook;
    struct job *job = find_ending(set, &event->search);
    if (!job) {
        AUTO_ENDED struct job *ended = NULL;
        int result = job_set_find_ended(set, &event->search, &ended);
        if (result == -EAGAIN)
            return result;
        if (ended && is_its_end(set, ended, &hook->fields))
            return amend(set, ended, event);
        job = find_users_job(set, hook);
        /* A scheduler spells its own ids in one way. */
        if (!job && hook->caller.admin && !hook->fields.time_us && !hook->fields.from_scheduler)
            job = job_table_find_spelled(&set->table, hook->fields.id, -1);
    }
    if (!job)
        return FAIL(&event->error, ENOENT, "no job \"%s\" is running", hook->fields.id);

    describe(job, &hook->fields);
    event->key = job->run->key;
    if (job->state == JOB_STOPPING) {
        transition_complete(set);
        return 0;
    }
    if (job->state == JOB_STARTING)
        transition_complete(set);
    sample_for(set, &hook->caller);
    transition_end(set, job, RUN_FINISHED, hook->fields.time_us);
    return 0;
}

/* A user's start with tags, and with nothing to measure, means the scheduler's job of that id. */
static struct job *find_tagged(struct job_set *set, const struct lifecycle_event *event)
{
    const struct hook_event *hook = &event->hook;
    const struct job_event *fields = &hook->fields;
    bool tags_alone = !hook->caller.admin && fields->action == JOB_START && !fields->time_us &&
                      fields->tags && fields->pid < 0 && !fields->cgroup &&
                      !find_open(set, &event->search);
    return fields->action == JOB_TAG || tags_alone ? on_tags_find(set, &hook->caller, fields->id)
                                                   : NULL;
}

int on_hook(struct job_set *set, struct lifecycle_event *event)
{
    const struct caller *caller = &event->hook.caller;
    int64_t start_ns = caller->admin ? 0 : clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct job *tagged = find_tagged(set, event);
    int result = tagged || event->hook.fields.action == JOB_TAG ? on_tags(set, tagged, event)
                 : event->hook.fields.action == JOB_END         ? on_end(set, event)
                                                                : on_start(set, event);
    if (!caller->admin)
        user_limits_charge(&set->users, caller->uid, job_set_now_ns(set),
                           clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns +
                               (result == -EAGAIN ? SEARCH_COST_NS : 0));
    return result;
}
