#include "daemon/jobs/lifecycle/lifecycle.h"

#include "daemon/jobs/attribution/charge.h"
#include "daemon/jobs/attribution/endings.h"
#include "daemon/jobs/attribution/launches.h"
#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/checkpoint.h"
#include "daemon/jobs/job_record.h"
#include "daemon/jobs/lifecycle/on_cgroup.h"
#include "daemon/jobs/lifecycle/on_hook.h"
#include "daemon/jobs/lifecycle/on_restart.h"
#include "daemon/jobs/pause.h"
#include "daemon/jobs/resume_state.h"
#include "daemon/jobs/scan_schedule.h"
#include "lib/util/alloc.h"

/* Long enough for a scraper to get a finished job's last values. */
#define RECENT_NS (300 * NS_PER_S)

struct event_list {
    struct lifecycle_event *first, *last;
};

struct lifecycle {
    struct job_set set;
    struct event_list queue;
    uint64_t ticket; /* covers every change so far */
    enum job_pause job_pause;
    int64_t paused_until_ns;
    struct step_aside aside;
    struct checkpoint_turn turn;
    void (*changed)(void *context);
    void (*collect)(void *context, int64_t until_ns);
};

static void append(struct event_list *list, struct lifecycle_event *event)
{
    event->next = NULL;
    *(list->first ? &list->last->next : &list->first) = event;
    list->last = event;
}

static void apply_pause(struct lifecycle *lifecycle)
{
    pause_apply(&lifecycle->set.table, lifecycle->job_pause, lifecycle->paused_until_ns != 0);
}

/* Gives CPUs up to profilers, or takes them back, as is now due. It may take a sample. */
static void step_aside(struct lifecycle *lifecycle)
{
    struct step_aside *aside = &lifecycle->aside;
    struct job_table *table = &lifecycle->set.table;
    if (!aside->count && !aside->since_us)
        return;
    struct cpus cpus = step_aside_decide(aside, table, lifecycle->job_pause);
    if (!cpus_equal(&cpus, &table->sampler->aside)) {
        sampler_vacate(table->sampler, &cpus);
        transition_sample_once(&lifecycle->set, SAMPLE_COUNTERS);
        sampler_set_aside(table->sampler, &cpus);
    }
    if (!cpus_count(&cpus))
        aside->since_us = 0;
    else if (!aside->since_us)
        aside->since_us = job_set_now_us(&lifecycle->set);
    step_aside_note_gaps(aside, table);
}

/* Ends every entry point that may have changed a run. */
static void publish(struct lifecycle *lifecycle)
{
    struct job_set *set = &lifecycle->set;
    set->sampled = false;
    if (!set->unflushed)
        return;
    set->unflushed = false;
    apply_pause(lifecycle);
    lifecycle->ticket = writer_flush(set->writer, false);
    ended_runs_flushed(set->ended, lifecycle->ticket, lifecycle->queue.first != NULL);
    lifecycle->changed(set->context);
}

/* Before a change of that time; 0 stands for now. The ticks after an event that is still in the
 * queue would be charged as if it had not happened. */
static void collect_ticks(struct lifecycle *lifecycle, int64_t time_us)
{
    if (lifecycle->collect && !lifecycle->queue.first)
        lifecycle->collect(lifecycle->set.context,
                           time_us ? job_set_monotonic_of(&lifecycle->set, time_us) : INT64_MAX);
}

void lifecycle_send(struct lifecycle *lifecycle, struct lifecycle_event *event)
{
    collect_ticks(lifecycle, event->kind == EVENT_HOOK ? event->hook.fields.time_us : 0);
    event->result = 0;
    if (event->kind == EVENT_HOOK)
        event->result = on_hook_admit(&lifecycle->set, event);
    else
        on_cgroup_admit(&lifecycle->set, event);
    append(&lifecycle->queue, event);
}

/* `held` has, as its keys, the names of the jobs that have an earlier event waiting. Only the
 * scheduler's jobs have events from several senders, so only theirs are held. */
static bool is_held(const json_t *held, const struct run_search *search)
{
    return search->scope == SCOPE_SYSTEM && search->id &&
           (json_object_get(held, search->id) ||
            (search->alias && json_object_get(held, search->alias)));
}

static void hold(json_t *held, const struct run_search *search)
{
    if (search->scope != SCOPE_SYSTEM || !search->id)
        return;
    json_object_set_nocheck(held, search->id, json_true());
    if (search->alias)
        json_object_set_nocheck(held, search->alias, json_true());
}

/* A hook takes a sample, which would charge nobody with what the batch's new cgroups have used. So
 * cgroups' events go first, but for those behind a hook of the same job. An end from the past needs
 * no such care, as it has been prepared and has its own time. */
