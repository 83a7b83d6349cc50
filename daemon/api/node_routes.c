/* The routes about the node and the daemon itself. */
#include "daemon/api/handlers.h"
#include "daemon/api/prometheus.h"
#include "lib/analysis/bandwidth.h"
#include "lib/runs/figures.h"
#include "lib/text/health.h"
#include "lib/text/labels.h"
#include "lib/util/alloc.h"
#include "lib/util/embedded.h"
#include "lib/util/timefmt.h"
#include "store/db.h"
#include "store/runs/find.h"

#define BANDWIDTH_DOCUMENT "bandwidth"
#define BANDWIDTH_BODY_LIMIT (2 << 20)
#define STORE_WAIT_NS (5 * NS_PER_S)
#define PAUSE_LONGEST_DAYS 30

extern const struct embedded openapi_files[];

static int get_status(struct request *request, UNUSED struct error *error)
{
    AUTO(status_view_free) struct status_view *view = backend_status(request->context);
    json_t *status = status_view_to_json(view);
    json_object_set_new(
        status, "caller",
        json_pack("{sbsb}", "reader", request->caller.reader, "admin", request->caller.admin));
    return reply_json(request, status, NULL);
}

static int get_health(struct request *request, struct error *error)
{
    AUTO(status_view_free) struct status_view *view = backend_status(request->context);
    AUTO_JSON json_t *status = status_view_to_json(view),
                     *events = backend_events(request->context);
    sqlite3 *db;
    AUTO_REFS struct run_refs latest = {0};
    int r = request_db(request, &db, error);
    if (r == -EDQUOT)
        return r;
    if (r >= 0)
        r = runs_find(db, &ANY_RUN, 1, &latest, error);
    AUTO_JSON json_t *checks = health_checks(status, events, r < 0 ? error->text : NULL);
    return reply_json(request, health_to_json(checks), "checks");
}

static int get_labels(struct request *request, UNUSED struct error *error)
{
    return reply_json(request, labels_to_json(), NULL);
}

static int get_events(struct request *request, UNUSED struct error *error)
{
    return reply_json(request, backend_events(request->context), "events");
}

static json_t *place_to_json(const struct cpu_place *place)
{
    return json_pack("{sisisisi}", "cpu", place->cpu, "core", place->core, "package",
                     place->package, "numa", place->numa);
}

static int get_topology(struct request *request, struct error *error)
{
    AUTO(topology_free) struct topology *topology = backend_topology(request->context);
    json_t *cpus = json_array();
    for (size_t i = 0; i < topology->n_cpus; i++) {
        const struct cpu_place *place = &topology->cpus[i];
        json_t *cpu = place_to_json(place);
        json_object_set_new(cpu, "kind", json_integer(place->kind));
        json_object_set_new(cpu, "online", json_boolean(cpus_has(&topology->online, place->cpu)));
        json_array_append_new(cpus, cpu);
    }
    AUTO_FREE char *online = cpus_format(&topology->online);
    json_t *body =
        json_pack("{sosisisissso}", "model", json_text(*topology->model ? topology->model : NULL),
                  "packages", topology->n_packages, "numa_nodes", topology->n_numa, "cores",
                  topology->n_cores, "online", online, "cpus", cpus);
    sqlite3 *db;
    AUTO_FREE char *matrix = NULL;
    bool is_site = false;
    if (request_db(request, &db, error) >= 0) {
        db_get_document(db, BANDWIDTH_DOCUMENT, &matrix, error);
        is_site = runs_have_imported(db, error) > 0;
    }
    json_object_set_new(body, "has_imported_runs", json_boolean(is_site));
    json_object_set_new(body, "has_bandwidth", json_boolean(matrix));
    return reply_json(request, body, "cpus");
}

/* Adds the interval's busy time, counters and metrics, of one CPU or of all. */
static void add_figures(json_t *object, const struct node_view *view,
                        const struct node_figures *figures)
{
    bool whole = figures == &view->node;
    struct metric_inputs inputs = {.counters = figures->counters,
                                   .n_counters = figures->n_counters,
                                   .runtime_s = view->interval_s,
                                   .cpu_s = figures->busy_s,
                                   .cpu_count = whole ? (double)view->n_cpus : 1,
                                   .family = view->family};
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        inputs.energy_j[domain] = whole ? view->power_w[domain] * view->interval_s : NAN;
    json_put(object, "busy_s", json_figure(figures->busy_s));
    json_put(object, "counters", figures_counters(view->metrics, &inputs, 1));
    json_put(object, "metrics", figures_metrics(view->metrics, &inputs, 1));
}

static json_t *cpu_to_json(const struct node_view *view, const struct node_cpu *cpu)
{
    json_t *object = place_to_json(&cpu->place), *jobs = json_array();
    for (size_t at = 0; at < cpu->jobs.length; at += strlen(cpu->jobs.data + at) + 1)
        json_array_append_new(jobs, json_text(cpu->jobs.data + at));
    json_put(object, "jobs", jobs);
    add_figures(object, view, &cpu->figures);
    json_put(object, "power_w", json_figure(cpu->power_w));
    json_put(object, "power_method", json_text(energy_method_names[cpu->power_method]));
    return object;
}

