/* The ledger's energy side. */
#include "lib/accounting/cohort.h"
#include "lib/util/alloc.h"

/* The GPUs' last power stands, and their next is waited for, for so many times a reading's span. */
#define GPU_PATIENCE 2.5

/* One domain's energy of this window, on its way to the accounts. */
struct payout {
    struct ledger *ledger;
    enum domain domain;
    struct account *sole; /* takes what would otherwise be unattributed; or NULL */
    double average_s;     /* as in struct pool */
    const char *indivisible;
};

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
            if (!each->account->holding || !cpus_has(each->account->holding, cpu))
                each->weights.held_ns = MAX(each->weights.held_ns, each->weights.cpu_ns);
            held_ns += each->nested ? 0 : each->weights.held_ns;
        }
    for (struct cpu_usage *each = ledger->first[cpu + 1]; each; each = each->next)
        if (held_ns > online_ns)
            each->weights.held_ns *= online_ns / held_ns;
    rest->weights.held_ns = MAX(online_ns - held_ns, 0);
}

/* Whether the meter's average reaches back to before the job, and so is of other work. */
static bool is_too_young(const struct payout *payout, const struct account *account)
{
    return payout->average_s > 0 &&
           account->measured_s - account->window_ns / NS_PER_S < payout->average_s;
}

static bool lacks_share(const struct payout *payout, const struct account *account)
{
    return payout->indivisible && account != payout->sole;
}

static bool goes_without(const struct payout *payout, const struct account *account)
{
    return is_too_young(payout, account) || lacks_share(payout, account);
}

static void credit(const struct payout *payout, struct cpu_usage *cpu_usage, double joules)
{
    cpu_usage_add(cpu_usage, COLUMN_ENERGY + payout->domain, joules * 1e6);
    if (payout->domain <= DOMAIN_DRAM)
        cpu_usage->account->window_j += joules;
}

static void pay(const struct payout *payout, struct account *account, int cpu, double joules)
{
    struct ledger *ledger = payout->ledger;
    if (account == ledger->rest && payout->sole) {
        account = payout->sole;
        /* A CPU that is reserved for the system must not appear among the job's own. */
        cpu = account->cpu_usages[cpu + 1] ? cpu : TRACK_NODE;
    }
    if (goes_without(payout, account)) {
        if (account->nested)
            return;
        account = ledger->rest;
    }
    struct cpu_usage *cpu_usage = ledger_cpu_usage(ledger, account, cpu);
    if (cpu == TRACK_NODE)
        cpu_usage->nested = account->nested;
    credit(payout, cpu_usage, joules);
    if (account == ledger->rest) {
        ledger->unattributed_j[payout->domain] += joules;
        ledger->unattributed_w[payout->domain] += joules * NS_PER_S / ledger->window_ns;
    }
}

static struct cpu_usage *cohort_usage(const struct payout *payout, const struct pool *pool,
                                      const struct cohort *cohort, size_t place)
{
    int cpu = cohort->places[place];
    struct cpu_usage *usage = cohort->account->cpu_usages[cpu + 1];
    return usage && usage->has_weights && first_in(payout->ledger, pool, cpu) ? usage : NULL;
}

/* Each rate, times the share that `part` is of `all` in that weight. */
static struct energy_weights scale_rates(const struct energy_weights *rates,
                                         const struct energy_weights *part,
                                         const struct energy_weights *all)
{
    return (struct energy_weights){rates->held_ns * ratio(part->held_ns, all->held_ns),
                                   rates->cpu_ns * ratio(part->cpu_ns, all->cpu_ns),
                                   rates->cycles * ratio(part->cycles, all->cycles),
                                   rates->misses * ratio(part->misses, all->misses)};
}

/* Pays the members by their weights over all the cohort's CPUs, of which `here` are under this
 * meter. Returns the rates less the part that no member got. */
