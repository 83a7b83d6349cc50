/* What a run's thread times and memory say about its placement. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/topology.h"

/* Fills in the run's placement members, from busy_threads to remote_numa, out of its parts.
 * Those whose inputs are absent stay unknown; docs/analysis.md defines them. `allotted` says that
 * its CPUs or their number were stated, and are not just where its tasks were seen to be bound. */
void placement_summarize(struct run *run, const struct topology *topology, bool allotted);
