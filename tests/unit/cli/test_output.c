#include <locale.h>

#include "cli/client/url.h"
#include "cli/output/print.h"
#include "lib/text/figures.h"
#include "lib/text/text_table.h"
#include "tests/unit/check.h"

#define assert_shown(given, expected)                                                              \
    do {                                                                                           \
        struct shown shown_ = (given);                                                             \
        assert_string_equal(shown_.text, expected);                                                \
    } while (0)

static void figures_have_three_digits(UNUSED void **state)
{
    assert_shown(show_count(0), "0");
    assert_shown(show_count(999), "999");
    assert_shown(show_count(999.6), "1 k");
    assert_shown(show_count(999999), "1 M");
    assert_shown(show_count(1.234e9), "1.23 G");
    assert_shown(show_unit(4500, "J"), "4.5 kJ");
    assert_shown(show_unit(0.25, "W"), "250 mW");
    assert_shown(show_unit(0.9999, "W"), "1 W");
    assert_shown(show_bytes(1536), "1.5 KiB");
    assert_shown(show_bytes(1023), "0.999 KiB");
    assert_shown(show_percent(0.996), "99.6%");
    assert_shown(show_percent(0.99999), "100%");
    assert_shown(show_number(0.003762), "0.00376");
}

static void durations_carry(UNUSED void **state)
{
    assert_shown(show_duration(0.05), "50 ms");
    assert_shown(show_duration(59.9), "59.9 s");
    assert_shown(show_duration(59.96), "1m 00s");
    assert_shown(show_duration(123), "2m 03s");
    assert_shown(show_duration(3599.7), "1h 00m");
    assert_shown(show_duration(86399), "1d 00h");
}

static void missing_is_a_dash(UNUSED void **state)
{
    const struct shown all[] = {show_count(NAN),    show_unit(NAN, "J"), show_bytes(NAN),
                                show_duration(NAN), show_percent(NAN),   show_fixed(NAN, 2),
                                show_time(NULL),    show_time("never")};
    for (size_t i = 0; i < ARRAY_LEN(all); i++)
        assert_string_equal(all[i].text, "-");
}

static void any_count_reads_back(UNUSED void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 5000; round++) {
        double count = (double)random_below(&seed, UINT64_C(1) << (1 + round % 62));
        struct shown shown = show_count(count);
        char *prefix;
        double back = strtod(shown.text, &prefix);
        for (const char *each = " kMGTPE"; *prefix && *each != prefix[1]; each++)
            back *= 1000;
        assert_near(back, count, count * 0.0051);
    }
}

static void tables_align_and_escape(UNUSED void **state)
{
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    AUTO_TABLE struct table table = {.cell_limit = 8};
    table_columns(&table, "NAME\t>N\tNOTE");
    const char *cells[] = {"日本", "1",           "", "\033[2J", NULL, "x", "much too long",
                           "100",  "a\nb is kept"};
    for (size_t i = 0; i < ARRAY_LEN(cells); i++)
        table_cell(&table, cells[i]);
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    table_print(&table, out);
    assert_int_equal(print_close(out, "memory", NULL), 0);
    assert_string_equal(text, "NAME        N  NOTE\n"
                              "日本        1\n"
                              "\\x1b[2J     -  x\n"
                              "much to~  100  a\\x0ab is kept\n");
}

static void urls_keep_text_as_text(UNUSED void **state)
{
    AUTO_BUF struct buf url = {0};
    url_add_path(&url, "/v1/jobs/", "a/b?[1] é", "/cpus");
    url_add_parameter(&url, "since", "09:00+01");
    url_add_parameter(&url, "until", NULL);
    url_add_parameter(&url, "app", "x&y=%");
    assert_string_equal(
        url.data, "/v1/jobs/a%2Fb%3F%5B1%5D%20%C3%A9/cpus?since=09%3A00%2B01&app=x%26y%3D%25");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_have_three_digits), cmocka_unit_test(durations_carry),
        cmocka_unit_test(missing_is_a_dash),         cmocka_unit_test(any_count_reads_back),
        cmocka_unit_test(tables_align_and_escape),   cmocka_unit_test(urls_keep_text_as_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
