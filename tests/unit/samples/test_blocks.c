#include "lib/samples/join.h"
#include "lib/samples/ticks.h"
#include "lib/util/alloc.h"
#include "tests/unit/check.h"

static int64_t random_item(uint64_t *seed, int style, int64_t last)
{
    uint64_t wide = random_below(seed, UINT64_MAX);
    switch (random_below(seed, 8) ? style : (int)random_below(seed, 6)) {
    case 0:
        return SAMPLE_MISSING + (int64_t)random_below(seed, 3);
    case 1:
        return last;
    case 2:
        return (int64_t)wide;
    case 3:
        return (int64_t)unzigzag(wide >> random_below(seed, 64));
    case 4:
        return wide & 1 ? INT64_MAX : SAMPLE_DEFERRED + 1;
    default:
        return 2500000000 + (int64_t)random_below(seed, 1000000);
    }
}

static void any_series_comes_back_and_a_cut_one_is_refused(UNUSED void **state)
{
    uint64_t seed = 1;
    int64_t items[300], decoded[300];
    for (int round = 0; round < 3000; round++) {
        size_t count = 1 + random_below(&seed, round % 2 ? 300 : 4);
        for (size_t i = 0; i < count; i++)
            items[i] = random_item(&seed, round / 2 % 6, i ? items[i - 1] : 7);
        AUTO_BUF struct buf out = {0};
        codec_encode(items, count, &out);
        AUTO_FREE uint8_t *exact = xmemdup(out.data, out.length, 1);
        assert_true(codec_decode(exact, out.length, decoded, count));
        assert_memory_equal(decoded, items, count * sizeof(*items));
        assert_false(codec_decode(exact, out.length - 1, decoded, count));
    }
}

static void noise_costs_little_more_than_its_entropy(UNUSED void **state)
{
    uint64_t seed = 2;
    int64_t items[1000];
    /* The sum of four draws from 2^20 has 21.25 bits. */
    for (size_t i = 0; i < ARRAY_LEN(items); i++) {
        items[i] = 2500000000;
        for (int k = 0; k < 4; k++)
            items[i] += (int64_t)random_below(&seed, 1 << 20);
    }
    AUTO_BUF struct buf out = {0};
    codec_encode(items, ARRAY_LEN(items), &out);
    assert_near((double)out.length * 8 / 1000, 21.25, 0.5);
}

static void absent_and_constant_series_take_no_data(UNUSED void **state)
{
    int64_t time_us[100], span_us[100], constant[100], absent[100];
    for (int i = 0; i < 100; i++) {
        time_us[i] = i * US_PER_S;
        span_us[i] = US_PER_S;
        constant[i] = 42;
        absent[i] = SAMPLE_MISSING;
    }
    AUTO_BLOCK_MAKER struct block_maker maker = {0};
    block_begin(&maker, (const char *[]){"a", "b", COLUMN_ALIVE}, 3, time_us, span_us, 100);
    size_t before = maker.header.length;
    block_add(&maker, &(struct block_series){.column = 0}, absent, NULL);
    assert_int_equal(maker.header.length, before);
    block_add(&maker, &(struct block_series){.column = 1}, constant, NULL);
    assert_in_range(maker.header.length - before, 1, 5);
    assert_int_equal(maker.data.length, 0);
}

enum { TICKS = 40, CPUS = 3, RUNS = 3, COLUMNS = 4 };

struct staged {
    struct merge_input inputs[TICKS];
    size_t count;
};

static int keep(const struct block_maker *block, int shard, UNUSED int64_t minute, void *context)
{
    struct staged *staged = context;
    struct merge_input *input = &staged->inputs[staged->count++];
    assert_int_equal(shard, 0);
    buf_add(&input->header, block->header.data, block->header.length);
    buf_add(&input->data, buf_text(&block->data), block->data.length);
    assert_true(block_open(&input->block, input->header.data, input->header.length));
    return 0;
}

