/* How one meter's energy for one interval is split: idle power by the CPU time that was held, the
 * rest by work. */
#pragma once

#include "lib/runs/run.h"

/* What someone had of some CPUs. `cycles` and `misses` are NAN if any part was not counted. */
struct energy_weights {
    double held_ns, cpu_ns, cycles, misses;
};

static inline void energy_weights_add(struct energy_weights *sum,
                                      const struct energy_weights *weights)
{
    sum->held_ns += weights->held_ns;
    sum->cpu_ns += weights->cpu_ns;
    sum->cycles += weights->cycles;
    sum->misses += weights->misses;
}

/* Joules for each unit of each weight, such that `total` gets exactly `joules`. Work is cycles, or
 * CPU time where there are none; for DRAM it is cache misses first. Where there was no work,
 * all goes by the time held. `total->held_ns` must be above 0. */
struct energy_weights energy_split_rates(enum domain domain, double joules, double idle_j,
                                         const struct energy_weights *total);

double energy_split_share(const struct energy_weights *rates, const struct energy_weights *weights);
