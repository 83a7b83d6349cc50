/* Measures JSON text without parsing it. Jansson takes some 80 times the size of a text of tiny
 * values, and a stack frame for each level, so such text has to be refused before it is parsed. */
#pragma once

#include "lib/util/base.h"

struct json_extent {
    size_t size;       /* up to where its first bracket closes; all of the text if none does */
    size_t depth;      /* the deepest nesting */
    size_t containers; /* objects and arrays */
    size_t values;     /* at any depth */
};

struct json_extent json_scan(const char *text, size_t size);
