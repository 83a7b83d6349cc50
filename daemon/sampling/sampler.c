#include "daemon/sampling/sampler.h"

#include "collectors/events/planner.h"
#include "collectors/process_io.h"
#include "collectors/topology.h"
#include "daemon/helper.h"
#include "lib/events/meaning.h"
#include "lib/util/alloc.h"

/* Groups that ran once may never run again, as when the NMI watchdog takes a counter. */
#define STARVED_TICKS 5
#define REPLAN_NS (60 * NS_PER_S)

int sampler_plan(const struct config *config, const struct host *host, struct event_plan **plan,
                 struct error *error)
{
    struct event_options options = {host->sys_fd, host->cpuinfo_fd, config->definitions,
                                    config->group_dir};
    if (event_plan_build(config->events, &options, plan, error) < 0)
        return FAIL(error, EINVAL, "%sevents: %s", config->events_origin, error->text);
    return 0;
}

static void open_sources(struct sampler *sampler, const struct config *config)
{
    bool bpf = config->attribution == METHOD_EXACT && sampler->host->real;
    sampler->sources =
        sources_open(&(struct source_setup){sampler->host, sampler->topology, sampler->plan,
                                            bpf ? helper_load_exact : NULL, helper_call_exact});
    const struct source_outputs *outputs = &sampler->sources->outputs;
    sampler->exact = outputs->exact;
    sampler->timers = sampler->exact ? cpu_timers_new(sampler->host, sampler->exact) : NULL;
    sampler->sweep_timers = sampler->exact ? sweep_timers_new(sampler->host, sampler->exact) : NULL;
    sampler->exact_status = *outputs->exact_status;
    sampler->perf = outputs->perf;
    sampler->busy_ns = outputs->busy_ns;
}

/* The first of the events counted per CPU that has that role and can be counted; or -1. */
static int find_event(const struct sampler *sampler, enum counter_role role)
{
    for (size_t i = 0; i < sampler->plan->n_cpu_columns; i++)
        if (counter_role(sampler->plan->columns[i].name) == role &&
            !perf_refusal(sampler->perf, i).reason)
            return (int)i;
    return -1;
}

/* The event that divides DRAM energy and memory traffic among jobs; or -1. */
static int find_last_level_misses(const struct sampler *sampler)
{
    int best = -1;
    for (int i = 0, best_rank = 0; i < (int)sampler->plan->n_cpu_columns; i++) {
        int rank = meaning_last_level_rank(sampler->plan->family, sampler->plan->columns[i].name);
        if (rank > best_rank && !perf_refusal(sampler->perf, i).reason) {
            best = i;
            best_rank = rank;
        }
    }
    return best;
}

static void open_ledger(struct sampler *sampler)
{
    static const char *const own_columns[COLUMN_EVENTS] = FIRST_COLUMNS;
    static uint64_t layouts;
    struct layout layout = {.cycles = find_event(sampler, ROLE_CPU_CYCLES),
                            .misses = find_last_level_misses(sampler),
                            .serial = ++layouts};
    size_t counts[SOURCE_COLUMN_KINDS];
    for (size_t i = 0; i < COLUMN_EVENTS; i++)
        *APPEND(sampler->columns, layout.n_columns) = own_columns[i];
    for (int kind = 0; kind < SOURCE_COLUMN_KINDS; kind++)
        counts[kind] =
            sources_add_columns(sampler->sources, kind, &sampler->columns, &layout.n_columns);
    layout.columns = sampler->columns;
    layout.n_cpu_events = counts[SOURCE_CPU_EVENT];
    layout.n_events = counts[SOURCE_CPU_EVENT] + counts[SOURCE_NODE_EVENT];
    layout.n_totals = counts[SOURCE_TOTAL];
    sampler->ledger = ledger_new(&layout, sampler->host->cpu_limit);
    sampler->ledger->coarse_time = !sampler->exact;
    latest_open(&sampler->latest, sampler->ledger);
}

static void note_packages(struct sampler *sampler)
{
    for (int cpu = 0; cpu < sampler->host->cpu_limit; cpu++) {
        const struct cpu_place *place = topology_find(sampler->topology, cpu);
        sampler->ledger->package_of[cpu] = place ? place->package : -1;
    }
}

