#include "lib/runs/consumption.h"
#include "lib/util/alloc.h"
#include "lib/util/timefmt.h"
#include "tests/unit/check.h"

static struct run_consumption random_run(uint64_t *seed)
{
    AUTO_RUN struct run *run = run_new();
    run->state = RUN_FINISHED;
    run->start_us = 1 + (int64_t)random_below(seed, INT64_C(1) << 50);
    run->runtime_s = 1 + (double)random_below(seed, 1 << 30) / 1000;
    run->cpu_count = (int64_t)random_below(seed, 1 << 20);
    run->cpu_s = pow(10, (double)random_below(seed, 35) - 4);
    struct run_consumption consumed;
    run_consumption(run, &consumed);
    return consumed;
}

static void the_stored_form_is_read_back_whole_or_not_at_all(UNUSED void **state)
{
    uint64_t seed = 1;
    struct consumption sum = {0}, read;
    for (int i = 0; i < 200; i++) {
        struct run_consumption run = random_run(&seed);
        consumption_add(&sum, &run.whole, 1);
        AUTO_BUF struct buf data = {0};
        consumption_encode(&sum, &data);
        assert_true(consumption_decode((unsigned char *)data.data, data.length, &read));
        assert_memory_equal(&read, &sum, sizeof(sum));

        size_t size = random_below(&seed, data.length);
        AUTO_FREE unsigned char *cut = xmemdup(data.data, size, 1);
        assert_false(consumption_decode(cut, size, &read));
    }
}

static void the_parts_on_both_sides_of_an_edge_make_the_whole(UNUSED void **state)
{
    uint64_t seed = 2;
    for (int i = 0; i < 1000; i++) {
        struct run_consumption run = random_run(&seed);
        uint64_t length_us = (uint64_t)(run.span.until_us - run.span.since_us);
        int64_t edge_us = run.span.since_us + 1 + (int64_t)random_below(&seed, length_us - 1);
        struct consumption sum =
            consumption_within(&run.whole, run.span, (struct period){0, edge_us});
        struct consumption later =
            consumption_within(&run.whole, run.span, (struct period){edge_us, INT64_MAX});
        consumption_add(&sum, &later, 1);
        assert_true(sum.runs == 2);
        for (int k = 0; k < RESOURCE_COUNT; k++)
            assert_near((double)sum.amounts[k], (double)run.whole.amounts[k],
                        2 + 1e-14 * (double)run.whole.amounts[k]);
    }
}

static void each_period_of_the_calendar_follows_the_one_before(UNUSED void **state)
{
    static const int counts[] = {12, 4, 1};
    for (int unit = 0; unit < CALENDAR_UNIT_COUNT; unit++) {
        struct period before = {0}, period, found;
        for (int i = 0; i < 140 * counts[unit]; i++) {
            int year = 1970 + i / counts[unit], number = i % counts[unit];
            AUTO_FREE char *text =
                unit == CALENDAR_YEAR
                    ? xasprintf("%d", year)
                    : xasprintf("%d-%s%d", year, unit == CALENDAR_MONTH ? "0" : "Q", number + 1);
            AUTO_FREE char *day =
                xasprintf("%d-%02d-01T00:00:00.000Z", year, 1 + number * 12 / counts[unit]);
            int64_t previous_us;
            assert_int_equal(period_parse(unit, text, false, 0, &period, &previous_us, NULL), 0);
            assert_string_equal(time_format(period.since_us).text, day);
            assert_true(period.since_us == before.until_us && previous_us == before.since_us);
            period_parse(unit, "this", false, period.until_us - 1, &found, &previous_us, NULL);
            assert_memory_equal(&found, &period, sizeof(period));
            period_parse(unit, "last", false, period.until_us, &found, &previous_us, NULL);
            assert_memory_equal(&found, &period, sizeof(period));
            before = period;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stored_form_is_read_back_whole_or_not_at_all),
        cmocka_unit_test(the_parts_on_both_sides_of_an_edge_make_the_whole),
        cmocka_unit_test(each_period_of_the_calendar_follows_the_one_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
