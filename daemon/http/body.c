#include "daemon/http/body.h"

#include "lib/util/json_scan.h"
#include "lib/util/text.h"

int body_parse(const char *text, size_t size, json_t **object, struct error *error)
{
    *object = NULL;
    const char *unmarked = text_after(text, "\xef\xbb\xbf");
    if (unmarked) {
        size -= unmarked - text;
        text = unmarked;
    }
    if (strspn(text, " \t\r\n") == size)
        return 0;
    if (json_scan(text, size).depth > BODY_NESTING_LIMIT)
        return FAIL(error, EINVAL, "the body is nested more than %d levels deep",
                    BODY_NESTING_LIMIT);

    json_error_t problem;
    AUTO_JSON json_t *value =
        json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &problem);
    if (!value) {
        enum json_error_code code = json_error_code(&problem);
        bool nul = code == json_error_null_character || code == json_error_null_byte_in_key;
        return FAIL(error, EINVAL, "the body is not valid JSON: line %d, column %d: %s",
                    problem.line, problem.column,
                    code == json_error_invalid_utf8 ? "not valid UTF-8"
                    : nul                           ? "a NUL (\\u0000), which no text may hold"
                                                    : problem.text);
    }
    if (!json_is_object(value))
        return FAIL(error, EINVAL, "the body must be a JSON object, in { }");
    *object = TAKE(value);
    return 0;
}
