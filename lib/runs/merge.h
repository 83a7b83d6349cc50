/* One job that ran on several nodes, made from each node's run of it. */
#pragma once

#include "lib/runs/json.h"

/* Whether they can be parts of one job: the same id in the scheduler's namespace, no two different
 * owners, and times that overlap. */
bool run_same_job(const struct run *a, const struct run *b);

/* Whether they have one host and, if both are signed, one daemon. */
bool run_same_node(const struct run *a, const struct run *b);

/* A new run for both; either may be merged already. Each field follows the rule in its declaration,
 * counters are summed, and steps are joined by name. A node on which the job ran nothing, or used
 * no GPU, adds 0. Any other figure that one lacks is missing, and `reason` names the host.
 * The result has no host, per-CPU totals or threads. */
struct run *run_merge(const struct run *a, const struct run *b);

/* The same for a whole list, which is not empty. */
struct run *run_merge_all(const struct run_list *nodes);

/* The member "per_node" of a merged run, by host. Sorts the list. */
json_t *run_nodes_to_json(struct run_list *nodes, const struct metrics *metrics);
