#include "daemon/api/node_view.h"

#include "daemon/sampling/devices.h"
#include "daemon/sampling/sampler.h"
#include "lib/accounting/account_to_run.h"
#include "lib/util/alloc.h"

static void add_jobs(struct node_cpu *row, const struct ledger *ledger)
{
    for (const struct cpu_usage *each = ledger->first[row->place.cpu + 1]; each; each = each->next)
        if (each->active && each->account->job_id)
            *APPEND(row->jobs, row->n_jobs) = xstrdup(each->account->job_id);
}

static void add_cpu(struct node_view *view, const struct sampler *sampler,
                    const struct cpu_place *place)
{
    const struct latest_cell *cells = latest_cell(&sampler->latest, place->cpu, 0);
    struct node_cpu *row = APPEND(view->cpus, view->n_cpus);
    *row = (struct node_cpu){.place = *place,
                             .busy_s = cells[COLUMN_CPU_NS].value / NS_PER_S,
                             .total_busy_s = cells[COLUMN_CPU_NS].total / NS_PER_S,
                             .values = missing_figures(view->n_cpu_events),
                             .totals = missing_figures(view->n_cpu_events),
                             .power_w = NAN};
    for (size_t event = 0; event < view->n_cpu_events; event++) {
        row->values[event] = cells[COLUMN_EVENTS + event].value;
        row->totals[event] = cells[COLUMN_EVENTS + event].total;
    }
    add_jobs(row, sampler->ledger);
}

static struct energy_weights weights_of(const struct node_cpu *row, const struct layout *layout)
{
    return (struct energy_weights){1, fmax(row->busy_s, 0),
                                   layout->cycles < 0 ? NAN : row->values[layout->cycles], NAN};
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
                            core ? 0 : idle_power_of(energy->idle, meter->package));
        }
}

static json_t *list_meters(const struct energy *energy)
{
    json_t *meters = json_array();
    for (size_t i = 0; i < energy->meters->count; i++) {
        const struct meter *meter = &energy->meters->all[i];
        if (meter->domain != DOMAIN_CORE)
            json_array_append_new(meters,
                                  json_pack("{s:s, s:s, s:o, s:s, s:o}", "name", meter->name,
                                            "domain", domain_names[meter->domain], "package",
                                            json_count(meter->package < 0 ? NAN : meter->package),
                                            "source", meter->source->name, "power_w",
                                            json_figure(energy->sums[i].power_w)));
    }
    return meters;
}

static void add_events(struct node_view *view, struct sampler *sampler)
{
    view->events = xcalloc(view->n_events, sizeof(char *));
    view->values = missing_figures(view->n_events);
    view->totals = missing_figures(view->n_events);
    view->coverage = missing_figures(view->n_events);
    for (size_t event = 0; event < view->n_events; event++) {
        view->events[event] = xstrdup(sampler->columns[COLUMN_EVENTS + event]);
        view->coverage[event] = ledger_coverage(sampler->ledger, event);
        for (int cpu = TRACK_NODE; cpu < sampler->ledger->cpu_limit; cpu++) {
            const struct latest_cell *cell =
                latest_cell(&sampler->latest, cpu, COLUMN_EVENTS + event);
            view->values[event] = add_measured(view->values[event], cell->value);
            view->totals[event] = add_measured(view->totals[event], cell->total);
        }
    }
}

struct node_view *node_view_new(struct sampler *sampler, const struct devices *devices)
{
    const struct ledger *ledger = sampler->ledger;
    const struct topology *topology = sampler->topology;
    struct node_view *view = xcalloc(1, sizeof(*view));
    *view = (struct node_view){.time_us = sampler->latest.time_us,
                               .interval_s = sampler->latest.span_s,
                               .n_events = ledger->layout.n_events,
                               .n_cpu_events = ledger->layout.n_cpu_events,
                               .meters = list_meters(&sampler->energy)};
    add_events(view, sampler);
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
    double gpu_w;
    view->gpus = devices_gpus(devices, &gpu_w);
    if (sampler->energy.gpus_metered)
        view->power_w[DOMAIN_GPU] = gpu_w;
    return view;
}

void node_view_free(struct node_view *view)
{
    if (!view)
        return;
    for (struct node_cpu *row = view->cpus; row < view->cpus + view->n_cpus; row++) {
        listing_release(&(struct listing){row->jobs, row->n_jobs});
        free(row->values);
        free(row->totals);
    }
    listing_release(&(struct listing){view->events, view->n_events});
    free(view->cpus);
    free(view->values);
    free(view->totals);
    free(view->coverage);
    json_decref(view->meters);
    json_decref(view->gpus);
    free(view);
}
