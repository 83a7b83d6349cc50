#include "lib/runs/json_lines.h"
#include "tests/unit/runs/made.h"

static void shows_ratios_and_reasons(UNUSED void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_builtin();
    AUTO_RUN struct run *run = made_run(FULL_RUN);
    AUTO_JSON json_t *json = run_to_json(run, metrics, NULL);
    assert_string_equal(json_get_text(json, "start"), "2027-01-02T09:00:00.120Z");
    assert_string_equal(json_get_text(json, "end"), "2027-01-02T09:10:00.220Z");
    assert_near(figure_at(json, "metrics/ipc"), 1.5, 1e-9);
    assert_near(figure_at(json, "metrics/cpu_utilization"), 1100.3333 / 1200.2, 1e-6);
    assert_near(figure_at(json, "per_cycle/instructions"), 1.5, 1e-9);
    assert_near(figure_at(json, "power_w/package"), 10, 1e-9);
    assert_near(figure_at(json, "coverage/cycles"), 0.5, 0);
    assert_near(figure_at(json, "coverage/cache-misses"), 0, 0);
    assert_near(figure_at(json, "steps/0/counters/cycles"), 11, 0);
    assert_missing(figure_at(json, "per_cycle/cache-misses"));
    assert_missing(figure_at(json, "power_w/dram"));
    assert_contains(json_get_text(json, "reason"), "cache-misses, dram energy");
    assert_true(json_is_array(at_path(json, "findings")));
    assert_null(json_object_get(json, "resume"));
    assert_int_equal(run_check_members(json, NULL), 0);
}

static void power_is_over_the_metered_time(UNUSED void **state)
{
    AUTO_RUN struct run *run = made_run("{'id': 'a', 'start': 1000, 'runtime_s': 100,"
                                        "'energy_j': {'dram': 50}, 'metered_s': {'dram': 10}}");
    assert_near(run_power(run, DOMAIN_DRAM), 5, 0);
}

static void derived_counters_have_their_operands_coverage(UNUSED void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_builtin();
    struct formula formula = {0};
    assert_int_equal(formula_parse_infix("loads - hits", &formula, NULL), 0);
    metrics_define(metrics, "misses", METRIC_COUNTER, &formula);
    AUTO_RUN struct run *run =
        made_run("{'id': 'a', 'start': 1, 'counters': {'loads': 9, 'hits': 4, 'cycles': 10},"
                 "'coverage': {'loads': 0.5, 'cycles': 0.1}}");
    AUTO_JSON json_t *json = run_to_json(run, metrics, NULL);
    assert_near(figure_at(json, "counters/misses"), 5, 0);
    assert_near(figure_at(json, "per_cycle/misses"), 0.5, 0);
    assert_near(figure_at(json, "coverage/misses"), 0.5, 0);
}

static void fill_at_random(struct run *run, uint64_t *seed)
{
    for (const struct run_field *field = run_fields; field->name; field++) {
        bool known = random_below(seed, 3) > 0;
        if (field->type == FIELD_FIGURE && field->offset != offsetof(struct run, runtime_s))
            RUN_FIELD(run, field, double) = known ? (double)random_below(seed, 1 << 30) / 7 : NAN;
        else if (field->type == FIELD_INTEGER && field->offset != offsetof(struct run, key))
            RUN_FIELD(run, field, int64_t) =
                known ? (int64_t)random_below(seed, field->most ? field->most + 1 : 1000) : -1;
        else if (field->type == FIELD_TIME)
            RUN_FIELD(run, field, int64_t) = 1 + (int64_t)random_below(seed, UINT64_C(1) << 52);
    }
}

static void records_lose_nothing(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        AUTO_RUN struct run *run = made_run(FULL_RUN), *back = NULL;
        fill_at_random(run, &seed);
        AUTO_BUF struct buf text = {0};
        run_add_record(&text, run, NULL, -1);
        struct run_lines lines = {text.data, text.length};
        int64_t cursor;
        assert_int_equal(run_lines_next(&lines, &back, &cursor, NULL), 1);
        for (const struct run_field *field = run_fields; field->name; field++)
            if (field->type == FIELD_TEXT)
                assert_true(streq(RUN_FIELD(run, field, char *), RUN_FIELD(back, field, char *)));
            else if (field_is_known(run, field))
                assert_near(field_get(back, field), field_get(run, field), 0);
        assert_near(back->counters[1].value, 3000000000000.5, 0);
        assert_near(back->per_cpu[1].values[1], 7.5, 0);
        assert_int_equal(back->steps[0].start_us % US_PER_S, 1);
        assert_same_record(run, back);
    }
}

