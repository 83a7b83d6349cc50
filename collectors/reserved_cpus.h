/* The CPUs that a scheduler keeps for the system, as its cgroups show them. */
#pragma once

#include "lib/util/cpus.h"

/* Adds the online CPUs that no job beside the one in the cgroup at `path` could be given. `own` is
 * that job's cpuset. More than half of the node is not taken for a reservation. */
void reserved_cpus_add(const char *path, const struct cpus *own, const struct cpus *online,
                       struct cpus *reserved);
