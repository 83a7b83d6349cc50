#include "daemon/jobs/scan_schedule.h"

#include "daemon/jobs/attribution/charge.h"
#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/proc_scan.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/text.h"

#define FIRST_GAP_NS (30 * NS_PER_MS)
/* With BPF a scan only adds facts that seldom change. Without, it is how threads are seen. */
#define LONGEST_GAP_NS (120 * NS_PER_S)
#define LONGEST_SAMPLING_GAP_NS (10 * NS_PER_S)
/* All jobs' sampling together takes at most this part of one CPU. */
#define SAMPLING_REST 100
/* numa_maps walks a process's page tables and holds up its page faults meanwhile. */
#define MEMORY_AFTER_NS (500 * NS_PER_MS)

struct scan {
    struct work work;
    struct jobs *jobs;
    struct helper *helper;
    int proc_fd;
    int64_t key, cost_ns;
    bool located;
    struct cpus online;
    struct proc_scan proc_scan;
};

void scan_soon(struct job *job, int64_t now_ns)
{
    job->scan_gap_ns = FIRST_GAP_NS;
    if (!job->scanning)
        job->scan_ns = now_ns + FIRST_GAP_NS;
}

static void run_scan(struct work *work)
{
    struct scan *scan = (struct scan *)work;
    int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    proc_scan_run(&scan->proc_scan, scan->helper, scan->proc_fd, &scan->online);
    scan->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static int compare_tid(const void *tid, const void *time)
{
    return *(const int *)tid - ((const struct thread_time *)time)->tid;
}

/* All that a thread did since the last look goes to the CPU where it is now. */
static void take_threads(struct job *job, const struct proc_scan *proc_scan, int64_t watched_ns)
{
    struct thread_time *times = xcalloc(proc_scan->n_threads, sizeof(*times));
    for (size_t i = 0; i < proc_scan->n_threads; i++) {
        const struct scanned_thread *thread = &proc_scan->threads[i];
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
    job->n_thread_times = proc_scan->n_threads;
}

static void take_environment(struct job *job, struct proc_scan *proc_scan)
{
    struct run *run = job->run;
    struct process_private *facts = &proc_scan->facts;
    job->live_processes = MAX(job->live_processes, proc_scan->busy_processes);
    job->live_threads = MAX(job->live_threads, proc_scan->most_threads);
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
    if (facts->ranks && proc_scan->busiest_ns >= job->witness_ns && !(job->flags & GIVEN_RANKS)) {
        job->witness_ns = proc_scan->busiest_ns;
        job->flags |= RANKS_FROM_ENVIRONMENT;
        run->ranks = facts->ranks;
    }
}

/* Without a cpuset, a scheduler shows what it allocated by binding the tasks. */
static void take_affinity(struct job *job, const struct proc_scan *proc_scan)
{
    if (!job_is_located(job) || (job->flags & (GIVEN_CPUS | HAS_CPUSET)))
        return;
    if (cpus_count(&proc_scan->affinity)) {
        struct cpus cpus = proc_scan->affinity;
        bool bound = proc_scan->pinned && (job->flags & HAD_CGROUP);
        if (bound && job->bound)
            cpus_unite(&cpus, &job->cpus);
        int64_t allocated = job->flags & GIVEN_CPU_COUNT ? job->run->cpu_count : -1;
        job_set_cpus(job, &cpus, bound);
        /* Tasks may be bound to only some of the CPUs that the scheduler says it gave. */
        job->run->cpu_count = MAX(job->run->cpu_count, allocated);
    }
}

static void take_memory(struct run *run, const struct proc_scan *proc_scan)
{
    double before = 0, now = 0;
    for (size_t i = 0; i < run->n_memory; i++)
        before += run->memory[i].bytes;
    for (int node = 0; node < NUMA_LIMIT; node++)
        now += proc_scan->facts.numa_bytes[node];
    /* A job on its way out has let most of it go. */
    if (now <= before / 2)
        return;
    run->n_memory = 0;
    for (int node = 0; node < NUMA_LIMIT; node++)
        if (proc_scan->facts.numa_bytes[node] > 0)
            *APPEND(run->memory, run->n_memory) =
                (struct run_memory){node, proc_scan->facts.numa_bytes[node]};
}

static void take_scan(struct job *job, struct scan *scan)
{
    const struct sampler *sampler = scan->jobs->sampler;
    struct proc_scan *proc_scan = &scan->proc_scan;
    int64_t now_ns = sampler->host->monotonic_ns(sampler->host);
    bool exact = sampler->exact && !proc_scan->want_threads;
    job->scanning = false;
    int64_t rest_ns = exact ? 0 : scan->cost_ns * SAMPLING_REST * (int64_t)scan->jobs->n_open;
    job->scan_ns = now_ns + MAX(job->scan_gap_ns, MIN(rest_ns, LONGEST_GAP_NS));
    job->scan_gap_ns = exact ? MIN(job->scan_gap_ns * 3, LONGEST_GAP_NS)
                             : MIN(job->scan_gap_ns * 5 / 4, LONGEST_SAMPLING_GAP_NS);
    if (scan->located != job_is_located(job) || job->ended_ns)
        return;
    if (job_is_located(job) && proc_scan->found_uid >= 0)
        job_infer_owner(job, proc_scan->found_uid, 0);
    if (proc_scan->want_threads)
        take_threads(job, proc_scan, now_ns - job->opened_ns + 2 * FIRST_GAP_NS);
    take_environment(job, proc_scan);
    job_read_cgroups(job, &scan->online);
    take_affinity(job, proc_scan);
    if (job_is_located(job))
        placement_note_affinity(job->run, &proc_scan->affinity_load);
    take_memory(job->run, proc_scan);
    if (job_is_located(job))
        job->run->peak_memory_bytes = fmax(job->run->peak_memory_bytes, proc_scan->peak_bytes);
}

static void finish_scan(struct work *work)
{
    AUTO_FREE struct scan *scan = (struct scan *)work;
    struct jobs *jobs = scan->jobs;
    struct job *job = jobs_by_key(jobs, scan->key);
    struct recent *recent = job ? NULL : jobs_recent_by_key(jobs, scan->key);
    if (job && job->scanning)
        take_scan(job, scan);
    struct run *run = job ? job->run : recent ? recent->run : NULL;
    if (run && !run->user && scan->proc_scan.user && run->uid == scan->proc_scan.uid) {
        run->user = TAKE(scan->proc_scan.user);
        if (recent)
            jobs_commit_recent(jobs, recent);
    }
    proc_scan_release(&scan->proc_scan);
    jobs->changed(jobs->context);
}

static struct scan *scan_new(struct jobs *jobs, const struct run *run)
{
    struct scan *scan = xcalloc(1, sizeof(*scan));
    *scan = (struct scan){.work = {run_scan, finish_scan},
                          .jobs = jobs,
                          .helper = jobs->helper,
                          .proc_fd = jobs->sampler->host->proc_fd,
                          .key = run->key,
                          .online = jobs->sampler->topology->online,
                          .proc_scan = {.want_user = !run->user, .uid = run->uid}};
    return scan;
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

static void start_scan(struct jobs *jobs, struct job *job, int64_t now_ns)
{
    const struct sampler *sampler = jobs->sampler;
    struct scan *scan = scan_new(jobs, job->run);
    struct proc_scan *proc_scan = &scan->proc_scan;
    scan->located = job_is_located(job);
    proc_scan->want_threads = scan->located ? !job_is_exact(job, sampler) : !sampler->exact;
    proc_scan->want_memory =
        now_ns - job->origin_ns > MEMORY_AFTER_NS &&
        now_ns - job->memory_ns > MIN(now_ns - job->origin_ns, 1200 * NS_PER_S) / 2;
    if (proc_scan->want_memory)
        job->memory_ns = now_ns;
    if (job->n_cgroups)
        proc_scan->cgroup = xstrdup(job->cgroups[0].path);
    else if (scan->located)
        proc_scan->root = job->pid;
    else if (sampler->exact)
        add_known_pids(job->run, &proc_scan->pids);
    else if (job_is_system(job) && (job->bound || job == jobs_sole(jobs)))
        proc_scan->cpus = job->cpus;
    job->scan_ns = 0;
    job->scanning = true;
    worker_submit(jobs->worker, &scan->work);
}

void scan_due(struct jobs *jobs, int64_t now_ns)
{
    bool drained = false, sampled = false;
    for (size_t i = 0; i < jobs->n_open; i++) {
        struct job *job = jobs->open[i];
        if (job->ended_ns || !job->scan_ns || job->scan_ns > now_ns)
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
        start_scan(jobs, job, now_ns);
    }
}

void scan_name_owner(struct jobs *jobs, const struct run *run)
{
    if (!run->user && run->uid >= 0)
        worker_submit(jobs->worker, &scan_new(jobs, run)->work);
}
