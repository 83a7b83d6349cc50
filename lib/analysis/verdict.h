/* The short answer to "what happened to my job?", for the client and the page alike. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/json.h"

/* A new object {summary, use: [{resource, unit, used, given, share, text}], sbatch: [line]}.
 * `findings` is from findings_json(). `use` has those of cpu, memory, gpu and time that were
 * measured; `given` and `share` are null where the request is not known. */
json_t *verdict_json(const struct run *run, const json_t *findings);
