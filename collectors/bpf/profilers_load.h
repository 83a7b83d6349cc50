/* Loads the BPF program that notices profilers. Needs privilege. */
#pragma once

#include "lib/util/error.h"

enum { PROFILERS_FD_TABLE, PROFILERS_FD_WAKEUPS, PROFILERS_FD_COUNT };

/* The program stays attached until the next call, or until this process ends. Fills all of `fds`,
 * which the caller closes, or none. With 0 `cpus` it only takes the last one away. */
int profilers_load(int cpus, int fds[PROFILERS_FD_COUNT], struct error *error);
