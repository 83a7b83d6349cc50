#include "store/samples/series.h"

#include "daemon/api/handlers.h"
#include "daemon/api/run_query.h"
#include "lib/runs/figures.h"
#include "lib/runs/timeline.h"
#include "lib/util/alloc.h"
#include "lib/util/timefmt.h"

#define TICK_WAIT_US (2500 * 1000)
#define TICK_POLL_US (10 * 1000)

static size_t find_column(const struct series *series, const char *name)
{
    size_t column = 0;
    while (column < series->n_columns && !streq(series->columns[column], name))
        column++;
    return column;
}

static double value_at(const struct series *series, const struct series_point *point, size_t column)
{
    return column < series->n_columns ? point->values[column] : NAN;
}

static json_t *rates_to_json(json_t *counters, double span_s)
{
    json_t *rates = json_object(), *value;
    const char *name;
    json_object_foreach (counters, name, value)
        json_put(rates, name, json_figure(ratio(json_get_figure(counters, name), span_s)));
    return rates;
}

/* What only the run's time line has, for the time of a point. */
static void add_usage(json_t *point, const struct run *run, int64_t from_us, int64_t until_us,
                      double span_s)
{
    double values[TIMELINE_COLUMNS];
    for (int column = 0; column < TIMELINE_COLUMNS; column++)
        values[column] =
            run->timeline ? timeline_between(run->timeline, column, from_us, until_us) : NAN;
    double memory = values[TIMELINE_MEMORY_BYTES];
    if (run->state == RUN_FINISHED && memory > run->peak_memory_bytes)
        memory = run->peak_memory_bytes;
    double busy = ratio(values[TIMELINE_GPU_BUSY_S], (double)MAX(run->gpus, 0) * span_s);
    json_put(point, "memory_bytes", json_count(memory));
    json_put(point, "read_bytes", json_count(values[TIMELINE_READ_BYTES]));
    json_put(point, "write_bytes", json_count(values[TIMELINE_WRITE_BYTES]));
    json_put(point, "io_wait_s", json_figure(values[TIMELINE_IO_WAIT_S]));
    json_put(point, "gpu_utilization", json_figure(busy > 1 ? 1 : busy));
}

/* A point is shown as a short run would be. `slice` has its totals. */
static json_t *point_to_json(struct run *slice, int64_t from_us, int64_t time_us, double span_s,
                             const struct metrics *metrics)
{
    slice->runtime_s = slice->measured_s = span_s;
    for (size_t i = 0; i < DOMAIN_COUNT; i++)
        slice->metered_s[i] = span_s;
    json_t *object = json_object();
    json_put(object, "time", json_time(time_us));
    json_put(object, "span_s", json_figure(span_s));
    json_put(object, "cpu_s", json_figure(slice->cpu_s));
    add_usage(object, slice, from_us, time_us, span_s);
    figures_add_run(object, slice, metrics);
    json_put(object, "rates", rates_to_json(json_object_get(object, "counters"), span_s));
    return object;
}

static int64_t point_start_us(const struct series_point *point)
{
    return point->time_us - llround(point->span_s * US_PER_S);
}

static void add_sampled_points(json_t *points, const struct series *series, struct run *slice,
                               const struct metrics *metrics)
{
    AUTO_FREE size_t *columns = xcalloc(slice->n_counters, sizeof(*columns));
    for (size_t i = 0; i < slice->n_counters; i++)
        columns[i] = find_column(series, slice->counters[i].name);
    for (size_t at = 0; at < series->n_points; at++) {
        const struct series_point *point = &series->points[at];
        slice->cpu_s = value_at(series, point, COLUMN_CPU_NS) / 1e9;
        for (size_t i = 0; i < DOMAIN_COUNT; i++)
            slice->energy_j[i] = value_at(series, point, COLUMN_ENERGY + i) / 1e6;
        for (size_t i = 0; i < slice->n_counters; i++)
            slice->counters[i].value = value_at(series, point, columns[i]);
        /* Minutes have rounded spans, and nothing may fall between two points that touch. */
        int64_t from_us = point_start_us(point), before_us = at ? point[-1].time_us : 0;
        if (from_us - before_us < series->step_us)
            from_us = before_us;
        json_array_append_new(
            points, point_to_json(slice, from_us, point->time_us, point->span_s, metrics));
    }
}

/* Adds the buckets until that time. */
static void add_buckets(json_t *points, int64_t until_us, struct run *slice,
                        const struct metrics *metrics)
{
    const struct timeline *timeline = slice->timeline;
    for (size_t i = 0; i < slice->n_counters; i++)
        slice->counters[i].value = NAN;
    for (size_t bucket = 0; bucket < timeline->count; bucket++) {
        int64_t from_us = timeline_bucket_start_us(timeline, bucket);
        int64_t end_us = timeline_bucket_start_us(timeline, bucket + 1);
        int64_t time_us = MIN(end_us, until_us);
        double span_s = timeline_span_s(timeline, bucket) *
                        ratio((double)(time_us - from_us), (double)(end_us - from_us));
        slice->cpu_s = timeline_between(timeline, TIMELINE_CPU_S, from_us, time_us);
        if (!(span_s > 0) || isnan(slice->cpu_s))
            continue;
        for (int i = 0; i < DOMAIN_COUNT; i++)
            slice->energy_j[i] =
                timeline_between(timeline, TIMELINE_ENERGY_J + i, from_us, time_us);
        json_array_append_new(points, point_to_json(slice, from_us, time_us, span_s, metrics));
    }
}

