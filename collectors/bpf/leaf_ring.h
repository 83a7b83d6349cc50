/* The reader of the ring in which the BPF program leaves its samples for profiles. It makes no
 * system call. */
#pragma once

#include "collectors/bpf/mapping.h"
#include "collectors/bpf/profile_abi.h"
#include "lib/util/base.h"

/* A zeroed one is closed. */
struct leaf_ring {
    struct wakeups positions;
    char *data;
    size_t size;
};

/* Close it even on failure. */
int leaf_ring_open(struct leaf_ring *ring, int fd, int cpus);
void leaf_ring_close(struct leaf_ring *ring);

union leaf_record {
    abi_u32 kind;
    struct leaf_sample sample;
    struct leaf_file file;
};

/* Takes the oldest record; false if there is none. */
bool leaf_ring_take(struct leaf_ring *ring, union leaf_record *record);
