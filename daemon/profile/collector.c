#include "daemon/profile/collector.h"

#include <stdatomic.h>

#include "collectors/bpf/leaf_ring.h"
#include "daemon/jobs/attribution/owners.h"
#include "daemon/profile/fast.h"
#include "daemon/profile/modules.h"
#include "daemon/profile/ranks.h"
#include "lib/profile/run_profile.h"
#include "lib/util/alloc.h"

/* Past these, a sample goes into its profile with what is known of it. */
#define JOB_WAITING_LIMIT 32768
#define WAITING_LIMIT 131072
/* How often the queue is looked at when no read ends. */
#define REVIEW_US 250000

struct job_sample {
    int64_t job_key, owner_uid, time_ns, period_ns;
    /* NULL where there is none, or none that the owner may see. */
    struct module *module, *program, *yielder;
    uint64_t offset, yielder_offset, process;
    int pid, tid, rank;
    unsigned flags;
};

struct profile_collector {
    struct profile_collector_parts parts;
    struct categories *categories; /* NULL while profiles are off */
    struct leaf_ring ring;
    atomic_bool running;
    int failure, timer_failure; /* negative errnos */
    int64_t tick_ns, trimmed_ns;
    struct modules *modules;
    struct ranks *ranks;
    struct job_sample *waiting;
    size_t n_waiting;
    sd_event_source *review;
};

static struct sampler *sampler_of(const struct profile_collector *collector)
{
    return collector->parts.table->sampler;
}

static int64_t collector_now_ns(const struct profile_collector *collector)
{
    return sampler_of(collector)->host->monotonic_ns(sampler_of(collector)->host);
}

static const char *place_of(const struct job_sample *sample)
{
    if (sample->flags & LEAF_IN_KERNEL)
        return PROFILE_KERNEL;
    if (sample->flags & LEAF_IN_VDSO)
        return "[vdso]";
    if (sample->flags & LEAF_ANONYMOUS)
        return "[anonymous]";
    return sample->module ? module_name(sample->module) : NULL;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash;
}

/* MPI libraries and threading runtimes yield the CPU as they spin, and that is part of the wait. */
static void credit_yield(const struct profile_collector *collector, const struct job_sample *sample,
                         struct profile_sample *added)
{
    char caller[SYMBOL_NAME_LIMIT];
    bool named = symbol_table_find(module_table(sample->yielder), sample->yielder_offset, caller);
    enum category category = categories_match(collector->categories, module_name(sample->yielder),
                                              named ? caller : NULL);
    if (category != CATEGORY_MPI && category != CATEGORY_THREADING)
        return;
    added->category = category;
    if (sample->flags & LEAF_IN_KERNEL)
        added->function = "sched_yield";
}

/* Over TCP, a rank spins in poll(), which an event library calls. So the caller tells nothing. */
static void credit_poll(const struct job *job, const struct job_sample *sample,
                        struct profile_sample *added)
{
    if (sample->rank < 0 || !job->run->profile || !(job->run->profile->cpu_s[CATEGORY_MPI] > 0))
        return;
    if (sample->flags & LEAF_IN_KERNEL && sample->flags & LEAF_IN_POLL)
        added->function = "poll";
    else if (added->category != CATEGORY_SYSTEM ||
             !(streq(added->function, "poll") || streq(added->function, "epoll_wait")))
        return;
    added->category = CATEGORY_MPI;
}

