#include "daemon/jobs/scan_schedule.h"

#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/job_cgroups.h"
#include "daemon/jobs/job_facts.h"
#include "daemon/jobs/job_io.h"
#include "daemon/jobs/job_memory.h"
#include "daemon/jobs/proc_scan.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

#define FIRST_GAP_NS (30 * NS_PER_MS)
/* With BPF a scan only adds facts that seldom change. Without, it is how threads are seen. */
#define LONGEST_GAP_NS (120 * NS_PER_S)
#define LONGEST_SAMPLING_GAP_NS (10 * NS_PER_S)
/* All jobs' sampling together takes at most this part of one CPU. */
#define SAMPLING_REST 100
/* numa_maps walks a process's page tables and holds up its page faults meanwhile. */
#define MEMORY_AFTER_NS (500 * NS_PER_MS)
/* With BPF, scans of memory only add what it cannot see, such as tmpfs files and huge pages. */
#define LONGEST_MEMORY_GAP_NS (30 * NS_PER_S)
#define LONGEST_MEMORY_SAMPLING_GAP_NS (2 * NS_PER_S)
/* Together they take at most this part of one CPU, though a job may use its share so far ahead. */
#define MEMORY_REST 200
#define MEMORY_CREDIT_NS (30 * NS_PER_S)

struct scanner {
    struct job_table *table;
    struct worker *worker;
    struct helper *helper;
    scan_listener *on_scanned;
    void *context;

    /* The worker's own: its last look at all that runs on some CPUs. */
    struct proc_scan shared;
    int64_t shared_ns, shared_cost_ns;
};

struct scan {
    struct work work;
    struct scanner *scanner;
    int proc_fd;
    int64_t key, cost_ns;
    int64_t looked_ns; /* another job's look will do if it is later than this; then, when it was */
    bool located;
    struct cpus online;
    struct proc_scan proc_scan;
};

struct memory_work {
    struct work work;
    struct scanner *scanner;
    int proc_fd;
    int64_t key, cost_ns;
    struct memory_scan scan;
    bool stale; /* the job's pid may have gone to another process meanwhile */
};

static void plan_memory_scan(struct job_scan *scan, int64_t now_ns)
{
    scan->memory_due_ns =
        MAX(now_ns + scan->memory_gap_ns, scan->memory_paid_ns - MEMORY_CREDIT_NS);
}

/* With BPF, a rare scan may wait for as long again, for a wake-up that the daemon has anyway. */
static int64_t latest_ns(int64_t due_ns, int64_t gap_ns, bool exact)
{
    return exact && due_ns && gap_ns >= NS_PER_S ? due_ns + gap_ns : due_ns;
}

int64_t scan_next_ns(const struct job *job, const struct sampler *sampler)
{
    const struct job_scan *scan = &job->scan;
    bool exact = job_is_exact(job, sampler);
    int64_t tasks_ns = latest_ns(scan->due_ns, scan->gap_ns, exact);
    int64_t memory_ns =
        job_is_located(job) ? latest_ns(scan->memory_due_ns, scan->memory_gap_ns, exact) : 0;
    return tasks_ns && memory_ns ? MIN(tasks_ns, memory_ns) : tasks_ns + memory_ns;
}

void scan_soon(struct job *job, int64_t now_ns)
{
    job->scan.gap_ns = job->scan.memory_gap_ns = FIRST_GAP_NS;
    if (!job->scan.memory_under_way)
        plan_memory_scan(&job->scan, now_ns);
    if (!job->scan.under_way)
        job->scan.due_ns = now_ns + FIRST_GAP_NS;
}

