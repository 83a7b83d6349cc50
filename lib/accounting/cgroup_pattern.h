/* Which cgroups are jobs. A pattern is the last components of a path, such as
 * "slurm/uid_{uid}/job_{id}". Within a component, * is any text, {uid} and {n} are digits, and
 * {id} is the job id. {sluid} is an id that has the form of Slurm's SLUID. */
#pragma once

#include "lib/util/error.h"

#define JOB_ID_LIMIT 255

struct job_match {
    char id[JOB_ID_LIMIT + 1];
    int64_t uid; /* -1 where the path does not say */
};

/* Those of Slurm, OpenPBS, LSF, Flux and Grid Engine; ends with NULL. */
extern const char *const builtin_patterns[];

int pattern_check(const char *pattern, struct error *error);

/* `path` has no slash at its end. */
bool pattern_match(const char *pattern, const char *path, struct job_match *match);

/* Whether a scheduler keeps its jobs' cgroups under a folder of that name. */
bool pattern_is_scheduler_root(const char *name);
