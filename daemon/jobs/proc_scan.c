#include "daemon/jobs/proc_scan.h"

#include "daemon/users.h"
#include "lib/accounting/thread_stats.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* The share of the busiest one's time from which a thread or process counts as working. */
#define WORKING_SHARE 0.1

/* How many processes are asked for the scheduler's variables. Its own helpers have none. */
#define VARIABLE_TRIES 4

struct process {
    int pid, threads;
    int64_t uid;
    double cpu_ns;
};

struct visit {
    struct proc_scan *proc_scan;
    struct helper *helper;
    int proc_fd;
    bool by_cpu;
    struct process *processes;
    size_t n_processes;
};

static bool read_thread(const struct visit *visit, int pid, int tid, struct scanned_thread *thread)
{
    struct task_stat stat = {0};
    *thread = (struct scanned_thread){.pid = pid, .tid = tid, .wait_ns = NAN};
    bool timed = task_read_times(visit->proc_fd, pid, tid, &thread->cpu_ns, &thread->wait_ns) == 0;
    if (timed && !visit->proc_scan->want_threads)
        return true;
    if (task_read_stat(visit->proc_fd, pid, tid, &stat) < 0 || stat.kernel ||
        (visit->by_cpu && !cpus_has(&visit->proc_scan->cpus, stat.cpu)))
        return false;
    thread->cpu = stat.cpu;
    thread->cpu_ns = timed ? thread->cpu_ns : stat.own_ns;
    thread->seen_ns = clock_ns(CLOCK_MONOTONIC);
    thread->age_ns = process_age_ns(stat.start_ticks);
    memcpy(thread->name, stat.name, sizeof(thread->name));
    return true;
}

static void visit_process(struct visit *visit, int pid)
{
    struct proc_scan *proc_scan = visit->proc_scan;
    struct process_status status;
    struct process_private facts = {0};
    AUTO_PIDS struct pids tids = {0};
    if (process_read_status(visit->proc_fd, pid, &status) < 0 || !status.has_memory)
        return;
    /* Its pid may have gone to another user's process since it ran on the job's CPUs. */
    if (proc_scan->only_owner && status.uid != proc_scan->uid)
        return;
    struct process process = {pid, 0, status.uid, 0};
    process_add_threads(visit->proc_fd, pid, &tids);
    for (size_t i = 0; i < tids.count && proc_scan->n_threads < PID_LIST_LIMIT; i++) {
        struct scanned_thread thread;
        if (!read_thread(visit, pid, tids.ids[i], &thread))
            continue;
        if (proc_scan->want_threads && !process.threads) {
            helper_read_process(visit->helper, pid, PRIVATE_EXE, &facts);
            *APPEND(proc_scan->programs, proc_scan->n_programs) = facts.program;
        }
        thread.program = proc_scan->n_programs - 1;
        thread.uid = status.uid;
        *APPEND(proc_scan->threads, proc_scan->n_threads) = thread;
        process.threads++;
        process.cpu_ns += thread.cpu_ns;
    }
    if (!process.threads)
        return;
    *APPEND(visit->processes, visit->n_processes) = process;
    if (proc_scan->found_uid <= 0)
        proc_scan->found_uid = status.uid;
}

static void read_affinity(struct proc_scan *proc_scan, const struct cpus *online)
{
    double most_ns = 0;
    for (size_t i = 0; i < proc_scan->n_threads; i++)
        most_ns = MAX(most_ns, proc_scan->threads[i].cpu_ns);
    proc_scan->pinned = proc_scan->n_threads > 0;
    for (size_t i = 0; i < proc_scan->n_threads; i++) {
        struct cpus allowed;
        if (proc_scan->threads[i].cpu_ns < WORKING_SHARE * most_ns ||
            !task_affinity(proc_scan->threads[i].tid, &allowed))
            continue;
        cpus_unite(&proc_scan->affinity, &allowed);
        placement_add_affinity(&proc_scan->affinity_load, &allowed,
                               ratio(proc_scan->threads[i].cpu_ns, most_ns));
        proc_scan->pinned &= !cpus_within(online, &allowed);
    }
    cpus_intersect(&proc_scan->affinity, online);
}

