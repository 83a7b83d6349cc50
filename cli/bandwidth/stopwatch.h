/* The clock that copies are timed by. */
#pragma once

#include "lib/util/clock.h"

/* The best of this many copies counts, as in STREAM: interference only ever slows one down. */
#define ROUNDS 8

static inline double stopwatch_s(void)
{
    return clock_s(CLOCK_MONOTONIC);
}
