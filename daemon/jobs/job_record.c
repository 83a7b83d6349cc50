#include "daemon/jobs/job_record.h"

#include <ctype.h>

#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/job_cgroups.h"
#include "daemon/jobs/job_gpus.h"
#include "daemon/jobs/job_timeline.h"
#include "lib/accounting/account_to_run.h"
#include "lib/analysis/phases.h"
#include "lib/analysis/placement.h"
#include "lib/profile/run_profile.h"
#include "lib/util/alloc.h"

/* These leave totals short in a way that no coverage shows, so the run names them in `limits`. */
#define SHORTENING                                                                                 \
    (~(unsigned)(NOT_CHARGED | LIMIT_PAUSED | LIMIT_UNSEEN | LIMIT_END_UNKNOWN | LIMIT_OFFLINE |   \
                 LIMIT_PROFILED | LIMIT_MEMORY | LIMIT_MEMORY_SAMPLED | LIMIT_PER_CPU))
#define NOT_CHARGED (LIMIT_CONTESTED | LIMIT_NO_CGROUP)

static const struct {
    enum job_limit limit;
    const char *text;
} limit_texts[] = {
    {LIMIT_NO_CGROUP, RUN_REASON_NO_TASK},
    {LIMIT_CONTESTED, "the job has no cgroup, process or CPU list, and the node was not its own"},
    {LIMIT_UNSEEN, "its cgroup came and went before the daemon could look at it"},
    {LIMIT_MISSED_CGROUP, "a cgroup of the job came and went before the daemon could look at it"},
    {LIMIT_END_UNKNOWN, "the daemon was held up when the job ended, so it may have ended earlier"},
    {LIMIT_TASKS, "there were too many processes to follow, so some may be left out"},
    {LIMIT_OWNERS, "its user ran too many cgroups at once, so CPU time and counts may be short"},
    {LIMIT_THREADS, "its user ran too many threads at once, so threads and wait_s may be short"},
    {LIMIT_OFFLINE, "a CPU of the job was offline, and what ran elsewhere meanwhile is left out"},
    {LIMIT_LAUNCHER, "tasks that a launcher such as srun starts are not its descendants, and are "
                     "left out: see the steps of the scheduler's job"},
    {LIMIT_UNWAITED, "without BPF its CPU time is read from its processes, so brief ones that it "
                     "did not wait for may be left out"},
    {LIMIT_STEPS, "only its first 1,000 steps are listed, though its totals have them all"},
    {LIMIT_PER_CPU, "since a crash of the daemon, its per-CPU totals do not add up to its totals"},
    {LIMIT_MEMORY, "peak memory is a lower bound: a brief peak or a tmpfs file may be left out"},
    {LIMIT_MEMORY_SAMPLED, "peak memory is a lower bound: it was only sampled"},
    {LIMIT_PAUSED, "counting was paused for some of the run"},
    {LIMIT_PROFILED, "a profiler had the hardware counters of its CPUs for some of the run"},
};

void job_open_account(struct job *job, struct sampler *sampler)
{
    run_add_counters(job->run, &sampler->ledger->layout);
    job->run->cpu_family = sampler->plan->family;
    const char *model = sampler->topology->model;
    replace_string(&job->run->cpu_model, *model ? model : NULL);
    job->account = ledger_open(sampler->ledger, job->run->key, job->run->id);
    job->account->cpus = &job->cpus;
    job->opened_ns = sampler->now_ns;
    /* What the run had before this account is in no later sample. */
    bool earlier = job->stored_cpus.any || job->run->n_per_cpu;
    job->stored_cpus =
        (struct job_stored_cpus){earlier, earlier ? 0 : MAX(sampler->latest.time_us, 1)};
    memory_level_forget_owners(&job->memory.level);
    job_timeline_open(job, sampler);
}

/* Without a launcher's word, each busy process is a rank. With it, whatever a rank starts beside
 * itself, processes too, counts as its threads. */
