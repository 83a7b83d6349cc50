/* The mean and spread of a set of values, in a form in which sets can be joined and taken apart. */
#pragma once

#include "lib/util/base.h"

/* A zeroed one is empty. */
struct moments {
    double count, mean;
    double squares; /* of the deviations from the mean */
};

/* The pairwise formula of Chan, Golub and LeVeque, which loses nothing to values that lie close
 * together. A single value with a count of -1 is taken out. */
static inline void moments_add(struct moments *sum, struct moments part)
{
    double count = sum->count + part.count, gap = part.mean - sum->mean;
    double share = count > 0 ? part.count / count : 0;
    double squares = sum->squares + part.squares + gap * gap * sum->count * share;
    *sum = (struct moments){count, sum->mean + gap * share, count > 1 ? MAX(squares, 0) : 0};
}

/* Of a sample; NAN for a single value. */
static inline double moments_stddev(struct moments moments)
{
    return sqrt(ratio(moments.squares, moments.count - 1));
}
