/* Reads single members of a run's JSON. An absent or null value is unknown. Each fails with -EINVAL
 * and a reason that has `name` in it. */
#pragma once

#include "lib/util/error.h"
#include "lib/util/json.h"

static inline bool json_is_unknown(const json_t *value)
{
    return !value || json_is_null(value);
}

/* Takes a whole number as text too. Empty text is unknown. Frees what *text held. */
int value_read_text(const json_t *value, const char *name, size_t limit, char **text,
                    struct error *error);
int value_read_integer(const json_t *value, const char *name, int64_t least, int64_t most,
                       int64_t *integer, struct error *error);
int value_read_figure(const json_t *value, const char *name, double *figure, struct error *error);

/* A date and time, or seconds since 1970. */
int value_read_time(const json_t *value, const char *name, int64_t *time_us, struct error *error);

/* Checks that it is an object, or unknown. */
int value_check_object(const json_t *value, const char *name, struct error *error);

/* As json_time(), with microseconds where there are any. */
json_t *json_exact_time(int64_t time_us);

/* The end of the year 9999, which RFC 3339 cannot pass. */
#define TIME_LIMIT_US (INT64_C(253402300800) * US_PER_S)
