#include "lib/samples/join.h"

#include "lib/util/alloc.h"

static bool same_columns(const struct block *a, const struct block *b)
{
    for (size_t i = 0; i < MIN(a->n_columns, b->n_columns); i++)
        if (!streq(a->columns[i], b->columns[i]))
            return false;
    return a->n_columns == b->n_columns;
}

size_t merge_count(const struct merge_input *inputs, size_t count)
{
    size_t ticks = 0, joined = 0;
    while (joined < count && (ticks += inputs[joined].block.n_ticks) <= BLOCK_TICK_LIMIT &&
           same_columns(&inputs[0].block, &inputs[joined].block))
        joined++;
    return joined;
}

size_t merge_blocks(struct merge_input *inputs, size_t count, struct block_maker *out)
{
    size_t ticks = 0;
    for (size_t i = 0; i < count; i++)
        ticks += inputs[i].block.n_ticks;
    AUTO_FREE int64_t *time_us = xcalloc(3 * ticks, sizeof(int64_t));
    int64_t *span_us = time_us + ticks, *items = span_us + ticks;
    AUTO_FREE bool *more = xcalloc(count, sizeof(*more));
    for (size_t i = 0, at = 0; i < count; at += inputs[i++].block.n_ticks) {
        struct block *block = &inputs[i].block;
        memcpy(time_us + at, block->time_us, block->n_ticks * sizeof(int64_t));
        memcpy(span_us + at, block->span_us, block->n_ticks * sizeof(int64_t));
        more[i] = block_next(block);
    }
    block_begin(out, inputs[0].block.columns, inputs[0].block.n_columns, time_us, span_us, ticks);

    for (;;) {
        const struct block_series *least = NULL;
        for (size_t i = 0; i < count; i++) {
            if (inputs[i].block.rest.bad)
                return i;
            if (more[i] && (!least || block_series_compare(&inputs[i].block.series, least) < 0))
                least = &inputs[i].block.series;
        }
        if (!least)
            return count;
        struct block_series name = *least;
        struct tally times = {0};
        for (size_t i = 0, at = 0; i < count; at += inputs[i++].block.n_ticks) {
            struct block *block = &inputs[i].block;
            if (!more[i] || block_series_compare(&block->series, &name) != 0) {
                for (size_t tick = 0; tick < block->n_ticks; tick++)
                    items[at + tick] = SAMPLE_MISSING;
                continue;
            }
            if (!block_decode(block, inputs[i].data.data, inputs[i].data.length, items + at))
                return i;
            tally_merge(&times, &block->series.tally);
            more[i] = block_next(block);
        }
        block_add(out, &name, items, &times);
    }
}
