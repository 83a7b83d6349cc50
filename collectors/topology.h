/* The machine's layout, from hwloc. */
#pragma once

#include "lib/util/topology.h"

/* Loads the CPUs that are online now, whatever this process may run on. Those of `earlier` (may be
 * NULL) that have gone offline keep their places. Call topology_prepare() first. */
int topology_load(const struct topology *earlier, struct topology **topology, struct error *error);

/* Keeps hwloc's plugins unloaded. Sets the environment, so it must come before any thread. */
void topology_prepare(void);