static struct energy_weights pay_members(const struct payout *payout, const struct cohort *cohort,
                                         const struct energy_weights *rates,
                                         const struct energy_weights *here)
{
    struct energy_weights all = cohort->forfeited, paid = {0};
    for (const struct member *member = cohort->members; member; member = member->next) {
        struct energy_weights *weights = &member->sum->weights;
        weights->held_ns = MAX(weights->held_ns, weights->cpu_ns);
        energy_weights_add(&all, weights);
    }
    struct energy_weights own_rates = scale_rates(rates, here, &all);
    for (const struct member *member = cohort->members; member; member = member->next) {
        struct cpu_usage *sum = member->sum;
        double joules = energy_split_share(&own_rates, &sum->weights);
        if (!sum->has_weights || goes_without(payout, sum->account))
            continue;
        if (sum->touched || joules > 0)
            credit(payout, sum, joules);
        energy_weights_add(&paid, &sum->weights);
    }
    return scale_rates(rates, &paid, &all);
}

/* What no member gets is unattributed. */
static void pay_cohort(const struct payout *payout, const struct pool *pool,
                       const struct cohort *cohort, const struct energy_weights *rates)
{
    struct energy_weights here = {0};
    for (size_t i = 0; i < cohort->n_places; i++) {
        const struct cpu_usage *usage = cohort_usage(payout, pool, cohort, i);
        if (usage)
            energy_weights_add(&here, &usage->weights);
    }
    if (!(here.held_ns + here.cpu_ns > 0))
        return;
    struct energy_weights paid_rates = pay_members(payout, cohort, rates, &here);
    for (size_t i = 0; i < cohort->n_places; i++) {
        struct cpu_usage *usage = cohort_usage(payout, pool, cohort, i);
        if (!usage)
            continue;
        double joules = energy_split_share(&paid_rates, &usage->weights);
        double left_j = energy_split_share(rates, &usage->weights) - joules;
        if (usage->touched || joules > 0)
            credit(payout, usage, joules);
        if (left_j > 0 && !usage->nested)
            pay(payout, payout->ledger->rest, usage->cpu, left_j);
    }
}

static void split_pool(const struct payout *payout, const struct pool *pool)
{
    struct ledger *ledger = payout->ledger;
    struct energy_weights total = {0};
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        for (struct cpu_usage *each = first_in(ledger, pool, cpu); each; each = each->next)
            if (each->has_weights && !each->nested)
                energy_weights_add(&total, &each->weights);
    if (!(total.held_ns > 0)) {
        pay(payout, ledger->rest, TRACK_NODE, pool->joules);
        return;
    }
    double idle_j = pool->idle_w * ledger->window_ns / NS_PER_S;
    struct energy_weights rates = energy_split_rates(pool->domain, pool->joules, idle_j, &total);
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        for (struct cpu_usage *each = first_in(ledger, pool, cpu); each; each = each->next) {
            double joules = energy_split_share(&rates, &each->weights);
            if (each->has_weights && (each->touched || joules > 0) && !each->account->cohort)
                pay(payout, each->account, cpu, joules);
        }
    for (const struct cohort *cohort = ledger->cohorts; cohort; cohort = cohort->next)
        pay_cohort(payout, pool, cohort, &rates);
}

/* Divides `joules` as the GPUs' driver last divided their power. `gpu_j` is what they drew in this
 * window. What goes to no job that is still here is unattributed. */
static void split_like_gpus(const struct payout *payout, double joules, double gpu_j)
{
    struct ledger *ledger = payout->ledger;
    double left_j = joules, all_w = ledger->gpu_w;
    /* The driver has a figure for the unattributed share only if it has read every GPU. */
    if (isnan(ledger->rest->gpu_w))
        all_w = fmax(all_w, gpu_j * NS_PER_S / ledger->window_ns);
    for (struct account *each = ledger->accounts; each; each = each->next) {
        if (each == ledger->rest || !(each->gpu_w > 0) || each->window_ns == 0)
            continue;
        double part_j = joules * each->gpu_w / all_w * each->window_ns / ledger->window_ns;
        pay(payout, each, TRACK_NODE, part_j);
        left_j -= each->nested ? 0 : part_j;
    }
    pay(payout, ledger->rest, TRACK_NODE, MAX(left_j, 0));
}

/* Fans, disks and supplies have no meter of their own, so they follow the parts that have. Where
 * the packages have none either, all but the GPUs' part goes as theirs would. `gpu_j` is what the
 * GPUs drew in this window, or 0. Returns whether it all went by parts. */
