/* A set of CPUs, by the kernel's numbers, and its list form "0-3,8". A zeroed one is empty. */
#pragma once

#include "lib/util/error.h"

#define CPU_LIMIT 4096

struct cpus {
    uint64_t words[CPU_LIMIT / 64];
};

static inline bool cpus_has(const struct cpus *cpus, int cpu)
{
    return cpu >= 0 && cpu < CPU_LIMIT && (cpus->words[cpu / 64] >> (cpu % 64) & 1);
}

/* Numbers outside 0 to CPU_LIMIT - 1 are ignored. */
void cpus_add(struct cpus *cpus, int cpu);
void cpus_unite(struct cpus *cpus, const struct cpus *other);
void cpus_intersect(struct cpus *cpus, const struct cpus *other);
void cpus_subtract(struct cpus *cpus, const struct cpus *other);
bool cpus_within(const struct cpus *cpus, const struct cpus *outer);
bool cpus_equal(const struct cpus *a, const struct cpus *b);
int cpus_count(const struct cpus *cpus);

/* The lowest CPU above `after`, or -1. */
static inline int cpus_next(const struct cpus *cpus, int after)
{
    unsigned word = (unsigned)(after + 1) / 64;
    uint64_t rest = word < ARRAY_LEN(cpus->words) ? cpus->words[word] >> ((after + 1) & 63) : 0;
    if (rest)
        return after + 1 + __builtin_ctzll(rest);
    while (++word < ARRAY_LEN(cpus->words))
        if (cpus->words[word])
            return (int)word * 64 + __builtin_ctzll(cpus->words[word]);
    return -1;
}

#define CPUS_FOREACH(cpu, cpus)                                                                    \
    for (int cpu = cpus_next(cpus, -1); cpu >= 0; cpu = cpus_next(cpus, cpu))

/* Spaces are allowed and empty text is the empty set. Leaves `cpus` alone on failure. */
int cpus_parse(const char *text, struct cpus *cpus, struct error *error);

/* The list form; the caller frees it. */
char *cpus_format(const struct cpus *cpus);
