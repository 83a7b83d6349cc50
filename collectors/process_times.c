#include "collectors/process_times.h"

#include "collectors/tasks.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* /proc rounds the user and the system time of waited-for children down to 10 ms each. */
#define ROUNDING_NS (20.0 * NS_PER_MS)
/* A launcher forks a task shortly before it moves it into the job. */
#define LAUNCH_NS (100 * NS_PER_MS)
#define DEPTH_LIMIT 256

struct process_time {
    int pid, parent;
    uint64_t start_ticks;
    double own_ns, children_ns;
};

static int compare_pids(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static const struct process_time *find_pid(const struct process_times *times, int pid)
{
    return times->count ? bsearch(&pid, times->processes, times->count, sizeof(*times->processes),
                                  compare_pids)
                        : NULL;
}

static const struct process_time *find(const struct process_times *times,
                                       const struct process_time *process)
{
    const struct process_time *found = find_pid(times, process->pid);
    return found && found->start_ticks == process->start_ticks ? found : NULL;
}

static void add_process(struct process_times *times, int pid, const struct task_stat *stat)
{
    *APPEND(times->processes, times->count) =
        (struct process_time){pid, stat->parent, stat->start_ticks, 0, stat->children_ns};
    times->leaves_gaps |= stat->ignores_children;
}

static void sort(struct process_times *times)
{
    if (times->count)
        qsort(times->processes, times->count, sizeof(*times->processes), compare_pids);
}

/* A cgroup stops listing a process when it exits, which is before its parent gets its time. */
static void add_unlisted(struct process_times *now, const struct process_times *before, int proc_fd,
                         bool keep)
{
    size_t listed = now->count;
    for (size_t i = 0; i < before->count; i++) {
        const struct process_time *known = &before->processes[i];
        struct task_stat stat;
        if (!find_pid(&(struct process_times){now->processes, listed}, known->pid) &&
            task_read_stat(proc_fd, known->pid, 0, &stat) == 0 &&
            stat.start_ticks == known->start_ticks && (keep || stat.exiting))
            add_process(now, known->pid, &stat);
    }
}

/* The clocks come after all the stat files, so a process whose clock can be read is not yet in its
 * parent's time as well. */
static void read_clocks(struct process_times *times)
{
    size_t kept = 0;
    for (size_t i = 0; i < times->count; i++) {
        struct process_time process = times->processes[i];
        clockid_t clock;
        struct timespec used;
        if ((kept && times->processes[kept - 1].pid == process.pid) ||
            clock_getcpuclockid(process.pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
            continue;
        process.own_ns = (double)used.tv_sec * NS_PER_S + (double)used.tv_nsec;
        times->processes[kept++] = process;
    }
    times->count = kept;
}

static struct process_times read_times(const struct process_times *before, int proc_fd,
                                       const struct pids *pids, bool keep)
{
    struct process_times now = {.read_ns = clock_ns(CLOCK_MONOTONIC)};
    struct task_stat stat;
    for (size_t i = 0; i < pids->count; i++)
        if (task_read_stat(proc_fd, pids->ids[i], 0, &stat) == 0)
            add_process(&now, pids->ids[i], &stat);
    sort(&now);
    add_unlisted(&now, before, proc_fd, keep);
    sort(&now);
    read_clocks(&now);
    return now;
}

static bool has_heir(const struct process_times *before, const struct process_times *now,
                     const struct process_time *process)
{
    for (int depth = 0; depth < DEPTH_LIMIT && (process = find_pid(before, process->parent));
         depth++)
        if (find(now, process))
            return true;
    return false;
}

double process_times_advance(struct process_times *times, int proc_fd, const struct pids *pids,
                             bool keep)
{
    struct process_times now = read_times(times, proc_fd, pids, keep);
    bool whole = times->read_ns && now.count;
    double own_ns = 0, children_ns = 0;
    for (size_t i = 0; i < now.count; i++) {
        const struct process_time *process = &now.processes[i], *then = find(times, process);
        if (!then &&
            process_age_ns(process->start_ticks) > now.read_ns - times->read_ns + LAUNCH_NS) {
            whole &= process->own_ns + process->children_ns < ROUNDING_NS;
            continue;
        }
        own_ns += process->own_ns - (then ? then->own_ns : 0);
        children_ns += process->children_ns - (then ? then->children_ns : 0);
    }

    /* A parent has a child's time by the read after the one that missed the child, or never. */
    now.ended_ns = times->ended_ns;
    if (now.ended_ns - children_ns > ROUNDING_NS * (double)now.count) {
        now.ended_ns = 0;
        whole = false;
    }
    for (size_t i = 0; i < times->count; i++) {
        const struct process_time *process = &times->processes[i];
        if (find(&now, process))
            continue;
        if (has_heir(times, &now, process))
            now.ended_ns += process->own_ns + process->children_ns;
        else
            whole = false;
    }
    double counted_ns = fmin(now.ended_ns, children_ns);
    now.ended_ns -= counted_ns;
    process_times_release(times);
    *times = now;
    return whole ? fmax(own_ns + children_ns - counted_ns, 0) : NAN;
}

void process_times_release(struct process_times *times)
{
    free(times->processes);
    *times = (struct process_times){0};
}
