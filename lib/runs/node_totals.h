/* A run's node-wide totals, such as bytes on the network. They are kept by name, so nothing here
 * knows their sources. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

/* The total of that name, or NULL. */
const struct run_total *run_find_total(const struct run *run, const char *name);

/* Adds to the total of that name, which it makes if need be. `value` may be NAN. */
void run_add_total(struct run *run, const char *name, double value, double covered_s);

/* The share of the runtime that the total covers. */
double run_total_coverage(const struct run *run, const struct run_total *total);

/* Gives the merged `run`, whose runtime is known, the sums. One that a node lacks is unknown. */
void node_totals_merge(struct run *run, const struct run *a, const struct run *b);

/* {NAME: {value, covered_s}}; with `explained`, each has its coverage and reason too. */
json_t *node_totals_to_json(const struct run *run, bool explained);

/* Reads either form. `json` may be NULL. */
int node_totals_from_json(struct run *run, json_t *json, struct error *error);
