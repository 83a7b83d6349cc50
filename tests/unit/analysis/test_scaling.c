#include "lib/analysis/scaling.h"
#include "tests/unit/check.h"

static struct scaling_group group(const char *tags, int ranks, int threads, double runtime_s,
                                  double package_j, double node_j)
{
    return (struct scaling_group){tags,
                                  ranks,
                                  threads,
                                  -1,
                                  -1,
                                  1,
                                  runtime_s,
                                  NAN,
                                  {package_j, NAN, node_j, NAN},
                                  .totals = {NAN, NAN, NAN}};
}

static const json_t *study(const json_t *scaling, size_t index, const char *member)
{
    return json_object_get(json_array_get(json_object_get(scaling, "studies"), index), member);
}

static void the_smallest_size_is_the_reference(UNUSED void **state)
{
    const struct scaling_group groups[] = {
        group(NULL, 4, 4, 30, 900, NAN), group("{}", -1, 2, 100, 800, NAN),
        group(NULL, 8, -1, 40, 700, NAN), group(NULL, -1, -1, 1, 1, NAN)};
    AUTO_JSON json_t *scaling = scaling_json("a", groups, ARRAY_LEN(groups));
    assert_int_equal(json_array_size(study(scaling, 0, "points")), 3);
    const json_t *eight = json_array_get(study(scaling, 0, "points"), 1);
    assert_near(json_get_figure(eight, "speedup"), 2.5, 1e-12);
    assert_near(json_get_figure(eight, "efficiency"), 0.625, 1e-12);
    assert_near(json_get_figure(eight, "weak_efficiency"), 2.5, 1e-12);
    assert_near(json_get_figure(study(scaling, 0, "reference"), "cpus"), 2, 0);
    assert_near(json_get_figure(study(scaling, 0, "fastest"), "cpus"), 16, 0);
    assert_near(json_get_figure(study(scaling, 0, "cheapest"), "cpus"), 8, 0);
}

static void tags_keep_studies_apart(UNUSED void **state)
{
    const struct scaling_group groups[] = {group("{\"n\":\"100\"}", 1, 2, 500, NAN, NAN),
                                           group("{\"n\":\"20\"}", 1, 1, 10, NAN, NAN),
                                           group("{\"n\":\"100\"}", 1, 1, 1000, NAN, NAN)};
    AUTO_JSON json_t *scaling = scaling_json("a", groups, ARRAY_LEN(groups));
    assert_string_equal(json_get_text(study(scaling, 0, "tags"), "n"), "20");
    assert_near(json_get_figure(study(scaling, 1, "fastest"), "speedup"), 2, 0);
    assert_true(json_is_null(study(scaling, 1, "cheapest")));
}

static void energies_compare_over_the_same_meters(UNUSED void **state)
{
    const struct scaling_group groups[] = {group(NULL, 1, 1, 100, 800, NAN),
                                           group(NULL, 1, 2, 60, 700, 2000),
                                           group(NULL, 1, 4, 50, NAN, NAN)};
    AUTO_JSON json_t *scaling = scaling_json("a", groups, ARRAY_LEN(groups));
    assert_string_equal(json_string_value(json_array_get(study(scaling, 0, "energy_domains"), 0)),
                        "package");
    assert_true(json_is_null(study(scaling, 0, "cheapest")));
    assert_contains(json_string_value(study(scaling, 0, "reason")), "only 2 of its 3 sizes");
    assert_missing(json_get_figure(study(scaling, 0, "fastest"), "energy_j"));
}

static void an_energy_without_the_gpus_is_not_the_least(UNUSED void **state)
{
    struct scaling_group groups[] = {group(NULL, 1, 1, 100, 800, NAN),
                                     group(NULL, 1, 2, 20, 200, NAN)};
    groups[1].energy_j[DOMAIN_GPU] = 5000;
    AUTO_JSON json_t *scaling = scaling_json("a", groups, ARRAY_LEN(groups));
    assert_true(json_is_null(study(scaling, 0, "cheapest")));
    assert_contains(json_string_value(study(scaling, 0, "reason")), "GPUs");
}

static void only_sizes_that_solved_one_problem_are_ranked(UNUSED void **state)
{
    /* 16 ranks, beside one that took 100 s, 100 CPU seconds and 100 instructions. */
    static const struct {
        double runtime_s, cpu_s, instructions;
        const char *problem;
    } cases[] = {
        {10, 160, 160, "fixed"},   {40, NAN, NAN, "fixed"},   {101, 101, NAN, "fixed"},
        {95, 1520, 100, "fixed"},  {110, 1760, NAN, "grows"}, {97, NAN, 1600, "grows"},
        {75, 1200, 1600, "grows"}, {104, NAN, NAN, NULL},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct scaling_group groups[] = {group(NULL, 1, 1, 100, 800, NAN),
                                         group(NULL, 16, 1, cases[i].runtime_s, 900, NAN)};
        groups[0].totals[TOTAL_CPU_S] = groups[0].totals[TOTAL_INSTRUCTIONS] = 100;
        groups[1].totals[TOTAL_CPU_S] = cases[i].cpu_s;
        groups[1].totals[TOTAL_INSTRUCTIONS] = cases[i].instructions;
        AUTO_JSON json_t *scaling = scaling_json("a", groups, ARRAY_LEN(groups));
        const char *problem = json_string_value(study(scaling, 0, "problem"));
        assert_string_equal(problem ? problem : "", cases[i].problem ? cases[i].problem : "");
        assert_int_equal(json_is_object(study(scaling, 0, "fastest")), streq(problem, "fixed"));
        assert_int_equal(json_is_object(study(scaling, 0, "cheapest")), streq(problem, "fixed"));
    }
}

static void no_groups_make_no_studies(UNUSED void **state)
{
    AUTO_JSON json_t *scaling = scaling_json("a", NULL, 0);
    assert_true(json_is_array(json_object_get(scaling, "studies")));
    assert_null(study(scaling, 0, "points"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_smallest_size_is_the_reference),
        cmocka_unit_test(tags_keep_studies_apart),
        cmocka_unit_test(energies_compare_over_the_same_meters),
        cmocka_unit_test(an_energy_without_the_gpus_is_not_the_least),
        cmocka_unit_test(only_sizes_that_solved_one_problem_are_ranked),
        cmocka_unit_test(no_groups_make_no_studies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
