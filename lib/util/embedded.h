/* Files compiled in by scripts/embed.py: an array that ends with a NULL name. */
#pragma once

#include <stddef.h>

struct embedded {
    const char *name; /* without its folder */
    const char *data; /* followed by a NUL */
    size_t size;
};
