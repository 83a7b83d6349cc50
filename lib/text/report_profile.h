/* Profiles and comparisons for people. The hook shares this, so it calls nothing in libm. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/json.h"

/* A run's CPU time by category and its hottest function, in a line or two; or nothing. */
void report_breakdown(FILE *out, const json_t *run);

/* The profile of a run or of applications, with at most `limit` rows in each table. */
void report_profile(FILE *out, json_t *profile, size_t limit);

void report_comparison(FILE *out, json_t *comparison);

/* Each appends its sentences on a comparison, or nothing: how the runtime changed, and why the
 * functions cannot be relied on. */
void add_conclusion(struct buf *out, const json_t *comparison);
void add_profile_caveat(struct buf *out, const json_t *comparison);
