#include "lib/runs/values.h"

#include "lib/util/alloc.h"
#include "lib/util/timefmt.h"

/* Above any real count, and low enough that sums of squares stay finite. */
#define FIGURE_LIMIT 1e30

int value_read_text(const json_t *value, const char *name, size_t limit, char **text,
                    struct error *error)
{
    if (json_is_integer(value)) {
        free(*text);
        *text = xasprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
        return 0;
    }
    if (!json_is_unknown(value) && !json_is_string(value))
        return FAIL(error, EINVAL, "%s must be text", name);
    if (json_string_length(value) > limit)
        return FAIL(error, EINVAL, "%s is longer than %zu bytes", name, limit);
    replace_string(text, json_string_length(value) ? json_string_value(value) : NULL);
    return 0;
}

int value_read_integer(const json_t *value, const char *name, int64_t least, int64_t most,
                       int64_t *integer, struct error *error)
{
    double number = json_number_value(value);
    if (json_is_unknown(value))
        *integer = -1;
    else if (json_is_number(value) && number == trunc(number) && number >= (double)least &&
             number <= (double)most)
        *integer = (int64_t)number;
    else
        return FAIL(error, EINVAL, "%s must be a whole number from %lld to %lld", name,
                    (long long)least, (long long)most);
    return 0;
}

int value_read_figure(const json_t *value, const char *name, double *figure, struct error *error)
{
    *figure = json_is_number(value) ? json_number_value(value) : NAN;
    if (!json_is_unknown(value) && !(*figure >= 0 && *figure <= FIGURE_LIMIT))
        return FAIL(error, EINVAL, "%.80s must be null or a number from 0 to %g", name,
                    FIGURE_LIMIT);
    return 0;
}

int value_read_time(const json_t *value, const char *name, int64_t *time_us, struct error *error)
{
    *time_us = 0;
    if (json_is_unknown(value))
        return 0;
    double given_us = json_number_value(value) * US_PER_S;
    if (given_us > 0 && given_us < (double)TIME_LIMIT_US)
        *time_us = llround(given_us);
    /* With the present at 0, "2h" comes out negative: a record has no present to count from. */
    else if (json_is_string(value) && time_parse(json_string_value(value), 0, time_us, NULL) < 0)
        *time_us = 0;
    if (*time_us <= 0 || *time_us >= TIME_LIMIT_US)
        return FAIL(error, EINVAL, "%s must be a time such as 2027-01-02T09:00:00Z", name);
    return 0;
}

int value_check_object(const json_t *value, const char *name, struct error *error)
{
    if (!json_is_unknown(value) && !json_is_object(value))
        return FAIL(error, EINVAL, "%s must be an object", name);
    return 0;
}

json_t *json_exact_time(int64_t time_us)
{
    if (time_us <= 0 || time_us % 1000 == 0)
        return json_time(time_us);
    struct time_text time = time_format(time_us);
    return json_sprintf("%.*s%03dZ", (int)strlen(time.text) - 1, time.text, (int)(time_us % 1000));
}
