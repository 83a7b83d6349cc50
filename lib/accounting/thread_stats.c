#include "lib/accounting/thread_stats.h"

#include "lib/util/alloc.h"

/* Helper threads and launchers stay far below this share of the busiest. */
#define BUSY_SHARE 0.2
/* Merely starting takes a process a few milliseconds; that makes it no rank beside the busiest. */
#define LEAST_RANK_S 0.01

static int compare_rows(const void *left, const void *right)
{
    const struct run_thread *a = left, *b = right;
    return a->pid != b->pid   ? a->pid - b->pid
           : a->tid != b->tid ? a->tid - b->tid
                              : a->cpu - b->cpu;
}

static int compare_descending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a < b) - (a > b);
}

static void coalesce(struct run *run)
{
    struct run_thread *rows = run->thread_times;
    size_t kept = 0;
    if (run->n_thread_times)
        qsort(rows, run->n_thread_times, sizeof(*rows), compare_rows);
    for (size_t i = 0; i < run->n_thread_times; i++) {
        if (!kept || compare_rows(&rows[kept - 1], &rows[i]) != 0) {
            rows[kept++] = rows[i];
            continue;
        }
        /* A thread goes by the name under which it did the most. */
        struct run_thread *sum = &rows[kept - 1];
        if (rows[i].cpu_s > sum->cpu_s)
            memcpy(sum->name, rows[i].name, sizeof(sum->name));
        sum->cpu_s += rows[i].cpu_s;
        sum->wait_s = add_measured(sum->wait_s, rows[i].wait_s);
    }
    run->n_thread_times = kept;
}

/* The time of the thread, or whole process, whose rows start at *at; moves past them. */
static double next_total(const struct run *run, size_t *at, bool process)
{
    const struct run_thread *first = &run->thread_times[*at];
    double cpu_s = 0;
    for (; *at < run->n_thread_times; ++*at) {
        const struct run_thread *row = &run->thread_times[*at];
        if (row->pid != first->pid || (!process && row->tid != first->tid))
            break;
        cpu_s += row->cpu_s;
    }
    return cpu_s;
}

static void fold_all_but(struct run *run, size_t keep, double least_s)
{
    for (size_t at = 0; at < run->n_thread_times;) {
        size_t first = at;
        if (next_total(run, &at, false) >= least_s && keep) {
            keep--;
            continue;
        }
        for (struct run_thread *row = &run->thread_times[first]; first++ < at; row++)
            *row = (struct run_thread){0, 0, row->cpu, "(others)", row->cpu_s, row->wait_s};
    }
}

void thread_stats_merge(struct run *run)
{
    for (;;) {
        coalesce(run);
        AUTO_FREE double *totals = NULL;
        size_t count = 0;
        for (size_t at = 0; at < run->n_thread_times;) {
            double cpu_s = next_total(run, &at, false);
            *APPEND(totals, count) = cpu_s;
        }
        if (count < 4 || (count <= THREAD_LIMIT && run->n_thread_times <= THREAD_ROW_LIMIT))
            return;
        size_t keep = MIN(count, THREAD_LIMIT) * 3 / 4;
        qsort(totals, count, sizeof(double), compare_descending);
        /* Ties at the edge must not push out a thread that is above it. */
        bool tied = totals[keep - 1] == totals[keep];
        fold_all_but(run, keep, tied ? nextafter(totals[keep], INFINITY) : totals[keep - 1]);
    }
}

/* Counts the busy threads or processes in rows `first` to `end`, and finds the busiest. */
static int count_busy(const struct run *run, size_t first, size_t end, bool process, size_t *top)
{
    double most_s = 0;
    int count = 0;
    for (size_t at = first; at < end;) {
        size_t start = at;
        double cpu_s = next_total(run, &at, process);
        if (run->thread_times[start].pid && cpu_s > most_s) {
            most_s = cpu_s;
            *top = start;
        }
    }
    double least_s = MAX(BUSY_SHARE * most_s, process ? MIN(most_s, LEAST_RANK_S) : 0);
    for (size_t at = first; most_s > 0 && at < end;) {
        bool real = run->thread_times[at].pid;
        count += next_total(run, &at, process) >= least_s && real;
    }
    return count;
}

struct busy_count thread_stats_count_busy(const struct run *run)
{
    size_t top = 0;
    struct busy_count busy = {count_busy(run, 0, run->n_thread_times, true, &top), 0};
    if (busy.processes) {
        size_t end = top;
        next_total(run, &end, true);
        busy.threads = count_busy(run, top, end, false, &top);
    }
    return busy;
}

void programs_add(struct programs *programs, const char *name, double cpu_s)
{
    struct program *least = programs->slots;
    for (size_t i = 0; i < ARRAY_LEN(programs->slots); i++) {
        struct program *each = &programs->slots[i];
        if (strncmp(each->name, name, sizeof(each->name) - 1) == 0) {
            each->cpu_s += cpu_s;
            return;
        }
        if (least->name[0] && (!each->name[0] || each->cpu_s < least->cpu_s))
            least = each;
    }
    /* The newcomer inherits the time that it displaces, so that many short runs can add up. */
    snprintf(least->name, sizeof(least->name), "%s", name);
    least->cpu_s += cpu_s;
}

/* Debian adds -wlm to Slurm's. */
bool program_is_launcher(const char *name)
{
    static const char *const launchers[] = {"coretally",  "coretally-hook", "coretallyd",
                                            "slurmstepd", "slurmstepd-wlm", "srun"};
    for (size_t i = 0; i < ARRAY_LEN(launchers); i++)
        if (streq(name, launchers[i]))
            return true;
    return false;
}

const struct program *programs_top(const struct programs *programs)
{
    const struct program *top = NULL;
    for (size_t i = 0; i < ARRAY_LEN(programs->slots); i++) {
        const struct program *each = &programs->slots[i];
        if (each->name[0] && !program_is_launcher(each->name) && (!top || each->cpu_s > top->cpu_s))
            top = each;
    }
    return top;
}
