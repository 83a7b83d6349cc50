#include "daemon/api/prometheus.h"

#include <inttypes.h>

#include "daemon/http/csv.h"
#include "lib/util/alloc.h"

/* A metric's HELP and TYPE are written before its first sample, so an empty one leaves no trace. */
struct family {
    struct buf *out;
    const char *name; /* after "coretally_"; one that ends in _total is a counter */
    const char *help;
    bool begun;
};

static void add_label_value(struct buf *out, const char *value)
{
    AUTO_BUF struct buf printable = {0};
    table_add_printable(&printable, value, "\n");
    for (const char *at = buf_text(&printable); *at; at++) {
        if (strchr("\"\\\n", *at))
            buf_putc(out, '\\');
        buf_putc(out, *at == '\n' ? 'n' : *at);
    }
}

/* Appends ,name="value"; nothing for NULL. A list of labels keeps its leading comma. */
static void add_label(struct buf *labels, const char *name, const char *value)
{
    if (!value)
        return;
    buf_printf(labels, ",%s=\"", name);
    add_label_value(labels, value);
    buf_putc(labels, '"');
}

static char *label(const char *name, const char *value)
{
    struct buf text = {0};
    add_label(&text, name, value);
    return buf_take(&text);
}

static void add_sample(struct family *family, const char *labels, const char *more, double value)
{
    if (!isfinite(value))
        return;
    struct buf *out = family->out;
    if (!family->begun) {
        bool counter = streq(strrchr(family->name, '_'), "_total");
        buf_printf(out, "# HELP coretally_%s %s\n# TYPE coretally_%s %s\n", family->name,
                   family->help, family->name, counter ? "counter" : "gauge");
        family->begun = true;
    }
    buf_puts(out, "coretally_");
    buf_puts(out, family->name);
    if (*labels || *more) {
        size_t comma = out->length;
        buf_puts(out, labels);
        buf_puts(out, more);
        out->data[comma] = '{';
        buf_putc(out, '}');
    }
    if (fabs(value) < 0x1p63 && value == (double)(int64_t)value)
        buf_printf(out, " %" PRId64 "\n", (int64_t)value);
    else
        buf_printf(out, " %.15g\n", value);
}

static void add_labelled(struct family *family, const char *labels, const char *name,
                         const char *text, double value)
{
    if (!isfinite(value))
        return;
    AUTO_FREE char *more = label(name, text);
    add_sample(family, labels, more, value);
}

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
    add_sample(&(struct family){out, "reader", "1 if this caller sees the node and every job."}, "",
               "", reader);
    add_labelled(&(struct family){out, "build_info", "The daemon's version."}, "", "version",
                 json_get_text(status, "version"), 1);
    for (size_t i = 0; i < ARRAY_LEN(status_figures); i++) {
        const char *section = status_figures[i].section;
        add_sample(&(struct family){out, status_figures[i].name, status_figures[i].help}, "", "",
                   figure_or_flag(section ? json_object_get(status, section) : status,
                                  status_figures[i].key));
    }

    struct family losses = {out, "losses_total", "What the daemon could not measure or keep."};
    json_t *counts = json_object_get(status, "losses"), *item;
    const char *kind;
    json_object_foreach (counts, kind, item)
        add_labelled(&losses, "", "kind", kind, json_get_figure(counts, kind));

    struct family sources = {out, "source_available", "1 where a source of figures works."};
    size_t i;
    json_array_foreach (json_object_get(status, "sources"), i, item)
        add_labelled(&sources, "", "source", json_get_text(item, "name"),
                     figure_or_flag(item, "available"));
}

static void add_domains(struct family *family, const char *labels, const double *values)
{
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        add_labelled(family, labels, "domain", domain_names[domain], values[domain]);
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
        add_sample(&info, labels[i], where, 1);
    }
    struct family busy = {out, "cpu_busy_seconds_total", "Time that each CPU was not idle."};
    for (size_t i = 0; i < view->n_cpus; i++)
        add_sample(&busy, labels[i], "", view->cpus[i].total_busy_s);
    struct family counts = {out, "cpu_events_total", "Events counted on each CPU."};
    for (size_t i = 0; i < view->n_cpus; i++)
        for (size_t event = 0; event < view->n_cpu_events; event++)
            add_sample(&counts, labels[i], events[event], round(view->cpus[i].totals[event]));
    struct family power = {out, "cpu_power_watts", "Each CPU's power in the latest interval."};
    for (size_t i = 0; i < view->n_cpus; i++)
        add_sample(&power, labels[i], "", view->cpus[i].power_w);
    free_texts(labels, view->n_cpus);
}

static void add_gpus(struct family *family, const json_t *gpus, const char *key)
{
    size_t i;
    json_t *gpu;
    json_array_foreach (gpus, i, gpu) {
        AUTO_FREE char *labels = xasprintf(",gpu=\"%.0f\"", json_get_figure(gpu, "gpu"));
        add_sample(family, labels, "", json_get_figure(gpu, key));
    }
}