static void count_ranks(struct job *job, struct busy_count busy)
{
    struct run *run = job->run;
    int64_t processes = MAX(busy.processes, job->tasks.earlier.processes);
    int64_t threads = MAX(busy.threads, job->tasks.earlier.threads);
    if (!processes)
        return;
    if (job->basis.ranks == BASIS_OBSERVED) {
        run->ranks = processes;
    } else {
        int64_t local = MAX(job->tasks.local_ranks ? job->tasks.local_ranks : run->ranks, 1);
        processes = MIN(processes, local);
        threads = MAX(threads, busy.all_threads / local);
    }
    run->processes = processes;
    if (threads && job->basis.threads == BASIS_OBSERVED)
        run->threads = threads;
}

static void name_app(struct job *job)
{
    const struct program *top = programs_top(&job->tasks.programs);
    if (top && job->basis.app == BASIS_OBSERVED)
        replace_string(&job->run->app, top->name);
}

static void describe_threads(struct job *job, struct busy_count busy)
{
    job->tasks.unsummarized = false;
    name_app(job);
    job_name_steps(job);
    count_ranks(job, busy);
}

static void summarize_threads(struct job *job)
{
    threads_merge(job);
    if (job->tasks.unsummarized)
        describe_threads(job, thread_stats_count_dated(job->run));
}

void job_swap_threads(struct job *job, struct run *merged, struct busy_count busy)
{
    struct run *run = job->run, before = *run;
    run->thread_times = merged->thread_times;
    run->n_thread_times = merged->n_thread_times;
    merged->thread_times = before.thread_times;
    merged->n_thread_times = before.n_thread_times;
    job->tasks.unsorted = false;
    describe_threads(job, busy);
}

static void add_clause(char **text, const char *clause)
{
    AUTO_FREE char *before = *text;
    if (before && strstr(before, clause))
        *text = TAKE(before);
    else
        *text = before ? xasprintf("%s; %s", before, clause) : xstrdup(clause);
}

void run_add_reason(struct run *run, const char *clause)
{
    add_clause(&run->reason, clause);
}

static void explain_limits(struct run *run, unsigned limits)
{
    for (size_t i = 0; i < ARRAY_LEN(limit_texts); i++) {
        if (limits & limit_texts[i].limit)
            add_clause(&run->reason, limit_texts[i].text);
        if (limits & limit_texts[i].limit & SHORTENING)
            add_clause(&run->limits, limit_texts[i].text);
    }
}

void job_add_gpu_reason(struct job *job, const char *clause)
{
    enum { LONGEST = 400 };
    if (!job->gpus.reason || strlen(job->gpus.reason) < LONGEST)
        add_clause(&job->gpus.reason, clause);
}

void job_amend_limit(struct job *job, enum job_limit limit)
{
    job_note_limit(job, limit);
    explain_limits(job->run, limit);
}

/* Why the run last went without that domain's energy, or NULL. A restart leaves only the run's
 * `earlier` reason to tell. The caller frees it. */
static char *cause_of_gap(const struct job *job, int domain, const char *earlier)
{
    AUTO_FREE char *lead = xasprintf("%s energy is missing", domain_names[domain]);
    const char *clause = earlier ? strstr(earlier, lead) : NULL;
    const char *cause = clause ? strstr(clause, ": ") : NULL;
    if (job->account->unmetered[domain] || !cause)
        return xstrdup(job->account->unmetered[domain]);
    return xstrndup(cause + 2, strcspn(cause + 2, ";"));
}

/* Returns whether it had anything to say. */
static bool explain_energy_gaps(struct run *run, const struct job *job, const char *earlier)
{
    bool any = false;
    double settled_s = run->runtime_s - job->account->window_ns / NS_PER_S;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        AUTO_FREE char *cause = cause_of_gap(job, domain, earlier);
        double share = run->metered_s[domain] / settled_s;
        if (!cause || share >= 0.99)
            continue;
        const char *name = domain_names[domain];
        AUTO_FREE char *clause = isnan(share)
                                     ? xasprintf("%s energy is missing: %s", name, cause)
                                     : xasprintf("%s energy is missing for %.0f%% of the run: %s",
                                                 name, MIN(100 * (1 - share), 99), cause);
        run_add_reason(run, clause);
        /* Without the packages, the GPUs would pass for the total, with nothing to show it. */
        if (domain == DOMAIN_PACKAGE && isnan(share) && isnan(run->energy_j[DOMAIN_NODE]) &&
            !isnan(run_energy_total(run)))
            add_clause(&run->limits, clause);
        any = true;
    }
    return any;
}

