#include "daemon/sampling/energy.h"

#include "collectors/gpu/gpu.h"
#include "lib/util/alloc.h"

/* A package counts as idle when it was busy for less than this share of a long enough time. */
#define IDLE_SHARE 0.02
#define IDLE_WINDOW_NS (900.0 * NS_PER_MS)

/* Meters are compared with each other, and with the load, only over so long a time. */
#define COMPARE_NS (500.0 * NS_PER_MS)
/* They lag each other, so a node's may be below its packages' for a moment. */
#define BELOW_PARTS_S 5.0

double idle_power_of(const struct idle_power *idle, int index)
{
    if (!isnan(idle->configured_w))
        return idle->configured_w;
    return index < PACKAGE_LIMIT ? idle->marks_w[index + 1] : 0;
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
    *energy = (struct energy){.sources = sources, .meters = meters, .idle = idle};
    energy->sums = xcalloc(meters->count, sizeof(*energy->sums));
    energy->pools = xcalloc(meters->count, sizeof(*energy->pools));
    for (size_t i = 0; i < meters->count; i++) {
        energy->sums[i] = (struct meter_sums){.power_w = NAN, .shared_ns = -1};
        for (const struct meter *other = meters->all; other < meters->all + i; other++)
            energy->sums[i].place +=
                meter_is_perf_event(other) && other->request.cpu == meters->all[i].request.cpu;
    }
}

void energy_close(struct energy *energy)
{
    for (size_t i = 0; energy->meters && i < energy->meters->count; i++)
        buf_release(&energy->sums[i].fault);
    free(energy->sums);
    free(energy->pools);
}

static struct meter_sums *sums_of(const struct energy *energy, const struct meter *meter)
{
    return &energy->sums[meter - energy->meters->all];
}

static void note_fault(struct energy *energy, const struct meter *meter)
{
    struct meter_sums *sums = sums_of(energy, meter);
    if (!meter_fault(meter))
        return;
    buf_clear(&sums->fault);
    meter_explain(meter, &sums->fault);
}

static void integrate_powers(struct energy *energy, int64_t now_ns)
{
    METERS_FOREACH (meter, energy->meters)
        if (source_may_block(meter->source))
            meter_integrate_power(meter, now_ns, now_ns - energy->read_ns);
    energy->read_ns = now_ns;
}

void energy_read(struct energy *energy, int64_t now_ns)
{
    sources_read(energy->sources, PACE_ENERGY, now_ns);
    integrate_powers(energy, now_ns);
}

bool energy_share_counters(struct energy *energy, struct exact *exact, const struct cpus *online)
{
    METERS_FOREACH (meter, energy->meters) {
        struct meter_sums *sums = sums_of(energy, meter);
        if (source_may_block(meter->source))
            continue;
        /* The kernel moves a RAPL event off a CPU that goes offline, and it stays sound. */
        if (!meter_is_perf_event(meter) || meter->fault || !cpus_has(online, meter->request.cpu))
            return false;
        if (sums->shared_ns != meter->reopened_ns &&
            exact_set_meter(exact, meter->request.cpu, sums->place, meter->fd) < 0)
            return false;
        sums->shared_ns = meter->reopened_ns;
    }
    return true;
}

void energy_take_tick(struct energy *energy, const struct exact *exact, int64_t tick_ns)
{
    METERS_FOREACH (meter, energy->meters) {
        if (!meter_is_perf_event(meter))
            continue;
        int64_t read_ns;
        struct meter_value value = {
            exact_meter(exact, meter->request.cpu, sums_of(energy, meter)->place, &read_ns)};
        meter_take_counter(meter, &value, read_ns);
    }
    integrate_powers(energy, tick_ns);
}

/* A counter that froze part of the way through a window would pass for a very low power. */
static void confirm_idle(struct idle_power *idle, const struct meter *meter,
                         struct meter_sums *sums)
{
    if (sums->idle_w > 0 && meter->joules > 0) {
        idle->marks_w[meter->index + 1] = sums->idle_w;
        idle->changed = true;
    }
    if (meter->joules != 0 || meter->fault)
        sums->idle_w = 0;
}

