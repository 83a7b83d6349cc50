#include "daemon/jobs/lifecycle/transitions.h"

#include "collectors/tasks.h"
#include "daemon/jobs/attribution/charge.h"
#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/checkpoint.h"
#include "daemon/jobs/job_cgroups.h"
#include "daemon/jobs/job_cpu_time.h"
#include "daemon/jobs/job_facts.h"
#include "daemon/jobs/job_io.h"
#include "daemon/jobs/job_memory.h"
#include "daemon/jobs/job_outcome.h"
#include "daemon/jobs/job_record.h"
#include "daemon/jobs/job_timeline.h"
#include "daemon/jobs/resume_state.h"
#include "daemon/jobs/scan_schedule.h"
#include "daemon/profile/fast.h"
#include "lib/util/alloc.h"

static void store_ended(struct job_set *set, struct job *job, int64_t end_ns)
{
    bool unnamed = !job->run->user && job->run->uid >= 0 && end_ns;
    job_decide_outcome(job);
    ended_runs_put(set->ended, job, end_ns, unnamed);
    if (unnamed)
        scanner_name_owner(set->scanner, job->run);
    set->unflushed = true;
}

void job_set_store(struct job_set *set, struct job *job)
{
    if (job->state == JOB_ENDED) {
        store_ended(set, job, 0);
        return;
    }
    job_decide_outcome(job);
    checkpoint_job(job, set->table.sampler, set->writer);
    owners_reset(&set->table);
    set->unflushed = true;
}

static void open_job(struct job_set *set, struct job *job, enum job_state state)
{
    struct sampler *sampler = set->table.sampler;
    if (job->state == JOB_ENDED) {
        job->run->parts = RUN_ALL_PARTS;
        job_open_account(job, sampler);
        job_table_add(&set->table, job);
    }
    if (!job->bound)
        job->cpus = sampler->topology->online;
    job->state = state;
    scan_soon(job, sampler->now_ns);
    owners_reset(&set->table);
}

static struct job *new_job(struct job_set *set, int64_t scope, const char *id, int64_t time_us)
{
    struct run *run = run_new();
    int64_t now_us = job_set_now_us(set);
    run->id = xstrdup(id);
    run->scope = scope;
    run->host = xstrdup(set->system.nodename);
    run->kernel = xstrdup(set->system.release);
    run->start_us = time_us ? MIN(time_us, now_us) : now_us;
    /* Keys follow the clock, so that none comes again even if the database was set aside. */
    run->key = set->last_key = MAX(set->last_key + 1, now_us);
    struct job *job = job_new(run);
    job_facts_read_id(job);
    job->start_ns = time_us ? job_set_monotonic_of(set, time_us) : 0;
    return job;
}

struct job *transition_start(struct job_set *set, int64_t scope, const char *id, int64_t time_us)
{
    struct job *job = new_job(set, scope, id, time_us);
    int64_t sample_ns = set->table.sampler->now_ns;
    job->start_ns = time_us ? MIN(job->start_ns, sample_ns) : sample_ns;
    open_job(set, job, JOB_RUNNING);
    return job;
}

struct job *transition_start_unsampled(struct job_set *set, const char *id, int64_t time_us)
{
    struct job *job = new_job(set, SCOPE_SYSTEM, id, time_us);
    open_job(set, job, JOB_STARTING);
    return job;
}

void transition_await_cgroup(struct job *job)
{
    if (job->state == JOB_RUNNING && !job_is_located(job))
        job->state = JOB_WAITING;
}

static void locate(struct job *job, enum job_locator locator)
{
    job->locator = locator;
    if (job->state == JOB_WAITING)
        job->state = JOB_RUNNING;
}

static void forget_holder(struct job_set *set, struct job *job, const struct job *holder)
{
    if (job->holder_key != holder->run->key)
        return;
    job->holder_key = 0;
    free(TAKE(job->run->within));
    job->run->within_scope = -1;
    job_set_store(set, job);
}

static void list_if_within(const struct run *run, void *list)
{
    if (run->within)
        run_list_add(list, run_copy(run, RUN_ALL_PARTS));
}

/* It gives up what it got by holding CPUs, so it no longer has the figures of the runs on those. */
static void start_over(struct job_set *set, struct job *job, bool had_no_tasks)
{
    AUTO_RUN_LIST struct run_list ended = {0};
    if (job->account->measured_s > 0 || job->run->measured_s > 0) {
        ended_runs_visit(set->ended, job->start_ns, list_if_within, &ended);
        for (size_t i = 0; i < set->table.count; i++)
            forget_holder(set, set->table.jobs[i], job);
    }
    for (size_t i = 0; i < ended.count; i++) {
        AUTO_ENDED struct job *other = resume_state_read(TAKE(ended.runs[i]), NULL);
        forget_holder(set, other, job);
    }
    job_start_over(job, set->table.sampler, had_no_tasks);
}