static void completes_what_people_leave_out(UNUSED void **state)
{
    AUTO_RUN struct run *run =
        made_run("{'id': 17, 'end': '2027-01-02 10:00', 'runtime_s': 60, 'state': 'Finished',"
                 "'cpus': '0-3,8', 'power_w': {'node': 200}, 'counters': {'cycles': 4e9},"
                 "'metrics': {'frequency_ghz': 2}}");
    assert_string_equal(run->id, "17");
    assert_int_equal(run->end_us - run->start_us, 60 * US_PER_S);
    assert_int_equal(run->cpu_count, 5);
    assert_int_equal(run->scope, SCOPE_SYSTEM);
    assert_near(run->energy_j[DOMAIN_NODE], 12000, 0);
    assert_near(run->cpu_s, 2, 0);
    assert_missing(run->energy_j[DOMAIN_PACKAGE]);
}

/* The number of runs in the text, or -1. */
static int count_runs(const char *text, struct error *error)
{
    AUTO_FREE char *quoted = requoted(text);
    struct run_lines lines = {quoted, strlen(quoted)};
    int count = 0, r;
    struct run *run;
    int64_t cursor;
    for (; (r = run_lines_next(&lines, &run, &cursor, error)) > 0; count++)
        run_free(run);
    run_lines_release(&lines);
    return r < 0 ? -1 : count;
}

#define GOOD "{'id': 'a', 'start': 1}"

static void reads_files_as_they_are_saved(UNUSED void **state)
{
    assert_int_equal(count_runs("", NULL), 0);
    assert_int_equal(count_runs("\xEF\xBB\xBF" GOOD "\r\n\r\n  " GOOD, NULL), 2);
    assert_int_equal(count_runs("{\n 'id': '\xC3\xA9',\n 'start': 1\n}\n" GOOD "\n", NULL), 2);
    assert_int_equal(count_runs("[" GOOD "," GOOD "] [] " GOOD, NULL), 3);
    assert_int_equal(count_runs("{'jobs': [" GOOD "], 'next': null}", NULL), 1);
}

static void names_the_line_and_the_fault(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"{'id': 'a', 'start': 1\n" GOOD, "not valid JSON"},
        {"id,start", "expected a JSON object"},
        {"{'start': 1}", "needs an id"},
        {"{'id': 'a'}", "needs a start"},
        {"{'id': 'a', 'start': '2h'}", "start must be a time"},
        {"{'id': 'a', 'start': '02/01/2027'}", "start must be a time"},
        {"{'id': 'a', 'start': 5, 'end': 4}", "end is before start"},
        {"{'id': 'a', 'start': 1, 'runtime': 4}", "no member \"runtime\""},
        {"{'id': 'a', 'start': 1, 'runtime_s': '4'}", "runtime_s must be"},
        {"{'id': 'a', 'start': 1, 'runtime_s': 1e20}", "runtime_s is too long"},
        {"{'id': 'a', 'start': 1, 'cpu_s': -1}", "cpu_s must be"},
        {"{'id': 'a', 'start': 1, 'ranks': 1.5}", "ranks must be a whole number"},
        {"{'id': 'a', 'start': 1, 'state': 'done'}", "running, finished, lost"},
        {"{'id': 'a', 'start': 1, 'cpus': '3-1'}", "cpus: "},
        {"{'id': 'a', 'start': 1, 'tags': {'n': 1}}", "tag \"n\""},
        {"{'id': 'a', 'start': 1, 'counters': {'cycles': 'x'}}", "cycles must be"},
        {"{'id': 'a', 'start': 1, 'energy_j': {'cpu': 1}}", "energy_j has \"cpu\""},
        {"{'id': 'a', 'start': 1, 'per_cpu': [{'cpu': 0}, 3]}", "item 2 of per_cpu"},
        {"{'id': 'a', 'id': 'b', 'start': 1}", "duplicate"},
        {"[" GOOD ", 7]", "run 2 of the array"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *text = xasprintf(GOOD "\n\n%s\n", cases[i][0]);
        struct error error;
        assert_int_equal(count_runs(text, &error), -1);
        assert_contains(error.text, "line 3");
        assert_contains(error.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shows_ratios_and_reasons),
        cmocka_unit_test(power_is_over_the_metered_time),
        cmocka_unit_test(derived_counters_have_their_operands_coverage),
        cmocka_unit_test(records_lose_nothing),
        cmocka_unit_test(completes_what_people_leave_out),
        cmocka_unit_test(reads_files_as_they_are_saved),
        cmocka_unit_test(names_the_line_and_the_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
