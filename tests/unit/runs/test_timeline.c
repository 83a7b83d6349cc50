#include "lib/runs/merge.h"
#include "lib/runs/timeline_format.h"
#include "lib/util/alloc.h"
#include "tests/unit/check.h"

#define START_US (INT64_C(1800000000) * US_PER_S)
#define AT(seconds) (START_US + (int64_t)((seconds)*US_PER_S))

static struct timeline *steady(double from_s, double until_s, double cpus)
{
    struct timeline *timeline = timeline_new(AT(from_s), US_PER_S);
    timeline_add(timeline, TIMELINE_CPU_S, AT(from_s), AT(until_s), cpus * (until_s - from_s));
    return timeline;
}

/* Ticks of random lengths, with noise in every column. `totals` gets what went in. */
static struct timeline *noisy(uint64_t *seed, int ticks, double totals[TIMELINE_COLUMNS])
{
    int64_t now_us = START_US + (int64_t)random_below(seed, 1000 * US_PER_S);
    struct timeline *timeline = timeline_new(now_us, (int64_t)random_below(seed, 2 * US_PER_S));
    double scale = pow(10, (double)random_below(seed, 12));
    memset(totals, 0, TIMELINE_COLUMNS * sizeof(*totals));
    while (ticks--) {
        int64_t from_us = now_us;
        now_us += 1 + (int64_t)random_below(seed, 3 * US_PER_S);
        for (int column = TIMELINE_CPU_S; column < TIMELINE_COLUMNS; column++) {
            double value = scale * (double)(1 + random_below(seed, 1000)) / 7;
            timeline_add(timeline, column, from_us, now_us, value);
            totals[column] = timeline_columns[column].level ? fmax(totals[column], value)
                                                            : totals[column] + value;
        }
    }
    return timeline;
}

static void test_a_short_run_has_a_bucket_for_each_second(UNUSED void **state)
{
    AUTO_TIMELINE struct timeline *timeline = steady(0.5, 3.25, 2);
    assert_int_equal(timeline->count, 4);
    assert_near(timeline_span_s(timeline, 0), 0.5, 1e-9);
    assert_near(timeline_span_s(timeline, 3), 0.25, 1e-9);
    for (size_t i = 0; i < timeline->count; i++) {
        assert_near(timeline_rate(timeline, TIMELINE_CPU_S, i), 2, 1e-9);
        assert_missing(timeline_value(timeline, TIMELINE_READ_BYTES, i));
    }
}

static void test_a_gap_is_unknown_and_lowers_no_rate(UNUSED void **state)
{
    AUTO_TIMELINE struct timeline *timeline = steady(0, 10.5, 4);
    timeline_add(timeline, TIMELINE_GAP_S, AT(10.5), AT(100.5), 90);
    timeline_add(timeline, TIMELINE_CPU_S, AT(100.5), AT(1000), 4 * 899.5);
    assert_int_equal(timeline->width_us, 8 * US_PER_S);
    for (size_t i = 0; i < timeline->count; i++)
        if (i >= 2 && i < 12)
            assert_missing(timeline_rate(timeline, TIMELINE_CPU_S, i));
        else
            assert_near(timeline_rate(timeline, TIMELINE_CPU_S, i), 4, 1e-9);
}

static void test_growing_and_storing_keep_the_totals(UNUSED void **state)
{
    for (uint64_t seed = 1, round = 0; round < 60; round++) {
        double totals[TIMELINE_COLUMNS];
        int ticks = 1 + (int)random_below(&seed, round % 2 ? 2000 : 20);
        AUTO_TIMELINE struct timeline *timeline = noisy(&seed, ticks, totals);
        assert_in_range(timeline->count, ticks > 200 ? 64 : 1, TIMELINE_BUCKET_LIMIT);

        AUTO_BUF struct buf packed = {0};
        timeline_pack(timeline, &packed);
        assert_in_range(packed.length, 1, 260 * (TIMELINE_COLUMNS - 1));
        AUTO_TIMELINE struct timeline *stored = timeline_unpack(packed.data, packed.length, NULL);
        for (int column = TIMELINE_CPU_S; column < TIMELINE_COLUMNS; column++) {
            assert_near(timeline_total(timeline, column), totals[column], 1e-9 * totals[column]);
            assert_near(timeline_total(stored, column), totals[column], 3e-4 * totals[column]);
        }

        AUTO_JSON json_t *exported = timeline_to_json(timeline), *again = timeline_to_json(stored);
        AUTO_TIMELINE struct timeline *imported = timeline_from_json(exported, NULL);
        AUTO_JSON json_t *passed_on = timeline_to_json(imported);
        assert_true(json_equal(exported, again));
        assert_true(json_equal(exported, passed_on));

        /* The sanitizers judge what damaged bytes do. */
        packed.data[random_below(&seed, packed.length)] ^= 0x55;
        timeline_free(timeline_unpack(packed.data, random_below(&seed, packed.length + 1), NULL));
    }
}

