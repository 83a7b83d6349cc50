#include <inttypes.h>

#include "daemon/api/prometheus.h"
#include "daemon/api/prometheus_text.h"
#include "lib/runs/field.h"
#include "lib/runs/node_totals.h"
#include "lib/samples/totals.h"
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

struct shown_run {
    const struct run *run;
    char *labels;
};

static void add_fields(struct buf *out, const struct shown_run *shown, size_t count)
{
    struct family family = {0};
    for (const struct run_field *field = run_fields; field->name; field++) {
        if (!field->metric)
            continue;
        if (!streq(field->metric, family.name))
            family = (struct family){out, field->metric, field->help};
        double unit = field->type == FIELD_TIME ? US_PER_S : 1;
        AUTO_FREE char *domain = labels_new("domain", field->domain);
        for (size_t i = 0; i < count; i++)
            family_add_sample(&family, shown[i].labels, domain,
                              field_get(shown[i].run, field) / unit);
    }
}

static void add_node_totals(struct buf *out, const struct shown_run *shown, size_t count)
{
    __attribute__((cleanup(names_release))) struct names names = {0};
    struct family coverage = {out, "job_node_total_coverage_ratio",
                              "The share of the job's runtime that a node-wide total covers."};
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < shown[i].run->n_node_totals; k++) {
            const struct run_total *total = &shown[i].run->node_totals[k];
            if (isnan(total->value))
                continue;
            names_find(&names, total->name);
            family_add_labelled(&coverage, shown[i].labels, "total", total->name,
                                run_total_coverage(shown[i].run, total));
        }
    for (size_t k = 0; k < names.count; k++) {
        AUTO_FREE char *name = xasprintf("job_%s_total", names.items[k]);
        struct family family = {out, name, "Counted on the whole node while the job held it."};
        for (size_t i = 0; i < count; i++) {
            const struct run_total *total = run_find_total(shown[i].run, names.items[k]);
            family_add_sample(&family, shown[i].labels, "", total ? total->value : NAN);
        }
    }
}

/* These are not labels of every series, since a hook may tell them while the job runs. */
static void add_facts(struct buf *out, const struct shown_run *shown, size_t count)
{
    struct family info = {out, "job_info", "1, with the job's account, partition and QOS."};
    for (size_t i = 0; i < count; i++) {
        AUTO_BUF struct buf facts = {0};
        labels_add(&facts, "account", shown[i].run->account);
        labels_add(&facts, "partition", shown[i].run->partition);
        labels_add(&facts, "qos", shown[i].run->qos);
        family_add_sample(&info, shown[i].labels, buf_text(&facts), 1);
    }
    struct family outcome = {out, "job_outcome", "1, with how the job ended on this node."};
    for (size_t i = 0; i < count; i++)
        if (shown[i].run->outcome)
            family_add_labelled(&outcome, shown[i].labels, "outcome",
                                run_outcome_names[shown[i].run->outcome], 1);
}

static void add_shown_runs(struct buf *out, const struct shown_run *shown, size_t count)
{
    struct family running = {out, "job_running", "1 while the job runs; 0 for some minutes after."};
    for (size_t i = 0; i < count; i++)
        family_add_sample(&running, shown[i].labels, "", shown[i].run->state == RUN_RUNNING);
    add_facts(out, shown, count);
    add_fields(out, shown, count);
    struct family memory = {out, "job_memory_bytes", "The memory that the job needs now."};
    for (size_t i = 0; i < count; i++)
        if (shown[i].run->memory_bytes > 0)
            family_add_sample(&memory, shown[i].labels, "", shown[i].run->memory_bytes);
    add_node_totals(out, shown, count);
    struct family events = {out, "job_events_total", "Events that the job has caused."};
    for (size_t i = 0; i < count; i++)
        for (size_t c = 0; c < shown[i].run->n_counters; c++)
            family_add_labelled(&events, shown[i].labels, "event", shown[i].run->counters[c].name,
                                round(shown[i].run->counters[c].value));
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
            shown[count++] = (struct shown_run){run, run_labels(run)};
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
