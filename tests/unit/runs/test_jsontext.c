#include "tests/unit/check.h"

#include "lib/util/jsontext.h"

static void writes_json_as_jansson_does(UNUSED void **state)
{
    AUTO_JSON json_t *value =
        json_loads("{\"\":[[],{},null,true,false,-9223372036854775808,0,0.1,2.0,1e300,\"\","
                   "0.0,-0.0,0.0001,0.00009,-12.5,0.30000000000000004,99999999999999.98,1e14,0."
                   "99999999999999995],"
                   "\"a\\\"b\":{\"\\n\":\"\\\\\",\"\\u00e9\":\"x\\u001by\",\"z\":\"\\u20ac/\"}}",
                   0, NULL);
    assert_non_null(value);
    AUTO_FREE char *expected = json_dumps(value, JSON_STYLE | JSON_COMPACT);
    AUTO_BUF struct buf text = {0};
    jsontext_add(&text, value);
    assert_string_equal(buf_text(&text), expected);
}

static double read_back(void (*add)(struct buf *, const json_t *), double number)
{
    AUTO_JSON json_t *value = json_real(number);
    AUTO_BUF struct buf text = {0};
    add(&text, value);
    AUTO_JSON json_t *read = json_loads(text.data, JSON_DECODE_ANY, NULL);
    assert_true(json_is_real(read));
    return json_real_value(read);
}

static void reals_keep_their_digits(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        double digits = (double)random_below(&seed, INT64_C(1) << (1 + i % 53));
        double number = digits / pow(10, i % 22);
        assert_true(read_back(jsontext_add_exact, number) == number);
        char rounded[32];
        snprintf(rounded, sizeof(rounded), "%.15g", -number / 3);
        assert_near(read_back(jsontext_add, -number / 3), strtod(rounded, NULL), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_json_as_jansson_does),
        cmocka_unit_test(reals_keep_their_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
