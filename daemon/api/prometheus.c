#include "daemon/api/prometheus.h"

#include "daemon/api/prometheus_text.h"
#include "lib/util/alloc.h"

void prometheus_add_status(struct buf *out, const struct status_view *status, bool reader)
{
    const struct writer_status *storage = &status->storage;
    const struct {
        const char *name, *help;
        double value;
    } figures[] = {
        {"reader", "1 if this caller sees the node and every job.", reader},
        {"interval_seconds", "The time between samples.", status->interval_s},
        {"samples_total", "Samples taken since the daemon started.", (double)status->samples},
        {"cpus", "CPUs online.", status->cpus},
        {"jobs_running", "Jobs running on the node.", status->jobs_running},
        {"paused", "1 while the hardware counters are given back.", status->paused},
        {"daemon_cpu_seconds_total", "CPU time that the daemon has used.", status->cpu_s},
        {"daemon_memory_bytes", "The daemon's resident memory.", status->memory_bytes},
        {"storage_failing", "1 while the database cannot be written.", storage->failing},
        {"storage_low_space", "1 while only the scheduler's runs are stored.", storage->space.low},
        {"storage_database_bytes", "The size of the database's files.",
         (double)storage->space.database_bytes},
        {"storage_sample_bytes", "The part of it that holds samples.",
         (double)storage->sample_bytes},
        {"storage_queued_bytes", "Data waiting to be written.", (double)storage->queued_bytes},
    };
    family_add_labelled(&(struct family){out, "build_info", "The daemon's version."}, "", "version",
                        CORETALLY_VERSION, 1);
    for (size_t i = 0; i < ARRAY_LEN(figures); i++)
        family_add_sample(&(struct family){out, figures[i].name, figures[i].help}, "", "",
                          figures[i].value);

    struct family losses = {out, "losses_total", "What the daemon could not measure or keep."};
    for (size_t i = 0; i < status->n_losses; i++)
        family_add_labelled(&losses, "", "kind", status->losses[i].kind,
                            (double)status->losses[i].count);

    struct family sources = {out, "source_available", "1 where a source of figures works."};
    for (size_t i = 0; i < status->sources.count; i++)
        family_add_labelled(&sources, "", "source", status->sources.items[i].name,
                            status->sources.items[i].available);
}

static void free_texts(char **texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(texts[i]);
    free(texts);
}

static void add_cpus(struct buf *out, const struct node_view *view, char *const *events)
{
    char **labels = xcalloc(view->n_cpus, sizeof(*labels));
    struct family info = {out, "cpu_info", "Where each CPU lies in the machine."};
    for (size_t i = 0; i < view->n_cpus; i++) {
        const struct cpu_place *place = &view->cpus[i].place;
        labels[i] = xasprintf(",cpu=\"%d\"", place->cpu);
        AUTO_FREE char *where = xasprintf(",core=\"%d\",package=\"%d\",numa=\"%d\"", place->core,
                                          place->package, place->numa);
        family_add_sample(&info, labels[i], where, 1);
    }
    struct family busy = {out, "cpu_busy_seconds_total", "Time that each CPU was not idle."};
    for (size_t i = 0; i < view->n_cpus; i++)
        family_add_sample(&busy, labels[i], "", view->cpus[i].total_busy_s);
    struct family counts = {out, "cpu_events_total", "Events counted on each CPU."};
    for (size_t i = 0; i < view->n_cpus; i++)
        for (size_t event = 0; event < view->cpus[i].figures.n_counters; event++)
            family_add_sample(&counts, labels[i], events[event],
                              round(view->cpus[i].figures.since_start[event]));
    struct family power = {out, "cpu_power_watts", "Each CPU's power in the latest interval."};
    for (size_t i = 0; i < view->n_cpus; i++)
        family_add_sample(&power, labels[i], "", view->cpus[i].power_w);
    free_texts(labels, view->n_cpus);
}

static void add_gpus(struct buf *out, const struct node_view *view)
{
    char **labels = xcalloc(view->n_gpus, sizeof(*labels));
    struct family power = {out, "gpu_power_watts", "Each GPU's power."};
    for (size_t i = 0; i < view->n_gpus; i++) {
        labels[i] = xasprintf(",gpu=\"%zu\"", i);
        family_add_sample(&power, labels[i], "", view->gpus[i].power_w);
    }
    struct family busy = {out, "gpu_utilization_ratio", "The share of time a GPU was busy."};
    for (size_t i = 0; i < view->n_gpus; i++)
        family_add_sample(&busy, labels[i], "", view->gpus[i].utilization);
    struct family memory = {out, "gpu_memory_bytes", "Memory in use on each GPU."};
    for (size_t i = 0; i < view->n_gpus; i++)
        family_add_sample(&memory, labels[i], "", view->gpus[i].memory_bytes);
    free_texts(labels, view->n_gpus);
}

void prometheus_add_node(struct buf *out, const struct node_view *view)
{
    char **events = xcalloc(view->node.n_counters, sizeof(*events));
    struct family counts = {out, "node_events_total", "Events counted on the whole node."};
    for (size_t i = 0; i < view->node.n_counters; i++) {
        events[i] = labels_new("event", view->node.counters[i].name);
        family_add_sample(&counts, events[i], "", round(view->node.since_start[i]));
    }
    struct family coverage = {out, "node_event_coverage_ratio",
                              "The share of the latest interval in which an event was counted."};
    for (size_t i = 0; i < view->node.n_counters; i++)
        family_add_sample(&coverage, events[i], "", view->node.counters[i].coverage);

    family_add_domains(
        &(struct family){out, "node_energy_joules_total", "Energy by the node's meters."}, "",
        view->total_j);
    family_add_domains(
        &(struct family){out, "node_unattributed_energy_joules_total",
                         "The part of the node's energy that no job was charged with."},
        "", view->unattributed_j);
    family_add_domains(&(struct family){out, "node_power_watts", "Power in the latest interval."},
                       "", view->power_w);
    for (size_t i = 0; i < view->n_totals; i++) {
        AUTO_FREE char *name = xasprintf("node_%s_total", view->totals[i].name);
        family_add_sample(&(struct family){out, name, "Counted on the whole node."}, "", "",
                          view->totals[i].since_start);
    }
    add_cpus(out, view, events);
    add_gpus(out, view);
    free_texts(events, view->node.n_counters);
}