static void test_nodes_add_up_whatever_their_lengths(UNUSED void **state)
{
    AUTO_TIMELINE struct timeline *a = steady(0, 512, 1), *b = steady(100, 140, 8);
    timeline_add(a, TIMELINE_MEMORY_BYTES, AT(0), AT(512), 100);
    timeline_add(b, TIMELINE_MEMORY_BYTES, AT(100), AT(140), 50);
    timeline_add(a, TIMELINE_READ_BYTES, AT(0), AT(512), 512);
    timeline_add(b, TIMELINE_GPU_BUSY_S, AT(100), AT(140), 20);
    timeline_add(a, TIMELINE_GAP_S, AT(400), AT(401), 1);
    AUTO_TIMELINE struct timeline *sum = timeline_merge(b, a);
    assert_int_equal(sum->width_us, 4 * US_PER_S);
    assert_near(timeline_rate(sum, TIMELINE_CPU_S, 24), 1, 1e-9);
    assert_near(timeline_rate(sum, TIMELINE_CPU_S, 25), 9, 1e-9);
    assert_near(timeline_value(sum, TIMELINE_MEMORY_BYTES, 34), 150, 0);
    assert_near(timeline_value(sum, TIMELINE_MEMORY_BYTES, 35), 100, 0);
    assert_near(timeline_total(sum, TIMELINE_GPU_BUSY_S), 20, 1e-9);
    assert_missing(timeline_total(sum, TIMELINE_READ_BYTES));
    assert_missing(timeline_value(sum, TIMELINE_CPU_S, 100));
}

static void test_one_nodes_time_line_is_not_the_jobs(UNUSED void **state)
{
    AUTO_RUN struct run *a = run_new(), *b = run_new();
    a->cpu_s = b->cpu_s = 10;
    a->timeline = steady(0, 10, 1);
    AUTO_RUN struct run *lacking = run_merge(a, b);
    assert_null(lacking->timeline);
    b->cpu_s = 0;
    AUTO_RUN struct run *whole = run_merge(b, a);
    assert_near(timeline_total(whole->timeline, TIMELINE_CPU_S), 10, 1e-9);
}

static void test_bad_json_is_refused_with_its_cause(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"[]", "must be an object"},
        {"{\"step_s\": 1}", "needs a start"},
        {"{\"start\": 20, \"end\": 10, \"step_s\": 1}", "no earlier"},
        {"{\"start\": 10, \"end\": 20, \"step_s\": 3}", "power of two"},
        {"{\"start\": 10, \"end\": 20}", "power of two"},
        {"{\"start\": 10, \"end\": 2000, \"step_s\": 1}", "more than 128"},
        {"{\"start\": 10, \"end\": 12, \"step_s\": 1, \"cpu_s\": [1]}", "array of 2"},
        {"{\"start\": 10, \"end\": 12, \"step_s\": 1, \"cpu_s\": [1, -1]}", "cpu_s of timeline"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_t *json = json_loads(cases[i][0], 0, NULL);
        struct error error;
        assert_null(timeline_from_json(json, &error));
        assert_contains(error.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_short_run_has_a_bucket_for_each_second),
        cmocka_unit_test(test_a_gap_is_unknown_and_lowers_no_rate),
        cmocka_unit_test(test_growing_and_storing_keep_the_totals),
        cmocka_unit_test(test_nodes_add_up_whatever_their_lengths),
        cmocka_unit_test(test_one_nodes_time_line_is_not_the_jobs),
        cmocka_unit_test(test_bad_json_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
