/* Work of a known amount. tests/support/scripted_loads.c wraps both functions. */
#pragma once

#include "lib/util/base.h"

/* One turn of the loop is a chain of additions, a decrement and a branch. */
#define LOOP_ADDITIONS 248

/* Each addition waits for the one before, so it takes a cycle at least, whatever the frequency.
 * The most allows for a busy sibling thread, and for POWER's additions of two cycles or more. */
#if defined(__x86_64__)
#define MOST_CYCLES_PER_ADDITION 1.5
#elif defined(__aarch64__)
#define MOST_CYCLES_PER_ADDITION 1.9
#elif defined(__powerpc64__)
#define MOST_CYCLES_PER_ADDITION 3.5
#endif

#ifdef MOST_CYCLES_PER_ADDITION
#define LOOP_INSTRUCTIONS (LOOP_ADDITIONS + 2.0)
#else
#define LOOP_INSTRUCTIONS NAN /* the compiler chooses them */
#define MOST_CYCLES_PER_ADDITION NAN
#endif

/* `turns` is at least 1. */
void counted_loop(uint64_t turns);

/* Reads `count` words from all over the buffer, in an order that no prefetcher can follow.
 * `position` carries the order from one call to the next. */
void scattered_reads(const void *buffer, size_t bytes, uint64_t count, uint64_t *position);
