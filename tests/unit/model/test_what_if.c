#include "tests/unit/check.h"
#include "tests/unit/model/example.h"

static struct model_set *load(const char *old, const char *new)
{
    AUTO_JSON json_t *document = example_with(old, new);
    struct model_set *set = NULL;
    struct error error;
    if (model_set_from_json(document, &set, &error) < 0)
        fail_msg("%s", error.text);
    return set;
}

static json_t *ask_of(struct model_set *taken, int key, const char *value)
{
    AUTO_MODEL_SET struct model_set *set = taken;
    const char *text[WHAT_IF_KEY_COUNT] = {0};
    text[key] = value;
    json_t *answer = NULL;
    struct error error;
    return model_what_if(set, text, &answer, &error) < 0 ? json_string(error.text) : answer;
}

static json_t *ask(int key, const char *value)
{
    return ask_of(load("", ""), key, value);
}

static double figure(const json_t *answer, const char *part, const char *key)
{
    return json_get_figure(json_object_get(answer, part), key);
}

static double input_change(const json_t *answer, const char *name)
{
    const json_t *inputs = json_object_get(answer, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (streq(json_get_text(json_array_get(inputs, i), "name"), name))
            return json_get_figure(json_array_get(inputs, i), "change_percent");
    return NAN;
}

static void other_counters_are_held(UNUSED void **state)
{
    AUTO_JSON json_t *answer = ask(WHAT_IF_CHANGE, "Misses = -20%");
    assert_missing(input_change(answer, "loads"));
    AUTO_FREE char *warnings = json_dumps(json_object_get(answer, "warnings"), 0);
    assert_contains(warnings, "add loads=-18");
    assert_near(figure(answer, "runtime_s", "before"), 20, 1e-9);
    assert_near(figure(answer, "runtime_s", "after"), 18, 1e-9);
    assert_near(figure(answer, "power_w", "after"), 100 + 800.0 / 18, 1e-9);
    assert_near(figure(answer, "energy_j", "after"), 2600, 1e-9);
    assert_false(json_is_true(json_object_get(answer, "outside_range")));

    AUTO_JSON json_t *both = ask(WHAT_IF_CHANGE, "cpu/event=1,umask=2/=+10,loads=0");
    assert_near(input_change(both, "cpu/event=1,umask=2/"), 10, 1e-9);
    assert_missing(input_change(both, "loads"));
}

static void frequency_and_cores_change_time_and_rates(UNUSED void **state)
{
    AUTO_JSON json_t *slower = ask(WHAT_IF_FREQUENCY, "1000 MHz");
    assert_near(figure(slower, "runtime_s", "after"), 30, 1e-9);
    assert_near(figure(slower, "energy_j", "after"), 30 * 30 + 1000, 1e-9);
    AUTO_JSON json_t *in_khz = ask(WHAT_IF_FREQUENCY, "1000000");
    assert_near(figure(in_khz, "runtime_s", "after"), 30, 1e-9);
    AUTO_JSON json_t *from_mhz = ask(WHAT_IF_FROM, "ghz=1000");
    assert_near(figure(from_mhz, "runtime_s", "before"), 30, 1e-9);
    AUTO_JSON json_t *wider = ask(WHAT_IF_CORES, "16");
    assert_near(figure(wider, "runtime_s", "after"), 12.5, 1e-9);
    assert_true(json_is_true(json_object_get(wider, "outside_range")));
    assert_contains(json_string_value(json_array_get(json_object_get(wider, "warnings"), 0)),
                    "cores is 16, outside the trained 1 to 8");
    AUTO_JSON json_t *from = ask(WHAT_IF_FROM, "work=40");
    assert_near(figure(from, "runtime_s", "before"), 15, 1e-9);
    assert_near(figure(from, "power_w", "before"), 100 + 1000.0 / 15, 1e-9);
}

static void cycles_follow_their_model(UNUSED void **state)
{
    const char *old = "{'coefficient': 80}", *new = "{'coefficient': 1, 'input': 'loads'}";
    AUTO_JSON json_t *answer = ask_of(load(old, new), WHAT_IF_CHANGE, "misses=-20,loads=-18");
    assert_near(figure(answer, "runtime_s", "after"), 8 + 8.2, 1e-9);
    AUTO_JSON json_t *from = ask_of(load(old, new), WHAT_IF_FROM, "loads=50");
    assert_near(figure(from, "runtime_s", "before"), 15, 1e-9);
}

static void a_file_without_margins_asks_for_a_refit_where_it_is_unsound(UNUSED void **state)
{
    static const char *const cases[][3] = {
        {"'cycles': {", "'unread': {", "how work follows"},
        {"'rho': 0.9", "'rho': 0.99", "cannot tell misses from loads"},
        {"'coefficient': 0.01", "'coefficient': -0.001", "negative cost"},
        {"'least': 500, 'most': 2000", "'least': 1000, 'most': 1000", "never varied"}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_t *answer =
            ask_of(load(cases[i][0], cases[i][1]), WHAT_IF_CHANGE, "misses=-20");
        assert_missing(figure(answer, "runtime_s", "after"));
        assert_missing(figure(answer, "energy_j", "change_percent"));
        const char *reason = json_get_text(json_object_get(answer, "runtime_s"), "reason");
        assert_contains(reason, cases[i][2]);
        assert_contains(reason, "fit the model again");
    }
}

static void advice_keeps_within_the_slowdown(UNUSED void **state)
{
    AUTO_JSON json_t *some = ask(WHAT_IF_SLOWDOWN, "13%");
    assert_near(figure(some, "advice", "frequency_ghz"), 1.6, 1e-9);
    assert_near(figure(some, "advice", "slowdown_percent"), 12.5, 1e-9);
    assert_near(figure(some, "advice", "energy_saving_percent"), 20.946667, 1e-6);
    AUTO_JSON json_t *none = ask(WHAT_IF_SLOWDOWN, "0");
    assert_near(figure(none, "advice", "frequency_ghz"), 2, 0);

    /* With much static power, finishing early is what saves energy. */
    AUTO_JSON json_t *hurry =
        ask_of(load("'coefficient': 20", "'coefficient': 2000"), WHAT_IF_SLOWDOWN, "100");
    assert_near(figure(hurry, "advice", "frequency_ghz"), 2, 0);
}

static void bad_questions_name_their_fault(UNUSED void **state)
{
    static const struct {
        int key;
        const char *text, *reason;
    } cases[] = {{WHAT_IF_CHANGE, "stores=5,loads=1", "no input \"stores\""},
                 {WHAT_IF_CHANGE, "misses", "NAME=NUMBER"},
                 {WHAT_IF_CHANGE, "misses=5,loads=x", "NAME=NUMBER"},
                 {WHAT_IF_CHANGE, "misses=-101", "more than 100%"},
                 {WHAT_IF_CHANGE, "ghz=5", "not one"},
                 {WHAT_IF_FREQUENCY, "50", "1800MHz"},
                 {WHAT_IF_FREQUENCY, "nan", "takes GHz"},
                 {WHAT_IF_CORES, "2.5", "whole number"},
                 {WHAT_IF_SLOWDOWN, "-1", "percentage"},
                 {WHAT_IF_FROM, "cores=0", "cannot start"}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_t *answer = ask(cases[i].key, cases[i].text);
        assert_true(json_is_string(answer));
        assert_contains(json_string_value(answer), cases[i].reason);
    }
    AUTO_JSON json_t *fixed =
        ask_of(load("'least': 1, 'most': 2,", "'least': 2, 'most': 2,"), WHAT_IF_FREQUENCY, "1");
    assert_contains(json_string_value(fixed), "record runs with others");
    AUTO_JSON json_t *timeless = ask_of(load("'runtime'", "'other'"), WHAT_IF_SLOWDOWN, "5");
    assert_contains(json_string_value(timeless), "none of runtime");
}

static void bad_files_name_their_fault(UNUSED void **state)
{
    static const char *const cases[][3] = {
        {"'version': 1", "'version': 3", "upgrade"},
        {"'version': 1", "'v': 1", "not a model file"},
        {"'name': 'loads'", "'name': 'misses'", "input 6"},
        {"'role': 'duration'", "'role': 'cores'", "input 4"},
        {"'role': 'frequency'", "'role': 'counter'", "term 2: it uses a frequency"},
        {"'per': 'time'", "'per': 'age'", "model 2: term 3"},
        {"'coefficient': 20", "'coefficient': '20'", "must be a number"},
        {"'floor': 0,", "'spread': {'noise': 1, 'factor': [1], 'terms': [{'coefficient': 1}]},",
         "list of 10"},
        {"'models'",
         "'followers': [{'target': 'ghz', 'kind': 'other', 'terms': [{'coefficient': 1}]}], "
         "'models'",
         "follower 1"},
        {"'rho': 0.9", "'rho': 9", "correlation 1"}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_t *document = example_with(cases[i][0], cases[i][1]);
        struct model_set *set = NULL;
        struct error error;
        assert_int_equal(model_set_from_json(document, &set, &error), -EINVAL);
        assert_contains(error.text, cases[i][2]);
    }
}

static void a_written_file_predicts_alike(UNUSED void **state)
{
    AUTO_MODEL_SET struct model_set *set = load("'per'", "'cap': 40, 'power': 0.5, 'per'");
    AUTO_JSON json_t *document = model_set_to_json(set);
    AUTO_MODEL_SET struct model_set *again = NULL;
    assert_int_equal(model_set_from_json(document, &again, NULL), 0);
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        double row[7];
        for (size_t i = 0; i < ARRAY_LEN(row); i++)
            row[i] = 1 + (double)random_below(&seed, i == 4 ? 4000 : 100);
        assert_near(model_predict(again, &again->models[1], row),
                    20 + 10 * pow(row[1], 3) + sqrt(fmin(row[4] / row[2], 40)), 1e-6);
        row[4] = NAN;
        assert_missing(model_predict(again, &again->models[1], row));
    }
}

