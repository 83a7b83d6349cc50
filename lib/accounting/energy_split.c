#include "lib/accounting/energy_split.h"

struct claim price_energy(enum domain domain, double joules, double idle_j,
                          const struct claim *total)
{
    struct claim price = {0};
    double work_j = joules - MIN(idle_j, joules);
    if (domain == DOMAIN_DRAM && total->misses > 0)
        price.misses = work_j / total->misses;
    else if (total->cycles > 0)
        price.cycles = work_j / total->cycles;
    else if (total->cpu_ns > 0)
        price.cpu_ns = work_j / total->cpu_ns;
    else
        work_j = 0;
    price.held_ns = (joules - work_j) / total->held_ns;
    return price;
}

static double cost(double price, double amount)
{
    return price > 0 && amount > 0 ? price * amount : 0;
}

double price_of(const struct claim *price, const struct claim *claim)
{
    return cost(price->held_ns, claim->held_ns) + cost(price->cpu_ns, claim->cpu_ns) +
           cost(price->cycles, claim->cycles) + cost(price->misses, claim->misses);
}
