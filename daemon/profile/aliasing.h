/* Notices a program that keeps step with the ticks, and so is always sampled in the same place. One
 * thread of the job is watched. When it has long been in one function, samples are taken between
 * the ticks for a while; if those find it elsewhere, they go on. No I/O. */
#pragma once

#include "lib/util/base.h"

/* A zeroed one has seen nothing. */
struct aliasing {
    int tid;
    int64_t seen_ns;
    uint64_t place;
    int repeats;            /* how long the ticks' samples have been in that place */
    int confirmed, cleared; /* the probes that found a program in step, and the others */
    bool probing;
    int probed, elsewhere; /* the samples of this probe */
    int64_t sweep_until_ns;
};

struct aliasing_sample {
    int tid;
    uint64_t place; /* a hash of its function */
    int64_t time_ns;
    bool at_tick;
};

void aliasing_note(struct aliasing *aliasing, const struct aliasing_sample *sample, int64_t tick_ns,
                   int64_t now_ns);

/* Whether the job should now be sampled between the ticks. */
static inline bool aliasing_wants_sweep(const struct aliasing *aliasing, int64_t now_ns)
{
    return now_ns < aliasing->sweep_until_ns;
}
