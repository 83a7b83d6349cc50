/* How one meter's energy for one interval is split: idle power by the CPU time that was held, the
 * rest by work. */
#pragma once

#include "lib/runs/run.h"

/* What someone had of some CPUs. `cycles` and `misses` are NAN if any part was not counted. */
struct claim {
    double held_ns, cpu_ns, cycles, misses;
};

static inline void claim_add(struct claim *sum, const struct claim *claim)
{
    sum->held_ns += claim->held_ns;
    sum->cpu_ns += claim->cpu_ns;
    sum->cycles += claim->cycles;
    sum->misses += claim->misses;
}

/* Joules for each unit of a claim, such that `total` costs exactly `joules`. Work is cycles, or
 * CPU time where there are none; for DRAM it is cache misses first. Where there was no work,
 * all goes by the time held. `total->held_ns` must be above 0. */
struct claim price_energy(enum domain domain, double joules, double idle_j,
                          const struct claim *total);

double price_of(const struct claim *price, const struct claim *claim);