static struct lifecycle_event *put_cgroups_first(struct lifecycle_event *first)
{
    struct event_list cgroups = {0}, rest = {0};
    AUTO_JSON json_t *held = json_object();
    for (struct lifecycle_event *event = first, *next; event; event = next) {
        next = event->next;
        bool hook = event->kind == EVENT_HOOK;
        if (hook && !(event->hook.fields.action == JOB_END && event->hook.fields.time_us))
            hold(held, &event->search);
        append(hook || is_held(held, &event->search) ? &rest : &cgroups, event);
    }
    if (!cgroups.first)
        return rest.first;
    cgroups.last->next = rest.first;
    return cgroups.first;
}

static void on_loaded(void *context)
{
    lifecycle_dispatch(context);
}

static void load_searches(struct lifecycle *lifecycle)
{
    struct run_search **searches = NULL;
    size_t count = 0;
    for (struct lifecycle_event *event = lifecycle->queue.first; event; event = event->next)
        if (!event->search.loaded)
            *APPEND(searches, count) = &event->search;
    if (count)
        ended_runs_load(lifecycle->set.ended, searches, count, on_loaded, lifecycle);
}

static int apply(struct job_set *set, struct lifecycle_event *event, const json_t *held)
{
    if (event->result < 0)
        return event->result;
    if (event->search.loading || is_held(held, &event->search))
        return -EAGAIN;
    return event->kind == EVENT_HOOK ? on_hook(set, event) : on_cgroup(set, event);
}

void lifecycle_dispatch(struct lifecycle *lifecycle)
{
    struct job_set *set = &lifecycle->set;
    struct lifecycle_event *first = TAKE(lifecycle->queue.first), *event, *next;
    struct event_list applied = {0};
    if (!first)
        return;
    for (event = first; event; event = event->next)
        if (event->kind == EVENT_HOOK)
            on_hook_prepare(set, event);
    AUTO_JSON json_t *held = json_object();
    for (event = put_cgroups_first(first); event; event = next) {
        next = event->next;
        int result = apply(set, event, held);
        if (result == -EAGAIN)
            hold(held, &event->search);
        else
            event->result = result;
        append(result == -EAGAIN ? &lifecycle->queue : &applied, event);
    }
    transition_complete(set);
    step_aside(lifecycle);
    publish(lifecycle);
    lifecycle->changed(set->context);
    if (ended_runs_idle(set->ended))
        load_searches(lifecycle);

    for (event = applied.first; event; event = next) {
        next = event->next;
        run_list_release(&event->search.stored);
        event->ticket = lifecycle->ticket;
        event->done(event);
    }
}

bool lifecycle_has_events(const struct lifecycle *lifecycle)
{
    return lifecycle->queue.first;
}

void lifecycle_check_cgroups(struct lifecycle *lifecycle, int64_t after_ns)
{
    collect_ticks(lifecycle, 0);
    on_cgroups_unwatched(&lifecycle->set, after_ns);
    transition_complete(&lifecycle->set);
    publish(lifecycle);
}

void lifecycle_expect_cgroups(struct lifecycle *lifecycle)
{
    struct job_table *table = &lifecycle->set.table;
    if (table->scheduler_has_cgroups)
        return;
    table->scheduler_has_cgroups = true;
    owners_reset(table);
}

void lifecycle_sample(struct lifecycle *lifecycle, enum sample_kind kind, int64_t due_ns)
{
    struct job_set *set = &lifecycle->set;
    const struct sampler *sampler = set->table.sampler;
    transition_sample(set, kind, due_ns);
    set->timer_sample_ns = sampler->now_ns;
    if (sampler->exact && exact_threads_full(sampler->exact))
        threads_drain(&set->table);
    publish(lifecycle);
}

void lifecycle_totals_read(struct lifecycle *lifecycle)
{
    transition_retire_settled(&lifecycle->set);
    publish(lifecycle);
}

bool lifecycle_is_steady(const struct lifecycle *lifecycle)
{
    const struct job_table *table = &lifecycle->set.table;
    for (size_t i = 0; i < table->count; i++) {
        const struct job *job = table->jobs[i];
        if ((job->state != JOB_RUNNING && job->state != JOB_WAITING) ||
            (job_is_located(job) && !job_is_exact(job, table->sampler)))
            return false;
    }
    return !lifecycle->queue.first && !lifecycle->aside.count && !lifecycle->aside.since_us;
}

void lifecycle_set_period(struct lifecycle *lifecycle, int64_t period_ns)
{
    lifecycle->set.period_ns = period_ns;
}

/* When a job that has ended can have its energy, for which the meters must be read; or 0. */
static int64_t settle_due_ns(const struct job_table *table)
{
    const struct energy *energy = &table->sampler->energy;
    for (size_t i = 0; i < table->count; i++)
        if (table->jobs[i]->state == JOB_SETTLING &&
            !ledger_is_settled(table->sampler->ledger, table->jobs[i]->account))
            return MAX(energy->settled_ns + NS_PER_S, energy->read_ns + 100 * NS_PER_MS);
    return 0;
}