static void add_sample(const struct profile_collector *collector, struct job *job,
                       const struct job_sample *sample)
{
    char function[SYMBOL_NAME_LIMIT], build_id[2 * BUILD_ID_LIMIT + 1];
    bool named =
        sample->module && symbol_table_find(module_table(sample->module), sample->offset, function);
    struct profile_sample added = {
        .cpu_s = (double)sample->period_ns / NS_PER_S,
        .time_s = job->start_ns ? (double)MAX(sample->time_ns - job->start_ns, 0) / NS_PER_S : 0,
        .function = named ? function : NULL,
        .module = place_of(sample),
        .rank = MAX(sample->rank, RANK_NONE),
        .pid = sample->pid,
        .tid = sample->tid,
    };
    added.category = sample->flags & LEAF_IN_KERNEL
                         ? CATEGORY_KERNEL
                         : categories_match(collector->categories, added.module, added.function);
    if (sample->yielder)
        credit_yield(collector, sample, &added);
    credit_poll(job, sample, &added);
    job->profile.uid = job->run->uid;
    run_add_profile_sample(job->run, &added);
    if (sample->tid && !(sample->flags & LEAF_BY_TASK))
        aliasing_note(&job->profile.aliasing,
                      &(struct aliasing_sample){
                          sample->tid, hash_text(hash_text(1, added.module), added.function),
                          sample->time_ns, sample->period_ns == collector->tick_ns},
                      collector->tick_ns, sampler_of(collector)->now_ns);
    if (!sample->program || !module_table(sample->program)->header)
        return;
    symbol_table_build_id(module_table(sample->program), build_id);
    job_profile_note_build(&job->profile, module_name(sample->program), build_id, added.cpu_s);
}

/* `job` is NULL if it has gone. */
static void finish_sample(const struct profile_collector *collector, struct job *job,
                          const struct job_sample *sample)
{
    if (job && (job->run->uid == sample->owner_uid || job->run->uid == 0))
        add_sample(collector, job, sample);
    module_release(sample->module);
    module_release(sample->program);
    module_release(sample->yielder);
}

static bool is_ready(const struct job_sample *sample, int64_t now_ns)
{
    return sample->rank != RANK_AWAITED && module_is_ready(sample->module, now_ns) &&
           module_is_ready(sample->program, now_ns) && module_is_ready(sample->yielder, now_ns);
}

static void add_waiting(struct profile_collector *collector, bool all)
{
    int64_t now_ns = collector_now_ns(collector);
    struct job *job = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < collector->n_waiting; i++) {
        struct job_sample *sample = &collector->waiting[i];
        if (sample->rank == RANK_AWAITED)
            sample->rank = ranks_get(collector->ranks, sample->process, now_ns);
        if (!all && !is_ready(sample, now_ns)) {
            collector->waiting[kept++] = *sample;
            continue;
        }
        if (!job || job->run->key != sample->job_key)
            job = job_table_by_key(collector->parts.table, sample->job_key);
        if (job)
            job->profile.waiting--;
        finish_sample(collector, job, sample);
    }
    collector->n_waiting = kept;
    if (!kept)
        free(TAKE(collector->waiting));
}

static int on_review(sd_event_source *source, uint64_t time_us, void *context);

static void start_reads(struct profile_collector *collector)
{
    modules_start_reads(collector->modules, collector_now_ns(collector));
    ranks_start_reads(collector->ranks);
    if (!collector->n_waiting)
        collector->review = sd_event_source_disable_unref(collector->review);
    else if (!collector->review)
        sd_event_add_time_relative(collector->parts.event, &collector->review, CLOCK_MONOTONIC,
                                   REVIEW_US, REVIEW_US / 10, on_review, collector);
}

static void on_read(void *context)
{
    struct profile_collector *collector = context;
    size_t before = collector->n_waiting;
    add_waiting(collector, false);
    start_reads(collector);
    if (collector->n_waiting < before)
        collector->parts.on_added(collector->parts.context);
}

static int on_review(UNUSED sd_event_source *source, UNUSED uint64_t time_us, void *context)
{
    struct profile_collector *collector = context;
    collector->review = sd_event_source_disable_unref(collector->review);
    on_read(collector);
    return 0;
}

/* With whose rights the sample's files are read for that job; -1 if its owner may know nothing of
 * them. Root's processes, such as a scheduler's, are in users' jobs too. */
static int64_t reader_for(const struct job *job, const struct leaf_sample *leaf)
{
    if (job->run->uid == 0)
        return leaf->uid;
    if (leaf->flags & LEAF_SET_UID)
        return -1;
    return job->run->uid == leaf->uid || (leaf->uid == 0 && job_is_located(job)) ? job->run->uid
                                                                                 : -1;
}

