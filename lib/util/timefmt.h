/* Times and durations as text. A time is microseconds since 1970, in UTC. */
#pragma once

#include "lib/util/error.h"

struct time_text {
    char text[40];
};

/* RFC 3339 with milliseconds: 2027-01-02T09:00:00.120Z. */
struct time_text time_format(int64_t time_us);

/* Takes RFC 3339; the same with a space for the T, with slashes or nothing for the date's dashes,
 * or without seconds, time or zone (then UTC); seconds since 1970; or a duration such as 2h,
 * meaning that long before `now_us`. */
int time_parse(const char *text, int64_t now_us, int64_t *time_us, struct error *error);

/* Takes 100ms, 1.5s, 10m, 2h, 14d, 1w and their longer spellings; a bare number is seconds. */
int duration_parse(const char *text, int64_t *duration_ns, struct error *error);

/* Takes 500M, 1GiB and so on, all as powers of 1,024; a bare number is bytes. */
int size_parse(const char *text, int64_t *bytes, struct error *error);
