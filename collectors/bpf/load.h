/* Loads the BPF program. Needs privilege; all that follows needs only the descriptors. */
#pragma once

#include "collectors/bpf/abi.h"
#include "lib/util/error.h"

enum exact_fd {
    EXACT_FD_GLOBALS,
    EXACT_FD_STATES,
    EXACT_FD_ENTRIES,
    EXACT_FD_COUNTERS,
    EXACT_FD_SPILL,
    EXACT_FD_LINEAGES,
    EXACT_FD_THREADS,
    EXACT_FD_COMMANDS,
    EXACT_FD_TAGS,
    EXACT_FD_USERS,
    EXACT_FD_ENVIRONMENTS,
    EXACT_FD_WAKEUPS,
    EXACT_FD_LEAVES,
    EXACT_FD_FLUSH,
    EXACT_FD_TIMER,
    EXACT_FD_CPU_LEAF,
    EXACT_FD_TASK_LEAF,
    EXACT_FD_LINKS, /* closing these detaches the program */
    EXACT_FD_CHANGE_LINKS = EXACT_FD_LINKS + 7,
    EXACT_FD_COUNT = EXACT_FD_CHANGE_LINKS + 4,
};

static inline size_t exact_entry_size(const struct exact_shape *shape)
{
    return sizeof(struct exact_entry) + shape->counters * sizeof(struct exact_reading);
}

/* Fills all of `fds`, which the caller closes, or none. */
int exact_load(const struct exact_shape *shape, int fds[EXACT_FD_COUNT], struct error *error);
