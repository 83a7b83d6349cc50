#include "daemon/sampling/energy.h"

#include "collectors/gpu/nvml.h"
#include "lib/util/alloc.h"

/* A package counts as idle when it was busy for less than this share of a long enough time. */
#define IDLE_SHARE 0.02
#define IDLE_WINDOW_NS (900.0 * NS_PER_MS)

double idle_power_of(const struct idle_power *idle, int package)
{
    if (!isnan(idle->configured_w))
        return idle->configured_w;
    return package < PACKAGE_LIMIT ? idle->marks_w[package + 1] : 0;
}

void idle_power_parse(struct idle_power *idle, const char *document)
{
    AUTO_JSON json_t *marks = json_loads(document, 0, NULL);
    for (size_t i = 0; i < ARRAY_LEN(idle->marks_w); i++)
        idle->marks_w[i] = MAX(json_number_value(json_array_get(marks, i)), 0);
}

char *idle_power_format(const struct idle_power *idle)
{
    AUTO_JSON json_t *marks = json_array();
    size_t count = ARRAY_LEN(idle->marks_w);
    while (count && idle->marks_w[count - 1] == 0)
        count--;
    for (size_t i = 0; i < count; i++)
        json_array_append_new(marks, json_real(idle->marks_w[i]));
    return json_dumps(marks, JSON_STYLE);
}

void energy_open(struct energy *energy, struct sources *sources, struct idle_power *idle)
{
    struct meters *meters = sources->outputs.meters;
    *energy = (struct energy){.sources = sources,
                              .meters = meters,
                              .idle = idle,
                              .gpus_metered = sources->outputs.gpus->count > 0};
    energy->sums = xcalloc(meters->count, sizeof(*energy->sums));
    energy->pools = xcalloc(meters->count, sizeof(*energy->pools));
    for (size_t i = 0; i < meters->count; i++)
        energy->sums[i].power_w = NAN;
}

void energy_close(struct energy *energy)
{
    free(energy->sums);
    free(energy->pools);
}

void energy_read(struct energy *energy, struct ledger *ledger, int64_t now_ns)
{
    const struct meters *meters = energy->meters;
    sources_read(energy->sources, PACE_ENERGY, now_ns);
    meters_integrate_power(energy->meters, now_ns, now_ns - energy->read_ns);
    energy->read_ns = now_ns;
    energy->late = false;
    if (!ledger) {
        energy->settled_ns = now_ns;
        return;
    }
    for (size_t i = 0; i < meters->count; i++) {
        if (!meters->all[i].alive)
            continue;
        double joules = meters->all[i].joules;
        bool late = meters->all[i].late;
        energy->late |= late;
        energy->sums[i].window_j += joules;
        /* Neither a read that is late nor the one that makes up for it gives a power. */
        energy->sums[i].tick_j += late || energy->sums[i].was_late ? NAN : joules;
        energy->sums[i].was_late = late;
        if (!late)
            ledger_note(ledger, ledger->layout.n_columns - meters->count + i, joules * 1e6);
    }
}

static void learn_idle(struct idle_power *idle, const struct ledger *ledger,
                       const struct pool *pool)
{
    double watts = pool->joules * NS_PER_S / ledger->window_ns;
    if (pool->package >= PACKAGE_LIMIT || ledger->window_ns < IDLE_WINDOW_NS || !(watts > 0))
        return;
    double *mark = &idle->marks_w[pool->package + 1], busy_ns = 0, online_ns = 0;
    if (*mark > 0 && watts >= *mark)
        return;
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++) {
        if (!ledger->present[cpu] ||
            (pool->package >= 0 && ledger->package_of[cpu] != pool->package))
            continue;
        online_ns += ledger->window_ns;
        for (const struct cpu_usage *each = ledger->first[cpu + 1]; each; each = each->next)
            busy_ns += each->nested ? 0 : each->weights.cpu_ns;
    }
    if (busy_ns < IDLE_SHARE * online_ns) {
        *mark = watts;
        idle->changed = true;
    }
}

void energy_settle(struct energy *energy, struct ledger *ledger)
{
    struct pool *pools = energy->pools;
    size_t count = 0;
    for (size_t i = 0; i < energy->meters->count; i++) {
        const struct meter *meter = &energy->meters->all[i];
        double joules = energy->sums[i].window_j;
        energy->sums[i].window_j = 0;

        if (!meter->alive || meter->domain == DOMAIN_CORE ||
            (meter->domain == DOMAIN_GPU && energy->gpus_metered))
            continue;
        size_t at = 0;
        while (at < count &&
               ((int)pools[at].domain != meter->domain || pools[at].package != meter->package))
            at++;
        if (at == count)
            pools[count++] = (struct pool){meter->domain, meter->package};
        pools[at].joules += joules;
    }
    for (struct pool *pool = pools; pool < pools + count; pool++)
        if (pool->domain == DOMAIN_PACKAGE) {
            learn_idle(energy->idle, ledger, pool);
            pool->idle_w = idle_power_of(energy->idle, pool->package);
        }
    ledger_settle(ledger, pools, count);
    energy->settled_ns = energy->read_ns;
}

void energy_end_tick(struct energy *energy, double span_s)
{
    for (size_t i = 0; i < energy->meters->count; i++) {
        const struct meter *meter = &energy->meters->all[i];
        energy->sums[i].power_w = meter->alive ? energy->sums[i].tick_j / span_s : NAN;
        energy->sums[i].tick_j = 0;
    }
}

double energy_power_w(const struct energy *energy, int domain, int package)
{
    double watts = 0;
    bool any = false;
    for (size_t i = 0; i < energy->meters->count; i++) {
        const struct meter *meter = &energy->meters->all[i];
        if (meter->alive && meter->domain == domain && (package < 0 || meter->package == package)) {
            watts += energy->sums[i].power_w;
            any = true;
        }
    }
    return any ? watts : NAN;
}
