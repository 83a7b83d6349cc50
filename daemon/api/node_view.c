#include "daemon/api/node_view.h"

#include "collectors/gpu/gpu.h"
#include "daemon/sampling/sampler.h"
#include "lib/accounting/cohort.h"
#include "lib/util/alloc.h"

/* A job that changes cohorts is in both for a tick. */
static bool is_first_active(const struct member *member, int cpu)
{
    for (const struct member *other = member->next_own; other; other = other->next_own)
        if (other->sum->active && cpus_has(&other->seen, cpu))
            return false;
    return true;
}

static void add_jobs(struct node_cpu *row, const struct ledger *ledger)
{
    int cpu = row->place.cpu;
    for (const struct cpu_usage *each = ledger->first[cpu + 1]; each; each = each->next) {
        const struct cohort *cohort = each->account->cohort;
        if (each->active && each->account->job_id)
            buf_add(&row->jobs, each->account->job_id, strlen(each->account->job_id) + 1);
        for (const struct member *member = cohort && each->active ? cohort->members : NULL; member;
             member = member->next) {
            const struct account *account = member->sum->account;
            const struct cpu_usage *own = account->cpu_usages[cpu + 1];
            if (member->sum->active && !(own && own->active) && is_first_active(member, cpu))
                buf_add(&row->jobs, account->job_id, strlen(account->job_id) + 1);
        }
    }
}

static struct node_figures figures_new(size_t count)
{
    return (struct node_figures){NAN, xcalloc(count, sizeof(struct run_counter)),
                                 missing_figures(count), count};
}

static void add_cpu(struct node_view *view, const struct sampler *sampler,
                    const struct cpu_place *place)
{
    const struct ledger *ledger = sampler->ledger;
    const struct latest_cell *cells = latest_cell(&sampler->latest, place->cpu, 0);
    size_t events = ledger->layout.n_cpu_events;
    struct node_cpu *row = APPEND(view->cpus, view->n_cpus);
    *row = (struct node_cpu){.place = *place,
                             .figures = figures_new(events),
                             .total_busy_s = cells[COLUMN_CPU_NS].total / NS_PER_S,
                             .power_w = NAN};
    row->figures.busy_s = cells[COLUMN_CPU_NS].value / NS_PER_S;
    view->node.busy_s = add_measured(view->node.busy_s, row->figures.busy_s);
    for (size_t event = 0; event < events; event++) {
        row->figures.counters[event] = (struct run_counter){
            view->node.counters[event].name, cells[COLUMN_EVENTS + event].value,
            fmax(ledger->counts[place->cpu * events + event].coverage, 0)};
        row->figures.since_start[event] = cells[COLUMN_EVENTS + event].total;
    }
    add_jobs(row, ledger);
}

static struct energy_weights weights_of(const struct node_cpu *row, const struct layout *layout)
{
    return (struct energy_weights){
        1, fmax(row->figures.busy_s, 0),
        layout->cycles < 0 ? NAN : row->figures.counters[layout->cycles].value, NAN};
}

static bool is_under(const struct node_cpu *row, const struct meter *meter)
{
    return meter->domain == DOMAIN_CORE
               ? row->place.core == meter->core
               : meter->package < 0 || row->place.package == meter->package;
}

static void split_power(struct node_view *view, const struct layout *layout,
                        const struct meter *meter, double power_w, double idle_w)
{
    struct energy_weights total = {0};
    for (size_t i = 0; i < view->n_cpus; i++) {
        struct energy_weights weights = weights_of(&view->cpus[i], layout);
        if (is_under(&view->cpus[i], meter))
            energy_weights_add(&total, &weights);
    }
    struct energy_weights rates = energy_split_rates(DOMAIN_PACKAGE, power_w, idle_w, &total);
    for (struct node_cpu *row = view->cpus; row < view->cpus + view->n_cpus; row++) {
        struct energy_weights weights = weights_of(row, layout);
        if (!is_under(row, meter))
            continue;
        row->power_w = energy_split_share(&rates, &weights);
        row->power_method = meter->domain == DOMAIN_CORE ? ENERGY_MEASURED : ENERGY_APPORTIONED;
    }
}

/* A core's own meter, which its hardware threads share, takes the place of its package's. */
static void add_cpu_power(struct node_view *view, const struct sampler *sampler)
{
    const struct energy *energy = &sampler->energy;
    for (int domain = DOMAIN_PACKAGE; domain <= DOMAIN_CORE; domain += DOMAIN_CORE)
        for (size_t i = 0; i < energy->meters->count; i++) {
            const struct meter *meter = &energy->meters->all[i];
            if (meter->domain != domain)
                continue;
            bool core = domain == DOMAIN_CORE;
            double watts =
                core ? energy->sums[i].power_w : energy_power_w(energy, domain, meter->package);
            if (core ? watts > 0 : !isnan(watts))
                split_power(view, &sampler->ledger->layout, meter, watts,
                            core ? 0 : idle_power_of(energy->idle, meter->index));
        }
}

