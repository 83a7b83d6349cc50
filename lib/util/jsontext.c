#include "lib/util/jsontext.h"

#include "lib/util/decimal.h"

static int add_bytes(const char *data, size_t size, void *out)
{
    buf_add(out, data, size);
    return 0;
}

/* Jansson writes the hard cases: escapes, exponents, and reals that need more than 15 digits. */
static void add_by_jansson(struct buf *out, const json_t *value, bool exact)
{
    json_dump_callback(value, add_bytes, out,
                       JSON_ENCODE_ANY | (exact ? JSON_REAL_PRECISION(17) : JSON_STYLE));
}

/* False, with nothing added, if it needs escapes. */
static bool add_plain_string(struct buf *out, const char *text, size_t length)
{
    char *at = buf_reserve(out, length + 2);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' || text[i] == '"' || text[i] == '\\')
            return false;
    at[0] = at[length + 1] = '"';
    memcpy(at + 1, text, length);
    at[length + 2] = '\0';
    out->length += length + 2;
    return true;
}

static void add_value(struct buf *out, const json_t *value, bool exact);

static void add_member(struct buf *out, const char *name, const json_t *value, bool exact)
{
    if (out->data[out->length - 1] != '{')
        buf_putc(out, ',');
    if (!add_plain_string(out, name, strlen(name))) {
        AUTO_JSON json_t *text = json_text(name);
        add_by_jansson(out, text, exact);
    }
    buf_putc(out, ':');
    add_value(out, value, exact);
}

static void add_value(struct buf *out, const json_t *value, bool exact)
{
    if (json_is_object(value)) {
        buf_putc(out, '{');
        json_t *object = (json_t *)value;
        for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
            add_member(out, json_object_iter_key(at), json_object_iter_value(at), exact);
        buf_putc(out, '}');
    } else if (json_is_array(value)) {
        buf_putc(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (i)
                buf_putc(out, ',');
            add_value(out, json_array_get(value, i), exact);
        }
        buf_putc(out, ']');
    } else if (json_is_null(value)) {
        buf_puts(out, "null");
    } else if (json_is_integer(value)) {
        decimal_add_integer(out, json_integer_value(value));
    } else if (!(json_is_real(value) && decimal_add_real(out, json_real_value(value), exact)) &&
               !(json_is_string(value) &&
                 add_plain_string(out, json_string_value(value), json_string_length(value)))) {
        add_by_jansson(out, value, exact);
    }
}

void jsontext_add(struct buf *out, const json_t *value)
{
    add_value(out, value, false);
}

void jsontext_add_exact(struct buf *out, const json_t *value)
{
    add_value(out, value, true);
}

void jsontext_add_indented(struct buf *out, const json_t *value)
{
    json_dump_callback(value, add_bytes, out, JSON_ENCODE_ANY | JSON_STYLE | JSON_INDENT(2));
}
