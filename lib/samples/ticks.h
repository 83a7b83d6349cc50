/* Samples queued in memory, in a form that is cheap to append to, and their conversion to
 * blocks. */
#pragma once

#include "lib/samples/block.h"

/* A zeroed one is empty. */
struct ticks {
    struct buf packed;
    size_t count;
    uint64_t layout; /* of the last sample */
};

/* The start and end of each current run, from which a tick's overlap with the run is worked out. A
 * zeroed one is empty. */
struct run_spans {
    struct run_span *items;
    size_t count;
};

/* Follows a run's start, and its end. False if it was running already, and still is. */
bool run_spans_note(struct run_spans *spans, const struct run *run);
void run_spans_release(struct run_spans *spans);

/* Copies the sample. A run that has tracks and is not in `spans` has the whole tick. */
void ticks_add(struct ticks *ticks, const struct sample *sample, struct run_spans *spans);

/* Makes blocks of all the ticks, and passes each to `emit` until that fails. The ticks are cut into
 * stretches within one minute and one layout; a stretch gives a block for shard 0 and then for each
 * other shard in use. The ticks stay as they are. */
int ticks_to_blocks(struct ticks *ticks,
                    int (*emit)(const struct block_maker *block, int shard, int64_t minute,
                                void *context),
                    void *context);

/* Keeps the memory. */
void ticks_clear(struct ticks *ticks);
void ticks_release(struct ticks *ticks);