static json_t *meter_to_json(const struct node_meter *meter)
{
    return json_pack("{s:s, s:s, s:o, s:s, s:o, s:o}", "name", meter->name, "domain",
                     domain_names[meter->domain], "package", json_known(meter->package), "source",
                     meter->source, "power_w", json_figure(meter->power_w), "reason",
                     json_text(meter->fault));
}

static json_t *gpu_to_json(const struct node_gpu *gpu, size_t index)
{
    return json_pack("{s:i, s:o, s:o, s:o, s:o, s:o}", "gpu", (int)index, "name",
                     json_text(gpu->name), "power_w", json_figure(gpu->power_w), "utilization",
                     json_figure(gpu->utilization), "memory_bytes", json_count(gpu->memory_bytes),
                     "reason", json_text(gpu->reason));
}

static json_t *totals_to_json(const struct node_view *view)
{
    json_t *totals = json_object();
    for (size_t i = 0; i < view->n_totals; i++)
        json_put(totals, view->totals[i].name,
                 json_pack("{s:o, s:o}", "value", json_count(view->totals[i].since_start), "per_s",
                           json_figure(view->totals[i].per_s)));
    return totals;
}

static int get_node(struct request *request, UNUSED struct error *error)
{
    AUTO(node_view_free) struct node_view *view = backend_node(request->context);
    json_t *coverage = json_object(), *meters = json_array(), *gpus = json_array(),
           *cpus = json_array();
    for (size_t i = 0; i < view->node.n_counters; i++)
        json_object_set_new(coverage, view->node.counters[i].name,
                            json_figure(view->node.counters[i].coverage));
    for (size_t i = 0; i < view->n_meters; i++)
        json_array_append_new(meters, meter_to_json(&view->meters[i]));
    for (size_t i = 0; i < view->n_gpus; i++)
        json_array_append_new(gpus, gpu_to_json(&view->gpus[i], i));
    for (size_t i = 0; i < view->n_cpus; i++)
        json_array_append_new(cpus, cpu_to_json(view, &view->cpus[i]));

    json_t *body = json_pack("{soso}", "time", json_time(view->time_us), "interval_s",
                             json_figure(view->interval_s));
    add_figures(body, view, &view->node);
    json_put(body, "coverage", coverage);
    json_put(body, "power_w", figures_domains(view->power_w));
    json_put(body, "unattributed_w", figures_domains(view->unattributed_w));
    json_put(body, "meters", meters);
    json_put(body, "gpus", gpus);
    json_put(body, "node_totals", totals_to_json(view));
    json_put(body, "cpus", cpus);
    return reply_json(request, body, "cpus");
}

static int reply_pause_state(struct request *request)
{
    AUTO(status_view_free) struct status_view *status = backend_status(request->context);
    return reply_json(request,
                      json_pack("{sbso}", "paused", status->paused, "paused_until",
                                json_time(status->paused_until_us)),
                      NULL);
}

static int parse_pause(json_t *body, int64_t *duration_ns, struct error *error)
{
    const char *key;
    json_t *value;
    json_object_foreach (body, key, value) {
        if (!streq(key, "for"))
            return FAIL(error, EINVAL, "unknown field \"%.100s\"; the only one is \"for\"", key);
        if (json_is_null(value))
            continue;
        AUTO_FREE char *text = json_is_string(value) ? xstrdup(json_string_value(value))
                                                     : json_dumps(value, JSON_ENCODE_ANY);
        if (duration_parse(text, duration_ns, error) < 0)
            return FAIL(error, EINVAL, "for: %s", error->text);
        if (*duration_ns <= 0 || *duration_ns > PAUSE_LONGEST_DAYS * NS_PER_S * 86400)
            return FAIL(error, EINVAL, "for: a pause lasts more than 0 s and at most %d days",
                        PAUSE_LONGEST_DAYS);
    }
    return 0;
}

static int post_pause(struct request *request, struct error *error)
{
    AUTO_JSON json_t *body = NULL;
    int64_t duration_ns = PAUSE_DEFAULT_NS;
    int result = request_json(request, &body, error);
    if (result == 0)
        result = parse_pause(body, &duration_ns, error);
    if (result < 0)
        return result;
    backend_pause(request->context, duration_ns);
    return reply_pause_state(request);
}

static int post_resume(struct request *request, struct error *error)
{
    AUTO_JSON json_t *body = NULL;
    int result = request_json(request, &body, error);
    if (result < 0)
        return result;
    if (json_object_size(body))
        return FAIL(error, EINVAL, "unknown field \"%.100s\"; this route takes none",
                    json_object_iter_key(json_object_iter(body)));
    backend_pause(request->context, 0);
    return reply_pause_state(request);
}

