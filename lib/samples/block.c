#include "lib/samples/block.h"

#include "lib/util/alloc.h"

enum { FORMAT = 1 };

/* Bounds on a header's times, under which their sums cannot overflow. */
#define SPAN_LIMIT_US (INT64_C(1) << 44)
#define TIME_LIMIT_US (INT64_C(1) << 60)

/* The low bits of the number that starts a series' entry; the rest is its column. */
enum {
    NEW_RUN = 1 << 0,
    NEW_CPU = 1 << 1,
    SPARSE = 1 << 2, /* some items are not values, or the run did not fill its ticks */
    FLAG_BITS = 3,
};

void tally_merge(struct tally *tally, const struct tally *other)
{
    tally->sum = add_wrapping(tally->sum, other->sum);
    tally->values = add_wrapping(tally->values, other->values);
    tally->counted_us = add_wrapping(tally->counted_us, other->counted_us);
    tally->resting_us = add_wrapping(tally->resting_us, other->resting_us);
}

int64_t tally_total(const struct tally *tally)
{
    if (!tally->values)
        return SAMPLE_MISSING;
    double rest = ratio((double)tally->sum * (double)tally->resting_us, (double)tally->counted_us);
    return fabs(rest) < 0x1p62 ? add_wrapping(tally->sum, llround(rest)) : tally->sum;
}

int block_series_compare(const struct block_series *a, const struct block_series *b)
{
    if (a->run != b->run)
        return a->run < b->run ? -1 : 1;
    if (a->cpu != b->cpu)
        return a->cpu < b->cpu ? -1 : 1;
    return (a->column > b->column) - (a->column < b->column);
}

int64_t tick_minute(int64_t time_us, int64_t span_us)
{
    return (time_us - span_us / 2) / (60 * US_PER_S) * 60;
}

static bool get_sized(struct cursor *in, int64_t *items, size_t count)
{
    uint64_t size = varint_get(in);
    if (size > (size_t)(in->end - in->at))
        return false;
    in->at += size;
    return codec_decode(in->at - size, size, items, count);
}

static bool get_ticks(struct block *block, struct cursor *in)
{
    size_t count = block->n_ticks;
    block->time_us = xrealloc(block->time_us, 2 * count, sizeof(int64_t));
    block->span_us = block->time_us + count;
    int64_t time_us = (int64_t)unzigzag(varint_get(in));
    if (!get_sized(in, block->span_us, count) || !get_sized(in, block->time_us, count))
        return false;
    block->sampled_us = 0;
    for (size_t i = 0; i < count; i++) {
        time_us = add_wrapping(add_wrapping(time_us, block->span_us[i]), block->time_us[i]);
        if (block->span_us[i] < 1 || block->span_us[i] > SPAN_LIMIT_US ||
            time_us < -TIME_LIMIT_US || time_us > TIME_LIMIT_US)
            return false;
        block->time_us[i] = time_us;
        block->sampled_us += block->span_us[i];
    }
    return true;
}

bool block_open(struct block *block, const void *header, size_t size)
{
    if (!size)
        return false;
    struct cursor in = {header, (const uint8_t *)header + size};
    uint64_t format = varint_get(&in), ticks = varint_get(&in), columns = varint_get(&in);
    if (format != FORMAT || !ticks || ticks > BLOCK_TICK_LIMIT || !columns || columns > size)
        return false;
    block->n_ticks = ticks;
    block->n_columns = columns;
    block->columns = xrealloc(block->columns, columns, sizeof(*block->columns));
    for (size_t i = 0; i < columns; i++)
        block->columns[i] = cursor_text(&in);
    if (!get_ticks(block, &in))
        return false;
    block->series = (struct block_series){.cpu = TRACK_NODE};
    block->rest = in;
    return !in.bad;
}

bool block_next(struct block *block)
{
    struct cursor *in = &block->rest;
    struct block_series *series = &block->series;
    if (in->at == in->end || in->bad)
        return false;
    uint64_t entry = varint_get(in);
    if (entry & NEW_RUN) {
        series->run = (int64_t)unzigzag(varint_get(in));
        series->job_id = series->run ? cursor_text(in) : NULL;
    }
    uint64_t cpu = entry & NEW_CPU ? varint_get(in) : (uint64_t)series->cpu + 1;
    series->column = entry >> FLAG_BITS;
    series->tally = (struct tally){(int64_t)unzigzag(varint_get(in)), (int64_t)block->n_ticks,
                                   block->sampled_us};
    if (entry & SPARSE) {
        series->tally.values = (int64_t)varint_get(in);
        series->tally.counted_us = (int64_t)varint_get(in);
        series->tally.resting_us = (int64_t)varint_get(in);
    }
    series->offset += series->size;
    series->size = varint_get(in);
    in->bad |= cpu > INT32_MAX || !track_is_valid((int)cpu - 1) ||
               series->column >= block->n_columns || series->size > INT32_MAX;
    series->cpu = in->bad ? TRACK_NODE : (int)cpu - 1;
    return !in->bad;
}

