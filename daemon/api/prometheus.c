#include "daemon/api/prometheus.h"

#include "daemon/api/prometheus_text.h"
#include "lib/util/alloc.h"

/* The member's number, or 0 or 1 for a boolean. `object` may be NULL. */
static double figure_or_flag(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_boolean(member) ? json_is_true(member) : json_get_figure(object, key);
}

static const struct {
    const char *section, *key, *name, *help;
} status_figures[] = {
    {NULL, "interval_s", "interval_seconds", "The time between samples."},
    {NULL, "samples", "samples_total", "Samples taken since the daemon started."},
    {NULL, "cpus", "cpus", "CPUs online."},
    {NULL, "jobs_running", "jobs_running", "Jobs running on the node."},
    {NULL, "paused", "paused", "1 while the hardware counters are given back."},
    {"cost", "cpu_s", "daemon_cpu_seconds_total", "CPU time that the daemon has used."},
    {"cost", "memory_bytes", "daemon_memory_bytes", "The daemon's resident memory."},
    {"storage", "failing", "storage_failing", "1 while the database cannot be written."},
    {"storage", "database_bytes", "storage_database_bytes", "The size of the database."},
    {"storage", "sample_bytes", "storage_sample_bytes", "The part of it that holds samples."},
    {"storage", "queued_bytes", "storage_queued_bytes", "Data waiting to be written."},
};

void prometheus_add_status(struct buf *out, const json_t *status, bool reader)
{
    family_add_sample(
        &(struct family){out, "reader", "1 if this caller sees the node and every job."}, "", "",
        reader);
    family_add_labelled(&(struct family){out, "build_info", "The daemon's version."}, "", "version",
                        json_get_text(status, "version"), 1);
    for (size_t i = 0; i < ARRAY_LEN(status_figures); i++) {
        const char *section = status_figures[i].section;
        family_add_sample(&(struct family){out, status_figures[i].name, status_figures[i].help}, "",
                          "",
                          figure_or_flag(section ? json_object_get(status, section) : status,
                                         status_figures[i].key));
    }

    struct family losses = {out, "losses_total", "What the daemon could not measure or keep."};
    json_t *counts = json_object_get(status, "losses"), *item;
    const char *kind;
    json_object_foreach (counts, kind, item)
        family_add_labelled(&losses, "", "kind", kind, json_get_figure(counts, kind));

    struct family sources = {out, "source_available", "1 where a source of figures works."};
    size_t i;
    json_array_foreach (json_object_get(status, "sources"), i, item)
        family_add_labelled(&sources, "", "source", json_get_text(item, "name"),
                            figure_or_flag(item, "available"));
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
        for (size_t event = 0; event < view->n_cpu_events; event++)
            family_add_sample(&counts, labels[i], events[event],
                              round(view->cpus[i].totals[event]));
    struct family power = {out, "cpu_power_watts", "Each CPU's power in the latest interval."};
    for (size_t i = 0; i < view->n_cpus; i++)
        family_add_sample(&power, labels[i], "", view->cpus[i].power_w);
    free_texts(labels, view->n_cpus);
}

static void add_gpus(struct family *family, const json_t *gpus, const char *key)
{
    size_t i;
    json_t *gpu;
    json_array_foreach (gpus, i, gpu) {
        AUTO_FREE char *labels = xasprintf(",gpu=\"%.0f\"", json_get_figure(gpu, "gpu"));
        family_add_sample(family, labels, "", json_get_figure(gpu, key));
    }
}

void prometheus_add_node(struct buf *out, const struct node_view *view)
{
    char **events = xcalloc(view->n_events, sizeof(*events));
    struct family counts = {out, "node_events_total", "Events counted on the whole node."};
    for (size_t i = 0; i < view->n_events; i++) {
        events[i] = labels_new("event", view->events[i]);
        family_add_sample(&counts, events[i], "", round(view->totals[i]));
    }
    struct family coverage = {out, "node_event_coverage_ratio",
                              "The share of the latest interval in which an event was counted."};
    for (size_t i = 0; i < view->n_events; i++)
        family_add_sample(&coverage, events[i], "", view->coverage[i]);

    family_add_domains(
        &(struct family){out, "node_energy_joules_total", "Energy by the node's meters."}, "",
        view->total_j);
    family_add_domains(
        &(struct family){out, "node_unattributed_energy_joules_total",
                         "The part of the node's energy that no job was charged with."},
        "", view->unattributed_j);
    family_add_domains(&(struct family){out, "node_power_watts", "Power in the latest interval."},
                       "", view->power_w);
    add_cpus(out, view, events);
    add_gpus(&(struct family){out, "gpu_power_watts", "Each GPU's power."}, view->gpus, "power_w");
    add_gpus(&(struct family){out, "gpu_utilization_ratio", "The share of time a GPU was busy."},
             view->gpus, "utilization");
    add_gpus(&(struct family){out, "gpu_memory_bytes", "Memory in use on each GPU."}, view->gpus,
             "memory_bytes");
    free_texts(events, view->n_events);
}
