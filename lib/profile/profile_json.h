/* A profile as the API shows it. docs/profiles.md describes the members. */
#pragma once

#include "lib/profile/profile.h"
#include "lib/runs/timeline.h"
#include "lib/util/json.h"

/* Adds samples, categories, functions, libraries and the rest to an answer. `profile` may be NULL;
 * `cpu_s` is all the CPU time of which it is a sample. */
void profile_add_members(json_t *answer, const struct profile *profile, double cpu_s);

/* The members "ranks" and "over_time" of a run's answer. Both take NULL. */
json_t *profile_ranks_json(const struct profile *profile);
json_t *profile_over_time_json(const struct timeline *timeline);

/* Such an answer as a file for speedscope: a stack of category, module and function for each row.
 */
json_t *profile_speedscope_json(const json_t *answer, const char *title);
