#include "lib/accounting/meter_check.h"
#include "tests/unit/check.h"

#define PACKAGE ((struct energy_counter){1e-6, 262143328850, HIGHEST_PART_W})

static void a_counter_wraps_at_its_range(UNUSED void **state)
{
    /* 1,795 s at 163.2 W pass the range once; reading only at the ends would give 30.8 kJ. */
    struct energy_counter counter = PACKAGE;
    double joules = 0;
    assert_missing(energy_counter_advance(&counter, 0, 0));
    for (int64_t second = 5; second <= 1795; second += 5)
        joules +=
            energy_counter_advance(&counter, second * 163200000 % 262143328850, second * NS_PER_S);
    assert_near(joules, 1795 * 163.2, 1e-6);
}

static void a_gap_that_could_hide_a_wrap_is_unknown(UNUSED void **state)
{
    struct energy_counter counter = PACKAGE;
    energy_counter_advance(&counter, 5000000, 0);
    assert_missing(energy_counter_advance(&counter, 6000000, 800 * NS_PER_S));
    assert_near(energy_counter_advance(&counter, 9000000, 801 * NS_PER_S), 3, 1e-9);
}

/* Whatever its power, its step and our interval, with reads that come late. */
static void a_sound_counter_is_never_doubted(UNUSED void **state)
{
    static const int64_t steps_ms[] = {1, 100, 1000}, intervals_ms[] = {10, 100, 1000, 10000};
    uint64_t seed = 14;
    for (int round = 0; round < 200; round++) {
        struct energy_counter counter = PACKAGE;
        int64_t step_ms = steps_ms[random_below(&seed, 3)], now_ms = 0;
        int64_t interval_ms = intervals_ms[random_below(&seed, 4)];
        uint64_t watts = 1 + random_below(&seed, 2000), drawn_uj = 0;
        uint64_t first = 1 + random_below(&seed, 262143) * 1000000;
        double joules = 0;
        energy_counter_advance(&counter, first, 0);
        for (int read = 0; read < 300; read++) {
            now_ms += 1 + (int64_t)random_below(&seed, 2 * interval_ms);
            drawn_uj = watts * 1000 * (uint64_t)(now_ms - now_ms % step_ms);
            joules += energy_counter_advance(&counter, (first + drawn_uj) % counter.range,
                                             now_ms * NS_PER_MS);
            assert_int_equal(counter.fault, METER_SOUND);
        }
        assert_near(joules, (double)drawn_uj / 1e6, 1e-3);
    }
}

/* Whether it takes up where it stopped, catches up, leaps or starts again from nothing. */
static void no_interval_gets_the_energy_of_another(UNUSED void **state)
{
    uint64_t seed = 15;
    for (int round = 0; round < 200; round++) {
        struct energy_counter counter = PACKAGE;
        uint64_t raw = 100000000000, kind = random_below(&seed, 4);
        int64_t from_s = 5 + (int64_t)random_below(&seed, 20);
        int64_t until_s = from_s + 2 + (int64_t)random_below(&seed, 60);
        const uint64_t changes[] = {0, (until_s - from_s) * 100000000, 90000000000, -raw};
        energy_counter_advance(&counter, raw, 0);
        for (int64_t second = 1; second < 100; second++) {
            bool stopped = second >= from_s && second < until_s;
            raw += (stopped ? 0 : 100000000) + (second == until_s ? changes[kind] : 0);
            double joules = energy_counter_advance(&counter, raw, second * NS_PER_S);
            if (second == until_s)
                assert_missing(joules);
            else
                assert_near(joules, stopped ? 0 : 100, 1e-9);
            assert_int_equal(counter.fault == METER_FROZEN, stopped && second > from_s);
        }
    }
}

static void short_intervals_let_no_higher_power_through(UNUSED void **state)
{
    struct energy_counter counter = {1, 0, HIGHEST_PART_W};
    for (int64_t read = 0; read < 500; read++) {
        double joules = energy_counter_advance(&counter, read * 500, read * 10 * NS_PER_MS);
        assert_true(read < 30 || isnan(joules));
    }
    assert_int_equal(counter.fault, METER_IMPOSSIBLE);
}

static int seconds_until_frozen(double watts_before, double watts_after, double load_after)
{
    struct power_watch watch = {0};
    for (int second = -100; second < 3600; second++)
        /* The meter lags the load by 3 s. */
        if (power_watch_add(&watch, second < 3 ? watts_before : watts_after,
                            second < 0 ? 0 : load_after, 1, 0))
            return second;
    return -1;
}

static void a_constant_power_is_frozen_only_if_the_load_changed(UNUSED void **state)
{
    assert_int_equal(seconds_until_frozen(200, 200, 0), -1);
    assert_int_equal(seconds_until_frozen(200, 200, 0.1), -1);
    assert_int_equal(seconds_until_frozen(200, 600, 1), -1);
    assert_in_range(seconds_until_frozen(200, 200, 1), 10, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_counter_wraps_at_its_range),
        cmocka_unit_test(a_gap_that_could_hide_a_wrap_is_unknown),
        cmocka_unit_test(a_sound_counter_is_never_doubted),
        cmocka_unit_test(no_interval_gets_the_energy_of_another),
        cmocka_unit_test(short_intervals_let_no_higher_power_through),
        cmocka_unit_test(a_constant_power_is_frozen_only_if_the_load_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
