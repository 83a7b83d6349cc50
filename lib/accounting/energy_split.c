#include "lib/accounting/energy_split.h"

struct energy_weights energy_split_rates(enum domain domain, double joules, double idle_j,
                                         const struct energy_weights *total)
{
    struct energy_weights rates = {0};
    double work_j = joules - MIN(idle_j, joules);
    if (domain == DOMAIN_DRAM && total->misses > 0)
        rates.misses = work_j / total->misses;
    else if (total->cycles > 0)
        rates.cycles = work_j / total->cycles;
    else if (total->cpu_ns > 0)
        rates.cpu_ns = work_j / total->cpu_ns;
    else
        work_j = 0;
    rates.held_ns = (joules - work_j) / total->held_ns;
    return rates;
}

static double joules_of(double rates, double amount)
{
    return rates > 0 && amount > 0 ? rates * amount : 0;
}

double energy_split_share(const struct energy_weights *rates, const struct energy_weights *weights)
{
    return joules_of(rates->held_ns, weights->held_ns) + joules_of(rates->cpu_ns, weights->cpu_ns) +
           joules_of(rates->cycles, weights->cycles) + joules_of(rates->misses, weights->misses);
}
