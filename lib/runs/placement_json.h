/* Where a run ran, as the routes show it. Each function appends to an array, so that several nodes'
 * runs can share one, and names the host in each item. `topology` is NULL for another machine's
 * run, whose cores, packages and memory nodes are then null. */
#pragma once

#include "lib/events/metrics.h"
#include "lib/util/json.h"
#include "lib/util/topology.h"

/* {host, cpu, core, package, numa, cpu_s, counters, metrics, energy_j, power_w} */
void placement_add_cpus(json_t *array, const struct run *run, const struct topology *topology,
                        const struct metrics *metrics);

/* {host, pid, tid, name, cpu_s, wait_s, cpus: [{cpu, core, package, numa, cpu_s, percent}]} */
void placement_add_threads(json_t *array, const struct run *run, const struct topology *topology);

/* {host, core, package, numa, cpus: [{cpu, given, cpu_s, threads: [{pid, tid, name, cpu_s,
 * percent}]}]}, for every core of the machine. `percent` is of that thread's time. */
void placement_add_cores(json_t *array, const struct run *run, const struct topology *topology);

/* {host, numa, bytes} */
void placement_add_memory(json_t *array, const struct run *run);