static void add_meters(struct node_view *view, const struct energy *energy)
{
    for (size_t i = 0; i < energy->meters->count; i++) {
        const struct meter *meter = &energy->meters->all[i];
        if (meter->domain == DOMAIN_CORE)
            continue;
        AUTO_BUF struct buf fault = {0};
        if (meter_fault(meter))
            meter_explain(meter, &fault);
        *APPEND(view->meters, view->n_meters) = (struct node_meter){
            xstrdup(meter->name), meter->source->driver->name, meter->domain,
            meter->package,       energy->sums[i].power_w,     xstrdup(fault.data)};
    }
}

/* As in the ledger, the GPUs' driver gives their power only where no meter does. */
static void add_gpus(struct node_view *view, const struct sampler *sampler)
{
    const struct gpu_readings *gpus = &sampler->sources->outputs.gpus->latest;
    double fresh = sampler->now_ns - gpus->read_ns > GPU_STALE_NS ? NAN : 1;
    if (isnan(view->power_w[DOMAIN_GPU]))
        view->power_w[DOMAIN_GPU] = fresh * gpu_readings_energy_j(gpus) / gpus->span_s;
    if (isnan(view->power_w[DOMAIN_GPU]))
        view->unattributed_w[DOMAIN_GPU] = NAN;
    GPUS_FOREACH (gpu, gpus)
        *APPEND(view->gpus, view->n_gpus) = (struct node_gpu){
            xstrdup(gpu->name), fresh * gpu->energy_j / gpus->span_s, fresh * gpu->utilization,
            fresh * gpu->memory_bytes, xstrdup(isnan(fresh) ? GPU_STALE_REASON : gpu_reason(gpu))};
}

static void add_totals(struct node_view *view, struct sampler *sampler)
{
    const struct ledger *ledger = sampler->ledger;
    for (size_t i = 0; i < ledger->layout.n_totals; i++)
        if (ledger->totals[i].offered)
            *APPEND(view->totals, view->n_totals) = (struct node_rate){
                xstrdup(sampler->columns[layout_total_column(&ledger->layout, i)]),
                ledger->totals[i].since_start, ledger->totals[i].per_s};
    sampler->totals_watched = true;
}

static void add_events(struct node_figures *node, struct sampler *sampler)
{
    for (size_t event = 0; event < node->n_counters; event++) {
        struct run_counter *counter = &node->counters[event];
        *counter = (struct run_counter){xstrdup(sampler->columns[COLUMN_EVENTS + event]), NAN,
                                        ledger_coverage(sampler->ledger, event)};
        for (int cpu = TRACK_NODE; cpu < sampler->ledger->cpu_limit; cpu++) {
            const struct latest_cell *cell =
                latest_cell(&sampler->latest, cpu, COLUMN_EVENTS + event);
            counter->value = add_measured(counter->value, cell->value);
            node->since_start[event] = add_measured(node->since_start[event], cell->total);
        }
    }
}

struct node_view *node_view_new(struct sampler *sampler)
{
    const struct ledger *ledger = sampler->ledger;
    const struct topology *topology = sampler->topology;
    struct node_view *view = xcalloc(1, sizeof(*view));
    *view = (struct node_view){.time_us = sampler->latest.time_us,
                               .interval_s = sampler->latest.span_s,
                               .metrics = metrics_ref(sampler->plan->metrics),
                               .family = sampler->plan->family,
                               .node = figures_new(ledger->layout.n_events)};
    add_events(&view->node, sampler);
    for (size_t i = 0; i < topology->n_cpus; i++)
        if (cpus_has(&topology->online, topology->cpus[i].cpu) &&
            topology->cpus[i].cpu < ledger->cpu_limit)
            add_cpu(view, sampler, &topology->cpus[i]);
    add_cpu_power(view, sampler);
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        view->power_w[domain] = energy_power_w(&sampler->energy, domain, -1);
        view->unattributed_w[domain] = ledger->unattributed_w[domain];
        view->total_j[domain] = ledger->total_j[domain];
        view->unattributed_j[domain] = ledger->unattributed_j[domain];
    }
    add_meters(view, &sampler->energy);
    add_totals(view, sampler);
    add_gpus(view, sampler);
    return view;
}

static void figures_release(struct node_figures *figures)
{
    free(figures->counters);
    free(figures->since_start);
}

void node_view_free(struct node_view *view)
{
    if (!view)
        return;
    for (size_t i = 0; i < view->n_cpus; i++) {
        buf_release(&view->cpus[i].jobs);
        figures_release(&view->cpus[i].figures);
    }
    for (size_t i = 0; i < view->node.n_counters; i++)
        free(view->node.counters[i].name);
    for (size_t i = 0; i < view->n_meters; i++) {
        free(view->meters[i].name);
        free(view->meters[i].fault);
    }
    for (size_t i = 0; i < view->n_gpus; i++) {
        free(view->gpus[i].name);
        free(view->gpus[i].reason);
    }
    for (size_t i = 0; i < view->n_totals; i++)
        free(view->totals[i].name);
    free(view->totals);
    figures_release(&view->node);
    metrics_unref(view->metrics);
    free(view->cpus);
    free(view->meters);
    free(view->gpus);
    free(view);
}
