#include "daemon/jobs/job.h"

#include "daemon/jobs/resume_state.h"
#include "lib/accounting/account_to_run.h"
#include "lib/analysis/placement.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define ALLOTTED (GIVEN_CPUS | GIVEN_CPU_COUNT | HAS_CPUSET)

static void open_account(struct job *job, struct sampler *sampler)
{
    run_add_counters(job->run, &sampler->ledger->layout);
    job->account = ledger_open(sampler->ledger, job->run->key, job->run->id);
    job->opened_ns = sampler->now_ns;
}

struct job *job_new(struct run *run, struct sampler *sampler)
{
    struct job *job = xcalloc(1, sizeof(*job));
    job->run = run;
    job->origin_ns = sampler->now_ns;
    job->last_cpu_ns = NAN;
    job->cpus = sampler->topology->online;
    run->parts = RUN_ALL_PARTS;
    for (size_t count = 0; count < run->n_steps;)
        (void)APPEND(job->steps, count);
    job->gpu_watched_s = fmax(run->runtime_s, 0);
    if (run->gpus > 0 && run->gpu_utilization > 0)
        job->gpu_busy_s = run->gpu_utilization * (double)run->gpus * run->runtime_s;
    resume_state_read(job);
    job->first_user = run->uid;
    *(run->uid > 0 ? &job->user_s : &job->root_s) = fmax(run->cpu_s, 0);
    open_account(job, sampler);
    return job;
}

static void forget_steps(struct job *job)
{
    for (size_t i = 0; i < job->run->n_steps; i++)
        free(TAKE(job->steps[i].totals));
}

void job_free(struct job *job)
{
    if (!job)
        return;
    forget_steps(job);
    for (size_t i = 0; i < job->run->n_steps; i++)
        free(job->steps[i].programs);
    for (size_t i = 0; i < job->n_cgroups; i++)
        free(job->cgroups[i].path);
    run_free(job->run);
    free(job->steps);
    free(job->alias);
    free(job->thread_times);
    free(job);
}

bool job_is_traceable(const struct job *job)
{
    for (size_t i = 0; i < job->n_cgroups; i++)
        if (job->cgroups[i].hierarchy != HIERARCHY_NONE)
            return true;
    return job->pid && !job->n_cgroups;
}

static bool give_text(char **slot, const char *text)
{
    if (text)
        replace_string(slot, text);
    return text;
}

static bool give_number(int64_t *slot, int64_t number)
{
    if (number >= 0)
        *slot = number;
    return number >= 0;
}

unsigned run_describe(struct run *run, const struct job_event *event)
{
    if (event->uid >= 0 && event->uid != run->uid)
        replace_string(&run->user, NULL);
    give_text(&run->user, event->user);
    give_text(&run->name, event->name);
    give_number(&run->nodes, event->nodes);
    give_number(&run->exit_code, event->exit_code);
    if (event->tags) {
        free(run->tags);
        run->tags = job_event_tags(event);
    }
    return GIVEN_UID * give_number(&run->uid, event->uid) |
           GIVEN_APP * give_text(&run->app, event->app) |
           GIVEN_RANKS * give_number(&run->ranks, event->ranks) |
           GIVEN_THREADS * give_number(&run->threads, event->threads) |
           GIVEN_CPU_COUNT * give_number(&run->cpu_count, event->cpu_count);
}

void job_set_cpus(struct job *job, const struct cpus *cpus, bool bound)
{
    job->cpus = *cpus;
    job->bound = bound;
    free(job->run->cpus);
    job->run->cpus = bound ? cpus_format(cpus) : NULL;
    if (bound || !(job->flags & GIVEN_CPU_COUNT))
        job->run->cpu_count = bound ? cpus_count(cpus) : -1;
}

void job_read_cgroups(struct job *job, const struct cpus *online)
{
    struct run *run = job->run;
    if (job->n_cgroups && !job->bound && run->cpu_count >= cpus_count(online)) {
        job_set_cpus(job, online, true);
        job->flags |= HAS_CPUSET;
    }
    for (size_t i = 0; i < job->n_cgroups; i++) {
        const struct cgroup *cgroup = &job->cgroups[i];
        bool any = cgroup->hierarchy <= HIERARCHY_UNIFIED;
        struct cpus cpus;
        /* A cpuset of the whole node is what a job has when nobody restricted it. */
        if ((any || cgroup->hierarchy == HIERARCHY_CPUSET) && !(job->flags & GIVEN_CPUS) &&
            cgroup_cpuset(cgroup->path, &cpus) && !cpus_within(online, &cpus)) {
            job_set_cpus(job, &cpus, true);
            job->flags |= HAS_CPUSET;
        }
        if (any || cgroup->hierarchy == HIERARCHY_MEMORY)
            run->peak_memory_bytes = fmax(run->peak_memory_bytes, cgroup_peak_bytes(cgroup->path));
        if (any || cgroup->hierarchy == HIERARCHY_CPU) {
            double throttled_s = cgroup_throttled_ns(cgroup->path) / NS_PER_S;
            run->throttled_s = fmax(run->throttled_s, throttled_s - job->throttled_before_s);
        }
    }
}

