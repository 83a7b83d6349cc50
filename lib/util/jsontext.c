#include "lib/util/jsontext.h"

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

/* The last `decimals` of the digits go after a point. */
static void add_decimal(struct buf *out, bool negative, uint64_t digits, int decimals)
{
    char text[32], *end = text + sizeof(text), *at = end;
    for (int place = 0; digits || place <= decimals; place++, digits /= 10) {
        if (place && place == decimals)
            *--at = '.';
        *--at = (char)('0' + digits % 10);
    }
    if (negative)
        *--at = '-';
    buf_add(out, at, (size_t)(end - at));
}

/* False, with nothing added, if it needs an exponent, or more than 15 digits to be exact. */
static bool add_plain_real(struct buf *out, double value, bool exact)
{
    double size = fabs(value), scale = 10;
    if (size >= 1e14 || (size < 1e-4 && size != 0))
        return false;
    int decimals = 1;
    for (; size != 0 && size * scale < 1e14; scale *= 10)
        decimals++;
    double scaled = size * scale;
    uint64_t digits = (uint64_t)(scaled + 0.5);
    /* A product that was itself rounded to a half may have come from either side. */
    bool tie = (double)digits - scaled == 0.5;
    if (tie || (exact && (double)digits / scale != size))
        return false;
    for (; decimals > 1 && digits % 10 == 0; digits /= 10)
        decimals--;
    add_decimal(out, signbit(value), digits, decimals);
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
        json_int_t integer = json_integer_value(value);
        add_decimal(out, integer < 0, integer < 0 ? -(uint64_t)integer : (uint64_t)integer, 0);
    } else if (!(json_is_real(value) && add_plain_real(out, json_real_value(value), exact)) &&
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
