/* Small macros that every part uses. A figure that was not measured is NAN throughout. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#define UNUSED __attribute__((unused))

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define US_PER_S INT64_C(1000000)

#define DEFAULT_SOCKET "/run/coretally/coretally.sock"
#define DEFAULT_DATABASE "/var/lib/coretally/coretally.db"
#define DEFAULT_PORT "7311"

/* Scope-exit clean-up: DEFINE_AUTO(struct x *, x_free) once, then AUTO(x_free) struct x *p. */
#define AUTO(release) __attribute__((cleanup(release##_at_exit)))
#define DEFINE_AUTO(type, release)                                                                 \
    UNUSED static inline void release##_at_exit(type *pointer)                                     \
    {                                                                                              \
        if (*pointer)                                                                              \
            release(*pointer);                                                                     \
    }

/* Takes a pointer or descriptor out of a variable that would release it. */
#define TAKE(pointer)                                                                              \
    __extension__({                                                                                \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void free_at_exit(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes a descriptor if it is open, and marks it closed. */
static inline void close_fd(int *fd)
{
    if (*fd >= 0)
        close(take_fd(fd));
}

DEFINE_AUTO(FILE *, fclose)
#define AUTO_FREE AUTO(free)
#define AUTO_FCLOSE AUTO(fclose)
#define AUTO_CLOSE __attribute__((cleanup(close_fd)))

static inline bool streq(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* The quotient, or NAN where the divisor is zero or either is missing. */
static inline double ratio(double dividend, double divisor)
{
    return divisor != 0 ? dividend / divisor : NAN;
}

/* The sum of those that were measured; NAN if neither was. */
static inline double add_measured(double a, double b)
{
    return isnan(a) ? b : isnan(b) ? a : a + b;
}
