/* Profiles and comparisons for people. The hook shares this, so it calls nothing in libm. */
#pragma once

#include "lib/util/json.h"

/* A run's CPU time by category and its hottest function, in a line or two; or nothing. */
void report_breakdown(FILE *out, const json_t *run);

/* The profile of a run or of applications, with at most `limit` rows in each table. */
void report_profile(FILE *out, json_t *profile, size_t limit);

void report_comparison(FILE *out, json_t *comparison);
