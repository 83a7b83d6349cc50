/* The child process of a load. */
#pragma once

#include "cli/selftest/load.h"

/* Goes through three stages: it gets ready, starts its job, and does the load and fills in its
 * truth. After each it sends an int on `channel`, which is 0 or an errno, and waits for a byte. It
 * dies with `parent`. */
_Noreturn void load_process_main(const struct tested_node *node, const struct load *load,
                                 pid_t parent, int channel);
