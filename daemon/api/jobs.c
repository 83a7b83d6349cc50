#include "daemon/api/cursor.h"
#include "daemon/api/handlers.h"
#include "daemon/api/job_array.h"
#include "daemon/api/job_spellings.h"
#include "daemon/api/run_query.h"
#include "lib/runs/figures.h"
#include "lib/runs/merge.h"
#include "lib/runs/placement_json.h"
#include "lib/util/alloc.h"

#define USUAL_PAGE 50
#define LARGEST_PAGE 1000

/* Of CPUs and threads, over all the nodes of a merged run. */
#define PLACE_LIMIT 20000

/* The event has happened, so nothing that the database does may fail the answer. */
static int handle_event(struct request *request, enum job_action action, struct error *error)
{
    AUTO_JSON json_t *body = NULL;
    AUTO_RUN struct run *run = NULL;
    bool stored = false;
    int r = request_json(request, &body, error);
    if (r >= 0)
        r = backend_change_job(
            request->context,
            &(struct job_request){request->caller, request->name, action, body, request->sent_us},
            &run, &stored, error);
    if (r < 0)
        return r;

    AUTO_VIEW struct view view = view_new(request);
    if (!stored)
        reply_status(request, 202);
    else if (request_db(request, &view.db, error) >= 0)
        run_query_complete(&view, run, RUN_SHOWN_PARTS, error);
    return reply_json(request, view_run_to_json(&view, run), NULL);
}

int handle_start(struct request *request, struct error *error)
{
    return handle_event(request, JOB_START, error);
}

int handle_end(struct request *request, struct error *error)
{
    return handle_event(request, JOB_END, error);
}

int handle_tags(struct request *request, struct error *error)
{
    return handle_event(request, JOB_TAG, error);
}

/* Has every member that a run can have. */
static json_t *blank_run(struct view *view)
{
    AUTO_RUN struct run *blank = run_new();
    return view_run_to_json(view, blank);
}

static const char *sort_name(size_t index)
{
    return run_sorts[index].name;
}

/* *paging gets the members that lead to other pages. */
static int find_jobs(struct view *view, unsigned parts, struct run_list *runs, json_t **paging,
                     struct error *error)
{
    struct page page = {.limit = USUAL_PAGE};
    struct run_filter *filter = &page.filter;
    AUTO_LISTING_QUERY struct listing_query query = {0};
    if (parameter_job_filter(view->request, filter, error) < 0 ||
        parameter_limit(view->request, LARGEST_PAGE, &page.limit, error) < 0 ||
        listing_parse(view->request, sort_name, page.limit, &query, error) < 0)
        return -EINVAL;
    int r = query.ranking.after ? cursor_reveal(view, query.after.start_us, &query.after.key, error)
                                : 0;
    if (r < 0)
        return r;
    if (listing_is_asked(view->request) || filter->account || filter->partition || filter->host ||
        filter->outcome)
        return run_query_ranked(view, filter, &query, parts, runs, paging, error);

    page.after = (struct run_ref){query.after.start_us, query.after.key};
    filter->after = query.ranking.after ? &page.after : NULL;
    json_t *next = NULL;
    r = run_query_page(view, &page, parts, runs, &next, error);
    *paging = json_pack("{so?}", "next", next);
    return r;
}

static int answer_jobs(struct view *view, json_t **body, struct error *error)
{
    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_JSON json_t *fields = NULL, *paging = NULL;
    int r = view_fields(view, blank_run, "a run", &fields, error);
    unsigned parts = !fields || json_object_get(fields, "steps") ? RUN_STEPS : 0;
    if (!fields || json_object_get(fields, "findings"))
        parts |= RUN_TIMELINE;
    if (r < 0 || (r = find_jobs(view, parts, &runs, &paging, error)) < 0 ||
        (r = cursors_conceal(view, paging, error)) < 0)
        return r;
    json_t *jobs = json_array();
    for (size_t i = 0; i < runs.count; i++)
        json_array_append_new(jobs, keep_fields(view_run_to_json(view, runs.runs[i]), fields));
    *body = json_pack("{so}", "jobs", jobs);
    json_object_update(*body, paging);
    if (!runs.count && wants_csv(view->request))
        json_put(*body, "blank", keep_fields(blank_run(view), fields));
    return 0;
}

int handle_jobs(struct request *request, struct error *error)
{
    return view_reply(request, answer_jobs, "jobs", error);
}

static int answer_job(struct view *view, json_t **body, struct error *error)
{
    AUTO_RUN struct run *run = NULL;
    AUTO_RUN_LIST struct run_list nodes = {0};
    int r = run_query_find(view, RUN_SHOWN_PARTS, &run, error);
    if (r >= 0 && run->merged_nodes > 0)
        r = runs_get_nodes(view->db, run->key, 0, &nodes, error);
    AUTO_JSON json_t *array = NULL, *clusters = NULL;
    const struct request *request = view->request;
    bool one_row =
        wants_csv(request) || parameter_text(request, "run") || parameter_text(request, "host");
    if (r >= 0 && !one_row && (r = job_array_to_json(view, run, &array, error)) >= 0 &&
        !parameter_text(request, "cluster"))
        r = job_other_clusters(view, run, &clusters, error);
    if (r < 0)
        return r;
    *body = view_run_to_json(view, run);
    if (array)
        json_put(*body, "array", TAKE(array));
    if (json_array_size(clusters))
        json_put(*body, "other_clusters", TAKE(clusters));
    if (nodes.count)
        json_put(*body, "per_node", run_nodes_to_json(&nodes, view_metrics(view)));
    return 0;
}

