#include "lib/runs/json_lines.h"

#include "lib/util/json_scan.h"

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

static int check_extent(const struct run_lines *lines, const struct json_extent *extent, bool list,
                        struct error *error)
{
    if (extent->size > RUN_RECORD_LIMIT)
        return FAIL(error, EINVAL, "line %zu: one value is over %d MiB; write a run on each line",
                    line_of(lines, lines->at), RUN_RECORD_LIMIT >> 20);
    if (extent->depth > RUN_DEPTH_LIMIT)
        return FAIL(error, EINVAL, "line %zu: it is nested more than %d levels deep",
                    line_of(lines, lines->at), RUN_DEPTH_LIMIT);
    if (!list && (extent->values > RUN_VALUE_LIMIT || extent->containers > RUN_CONTAINER_LIMIT))
        return FAIL(error, EINVAL,
                    "line %zu: one object has over %d values, or over %d objects and arrays; write "
                    "a run on each line",
                    line_of(lines, lines->at), RUN_VALUE_LIMIT, RUN_CONTAINER_LIMIT);
    return 0;
}

static int parse_object(struct run_lines *lines, size_t size, json_t **value, struct error *error)
{
    json_error_t cause;
    *value = json_loadb(lines->text + lines->at, size, JSON_REJECT_DUPLICATES, &cause);
    if (*value) {
        lines->at += size;
        return 1;
    }
    size_t line = line_of(lines, lines->at);
    if (cause.line > 1)
        return FAIL(error, EINVAL, "line %zu: not valid JSON, as line %zu shows: %s", line,
                    line + (size_t)cause.line - 1, cause.text);
    return FAIL(error, EINVAL, "line %zu: not valid JSON: %s", line, cause.text);
}

/* An object that is never closed takes in the lines after it, and would be refused for their size.
 */
static bool breaks_off(const char *text, size_t size)
{
    const char *end = memchr(text, '\n', size - 1);
    return end && end[1] == '{';
}

static bool skip_char(struct run_lines *lines, char wanted)
{
    skip_blanks(lines);
    bool found = lines->at < lines->size && lines->text[lines->at] == wanted;
    lines->at += found;
    return found;
}

/* Steps into and through an array of runs, so that only one of them is parsed at a time. */
static int read_object(struct run_lines *lines, json_t **object, struct error *error)
{
    for (;;) {
        if (lines->in_list && skip_char(lines, ']'))
            lines->in_list = false;
        if (lines->in_list && lines->number && !skip_char(lines, ','))
            return FAIL(error, EINVAL, "line %zu: not valid JSON: ',' or ']' expected",
                        line_of(lines, lines->at));
        skip_blanks(lines);
        const char *text = lines->text + lines->at;
        size_t left = lines->size - lines->at;
        if (!lines->in_list) {
            lines->value_at = lines->at;
            lines->number = 0;
        }
        if (!left && !lines->in_list)
            return 0;
        bool list = left && *text == '[' && !lines->in_list;
        if (lines->in_list && !(left && *text == '{'))
            return FAIL(error, EINVAL,
                        "run %zu of the array at line %zu: a run must be a JSON object",
                        lines->number + 1, line_of(lines, lines->value_at));
        if (!list && *text != '{')
            return FAIL(error, EINVAL,
                        "line %zu: expected a JSON object in UTF-8, as `coretally export` writes",
                        line_of(lines, lines->at));

        struct json_extent extent = json_scan(text, MIN(left, RUN_RECORD_LIMIT + 1));
        int r = check_extent(lines, &extent, list, error);
        if (r < 0 && !list && breaks_off(text, extent.size))
            return FAIL(error, EINVAL, "line %zu: not valid JSON: its object is never closed",
                        line_of(lines, lines->at));
        if (r < 0 || !list)
            return r < 0 ? r : parse_object(lines, extent.size, object, error);
        lines->in_list = true;
        lines->at++;
    }
}

static int next_object(struct run_lines *lines, json_t **object, struct error *error)
{
    while (lines->number >= json_array_size(lines->jobs)) {
        run_lines_release(lines);
        AUTO_JSON json_t *value = NULL;
        int r = read_object(lines, &value, error);
        if (r <= 0)
            return r;
        json_t *jobs = json_object_get(value, "jobs");
        if (lines->in_list || !json_is_array(jobs)) {
            lines->number += lines->in_list;
            *object = TAKE(value);
            return 1;
        }
        lines->jobs = json_incref(jobs);
    }
    *object = json_incref(json_array_get(lines->jobs, lines->number++));
    return 1;
}

int run_lines_next(struct run_lines *lines, struct run **run, int64_t *cursor, struct error *error)
{
    AUTO_JSON json_t *object = NULL;
    int r = next_object(lines, &object, error);
    if (r <= 0)
        return r;
    struct error cause;
    if ((!lines->any_members && run_check_members(object, &cause) < 0) ||
        run_from_json(object, run, &cause) < 0) {
        size_t line = line_of(lines, lines->value_at);
        if (lines->number)
            return FAIL(error, EINVAL, "run %zu of the array at line %zu: %s", lines->number, line,
                        cause.text);
        return FAIL(error, EINVAL, "line %zu: %s", line, cause.text);
    }
    json_int_t serial = json_integer_value(json_object_get(object, "serial"));
    (*run)->key = serial > 0 ? serial : -1;
    const json_t *given = json_object_get(object, "cursor");
    *cursor = json_is_integer(given) ? MAX(json_integer_value(given), -1) : -1;
    return 1;
}

void run_lines_release(struct run_lines *lines)
{
    json_decref(TAKE(lines->jobs));
}
