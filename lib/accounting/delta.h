/* From raw cumulative values to amounts: multiplexing, wraps and resets. */
#pragma once

#include "lib/util/base.h"

/* An amount, with the share of the interval in which it was really counted. */
struct count {
    double value; /* NAN unless coverage is above 0 */
    double coverage;
};

#define COUNT_MISSING ((struct count){NAN, 0})
/* It is open and waits for its turn on the PMU, so longer totals are scaled over this interval. */
#define COUNT_RESTING ((struct count){NAN, -1})

static inline bool count_is_resting(struct count count)
{
    return count.coverage < 0;
}

/* Scales an interval's raw delta by that same interval's times, so totals never go back. */
static inline struct count count_scale(uint64_t value, uint64_t enabled_ns, uint64_t running_ns)
{
    if (!running_ns)
        return enabled_ns ? COUNT_RESTING : COUNT_MISSING;
    if (running_ns >= enabled_ns)
        return (struct count){(double)value, 1};
    double coverage = (double)running_ns / (double)enabled_ns;
    return (struct count){(double)value / coverage, coverage};
}

/* Adds `weight` times a term to a sum that starts as {0, 1}. */
static inline void count_add(struct count *sum, struct count term, double weight)
{
    sum->value += weight * term.value;
    sum->coverage =
        sum->coverage == 0 || term.coverage == 0 ? 0 : MIN(sum->coverage, term.coverage);
}

/* An energy counter. A zeroed one has no baseline and never wraps. */
struct energy_counter {
    double joules_per_unit;
    uint64_t range; /* where it wraps; 0 if it does not */
    uint64_t last;
    int64_t last_ns;
    bool known;
};

/* The joules since the last value. NAN for the first, after a reset, and after a gap so long that
 * the counter may have wrapped twice. */
double energy_counter_advance(struct energy_counter *counter, uint64_t raw, int64_t now_ns);
