#include "lib/accounting/share.h"

/* /proc/stat may show nothing for a CPU that a job used for less than its 10 ms step. */
#define LEAST_BUSY_NS 1.0

#define EACH_CPU(cpu, claimant)                                                                    \
    for (int cpu = cpus_next((claimant)->cpus, -1); cpu >= 0 && cpu < cpu_limit;                   \
         cpu = cpus_next((claimant)->cpus, cpu))                                                   \
        if (!isnan(busy_ns[cpu]))

void share_cpus(struct claimant *claimants, size_t count, const double *busy_ns, int cpu_limit,
                struct share_scratch *scratch, share_visitor *visit, void *context)
{
    if (count)
        memset(scratch, 0, cpu_limit * sizeof(*scratch));
    for (struct claimant *each = claimants; each < claimants + count; each++) {
        double busy_sum_ns = 0;
        EACH_CPU (cpu, each)
            busy_sum_ns += MAX(busy_ns[cpu], LEAST_BUSY_NS);
        each->rate = each->cpu_ns / busy_sum_ns;
        EACH_CPU (cpu, each) {
            scratch[cpu].claimants += 1 + each->others;
            if (isnan(each->rate))
                scratch[cpu].unknown += 1 + each->others;
            else
                scratch[cpu].wanted_ns += each->rate * MAX(busy_ns[cpu], LEAST_BUSY_NS);
        }
    }

    for (struct claimant *each = claimants; each < claimants + count; each++) {
        each->apportioned = !each->bound;
        EACH_CPU (cpu, each) {
            const struct share_scratch *others = &scratch[cpu];
            double busy = MAX(busy_ns[cpu], LEAST_BUSY_NS), all = MAX(busy, others->wanted_ns);
            double own = isnan(each->rate)
                             ? (all - others->wanted_ns) / others->unknown * (1 + each->others)
                             : each->rate * busy;
            bool alone = each->bound && others->claimants == 1;
            double fraction = alone ? 1 : own / all;
            each->apportioned |= !alone;
            if (fraction > 0)
                visit(context, each, cpu, fraction,
                      isnan(each->rate) ? fraction * busy_ns[cpu] : own);
        }
    }
}
