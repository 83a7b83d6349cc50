/* A block holds many series over the same ticks. Its header has the ticks' times and each series'
 * name and total, so most questions need no more; its data has the values. docs/storage.md gives
 * the format. */
#pragma once

#include "lib/samples/codec.h"
#include "lib/samples/sample.h"

#define BLOCK_TICK_LIMIT 4096

/* A block has the CPUs of one shard. Shard 0 has the node's own tracks too, and all of cohorts. */
#define SHARD_CPUS 32
#define SHARD_LIMIT 128

static inline int shard_of(int cpu)
{
    return cpu < TRACK_CPU_LIMIT ? MAX(cpu, 0) / SHARD_CPUS : 0;
}

/* The name of the last column of every block. It marks the ticks of a run's life: the run's
 * TRACK_NODE has a value there at each of them, even if it was charged nothing. The value is the
 * number of microseconds of the tick that lie outside the run. */
#define COLUMN_ALIVE ""

/* The sum of some values, and the time behind it. */
struct tally {
    int64_t sum;
    int64_t values;
    int64_t counted_us; /* the run's part of the ticks that the sum covers */
    int64_t resting_us;
};

static inline void tally_add(struct tally *tally, int64_t item, int64_t span_us)
{
    if (sample_is_value(item)) {
        tally->sum = add_wrapping(tally->sum, item);
        tally->values++;
    }
    if (item == SAMPLE_RESTING)
        tally->resting_us = add_wrapping(tally->resting_us, span_us);
    else if (item != SAMPLE_MISSING)
        tally->counted_us = add_wrapping(tally->counted_us, span_us);
}

void tally_merge(struct tally *tally, const struct tally *other);

/* The sum, scaled over the resting ticks; SAMPLE_MISSING if there was no value. */
int64_t tally_total(const struct tally *tally);

/* The time within the run, from a tally of COLUMN_ALIVE. */
static inline int64_t tally_alive_us(const struct tally *tally)
{
    return (int64_t)((uint64_t)tally->counted_us - (uint64_t)tally->sum);
}

/* For this long after its end, a run may still be charged its deferred energy. */
#define AFTERMATH_US (3 * US_PER_S)

struct block_series {
    int64_t run;
    int cpu;
    size_t column;
    const char *job_id; /* NULL for run 0 */
    struct tally tally;
    size_t offset, size; /* in the data */
};

/* The order of series in a block: by run, CPU and column. */
int block_series_compare(const struct block_series *a, const struct block_series *b);

/* A block being read. It borrows the header's bytes. Start with a zeroed one; it can be opened
 * many times. */
struct block {
    size_t n_ticks, n_columns;
    int64_t *time_us, *span_us;
    int64_t sampled_us; /* the sum of the spans */
    const char **columns;
    struct block_series series; /* where block_next() has got to */
    struct cursor rest;
};

/* False if the header is damaged. */
bool block_open(struct block *block, const void *header, size_t size);

/* Moves to the next series. False at the end, or with `rest.bad` set if the header is damaged. */
bool block_next(struct block *block);

/* The current series' item at each tick. False if the data is damaged. */
bool block_decode(const struct block *block, const void *data, size_t size, int64_t *items);

void block_release(struct block *block);
#define AUTO_BLOCK __attribute__((cleanup(block_release)))

/* The start of the minute that has the middle of a tick, in seconds since 1970. */
int64_t tick_minute(int64_t time_us, int64_t span_us);

/* A block being made. Start with a zeroed one; it can be begun many times. */
struct block_maker {
    struct buf header, data;
    size_t n_ticks;
    const int64_t *span_us;
    int64_t sampled_us;
    int64_t first_us, last_us; /* the earliest and the latest time */
    int64_t run;
    int cpu;
};

/* From 1 to BLOCK_TICK_LIMIT ticks, with spans above 0 that must last until the last series. */
void block_begin(struct block_maker *maker, const char *const *columns, size_t n_columns,
                 const int64_t *time_us, const int64_t *span_us, size_t n_ticks);

/* Adds, in order, the series of that run, CPU and column, unless all its items are missing. `times`
 * has the time counted and the time sat out; NULL if the run filled each of its ticks. */
void block_add(struct block_maker *maker, const struct block_series *name, const int64_t *items,
               const struct tally *times);

void block_maker_release(struct block_maker *maker);
#define AUTO_BLOCK_MAKER __attribute__((cleanup(block_maker_release)))
