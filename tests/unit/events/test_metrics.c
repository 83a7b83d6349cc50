#include "lib/events/metrics.h"
#include "tests/unit/check.h"

#define COUNTERS(...)                                                                              \
    (struct run_counter[]){__VA_ARGS__}, ARRAY_LEN(((struct run_counter[]){__VA_ARGS__}))

/* Of a run of 10 s on 4 CPUs. */
static double value(const char *name, const struct run_counter *counters, size_t count)
{
    AUTO(metrics_unref) struct metrics *metrics = metrics_builtin();
    return metrics_value(metrics, name,
                         &(struct metric_inputs){counters, count, 10, 20, 4, {900, 100, NAN, 500}});
}

static void figures_are_right(UNUSED void **state)
{
    assert_near(value("ipc", COUNTERS({"cycles", 4e10}, {"instructions", 6e10})), 1.5, 1e-12);
    assert_near(value("frequency_ghz", COUNTERS({"cycles", 5e10})), 2.5, 1e-12);
    assert_near(value("cpu_utilization", NULL, 0), 0.5, 1e-12);
    assert_near(value("cache_mpki", COUNTERS({"cache-misses", 3}, {"instructions", 2e3})), 1.5, 0);
    assert_near(value("gflops", COUNTERS({"PAPI_SP_OPS", 1e10}, {"PAPI_DP_OPS", 2e10})), 3, 1e-12);
    assert_near(value("energy_per_instruction_nj", COUNTERS({"instructions", 5e11})), 2, 1e-12);
    assert_near(value("energy_delay_js", NULL, 0), 15000, 0);
    assert_near(value("memory_bandwidth_mb_s",
                      COUNTERS({"memory-read-bytes", 3e9}, {"memory-write-bytes", 1e9})),
                400, 1e-9);
    assert_near(value("remote_dram_share", COUNTERS({"lines-remote-dram", 1}, {"lines-total", 8})),
                0.125, 0);
}

static void any_usual_spelling_serves(UNUSED void **state)
{
    assert_near(value("ipc", COUNTERS({"papi_tot_cyc", 2}, {"INST_RETIRED:ANY_P", 3})), 1.5, 0);
    assert_near(value("ipc", COUNTERS({"cycles", NAN}, {"cpu-cycles", 2}, {"instructions", 3})),
                1.5, 0);
    assert_near(value("ipc", COUNTERS({"cycles:u", 2}, {"instructions:u", 3})), 1.5, 0);
    assert_int_equal(counter_role("CPU_CLK_UNHALTED.THREAD"), ROLE_CPU_CYCLES);
    assert_int_equal(counter_role("PAPI_TOT_INS"), ROLE_INSTRUCTIONS);
    assert_int_equal(counter_role("PAPI_L3_TCM"), ROLE_LAST_LEVEL_MISSES);
    assert_int_equal(counter_role("ref-cycles"), ROLE_NONE);
}

static void nothing_is_guessed(UNUSED void **state)
{
    assert_missing(value("ipc", COUNTERS({"cycles", 0}, {"instructions", 3})));
    assert_missing(value("ipc", COUNTERS({"cycles", NAN}, {"instructions", 3})));
    assert_missing(value("ipc", COUNTERS({"cycles", 2}, {"instructions:u", 3})));
    assert_missing(value("frequency_ghz", COUNTERS({"cycles:u", 5e10})));
    assert_missing(value("gflops", COUNTERS({"PAPI_SP_OPS", 1e10})));
    assert_missing(value("no-such-metric", NULL, 0));

    /* A GPU's energy alone is not the job's. */
    AUTO(metrics_unref) struct metrics *metrics = metrics_builtin();
    struct metric_inputs inputs = {.runtime_s = 10, .energy_j = {NAN, NAN, NAN, 500}};
    assert_missing(metrics_value(metrics, "energy_delay_js", &inputs));
}

static void only_those_with_listed_counters_apply(UNUSED void **state)
{
    AUTO(metrics_unref) struct metrics *metrics = metrics_builtin();
    struct metric_inputs inputs = {COUNTERS({"branches", NAN}, {"branch-misses", NAN})};
    char names[256] = "";
    for (size_t i = 0, length = 0; i < metrics_count(metrics); i++)
        if (metrics_apply(metrics, i, &inputs))
            length += snprintf(names + length, 64, "%s ", metrics_name(metrics, i));
    assert_string_equal(names,
                        "ipc frequency_ghz cpu_utilization branch_miss_ratio energy_delay_js ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_are_right),
        cmocka_unit_test(any_usual_spelling_serves),
        cmocka_unit_test(nothing_is_guessed),
        cmocka_unit_test(only_those_with_listed_counters_apply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
