#include "daemon/jobs/proc_scan.h"

#include "daemon/users.h"
#include "lib/util/alloc.h"

/* The share of the busiest one's time from which a thread or process counts as working. */
#define WORKING_SHARE 0.1

struct process {
    int pid, threads;
    int64_t uid;
    double cpu_ns;
};

struct visit {
    struct census *census;
    struct helper *helper;
    int proc_fd;
    bool by_cpu;
    struct process *processes;
    size_t n_processes;
};

static bool read_thread(const struct visit *visit, int pid, int tid, struct census_thread *thread)
{
    struct task_stat stat = {0};
    *thread = (struct census_thread){.pid = pid, .tid = tid, .wait_ns = NAN};
    bool timed = task_read_times(visit->proc_fd, pid, tid, &thread->cpu_ns, &thread->wait_ns) == 0;
    if (timed && !visit->census->want_threads)
        return true;
    if (task_read_stat(visit->proc_fd, pid, tid, &stat) < 0 || stat.kernel ||
        (visit->by_cpu && !cpus_has(&visit->census->cpus, stat.cpu)))
        return false;
    thread->cpu = stat.cpu;
    thread->cpu_ns = timed ? thread->cpu_ns : stat.own_ns;
    thread->age_ns = process_age_ns(stat.start_ticks);
    memcpy(thread->name, stat.name, sizeof(thread->name));
    return true;
}

static void visit_process(struct visit *visit, int pid)
{
    struct census *census = visit->census;
    struct process_status status;
    struct process_private facts = {0};
    AUTO_PIDS struct pids tids = {0};
    if (process_read_status(visit->proc_fd, pid, &status) < 0 || isnan(status.peak_bytes))
        return;
    struct process process = {pid, 0, status.uid, 0};
    process_add_threads(visit->proc_fd, pid, &tids);
    for (size_t i = 0; i < tids.count && census->n_threads < PID_LIST_LIMIT; i++) {
        struct census_thread thread;
        if (!read_thread(visit, pid, tids.ids[i], &thread))
            continue;
        if (census->want_threads && !process.threads)
            helper_read_process(visit->helper, pid, PRIVATE_EXE, &facts);
        memcpy(thread.exe, facts.exe, sizeof(thread.exe));
        thread.uid = status.uid;
        *APPEND(census->threads, census->n_threads) = thread;
        process.threads++;
        process.cpu_ns += thread.cpu_ns;
    }
    if (!process.threads)
        return;
    *APPEND(visit->processes, visit->n_processes) = process;
    /* `coretally run` only waits, but may be larger than its command. */
    struct task_stat root;
    if (pid != census->root || task_read_stat(visit->proc_fd, pid, 0, &root) < 0 ||
        !streq(root.name, "coretally"))
        census->peak_bytes = add_measured(census->peak_bytes, status.peak_bytes);
    if (census->found_uid <= 0)
        census->found_uid = status.uid;
}

static void read_affinity(struct census *census, const struct cpus *online)
{
    double most_ns = 0;
    for (size_t i = 0; i < census->n_threads; i++)
        most_ns = MAX(most_ns, census->threads[i].cpu_ns);
    census->pinned = census->n_threads > 0;
    for (size_t i = 0; i < census->n_threads; i++) {
        struct cpus allowed;
        if (census->threads[i].cpu_ns < WORKING_SHARE * most_ns ||
            !task_affinity(census->threads[i].tid, &allowed))
            continue;
        cpus_unite(&census->affinity, &allowed);
        census->pinned &= !cpus_within(online, &allowed);
    }
    cpus_intersect(&census->affinity, online);
}

static void read_working(struct visit *visit)
{
    struct census *census = visit->census;
    const struct process *busiest = NULL, *end = visit->processes + visit->n_processes;
    for (const struct process *each = visit->processes; each < end; each++) {
        /* A scheduler's helper may have done more than a job that has only just begun. */
        bool helper = each->uid == 0 && census->found_uid > 0;
        if (!helper && (!busiest || each->cpu_ns > busiest->cpu_ns))
            busiest = each;
    }
    if (!busiest)
        return;
    census->busiest_ns = busiest->cpu_ns;
    helper_read_process(visit->helper, busiest->pid, PRIVATE_ENVIRONMENT, &census->facts);
    for (const struct process *each = visit->processes; each < end; each++) {
        struct process_private facts;
        if (each->cpu_ns < WORKING_SHARE * busiest->cpu_ns)
            continue;
        census->busy_processes++;
        census->most_threads = MAX(census->most_threads, each->threads);
        if (!census->want_memory)
            continue;
        helper_read_process(visit->helper, each->pid, PRIVATE_MEMORY, &facts);
        for (int node = 0; node < NUMA_LIMIT; node++)
            census->facts.numa_bytes[node] += facts.numa_bytes[node];
    }
}

static int compare_tids(const void *a, const void *b)
{
    return ((const struct census_thread *)a)->tid - ((const struct census_thread *)b)->tid;
}

void census_take(struct census *census, struct helper *helper, int proc_fd,
                 const struct cpus *online)
{
    struct visit visit = {census, helper, proc_fd};
    census->found_uid = -1;
    census->peak_bytes = NAN;
    if (census->cgroup)
        cgroup_add_pids(census->cgroup, &census->pids);
    else if (census->root)
        process_add_tree(proc_fd, census->root, &census->pids);
    else if ((visit.by_cpu = cpus_count(&census->cpus) > 0))
        process_add_all(proc_fd, &census->pids);

    for (size_t i = 0; i < census->pids.count; i++)
        visit_process(&visit, census->pids.ids[i]);
    if (census->n_threads)
        qsort(census->threads, census->n_threads, sizeof(*census->threads), compare_tids);
    read_affinity(census, online);
    read_working(&visit);
    free(visit.processes);
    if (census->want_user) {
        census->uid = census->uid < 0 ? census->found_uid : census->uid;
        census->user = user_name(census->uid);
    }
}

void census_release(struct census *census)
{
    pids_release(&census->pids);
    free(census->cgroup);
    free(census->user);
    free(census->threads);
}