static void take_for_job(struct profile_collector *collector, struct job *job,
                         const struct leaf_sample *leaf, int64_t now_ns)
{
    int64_t time_ns = (int64_t)leaf->time_ns;
    if (job->state == JOB_WAITING || time_ns < job->start_ns ||
        (job->end_ns && time_ns > job->end_ns) ||
        !fast_admit(collector->parts.table, job, leaf, collector->tick_ns, now_ns))
        return;
    if (job_is_located(job))
        job_infer_owner(job, leaf->uid, 0);
    struct job_sample sample = {job->run->key,     job->run->uid,
                                time_ns,           (int64_t)leaf->period_ns,
                                .rank = RANK_NONE, .flags = leaf->flags & LEAF_IN_KERNEL};
    int64_t reader = reader_for(job, leaf);
    if (reader >= 0) {
        const struct leaf_place program = {leaf->program_key};
        sample.module = modules_use(collector->modules, leaf, &leaf->code, reader, now_ns);
        sample.program = modules_use(collector->modules, leaf, &program, reader, now_ns);
        sample.yielder = modules_use(collector->modules, leaf, &leaf->yielder, reader, now_ns);
        sample.rank = ranks_ask(collector->ranks, leaf, now_ns);
        sample.offset = leaf->code.offset;
        sample.yielder_offset = leaf->yielder.offset;
        sample.process = leaf->process;
        sample.pid = (int)leaf->pid;
        sample.tid = (int)leaf->tid;
        sample.flags = leaf->flags;
    }
    if (is_ready(&sample, now_ns) || job->profile.waiting >= JOB_WAITING_LIMIT ||
        collector->n_waiting >= WAITING_LIMIT) {
        finish_sample(collector, job, &sample);
        return;
    }
    *APPEND(collector->waiting, collector->n_waiting) = sample;
    job->profile.waiting++;
}

static void take_leaf(struct profile_collector *collector, const struct leaf_sample *leaf,
                      int64_t now_ns)
{
    struct job_table *table = collector->parts.table;
    const struct owner *owner = owners_resolve(table, leaf->owner);
    for (size_t i = 0; i < owner->count; i++)
        take_for_job(collector, owner->jobs[i].job, leaf, now_ns);
    if (leaf->flags & LEAF_BY_TASK || (owner->count && job_is_system(owner->jobs[0].job)))
        return;
    const struct job *sole = job_table_sole(table);
    for (size_t i = 0; i < table->count; i++)
        if (job_holds_cpu(table->jobs[i], sole, (int)leaf->cpu))
            take_for_job(collector, table->jobs[i], leaf, now_ns);
}

void profile_collector_drain(struct profile_collector *collector)
{
    union leaf_record record;
    int64_t now_ns = 0;
    while (collector->running && leaf_ring_take(&collector->ring, &record)) {
        now_ns = now_ns ? now_ns : collector_now_ns(collector);
        if (record.kind == LEAF_SAMPLE && collector->parts.table->count)
            take_leaf(collector, &record.sample, now_ns);
        else if (record.kind == LEAF_FILE &&
                 modules_announce(collector->modules, &record.file, now_ns))
            exact_announce_again(sampler_of(collector)->exact);
    }
    if (now_ns)
        start_reads(collector);
}

void profile_collector_flush(struct profile_collector *collector)
{
    profile_collector_drain(collector);
    add_waiting(collector, true);
}

void profile_collector_pace(struct profile_collector *collector, int64_t tick_ns, bool at_ticks)
{
    struct sampler *sampler = sampler_of(collector);
    const struct job_table *table = collector->parts.table;
    collector->tick_ns = tick_ns;
    if (sampler->now_ns - collector->trimmed_ns > 60 * NS_PER_S) {
        collector->trimmed_ns = sampler->now_ns;
        modules_trim(collector->modules, sampler->now_ns);
    }
    if (!collector->running)
        return;
    bool any = false;
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        any |= job_is_open(job);
        at_ticks &=
            !job_is_open(job) || !aliasing_wants_sweep(&job->profile.aliasing, sampler->now_ns);
        if (sampler->paused)
            fast_stop(job, sampler->now_ns);
    }
    exact_profile_at_ticks(sampler->exact, at_ticks);
    collector->timer_failure = 0;
    if (sampler->paused)
        sweep_timers_close(sampler->sweep_timers, -1);
    else if (any && !at_ticks)
        collector->timer_failure =
            sweep_timers_run(sampler->sweep_timers, &sampler->topology->online, tick_ns);
    else
        sweep_timers_halt(sampler->sweep_timers);
}

