#include "tests/unit/check.h"

#include "daemon/http/target.h"
#include "lib/util/buf.h"
#include "lib/util/text.h"

static void splits_before_it_decodes(UNUSED void **state)
{
    struct target target;
    assert_int_equal(target_parse("/v1/jobs/a%2Fb+%3f/cpus?app=x%26y+z&&bare", &target, NULL), 0);
    const char *name = NULL;
    assert_true(target_matches(&target, "/v1/jobs/*/cpus", &name));
    assert_string_equal(name, "a/b+?");
    assert_string_equal(target_parameter(&target, "app"), "x&y z");
    assert_string_equal(target_parameter(&target, "bare"), "");
    assert_null(target_parameter(&target, "ap"));
    target_release(&target);
}

static void matches_whole_paths_alone(UNUSED void **state)
{
    static const struct {
        const char *url, *pattern;
        bool fits;
    } cases[] = {
        {"/", "/", true},
        {"/", "/*", false},
        {"/v1/job", "/v1/jobs", false},
        {"/v1/jobs", "/v1/job", false},
        {"/v1/jobs", "/v1/jobs/*", false},
        {"/v1/jobs/", "/v1/jobs/*", false},
        {"/v1/jobs/*", "/v1/jobs/*", true},
        {"/v1/jobs/1/2", "/v1/jobs/*", false},
        {"/v1%2Fjobs", "/v1/jobs", false},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct target target;
        const char *name;
        assert_int_equal(target_parse(cases[i].url, &target, NULL), 0);
        assert_int_equal(target_matches(&target, cases[i].pattern, &name), cases[i].fits);
        target_release(&target);
    }
}

static void names_what_is_wrong(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"/a%", "hex"},
        {"/a%4", "hex"},
        {"/a%00b", "NUL"},
        {"/%ff", "UTF-8"},
        {"/?a=%c0%af", "query is not"},
        {"/?a=1&a=2", "twice"},
        {"v1", "start with /"},
        {"////////////////////////////////////", "components"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct target target;
        struct error error;
        assert_int_equal(target_parse(cases[i][0], &target, &error), -EINVAL);
        assert_contains(error.text, cases[i][1]);
        target_release(&target);
    }
}

static void any_encoded_name_comes_back(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        AUTO_BUF struct buf name = {0};
        AUTO_BUF struct buf url = {0};
        buf_puts(&url, "/jobs/");
        for (size_t left = 1 + random_below(&seed, 20); left; left--) {
            char c = (char)(1 + random_below(&seed, 127));
            buf_putc(&name, c);
            if (strchr("/?%", c) || random_below(&seed, 2))
                buf_printf(&url, "%%%02x", c);
            else
                buf_putc(&url, c);
        }
        struct target target;
        const char *found = NULL;
        assert_int_equal(target_parse(url.data, &target, NULL), 0);
        assert_true(target_matches(&target, "/jobs/*", &found));
        assert_string_equal(found, name.data);
        target_release(&target);
    }
}

static void lists_whole_words(UNUSED void **state)
{
    assert_true(word_listed(" since until ", "until"));
    assert_false(word_listed("since until", "sin"));
    assert_false(word_listed("since until", "since until"));
    assert_false(word_listed(" since ", ""));
    assert_false(word_listed(NULL, "since"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(splits_before_it_decodes), cmocka_unit_test(matches_whole_paths_alone),
        cmocka_unit_test(names_what_is_wrong),      cmocka_unit_test(any_encoded_name_comes_back),
        cmocka_unit_test(lists_whole_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
