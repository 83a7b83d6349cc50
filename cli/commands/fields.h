/* The body of a job's start or end, from text: flags and variables of the environment. */
#pragma once

#include "lib/util/error.h"
#include "lib/util/json.h"

/* Sets the member `key` (uid, user, name, app, cpus, cpu_count, cgroup, pid, alias, ranks, threads,
 * nodes or exit_code), or with the key "tag" adds KEY=VALUE to the tags. NULL or empty text sets
 * nothing. Names are repaired and cut to what the daemon takes, since users choose them. Other text
 * that does not fit fails, with a reason that is to follow the name of its source. */
int fields_set(json_t *body, const char *key, const char *text, struct error *error);