/* Jobs that are known by the same CPUs would each go through all of /proc for the same threads. */
static void run_scan(struct work *work)
{
    struct scan *scan = (struct scan *)work;
    struct scanner *scanner = scan->scanner;
    struct proc_scan *own = &scan->proc_scan, *shared = &scanner->shared;
    bool by_cpus = cpus_count(&own->cpus) > 0;
    if (by_cpus && scanner->shared_ns > scan->looked_ns && cpus_equal(&own->cpus, &shared->cpus) &&
        shared->want_memory >= own->want_memory) {
        proc_scan_repeat(own, shared);
        scan->looked_ns = scanner->shared_ns;
        scan->cost_ns = scanner->shared_cost_ns;
        return;
    }
    int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    scan->looked_ns = clock_ns(CLOCK_MONOTONIC);
    proc_scan_run(own, scanner->helper, scan->proc_fd, &scan->online);
    scan->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    if (!by_cpus)
        return;
    proc_scan_release(shared);
    *shared = (struct proc_scan){.want_memory = own->want_memory};
    proc_scan_repeat(shared, own);
    scanner->shared_ns = scan->looked_ns;
    scanner->shared_cost_ns = scan->cost_ns;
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
            job->scan.n_threads ? bsearch(&thread->tid, job->scan.threads, job->scan.n_threads,
                                          sizeof(*before), compare_tid)
                                : NULL;
        times[i] = (struct thread_time){thread->tid, thread->cpu_ns, thread->wait_ns};
        struct thread_time start = before && before->cpu_ns <= thread->cpu_ns ? *before
                                   : thread->age_ns <= watched_ns ? (struct thread_time){0}
                                                                  : times[i];
        struct thread_slice slice = {{thread->pid, thread->tid, thread->cpu, "",
                                      (thread->cpu_ns - start.cpu_ns) / NS_PER_S,
                                      (thread->wait_ns - start.wait_ns) / NS_PER_S,
                                      thread->seen_ns - thread->age_ns, thread->seen_ns},
                                     &proc_scan->programs[thread->program],
                                     thread->uid};
        memcpy(slice.row.name, thread->name, sizeof(slice.row.name));
        if (slice.row.cpu_s > 0 || job_is_located(job))
            threads_add(job, -1, &slice);
    }
    threads_merge(job);
    free(job->scan.threads);
    job->scan.threads = times;
    job->scan.n_threads = proc_scan->n_threads;
}

static void take_environment(struct job *job, struct proc_scan *proc_scan)
{
    struct run *run = job->run;
    struct process_private *facts = &proc_scan->facts;
    job->tasks.unsummarized = true;
    if (!job_is_located(job))
        return;
    job_facts_take_environment(job, buf_text(&proc_scan->variables), proc_scan->variables.length,
                               SOURCE_PROCESS);
    if (run->nodes < 0 && facts->nodes && job->locator == LOCATOR_CGROUP)
        run->nodes = facts->nodes;
    if (facts->cpus_on_node && job->locator == LOCATOR_CGROUP &&
        job->basis.cpus == BASIS_OBSERVED) {
        run->cpu_count = MAX(run->cpu_count, facts->cpus_on_node);
        job->basis.cpu_count = MAX(job->basis.cpu_count, BASIS_ENVIRONMENT);
    }
    /* The program that does the most is the one that describes the job. */
    if (facts->ranks && proc_scan->busiest_ns >= job->scan.witness_ns &&
        job->basis.ranks != BASIS_GIVEN) {
        job->scan.witness_ns = proc_scan->busiest_ns;
        job->basis.ranks = BASIS_ENVIRONMENT;
        run->ranks = facts->ranks;
        job->tasks.local_ranks = (int)MIN(facts->local_ranks, facts->ranks);
    }
}