static int parameter_step(const struct request *request, int64_t *step_us, struct error *error)
{
    const char *text = parameter_text(request, "step");
    int64_t step_ns = 0;
    struct error cause;
    if (text && duration_parse(text, &step_ns, &cause) < 0)
        return FAIL(error, EINVAL, "step: %s", cause.text);
    if (text && step_ns < NS_PER_MS)
        return FAIL(error, EINVAL, "step must be 1ms or more");
    *step_us = step_ns / NS_PER_US;
    return 0;
}

/* NULL unless the points leave out a part of the run. Those of a running job lag by a tick. */
static char *describe_gap(const struct series *series, const struct run *run)
{
    double sampled_s = 0, slack_s = fmax(1, run->runtime_s / 100);
    for (size_t i = 0; i < series->n_points; i++)
        sampled_s += series->points[i].span_s;
    if (run->state == RUN_RUNNING)
        slack_s += (double)series->step_us / US_PER_S;
    if (!(run->runtime_s - sampled_s > slack_s))
        return NULL;
    return xasprintf("the samples cover %.0f s of its %.0f s: the rest has aged out, or was not "
                     "stored%s%s",
                     sampled_s, run->runtime_s, run->reason ? "; " : "",
                     run->reason ? run->reason : "");
}

static int answer_series(struct view *view, json_t **body, struct error *error)
{
    if (!view->db)
        return -ENOENT;
    int64_t step_us = 0;
    AUTO_RUN struct run *run = NULL;
    __attribute__((cleanup(series_release))) struct series series = {0};
    int r;
    if ((r = parameter_step(view->request, &step_us, error)) < 0 ||
        (r = run_query_find(view, RUN_TIMELINE, &run, error)) < 0 ||
        (run->key > 0 && (r = series_load(view->db, run, step_us, &series, error)) < 0))
        return r;

    /* Samples age from the start, and the time line stands in for those that have gone. */
    struct run slice = *run;
    AUTO_FREE struct run_counter *counters =
        xmemdup(run->counters, run->n_counters, sizeof(*counters));
    slice.counters = counters;
    json_t *points = json_array();
    AUTO_FREE char *reason = describe_gap(&series, run);
    int64_t sampled_us = series.n_points ? point_start_us(series.points) : INT64_MAX;
    if (run->timeline && (series.n_points ? reason && sampled_us - run->start_us > US_PER_S
                                          : run->state != RUN_RUNNING || run->key < 0)) {
        timeline_coarsen(run->timeline, step_us);
        add_buckets(points, sampled_us, &slice, view_metrics(view));
    }
    bool coarse = json_array_size(points) > 0;
    add_sampled_points(points, &series, &slice, view_metrics(view));

    const char *lack = run->key < 0                ? "samples stay on the node that took them"
                       : run->state == RUN_RUNNING ? "no sample of it is stored yet"
                                                   : "no sample of it is kept";
    AUTO_FREE char *clauses =
        xasprintf("%s%s", series.n_points ? (reason ? reason : "") : lack,
                  coarse ? "; the points without counters are from its time line" : "");
    *body = view_heading(run, *clauses ? clauses : NULL);
    double timeline_step_s = run->timeline ? (double)run->timeline->width_us / US_PER_S : NAN;
    double step_s = series.step_us ? (double)series.step_us / US_PER_S : NAN;
    json_put(*body, "step_s", json_figure(coarse && !series.n_points ? timeline_step_s : step_s));
    json_put(*body, "timeline_step_s", json_figure(timeline_step_s));
    json_put(*body, "points", points);
    return 0;
}

/* A run's last moments are sampled at the first tick after its end. Waits for that tick, unless it
 * is far off. */
static void await_last_tick(struct backend *backend, const struct run_list *runs)
{
    int64_t end_us = 0;
    for (size_t i = 0; i < runs->count; i++)
        end_us = MAX(end_us, runs->runs[i]->end_us);
    if (!end_us)
        return;
    AUTO(status_view_free) struct status_view *status = backend_status(backend);
    int64_t interval_us = llround(status->interval_s * US_PER_S);
    for (int waited_us = 0; waited_us < TICK_WAIT_US;) {
        uint64_t generation = backend_generation(backend);
        AUTO(node_view_free) struct node_view *node = backend_node(backend);
        int64_t now_us = backend_now_us(backend);
        if (node->time_us >= end_us || end_us > now_us ||
            (node->time_us ? node->time_us : now_us) + interval_us > now_us + TICK_WAIT_US)
            return;
        for (; backend_generation(backend) == generation && waited_us < TICK_WAIT_US;
             waited_us += TICK_POLL_US)
            usleep(TICK_POLL_US);
    }
}

int handle_series(struct request *request, struct error *error)
{
    /* Only a run in memory can have samples that are not stored, and only its owner may hurry the
     * disk for them. */
    AUTO_RUN_LIST struct run_list in_memory = {0};
    backend_runs(request->context,
                 &(struct backend_filter){.id = request->name,
                                          .uid = visible_uid(&request->caller),
                                          .totals_only = true},
                 &in_memory, NULL);
    struct spelling spellings[SPELLING_LIMIT];
    size_t n_spellings = job_id_spellings(request->name, spellings);
    for (size_t i = 0; !in_memory.count && i < n_spellings; i++)
        backend_runs(request->context,
                     &(struct backend_filter){.uid = visible_uid(&request->caller),
                                              .totals_only = true,
                                              .spelling = &spellings[i]},
                     &in_memory, NULL);
    await_last_tick(request->context, &in_memory);
    if (in_memory.count)
        backend_flush_samples(request->context);
    return view_reply(request, answer_series, "points", error);
}
