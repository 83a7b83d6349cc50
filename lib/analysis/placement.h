/* What a run's thread times and memory say about its placement. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/topology.h"

/* From this `stacked_share`, a run's threads count as stacked. */
#define STACKED_SHARE 0.25

/* The work that a run's threads may bring to each CPU, going by their affinity masks. This tells
 * threads that were pinned together from those that the kernel put together. Start from zeros. */
struct affinity_load {
    float threads[CPU_LIMIT];
};

/* `weight` is the thread's CPU time over that of the run's busiest thread. */
void placement_add_affinity(struct affinity_load *load, const struct cpus *allowed, double weight);

/* Keeps in the run what the affinities at one moment show. */
void placement_note_affinity(struct run *run, const struct affinity_load *load);

/* Fills in the run's placement members, from busy_threads to remote_numa, out of its parts.
 * Those whose inputs are absent stay unknown; docs/analysis.md defines them. `allotted` says that
 * its CPUs or their number were stated, and are not just where its tasks were seen to be bound. */
void placement_summarize(struct run *run, const struct topology *topology, bool allotted);
