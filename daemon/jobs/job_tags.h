/* A run's tags. Those of a start or an end replace each other as a whole. Those that are added
 * while it runs stay beside them, and a user's never replace what an admin's hook gave.
 *
 * `given` are the tags of a struct job_event. `added` has the keys of those that were added, with
 * true where a user did that; it may be NULL. */
#pragma once

#include "daemon/jobs/event.h"

void job_tags_give(struct run *run, json_t *added, const json_t *given);

/* An empty value takes a tag away. Changes nothing if it fails, with -EPERM or -EINVAL. */
int job_tags_add(struct run *run, json_t **added, const json_t *given, bool admin,
                 struct error *error);
