/* Turns the series of a cohort's member into one for each of the cohort's CPUs. */
#pragma once

#include "lib/samples/block.h"

/* For one block at a time. A zeroed one is empty. */
struct spreader {
    struct block_series *places; /* the cohorts' own series so far, which precede the members' */
    size_t n_places;
    struct column_sums *columns; /* worked out when first needed */
    size_t n_columns;

    bool active; /* then the block's `series` is one that is made from these two: */
    struct block_series member;
    size_t place;
    int64_t *amounts; /* the member's items, once they are decoded */
};

/* As block_next(), but after spreader_start() it first gives that member's series on each CPU.
 * Their `tally` is still the member's. */
bool spreader_next(struct spreader *spreader, struct block *block);

/* The block must be at a member's series. */
void spreader_start(struct spreader *spreader, const struct block *block);

/* As block_decode(). */
bool spreader_decode(struct spreader *spreader, const struct block *block, const void *data,
                     size_t size, int64_t *items);

/* Before the next block, too. */
void spreader_release(struct spreader *spreader);
