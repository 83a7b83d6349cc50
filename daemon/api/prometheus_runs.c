#include <inttypes.h>

#include "daemon/api/prometheus.h"
#include "daemon/api/prometheus_text.h"
#include "lib/util/alloc.h"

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
    labels_add(&labels, "job_id", run->id);
    buf_printf(&labels, ",run_key=\"%" PRId64 "\"", run->key);
    labels_add(&labels, "app", run->app);
    if (run->user || run->uid < 0)
        labels_add(&labels, "user", run->user);
    else
        buf_printf(&labels, ",user=\"%" PRId64 "\"", run->uid);
    labels_add(&labels, "scope", run->scope == SCOPE_SYSTEM ? "system" : "user");
    labels_add(&labels, "within", run->within);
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
            family_add_sample(&family, shown[i].labels, "", shown[i].figures[figure]);
    }
    struct family events = {out, "job_events_total", "Events that the job has caused."};
    for (size_t i = 0; i < count; i++)
        for (size_t c = 0; c < shown[i].run->n_counters; c++)
            family_add_labelled(&events, shown[i].labels, "event", shown[i].run->counters[c].name,
                                round(shown[i].run->counters[c].value));
    struct family energy = {out, "job_energy_joules_total", "Energy charged to the job."};
    for (size_t i = 0; i < count; i++)
        family_add_domains(&energy, shown[i].labels, shown[i].run->energy_j);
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
    family_add_sample(
        &(struct family){out, "jobs_omitted", "Jobs left out to bound the number of series."}, "",
        "", omitted);
    add_shown_runs(out, shown, count);
    for (size_t i = 0; i < count; i++)
        free(shown[i].labels);
}
