#include "lib/runs/json_lines.h"

static const char byte_order_mark[] = "\xEF\xBB\xBF";

/* Counted only for a message, so that reading good text pays nothing for it. */
static size_t line_of(const struct run_lines *lines, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += lines->text[i] == '\n';
    return line;
}

/* Files that were joined with cat may each bring a mark. */
static void skip_blanks(struct run_lines *lines)
{
    while (lines->at < lines->size) {
        const char *at = lines->text + lines->at;
        if (lines->size - lines->at >= 3 && memcmp(at, byte_order_mark, 3) == 0)
            lines->at += 3;
        else if (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n')
            lines->at++;
        else
            return;
    }
}

static int read_value(struct run_lines *lines, json_t **value, struct error *error)
{
    skip_blanks(lines);
    if (lines->at == lines->size)
        return 0;
    lines->value_at = lines->at;
    const char *text = lines->text + lines->at;
    size_t size = MIN(lines->size - lines->at, RUN_RECORD_LIMIT);
    json_error_t cause;
    *value = json_loadb(text, size, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &cause);
    if (*value) {
        lines->at += (size_t)cause.position;
        return 1;
    }

    size_t line = line_of(lines, lines->at);
    if (cause.position >= RUN_RECORD_LIMIT)
        return FAIL(error, EINVAL, "line %zu: one value is over %d MiB; write a run on each line",
                    line, RUN_RECORD_LIMIT >> 20);
    if (*text != '{' && *text != '[')
        return FAIL(error, EINVAL,
                    "line %zu: expected a JSON object in UTF-8, as `coretally export` writes",
                    line);
    if (cause.line > 1)
        return FAIL(error, EINVAL, "line %zu: not valid JSON, as line %zu shows: %s", line,
                    line + (size_t)cause.line - 1, cause.text);
    return FAIL(error, EINVAL, "line %zu: not valid JSON: %s", line, cause.text);
}

static int next_object(struct run_lines *lines, json_t **object, struct error *error)
{
    while (lines->index >= json_array_size(lines->array)) {
        run_lines_release(lines);
        AUTO_JSON json_t *value = NULL;
        int r = read_value(lines, &value, error);
        if (r <= 0)
            return r;
        json_t *array = json_is_array(value) ? value : json_object_get(value, "jobs");
        if (!json_is_array(array)) {
            *object = TAKE(value);
            return 1;
        }
        lines->array = json_incref(array);
    }
    *object = json_incref(json_array_get(lines->array, lines->index++));
    return 1;
}

int run_lines_next(struct run_lines *lines, struct run **run, int64_t *cursor, struct error *error)
{
    AUTO_JSON json_t *object = NULL;
    int r = next_object(lines, &object, error);
    if (r <= 0)
        return r;
    struct error cause;
    if (run_check_members(object, &cause) < 0 || run_from_json(object, run, &cause) < 0) {
        size_t line = line_of(lines, lines->value_at);
        if (lines->array)
            return FAIL(error, EINVAL, "run %zu of the array at line %zu: %s", lines->index, line,
                        cause.text);
        return FAIL(error, EINVAL, "line %zu: %s", line, cause.text);
    }
    const json_t *given = json_object_get(object, "cursor");
    *cursor = json_is_integer(given) ? MAX(json_integer_value(given), -1) : -1;
    return 1;
}

void run_lines_release(struct run_lines *lines)
{
    json_decref(TAKE(lines->array));
    lines->index = 0;
}