/* Names the events that share a reason together. */
static void explain_missing(struct sampler *sampler)
{
    AUTO_BUF struct buf text = {0};
    const struct event_plan *plan = sampler->plan;
    bool named[EVENT_LIMIT] = {0};
    for (size_t i = 0; i < plan->n_columns; i++) {
        const char *reason = perf_refusal(sampler->perf, i).reason,
                   *separator = text.length ? "; " : "";
        if (!reason || named[i])
            continue;
        for (size_t other = i; other < plan->n_columns; other++)
            if (streq(perf_refusal(sampler->perf, other).reason, reason)) {
                buf_printf(&text, "%s%s", separator, plan->columns[other].name);
                named[other] = true;
                separator = ", ";
            }
        buf_printf(&text, ": %s", reason);
    }
    event_plan_explain_metrics(plan, &text);
    replace_string(&sampler->missing, text.data);
}

int sampler_open(const struct config *config, struct host *host, struct idle_power *idle,
                 struct sampler **opened, struct error *error)
{
    struct sampler *sampler = xcalloc(1, sizeof(*sampler));
    sampler->host = host;
    if (config->reserved_cpus)
        cpus_parse(config->reserved_cpus, &sampler->reserved_cpus, NULL);
    int result = sampler_plan(config, host, &sampler->plan, error);
    if (result == 0)
        result = topology_load(NULL, &sampler->topology, error);
    if (result < 0) {
        sampler_close(sampler);
        return result;
    }
    sampler->entries = xcalloc(host->cpu_limit, sizeof(*sampler->entries));
    sampler->readings = xcalloc(host->cpu_limit, sizeof(*sampler->readings));
    sampler->counts = xcalloc(sampler->plan->n_columns, sizeof(*sampler->counts));
    host->read_online(host, &sampler->topology->online);
    open_sources(sampler, config);
    energy_open(&sampler->energy, sampler->sources, idle);
    open_ledger(sampler);
    note_packages(sampler);
    explain_missing(sampler);
    *opened = sampler;
    return 0;
}

void sampler_close(struct sampler *sampler)
{
    if (!sampler)
        return;
    free(sampler->columns);
    latest_close(&sampler->latest);
    ledger_free(sampler->ledger);
    energy_close(&sampler->energy);
    cpu_timers_free(sampler->timers);
    sweep_timers_free(sampler->sweep_timers);
    sources_close(sampler->sources);
    topology_free(sampler->topology);
    event_plan_free(sampler->plan);
    free(sampler->missing);
    free(sampler->entries);
    free(sampler->readings);
    free(sampler->counts);
    free(sampler);
}

/* Changes each CPU's turn, and then flushes them all in one call, which may go to the helper. */
static void sample_exact(struct sampler *sampler, bool rotate)
{
    CPUS_FOREACH (cpu, &sampler->topology->online)
        if (cpu < sampler->host->cpu_limit)
            sampler->readings[cpu] = perf_read(sampler->perf, cpu, rotate, NULL);
    if (sampler->by_cpus)
        exact_take_tick(sampler->exact, &sampler->topology->online, sampler->found_until_ns);
    else
        exact_flush(sampler->exact, &sampler->topology->online);
}

/* Sums the CPU's owners. False if it is offline. */
static bool read_exact(struct sampler *sampler, int cpu, size_t count, struct exact_reading *sums)
{
    int entries = exact_entries(sampler->exact, cpu);
    double busy_ns = 0;
    memset(sums, 0, count * sizeof(*sums));
    for (int e = 0; e < entries; e++) {
        const struct exact_entry *entry = exact_entry(sampler->exact, cpu, e);
        busy_ns += (double)entry->cpu_ns;
        for (size_t i = 0; i < count; i++) {
            sums[i].value += entry->readings[i].value;
            sums[i].enabled_ns += entry->readings[i].enabled_ns;
            sums[i].running_ns += entry->readings[i].running_ns;
        }
    }
    sampler->entries[cpu] = MAX(entries, 0);
    sampler->busy_ns[cpu] = MAX(busy_ns, 0);
    return entries >= 0;
}

