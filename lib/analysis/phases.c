#include "lib/analysis/phases.h"

/* One busy thread, with a launcher and some helper threads beside it. */
#define ONE_CPU 1.15
/* Of its working CPUs, what the polling of many waiting ranks may add up to. */
#define POLLING_SHARE 0.02

struct bucket {
    double span_s, cpus;
    bool other_work; /* on GPUs or storage */
};

struct phases {
    struct bucket buckets[TIMELINE_BUCKET_LIMIT];
    size_t count;
};

static struct bucket read_bucket(const struct timeline *timeline, size_t at)
{
    double bytes = add_measured(timeline_rate(timeline, TIMELINE_READ_BYTES, at),
                                timeline_rate(timeline, TIMELINE_WRITE_BYTES, at));
    return (struct bucket){
        timeline_span_s(timeline, at),
        timeline_rate(timeline, TIMELINE_CPU_S, at),
        timeline_rate(timeline, TIMELINE_GPU_BUSY_S, at) >= WORKING_SHARE ||
            timeline_rate(timeline, TIMELINE_IO_WAIT_S, at) >= WORKING_SHARE ||
            bytes >= WORKING_BYTES_PER_S,
    };
}

static int busiest_first(const void *left, const void *right)
{
    double a = fmax(((const struct bucket *)left)->cpus, -1);
    double b = fmax(((const struct bucket *)right)->cpus, -1);
    return (a < b) - (a > b);
}

/* Going by work and not by time, a brief parallel part counts for as much as it gets done. */
static double working_cpus(const struct phases *phases, double cpu_s)
{
    struct phases sorted = *phases;
    qsort(sorted.buckets, sorted.count, sizeof(*sorted.buckets), busiest_first);
    double done_s = 0;
    for (const struct bucket *each = sorted.buckets; each < sorted.buckets + sorted.count; each++) {
        done_s += each->cpus * each->span_s;
        if (done_s >= cpu_s / 4)
            return each->cpus;
    }
    return NAN;
}

/* A phase with `cpus` busy begins or ends inside the bucket `edge`, whose other part is taken to be
 * like the bucket `beyond`. Gives the phase's time there. Either index may be out of range. */
static double time_in_edge(const struct phases *phases, size_t edge, size_t beyond, double cpus)
{
    if (edge >= phases->count)
        return 0;
    const struct bucket *bucket = &phases->buckets[edge];
    double other = fmax(beyond < phases->count ? phases->buckets[beyond].cpus : NAN, 1);
    bool mixed = bucket->cpus > cpus && bucket->cpus < other && (cpus > 0 || !bucket->other_work);
    return mixed ? bucket->span_s * (other - bucket->cpus) / (other - cpus) : 0;
}

/* The buckets from `first` to before `end`, and the parts of their neighbours that belong to it. */
struct stretch {
    size_t first, end;
    double lead_s, length_s, cpu_s;
};

/* The next stretch, from `from` on, with at most that many CPUs busy; and with no other work, if
 * `level` is 0. `level` is how many it is taken to keep busy. It is empty if there is none. */
static struct stretch next_stretch(const struct phases *phases, size_t from, double most,
                                   double level)
{
    struct stretch stretch = {from, from};
    for (; stretch.end < phases->count; stretch.end++) {
        const struct bucket *bucket = &phases->buckets[stretch.end];
        if (bucket->cpus <= most && (level > 0 || !bucket->other_work)) {
            stretch.length_s += bucket->span_s;
            stretch.cpu_s += bucket->cpus * bucket->span_s;
        } else if (stretch.end == stretch.first) {
            stretch.first++;
        } else {
            break;
        }
    }
    if (stretch.end > stretch.first) {
        stretch.lead_s = time_in_edge(phases, stretch.first - 1, stretch.first - 2, level);
        double edges_s = stretch.lead_s + time_in_edge(phases, stretch.end, stretch.end + 1, level);
        stretch.cpu_s *= 1 + edges_s / stretch.length_s;
        stretch.length_s += edges_s;
    }
    return stretch;
}

static void find_stall(struct run *run, const struct timeline *timeline,
                       const struct phases *phases)
{
    double most = fmax(WORKING_SHARE, POLLING_SHARE * run->working_cpus);
    run->stalled_s = 0;
    run->stall_start_us = 0;
    for (struct stretch each = {0}; each.end < phases->count;) {
        each = next_stretch(phases, each.end, most, 0);
        if (each.length_s > run->stalled_s) {
            run->stalled_s = each.length_s;
            run->stall_start_us =
                timeline_bucket_start_us(timeline, each.first) - llround(each.lead_s * US_PER_S);
        }
    }
}

static void add_up_serial_time(struct run *run, const struct phases *phases)
{
    run->serial_s = run->serial_cpu_s = run->serial_tail_s = 0;
    for (struct stretch each = {0}; each.end < phases->count;) {
        each = next_stretch(phases, each.end, ONE_CPU, 1);
        run->serial_s += each.length_s;
        run->serial_cpu_s += each.cpu_s;
        if (each.end == phases->count)
            run->serial_tail_s = each.length_s;
    }
}

void phases_summarize(struct run *run, const struct timeline *timeline)
{
    double cpu_s = timeline ? timeline_total(timeline, TIMELINE_CPU_S) : NAN;
    if (!timeline || isnan(cpu_s))
        return;
    struct phases phases = {.count = MIN(timeline->count, TIMELINE_BUCKET_LIMIT)};
    for (size_t at = 0; at < phases.count; at++)
        phases.buckets[at] = read_bucket(timeline, at);
    run->working_cpus = working_cpus(&phases, cpu_s);
    find_stall(run, timeline, &phases);
    add_up_serial_time(run, &phases);
}