double job_cpu_ns(const struct job *job, int proc_fd)
{
    for (size_t i = 0; i < job->n_cgroups; i++) {
        enum hierarchy hierarchy = job->cgroups[i].hierarchy;
        double cpu_ns = hierarchy <= HIERARCHY_UNIFIED || hierarchy == HIERARCHY_CPUACCT
                            ? cgroup_cpu_ns(job->cgroups[i].path)
                            : NAN;
        if (!isnan(cpu_ns))
            return cpu_ns;
    }
    /* /proc/stat says the same of CPUs that are the job's alone, and for less. */
    if (job->bound && job->n_cgroups)
        return NAN;
    AUTO_PIDS struct pids pids = {0};
    if (job->n_cgroups)
        cgroup_add_pids(job->cgroups[0].path, &pids);
    else if (job->pid)
        process_add_tree(proc_fd, job->pid, &pids);
    return processes_cpu_ns(proc_fd, &pids);
}

int run_find_step(const struct run *run, const char *name)
{
    for (size_t i = run->n_steps; i-- > 0;)
        if (streq(run->steps[i].name, name))
            return (int)i;
    return -1;
}

int job_open_step(struct job *job, const char *name, const struct sampler *sampler)
{
    struct run *run = job->run;
    int index = run_find_step(run, name);
    if (index < 0 && run->n_steps < STEP_LIMIT) {
        size_t count = run->n_steps;
        index = (int)count;
        (void)APPEND(job->steps, count);
        *APPEND(run->steps, run->n_steps) =
            (struct run_step){.name = text_repair_utf8(xstrdup(name)),
                              .start_us = sampler->host->wall_us(sampler->host),
                              .cpu_s = NAN,
                              .values = missing_figures(run->n_counters)};
    }
    if (index >= 0 && !job->steps[index].programs) {
        job->steps[index].programs = xcalloc(1, sizeof(struct programs));
        run->steps[index].end_us = 0;
    }
    return index;
}

static void name_step(struct job *job, size_t index)
{
    const struct programs *programs = job->steps[index].programs;
    const struct program *top = programs ? programs_top(programs) : NULL;
    if (top)
        replace_string(&job->run->steps[index].app, top->name);
}

void job_close_step(struct job *job, size_t index, int64_t now_us)
{
    name_step(job, index);
    free(TAKE(job->steps[index].programs));
    job->steps[index].n_ids = job->steps[index].n_folders = 0;
    job->steps[index].closing = false;
    if (!job->run->steps[index].end_us)
        job->run->steps[index].end_us = now_us;
}

/* Processes and threads that ran one after another are not ranks, so both are capped at the most
 * that were seen at once. */
static void digest_threads(struct job *job)
{
    struct run *run = job->run;
    if (!job->threads_changed)
        return;
    job->threads_changed = false;
    const struct program *top = programs_top(&job->programs);
    if (top && !(job->flags & GIVEN_APP))
        replace_string(&run->app, top->name);
    for (size_t i = 0; i < run->n_steps; i++)
        name_step(job, i);

    struct busy_count busy = thread_stats_count_busy(run);
    if (busy.processes && !(job->flags & (GIVEN_RANKS | RANKS_FROM_ENVIRONMENT)))
        run->ranks = MAX(MIN(busy.processes, job->live_processes), 1);
    if (busy.threads && !(job->flags & GIVEN_THREADS))
        run->threads = job->live_threads ? MIN(busy.threads, job->live_threads) : busy.threads;
}

static void add_clause(struct buf *reason, const char *clause, const char *detail)
{
    buf_printf(reason, "%s%s%s", reason->length ? "; " : "", clause, detail);
}