/* Tracks come and go, in changing order and width, and the clock steps both ways. */
static void stage_random_ticks(uint64_t *seed, int64_t truth[RUNS][CPUS][COLUMNS][TICKS],
                               int64_t *time_us, struct staged *staged)
{
    static const char *const columns[] = {"a", "b", "c", "d"}, *const ids[] = {NULL, "one", "two"};
    struct ticks ticks = {0};
    for (int tick = 0; tick < TICKS; tick++) {
        struct track tracks[RUNS * CPUS];
        int64_t values[RUNS * CPUS][COLUMNS];
        size_t count = 0, turn = random_below(seed, RUNS * CPUS);
        for (size_t i = turn; i < turn + RUNS * CPUS; i++) {
            int run = (int)(i % RUNS), cpu = (int)(i / RUNS % CPUS);
            size_t width = random_below(seed, COLUMNS + 1);
            for (size_t k = 0; k < COLUMNS; k++)
                truth[run][cpu][k][tick] = values[count][k] =
                    k < width ? random_item(seed, 3 + (int)k % 3, 0) : SAMPLE_MISSING;
            tracks[count] = (struct track){cpu - 1, run, ids[run], values[count], width};
            count += width > 0;
        }
        time_us[tick] = (1700000000 + (tick % 9 ? tick : (int)random_below(seed, 9999))) * US_PER_S;
        ticks_add(&ticks,
                  &(struct sample){time_us[tick], 1000 + tick, columns, 4, 1, tracks, count},
                  &(struct run_spans){0});
        if (tick + 1 == TICKS || random_below(seed, 6) == 0) {
            assert_int_equal(ticks_to_blocks(&ticks, keep, staged), 0);
            ticks_clear(&ticks);
        }
    }
    ticks_release(&ticks);
}

static void staging_and_joining_keep_every_item(UNUSED void **state)
{
    for (uint64_t round = 0, seed = 3; round < 50; round++) {
        int64_t truth[RUNS][CPUS][COLUMNS][TICKS], time_us[TICKS], items[TICKS];
        struct staged staged = {0};
        stage_random_ticks(&seed, truth, time_us, &staged);
        AUTO_BLOCK_MAKER struct block_maker joined = {0};
        assert_int_equal(merge_count(staged.inputs, staged.count), staged.count);
        assert_int_equal(merge_blocks(staged.inputs, staged.count, &joined), staged.count);

        AUTO_BLOCK struct block block = {0};
        assert_true(block_open(&block, joined.header.data, joined.header.length));
        assert_memory_equal(block.time_us, time_us, sizeof(time_us));
        assert_int_equal(block.span_us[TICKS - 1], 1000 + TICKS - 1);
        int unseen = 0;
        for (int64_t *item = &truth[0][0][0][0]; item < &truth[0][0][0][0] + sizeof(truth) / 8;)
            unseen += *item++ != SAMPLE_MISSING;
        for (const struct block_series *series = &block.series; block_next(&block);) {
            assert_true(block_decode(&block, joined.data.data, joined.data.length, items));
            assert_true(streq(series->job_id, ((char *[]){NULL, "one", "two"})[series->run]));
            if (series->column == COLUMNS)
                continue;
            assert_memory_equal(items, truth[series->run][series->cpu + 1][series->column],
                                sizeof(items));
            for (int i = 0; i < TICKS; i++)
                unseen -= items[i] != SAMPLE_MISSING;
        }
        assert_int_equal(unseen, 0);
        for (size_t i = 0; i < staged.count; i++) {
            buf_release(&staged.inputs[i].header);
            buf_release(&staged.inputs[i].data);
            block_release(&staged.inputs[i].block);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_series_comes_back_and_a_cut_one_is_refused),
        cmocka_unit_test(noise_costs_little_more_than_its_entropy),
        cmocka_unit_test(absent_and_constant_series_take_no_data),
        cmocka_unit_test(staging_and_joining_keep_every_item),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