static void explain(struct run *run, const struct job *job, const struct sampler *sampler)
{
    bool charged = !(job->limits & NOT_CHARGED);
    AUTO_FREE char *earlier = TAKE(run->reason);
    free(TAKE(run->limits));
    /* A job whose cgroup was missed did have one. */
    explain_limits(run,
                   job->limits & LIMIT_MISSED_CGROUP ? job->limits & ~NOT_CHARGED : job->limits);
    if (sampler->missing)
        run_add_reason(run, sampler->missing);
    const struct layout *layout = &sampler->ledger->layout;
    if (layout->n_events > layout->n_cpu_events && layout->misses < 0 &&
        !(run->held_node_s >= 0.99 * run->measured_s))
        run_add_reason(run, "node-wide events: a job that shares the node gets none, since "
                            "last-level-misses is not counted");
    bool gaps = explain_energy_gaps(run, job, earlier);
    if (!sampler->energy.meters->count)
        run_add_reason(run, "energy: no meter can be read here (see coretally doctor)");
    else if (!gaps && !run->energy_method && charged)
        run_add_reason(run, "energy: the meters gave no reading in this time");
    if (sampler->no_profiles)
        run_add_reason(run, sampler->no_profiles);
    if (!job->profile.waiting && run_profile_is_partial(run, job->run->profile))
        run_add_reason(run, "the profile covers only part of the CPU time");
    if (job->gpus.reason)
        run_add_reason(run, job->gpus.reason);
    if (charged && !(job->limits & LIMIT_OFFLINE) && !(run->measured_s >= 0.99 * run->runtime_s))
        run_add_reason(run, "the daemon did not watch the whole run");
    if (job_is_located(job) && run->attribution > ATTRIBUTION_EXACT) {
        AUTO_FREE char *clause = xasprintf("attribution is not exact: %s",
                                           sampler->exact ? "BPF did not follow this cgroup"
                                                          : sampler->exact_status.text);
        run_add_reason(run, clause);
        if (!isnan(run->read_bytes) && isnan(run->io_wait_s))
            run_add_reason(run, "without BPF, I/O bytes are a lower bound, and io_wait_s is not "
                                "measured");
    }
}

static void add_account(struct run *run, const struct job *job, const struct sampler *sampler)
{
    int64_t end_ns = job->end_ns ? job->end_ns : sampler->now_ns;
    int64_t runtime_ns = job->start_ns ? MAX(end_ns - job->start_ns, 0) : 0;
    job_timeline_complete(run, job, sampler);
    run->memory_bytes = job_is_open(job) ? fmax(memory_level_now(&job->memory.level), 0) : 0;
    run_add_account(run, sampler->ledger, job->account, (double)runtime_ns / NS_PER_S);
    for (size_t i = 0; i < run->n_steps; i++)
        if (job->steps[i].totals)
            run_add_step_totals(run, &run->steps[i], sampler->ledger, job->account,
                                job->steps[i].totals);
    if (job_gpus_count(job)) {
        run->gpus = job_gpus_count(job);
        run->gpu_utilization = ratio(job->gpus.busy_s, (double)run->gpus * job->gpus.watched_s);
        if (!isnan(run->gpu_utilization))
            run->idle_gpus = run->gpus - __builtin_popcountll(job->gpus.mask);
    }
    run_summarize_profile(run, job->run->profile);
    job_profile_name_build(&job->profile, run);
    explain(run, job, sampler);
    if (job->limits & LIMIT_UNSEEN)
        run->runtime_s = NAN;
}

bool job_is_allotted(const struct job *job)
{
    return job->basis.cpus >= BASIS_KERNEL || job->basis.cpu_count != BASIS_OBSERVED;
}

/* Only a Slurm job has a step "batch". Its script may have used a launcher unseen, unless BPF
 * reported every one of its threads. */