static bool split_node(const struct payout *payout, double joules, double gpu_j)
{
    struct ledger *ledger = payout->ledger;
    double cpus_j = 0;
    for (struct account *each = ledger->accounts; each; each = each->next)
        cpus_j += each->nested ? 0 : each->window_j;
    bool by_parts = ledger->metered[DOMAIN_PACKAGE] && cpus_j > 0;
    double gpus_part_j = by_parts ? joules * gpu_j / (gpu_j + cpus_j) : MIN(gpu_j, joules);
    if (gpus_part_j > 0)
        split_like_gpus(payout, gpus_part_j, gpu_j);
    joules -= gpus_part_j;
    if (!by_parts)
        split_pool(payout, &(struct pool){DOMAIN_NODE, -1, joules});
    for (struct account *each = ledger->accounts; by_parts && each; each = each->next)
        if (each->window_j > 0)
            pay(payout, each, TRACK_NODE, joules * each->window_j / cpus_j);
    return by_parts;
}

static void open_domain(struct ledger *ledger, enum domain domain, double joules)
{
    ledger->total_j[domain] = add_measured(ledger->total_j[domain], joules);
    ledger->unattributed_j[domain] = add_measured(ledger->unattributed_j[domain], 0);
    ledger->unattributed_w[domain] = 0;
}

static void note_unmetered(struct account *account, enum domain domain, const char *why)
{
    account->still_s[domain] = 0;
    if (why && !streq(account->unmetered[domain], why))
        replace_string(&account->unmetered[domain], why);
}

static void note_metered(const struct payout *payout, struct account *account, double seconds)
{
    account->metered_s[payout->domain] += seconds + account->still_s[payout->domain];
    account->still_s[payout->domain] = 0;
    account->energy_method =
        MAX(account->energy_method, account == payout->sole ? ENERGY_MEASURED : ENERGY_APPORTIONED);
}

/* Notes for each job whether this window was metered, and if not, why. */
static void note_coverage(const struct payout *payout, const struct pool *sum)
{
    const struct ledger *ledger = payout->ledger;
    enum domain domain = payout->domain;
    for (struct account *each = ledger->accounts; each; each = each->next) {
        if (each->window_ns == 0)
            continue;
        if (domain == DOMAIN_GPU && each != payout->sole && isnan(each->gpu_w)) {
            if (isnan(ledger->gpu_w))
                note_unmetered(each, domain,
                               "no driver says which jobs use the node's GPUs, so their part of "
                               "the node's energy is left out too");
        } else if (isnan(sum->joules)) {
            note_unmetered(each, domain, sum->fault);
        } else if (lacks_share(payout, each)) {
            note_unmetered(each, domain, payout->indivisible);
        } else if (is_too_young(payout, each)) {
            AUTO_FREE char *why =
                xasprintf("the meter averages over %g s, so it is of earlier work for that long",
                          payout->average_s);
            note_unmetered(each, domain, why);
        } else if (sum->joules == 0) {
            each->still_s[domain] += each->window_ns / NS_PER_S;
        } else {
            note_metered(payout, each, each->window_ns / NS_PER_S);
            if (domain == DOMAIN_PACKAGE && each != payout->sole)
                each->idle_power_w = sum->idle_w;
        }
    }
}

/* Returns the domain's joules, or NAN. `gpu_j` is as for split_node(). */
static double settle_domain(struct ledger *ledger, struct account *sole, enum domain domain,
                            const struct pool *pools, size_t count, double gpu_j)
{
    struct pool sum = {domain};
    bool any = false;
    for (const struct pool *pool = pools; pool != pools + count; pool++)
        if (pool->domain == domain) {
            any = true;
            sum.joules += pool->joules;
            sum.idle_w += pool->idle_w;
            sum.average_s = MAX(sum.average_s, pool->average_s);
            sum.fault = sum.fault ? sum.fault : pool->fault;
            sum.indivisible = pool->indivisible;
        }
    ledger->metered[domain] = any && !isnan(sum.joules);
    if (!any)
        return NAN;
    struct payout payout = {ledger, domain, sole, sum.average_s, sum.indivisible};
    note_coverage(&payout, &sum);
    if (!(sum.joules > 0))
        return sum.joules;

    open_domain(ledger, domain, sum.joules);
    if (domain == DOMAIN_GPU)
        split_like_gpus(&payout, sum.joules, sum.joules);
    ledger->node_wide[domain] =
        domain == DOMAIN_GPU || (domain == DOMAIN_NODE && split_node(&payout, sum.joules, gpu_j));
    for (size_t i = 0; domain <= DOMAIN_DRAM && i < count; i++)
        if (pools[i].domain == domain)
            split_pool(&payout, &pools[i]);
    return sum.joules;
}

