/* Which cgroups are jobs. A pattern is the last components of a path, such as
 * "slurm/uid_{uid}/job_{id}". Within a component, * is any text, {uid} and {n} are digits, and
 * {id} is the job id. These stand for the id too, in a scheduler's own form: {sluid} for Slurm's
 * SLUID, {pbs} for PBS's 123 or 123.1, and {task} for Grid Engine's 123 or 123.4. */
#pragma once

#include "lib/util/error.h"

#define JOB_ID_LIMIT 255

struct job_match {
    char id[JOB_ID_LIMIT + 1];
    int64_t uid;       /* -1 where the path does not say */
    bool lacks_server; /* the id is PBS's, without the server's name */
};

/* Those of Slurm, OpenPBS, LSF, Flux and Grid Engine; ends with NULL. */
extern const char *const builtin_patterns[];

int pattern_check(const char *pattern, struct error *error);

/* `path` has no slash at its end. */
bool pattern_match(const char *pattern, const char *path, struct job_match *match);

/* The id that a cgroup of {pbs} has for the job that PBS calls `id`: 123[4] for 123[4].server.
 * False if it is not of that form. */
bool pattern_pbs_id(const char *id, char without_server[JOB_ID_LIMIT + 1]);

/* Whether a scheduler keeps its jobs' cgroups under a folder of that name. */
bool pattern_is_scheduler_root(const char *name);