/* Without a cpuset, a scheduler shows what it allocated by binding the tasks. */
static void take_affinity(struct job *job, const struct proc_scan *proc_scan)
{
    if (!job_is_located(job) || job->basis.cpus != BASIS_OBSERVED)
        return;
    if (cpus_count(&proc_scan->affinity)) {
        struct cpus cpus = proc_scan->affinity;
        bool bound = proc_scan->pinned && job->locator == LOCATOR_CGROUP;
        if (bound && job->bound)
            cpus_unite(&cpus, &job->cpus);
        int64_t allocated = job->basis.cpu_count != BASIS_OBSERVED ? job->run->cpu_count : -1;
        job_set_cpus(job, &cpus, bound, BASIS_OBSERVED);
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
    const struct sampler *sampler = scan->scanner->table->sampler;
    struct proc_scan *proc_scan = &scan->proc_scan;
    int64_t now_ns = sampler->host->monotonic_ns(sampler->host);
    bool exact = sampler->exact && !proc_scan->want_threads;
    job->scan.under_way = false;
    job->scan.looked_ns = scan->looked_ns;
    int64_t rest_ns =
        exact ? 0 : scan->cost_ns * SAMPLING_REST * (int64_t)scan->scanner->table->count;
    job->scan.due_ns = now_ns + MAX(job->scan.gap_ns, MIN(rest_ns, LONGEST_GAP_NS));
    job->scan.gap_ns = exact ? MIN(job->scan.gap_ns * 3, LONGEST_GAP_NS)
                             : MIN(job->scan.gap_ns * 5 / 4, LONGEST_SAMPLING_GAP_NS);
    if (scan->located != job_is_located(job) || !job_is_open(job) || proc_scan->stale)
        return;
    if (job_is_located(job) && proc_scan->found_uid >= 0)
        job_infer_owner(job, proc_scan->found_uid, 0);
    if (proc_scan->want_threads)
        take_threads(job, proc_scan, now_ns - job->opened_ns + 2 * FIRST_GAP_NS);
    /* BPF has no shell's arguments, and only the start of a long command line. */
    else if (job_is_located(job) && proc_scan->facts.program.language)
        programs_add(&job->tasks.programs, &proc_scan->facts.program, 0);
    take_environment(job, proc_scan);
    job_read_cgroups(job, &scan->online);
    take_affinity(job, proc_scan);
    if (job_is_located(job))
        placement_note_affinity(job->run, &proc_scan->affinity_load);
    take_memory(job->run, proc_scan);
}

static void finish_scan(struct work *work)
{
    AUTO_FREE struct scan *scan = (struct scan *)work;
    const struct scanner *scanner = scan->scanner;
    struct job *job = job_table_by_key(scanner->table, scan->key);
    if (job && job->scan.under_way)
        take_scan(job, scan);
    scanner->on_scanned(scanner->context, scan->key, scan->proc_scan.uid, scan->proc_scan.user);
    proc_scan_release(&scan->proc_scan);
}

static struct scan *scan_new(struct scanner *scanner, const struct run *run)
{
    const struct sampler *sampler = scanner->table->sampler;
    struct scan *scan = xcalloc(1, sizeof(*scan));
    *scan = (struct scan){.work = {run_scan, finish_scan},
                          .scanner = scanner,
                          .proc_fd = sampler->host->proc_fd,
                          .key = run->key,
                          .online = sampler->topology->online,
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

static void start_scan(struct scanner *scanner, struct job *job, int64_t now_ns)
{
    const struct job_table *table = scanner->table;
    const struct sampler *sampler = table->sampler;
    struct scan *scan = scan_new(scanner, job->run);
    struct proc_scan *proc_scan = &scan->proc_scan;
    scan->located = job_is_located(job);
    scan->looked_ns = now_ns - (now_ns - MAX(job->scan.looked_ns, job->opened_ns)) / 2;
    proc_scan->want_threads = scan->located ? !job_is_exact(job, sampler) : !sampler->exact;
    proc_scan->want_memory =
        now_ns - job->start_ns > MEMORY_AFTER_NS &&
        now_ns - job->scan.numa_ns > MIN(now_ns - job->start_ns, 1200 * NS_PER_S) / 2;
    if (proc_scan->want_memory)
        job->scan.numa_ns = now_ns;
    proc_scan->want_variables = job_facts_want_environment(job);
    proc_scan->only_owner = !scan->located && !proc_scan->want_threads;
    if (job->n_cgroups)
        proc_scan->cgroup = xstrdup(job->cgroups[0].path);
    else if (scan->located)
        proc_scan->root = (struct process_id){job->pid, job->pid_start};
    else if (sampler->exact)
        add_known_pids(job->run, &proc_scan->pids);
    else if (job_is_system(job) && (job->bound || job == job_table_sole(table)))
        proc_scan->cpus = job->cpus;
    job->scan.due_ns = 0;
    job->scan.under_way = true;
    worker_submit(scanner->worker, &scan->work);
}

static void run_memory_scan(struct work *work)
{
    struct memory_work *memory = (struct memory_work *)work;
    int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    memory_scan_run(&memory->scan, memory->scanner->helper, memory->proc_fd);
    memory->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns + memory->scan.helper_ns;
    memory->stale = !memory->scan.cgroup && !process_exists(memory->proc_fd, memory->scan.root);
}

static void finish_memory_scan(struct work *work)
{
    AUTO_FREE struct memory_work *memory = (struct memory_work *)work;
    const struct scanner *scanner = memory->scanner;
    const struct sampler *sampler = scanner->table->sampler;
    struct job *job = job_table_by_key(scanner->table, memory->key);
    if (job && job->scan.memory_under_way) {
        struct job_scan *scan = &job->scan;
        int64_t now_ns = sampler->host->monotonic_ns(sampler->host);
        bool exact = job_is_exact(job, sampler);
        scan->memory_under_way = false;
        scan->memory_paid_ns = MAX(scan->memory_paid_ns, now_ns) +
                               memory->cost_ns * MEMORY_REST * (int64_t)scanner->table->count;
        plan_memory_scan(scan, now_ns);
        scan->memory_gap_ns = MIN(scan->memory_gap_ns * 5 / 4,
                                  exact ? LONGEST_MEMORY_GAP_NS : LONGEST_MEMORY_SAMPLING_GAP_NS);
        if (!memory->stale)
            job_memory_take_scan(job, &memory->scan, exact);
        if (!memory->stale && !exact)
            job_io_take_scan(job, &memory->scan);
    }
    scanner->on_scanned(scanner->context, memory->key, -1, NULL);
    memory_scan_release(&memory->scan);
}

static void start_memory_scan(struct scanner *scanner, struct job *job, int64_t now_ns)
{
    if (!job_is_open(job) || !job_is_located(job) || !job->scan.memory_due_ns ||
        job->scan.memory_due_ns > now_ns)
        return;
    struct memory_work *memory = xcalloc(1, sizeof(*memory));
    *memory = (struct memory_work){{run_memory_scan, finish_memory_scan},
                                   scanner,
                                   scanner->table->sampler->host->proc_fd,
                                   job->run->key};
    job_memory_plan_scan(job, &memory->scan);
    memory->scan.traced = job_is_exact(job, scanner->table->sampler);
    memory_level_begin_scan(&job->memory.level);
    job->scan.memory_due_ns = 0;
    job->scan.memory_under_way = true;
    worker_submit(scanner->worker, &memory->work);
}

static bool is_due(const struct job *job, int64_t now_ns)
{
    return job_is_open(job) && job->scan.due_ns && job->scan.due_ns <= now_ns;
}

bool scanner_wants_sample(const struct scanner *scanner, int64_t now_ns)
{
    const struct job_table *table = scanner->table;
    for (size_t i = 0; i < table->count; i++) {
        const struct job *job = table->jobs[i];
        if (is_due(job, now_ns) && job->n_cgroups && !job_is_exact(job, table->sampler) &&
            now_ns - job->opened_ns < 2 * NS_PER_S)
            return true;
    }
    return false;
}

void scanner_start_due(struct scanner *scanner, int64_t now_ns)
{
    struct job_table *table = scanner->table;
    bool drained = false;
    for (size_t i = 0; i < table->count; i++) {
        start_memory_scan(scanner, table->jobs[i], now_ns);
        if (!is_due(table->jobs[i], now_ns))
            continue;
        if (!job_is_located(table->jobs[i]) && !drained) {
            threads_drain(table);
            drained = true;
        }
        start_scan(scanner, table->jobs[i], now_ns);
    }
}

void scanner_name_owner(struct scanner *scanner, const struct run *run)
{
    worker_submit(scanner->worker, &scan_new(scanner, run)->work);
}

struct scanner *scanner_new(struct job_table *table, struct mailbox *mailbox, struct helper *helper,
                            scan_listener *on_scanned, void *context)
{
    struct scanner *scanner = xcalloc(1, sizeof(*scanner));
    *scanner = (struct scanner){table, worker_new(mailbox), helper, on_scanned, context};
    return scanner;
}

struct worker *scanner_worker(const struct scanner *scanner)
{
    return scanner->worker;
}

bool scanner_idle(const struct scanner *scanner)
{
    return worker_idle(scanner->worker);
}

void scanner_free(struct scanner *scanner)
{
    worker_free(scanner->worker);
    proc_scan_release(&scanner->shared);
    free(scanner);
}
