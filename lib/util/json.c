#include "lib/util/json.h"

#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "lib/util/timefmt.h"

json_t *json_figure(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_count(double value)
{
    if (value > -0x1p53 && value < 0x1p53)
        return json_integer((json_int_t)(value + (value < 0 ? -0.5 : 0.5) * (value < 0x1p52)));
    return value > -0x1p63 && value < 0x1p63 ? json_integer((json_int_t)value) : json_figure(value);
}

json_t *json_text(const char *text)
{
    if (!text)
        return json_null();
    json_t *string = json_string(text);
    if (string)
        return string;
    AUTO_FREE char *copy = xstrdup(text);
    return json_string(text_repair_utf8(copy));
}

json_t *json_name(const char *text)
{
    enum { NAME_LIMIT = 255 };
    size_t length = strnlen(text, NAME_LIMIT);
    while (length && ((unsigned char)text[length] & 0xc0) == 0x80)
        length--;
    AUTO_FREE char *name = xstrndup(text, length ? length : strnlen(text, NAME_LIMIT));
    return json_text(name);
}

json_t *json_time(int64_t time_us)
{
    return time_us ? json_string(time_format(time_us).text) : json_null();
}

double json_get_figure(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_number(member) ? json_number_value(member) : NAN;
}

const char *json_get_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}
