/* A run as JSON, and back. docs/runs.md lists the members. */
#pragma once

#include "lib/analysis/bandwidth.h"
#include "lib/events/metrics.h"
#include "lib/runs/field.h"
#include "lib/util/buf.h"
#include "lib/util/json.h"

/* For json_dumps(), where every figure must read back the same. */
#define JSON_EXACT (JSON_COMPACT | JSON_REAL_PRECISION(17))

#define RUN_COUNTER_LIMIT 1024

/* As GET /v1/jobs/ID shows it, with its ratios, steps and findings. `matrix` may be NULL. */
json_t *run_to_json(const struct run *run, const struct metrics *metrics,
                    const struct bandwidth *matrix);

/* An item of a merged run's "per_node": the fields that are declared so, with the counters,
 * metrics, energy, power and reason. */
json_t *run_node_to_json(const struct run *run, const struct metrics *metrics);

/* Appends a line of GET /v1/export: all that was measured, with the run's parts and without ratios.
 * With `metrics`, which may be NULL, the counters derived from others are written too. */
void run_add_record(struct buf *text, const struct run *run, const struct metrics *metrics,
                    int64_t cursor);

/* The same with its key as "serial", by which a site knows it if its id or start changes. */
void run_add_local_record(struct buf *text, const struct run *run, const struct metrics *metrics,
                          int64_t cursor);

/* A page of such lines ends once it is this long. */
#define RUN_EXPORT_PAGE_BYTES (4 << 20)

/* How many bytes of such lines POST /v1/import takes. */
#define RUN_IMPORT_LIMIT (64 << 20)

/* Reads either of those, or a run written by hand with an id, a start or an end, and any other
 * members. Skips members that it does not know. -EINVAL names the member at fault. */
int run_from_json(const json_t *json, struct run **run, struct error *error);

/* -EINVAL if the object has a member that no run has, as after a slip of the pen. */
int run_check_members(const json_t *json, struct error *error);
