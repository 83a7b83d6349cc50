/* A run's profile, and the members of the run that follow from it. */
#pragma once

#include "lib/profile/profile.h"
#include "lib/runs/run.h"

/* Adds to run->profile, which is NULL until then, and to the categories of the run's time line.
 * The run must have both parts. */
void run_add_profile_sample(struct run *run, const struct profile_sample *sample);

/* Sets profile_samples, mpi_s and the others from a profile, which need not be the run's own copy,
 * and from the run's cpu_s. With NULL they stay as they are. */
void run_summarize_profile(struct run *run, const struct profile *profile);

/* Whether it has enough samples to be shown, and yet they miss much of the run's CPU time. */
bool run_profile_is_partial(const struct run *run, const struct profile *profile);

/* Sets hot_function and its share alone. `profile` may be NULL. */
void run_name_hot_function(struct run *run, const struct profile *profile);

/* Drops the profile and those members. */
void run_forget_profile(struct run *run);

/* How many of the run's samples count as independent, by its members alone. */
double run_independent_samples(const struct run *run);

/* Of a job on the nodes of both, as new objects; NULL where neither has any. */
struct profile *run_merge_profiles(const struct run *a, const struct run *b);
char *run_merge_least_ranks(const struct run *a, const struct run *b);
