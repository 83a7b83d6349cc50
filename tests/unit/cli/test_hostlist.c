#include "cli/client/hostlist.h"
#include "lib/util/alloc.h"
#include "lib/util/buf.h"
#include "tests/unit/check.h"

static void expect(const char *text, const char *names)
{
    AUTO_HOSTLIST struct hostlist list = {0};
    assert_int_equal(hostlist_expand(text, &list, NULL), 0);
    AUTO_BUF struct buf joined = {0};
    for (size_t i = 0; i < list.count; i++)
        buf_printf(&joined, "%s%s", i ? " " : "", list.names[i]);
    assert_string_equal(buf_text(&joined), names);
}

static void expect_refusal(const char *text, const char *reason)
{
    AUTO_HOSTLIST struct hostlist list = {0};
    struct error error;
    assert_true(hostlist_expand(text, &list, &error) < 0);
    assert_contains(error.text, reason);
}

static void expands_as_schedulers_do(UNUSED void **state)
{
    expect("n1", "n1");
    expect("n[008-011]", "n008 n009 n010 n011");
    expect("n[9-10,3],login", "n9 n10 n3 login");
    expect("r[1-2]n[1,4]-ib", "r1n1-ib r1n4-ib r2n1-ib r2n4-ib");
    expect(" a,,b\r\nc a\n", "a b c");
    expect("n[1-2],n[2-3]", "n1 n2 n3");
}

static void takes_ports_and_addresses(UNUSED void **state)
{
    expect("n[1-2]:80", "n1:80 n2:80");
    expect("127.0.0.[1-2]:[80,81]", "127.0.0.1:80 127.0.0.1:81 127.0.0.2:80 127.0.0.2:81");
    expect("[::1],[::1]:[80-81]", "[::1] [::1]:80 [::1]:81");
    expect("[1-2]n:80", "1n:80 2n:80");
}

static void names_what_is_wrong(UNUSED void **state)
{
    expect_refusal(" , ", "no node");
    expect_refusal("n[1-2", "lacks its ]");
    const char *ranges[] = {"n[]",  "n[2-1]",  "n[1-]",   "n[-1]",
                            "n[a]", "n[1,,2]", "n[1[2]]", "n[1234567890]"};
    for (size_t i = 0; i < ARRAY_LEN(ranges); i++)
        expect_refusal(ranges[i], "not a range");
    const char *names[] = {"n]", "a@b", "a/b", "a:0", "a:65536", "a:+1", ":80", "a:", "[::g]", "é"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        expect_refusal(names[i], "not a HOST");
}

static void is_bounded(UNUSED void **state)
{
    expect_refusal("n[0-999999999][0-999999999]", "more than 65536");
    AUTO_BUF struct buf deep = {0};
    for (int i = 0; i < 10000; i++)
        buf_puts(&deep, "[1]");
    expect_refusal(deep.data, "characters long");
}

static void knows_loopback_without_a_look_up(UNUSED void **state)
{
    const char *inside[] = {"localhost", "LOCALHOST:1", "127.0.0.1", "127.9.8.7:80", "[::1]:80"};
    for (size_t i = 0; i < ARRAY_LEN(inside); i++)
        assert_true(hostlist_is_loopback(inside[i]));
    const char *outside[] = {"localhost.example", "127.0.0.1.example", "128.0.0.1", "[::2]", "127"};
    for (size_t i = 0; i < ARRAY_LEN(outside); i++)
        assert_false(hostlist_is_loopback(outside[i]));
}

static void any_range_gives_its_numbers(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        int width = (int)random_below(&seed, 6), first = (int)random_below(&seed, 1100);
        int count = 1 + (int)random_below(&seed, 40), pick = (int)random_below(&seed, count);
        AUTO_FREE char *text = xasprintf("n[%0*d-%0*d]", width, first, width, first + count - 1);
        AUTO_FREE char *name = xasprintf("n%0*d", width, first + pick);
        AUTO_HOSTLIST struct hostlist list = {0};
        assert_int_equal(hostlist_expand(text, &list, NULL), 0);
        assert_int_equal(list.count, count);
        assert_string_equal(list.names[pick], name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expands_as_schedulers_do),
        cmocka_unit_test(takes_ports_and_addresses),
        cmocka_unit_test(names_what_is_wrong),
        cmocka_unit_test(is_bounded),
        cmocka_unit_test(knows_loopback_without_a_look_up),
        cmocka_unit_test(any_range_gives_its_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
