/* Allocation that cannot fail: with no memory left the process aborts. Inputs are bounded where
 * they are read, and the database survives an abort. Release everything with free(). */
#pragma once

#include <stdarg.h>

#include "lib/util/base.h"

#define NONNULL_RESULT __attribute__((returns_nonnull))

/* Zeroed room for `count` items; `count` may be 0. */
NONNULL_RESULT void *xcalloc(size_t count, size_t size);
NONNULL_RESULT void *xrealloc(void *items, size_t count, size_t size);
NONNULL_RESULT void *xmemdup(const void *items, size_t count, size_t size);
NONNULL_RESULT char *xstrndup(const char *text, size_t length);
NONNULL_RESULT char *xasprintf(const char *format, ...) PRINTF(1, 2);
NONNULL_RESULT char *xvasprintf(const char *format, va_list args) PRINTF(1, 0);

/* A copy; NULL for NULL. */
char *xstrdup(const char *text);

/* Frees *slot and puts a copy of `text` (or NULL) there. */
void replace_string(char **slot, const char *text);

/* Makes room for one more item in an array that only APPEND has allocated. */
NONNULL_RESULT void *grow_array(void *items, size_t count, size_t size);

/* A copy that can grow in that way; NULL if `count` is 0. */
void *copy_array(const void *items, size_t count, size_t size);

/* Adds a zeroed item to such an array, in amortised constant time, and points at it. */
#define APPEND(items, count)                                                                       \
    ((items) = grow_array((items), (count), sizeof(*(items))), &(items)[(count)++])

/* A new array of `count` missing figures. */
double *missing_figures(size_t count);
