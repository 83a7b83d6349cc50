/* From raw counts to amounts, where events are multiplexed. */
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
