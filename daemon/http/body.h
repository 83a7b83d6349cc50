/* A request's body as JSON. No I/O. */
#pragma once

#include "lib/util/error.h"
#include "lib/util/json.h"

#define BODY_NESTING_LIMIT 32

/* A new reference to the object in `text`, which is followed by a NUL; NULL where that is blank.
 * Fails with -EINVAL. */
int body_parse(const char *text, size_t size, json_t **object, struct error *error);
