#include "cli/model/cell.h"
#include "cli/model/input_table.h"
#include "cli/model/quantity.h"
#include "tests/unit/check.h"

static int parse(const char *text, size_t length, struct input_table *table, struct error *error)
{
    AUTO_BUF struct buf copy = {0};
    buf_add(&copy, text, length);
    input_table_want(table, "a", INPUT_COUNTER);
    input_table_want(table, "b", USE_TARGET);
    return input_table_parse(table, &copy, error);
}

static void expect_usual(const char *text, size_t length)
{
    AUTO_INPUT_TABLE struct input_table table = {0};
    struct error error;
    if (parse(text, length, &table, &error) < 0)
        fail_msg("%s: %s", text, error.text);
    assert_int_equal(table.n_rows, 2);
    assert_near(table.columns[0].values[0], 1234, 0);
    assert_near(table.columns[0].values[1], 5000000, 0);
    assert_near(table.columns[1].values[0], 1.125, 0);
    assert_near(table.columns[1].values[1], -0.5, 0);
}

static void every_spelling_gives_the_same_table(UNUSED void **state)
{
    static const char *const texts[] = {
        "a,b\n1234,1.125\n5000000,-0.5",
        "\tb\ta\r\n0\t1.125\t1234\r\n1\t-.5\t5e6\r\n",
        "a,b\r1234,1.125\r5000000,-0.5\r",
        "\xef\xbb\xbf\"A\"; B \n1234;1,125\n5,0E+06;-0,5\n",
        "sep=;\nPower, by run;;\n;;\na;b;\n1.234;1,125;\n;;\n\n5.000.000;\u22120,5;\n",
        "a,b,note\n\"1,234\",1.125,\"x, \"\"y\"\"\nz\"\n\"5,000,000\",-0.5,\n",
        "# a|b\n1 234|1,125 W\n# a remark\n5\u00a0000\u00a0000|-0,5 W\n",
        "a,b\n-,W\n1234,1.125\n5000000,-0.5",
        "a,b\n1234,1.125\n5000000,-0.5\n\nRuns: 2\nTotal,0.625\n17\nAll done,\n",
        "# started on Monday\n\n 1.000100000,1234,,a,9,100.00,,\n "
        "1.000100000,1.125,Joules,b,9,100.00,,\n"
        " 1.000100000,,,,,0.5,stalls\n 2.000100000,5000000,,a,9,100.00,,\n"
        " 2.000100000,-0.50,Joules,b,9,100.00,,\n summary,5001234,,a,9,100.00,,\n",
        "1.000100000;CPU0;1000;;a;9;100,00\n1.000100000;CPU1;234;;a;9;100,00\n"
        "1.000100000;CPU0;1,125;ms;b;9;100,00\n2.000100000;CPU0;5000000;;a;9;100,00\n"
        "2.000100000;CPU0;-0,50;ms;b;9;100,00\n",
        "---\n# HWThreads,0,1\n# GID,EventCount,CpuCount,Total runtime [s],a,b\n"
        "1,2,2,1.0,1000,234,1,0.125\nstep 1, done\n1,2,2,2.0,5000000,0,0,-0.5\n",
        "# HWThreads: 0|1\n# GID|MetricsCount|CpuCount|Total runtime [s]|a|b\n"
        "1 2 2 1.0 1233 1235 1 1.25\n1 2 2 2.0 5e6 5e6 -0.5 -0.5\n",
        "a,b,a\n1234,1.125,1234\na,b,a\n5000000,-0.5,5000000\n",
        "run,a,b\n1,1234,1.125\n2,5000000,-0.5\nTotal,5001234,0.625\n\n",
        "run,a,b\n1,1234,1.125\n2,5000000,-0.5\nSum,5001234,0.625\nAverage,2500617,0.3125\n"};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        expect_usual(texts[i], strlen(texts[i]));

    char wide[128] = "\xff\xfe";
    for (size_t i = 0; texts[0][i]; i++)
        wide[2 + 2 * i] = texts[0][i];
    expect_usual(wide, 2 + 2 * strlen(texts[0]));
}

