#include "tests/unit/check.h"

#include "daemon/http/body.h"
#include "lib/util/buf.h"

static int parse(const char *text, struct error *error)
{
    AUTO_JSON json_t *object = NULL;
    int result = body_parse(text, strlen(text), &object, error);
    return result < 0 ? result : (int)json_object_size(object);
}

static void takes_what_people_send(UNUSED void **state)
{
    assert_int_equal(parse("", NULL), 0);
    assert_int_equal(parse(" \r\n", NULL), 0);
    assert_int_equal(parse("\xef\xbb\xbf{\"a\": 1}\r\n", NULL), 1);
}

static void names_what_is_wrong(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"app=x", "line 1"},
        {"[1]", "object"},
        {"{\"a\":1,\"a\":2}", "duplicate"},
        {"{\"a\":\"\\u0000\"}", "NUL"},
        {"{\"a\":\"\xff\"}", "UTF-8"},
        {"{} {}", "end of file"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error error;
        assert_int_equal(parse(cases[i][0], &error), -EINVAL);
        assert_contains(error.text, cases[i][1]);
    }
}

static void limits_nesting_whatever_strings_hold(UNUSED void **state)
{
    for (int depth = 1; depth <= 2 * BODY_NESTING_LIMIT; depth++) {
        AUTO_BUF struct buf text = {0};
        for (int i = 0; i < depth; i++)
            buf_puts(&text, i % 2 ? "{\"]}\\\"]\\\\\":" : "{\"[{\\\"[\":");
        buf_putc(&text, '1');
        for (int i = 0; i < depth; i++)
            buf_putc(&text, '}');
        assert_int_equal(parse(text.data, NULL), depth <= BODY_NESTING_LIMIT ? 1 : -EINVAL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_what_people_send),
        cmocka_unit_test(names_what_is_wrong),
        cmocka_unit_test(limits_nesting_whatever_strings_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
