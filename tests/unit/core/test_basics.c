#include "lib/util/cpus.h"
#include "lib/util/json.h"
#include "lib/util/text.h"
#include "lib/util/timefmt.h"
#include "tests/unit/check.h"

static void cpu_lists_come_back_the_same(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        struct cpus cpus = {0}, parsed;
        for (uint64_t ranges = random_below(&seed, 6); ranges > 0; ranges--)
            for (uint64_t cpu = random_below(&seed, CPU_LIMIT), n = random_below(&seed, 90); n; n--)
                cpus_add(&cpus, (int)cpu++);
        AUTO_FREE char *text = cpus_format(&cpus);
        assert_int_equal(cpus_parse(text, &parsed, NULL), 0);
        assert_memory_equal(&cpus, &parsed, sizeof(cpus));
    }
}

static void wrong_cpu_lists_are_refused(UNUSED void **state)
{
    static const char *const wrong[] = {"a", "1-", "-1", "3-1", "1,,2", "1,", "1 2", "4096"};
    struct cpus cpus;
    for (size_t i = 0; i < ARRAY_LEN(wrong); i++)
        assert_int_equal(cpus_parse(wrong[i], &cpus, NULL), -EINVAL);
    assert_int_equal(cpus_parse(" 0 - 3 , 8\n", &cpus, NULL), 0);
    assert_int_equal(cpus_count(&cpus), 5);
}

static void times_are_read_in_their_usual_spellings(UNUSED void **state)
{
    static const char *const nine[] = {
        "2027-01-02T09:00:00Z",
        "2027-01-02 09:00",
        "2027-01-02t09:00:00.000z",
        "2027-01-02T10:00:00+01:00",
        "2027-01-02T10:00:00 01:00",
        "2027-01-02T04:00-0500",
        "2027/01/02 09:00",
        "20270102T09:00",
        "1798880400",
        "2h",
    };
    const int64_t nine_us = 1798880400 * US_PER_S;
    int64_t time_us;
    for (size_t i = 0; i < ARRAY_LEN(nine); i++) {
        assert_int_equal(time_parse(nine[i], nine_us + 7200 * US_PER_S, &time_us, NULL), 0);
        assert_int_equal(time_us, nine_us);
    }
    assert_int_equal(time_parse("2027-02-30", 0, &time_us, NULL), -EINVAL);
    assert_int_equal(time_parse("3600", 0, &time_us, NULL), -EINVAL);
    assert_int_equal(time_parse("20271302", 0, &time_us, NULL), -EINVAL);
    assert_int_equal(time_parse("01/02/2027", 0, &time_us, NULL), -EINVAL);

    uint64_t seed = 2;
    for (int round = 0; round < 1000; round++) {
        int64_t given_us = (int64_t)random_below(&seed, 4000000000000) * 1000;
        assert_int_equal(time_parse(time_format(given_us).text, 0, &time_us, NULL), 0);
        assert_int_equal(time_us, given_us);
    }
}

static void quantities_have_units(UNUSED void **state)
{
    int64_t value;
    assert_true(duration_parse("1.5 Hours", &value, NULL) == 0 && value == 5400 * NS_PER_S);
    assert_true(duration_parse("10ms", &value, NULL) == 0 && value == 10 * NS_PER_MS);
    assert_true(size_parse("1GiB", &value, NULL) == 0 && value == 1 << 30);
    static const char *const wrong[] = {"", "-1s", "1e3s", "nan", "1,5s", "1 s s", "9999999999w"};
    for (size_t i = 0; i < ARRAY_LEN(wrong); i++)
        assert_int_equal(duration_parse(wrong[i], &value, NULL), -EINVAL);
}

static void text_stays_text(UNUSED void **state)
{
    AUTO_BUF struct buf out = {0};
    text_add_printable(&out, "\xc6\x92\x1b[2J\xc2\x9b\xff");
    assert_string_equal(out.data, "\xc6\x92\\x1b[2J\\xc2\\x9b\\xff");
    buf_clear(&out);
    text_add_csv(&out, "=a,\"b\"");
    assert_string_equal(out.data, "\"'=a,\"\"b\"\"\"");

    /* Jansson is the judge of what is valid. */
    uint64_t seed = 3;
    for (int round = 0; round < 20000; round++) {
        char text[6] = {0};
        for (uint64_t i = random_below(&seed, 6); i-- > 0;)
            text[i] = (char)(0x78 + random_below(&seed, 0x88));
        AUTO_JSON json_t *string = json_string(text);
        assert_int_equal(text_is_utf8(text), string != NULL);
        assert_true(text_is_utf8(text_repair_utf8(text)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpu_lists_come_back_the_same),
        cmocka_unit_test(wrong_cpu_lists_are_refused),
        cmocka_unit_test(times_are_read_in_their_usual_spellings),
        cmocka_unit_test(quantities_have_units),
        cmocka_unit_test(text_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
