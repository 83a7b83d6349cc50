#include "daemon/jobs/memory_scan.h"

#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* A walk is not worth its cost where it could raise the peak by less than this factor. */
#define WORTH_A_WALK 1.01
/* Nor, below the peak, where the figure can have changed by less than this share. */
#define NOTABLE_CHANGE 0.03

static int compare_pids(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

const struct process_memory *memory_scan_find(const struct memory_scan *scan, int pid)
{
    return scan->n_processes ? bsearch(&pid, scan->processes, scan->n_processes,
                                       sizeof(*scan->processes), compare_pids)
                             : NULL;
}

static void list_processes(struct memory_scan *scan, int proc_fd)
{
    AUTO_PIDS struct pids pids = {0};
    if (scan->cgroup)
        cgroup_add_pids(scan->cgroup, &pids);
    else if (process_exists(proc_fd, scan->root))
        process_add_tree(proc_fd, scan->root.pid, &pids);
    if (pids.count)
        qsort(pids.ids, pids.count, sizeof(*pids.ids), compare_pids);
    struct process_memory process;
    for (size_t i = 0; i < pids.count; i++)
        if ((!i || pids.ids[i] != pids.ids[i - 1]) &&
            process_read_memory(proc_fd, pids.ids[i], &process))
            *APPEND(scan->processes, scan->n_processes) = process;
}

static bool read_if_entrant(const struct memory_scan *scan, int proc_fd,
                            const struct process_memory *process, struct task_stat *stat)
{
    return scan->cgroup && !scan->charged && !memory_scan_find(scan, process->parent) &&
           task_read_stat(proc_fd, process->pid, 0, stat) == 0;
}

static void list_entrants(struct memory_scan *scan, int proc_fd)
{
    struct task_stat stat;
    for (size_t i = 0; i < scan->n_processes; i++)
        if (read_if_entrant(scan, proc_fd, &scan->processes[i], &stat) && !stat.forked)
            *APPEND(scan->entrants, scan->n_entrants) =
                (struct entrant){scan->processes[i].pid,
                                 clock_ns(CLOCK_MONOTONIC) - process_age_ns(stat.start_ticks)};
}

/* The process outside the job from which this one was forked, if it has not run a program since
 * and so still shares its pages; or 0. */
static int find_launcher(const struct memory_scan *scan, int proc_fd,
                         const struct process_memory *process)
{
    struct task_stat stat;
    return read_if_entrant(scan, proc_fd, process, &stat) && stat.forked ? process->parent : 0;
}

struct totals {
    double anon, private_anon, shmem, private_hugetlb, shared_hugetlb;
    double largest; /* of the processes whose page tables could not be read */
};

static struct process_share read_share(struct memory_scan *scan, struct helper *helper, int pid,
                                       bool *borrowed)
{
    struct process_private facts;
    helper_read_process(helper, pid, PRIVATE_SHARE, &facts);
    scan->helper_ns += facts.cost_ns;
    *borrowed = facts.borrows_memory;
    return facts.share;
}

/* With the launcher's share added, each of its pages has been counted once, and can be taken off.
 */
static void leave_out_launcher(struct memory_scan *scan, struct helper *helper, int proc_fd,
                               int pid, struct totals *totals)
{
    struct process_memory launcher;
    bool borrowed, found = process_read_memory(proc_fd, pid, &launcher);
    struct process_share share = read_share(scan, helper, pid, &borrowed);
    totals->anon += found ? fmin(share.anon - launcher.anon, 0) : 0;
}

static struct totals add_shares(struct memory_scan *scan, struct helper *helper, int proc_fd)
{
    struct totals totals = {0};
    int last_launcher = 0;
    for (size_t i = 0; i < scan->n_processes; i++) {
        const struct process_memory *process = &scan->processes[i];
        if (scan->charged && !process->hugetlb)
            continue;
        int launcher = find_launcher(scan, proc_fd, process);
        bool borrowed;
        struct process_share share = read_share(scan, helper, process->pid, &borrowed);
        if (borrowed)
            continue;
        struct process_memory still;
        if (!share.known && !launcher && process_read_memory(proc_fd, process->pid, &still))
            totals.largest = fmax(totals.largest, still.anon + still.shmem);
        totals.anon += share.anon;
        totals.private_anon += share.private_anon;
        totals.shmem += share.shmem;
        totals.private_hugetlb += share.private_hugetlb;
        totals.shared_hugetlb = fmax(totals.shared_hugetlb, share.shared_hugetlb);
        if (launcher && launcher != last_launcher)
            leave_out_launcher(scan, helper, proc_fd, last_launcher = launcher, &totals);
    }
    return totals;
}

/* Processes are walked one after another. A page that one of them let go, or a shared one that it
 * mapped, in the meantime may have been counted twice, so as much is taken off, and returned. */
static double allow_for_changes(const struct memory_scan *scan, int proc_fd, struct totals *totals)
{
    double changed = 0;
    for (size_t i = 0; i < scan->n_processes; i++) {
        const struct process_memory *before = &scan->processes[i];
        struct process_memory after = {0};
        process_read_memory(proc_fd, before->pid, &after);
        double freed = fmax(before->anon - after.anon, 0);
        double shmem = fabs(before->shmem - after.shmem);
        double hugetlb = fabs(before->hugetlb - after.hugetlb);
        totals->anon -= freed;
        totals->private_anon -= freed;
        totals->shmem -= shmem;
        totals->private_hugetlb -= hugetlb;
        changed += freed + shmem + hugetlb;
    }
    return changed;
}

/* A process that has gone by the end may be in its parent's figures as well, and is left out. */
static void read_io(struct memory_scan *scan, struct helper *helper, int proc_fd)
{
    AUTO_FREE struct process_private *facts = xcalloc(1, sizeof(*facts));
    AUTO_FREE struct io_bytes *bytes = xcalloc(scan->n_processes, sizeof(*bytes));
    for (size_t i = 0; i < scan->n_processes; i++) {
        helper_read_process(helper, scan->processes[i].pid, PRIVATE_IO, facts);
        scan->helper_ns += facts->cost_ns;
        bytes[i] = facts->io;
    }
    struct task_stat stat;
    for (size_t i = 0; i < scan->n_processes; i++) {
        int pid = scan->processes[i].pid;
        if (!isnan(bytes[i].read + bytes[i].written) && task_read_stat(proc_fd, pid, 0, &stat) == 0)
            *APPEND(scan->io, scan->n_io) = (struct process_io){
                pid, stat.parent, stat.start_ticks,
                clock_ns(CLOCK_MONOTONIC) - process_age_ns(stat.start_ticks), bytes[i]};
    }
}

void memory_scan_run(struct memory_scan *scan, struct helper *helper, int proc_fd)
{
    scan->charged = scan->memory_cgroup && cgroup_read_memory(scan->memory_cgroup, &scan->charge);
    scan->time_ns = clock_ns(CLOCK_MONOTONIC);
    list_processes(scan, proc_fd);
    list_entrants(scan, proc_fd);
    if (helper && !scan->traced)
        read_io(scan, helper, proc_fd);
    double mapped = 0, shmem = 0, hugetlb = 0;
    for (size_t i = 0; i < scan->n_processes; i++) {
        mapped += scan->processes[i].anon + scan->processes[i].shmem;
        shmem += scan->processes[i].shmem;
        hugetlb += scan->processes[i].hugetlb;
    }
    scan->most_bytes = scan->bytes = scan->charged ? scan->charge.needed : NAN;
    if (scan->charged ? !hugetlb : !scan->n_processes)
        return;
    double most = scan->most_bytes = (scan->charged ? scan->bytes : mapped) + hugetlb;
    scan->hidden_bytes = (scan->charged ? 0 : scan->traced ? shmem : mapped) + hugetlb;
    bool steady = fabs(scan->hidden_bytes - scan->walked_bytes) <= NOTABLE_CHANGE * most;
    scan->skipped_walk = !helper || (steady && most <= WORTH_A_WALK * scan->known_bytes);
    if (scan->skipped_walk)
        return;

    struct totals totals = add_shares(scan, helper, proc_fd);
    /* A walk that erred low must not stand in for later ones. */
    if (allow_for_changes(scan, proc_fd, &totals) > (WORTH_A_WALK - 1) * most)
        scan->hidden_bytes = NAN;
    if (!scan->charged)
        scan->bytes = fmax(fmax(fmax(totals.anon, totals.private_anon), 0) + fmax(totals.shmem, 0),
                           totals.largest);
    scan->bytes += fmax(totals.private_hugetlb + totals.shared_hugetlb, 0);
    scan->most_bytes = scan->bytes;
}

void memory_scan_release(struct memory_scan *scan)
{
    free(scan->cgroup);
    free(scan->memory_cgroup);
    free(scan->processes);
    free(scan->entrants);
    free(scan->io);
}
