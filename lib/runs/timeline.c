#include "lib/runs/timeline.h"

#include "lib/util/alloc.h"

/* A node that missed more of a bucket would make the job's sum look like a dip. */
#define TOLERATED_GAP_SHARE 0.05

const struct timeline_column_info timeline_columns[TIMELINE_COLUMNS] = {
    [TIMELINE_GAP_S] = {"gap_s", .optional = true},
    [TIMELINE_CPU_S] = {"cpu_s"},
    [TIMELINE_MEMORY_BYTES] = {"memory_bytes", .level = true},
    [TIMELINE_READ_BYTES] = {"read_bytes"},
    [TIMELINE_WRITE_BYTES] = {"write_bytes"},
    [TIMELINE_IO_WAIT_S] = {"io_wait_s"},
    [TIMELINE_GPU_BUSY_S] = {"gpu_busy_s", .optional = true},
    [TIMELINE_ENERGY_J + DOMAIN_PACKAGE] = {"package_j"},
    [TIMELINE_ENERGY_J + DOMAIN_DRAM] = {"dram_j"},
    [TIMELINE_ENERGY_J + DOMAIN_NODE] = {"node_j"},
    [TIMELINE_ENERGY_J + DOMAIN_GPU] = {"gpu_j", .optional = true},
    [TIMELINE_SAMPLED_S +
        CATEGORY_APPLICATION] = {"application_s", .optional = true, .sparse = true},
    [TIMELINE_SAMPLED_S + CATEGORY_MPI] = {"mpi_s", .optional = true, .sparse = true},
    [TIMELINE_SAMPLED_S + CATEGORY_THREADING] = {"threading_s", .optional = true, .sparse = true},
    [TIMELINE_SAMPLED_S + CATEGORY_MATH] = {"math_s", .optional = true, .sparse = true},
    [TIMELINE_SAMPLED_S +
        CATEGORY_INTERPRETER] = {"interpreter_s", .optional = true, .sparse = true},
    [TIMELINE_SAMPLED_S + CATEGORY_SYSTEM] = {"system_s", .optional = true, .sparse = true},
    [TIMELINE_SAMPLED_S + CATEGORY_KERNEL] = {"kernel_s", .optional = true, .sparse = true},
};

struct timeline *timeline_new(int64_t start_us, int64_t interval_us)
{
    struct timeline *timeline = xcalloc(1, sizeof(*timeline));
    *timeline = (struct timeline){start_us, start_us, TIMELINE_FINEST_US, 1};
    timeline_coarsen(timeline, MIN(interval_us, US_PER_S));
    return timeline;
}

struct timeline *timeline_copy(const struct timeline *timeline)
{
    struct timeline *copy = xmemdup(timeline, 1, sizeof(*timeline));
    for (int column = 0; column < TIMELINE_COLUMNS; column++)
        if (copy->columns[column])
            copy->columns[column] = xmemdup(copy->columns[column], copy->count, sizeof(double));
    return copy;
}

void timeline_free(struct timeline *timeline)
{
    for (int column = 0; timeline && column < TIMELINE_COLUMNS; column++)
        free(timeline->columns[column]);
    free(timeline);
}

size_t timeline_bytes(const struct timeline *timeline)
{
    size_t bytes = sizeof(*timeline);
    for (int column = 0; column < TIMELINE_COLUMNS; column++)
        bytes += timeline->columns[column] ? timeline->count * sizeof(double) : 0;
    return bytes;
}

int64_t timeline_count_buckets(int64_t start_us, int64_t end_us, int64_t width_us)
{
    return MAX(end_us - 1, start_us) / width_us - start_us / width_us + 1;
}

static size_t bucket_of(const struct timeline *timeline, int64_t time_us)
{
    return (size_t)(time_us / timeline->width_us - timeline->start_us / timeline->width_us);
}

int64_t timeline_bucket_start_us(const struct timeline *timeline, size_t bucket)
{
    int64_t start_us =
        (timeline->start_us / timeline->width_us + (int64_t)bucket) * timeline->width_us;
    return MIN(MAX(start_us, timeline->start_us), timeline->end_us);
}

static double length_s(const struct timeline *timeline, size_t bucket)
{
    return (double)(timeline_bucket_start_us(timeline, bucket + 1) -
                    timeline_bucket_start_us(timeline, bucket)) /
           US_PER_S;
}

static int64_t overlap_us(const struct timeline *timeline, size_t bucket, int64_t from_us,
                          int64_t until_us)
{
    return MIN(timeline_bucket_start_us(timeline, bucket + 1), until_us) -
           MAX(timeline_bucket_start_us(timeline, bucket), from_us);
}

double timeline_span_s(const struct timeline *timeline, size_t bucket)
{
    double gap_s = fmax(timeline_value(timeline, TIMELINE_GAP_S, bucket), 0);
    double span_s = length_s(timeline, bucket) - gap_s;
    /* A stored gap is rounded, and what that leaves of a bucket was never watched. */
    return span_s > gap_s / 500 ? span_s : 0;
}

static double combine(enum timeline_column column, double a, double b)
{
    return timeline_columns[column].level ? fmax(a, b) : add_measured(a, b);
}

