/* Joins blocks that follow one another into a long one. */
#pragma once

#include "lib/samples/block.h"

struct merge_input {
    struct buf header, data;
    struct block block; /* opened on `header`, and not yet moved */
};

/* How many of the first inputs can be joined: they have the same columns and fit in a block. */
size_t merge_count(const struct merge_input *inputs, size_t count);

/* Joins that many. Returns `count`, or else the index of an input that is damaged. */
size_t merge_blocks(struct merge_input *inputs, size_t count, struct block_maker *out);
