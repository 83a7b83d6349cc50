#include "lib/samples/spread.h"

#include "lib/util/alloc.h"

struct column_sums {
    int cohort;
    size_t column;
    struct cohort_sum *ticks;
};

static bool is_place_of(const struct block_series *place, const struct block_series *member)
{
    return place->column == member->column && track_cohort(place->cpu) == track_cohort(member->cpu);
}

void spreader_start(struct spreader *spreader, const struct block *block)
{
    spreader->active = true;
    spreader->member = block->series;
    spreader->place = SIZE_MAX;
    free(TAKE(spreader->amounts));
}

bool spreader_next(struct spreader *spreader, struct block *block)
{
    if (spreader->active) {
        block->series = spreader->member;
        while (++spreader->place < spreader->n_places)
            if (is_place_of(&spreader->places[spreader->place], &spreader->member)) {
                block->series.cpu = track_cpu(spreader->places[spreader->place].cpu);
                return true;
            }
        spreader->active = false;
    }
    if (!block_next(block))
        return false;
    if (track_cohort(block->series.cpu) >= 0 && !track_is_member(block->series.cpu))
        *APPEND(spreader->places, spreader->n_places) = block->series;
    return true;
}

static bool decode(const struct block *block, const struct block_series *series, const void *data,
                   size_t size, int64_t *items)
{
    struct block at = *block;
    at.series = *series;
    return block_decode(&at, data, size, items);
}

/* By tick; NULL if the data is damaged. `items` is scratch. */
static const struct cohort_sum *find_sums(struct spreader *spreader, const struct block *block,
                                          const void *data, size_t size, int64_t *items)
{
    const struct block_series *member = &spreader->member;
    for (size_t i = 0; i < spreader->n_columns; i++)
        if (spreader->columns[i].cohort == track_cohort(member->cpu) &&
            spreader->columns[i].column == member->column)
            return spreader->columns[i].ticks;
    AUTO_FREE struct cohort_sum *ticks = xcalloc(block->n_ticks, sizeof(*ticks));
    for (size_t i = 0; i < spreader->n_places; i++) {
        if (!is_place_of(&spreader->places[i], member))
            continue;
        if (!decode(block, &spreader->places[i], data, size, items))
            return NULL;
        for (size_t tick = 0; tick < block->n_ticks; tick++)
            cohort_sum_add(&ticks[tick], items[tick]);
    }
    struct column_sums *found = APPEND(spreader->columns, spreader->n_columns);
    *found = (struct column_sums){track_cohort(member->cpu), member->column, TAKE(ticks)};
    return found->ticks;
}

bool spreader_decode(struct spreader *spreader, const struct block *block, const void *data,
                     size_t size, int64_t *items)
{
    if (!spreader->active)
        return block_decode(block, data, size, items);
    if (!spreader->amounts) {
        if (!decode(block, &spreader->member, data, size, items))
            return false;
        spreader->amounts = xmemdup(items, block->n_ticks, sizeof(*items));
    }
    const struct cohort_sum *sums = find_sums(spreader, block, data, size, items);
    if (!sums || !decode(block, &spreader->places[spreader->place], data, size, items))
        return false;
    for (size_t i = 0; i < block->n_ticks; i++) {
        int64_t amount = spreader->amounts[i];
        if (sample_is_value(amount) && sample_is_value(items[i]))
            items[i] = sample_of((double)amount * cohort_share(&sums[i], (double)items[i]));
        else if (amount == SAMPLE_MISSING || sample_is_value(items[i]))
            items[i] = amount;
    }
    return true;
}

void spreader_release(struct spreader *spreader)
{
    while (spreader->n_columns)
        free(spreader->columns[--spreader->n_columns].ticks);
    free(spreader->columns);
    free(spreader->places);
    free(spreader->amounts);
    *spreader = (struct spreader){0};
}