/* Returns whether hardware events were on the PMU's list and none got to run. */
static bool read_cpu(struct sampler *sampler, int cpu, bool rotate)
{
    struct exact_reading deltas[GROUP_LIMIT];
    size_t count =
        sampler->exact ? sampler->readings[cpu] : perf_read(sampler->perf, cpu, rotate, deltas);
    bool online =
        sampler->exact ? read_exact(sampler, cpu, count, deltas) : !isnan(sampler->busy_ns[cpu]);
    bool starved = false, frozen = count > 0;
    for (size_t i = 0; i < count; i++) {
        starved |= deltas[i].enabled_ns && !deltas[i].running_ns;
        frozen &= !deltas[i].enabled_ns;
    }
    frozen = frozen && !cpus_has(&sampler->aside, cpu);
    if (frozen)
        cpus_add(&sampler->frozen, cpu);
    sampler->check_online |= frozen || !online;
    /* A CPU that has just gone or come is left out, but one that /proc/stat never lists, as in some
     * containers, still has its counts. */
    if (online)
        cpus_add(&sampler->timed, cpu);
    if (online || (count && !frozen && !cpus_has(&sampler->timed, cpu))) {
        perf_convert(sampler->perf, cpu, deltas, sampler->counts);
        ledger_add_cpu(sampler->ledger, cpu,
                       &(struct usage){sampler->busy_ns[cpu], sampler->counts});
    }
    return starved;
}

static bool should_replan(const struct sampler *sampler)
{
    return sampler->starved_ticks >= STARVED_TICKS &&
           (!sampler->replanned_ns || sampler->now_ns - sampler->replanned_ns > REPLAN_NS);
}

bool sampler_can_delegate(struct sampler *sampler)
{
    return perf_needs_no_calls(sampler->perf) && !sampler->check_online &&
           !should_replan(sampler) &&
           energy_share_counters(&sampler->energy, sampler->exact, &sampler->topology->online);
}

bool sampler_find_tick(struct sampler *sampler, int64_t due_ns, int64_t period_ns)
{
    int64_t settled_ns = sampler->host->monotonic_ns(sampler->host) - EXACT_TICK_SETTLES_NS;
    sampler->found_until_ns = MIN(due_ns + period_ns / 2, settled_ns);
    sampler->found_ns = exact_find_tick(sampler->exact, &sampler->topology->online,
                                        due_ns - period_ns / 4, sampler->found_until_ns);
    return sampler->found_ns != 0;
}

void sampler_read(struct sampler *sampler, enum sample_kind kind)
{
    struct host *host = sampler->host;
    sampler->by_cpus = sampler->found_ns != 0;
    int64_t now_ns = sampler->by_cpus ? sampler->found_ns : host->monotonic_ns(host);
    sampler->found_ns = 0;
    if (kind != SAMPLE_COUNTERS && !sampler->by_cpus)
        energy_read(&sampler->energy, now_ns);
    ledger_begin(sampler->ledger, (double)(now_ns - sampler->now_ns));
    sampler->now_ns = now_ns;
    sources_read(sampler->sources, PACE_SAMPLE, now_ns);
    if (sampler->exact)
        sample_exact(sampler, kind == SAMPLE_TICK);
    if (sampler->by_cpus)
        energy_take_tick(&sampler->energy, sampler->exact, now_ns);
    bool starved = true;
    CPUS_FOREACH (cpu, &sampler->topology->online)
        if (cpu < host->cpu_limit)
            starved &= read_cpu(sampler, cpu, kind == SAMPLE_TICK);
    if (sampler->exact)
        exact_end_sample(sampler->exact);
    perf_read_node(sampler->perf, sampler->ledger->node_counts);
    if (kind == SAMPLE_TICK)
        sampler->starved_ticks = starved ? sampler->starved_ticks + 1 : 0;
}

void sampler_baseline(struct sampler *sampler)
{
    sampler->io_is_kept = process_io_is_kept(sampler->host->proc_fd);
    sampler_read(sampler, SAMPLE_METERED);
    energy_book(&sampler->energy, NULL, false);
    sampler->ledger->window_ns = 0;
    sampler->tick_ns = sampler->settled_tick_ns = sampler->now_ns;
    sampler->frozen = (struct cpus){0};
}

uint64_t sampler_owner(const struct sampler *sampler, int cpu, int entry)
{
    return exact_entry(sampler->exact, cpu, entry)->owner;
}

struct usage sampler_usage(struct sampler *sampler, int cpu, int index)
{
    const struct exact_entry *entry = exact_entry(sampler->exact, cpu, index);
    perf_convert(sampler->perf, cpu, entry->readings, sampler->counts);
    return (struct usage){(double)entry->cpu_ns, sampler->counts};
}

