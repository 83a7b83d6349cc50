#include "lib/accounting/thread_stats.h"

#include "lib/util/alloc.h"

/* Helper threads and launchers stay far below this share of the busiest. */
#define BUSY_SHARE 0.2
/* Merely starting takes a process a few milliseconds; that makes it no rank beside the busiest. */
#define LEAST_RANK_S 0.01
#define HANDOVER_NS (50 * NS_PER_MS)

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

static void widen(struct run_thread *sum, const struct run_thread *row)
{
    if (row->first_ns && (!sum->first_ns || row->first_ns < sum->first_ns))
        sum->first_ns = row->first_ns;
    sum->last_ns = MAX(sum->last_ns, row->last_ns);
}

/* A job of many steps gains a few rows at a time, after many that are in order already. */
static void sort_rows(struct run_thread *rows, size_t count)
{
    size_t old = MIN(count, 1);
    while (old < count && compare_rows(&rows[old - 1], &rows[old]) <= 0)
        old++;
    size_t fresh = count - old;
    if (!fresh)
        return;
    AUTO_FREE struct run_thread *added = xmemdup(rows + old, fresh, sizeof(*rows));
    qsort(added, fresh, sizeof(*added), compare_rows);
    while (fresh) {
        bool later = old && compare_rows(&rows[old - 1], &added[fresh - 1]) > 0;
        rows[--count] = later ? rows[--old] : added[--fresh];
    }
}

static void coalesce(struct run *run)
{
    struct run_thread *rows = run->thread_times;
    size_t kept = 0;
    sort_rows(rows, run->n_thread_times);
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
        widen(sum, &rows[i]);
        sum->wait_s = add_measured(sum->wait_s, rows[i].wait_s);
    }
    run->n_thread_times = kept;
}

/* The sum of the thread, or whole process, whose rows start at *at; moves past them. */
static struct run_thread next_total(const struct run *run, size_t *at, bool process)
{
    struct run_thread sum = run->thread_times[(*at)++];
    for (double named_s = sum.cpu_s; *at < run->n_thread_times; ++*at) {
        const struct run_thread *row = &run->thread_times[*at];
        if (row->pid != sum.pid || (!process && row->tid != sum.tid))
            break;
        /* On the CPU where it was forked, it may have had only its launcher's name. */
        if (row->tid == sum.tid && row->cpu_s > named_s) {
            named_s = row->cpu_s;
            memcpy(sum.name, row->name, sizeof(sum.name));
        }
        sum.cpu_s += row->cpu_s;
        widen(&sum, row);
    }
    return sum;
}

static void fold_all_but(struct run *run, size_t keep, double least_s)
{
    for (size_t at = 0; at < run->n_thread_times;) {
        size_t first = at;
        if (next_total(run, &at, false).cpu_s >= least_s && keep) {
            keep--;
            continue;
        }
        for (struct run_thread *row = &run->thread_times[first]; first++ < at; row++)
            *row = (struct run_thread){0, 0, row->cpu, "(others)", row->cpu_s, row->wait_s};
    }
}

void thread_stats_hide_all(struct run *run)
{
    fold_all_but(run, 0, 0);
    coalesce(run);
}

void thread_stats_merge(struct run *run)
{
    for (;;) {
        coalesce(run);
        if (run->n_thread_times <= THREAD_LIMIT)
            return;
        AUTO_FREE double *totals = NULL;
        size_t count = 0;
        for (size_t at = 0; at < run->n_thread_times;) {
            double cpu_s = next_total(run, &at, false).cpu_s;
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

struct edge {
    int64_t time_ns;
    int change; /* 1 where a thread or process starts, and -1 where it ends */
};

static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return a->time_ns != b->time_ns ? (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns)
                                    : b->change - a->change;
}

static int most_at_once(struct edge *edges, size_t count)
{
    int now = 0, most = 0;
    if (count)
        qsort(edges, count, sizeof(*edges), compare_edges);
    for (size_t i = 0; i < count; i++) {
        now += edges[i].change;
        most = MAX(most, now);
    }
    return most;
}

static bool is_worker(const struct run_thread *total)
{
    return total->pid && !program_is_launcher(total->name);
}

/* The most busy threads or processes at one time in rows `first` to `end`. Finds the busiest. */
static int count_busy(const struct run *run, size_t first, size_t end, bool process, bool dated,
                      size_t *top)
{
    double most_s = 0;
    for (size_t at = first; at < end;) {
        size_t start = at;
        struct run_thread total = next_total(run, &at, process);
        if (is_worker(&total) && total.cpu_s > most_s) {
            most_s = total.cpu_s;
            *top = start;
        }
    }
    bool several =
        process || (first < end && run->thread_times[first].pid != run->thread_times[end - 1].pid);
    double least_s = MAX(BUSY_SHARE * most_s, several ? MIN(most_s, LEAST_RANK_S) : 0);
    AUTO_FREE struct edge *edges = NULL;
    size_t count = 0;
    for (size_t at = first; most_s > 0 && at < end;) {
        struct run_thread total = next_total(run, &at, process);
        if (!is_worker(&total) || total.cpu_s < least_s || (dated && !total.last_ns))
            continue;
        /* One that starts as another ends has taken its place. */
        int64_t margin_ns = MIN(MAX(total.last_ns - total.first_ns, 0) / 4, HANDOVER_NS);
        *APPEND(edges, count) = (struct edge){MIN(total.first_ns + margin_ns, total.last_ns), 1};
        *APPEND(edges, count) = (struct edge){total.last_ns - margin_ns, -1};
    }
    return most_at_once(edges, count);
}

static struct busy_count count_all(const struct run *run, bool dated)
{
    size_t top = 0, unused;
    struct busy_count busy = {count_busy(run, 0, run->n_thread_times, true, dated, &top)};
    if (busy.processes) {
        size_t end = top;
        next_total(run, &end, true);
        busy.threads = count_busy(run, top, end, false, dated, &unused);
        busy.all_threads = count_busy(run, 0, run->n_thread_times, false, dated, &unused);
    }
    return busy;
}

struct busy_count thread_stats_count_busy(const struct run *run)
{
    return count_all(run, false);
}

struct busy_count thread_stats_count_dated(const struct run *run)
{
    return count_all(run, true);
}
