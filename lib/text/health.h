/* What works, what does not and its remedy: the checks of /v1/health, which `coretally doctor` and
 * the web page show. */
#pragma once

#include "lib/util/json.h"

/* A check's state. A source that the machine lacks is not a fault: PROBLEM is for what an admin
 * must fix. */
static const char OK[] = "ok", MISSING[] = "missing", PROBLEM[] = "problem";

/* Appends {name, state, detail, remedy}. The last two may be NULL. */
void add_check(json_t *checks, const char *name, const char *state, const char *detail,
               const char *remedy);

/* A new array of checks, from the bodies of /v1/status and /v1/events. `unreadable` says why the
 * database cannot be read, or is NULL. */
json_t *health_checks(json_t *status, json_t *events, const char *unreadable);

/* {healthy, checks}. */
json_t *health_to_json(json_t *checks);