void energy_book(struct energy *energy, struct ledger *ledger, bool by_cpus)
{
    const struct meters *meters = energy->meters;
    struct host *host = energy->sources->setup.host;
    energy->late = false;
    if (!ledger)
        energy->settled_ns = energy->read_ns;
    METERS_FOREACH (meter, meters) {
        /* Each of these interrupts its core, which takes a while, so each has a time of its own. */
        if (meter->domain == DOMAIN_CORE && !by_cpus)
            meter_read_counter(meter, host->monotonic_ns(host));
        note_fault(energy, meter);
        if (!ledger)
            continue;
        struct meter_sums *sums = sums_of(energy, meter);
        energy->late |= meter->late && meter->domain != DOMAIN_CORE;
        sums->window_j += meter->joules;
        sums->window_ns += meter->late ? 0 : meter->span_ns;
        /* Neither a read that is late nor the one that makes up for it gives a power. */
        sums->tick_j += meter_fault(meter) || sums->was_late ? NAN : meter->joules;
        sums->tick_ns += meter->span_ns;
        sums->was_late = meter->late;
        confirm_idle(energy->idle, meter, sums);
        if (!meter_fault(meter))
            ledger_note(ledger, ledger->layout.n_columns - meters->count + (meter - meters->all),
                        meter->joules * 1e6);
    }
}

/* The share of this window in which the package's CPUs were busy; with -1, all CPUs. */
static double busy_share(const struct ledger *ledger, int package)
{
    double busy_ns = 0, online_ns = 0;
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++) {
        if (!ledger->present[cpu] || (package >= 0 && ledger->package_of[cpu] != package))
            continue;
        online_ns += ledger->window_ns;
        for (const struct cpu_usage *each = ledger->first[cpu + 1]; each; each = each->next)
            busy_ns += each->nested ? 0 : each->weights.cpu_ns;
    }
    return ratio(busy_ns, online_ns);
}

static void learn_idle(struct energy *energy, const struct ledger *ledger, const struct pool *pool,
                       const struct meter *meter)
{
    struct meter_sums *sums = sums_of(energy, meter);
    double watts = ratio(pool->joules * NS_PER_S, (double)sums->window_ns);
    if (meter->index >= PACKAGE_LIMIT || ledger->window_ns < IDLE_WINDOW_NS || !(watts > 0))
        return;
    double mark = energy->idle->marks_w[meter->index + 1];
    if ((mark == 0 || watts < mark) && busy_share(ledger, pool->package) < IDLE_SHARE)
        sums->idle_w = watts;
}

/* What the other meters and the load say of one that gave a reading. */
static enum meter_fault doubt_of(struct energy *energy, const struct ledger *ledger,
                                 const struct meter *meter)
{
    const struct gpu_readings *gpus = &energy->sources->outputs.gpus->latest;
    if (meter->lacks_gpus && gpus->count)
        return METER_LACKS_GPUS;
    if (meter->domain == DOMAIN_GPU &&
        (meter->doubt == METER_IN_PACKAGE || (gpus->count && gpus->all[0].in_package)))
        return METER_IN_PACKAGE;
    if (meter->domain == DOMAIN_NODE && energy->below_parts_s > BELOW_PARTS_S + meter->average_s)
        return METER_BELOW_PARTS;
    if (!source_may_block(meter->source))
        return METER_SOUND;
    double busy = busy_share(ledger, meter->package);
    struct power_watch *watch = &sums_of(energy, meter)->watch;
    return busy >= 0 && power_watch_add(watch, meter->power_w, busy, ledger->window_ns / NS_PER_S,
                                        meter->average_s)
               ? METER_FROZEN
               : METER_SOUND;
}