/* As CSV, the matrices are one row for each pair of nodes. */
static int reply_bandwidth(struct request *request, const struct bandwidth *matrix)
{
    static const char *const columns[TABLE_COUNT] = {"bandwidth_mb_s", "one_thread_mb_s",
                                                     "latency_us"};
    json_t *body = bandwidth_to_json(matrix);
    if (!streq(request_parameter(request, "format"), "csv"))
        return reply_json(request, body, NULL);

    json_t *nodes = json_object_get(body, "nodes"), *pairs = json_array();
    for (size_t from = 0; from < matrix->count; from++) {
        for (size_t to = 0; to < matrix->count; to++) {
            json_t *pair =
                json_pack("{ss?ss?}", "from", json_get_text(json_array_get(nodes, from), "name"),
                          "to", json_get_text(json_array_get(nodes, to), "name"));
            for (int table = 0; table < TABLE_COUNT; table++)
                json_object_set_new(pair, columns[table],
                                    json_figure(*bandwidth_cell(matrix, table, from, to)));
            json_array_append_new(pairs, pair);
        }
    }
    json_object_set_new(body, "pairs", pairs);
    return reply_json(request, body, "pairs");
}

static int get_bandwidth(struct request *request, struct error *error)
{
    sqlite3 *db;
    AUTO_FREE char *text = NULL;
    int result = request_db(request, &db, error);
    if (result < 0)
        return result;
    result = db_get_document(db, BANDWIDTH_DOCUMENT, &text, error);
    if (result == -ENOENT)
        return FAIL(error, ENOENT,
                    "no bandwidth matrix is stored; an admin can make one with `coretally "
                    "bandwidth measure`");
    if (result < 0)
        return result;

    AUTO_JSON json_t *stored = json_loads(text, 0, NULL);
    AUTO(bandwidth_free) struct bandwidth *matrix = NULL;
    if (bandwidth_from_json(stored, &matrix, error) < 0)
        return FAIL(error, EIO, "the stored matrix is damaged: %s", error->text);
    return reply_bandwidth(request, matrix);
}

static int put_bandwidth(struct request *request, struct error *error)
{
    AUTO_JSON json_t *body = NULL;
    AUTO(bandwidth_free) struct bandwidth *matrix = NULL;
    int result = request_json(request, &body, error);
    if (result < 0)
        return result;
    if (!body)
        return FAIL(error, EINVAL,
                    "the body is empty; send a matrix as GET /v1/bandwidth gives it");
    result = bandwidth_from_json(body, &matrix, error);
    if (result < 0)
        return result;

    AUTO_JSON json_t *checked = bandwidth_to_json(matrix);
    AUTO_FREE char *text = json_dumps(checked, JSON_STYLE | JSON_COMPACT);
    writer_put_document(request->writer, BANDWIDTH_DOCUMENT, text);
    if (!writer_wait(request->writer, writer_flush(request->writer, false), STORE_WAIT_NS))
        reply_status(request, 202);
    return reply_bandwidth(request, matrix);
}

static int refuse_format(const struct request *request, struct error *error)
{
    const char *format = request_parameter(request, "format");
    return format
               ? FAIL(error, EINVAL, "this route has one format; leave out format=%.100s", format)
               : 0;
}

static int get_metrics(struct request *request, struct error *error)
{
    int result = refuse_format(request, error);
    if (result < 0)
        return result;
    const struct caller *caller = &request->caller;
    AUTO(status_view_free) struct status_view *status = NULL;
    AUTO(node_view_free) struct node_view *node = NULL;
    AUTO_RUN_LIST struct run_list runs = {0};
    backend_runs(
        request->context,
        &(struct backend_filter){.uid = caller->reader ? -1 : caller->uid, .totals_only = true},
        &runs, &(struct backend_extras){.status = &status, .node = caller->reader ? &node : NULL});
    AUTO_BUF struct buf text = {0};
    prometheus_add_status(&text, status, caller->reader);
    if (node)
        prometheus_add_node(&text, node);
    prometheus_add_runs(&text, &runs, backend_now_us(request->context));
    return reply_text(request, PROMETHEUS_TYPE, &text);
}

static int get_openapi(struct request *request, struct error *error)
{
    int result = refuse_format(request, error);
    if (result < 0)
        return result;
    struct buf text = {0};
    buf_add(&text, openapi_files->data, openapi_files->size);
    return reply_text(request, JSON_TYPE, &text);
}

const struct route node_routes[] = {
    {"GET", "/metrics", get_metrics, ACCESS_ANYONE},
    {"GET", "/v1/status", get_status, ACCESS_ANYONE},
    {"GET", "/v1/health", get_health, ACCESS_ANYONE},
    {"GET", "/v1/labels", get_labels, ACCESS_ANYONE},
    {"GET", "/v1/topology", get_topology, ACCESS_ANYONE},
    {"GET", "/v1/events", get_events, ACCESS_ANYONE},
    {"GET", "/v1/node", get_node, ACCESS_READER},
    {"POST", "/v1/pause", post_pause, ACCESS_ADMIN},
    {"POST", "/v1/resume", post_resume, ACCESS_ADMIN},
    {"GET", "/v1/bandwidth", get_bandwidth, ACCESS_ANYONE},
    {"PUT", "/v1/bandwidth", put_bandwidth, ACCESS_ADMIN, NULL, BANDWIDTH_BODY_LIMIT},
    {"GET", "/v1/openapi.json", get_openapi, ACCESS_ANYONE},
    {0},
};