static void read_working(struct visit *visit)
{
    struct proc_scan *proc_scan = visit->proc_scan;
    const struct process *busiest = NULL, *end = visit->processes + visit->n_processes;
    for (const struct process *each = visit->processes; each < end; each++) {
        /* A scheduler's helper may have done more than a job that has only just begun. */
        bool helper = each->uid == 0 && proc_scan->found_uid > 0;
        if (!helper && (!busiest || each->cpu_ns > busiest->cpu_ns))
            busiest = each;
    }
    if (!busiest)
        return;
    proc_scan->busiest_ns = busiest->cpu_ns;
    helper_read_process(visit->helper, busiest->pid, PRIVATE_EXE | PRIVATE_ENVIRONMENT,
                        &proc_scan->facts);
    for (const struct process *each = visit->processes; each < end; each++) {
        struct process_private facts;
        if (each->cpu_ns < WORKING_SHARE * busiest->cpu_ns)
            continue;
        if (!proc_scan->want_memory)
            continue;
        helper_read_process(visit->helper, each->pid, PRIVATE_MEMORY, &facts);
        for (int node = 0; node < NUMA_LIMIT; node++)
            proc_scan->facts.numa_bytes[node] += facts.numa_bytes[node];
    }
}

static int compare_ages(const void *left, const void *right)
{
    const struct process_id *a = left, *b = right;
    if (a->start_ticks != b->start_ticks)
        return a->start_ticks < b->start_ticks ? -1 : 1;
    return a->pid - b->pid;
}

/* The oldest process is the batch script, or else a task, and is nearest to the scheduler. */
static void read_variables(const struct visit *visit)
{
    AUTO_FREE struct process_id *ids = NULL;
    size_t count = 0;
    for (size_t i = 0; i < visit->n_processes; i++) {
        const struct process *each = &visit->processes[i];
        struct task_stat stat;
        if ((each->uid > 0 || visit->proc_scan->found_uid == 0) &&
            task_read_stat(visit->proc_fd, each->pid, 0, &stat) == 0 &&
            !program_is_scheduler(stat.name))
            *APPEND(ids, count) = (struct process_id){each->pid, stat.start_ticks};
    }
    if (count)
        qsort(ids, count, sizeof(*ids), compare_ages);
    struct buf *variables = &visit->proc_scan->variables;
    for (size_t i = 0; i < MIN(count, VARIABLE_TRIES) && !variables->length; i++) {
        struct process_private facts;
        helper_read_process(visit->helper, ids[i].pid, PRIVATE_ENVIRONMENT, &facts);
        buf_add(variables, facts.job_variables, MIN(facts.job_variables_size, JOB_VARIABLES_BYTES));
    }
}

static int compare_tids(const void *a, const void *b)
{
    return ((const struct scanned_thread *)a)->tid - ((const struct scanned_thread *)b)->tid;
}

static void name_user(struct proc_scan *proc_scan)
{
    if (!proc_scan->want_user)
        return;
    proc_scan->uid = proc_scan->uid < 0 ? proc_scan->found_uid : proc_scan->uid;
    proc_scan->user = user_name(proc_scan->uid);
}

void proc_scan_run(struct proc_scan *proc_scan, struct helper *helper, int proc_fd,
                   const struct cpus *online)
{
    struct visit visit = {proc_scan, helper, proc_fd};
    proc_scan->found_uid = -1;
    if (proc_scan->cgroup)
        cgroup_add_pids(proc_scan->cgroup, &proc_scan->pids);
    else if (proc_scan->root.pid && process_exists(proc_fd, proc_scan->root))
        process_add_tree(proc_fd, proc_scan->root.pid, &proc_scan->pids);
    else if ((visit.by_cpu = cpus_count(&proc_scan->cpus) > 0))
        process_add_all(proc_fd, &proc_scan->pids);

    for (size_t i = 0; i < proc_scan->pids.count; i++)
        visit_process(&visit, proc_scan->pids.ids[i]);
    if (proc_scan->n_threads)
        qsort(proc_scan->threads, proc_scan->n_threads, sizeof(*proc_scan->threads), compare_tids);
    read_affinity(proc_scan, online);
    read_working(&visit);
    if (proc_scan->want_variables)
        read_variables(&visit);
    free(visit.processes);
    /* Had the pid gone to another process meanwhile, all this would be of that one. */
    proc_scan->stale = proc_scan->root.pid && !process_exists(proc_fd, proc_scan->root);
    name_user(proc_scan);
}

void proc_scan_repeat(struct proc_scan *proc_scan, const struct proc_scan *earlier)
{
    proc_scan->cpus = earlier->cpus;
    proc_scan->found_uid = earlier->found_uid;
    proc_scan->threads = xmemdup(earlier->threads, earlier->n_threads, sizeof(*earlier->threads));
    proc_scan->n_threads = earlier->n_threads;
    proc_scan->programs =
        xmemdup(earlier->programs, earlier->n_programs, sizeof(*earlier->programs));
    proc_scan->n_programs = earlier->n_programs;
    proc_scan->facts = earlier->facts;
    name_user(proc_scan);
}

void proc_scan_release(struct proc_scan *proc_scan)
{
    pids_release(&proc_scan->pids);
    free(proc_scan->cgroup);
    free(proc_scan->user);
    buf_release(&proc_scan->variables);
    free(proc_scan->threads);
    free(proc_scan->programs);
}
