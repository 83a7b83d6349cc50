/* What a scheduler's environment says about the job. */
#pragma once

#include "lib/util/json.h"

/* Fills `body` for a start or an end, skipping values that make no sense, and gives the job's id as
 * its cgroup spells it; the caller frees that. With `wanted`, only an environment that is about
 * that job counts. NULL where there is none. */
char *environment_read(const char *wanted, bool end, json_t *body);