void ledger_charge_gpu(struct ledger *ledger, struct account *account, double joules, double span_s)
{
    account = account ? account : ledger->rest;
    account->gpu_j = add_measured(account->gpu_j, joules);
    account->gpu_s += span_s;
}

/* The time that the driver's readings in this window cover; 0 if there were none. */
static double gpu_span_s(const struct ledger *ledger)
{
    double span_s = 0;
    for (const struct account *each = ledger->accounts; each; each = each->next)
        span_s = MAX(span_s, each->gpu_s);
    return span_s;
}

/* The driver's readings do not come in step with the windows, so other meters are split by the
 * power that they show, and not by their energy. */
static void note_gpu_power(struct ledger *ledger)
{
    double span_s = gpu_span_s(ledger);
    if (span_s > 0)
        ledger->gpu_until_ns = ledger->now_ns + (int64_t)(GPU_PATIENCE * MAX(span_s, 1) * NS_PER_S);
    else if (ledger->now_ns < ledger->gpu_until_ns || isnan(ledger->gpu_w))
        return;
    ledger->gpu_w = NAN;
    for (struct account *each = ledger->accounts; each; each = each->next) {
        each->gpu_w = ratio(each->gpu_j, each->gpu_s);
        ledger->gpu_w = add_measured(ledger->gpu_w, each->nested ? NAN : each->gpu_w);
    }
}

bool ledger_awaits_gpus(const struct ledger *ledger)
{
    return (ledger->metered[DOMAIN_NODE] || ledger->metered[DOMAIN_GPU]) &&
           ledger->now_ns < ledger->gpu_until_ns && gpu_span_s(ledger) == 0;
}

static void settle_driver(struct ledger *ledger, struct account *sole)
{
    struct payout payout = {ledger, DOMAIN_GPU, sole};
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
            pay(&payout, each, TRACK_NODE, each->gpu_j);
        if (each->gpu_s > 0)
            note_metered(&payout, each, each->gpu_s);
    }
}

static void clear_weights(struct cpu_usage *cpu_usage)
{
    cpu_usage->weights = (struct energy_weights){0};
    cpu_usage->has_weights = false;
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

    note_gpu_power(ledger);
    settle_domain(ledger, sole, DOMAIN_PACKAGE, pools, count, 0);
    settle_domain(ledger, sole, DOMAIN_DRAM, pools, count, 0);
    double gpu_j = settle_domain(ledger, sole, DOMAIN_GPU, pools, count, 0);
    if (isnan(gpu_j)) {
        settle_driver(ledger, sole);
        gpu_j = fmax(ledger->gpu_w, 0) * ledger->window_ns / NS_PER_S;
    }
    settle_domain(ledger, sole, DOMAIN_NODE, pools, count, gpu_j);

    ledger->window_ns = 0;
    for (struct account *each = ledger->accounts; each; each = each->next) {
        each->window_ns = each->whole_ns = each->window_j = each->gpu_s = 0;
        each->gpu_j = NAN;
        each->holding = NULL;
    }
    for (struct cohort *cohort = ledger->cohorts; cohort; cohort = cohort->next) {
        cohort->forfeited = (struct energy_weights){0};
        for (struct member *member = cohort->members; member; member = member->next)
            clear_weights(member->sum);
    }
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        for (struct cpu_usage *each = ledger->first[cpu + 1]; each; each = each->next)
            clear_weights(each);
}
