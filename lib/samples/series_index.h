/* An index of the series of each run and CPU. A zeroed one is empty. */
#pragma once

#include "lib/util/base.h"

struct series_entry {
    int64_t run;
    int cpu;
    uint32_t mark; /* this and the rest are for the table's user, and start as zeros */
    const char *job_id;
    void *data;
};

struct series_index {
    struct series_entry *entries; /* in the order of insertion */
    size_t count;
    uint32_t *slots;
    size_t n_slots;
};

/* Adds the entry if it is new. It is valid until the next call. */
struct series_entry *series_index_find(struct series_index *index, int64_t run, int cpu);

/* Puts the entries in the order of blocks: by shard, run and CPU. */
void series_index_sort(struct series_index *index);

void series_index_release(struct series_index *index);
#define AUTO_SERIES_INDEX __attribute__((cleanup(series_index_release)))
