/* Decides which CPUs' hardware counters go to the profilers that are running. For the event
 * loop's thread. */
#pragma once

#include "collectors/bpf/profilers.h"
#include "daemon/config.h"
#include "daemon/jobs/job_table.h"

/* A zeroed one has no profilers. */
struct step_aside {
    struct placed_profiler {
        struct profiler profiler;
        int64_t job_key; /* of the outermost job that it is in, or 0 */
    } * profilers;
    size_t count;
    struct cpus shared; /* those that a profiler wants, and that are kept for another job */
    int64_t since_us;   /* when CPUs were first given up, without a break; or 0 */
};

/* Replaces the profilers, and finds the jobs of those that are new. */
void step_aside_update(struct step_aside *aside, const struct job_table *table,
                       const struct profiler *profilers, size_t count);
void step_aside_release(struct step_aside *aside);

/* The CPUs to give up now. */
struct cpus step_aside_decide(struct step_aside *aside, const struct job_table *table,
                              enum job_pause policy);

/* Tells the jobs on the CPUs that are given up. */
void step_aside_note_gaps(const struct step_aside *aside, const struct job_table *table);