void transition_add_cgroup(struct job_set *set, struct job *job, struct cgroup *cgroup, bool old)
{
    struct sampler *sampler = set->table.sampler;
    if (job->n_cgroups == JOB_CGROUP_LIMIT || job_has_cgroup(job, cgroup))
        return;
    /* What a CPU list measured stands, unless the cgroup shows that there were no tasks yet. */
    bool unused = !old || !(cgroup_has_tasks(cgroup->path) || cgroup_cpu_ns(cgroup->path) > 0);
    if (!job_is_located(job) && (unused || !job->bound))
        start_over(set, job, unused);
    if (old) {
        job->throttled_before_s =
            fmax(job->throttled_before_s, cgroup_throttled_ns(cgroup->path) / NS_PER_S);
        job->ending.oom_kills_before =
            fmax(job->ending.oom_kills_before, cgroup_oom_kills(cgroup->path));
    }
    locate(job, LOCATOR_CGROUP);
    job->cgroups[job->n_cgroups++] = *cgroup;
    cgroup->path = NULL;
    job_memory_begin(job, job_is_exact(job, sampler));
    job_read_cgroups(job, &sampler->topology->online);
    if (!job_is_exact(job, sampler))
        job_cpu_time_begin(job, sampler->host->proc_fd, !old && job->n_cgroups == 1);
    scan_soon(job, sampler->now_ns);
    owners_reset(&set->table);
}

/* The outermost job that has the process, or NULL. Only BPF tells that by itself. */
static struct job *find_outer(const struct job_table *table, const struct job *inner)
{
    struct job *outer = NULL;
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        AUTO_PIDS struct pids own = {0};
        if (job != inner && job_is_open(job) && job_is_located(job) &&
            (!outer || (job_is_system(job) && !job_is_system(outer))))
            job_pick_pids(job, table->sampler->host->proc_fd, &(struct pids){&(int){inner->pid}, 1},
                          &own);
        outer = own.count ? job : outer;
    }
    return outer;
}

void transition_add_process(struct job_set *set, struct job *job, int pid, uint64_t pid_start,
                            int64_t uid)
{
    struct sampler *sampler = set->table.sampler;
    struct cpus allowed;
    if (!job->bound)
        start_over(set, job, false);
    locate(job, LOCATOR_PROCESS);
    job->pid = pid;
    job->pid_start = pid_start;
    job_memory_begin(job, job_is_exact(job, sampler));
    job_infer_owner(job, uid, 0);
    job->basis.uid = MAX(job->basis.uid, BASIS_KERNEL);
    if (!job->bound && task_affinity(pid, &allowed) &&
        !cpus_within(&sampler->topology->online, &allowed))
        job_set_cpus(job, &allowed, true, BASIS_KERNEL);
    owners_tag(&set->table, job);
    if (sampler->exact)
        return;
    job_cpu_time_begin(job, sampler->host->proc_fd, false);
    struct job *outer = find_outer(&set->table, job);
    job->inside_key = outer ? outer->run->key : 0;
    /* No scan may yet have shown whose that job is, and only its owner is told its name. */
    if (outer)
        job_infer_owner(outer, uid, 0);
}

/* From JOB_STARTING, just after its first sample. */
static void begin_running(struct job *job, int64_t sample_ns)
{
    int64_t ran_ns = (int64_t)(job->account->measured_s * NS_PER_S);
    if (!job->start_ns) {
        job->start_ns = sample_ns - ran_ns;
        job->run->start_us -= ran_ns / NS_PER_US;
    }
    job->opened_ns = sample_ns;
    job->state = JOB_RUNNING;
}

static void set_end(struct job *job, int64_t time_us, int64_t latest_ns)
{
    job->end_us = MAX(time_us, job->run->start_us);
    job->end_ns = MIN(job->start_ns + (job->end_us - job->run->start_us) * NS_PER_US, latest_ns);
}

void transition_stop(struct job_set *set, struct job *job, int64_t time_us)
{
    if (job->state == JOB_STARTING)
        transition_sample(set, SAMPLE_METERED, 0);
    if (time_us)
        set_end(job, MIN(time_us, job_set_now_us(set)), job_set_now_ns(set));
    job->state = JOB_STOPPING;
}

/* From JOB_SETTLING, once its record is whole. */
static void retire(struct job_set *set, struct job *job)
{
    job_close_account(job, set->table.sampler);
    job_table_remove(&set->table, job);
    job->state = JOB_ENDED;
    store_ended(set, job, job->end_ns);
    job_free(job);
    owners_reset(&set->table);
}

static bool is_whole(const struct job_set *set, const struct job *job)
{
    return !job->profile.waiting && ledger_is_settled(set->table.sampler->ledger, job->account);
}