static void a_guide_bounds_the_prediction(UNUSED void **state)
{
    AUTO_MODEL_SET struct model_set *read =
        load("'floor': 0,", "'guide': {'least_ratio': 0.5, 'most_ratio': 2, 'top': 100,"
                            " 'terms': [{'coefficient': 1, 'input': 'loads'}]},");
    AUTO_JSON json_t *document = model_set_to_json(read);
    AUTO_MODEL_SET struct model_set *set = NULL;
    assert_int_equal(model_set_from_json(document, &set, NULL), 0);
    static const double cases[][2] = {{4, 8}, {15, 20}, {60, 30}, {1000, 50}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const double row[] = {80, 2, 20, 4, 1000, cases[i][0], 50};
        assert_near(model_predict(set, &set->models[0], row), cases[i][1], 1e-9);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_counters_are_held),
        cmocka_unit_test(frequency_and_cores_change_time_and_rates),
        cmocka_unit_test(cycles_follow_their_model),
        cmocka_unit_test(a_file_without_margins_asks_for_a_refit_where_it_is_unsound),
        cmocka_unit_test(advice_keeps_within_the_slowdown),
        cmocka_unit_test(bad_questions_name_their_fault),
        cmocka_unit_test(bad_files_name_their_fault),
        cmocka_unit_test(a_written_file_predicts_alike),
        cmocka_unit_test(a_guide_bounds_the_prediction)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
