/* An array's tasks and their spread, for GET /v1/jobs/ID. */
#pragma once

#include "daemon/api/view.h"

/* Sets *array to a new object if the request names the whole array of which `run` is a task, and
 * otherwise leaves it. */
int job_array_to_json(struct view *view, const struct run *run, json_t **array,
                      struct error *error);