bool block_decode(const struct block *block, const void *data, size_t size, int64_t *items)
{
    const struct block_series *series = &block->series;
    if (series->size == 0) {
        for (size_t i = 0; i < block->n_ticks; i++)
            items[i] = series->tally.sum / (int64_t)block->n_ticks;
        return true;
    }
    if (series->offset + series->size > size ||
        !codec_decode((const uint8_t *)data + series->offset, series->size, items, block->n_ticks))
        return false;
    /* The total doubles as a checksum. */
    int64_t sum = 0;
    for (size_t i = 0; i < block->n_ticks; i++)
        sum = add_wrapping(sum, sample_is_value(items[i]) ? items[i] : 0);
    return sum == series->tally.sum;
}

void block_release(struct block *block)
{
    free(block->time_us);
    free(block->columns);
    *block = (struct block){0};
}

/* `data` is still empty, and serves as scratch. */
static void put_sized(struct block_maker *maker, const int64_t *items)
{
    codec_encode(items, maker->n_ticks, &maker->data);
    varint_put(&maker->header, maker->data.length);
    buf_add(&maker->header, maker->data.data, maker->data.length);
    buf_clear(&maker->data);
}

void block_begin(struct block_maker *maker, const char *const *columns, size_t n_columns,
                 const int64_t *time_us, const int64_t *span_us, size_t n_ticks)
{
    *maker = (struct block_maker){
        maker->header,          maker->data,          n_ticks, span_us, .cpu = TRACK_NODE,
        .first_us = time_us[0], .last_us = time_us[0]};
    buf_clear(&maker->header);
    buf_clear(&maker->data);
    varint_put(&maker->header, FORMAT);
    varint_put(&maker->header, n_ticks);
    varint_put(&maker->header, n_columns);
    for (size_t i = 0; i < n_columns; i++)
        buf_add(&maker->header, columns[i], strlen(columns[i]) + 1);

    /* A time is stored as how far the wall clock strayed from the span, which is seldom far. */
    AUTO_FREE int64_t *strayed_us = xcalloc(n_ticks, sizeof(*strayed_us));
    for (size_t i = 0; i < n_ticks; i++) {
        strayed_us[i] = i ? time_us[i] - time_us[i - 1] - span_us[i] : 0;
        maker->sampled_us += span_us[i];
        maker->first_us = MIN(maker->first_us, time_us[i]);
        maker->last_us = MAX(maker->last_us, time_us[i]);
    }
    varint_put(&maker->header, zigzag((uint64_t)(time_us[0] - span_us[0])));
    put_sized(maker, span_us);
    put_sized(maker, strayed_us);
}

void block_add(struct block_maker *maker, const struct block_series *name, const int64_t *items,
               const struct tally *times)
{
    struct tally tally = {0};
    bool constant = true;
    for (size_t i = 0; i < maker->n_ticks; i++) {
        tally_add(&tally, items[i], maker->span_us[i]);
        constant &= items[i] == items[0];
    }
    if (constant && items[0] == SAMPLE_MISSING)
        return;
    if (times) {
        tally.counted_us = times->counted_us;
        tally.resting_us = times->resting_us;
    }

    struct buf *header = &maker->header;
    bool sparse = tally.values < (int64_t)maker->n_ticks || tally.counted_us != maker->sampled_us;
    unsigned flags = (name->run != maker->run ? NEW_RUN : 0) |
                     (name->cpu != maker->cpu ? NEW_CPU : 0) | (sparse ? SPARSE : 0);
    varint_put(header, name->column << FLAG_BITS | flags);
    if (flags & NEW_RUN)
        varint_put(header, zigzag((uint64_t)name->run));
    if (flags & NEW_RUN && name->run) {
        buf_puts(header, name->job_id ? name->job_id : "");
        buf_putc(header, '\0');
    }
    if (flags & NEW_CPU)
        varint_put(header, (uint64_t)name->cpu + 1);
    varint_put(header, zigzag((uint64_t)tally.sum));
    if (flags & SPARSE) {
        varint_put(header, (uint64_t)tally.values);
        varint_put(header, (uint64_t)tally.counted_us);
        varint_put(header, (uint64_t)tally.resting_us);
    }
    size_t before = maker->data.length;
    if (!constant || flags & SPARSE || tally.sum / (int64_t)maker->n_ticks != items[0])
        codec_encode(items, maker->n_ticks, &maker->data);
    varint_put(header, maker->data.length - before);
    maker->run = name->run;
    maker->cpu = name->cpu;
}

void block_maker_release(struct block_maker *maker)
{
    buf_release(&maker->header);
    buf_release(&maker->data);
}