static void compare_meters(struct energy *energy, const struct ledger *ledger)
{
    double joules[DOMAIN_CORE + 1] = {0};
    METERS_FOREACH (meter, energy->meters)
        joules[meter->domain] += fmax(sums_of(energy, meter)->window_j, 0);
    if (joules[DOMAIN_NODE] >= joules[DOMAIN_PACKAGE] / 2)
        energy->below_parts_s = 0;
    else if (joules[DOMAIN_NODE] > 0)
        energy->below_parts_s += ledger->window_ns / NS_PER_S;
    METERS_FOREACH (meter, energy->meters) {
        if (meter->fault || meter->domain == DOMAIN_CORE)
            continue;
        meter->doubt = doubt_of(energy, ledger, meter);
        if (sums_of(energy, meter)->window_j == 0 && joules[meter->domain] > 0)
            meter->fault = meter->counter.fault = METER_FROZEN;
        note_fault(energy, meter);
    }
}

static void add_to_pool(struct energy *energy, const struct meter *meter, struct pool *pool)
{
    const struct meter_sums *sums = sums_of(energy, meter);
    const char *incomplete = energy->meters->incomplete[meter->domain];
    bool frozen =
        meter->counter.fault == METER_FROZEN && (meter->counter.steady || sums->window_j == 0);
    pool->joules += sums->window_j;
    pool->average_s = MAX(pool->average_s, meter->average_s);
    if (!incomplete && !frozen && !meter->doubt && !isnan(sums->window_j))
        return;
    pool->joules = NAN;
    pool->fault = incomplete ? incomplete : sums->fault.data;
}

/* The dies of a package share a pool, as do the modules of a node. */
static bool share_pool(const struct meter *a, const struct meter *b)
{
    return a->domain == b->domain && a->package == b->package;
}

static bool leads_pool(const struct meters *meters, const struct meter *meter)
{
    for (const struct meter *other = meters->all; other < meter; other++)
        if (share_pool(other, meter))
            return false;
    return true;
}

void energy_settle(struct energy *energy, struct ledger *ledger)
{
    size_t count = 0;
    if (ledger->window_ns >= COMPARE_NS)
        compare_meters(energy, ledger);
    METERS_FOREACH (meter, energy->meters) {
        if (meter->domain == DOMAIN_CORE || !leads_pool(energy->meters, meter))
            continue;
        struct pool *pool = &energy->pools[count++];
        *pool = (struct pool){meter->domain, meter->package};
        METERS_FOREACH (member, energy->meters)
            if (share_pool(member, meter))
                add_to_pool(energy, member, pool);
        if (pool->domain == DOMAIN_NODE &&
            gpu_readings_hide_work(&energy->sources->outputs.gpus->latest, energy->read_ns))
            pool->indivisible = "it includes a GPU whose power or whose users are unknown";
        if (pool->domain == DOMAIN_PACKAGE) {
            learn_idle(energy, ledger, pool, meter);
            pool->idle_w = idle_power_of(energy->idle, meter->index);
        }
    }
    ledger_settle(ledger, energy->pools, count);
    for (size_t i = 0; i < energy->meters->count; i++) {
        energy->sums[i].window_j = 0;
        energy->sums[i].window_ns = 0;
    }
    energy->settled_ns = energy->read_ns;
}

void energy_end_tick(struct energy *energy)
{
    METERS_FOREACH (meter, energy->meters) {
        struct meter_sums *sums = sums_of(energy, meter);
        /* A device that has not updated its counter yet has said nothing new. */
        if (sums->tick_ns || isnan(sums->tick_j))
            sums->power_w =
                sums->tick_j > 0 ? sums->tick_j * NS_PER_S / (double)sums->tick_ns : NAN;
        sums->tick_j = 0;
        sums->tick_ns = 0;
    }
}

double energy_power_w(const struct energy *energy, int domain, int package)
{
    double watts = 0;
    bool any = false;
    METERS_FOREACH (meter, energy->meters)
        if (meter->domain == domain && (package < 0 || meter->package == package)) {
            watts += sums_of(energy, meter)->power_w;
            any = true;
        }
    return any && (package >= 0 || !energy->meters->incomplete[domain]) ? watts : NAN;
}