static int64_t sooner(int64_t a, int64_t b)
{
    return a && b ? MIN(a, b) : a + b;
}

int64_t lifecycle_next_wake_ns(const struct lifecycle *lifecycle)
{
    const struct job_table *table = &lifecycle->set.table;
    int64_t wake_ns = sooner(lifecycle->paused_until_ns, settle_due_ns(table));
    for (size_t i = 0; i < table->count; i++)
        if (job_is_open(table->jobs[i]))
            wake_ns = sooner(wake_ns, scan_next_ns(table->jobs[i], table->sampler));
    return wake_ns;
}

void lifecycle_wake(struct lifecycle *lifecycle)
{
    struct job_set *set = &lifecycle->set;
    int64_t now_ns = job_set_now_ns(set), settle_ns = settle_due_ns(&set->table);
    if (settle_ns && now_ns >= settle_ns)
        transition_sample(set, SAMPLE_METERED, 0);
    if (scanner_wants_sample(set->scanner, now_ns))
        transition_sample_once(set, SAMPLE_COUNTERS);
    if (lifecycle->paused_until_ns && now_ns >= lifecycle->paused_until_ns)
        lifecycle_pause(lifecycle, 0);
    step_aside(lifecycle);
    profile_collector_drain(set->profiles);
    scanner_start_due(set->scanner, now_ns);
    publish(lifecycle);
}

static void checkpoint(struct lifecycle *lifecycle, enum checkpoint_kind kind)
{
    struct job_set *set = &lifecycle->set;
    struct job_table *table = &set->table;
    for (size_t i = table->count; i-- > 0;) {
        struct job *job = table->jobs[i];
        if (job_is_open(job) && job->locator == LOCATOR_PROCESS &&
            !job_process_exists(job, table->sampler->host->proc_fd))
            transition_end(set, job, RUN_LOST, 0);
    }
    publish(lifecycle);
    if (kind != CHECKPOINT_TOTALS) {
        threads_drain(table);
        ended_runs_flushed(set->ended, lifecycle->ticket, lifecycle->queue.first != NULL);
    }
    checkpoint_jobs(table, &lifecycle->turn, kind, set->writer);
}

void lifecycle_checkpoint(struct lifecycle *lifecycle, bool whole)
{
    checkpoint(lifecycle, whole ? CHECKPOINT_WHOLE : CHECKPOINT_TOTALS);
}

void lifecycle_checkpoint_last(struct lifecycle *lifecycle)
{
    profile_collector_flush(lifecycle->set.profiles);
    checkpoint(lifecycle, CHECKPOINT_LAST);
}

void lifecycle_move_to(struct lifecycle *lifecycle, struct sampler *next)
{
    struct job_table *table = &lifecycle->set.table;
    threads_drain(table);
    profile_collector_detach(lifecycle->set.profiles);
    for (size_t i = 0; i < table->count; i++) {
        job_close_account(table->jobs[i], table->sampler);
        job_open_account(table->jobs[i], next);
    }
    sampler_vacate(next, &table->sampler->aside);
    sampler_set_aside(next, &table->sampler->aside);
    sampler_close(table->sampler);
    table->sampler = next;
    profile_collector_attach(lifecycle->set.profiles);
    owners_reset(table);
    for (size_t i = 0; i < table->count; i++)
        owners_tag(table, table->jobs[i]);
    apply_pause(lifecycle);
}

void lifecycle_set_job_pause(struct lifecycle *lifecycle, enum job_pause job_pause)
{
    lifecycle->job_pause = job_pause;
    apply_pause(lifecycle);
}

void lifecycle_pause(struct lifecycle *lifecycle, int64_t until_ns)
{
    transition_sample_once(&lifecycle->set, SAMPLE_COUNTERS);
    lifecycle->paused_until_ns = until_ns;
    apply_pause(lifecycle);
    publish(lifecycle);
    lifecycle->changed(lifecycle->set.context);
}

void lifecycle_set_profilers(struct lifecycle *lifecycle, const struct profiler *profilers,
                             size_t count)
{
    collect_ticks(lifecycle, 0);
    step_aside_update(&lifecycle->aside, &lifecycle->set.table, profilers, count);
    step_aside(lifecycle);
    publish(lifecycle);
    lifecycle->changed(lifecycle->set.context);
}

const struct step_aside *lifecycle_step_aside(const struct lifecycle *lifecycle)
{
    return &lifecycle->aside;
}

int64_t lifecycle_paused_until_ns(const struct lifecycle *lifecycle)
{
    return lifecycle->paused_until_ns;
}

struct job_table *lifecycle_jobs(struct lifecycle *lifecycle)
{
    return &lifecycle->set.table;
}

