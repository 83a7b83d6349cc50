/* What a run's time line says about when it worked. */
#pragma once

#include "lib/runs/run.h"

/* A run is at work while it uses this share of a CPU or a GPU, or is blocked on storage for that
 * share of the time; or while it moves that much data. */
#define WORKING_SHARE 0.1
#define WORKING_BYTES_PER_S 1e6