void prometheus_add_node(struct buf *out, const struct node_view *view)
{
    char **events = xcalloc(view->n_events, sizeof(*events));
    struct family counts = {out, "node_events_total", "Events counted on the whole node."};
    for (size_t i = 0; i < view->n_events; i++) {
        events[i] = label("event", view->events[i]);
        add_sample(&counts, events[i], "", round(view->totals[i]));
    }
    struct family coverage = {out, "node_event_coverage_ratio",
                              "The share of the latest interval in which an event was counted."};
    for (size_t i = 0; i < view->n_events; i++)
        add_sample(&coverage, events[i], "", view->coverage[i]);

    add_domains(&(struct family){out, "node_energy_joules_total", "Energy by the node's meters."},
                "", view->total_j);
    add_domains(&(struct family){out, "node_unattributed_energy_joules_total",
                                 "The part of the node's energy that no job was charged with."},
                "", view->unattributed_j);
    add_domains(&(struct family){out, "node_power_watts", "Power in the latest interval."}, "",
                view->power_w);
    add_cpus(out, view, events);
    add_gpus(&(struct family){out, "gpu_power_watts", "Each GPU's power."}, view->gpus, "power_w");
    add_gpus(&(struct family){out, "gpu_utilization_ratio", "The share of time a GPU was busy."},
             view->gpus, "utilization");
    add_gpus(&(struct family){out, "gpu_memory_bytes", "Memory in use on each GPU."}, view->gpus,
             "memory_bytes");
    free_texts(events, view->n_events);
}

/* Lower is shown first. */
static int precedence(const struct run *run)
{
    return 2 * (run->scope != SCOPE_SYSTEM) + (run->state != RUN_RUNNING);
}

static int compare_runs(const void *left, const void *right)
{
    const struct run *a = *(struct run *const *)left, *b = *(struct run *const *)right;
    if (precedence(a) != precedence(b))
        return precedence(a) - precedence(b);
    return a->end_us != b->end_us ? (a->end_us < b->end_us ? 1 : -1)
                                  : (a->key < b->key) - (a->key > b->key);
}

/* `job` is Prometheus' own label, and only the key tells two runs of one id apart. */
static char *run_labels(const struct run *run)
{
    struct buf labels = {0};
    add_label(&labels, "job_id", run->id);
    buf_printf(&labels, ",run_key=\"%" PRId64 "\"", run->key);
    add_label(&labels, "app", run->app);
    if (run->user || run->uid < 0)
        add_label(&labels, "user", run->user);
    else
        buf_printf(&labels, ",user=\"%" PRId64 "\"", run->uid);
    add_label(&labels, "scope", run->scope == SCOPE_SYSTEM ? "system" : "user");
    add_label(&labels, "within", run->within);
    return buf_take(&labels);
}

/* The figures of which a run has one, in the order of run_figures(). */
static const struct family run_families[] = {
    {NULL, "job_running", "1 while the job runs; 0 for some minutes after."},
    {NULL, "job_start_time_seconds", "When the job started on this node."},
    {NULL, "job_runtime_seconds_total", "How long the job has run."},
    {NULL, "job_cpus", "CPUs that the job was given."},
    {NULL, "job_cpu_seconds_total", "CPU time that the job has used."},
    {NULL, "job_peak_memory_bytes", "The most memory that the job has held."},
};

struct shown_run {
    const struct run *run;
    char *labels;
    double figures[ARRAY_LEN(run_families)];
};

static struct shown_run run_figures(const struct run *run)
{
    return (struct shown_run){
        run,
        run_labels(run),
        {run->state == RUN_RUNNING, (double)run->start_us / US_PER_S, run->runtime_s,
         run->cpu_count < 0 ? NAN : (double)run->cpu_count, run->cpu_s, run->peak_memory_bytes},
    };
}

static void add_shown_runs(struct buf *out, const struct shown_run *shown, size_t count)
{
    for (size_t figure = 0; figure < ARRAY_LEN(run_families); figure++) {
        struct family family = run_families[figure];
        family.out = out;
        for (size_t i = 0; i < count; i++)
            add_sample(&family, shown[i].labels, "", shown[i].figures[figure]);
    }
    struct family events = {out, "job_events_total", "Events that the job has caused."};
    for (size_t i = 0; i < count; i++)
        for (size_t c = 0; c < shown[i].run->n_counters; c++)
            add_labelled(&events, shown[i].labels, "event", shown[i].run->counters[c].name,
                         round(shown[i].run->counters[c].value));
    struct family energy = {out, "job_energy_joules_total", "Energy charged to the job."};
    for (size_t i = 0; i < count; i++)
        add_domains(&energy, shown[i].labels, shown[i].run->energy_j);
}

void prometheus_add_runs(struct buf *out, struct run_list *runs, int64_t now_us)
{
    if (runs->count)
        qsort(runs->runs, runs->count, sizeof(*runs->runs), compare_runs);
    AUTO_FREE struct shown_run *shown =
        xcalloc(MIN(runs->count, PROMETHEUS_RUN_LIMIT), sizeof(*shown));
    size_t count = 0, omitted = 0;
    for (size_t i = 0; i < runs->count; i++) {
        const struct run *run = runs->runs[i];
        if (run->state != RUN_RUNNING && now_us - run->end_us > PROMETHEUS_LINGER_US)
            continue;
        if (count < PROMETHEUS_RUN_LIMIT)
            shown[count++] = run_figures(run);
        else
            omitted++;
    }
    add_sample(
        &(struct family){out, "jobs_omitted", "Jobs left out to bound the number of series."}, "",
        "", omitted);
    add_shown_runs(out, shown, count);
    for (size_t i = 0; i < count; i++)
        free(shown[i].labels);
}
