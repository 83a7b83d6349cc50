/* Stretches of time, and the calendar's months, quarters and years. */
#pragma once

#include "lib/util/error.h"

/* From the first moment, up to but without the second. */
struct period {
    int64_t since_us, until_us;
};

enum calendar_unit { CALENDAR_MONTH, CALENDAR_QUARTER, CALENDAR_YEAR, CALENDAR_UNIT_COUNT };
extern const char *const calendar_unit_names[CALENDAR_UNIT_COUNT];

/* Takes 2026-12, 2026-Q4 or 2026 by the unit; or `this` or `last`, as seen from `now_us`. Days
 * start in the local zone or in UTC. Also gives the start of the month, quarter or year before. */
int period_parse(enum calendar_unit unit, const char *text, bool local, int64_t now_us,
                 struct period *period, int64_t *previous_since_us, struct error *error);
