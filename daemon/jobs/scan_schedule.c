#include "daemon/jobs/scan_schedule.h"

#include "daemon/jobs/attribution/charge.h"
#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/proc_scan.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/text.h"

#define FIRST_GAP_NS (30 * NS_PER_MS)
/* With BPF a survey only adds facts that seldom change. Without, it is how threads are seen. */
#define LONGEST_GAP_NS (120 * NS_PER_S)
#define LONGEST_SAMPLING_GAP_NS (10 * NS_PER_S)
/* All jobs' sampling together takes at most this part of one CPU. */
#define SAMPLING_REST 100
/* numa_maps walks a process's page tables and holds up its page faults meanwhile. */
#define MEMORY_AFTER_NS (500 * NS_PER_MS)

struct survey {
    struct work work;
    struct jobs *jobs;
    struct helper *helper;
    int proc_fd;
    int64_t key, cost_ns;
    bool located;
    struct cpus online;
    struct census census;
};

void survey_soon(struct job *job, int64_t now_ns)
{
    job->survey_gap_ns = FIRST_GAP_NS;
    if (!job->surveying)
        job->survey_ns = now_ns + FIRST_GAP_NS;
}

static void run_survey(struct work *work)
{
    struct survey *survey = (struct survey *)work;
    int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    census_take(&survey->census, survey->helper, survey->proc_fd, &survey->online);
    survey->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static int compare_tid(const void *tid, const void *time)
{
    return *(const int *)tid - ((const struct thread_time *)time)->tid;
}

/* All that a thread did since the last look goes to the CPU where it is now. */
static void take_threads(struct job *job, const struct census *census, int64_t watched_ns)
{
    struct thread_time *times = xcalloc(census->n_threads, sizeof(*times));
    for (size_t i = 0; i < census->n_threads; i++) {
        const struct census_thread *thread = &census->threads[i];
        const struct thread_time *before =
            job->n_thread_times ? bsearch(&thread->tid, job->thread_times, job->n_thread_times,
                                          sizeof(*before), compare_tid)
                                : NULL;
        times[i] = (struct thread_time){thread->tid, thread->cpu_ns, thread->wait_ns};
        struct thread_time start = before && before->cpu_ns <= thread->cpu_ns ? *before
                                   : thread->age_ns <= watched_ns ? (struct thread_time){0}
                                                                  : times[i];
        struct thread_slice slice = {{thread->pid, thread->tid, thread->cpu, "",
                                      (thread->cpu_ns - start.cpu_ns) / NS_PER_S,
                                      (thread->wait_ns - start.wait_ns) / NS_PER_S},
                                     thread->exe,
                                     thread->uid};
        memcpy(slice.row.name, thread->name, sizeof(slice.row.name));
        if (slice.row.cpu_s > 0 || job_is_located(job))
            threads_add(job, -1, &slice);
    }
    threads_merge(job);
    free(job->thread_times);
    job->thread_times = times;
    job->n_thread_times = census->n_threads;
}

static void take_environment(struct job *job, struct census *census)
{
    struct run *run = job->run;
    struct process_private *facts = &census->facts;
    job->live_processes = MAX(job->live_processes, census->busy_processes);
    job->live_threads = MAX(job->live_threads, census->most_threads);
    job->threads_changed = true;
    if (!job_is_located(job))
        return;
    if (!run->name && facts->job_name[0] && (job->flags & HAD_CGROUP))
        run->name = text_repair_utf8(xstrndup(facts->job_name, sizeof(facts->job_name)));
    if (run->nodes < 0 && facts->nodes && (job->flags & HAD_CGROUP))
        run->nodes = facts->nodes;
    if (facts->cpus_on_node && (job->flags & HAD_CGROUP) &&
        !(job->flags & (GIVEN_CPUS | HAS_CPUSET))) {
        run->cpu_count = MAX(run->cpu_count, facts->cpus_on_node);
        job->flags |= GIVEN_CPU_COUNT;
    }
    /* The program that does the most is the one that describes the job. */
    if (facts->ranks && census->busiest_ns >= job->witness_ns && !(job->flags & GIVEN_RANKS)) {
        job->witness_ns = census->busiest_ns;
        job->flags |= RANKS_FROM_ENVIRONMENT;
        run->ranks = facts->ranks;
    }
}

/* Without a cpuset, a scheduler shows what it allocated by binding the tasks. */
static void take_affinity(struct job *job, const struct census *census)
{
    if (!job_is_located(job) || (job->flags & (GIVEN_CPUS | HAS_CPUSET)))
        return;
    if (cpus_count(&census->affinity)) {
        struct cpus cpus = census->affinity;
        bool bound = census->pinned && (job->flags & HAD_CGROUP);
        if (bound && job->bound)
            cpus_unite(&cpus, &job->cpus);
        int64_t allocated = job->flags & GIVEN_CPU_COUNT ? job->run->cpu_count : -1;
        job_set_cpus(job, &cpus, bound);
        /* Tasks may be bound to only some of the CPUs that the scheduler says it gave. */
        job->run->cpu_count = MAX(job->run->cpu_count, allocated);
    }
}

static void take_memory(struct run *run, const struct census *census)
{
    double before = 0, now = 0;
    for (size_t i = 0; i < run->n_memory; i++)
        before += run->memory[i].bytes;
    for (int node = 0; node < NUMA_LIMIT; node++)
        now += census->facts.numa_bytes[node];
    /* A job on its way out has let most of it go. */
    if (now <= before / 2)
        return;
    run->n_memory = 0;
    for (int node = 0; node < NUMA_LIMIT; node++)
        if (census->facts.numa_bytes[node] > 0)
            *APPEND(run->memory, run->n_memory) =
                (struct run_memory){node, census->facts.numa_bytes[node]};
}

static void take_survey(struct job *job, struct survey *survey)
{
    const struct sampler *sampler = survey->jobs->sampler;
    struct census *census = &survey->census;
    int64_t now_ns = sampler->host->monotonic_ns(sampler->host);
    bool exact = sampler->exact && !census->want_threads;
    job->surveying = false;
    int64_t rest_ns = exact ? 0 : survey->cost_ns * SAMPLING_REST * (int64_t)survey->jobs->n_open;
    job->survey_ns = now_ns + MAX(job->survey_gap_ns, MIN(rest_ns, LONGEST_GAP_NS));
    job->survey_gap_ns = exact ? MIN(job->survey_gap_ns * 3, LONGEST_GAP_NS)
                               : MIN(job->survey_gap_ns * 5 / 4, LONGEST_SAMPLING_GAP_NS);
    if (survey->located != job_is_located(job) || job->ended_ns)
        return;
    if (job_is_located(job) && census->found_uid >= 0)
        job_infer_owner(job, census->found_uid, 0);
    if (census->want_threads)
        take_threads(job, census, now_ns - job->opened_ns + 2 * FIRST_GAP_NS);
    take_environment(job, census);
    job_read_cgroups(job, &survey->online);
    take_affinity(job, census);
    take_memory(job->run, census);
    if (job_is_located(job))
        job->run->peak_memory_bytes = fmax(job->run->peak_memory_bytes, census->peak_bytes);
}

static void finish_survey(struct work *work)
{
    AUTO_FREE struct survey *survey = (struct survey *)work;
    struct jobs *jobs = survey->jobs;
    struct job *job = jobs_by_key(jobs, survey->key);
    struct recent *recent = job ? NULL : jobs_recent_by_key(jobs, survey->key);
    if (job && job->surveying)
        take_survey(job, survey);
    struct run *run = job ? job->run : recent ? recent->run : NULL;
    if (run && !run->user && survey->census.user && run->uid == survey->census.uid) {
        run->user = TAKE(survey->census.user);
        if (recent)
            jobs_commit_recent(jobs, recent);
    }
    census_release(&survey->census);
    jobs->changed(jobs->context);
}

static struct survey *survey_new(struct jobs *jobs, const struct run *run)
{
    struct survey *survey = xcalloc(1, sizeof(*survey));
    *survey = (struct survey){.work = {run_survey, finish_survey},
                              .jobs = jobs,
                              .helper = jobs->helper,
                              .proc_fd = jobs->sampler->host->proc_fd,
                              .key = run->key,
                              .online = jobs->sampler->topology->online,
                              .census = {.want_user = !run->user, .uid = run->uid}};
    return survey;
}

/* With BPF, the processes that ran on a job's CPUs are known without a search. */
static void add_known_pids(const struct run *run, struct pids *pids)
{
    for (size_t i = 0; i < run->n_thread_times; i++) {
        int pid = run->thread_times[i].pid;
        if (pid && (!pids->count || pids->ids[pids->count - 1] != pid))
            *APPEND(pids->ids, pids->count) = pid;
    }
}

static void start_survey(struct jobs *jobs, struct job *job, int64_t now_ns)
{
    const struct sampler *sampler = jobs->sampler;
    struct survey *survey = survey_new(jobs, job->run);
    struct census *census = &survey->census;
    survey->located = job_is_located(job);
    census->want_threads = survey->located ? !job_is_exact(job, sampler) : !sampler->exact;
    census->want_memory =
        now_ns - job->origin_ns > MEMORY_AFTER_NS &&
        now_ns - job->memory_ns > MIN(now_ns - job->origin_ns, 1200 * NS_PER_S) / 2;
    if (census->want_memory)
        job->memory_ns = now_ns;
    if (job->n_cgroups)
        census->cgroup = xstrdup(job->cgroups[0].path);
    else if (survey->located)
        census->root = job->pid;
    else if (sampler->exact)
        add_known_pids(job->run, &census->pids);
    else if (job_is_system(job) && (job->bound || job == jobs_sole(jobs)))
        census->cpus = job->cpus;
    job->survey_ns = 0;
    job->surveying = true;
    worker_submit(jobs->worker, &survey->work);
}

void survey_due(struct jobs *jobs, int64_t now_ns)
{
    bool drained = false, sampled = false;
    for (size_t i = 0; i < jobs->n_open; i++) {
        struct job *job = jobs->open[i];
        if (job->ended_ns || !job->survey_ns || job->survey_ns > now_ns)
            continue;
        if (!job_is_located(job) && !drained) {
            threads_drain(jobs);
            drained = true;
        }
        /* Without BPF, what a cgroup used since the last sample is lost when it is removed. */
        if (job->n_cgroups && !job_is_exact(job, jobs->sampler) && !sampled &&
            now_ns - job->opened_ns < 2 * NS_PER_S) {
            jobs_sample(jobs, SAMPLE_COUNTERS, 0);
            sampled = true;
        }
        start_survey(jobs, job, now_ns);
    }
}

void survey_name_owner(struct jobs *jobs, const struct run *run)
{
    if (!run->user && run->uid >= 0)
        worker_submit(jobs->worker, &survey_new(jobs, run)->work);
}