static char *explain(const struct job *job, const struct sampler *sampler, const struct run *run)
{
    AUTO_BUF struct buf reason = {0};
    if (job->contested && (job->flags & AWAITS_CGROUP))
        add_clause(&reason, "the job has had no cgroup, and so no task, on this node", "");
    else if (job->contested)
        add_clause(&reason,
                   "the job has no cgroup, process or CPU list, and the node was not its own", "");
    if (sampler->missing)
        add_clause(&reason, sampler->missing, "");
    if (!sampler->energy.meters->count)
        add_clause(&reason, "energy: no meter can be read here (see coretally doctor)", "");
    else if (!run->energy_method && !job->contested)
        add_clause(&reason, "energy: the meters gave no reading in this time", "");
    else if (run->energy_method && fmax(run->metered_s[DOMAIN_PACKAGE],
                                        run->metered_s[DOMAIN_NODE]) < 0.9 * run->measured_s - 2)
        add_clause(&reason, "energy: the meters gave no reading for some of the run", "");
    if (job->flags & LOST_TASKS)
        add_clause(&reason, "there were too many processes to follow, so some may be left out", "");
    if (job->flags & WAS_PAUSED)
        add_clause(&reason, "counting was paused for some of the run", "");
    if (!job->contested && !(run->measured_s >= 0.99 * run->runtime_s))
        add_clause(&reason, "the daemon did not watch the whole run", "");
    if (job_is_located(job) && run->attribution > ATTRIBUTION_EXACT)
        add_clause(&reason, "attribution is not exact: ",
                   sampler->exact ? "BPF did not follow this cgroup" : sampler->exact_status.text);
    return TAKE(reason.data);
}

static void add_account(struct run *run, const struct job *job, const struct sampler *sampler)
{
    int64_t end_ns = job->ended_ns ? job->ended_ns : sampler->now_ns;
    run_add_account(run, sampler->ledger, job->account,
                    (double)(end_ns - job->origin_ns) / NS_PER_S);
    for (size_t i = 0; i < run->n_steps; i++)
        if (job->steps[i].totals)
            run_add_step_totals(run, &run->steps[i], sampler->ledger, job->account,
                                job->steps[i].totals);
    if (job->gpu_mask) {
        run->gpus = __builtin_popcount(job->gpu_mask);
        run->gpu_utilization = ratio(job->gpu_busy_s, (double)run->gpus * job->gpu_watched_s);
    }
    free(run->reason);
    run->reason = explain(job, sampler, run);
    if (job->flags & WENT_UNSEEN)
        run->runtime_s = NAN;
}

struct run *job_snapshot(struct job *job, const struct sampler *sampler, unsigned parts,
                         bool placed)
{
    digest_threads(job);
    struct run *run = run_copy(job->run, placed ? parts | RUN_CPUS | RUN_THREADS : parts);
    add_account(run, job, sampler);
    if (placed)
        placement_summarize(run, sampler->topology, job->flags & ALLOTTED);
    run_drop_parts(run, RUN_ALL_PARTS & ~parts);
    return run;
}

void job_fold(struct job *job, const struct sampler *sampler, struct sampler *next)
{
    digest_threads(job);
    add_account(job->run, job, sampler);
    placement_summarize(job->run, sampler->topology, job->flags & ALLOTTED);
    forget_steps(job);
    ledger_retire(TAKE(job->account));
    if (next)
        open_account(job, next);
}

void job_start_over(struct job *job, struct sampler *sampler, bool had_no_tasks)
{
    struct run *run = job->run;
    run_drop_parts(run, RUN_CPUS | RUN_THREADS);
    run->parts = RUN_ALL_PARTS;
    run->attribution = ATTRIBUTION_NONE;
    run->energy_method = ENERGY_NONE;
    run->cpu_s = run->wait_s = run->peak_memory_bytes = run->foreign_cpu_s = NAN;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        run->energy_j[domain] = run->metered_s[domain] = NAN;
    if (!(job->flags & GIVEN_APP))
        replace_string(&run->app, NULL);
    run_clear_totals(run);
    job->programs = (struct programs){0};
    job->contested = false;
    job->witness_ns = job->live_processes = job->live_threads = 0;

    double watched_s = had_no_tasks ? (double)(sampler->now_ns - job->opened_ns) / NS_PER_S : 0;
    run->runtime_s = run->measured_s = watched_s;
    for (size_t i = 0; i < run->n_counters; i++)
        run->counters[i] = (struct run_counter){run->counters[i].name, NAN, 0};
    struct account *old = job->account;
    open_account(job, sampler);
    for (size_t event = 0; event < sampler->ledger->layout.n_events; event++)
        job->account->events[event].covered_s = sampler->paused ? 0 : watched_s;
    ledger_revoke(sampler->ledger, old);
}