void transition_end(struct job_set *set, struct job *job, enum run_state state, int64_t time_us)
{
    struct sampler *sampler = set->table.sampler;
    profile_collector_drain(set->profiles);
    fast_stop(job, sampler->now_ns);
    threads_drain_once(&set->table);
    job_read_cgroups(job, &sampler->topology->online);
    job_memory_close(job, job_is_exact(job, sampler));
    job_close_oom_count(job, job_is_exact(job, sampler));
    job_io_close(job, job_is_exact(job, sampler));
    owners_untag(&set->table, job);
    /* The cgroups that it keeps are those that outlive it, and must not start another run. */
    for (size_t i = job->n_cgroups; i-- > 0;)
        if (!cgroup_exists(&job->cgroups[i]))
            job_drop_cgroup(job, i);

    if (time_us)
        set_end(job, time_us, sampler->now_ns);
    if (!job->end_ns) {
        job->end_ns = sampler->now_ns;
        job->end_us = MAX(job_set_now_us(set), job->run->start_us);
    }
    job->end_ns = MAX(job->end_ns, job->start_ns + 1);
    job->run->state = state;
    job->run->end_us = state == RUN_LOST ? 0 : job->end_us;
    job_close_steps(job, true, job->run->end_us);
    job->needs_sample = false;
    job->state = JOB_SETTLING;
    if (!is_whole(set, job))
        job_set_store(set, job);
    else
        retire(set, job);
}

void transition_resume(struct job_set *set, struct job *job, int64_t time_us)
{
    struct run *run = job->run;
    struct sampler *sampler = set->table.sampler;
    if (run->state != RUN_RUNNING && job->state == JOB_ENDED) {
        /* It had no tasks between its steps, so nothing went uncounted while the daemon ran. */
        int64_t end_ns = job->start_ns + (int64_t)(run->runtime_s * NS_PER_S);
        int64_t until_ns =
            time_us ? MIN(job_set_monotonic_of(set, time_us), sampler->now_ns) : sampler->now_ns;
        double idle_s = (double)MAX(until_ns - MAX(end_ns, set->started_ns), 0) / NS_PER_S;
        run->runtime_s += idle_s;
        run->measured_s += idle_s;
        ended_runs_forget(set->ended, run->key);
    }
    run->state = RUN_RUNNING;
    run->end_us = job->end_us = job->end_ns = 0;
    job_decide_outcome(job);
    open_job(set, job, JOB_RUNNING);
}

static void advance(struct job_set *set, struct job *job)
{
    if (job->state == JOB_STOPPING) {
        transition_end(set, job, RUN_FINISHED, 0);
    } else if (job->needs_sample) {
        job->needs_sample = false;
        threads_drain_once(&set->table);
        job_close_steps(job, false, job_set_now_us(set));
        job_set_store(set, job);
    }
}

void transition_retire_settled(struct job_set *set)
{
    for (size_t i = set->table.count; i-- > 0;) {
        struct job *job = set->table.jobs[i];
        if (job->state == JOB_SETTLING && is_whole(set, job))
            retire(set, job);
    }
}

void transition_sample(struct job_set *set, enum sample_kind kind, int64_t due_ns)
{
    struct job_table *table = &set->table;
    bool users = false;
    sampler_read(table->sampler, kind);
    charge_jobs(table);
    for (size_t i = 0; i < table->count; i++) {
        users |= !job_is_system(table->jobs[i]);
        if (table->jobs[i]->state == JOB_STARTING)
            begin_running(table->jobs[i], table->sampler->now_ns);
    }
    sampler_finish(table->sampler, kind, due_ns, users);
    for (size_t i = 0; i < table->count; i++)
        job_timeline_sample(table->jobs[i], table->sampler, set->period_ns);
    profile_collector_drain(set->profiles);
    set->sampled = true;
    transition_retire_settled(set);
    for (size_t i = table->count; i-- > 0;)
        advance(set, table->jobs[i]);
}

void transition_sample_once(struct job_set *set, enum sample_kind kind)
{
    if (!set->sampled)
        transition_sample(set, kind, 0);
}

void transition_complete(struct job_set *set)
{
    bool any = false, metered = false;
    for (size_t i = 0; i < set->table.count; i++) {
        const struct job *job = set->table.jobs[i];
        bool edge = job->state == JOB_STARTING || job->state == JOB_STOPPING;
        any |= edge || job->needs_sample;
        metered |= edge && job_is_system(job);
    }
    if (any)
        transition_sample(set, metered ? SAMPLE_METERED : SAMPLE_COUNTERS, 0);
}

int job_set_find_ended(const struct job_set *set, const struct run_search *search, struct job **job)
{
    struct job *settling = NULL;
    for (size_t i = 0; i < set->table.count; i++)
        if (set->table.jobs[i]->state == JOB_SETTLING &&
            run_search_fits(search, set->table.jobs[i]))
            settling = set->table.jobs[i];
    /* A job that is settling is later than any that has ended. */
    int result = settling && search->kind != SEARCH_COVERING
                     ? -ENOENT
                     : ended_runs_find(set->ended, search, job);
    if (result != -ENOENT || !settling)
        return result;
    *job = settling;
    return 0;
}

void job_release_ended(struct job *job)
{
    if (job->state == JOB_ENDED)
        job_free(job);
}
