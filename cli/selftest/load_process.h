/* The child process of a load. */
#pragma once

#include "cli/selftest/load.h"

/* Gets ready, waits for a byte on `channel`, does the load and fills in its truth, and waits to be
 * killed. After each of the two stages it sends an int: 0, or an errno. It dies with `parent`. */
_Noreturn void load_process_main(const struct load *load, pid_t parent, int channel);
