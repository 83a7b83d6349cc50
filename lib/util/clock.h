/* Reads a clock, for the layers above: logic in lib/ is given the time instead. */
#pragma once

#include <time.h>

#include "lib/util/base.h"

/* -1 if there is no such clock, as when it is that of a process that has gone. */
static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) < 0 ? -1 : now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline double clock_s(clockid_t clock)
{
    int64_t ns = clock_ns(clock);
    return ns < 0 ? NAN : (double)ns / NS_PER_S;
}