void profile_collector_detach(struct profile_collector *collector)
{
    struct sampler *sampler = sampler_of(collector);
    if (!collector->running)
        return;
    profile_collector_drain(collector);
    for (size_t i = 0; i < collector->parts.table->count; i++)
        fast_stop(collector->parts.table->jobs[i], collector_now_ns(collector));
    exact_profile_at_ticks(sampler->exact, false);
    sweep_timers_close(sampler->sweep_timers, -1);
    leaf_ring_close(&collector->ring);
    collector->running = false;
}

static const char *why_off(const struct profile_collector *collector)
{
    if (!collector->categories)
        return "profiles are switched off";
    if (!sampler_of(collector)->exact)
        return "profiles need BPF";
    if (!LEAF_SUPPORTED)
        return "profiles are taken on x86-64 and arm64 only";
    return collector->failure ? "the BPF program's samples cannot be read" : NULL;
}

void profile_collector_attach(struct profile_collector *collector)
{
    struct sampler *sampler = sampler_of(collector);
    collector->failure = 0;
    if (!collector->running && !why_off(collector)) {
        collector->failure = leaf_ring_open(
            &collector->ring, exact_fd(sampler->exact, EXACT_FD_LEAVES), sampler->host->cpu_limit);
        collector->running = !collector->failure;
        if (collector->failure)
            leaf_ring_close(&collector->ring);
    }
    collector->parts.table->sampler->no_profiles = why_off(collector);
}

void profile_collector_configure(struct profile_collector *collector, struct categories *categories)
{
    if (!categories) {
        profile_collector_flush(collector);
        profile_collector_detach(collector);
    }
    if (collector->categories)
        categories_free(collector->categories);
    collector->categories = categories;
    profile_collector_attach(collector);
}

static int open_timer(void *helper, const struct perf_request *request)
{
    return helper_open_task_timer(helper, request);
}

struct task_timers *profile_collector_open_timers(struct profile_collector *collector, int pid)
{
    return collector->running ? task_timers_open(pid, open_timer, collector->parts.helper) : NULL;
}

void profile_collector_speed_up(struct profile_collector *collector, struct job *job,
                                struct task_timers *timers)
{
    if (collector->running && !sampler_of(collector)->paused)
        fast_start(collector->parts.table, job, timers, collector->tick_ns);
    else
        task_timers_free(timers);
}

void profile_collector_status(const struct profile_collector *collector,
                              struct source_status *status)
{
    const struct exact *exact = sampler_of(collector)->exact;
    struct module_counts counts = modules_counts(collector->modules);
    const char *remedy = !collector->categories ? "Set profile = on."
                         : !exact               ? sampler_of(collector)->exact_status.remedy
                                                : NULL;
    *status = (struct source_status){.name = "profile"};
    if (why_off(collector))
        source_off(status, remedy, "%s", why_off(collector));
    else if (collector->timer_failure)
        source_off(status, NULL, "the timers for profiles cannot be started: %s",
                   strerror(-collector->timer_failure));
    else if (helper_symbols_fault(collector->parts.helper))
        source_off(status, "Install all of coretally, and start it as root or by its own unit.",
                   "functions cannot be named: %s", helper_symbols_fault(collector->parts.helper));
    else
        source_on(status, "functions of %llu files read, %llu reads failed, %zu kB of names kept",
                  (unsigned long long)counts.read, (unsigned long long)counts.failed,
                  counts.bytes / 1000);
}

struct profile_collector *profile_collector_new(const struct profile_collector_parts *parts)
{
    struct profile_collector *collector = xcalloc(1, sizeof(*collector));
    collector->parts = *parts;
    collector->modules = modules_new(parts->event, parts->helper, on_read, collector);
    collector->ranks =
        ranks_new(parts->scanner, parts->helper, parts->table->sampler->host, on_read, collector);
    return collector;
}

void profile_collector_free(struct profile_collector *collector)
{
    leaf_ring_close(&collector->ring);
    sd_event_source_disable_unref(collector->review);
    modules_free(collector->modules);
    ranks_free(collector->ranks);
    if (collector->categories)
        categories_free(collector->categories);
    free(collector->waiting);
    free(collector);
}
