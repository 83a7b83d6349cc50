/* What a run used over time, in a few buckets of equal width. The width doubles as the run grows.
 * Buckets begin at multiples of their width since 1970, so that those of different nodes line up,
 * and the first and the last lie only partly inside the run. */
#pragma once

#include "lib/profile/categories.h"
#include "lib/runs/run.h"

#define TIMELINE_BUCKET_LIMIT 128
/* Every width is this times a power of two, which makes 1 s one of them. */
#define TIMELINE_FINEST_US (US_PER_S / 64)

/* A new column needs a value here, its row in timeline_columns[], and the code that adds to it. */
enum timeline_column {
    TIMELINE_GAP_S, /* the time in which the run was not watched */
    TIMELINE_CPU_S,
    TIMELINE_MEMORY_BYTES,
    TIMELINE_READ_BYTES,
    TIMELINE_WRITE_BYTES,
    TIMELINE_IO_WAIT_S,
    TIMELINE_GPU_BUSY_S, /* summed over its GPUs */
    TIMELINE_ENERGY_J,   /* one for each enum domain */
    /* The CPU time of the profile's samples, one for each enum category. */
    TIMELINE_SAMPLED_S = TIMELINE_ENERGY_J + DOMAIN_COUNT,
    TIMELINE_COLUMNS = TIMELINE_SAMPLED_S + CATEGORY_COUNT
};

struct timeline_column_info {
    const char *name; /* in exports and in the database, so it never changes */
    bool level;       /* a bucket has the highest value in its time, and not an amount */
    bool optional;    /* a node that lacks the column had none of it */
    bool sparse;      /* and so had one that lacks a bucket */
};
extern const struct timeline_column_info timeline_columns[TIMELINE_COLUMNS];

struct timeline {
    int64_t start_us, end_us; /* the time that it covers, by the wall clock at the run's start */
    int64_t width_us;
    size_t count; /* at least 1 */
    /* `count` values each, NAN where not measured; NULL if none was. Read with timeline_value(). */
    double *columns[TIMELINE_COLUMNS];
};

/* Covers no time yet. Its buckets are as fine as samples at that interval can fill, or 1 s. */
struct timeline *timeline_new(int64_t start_us, int64_t interval_us);
struct timeline *timeline_copy(const struct timeline *timeline);
void timeline_free(struct timeline *timeline);
DEFINE_AUTO(struct timeline *, timeline_free)
#define AUTO_TIMELINE AUTO(timeline_free)

/* The memory that it takes. */
size_t timeline_bytes(const struct timeline *timeline);

/* Lets it cover the time until then, if it does not yet. */
void timeline_extend(struct timeline *timeline, int64_t until_us);

/* Spreads an amount evenly over that time, or raises a level throughout it, and extends the time
 * line to it. NAN adds nothing. */
void timeline_add(struct timeline *timeline, enum timeline_column column, int64_t from_us,
                  int64_t until_us, double value);

/* Doubles the width until it is at least that. */
void timeline_coarsen(struct timeline *timeline, int64_t width_us);

/* The sum of two nodes'. A node adds nothing outside its own time. What one lacks within it is
 * unknown in the sum, and so is a bucket of which it missed more than a twentieth. */
struct timeline *timeline_merge(const struct timeline *a, const struct timeline *b);

/* Where the part of a bucket that lies inside the time line begins. `bucket` may be `count`. */
int64_t timeline_bucket_start_us(const struct timeline *timeline, size_t bucket);

/* The length of that part, without its gap. */
double timeline_span_s(const struct timeline *timeline, size_t bucket);

static inline double timeline_value(const struct timeline *timeline, enum timeline_column column,
                                    size_t bucket)
{
    return timeline->columns[column] ? timeline->columns[column][bucket] : NAN;
}

/* An amount per second, such as the number of busy CPUs; NAN where it was not measured. */
static inline double timeline_rate(const struct timeline *timeline, enum timeline_column column,
                                   size_t bucket)
{
    return ratio(timeline_value(timeline, column, bucket), timeline_span_s(timeline, bucket));
}

/* The sum of an amount's measured buckets, or the highest of a level's; NAN if there are none. */
double timeline_total(const struct timeline *timeline, enum timeline_column column);

/* The same for a part of its time. A bucket that lies partly inside gives that part of its amount,
 * and its level if that part is a large one. */
double timeline_between(const struct timeline *timeline, enum timeline_column column,
                        int64_t from_us, int64_t until_us);

/* How many buckets of that width the time from `start_us` to `end_us` touches. */
int64_t timeline_count_buckets(int64_t start_us, int64_t end_us, int64_t width_us);
