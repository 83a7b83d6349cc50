/* Reading the daemon's answers for people. Whatever is absent or of another type counts as not
 * measured, so an older or newer daemon does no harm. */
#pragma once

#include "lib/text/figures.h"
#include "lib/util/buf.h"
#include "lib/util/json.h"

/* answer[outer][inner], or NAN. */
double nested_figure(const json_t *answer, const char *outer, const char *inner);

/* The member's string, or `otherwise`. */
const char *text_or(const json_t *answer, const char *key, const char *otherwise);

/* The member as a whole number; "-" if it is none. */
struct shown show_member(const json_t *answer, const char *key);

/* From an object of figures by domain: the node's, or the sum of the others if that is more. */
double whole_energy(const json_t *domains);

/* "s", unless the count is 1. */
const char *plural(double count);

/* A status's losses, such as "missed ticks: 3, dropped runs: 1"; "" for none. Owner disagreements
 * are normal, and left out. The caller frees it. */
char *describe_losses(const json_t *status);

/* Appends a JSON name as words: "missed ticks". */
void add_words(struct buf *out, const char *key);
