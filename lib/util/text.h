/* Text from users and files: trimming, numbers, and keeping it harmless. */
#pragma once

#include "lib/util/buf.h"

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* What follows `prefix`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* The whole text as a decimal integer from `least` to `most`; false otherwise. */
bool text_to_int(const char *text, int64_t least, int64_t most, int64_t *value);

/* The whole text as a finite number; false otherwise. */
bool text_to_double(const char *text, double *value);

/* Whether `word` is one of the `words` between spaces, which may be NULL. */
bool word_listed(const char *words, const char *word);

bool text_is_utf8(const char *text);

/* Replaces each byte that is not valid UTF-8 with '?', in place. */
char *text_repair_utf8(char *text);

/* Appends text that is safe on a terminal or in a log: control characters, direction overrides
 * and invalid bytes become \xNN. */
void text_add_printable(struct buf *out, const char *text);

/* The same, but leaves alone the characters in `kept`: those that the output's format can quote. */
void text_add_printable_but(struct buf *out, const char *text, const char *kept);

/* Appends one CSV field of text: quoted where needed, with a ' before what a spreadsheet would
 * take for a formula. Not for numbers. */
void text_add_csv(struct buf *out, const char *text);
