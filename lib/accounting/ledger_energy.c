/* The ledger's energy side. */
#include "lib/accounting/ledger.h"

/* The CPU's usages, if it is under the pool's meter. */
static struct cpu_usage *first_in(const struct ledger *ledger, const struct pool *pool, int cpu)
{
    return pool->package < 0 || ledger->package_of[cpu] == pool->package ? ledger->first[cpu + 1]
                                                                         : NULL;
}

/* Makes the time held on one CPU add up to the time that it was online. */
static void balance_cpu(struct ledger *ledger, int cpu)
{
    struct cpu_usage *rest = ledger->rest->cpu_usages[cpu + 1];
    if (!rest)
        return;
    double online_ns = rest->weights.held_ns, held_ns = 0;
    for (struct cpu_usage *each = ledger->first[cpu + 1]; each; each = each->next)
        if (each != rest) {
            each->weights.held_ns = MAX(each->weights.held_ns, each->weights.cpu_ns);
            held_ns += each->nested ? 0 : each->weights.held_ns;
        }
    for (struct cpu_usage *each = ledger->first[cpu + 1]; each; each = each->next)
        if (held_ns > online_ns)
            each->weights.held_ns *= online_ns / held_ns;
    rest->weights.held_ns = MAX(online_ns - held_ns, 0);
}

/* `sole` takes what would otherwise be unattributed. */
static void pay(struct ledger *ledger, struct account *sole, struct account *account, int cpu,
                enum domain domain, double joules)
{
    if (account == ledger->rest && sole)
        account = sole;
    struct cpu_usage *cpu_usage = ledger_cpu_usage(ledger, account, cpu);
    if (cpu == TRACK_NODE)
        cpu_usage->nested = account->nested;
    cpu_usage_add(cpu_usage, COLUMN_ENERGY + domain, joules * 1e6);
    account->window_j += joules;
    if (account == ledger->rest) {
        ledger->unattributed_j[domain] += joules;
        ledger->unattributed_w[domain] += joules * NS_PER_S / ledger->window_ns;
    }
}

static void split_pool(struct ledger *ledger, struct account *sole, const struct pool *pool)
{
    struct energy_weights total = {0};
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        for (struct cpu_usage *each = first_in(ledger, pool, cpu); each; each = each->next)
            if (each->has_weights && !each->nested)
                energy_weights_add(&total, &each->weights);
    if (!(total.held_ns > 0)) {
        pay(ledger, sole, ledger->rest, TRACK_NODE, pool->domain, pool->joules);
        return;
    }
    double idle_j = pool->idle_w * ledger->window_ns / NS_PER_S;
    struct energy_weights rates = energy_split_rates(pool->domain, pool->joules, idle_j, &total);
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        for (struct cpu_usage *each = first_in(ledger, pool, cpu); each; each = each->next) {
            double joules = energy_split_share(&rates, &each->weights);
            if (each->has_weights && (each->touched || joules > 0))
                pay(ledger, sole, each->account, cpu, pool->domain, joules);
        }
}

/* Fans, disks and supplies have no meter of their own, so they follow the parts that have. */
static bool split_like_parts(struct ledger *ledger, struct account *sole, double joules)
{
    double parts_j = 0;
    for (struct account *each = ledger->accounts; each; each = each->next)
        parts_j += each->nested ? 0 : each->window_j;
    if (!ledger->metered[DOMAIN_PACKAGE] || !(parts_j > 0))
        return false;
    for (struct account *each = ledger->accounts; each; each = each->next)
        if (each->window_j > 0)
            pay(ledger, sole, each, TRACK_NODE, DOMAIN_NODE, joules * each->window_j / parts_j);
    return true;
}

static void open_domain(struct ledger *ledger, enum domain domain, double joules)
{
    ledger->total_j[domain] = add_measured(ledger->total_j[domain], joules);
    ledger->unattributed_j[domain] = add_measured(ledger->unattributed_j[domain], 0);
    ledger->unattributed_w[domain] = 0;
}