double timeline_total(const struct timeline *timeline, enum timeline_column column)
{
    double total = NAN;
    for (size_t bucket = 0; bucket < timeline->count; bucket++)
        total = combine(column, total, timeline_value(timeline, column, bucket));
    return total;
}

double timeline_between(const struct timeline *timeline, enum timeline_column column,
                        int64_t from_us, int64_t until_us)
{
    from_us = MAX(from_us, timeline->start_us);
    until_us = MIN(until_us, timeline->end_us);
    double total = NAN;
    if (from_us >= until_us)
        return total;
    size_t last = bucket_of(timeline, until_us - 1);
    for (size_t bucket = bucket_of(timeline, from_us); bucket <= last; bucket++) {
        double part_us = (double)overlap_us(timeline, bucket, from_us, until_us);
        double length_us = length_s(timeline, bucket) * US_PER_S;
        double value = timeline_value(timeline, column, bucket);
        if (!timeline_columns[column].level)
            total = add_measured(total, value * part_us / length_us);
        else if (part_us >= 0.45 * fmin(length_us, (double)(until_us - from_us)))
            total = fmax(total, value);
    }
    return total;
}

static void double_width(struct timeline *timeline)
{
    size_t odd = (size_t)(timeline->start_us / timeline->width_us % 2);
    for (int column = 0; column < TIMELINE_COLUMNS; column++) {
        double *values = timeline->columns[column];
        for (size_t bucket = 1; values && bucket < timeline->count; bucket++) {
            double *wide = &values[(bucket + odd) / 2];
            *wide = (bucket + odd) % 2 ? combine(column, *wide, values[bucket]) : values[bucket];
        }
    }
    timeline->width_us *= 2;
    timeline->count = (timeline->count + odd + 1) / 2;
}

void timeline_coarsen(struct timeline *timeline, int64_t width_us)
{
    while (timeline->width_us < width_us)
        double_width(timeline);
}

void timeline_extend(struct timeline *timeline, int64_t until_us)
{
    if (until_us <= timeline->end_us)
        return;
    while (bucket_of(timeline, until_us - 1) >= TIMELINE_BUCKET_LIMIT)
        double_width(timeline);
    size_t count = bucket_of(timeline, until_us - 1) + 1;
    for (int column = 0; count > timeline->count && column < TIMELINE_COLUMNS; column++) {
        if (!timeline->columns[column])
            continue;
        timeline->columns[column] = xrealloc(timeline->columns[column], count, sizeof(double));
        for (size_t bucket = timeline->count; bucket < count; bucket++)
            timeline->columns[column][bucket] = NAN;
    }
    timeline->count = count;
    timeline->end_us = until_us;
}

void timeline_add(struct timeline *timeline, enum timeline_column column, int64_t from_us,
                  int64_t until_us, double value)
{
    if (isnan(value))
        return;
    until_us = MAX(until_us, timeline->start_us + 1);
    from_us = MAX(MIN(from_us, until_us - 1), timeline->start_us);
    timeline_extend(timeline, until_us);
    if (!timeline->columns[column])
        timeline->columns[column] = missing_figures(timeline->count);

    size_t last = bucket_of(timeline, until_us - 1);
    for (size_t bucket = bucket_of(timeline, from_us); bucket <= last; bucket++) {
        int64_t part_us = overlap_us(timeline, bucket, from_us, until_us);
        double share =
            timeline_columns[column].level ? 1 : (double)part_us / (double)(until_us - from_us);
        double *cell = &timeline->columns[column][bucket];
        *cell = combine(column, *cell, share * value);
    }
}

static void add_node(struct timeline *sum, const struct timeline *given)
{
    AUTO_TIMELINE struct timeline *node = timeline_copy(given);
    timeline_coarsen(node, sum->width_us);
    size_t first = bucket_of(sum, node->start_us);
    for (size_t bucket = 0; bucket < node->count && first + bucket < sum->count; bucket++) {
        double gap_s = timeline_value(node, TIMELINE_GAP_S, bucket);
        bool missed = gap_s > TOLERATED_GAP_SHARE * length_s(sum, first + bucket);
        for (int column = 0; column < TIMELINE_COLUMNS; column++) {
            double *cell = sum->columns[column] ? &sum->columns[column][first + bucket] : NULL;
            if (cell && column == TIMELINE_GAP_S)
                *cell = fmax(*cell, gap_s);
            else if (cell && timeline_columns[column].sparse)
                *cell += fmax(timeline_value(node, column, bucket), 0);
            else if (cell && (missed || node->columns[column]))
                *cell += missed ? NAN : node->columns[column][bucket];
        }
    }
}

struct timeline *timeline_merge(const struct timeline *a, const struct timeline *b)
{
    struct timeline *sum = timeline_new(MIN(a->start_us, b->start_us), 0);
    timeline_coarsen(sum, MAX(a->width_us, b->width_us));
    timeline_extend(sum, MAX(a->end_us, b->end_us));
    for (int column = 0; column < TIMELINE_COLUMNS; column++) {
        int having = !!a->columns[column] + !!b->columns[column];
        if (having >= (timeline_columns[column].optional ? 1 : 2))
            sum->columns[column] = xcalloc(sum->count, sizeof(double));
    }
    add_node(sum, a);
    add_node(sum, b);
    return sum;
}