static int64_t used_launcher(const struct run *run, const struct job *job)
{
    bool batch = false;
    for (size_t i = 0; i < job->run->n_steps; i++) {
        const char *name = job->run->steps[i].name;
        if (name && isdigit((unsigned char)*name))
            return 1;
        batch |= streq(name, "batch");
    }
    if (!batch)
        return -1;
    for (size_t i = 0; i < run->n_thread_times; i++) {
        if (program_starts_ranks(run->thread_times[i].name))
            return 1;
        batch &= run->thread_times[i].pid != 0;
    }
    bool seen = run->n_thread_times && run->attribution == ATTRIBUTION_EXACT && !run->limits &&
                run->measured_s >= 0.9 * run->runtime_s;
    return batch && seen ? 0 : -1;
}

static void add_placement(struct run *run, const struct job *job, const struct sampler *sampler)
{
    placement_summarize(run, sampler->topology, job_is_allotted(job));
    phases_summarize(run, job->run->timeline);
    run->used_launcher = used_launcher(run, job);
}

struct run *job_snapshot(struct job *job, const struct sampler *sampler, unsigned parts,
                         bool placed)
{
    summarize_threads(job);
    struct run *run = run_copy(job->run, placed ? parts | RUN_CPUS | RUN_THREADS : parts);
    add_account(run, job, sampler);
    if (placed)
        add_placement(run, job, sampler);
    run_drop_parts(run, RUN_ALL_PARTS & ~parts);
    return run;
}

struct run *job_snapshot_totals(struct job *job, const struct sampler *sampler)
{
    if (job->tasks.unsummarized)
        name_app(job);
    struct run *run = run_copy(job->run, 0);
    add_account(run, job, sampler);
    return run;
}

struct run_step job_snapshot_step(const struct job *job, const struct sampler *sampler,
                                  size_t index)
{
    struct run_step step = job->run->steps[index];
    step.name = xstrdup(step.name);
    step.app = xstrdup(step.app);
    step.values = xmemdup(step.values, job->run->n_counters, sizeof(double));
    if (job->steps[index].totals)
        run_add_step_totals(job->run, &step, sampler->ledger, job->account,
                            job->steps[index].totals);
    return step;
}

void job_close_account(struct job *job, const struct sampler *sampler)
{
    summarize_threads(job);
    add_account(job->run, job, sampler);
    add_placement(job->run, job, sampler);
    for (size_t i = 0; i < job->run->n_steps; i++)
        free(TAKE(job->steps[i].totals));
    ledger_retire(TAKE(job->account));
    job->stored_cpus = (struct job_stored_cpus){.any = true};
}

void job_start_over(struct job *job, struct sampler *sampler, bool had_no_tasks)
{
    struct run *run = job->run;
    run_drop_parts(run, RUN_ALL_PARTS & ~RUN_STEPS);
    run_forget_profile(run);
    run->parts = RUN_ALL_PARTS;
    run->attribution = ATTRIBUTION_NONE;
    run->energy_method = ENERGY_NONE;
    run->cpu_s = run->wait_s = run->peak_memory_bytes = run->foreign_cpu_s = NAN;
    run->energy_total_j = run->read_bytes = run->write_bytes = run->io_wait_s = NAN;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        run->energy_j[domain] = run->metered_s[domain] = NAN;
    if (job->basis.app == BASIS_OBSERVED)
        replace_string(&run->app, NULL);
    run_clear_totals(run);
    job->tasks.programs = (struct programs){0};
    replace_string(&run->executable, NULL);
    job->tasks.copied = false;
    job->limits &= ~(NOT_CHARGED | LIMIT_PER_CPU);
    job->scan.witness_ns = 0;
    job->tasks.earlier = (struct busy_count){0};
    run->processes = -1;
    if (job->basis.ranks == BASIS_OBSERVED)
        run->ranks = -1;
    if (job->basis.threads == BASIS_OBSERVED)
        run->threads = -1;

    double watched_s = had_no_tasks ? (double)(sampler->now_ns - job->opened_ns) / NS_PER_S : 0;
    run->runtime_s = run->measured_s = watched_s;
    for (size_t i = 0; i < run->n_counters; i++)
        run->counters[i] = (struct run_counter){run->counters[i].name, NAN, 0};
    struct account *old = job->account;
    job_open_account(job, sampler);
    for (size_t event = 0; event < sampler->ledger->layout.n_events; event++)
        job->account->events[event].covered_s = sampler->paused ? 0 : watched_s;
    ledger_revoke(sampler->ledger, old);
}