static void follow_hotplug(struct sampler *sampler)
{
    struct host *host = sampler->host;
    struct cpus before = sampler->topology->online, online;
    if (host->read_online(host, &online) < 0)
        return;
    struct topology *fresh = NULL;
    CPUS_FOREACH (cpu, &online)
        if (!fresh && !topology_find(sampler->topology, cpu) && !cpus_has(&before, cpu))
            topology_load(sampler->topology, &fresh, NULL);
    if (fresh) {
        topology_free(sampler->topology);
        sampler->topology = fresh;
        note_packages(sampler);
    }
    sampler->topology->online = online;
    for (int cpu = 0; cpu < host->cpu_limit; cpu++) {
        if (cpus_has(&online, cpu) == cpus_has(&before, cpu) && !cpus_has(&sampler->frozen, cpu))
            continue;
        perf_reopen(sampler->perf, cpu);
        if (sampler->timers) {
            cpu_timers_stop_cpu(sampler->timers, cpu);
            sweep_timers_close(sampler->sweep_timers, cpu);
        }
        sampler->entries[cpu] = 0;
    }
    sampler->frozen = (struct cpus){0};
}

static void mend_counters(struct sampler *sampler)
{
    if (sampler->check_online || cpus_count(&sampler->topology->online) < sampler->host->cpu_limit)
        follow_hotplug(sampler);
    sampler->check_online = false;

    /* The old groups close now, and the new ones open a tick later, so that no reading mixes them.
     */
    if (!sampler->paused && !perf_started(sampler->perf)) {
        sampler_pause(sampler, false);
    } else if (should_replan(sampler)) {
        sampler->replanned_ns = sampler->now_ns;
        perf_stop(sampler->perf);
    }
}

void sampler_finish(struct sampler *sampler, enum sample_kind kind, int64_t due_ns, bool guarded)
{
    struct energy *energy = &sampler->energy;
    ledger_end(sampler->ledger);
    ledger_book_totals(sampler->ledger);
    if (kind != SAMPLE_COUNTERS)
        energy_book(energy, sampler->ledger, sampler->by_cpus);
    if (sampler->after_sample)
        sampler->after_sample(sampler->after_sample_context, kind);

    bool metered = energy->meters->count || energy->gpus_metered;
    bool due = kind == SAMPLE_TICK && due_ns - sampler->settled_tick_ns >= NS_PER_S;
    if (energy->late)
        return;
    if (due && guarded && sampler->split_between_ticks)
        due = sampler->now_ns - energy->settled_ns >= NS_PER_S;
    due = due && !ledger_awaits_gpus(sampler->ledger);
    if (due)
        sampler->settled_tick_ns = due_ns;
    if (due || kind == SAMPLE_METERED || !metered) {
        energy_settle(energy, sampler->ledger);
        sampler->split_between_ticks = !due;
    }
}

void sampler_store(struct sampler *sampler, struct writer *writer)
{
    struct host *host = sampler->host;
    int64_t span_ns = sampler->now_ns - sampler->tick_ns;
    struct sample sample = ledger_emit(sampler->ledger);
    sample.time_us = host->wall_us(host) - (host->monotonic_ns(host) - sampler->now_ns) / NS_PER_US;
    sample.span_us = span_ns / NS_PER_US;
    writer_add_sample(writer, &sample);
    latest_take(&sampler->latest, &sample);
    energy_end_tick(&sampler->energy);
    ledger_next_tick(sampler->ledger);
    sampler->tick_ns = sampler->now_ns;
    /* Later ticks of the CPUs' own were counted with the same groups as this one. */
    if (!sampler->by_cpus)
        mend_counters(sampler);
}

void sampler_pause(struct sampler *sampler, bool paused)
{
    sampler->paused = paused;
    if (paused) {
        perf_stop(sampler->perf);
        if (sampler->timers)
            cpu_timers_stop(sampler->timers);
    } else if (!perf_started(sampler->perf)) {
        perf_start(sampler->perf, &sampler->topology->online);
        explain_missing(sampler);
    }
}

/* The node-wide counters are every job's, so they go only with every CPU that jobs can get. */
static bool is_whole_node(const struct sampler *sampler, const struct cpus *cpus)
{
    struct cpus all = *cpus;
    cpus_unite(&all, &sampler->reserved_cpus);
    return cpus_count(cpus) && cpus_within(&sampler->topology->online, &all);
}

void sampler_vacate(struct sampler *sampler, const struct cpus *cpus)
{
    perf_vacate(sampler->perf, cpus, is_whole_node(sampler, cpus));
}

void sampler_set_aside(struct sampler *sampler, const struct cpus *cpus)
{
    perf_set_aside(sampler->perf, cpus, is_whole_node(sampler, cpus));
    sampler->aside = *cpus;
    sampler->ledger->uneven = cpus_count(cpus) > 0;
}