static void faults_are_named_with_their_line(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {"title\na,c\n1,2\n", "line 2: there is no column \"b\"; the header has \"a\", \"c\""},
        {"a,b,c\n1,2,\"x\ny\"\n\n3,4\n", "line 5: the row has 2 cells, but the header has 3"},
        {"a,b\n1,2\n3\n4,5\n", "line 3: the row has 1 cell"},
        {"1.000100000,1,,a,9,100.00,,\n", "the header has \"time\", \"interval\", \"a\""},
        {"# GID,EventCount,CpuCount,T,a,b\n1,2,2,1.0,1,2,3\n", "line 2: the row does not fit"},
        {"a,b\n1,2,5\n", "line 2: the row has 3 cells"},
        {"a,b\n1,two\n", "line 2, column \"b\": \"two\" is not a number"},
        {"a,b\n1,1e999\n", "not a number"},
        {"a,b\n1,0x10\n", "not a number"},
        {"a,b\n1,2027-01-02\n", "not a number"},
        {"a,b\n1,1.2.3\n", "not a number"},
        {"a,b\n5k,1\n2M,1\n", "line 3, column \"a\": \"2M\" is not in the unit"},
        {"a;b\n1;2,5\n1;2.5\n", "line 3, column \"b\": \"2.5\" does not have ','"},
        {"a;b\n1;2\n1.234;7\n", "line 3, column \"a\": nothing shows whether 1.234 is"},
        {"a\tb\n1,234\t7\n", "--decimal"},
        {"a,b,a\n1,2,3\n", "line 2: columns 1 and 3 are both named"},
        {"a,b\n1,\"2\n", "line 2: a quote is never closed"}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_INPUT_TABLE struct input_table table = {0};
        struct error error;
        assert_int_equal(parse(cases[i][0], strlen(cases[i][0]), &table, &error), -EINVAL);
        assert_contains(error.text, cases[i][1]);
    }
}

static void a_stated_mark_settles_ambiguity(UNUSED void **state)
{
    const char *text = "a;b\n1.234;NA\n";
    for (const char *mark = ".,"; *mark; mark++) {
        AUTO_INPUT_TABLE struct input_table table = {.decimal = *mark};
        assert_int_equal(parse(text, strlen(text), &table, NULL), 0);
        assert_near(table.columns[0].values[0], *mark == '.' ? 1.234 : 1234, 0);
        assert_missing(table.columns[1].values[0]);
    }
}

static void numbers_are_read_exactly_as_strtod_does(UNUSED void **state)
{
    uint64_t seed = 7;
    for (int i = 0; i < 50000; i++) {
        char text[64];
        double value = ldexp((double)random_below(&seed, UINT64_C(1) << 53) - 0x1p52,
                             (int)random_below(&seed, 120) - 100);
        snprintf(text, sizeof(text), i % 2 ? "%.*g" : "%.*f", (int)random_below(&seed, 18), value);
        double expected = strtod(text, NULL);
        assert_near(cell_parse(text).value, expected, 0);
        if (strchr(text, '.'))
            *strchr(text, '.') = ',';
        assert_near(cell_parse(text).value, expected, 0);
    }
}

static void a_name_suggests_the_kind(UNUSED void **state)
{
    assert_int_equal(quantity_kind("Power A15"), KIND_POWER);
    assert_int_equal(quantity_kind("node (mW)"), KIND_POWER);
    assert_int_equal(quantity_kind("pkg_uj"), KIND_ENERGY);
    assert_int_equal(quantity_kind("wall[s]"), KIND_RUNTIME);
    assert_int_equal(quantity_kind("flows"), KIND_OTHER);
}

static void a_name_gives_the_unit(UNUSED void **state)
{
    assert_near(quantity_unit("time/ms", KIND_RUNTIME), 1e-3, 0);
    assert_near(quantity_unit("Time (min)", KIND_RUNTIME), 60, 0);
    assert_near(quantity_unit("time_min", KIND_RUNTIME), 1, 0);
    assert_near(quantity_unit("\u00b5s", KIND_RUNTIME), 1e-6, 0);
    assert_near(quantity_unit("Energy[Wh]", KIND_ENERGY), 3600, 0);
    assert_near(quantity_unit("power of rooms", KIND_POWER), 1, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_spelling_gives_the_same_table),
                                       cmocka_unit_test(faults_are_named_with_their_line),
                                       cmocka_unit_test(a_stated_mark_settles_ambiguity),
                                       cmocka_unit_test(a_name_suggests_the_kind),
                                       cmocka_unit_test(a_name_gives_the_unit),
                                       cmocka_unit_test(numbers_are_read_exactly_as_strtod_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
