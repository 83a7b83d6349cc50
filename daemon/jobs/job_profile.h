/* What a job keeps beside its profile: for whom its names were read, and its programs' build ids.
 */
#pragma once

#include "collectors/profile/symbol_table.h"
#include "collectors/profile/timers.h"
#include "daemon/profile/aliasing.h"
#include "lib/runs/run.h"

#define JOB_BUILD_LIMIT 8

struct job_profile {
    int64_t uid;    /* the owner for whom it has names; or -1 */
    size_t waiting; /* samples that wait for a name or a rank */

    struct aliasing aliasing;

    struct task_timers *timers; /* while it is sampled faster than the ticks */
    int64_t fast_until_ns;      /* 0 if it never was */
    int fast_samples;

    struct job_build {
        char name[64], id[2 * BUILD_ID_LIMIT + 1];
        double cpu_s;
    } * builds; /* the programs with the most samples */
    size_t n_builds;
};

/* Carries on from what the run has. */
void job_profile_open(struct job_profile *profile, const struct run *run);
void job_profile_release(struct job_profile *profile);

/* After the run's uid has changed: forgets the names that the new owner may have no right to. */
void job_profile_check_owner(struct job_profile *profile, struct run *run);

/* Notes CPU time of a program of that base name. `id` is "" if it has none. */
void job_profile_note_build(struct job_profile *profile, const char *name, const char *id,
                            double cpu_s);

/* Sets the run's `build_id` to that of its `executable`. */
void job_profile_name_build(const struct job_profile *profile, struct run *run);
