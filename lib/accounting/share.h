/* Who gets how much of each CPU where BPF cannot say. */
#pragma once

#include "lib/util/cpus.h"

struct claimant {
    const struct cpus *cpus; /* where it may have run */
    bool bound;              /* those CPUs were given to it, so it gets them whole if alone there */
    double cpu_ns;           /* its own CPU time in the interval, or NAN */
    void *owner;
    int others; /* it stands for so many further jobs alike, and `cpu_ns` is their sum */

    bool apportioned; /* result: whether it got less than whole CPUs */
    double rate;      /* for share_cpus() alone */
};

/* For share_cpus() alone: one for each CPU. */
struct share_scratch {
    int claimants, unknown;
    double wanted_ns;
};

/* `fraction` of the CPU's counts, and `cpu_ns` of time. */
typedef void share_visitor(void *context, const struct claimant *claimant, int cpu, double fraction,
                           double cpu_ns);

/* Divides each CPU whose `busy_ns` is not NAN. Shared CPUs go by the claimants' CPU time, spread
 * over their CPUs as those were busy; claimants without a time split what is left evenly. The
 * fractions of a CPU never add up to more than 1. */
void share_cpus(struct claimant *claimants, size_t count, const double *busy_ns, int cpu_limit,
                struct share_scratch *scratch, share_visitor *visit, void *context);
