/* Our figures and text in Jansson's terms. Every constructor returns a new reference. */
#pragma once

#include <jansson.h>

#include "lib/util/base.h"

DEFINE_AUTO(json_t *, json_decref)
#define AUTO_JSON AUTO(json_decref)

/* How every answer is written: enough digits for any figure, without binary noise. */
#define JSON_STYLE JSON_REAL_PRECISION(15)

/* A real; null for NAN or infinity. */
json_t *json_figure(double value);

/* Rounded to an integer where it fits one; null for NAN or infinity. */
json_t *json_count(double value);

/* A string, with invalid UTF-8 repaired; null for NULL. */
json_t *json_text(const char *text);

/* A string of the text's first 255 bytes, cut between characters. */
json_t *json_name(const char *text);

/* An RFC 3339 string; null for 0. */
json_t *json_time(int64_t time_us);

/* The member's number, or NAN if it is absent or not a number. `object` may be NULL. */
double json_get_figure(const json_t *object, const char *key);

/* The member's string, or NULL. */
const char *json_get_text(const json_t *object, const char *key);
