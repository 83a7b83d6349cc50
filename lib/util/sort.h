/* Comparisons for qsort() and bsearch(). */
#pragma once

#include <stdint.h>

/* Of items that start with a uint64_t. */
static inline int compare_uint64(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}
