/* A table of tracks, found by run and CPU. A zeroed one is empty. */
#pragma once

#include "lib/util/base.h"

struct tracks_entry {
    int64_t run;
    int cpu;
    uint32_t mark; /* this and the rest are for the table's user, and start as zeros */
    const char *job_id;
    void *data;
};

struct tracks {
    struct tracks_entry *entries; /* in the order of their coming */
    size_t count;
    uint32_t *slots;
    size_t n_slots;
};

/* Adds the entry if it is new. It is valid until the next call. */
struct tracks_entry *tracks_find(struct tracks *tracks, int64_t run, int cpu);

/* Puts the entries in the order of blocks: by shard, run and CPU. */
void tracks_sort(struct tracks *tracks);

void tracks_release(struct tracks *tracks);
#define AUTO_TRACKS __attribute__((cleanup(tracks_release)))