static void settle_domain(struct ledger *ledger, struct account *sole, enum domain domain,
                          const struct pool *pools, size_t count)
{
    double joules = 0, idle_w = 0;
    bool any = false;
    for (size_t i = 0; i < count; i++)
        if (pools[i].domain == domain) {
            any = true;
            joules += pools[i].joules;
            idle_w += pools[i].idle_w;
        }
    ledger->metered[domain] = any && !isnan(joules);
    if (!ledger->metered[domain])
        return;
    open_domain(ledger, domain, joules);

    if (domain == DOMAIN_GPU)
        pay(ledger, sole, ledger->rest, TRACK_NODE, domain, joules);
    ledger->node_wide[domain] =
        domain == DOMAIN_GPU || (domain == DOMAIN_NODE && split_like_parts(ledger, sole, joules));
    for (size_t i = 0; !ledger->node_wide[domain] && i < count; i++)
        if (pools[i].domain == domain)
            split_pool(ledger, sole, &pools[i]);

    for (struct account *each = ledger->accounts; each; each = each->next) {
        if (each->window_ns == 0 || (domain == DOMAIN_GPU && each != sole))
            continue;
        each->metered_s[domain] += each->window_ns / NS_PER_S;
        each->energy_method =
            MAX(each->energy_method, each == sole ? ENERGY_MEASURED : ENERGY_APPORTIONED);
        if (domain == DOMAIN_PACKAGE && each != sole)
            each->idle_power_w = idle_w;
    }
}

void ledger_charge_gpu(struct ledger *ledger, struct account *account, double joules, double span_s)
{
    account = account ? account : ledger->rest;
    account->gpu_j = add_measured(account->gpu_j, joules);
    account->gpu_s += span_s;
}

static void settle_gpus(struct ledger *ledger, struct account *sole)
{
    double joules = NAN;
    for (struct account *each = ledger->accounts; each; each = each->next)
        joules = add_measured(joules, each->nested ? NAN : each->gpu_j);
    if (isnan(joules))
        return;
    open_domain(ledger, DOMAIN_GPU, joules);
    if (sole)
        sole->gpu_s = MAX(sole->gpu_s, ledger->rest->gpu_s);
    for (struct account *each = ledger->accounts; each; each = each->next) {
        if (!isnan(each->gpu_j))
            pay(ledger, sole, each, TRACK_NODE, DOMAIN_GPU, each->gpu_j);
        if (each->gpu_s > 0)
            each->energy_method =
                MAX(each->energy_method, each == sole ? ENERGY_MEASURED : ENERGY_APPORTIONED);
        each->metered_s[DOMAIN_GPU] += each->gpu_s;
    }
}

void ledger_settle(struct ledger *ledger, const struct pool *pools, size_t count)
{
    if (!(ledger->window_ns > 0))
        return;
    struct account *sole = NULL;
    for (struct account *each = ledger->accounts; each; each = each->next)
        if (each->whole_ns >= ledger->window_ns)
            sole = each;
    for (int cpu = 0; count && cpu < ledger->cpu_limit; cpu++)
        balance_cpu(ledger, cpu);
    for (int domain = 0; domain < DOMAIN_GPU; domain++)
        ledger->unattributed_w[domain] = NAN;

    settle_gpus(ledger, sole);
    static const enum domain order[] = {DOMAIN_PACKAGE, DOMAIN_DRAM, DOMAIN_GPU, DOMAIN_NODE};
    for (size_t i = 0; i < ARRAY_LEN(order); i++)
        settle_domain(ledger, sole, order[i], pools, count);

    ledger->window_ns = 0;
    for (struct account *each = ledger->accounts; each; each = each->next) {
        each->window_ns = each->whole_ns = each->window_j = each->gpu_s = 0;
        each->gpu_j = NAN;
    }
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        for (struct cpu_usage *each = ledger->first[cpu + 1]; each; each = each->next) {
            each->weights = (struct energy_weights){0};
            each->has_weights = false;
        }
}