int handle_job(struct request *request, struct error *error)
{
    return view_reply(request, answer_job, NULL, error);
}

/* A run, and the runs that hold its CPUs and threads: each node's, or else its own. */
struct placed {
    struct run *run;
    struct run_list nodes;
    struct topology *topology;
    char host[MAXHOSTNAMELEN + 1];
};

static void placed_release(struct placed *placed)
{
    run_free(placed->run);
    run_list_release(&placed->nodes);
    if (placed->topology)
        topology_free(placed->topology);
}
#define AUTO_PLACED __attribute__((cleanup(placed_release)))

static int placed_load(struct view *view, unsigned parts, struct placed *placed,
                       struct error *error)
{
    int r = run_query_find(view, parts, &placed->run, error);
    if (r >= 0 && placed->run->merged_nodes > 0)
        r = runs_get_nodes(view->db, placed->run->key, 0, &placed->nodes, error);
    size_t places = 0;
    for (size_t i = 0; r >= 0 && i < placed->nodes.count; i++) {
        struct run *node = placed->nodes.runs[i];
        r = runs_get_parts(view->db, node, parts, error);
        places += MAX(node->n_per_cpu + node->n_thread_times, (size_t)MAX(node->cpu_count, 0));
        if (places > PLACE_LIMIT)
            return FAIL(error, E2BIG,
                        "this job's %zu nodes have over %d CPUs or threads; choose one with ?host=",
                        placed->nodes.count, PLACE_LIMIT);
    }
    if (r < 0)
        return r;
    if (!placed->nodes.count)
        run_list_add(&placed->nodes, run_copy(placed->run, parts));
    placed->topology = backend_topology(view->request->context);
    gethostname(placed->host, MAXHOSTNAMELEN);
    return 0;
}

static const struct topology *topology_of(const struct placed *placed, const struct run *node)
{
    return node->key > 0 || streq(node->host, placed->host) ? placed->topology : NULL;
}

static const char *lack_of_detail(const struct run *run, const char *otherwise)
{
    if (run->key < 0 && run->state != RUN_FINISHED)
        return "its node sends threads and per-CPU totals when the run ends";
    return run->pruned_us ? "its threads, per-CPU totals and steps were pruned" : otherwise;
}

static int answer_cpus(struct view *view, json_t **body, struct error *error)
{
    AUTO_PLACED struct placed placed = {0};
    int r = placed_load(view, RUN_CPUS, &placed, error);
    if (r < 0)
        return r;
    json_t *cpus = json_array();
    for (size_t i = 0; i < placed.nodes.count; i++)
        placement_add_cpus(cpus, placed.nodes.runs[i], topology_of(&placed, placed.nodes.runs[i]),
                           view_metrics(view));
    *body = view_heading(placed.run, json_array_size(cpus)
                                         ? NULL
                                         : lack_of_detail(placed.run, "no CPU was charged to it"));
    json_put(*body, "cpus", cpus);
    return 0;
}

int handle_cpus(struct request *request, struct error *error)
{
    return view_reply(request, answer_cpus, "cpus", error);
}

/* A row for each thread on each CPU. */
static json_t *flatten_threads(json_t *threads)
{
    json_t *rows = json_array(), *thread, *cpu;
    size_t i, k;
    json_array_foreach (threads, i, thread)
        json_array_foreach (json_object_get(thread, "cpus"), k, cpu) {
            json_t *row = json_copy(thread);
            json_object_del(row, "cpus");
            json_object_del(row, "wait_s");
            json_object_update(row, cpu);
            json_array_append_new(rows, row);
        }
    json_decref(threads);
    return rows;
}

static int answer_threads(struct view *view, json_t **body, struct error *error)
{
    AUTO_PLACED struct placed placed = {0};
    int r = placed_load(view, RUN_THREADS | RUN_PROFILE, &placed, error);
    if (r < 0)
        return r;
    json_t *threads = json_array(), *cores = json_array(), *memory = json_array();
    for (size_t i = 0; i < placed.nodes.count; i++) {
        const struct run *node = placed.nodes.runs[i];
        placement_add_threads(threads, node, topology_of(&placed, node));
        placement_add_cores(cores, node, topology_of(&placed, node));
        placement_add_memory(memory, node);
    }

    const struct run *run = placed.run;
    *body = view_heading(
        run, json_array_size(threads) ? NULL : lack_of_detail(run, "none of its threads was seen"));
    json_put(*body, "active_threads",
             json_figure(ratio(run->cpu_s, covered_time(run->measured_s, run->runtime_s))));
    json_put(*body, "busy_threads", json_known(run->busy_threads));
    json_put(*body, "idle_cpus", json_known(run->idle_cpus));
    json_put(*body, "imbalance", json_figure(run->imbalance));
    json_put(*body, "affinity_stability", json_figure(run->affinity_stability));
    json_put(*body, "remote_memory_share", json_figure(run->remote_memory_share));
    json_put(*body, "threads", wants_csv(view->request) ? flatten_threads(threads) : threads);
    json_put(*body, "cores", cores);
    json_put(*body, "memory", memory);
    return 0;
}

int handle_threads(struct request *request, struct error *error)
{
    return view_reply(request, answer_threads, "threads", error);
}