struct profile_collector *lifecycle_profiles(struct lifecycle *lifecycle)
{
    return lifecycle->set.profiles;
}

const char *lifecycle_host_name(const struct lifecycle *lifecycle)
{
    return lifecycle->set.system.nodename;
}

static void list_ended(const struct run *run, void *context)
{
    struct run_listing *listing = context;
    const struct run_selection *selection = &listing->selection;
    if (run_is_selected(selection, run))
        run_list_add(&listing->runs,
                     selection->totals_only ? run_share(run) : run_copy(run, selection->parts));
}

bool lifecycle_list_runs(struct lifecycle *lifecycle, struct run_listing *listing)
{
    struct job_table *table = &lifecycle->set.table;
    if (!run_listing_turn(listing, table))
        return false;
    ended_runs_visit(lifecycle->set.ended, table->sampler->now_ns - RECENT_NS, list_ended, listing);
    return true;
}

struct run_progress lifecycle_get_run(struct lifecycle *lifecycle, int64_t key)
{
    struct job_set *set = &lifecycle->set;
    struct job *job = job_table_by_key(&set->table, key);
    const struct run *ended = job ? NULL : ended_runs_get(set->ended, key);
    struct run_progress progress = {NULL, job && job->state == JOB_SETTLING, lifecycle->ticket,
                                    job && job->profile.waiting};
    if (job)
        progress.run = job_snapshot(job, set->table.sampler, RUN_SHOWN_PARTS, false);
    else if (ended)
        progress.run = run_copy(ended, RUN_SHOWN_PARTS);
    return progress;
}

static void name_ended(struct job_set *set, const struct run *run, const char *user)
{
    AUTO_ENDED struct job *job = resume_state_read(run_copy(run, RUN_ALL_PARTS), NULL);
    job->run->user = xstrdup(user);
    job_set_store(set, job);
}

static void on_scanned(void *context, int64_t key, int64_t uid, const char *user)
{
    struct lifecycle *lifecycle = context;
    struct job_set *set = &lifecycle->set;
    struct job *job = job_table_by_key(&set->table, key);
    const struct run *run = job ? job->run : ended_runs_get(set->ended, key);
    ended_runs_unpin(set->ended, key);
    if (user && run && !run->user && run->uid == uid) {
        if (job)
            job->run->user = xstrdup(user);
        else
            name_ended(set, run, user);
    }
    publish(lifecycle);
    lifecycle->changed(set->context);
}

static void on_profiled(void *context)
{
    struct lifecycle *lifecycle = context;
    transition_retire_settled(&lifecycle->set);
    publish(lifecycle);
    lifecycle->changed(lifecycle->set.context);
}

struct lifecycle *lifecycle_new(const struct lifecycle_parts *parts)
{
    struct lifecycle *lifecycle = xcalloc(1, sizeof(*lifecycle));
    struct job_set *set = &lifecycle->set;
    *set = (struct job_set){
        .table.sampler = parts->sampler,
        .ended = ended_runs_new(parts->writer, parts->mailbox),
        .writer = parts->writer,
        .scanner = scanner_new(&set->table, parts->mailbox, parts->helper, on_scanned, lifecycle),
        .watch_cgroup = parts->watch_cgroup,
        .context = parts->context,
    };
    set->profiles = profile_collector_new(
        &(struct profile_collector_parts){&set->table, parts->event, parts->helper,
                                          scanner_worker(set->scanner), on_profiled, lifecycle});
    uname(&set->system);
    lifecycle->job_pause = parts->job_pause;
    lifecycle->changed = parts->changed;
    lifecycle->collect = parts->collect;
    return lifecycle;
}

int lifecycle_restore(struct lifecycle *lifecycle, struct error *error)
{
    lifecycle->set.started_ns = lifecycle->set.timer_sample_ns = job_set_now_ns(&lifecycle->set);
    int result = on_restart(&lifecycle->set, error);
    apply_pause(lifecycle);
    publish(lifecycle);
    return result;
}

bool lifecycle_idle(const struct lifecycle *lifecycle)
{
    return ended_runs_idle(lifecycle->set.ended) && scanner_idle(lifecycle->set.scanner);
}

void lifecycle_free(struct lifecycle *lifecycle)
{
    if (!lifecycle)
        return;
    struct job_set *set = &lifecycle->set;
    while (set->table.count)
        job_free(set->table.jobs[--set->table.count]);
    free(set->table.jobs);
    step_aside_release(&lifecycle->aside);
    owners_release(&set->table);
    launches_release(&set->table);
    endings_release(&set->table);
    charge_release(&set->table);
    profile_collector_free(set->profiles);
    scanner_free(set->scanner);
    ended_runs_free(set->ended);
    user_limits_release(&set->users);
    sampler_close(set->table.sampler);
    free(lifecycle);
}
