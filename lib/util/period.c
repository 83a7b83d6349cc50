#include "lib/util/period.h"

#include <strings.h>
#include <time.h>

#include "lib/util/text.h"

const char *const calendar_unit_names[CALENDAR_UNIT_COUNT] = {"month", "quarter", "year"};

static const struct unit {
    int months;
    const char *after_year, *example;
} units[CALENDAR_UNIT_COUNT] = {{1, "-", "2026-12"}, {3, "-Q", "2026-Q4"}, {12, "", "2026"}};

/* Months are counted from January 1900, as in struct tm. */
static int64_t month_start_us(int month, bool local)
{
    struct tm parts = {.tm_mon = month, .tm_mday = 1, .tm_isdst = -1};
    return MAX((local ? mktime : timegm)(&parts), 0) * US_PER_S;
}

/* The first month of the period that the text names; or -1. */
static int first_month(const struct unit *unit, const char *text, bool local, int64_t now_us)
{
    bool last = strcasecmp(text, "last") == 0;
    if (last || strcasecmp(text, "this") == 0) {
        struct tm now;
        (local ? localtime_r : gmtime_r)(&(time_t){now_us / US_PER_S}, &now);
        return ((now.tm_year * 12 + now.tm_mon) / unit->months - last) * unit->months;
    }
    size_t skipped = strlen(unit->after_year);
    if (strspn(text, "0123456789") != 4 || strncasecmp(text + 4, unit->after_year, skipped) != 0)
        return -1;
    const char *rest = text + 4 + skipped;
    int64_t year = strtol(text, NULL, 10), number = 1;
    if (year < 1970 || (skipped ? !text_to_int(rest, 1, 12 / unit->months, &number) : *rest))
        return -1;
    return (int)((year - 1900) * 12 + (number - 1) * unit->months);
}

int period_parse(enum calendar_unit unit, const char *text, bool local, int64_t now_us,
                 struct period *period, int64_t *previous_since_us, struct error *error)
{
    int month = first_month(&units[unit], text, local, now_us), length = units[unit].months;
    if (month < 0)
        return FAIL(error, EINVAL, "\"%.80s\" is not a %s such as %s, this or last", text,
                    calendar_unit_names[unit], units[unit].example);
    *period = (struct period){month_start_us(month, local), month_start_us(month + length, local)};
    *previous_since_us = month_start_us(month - length, local);
    return 0;
}
