#include "daemon/api/handlers.h"
#include "daemon/api/run_query.h"
#include "lib/runs/figures.h"
#include "lib/runs/json_lines.h"
#include "store/runs/local.h"

#define TABLE_ROW_LIMIT 10000

static int too_long(struct error *error)
{
    return FAIL(error, E2BIG,
                "there are too many runs for one answer: use `coretally export`, or ask for "
                "?limit=1000&after=CURSOR with the last run's cursor until the answer is empty");
}

struct outflow {
    struct view view;
    int64_t cursor;
    size_t limit; /* SIZE_MAX where none was given */
    bool local;   /* for a site: this node's own runs alone, with their serials */
};

/* Gives 1 with the next run, or 0 after the last. */
static int export_next(struct outflow *flow, struct run **run, struct error *error)
{
    int r = flow->local ? local_runs_next_changed(flow->view.db, &flow->cursor, run, error)
                        : runs_next_changed(flow->view.db, visible_uid(&flow->view.request->caller),
                                            &flow->cursor, run, error);
    return r == -ENOENT ? 0 : r < 0 ? r : 1;
}

static int export_lines(struct outflow *flow, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    bool paged = flow->limit != SIZE_MAX;
    for (size_t count = 0; count < flow->limit && !(paged && text.length > RUN_EXPORT_PAGE_BYTES);
         count++) {
        AUTO_RUN struct run *run = NULL;
        int r = export_next(flow, &run, error);
        if (r < 0)
            return r;
        if (r == 0)
            break;
        (flow->local ? run_add_local_record : run_add_record)(&text, run, view_metrics(&flow->view),
                                                              flow->cursor);
        if (text.length > RUN_IMPORT_LIMIT)
            return too_long(error);
    }
    return reply_text(flow->view.request, "application/x-ndjson", &text);
}

static int by_key(const void *left, const void *right)
{
    const struct run *a = *(struct run *const *)left, *b = *(struct run *const *)right;
    return (a->key > b->key) - (a->key < b->key);
}

/* The cursor is read first, so that a run which ends meanwhile gets a higher one. Per-CPU totals
 * and threads are most of a wide run's size, and wait for its end. */
static int export_running(struct outflow *flow, struct error *error)
{
    const unsigned parts = RUN_ALL_PARTS & ~(RUN_CPUS | RUN_THREADS);
    struct view *view = &flow->view;
    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_BUF struct buf text = {0};
    int64_t version = 0;
    int r = runs_last_cursor(view->db, &version, error);
    view_runs(view, &(struct backend_filter){NULL, -1, parts}, &runs);
    if (runs.count)
        qsort(runs.runs, runs.count, sizeof(*runs.runs), by_key);
    for (size_t i = 0;
         r >= 0 && i < runs.count && flow->limit && text.length < RUN_EXPORT_PAGE_BYTES; i++) {
        struct run *run = runs.runs[i];
        if (run->state != RUN_RUNNING || run->key <= flow->cursor ||
            (r = run_query_complete(view, run, 0, error)) < 0)
            continue;
        run_add_local_record(&text, run, view_metrics(view), version);
        flow->limit--;
    }
    return r < 0 ? r : reply_text(view->request, "application/x-ndjson", &text);
}

static int read_selection(struct outflow *flow, bool *running, struct error *error)
{
    const struct request *request = flow->view.request;
    const char *local = parameter_text(request, "local");
    flow->local = local;
    *running = streq(local, "running");
    if (local && !*running && !streq(local, "ended"))
        return FAIL(error, EINVAL, "local must be ended or running, not \"%.80s\"", local);
    if (local && wants_csv(request))
        return FAIL(error, EINVAL, "local is for a site, which takes no CSV");
    return local && !request->caller.reader ? FAIL(error, EPERM, "local is for admins and readers")
                                            : 0;
}

static int export_table(struct outflow *flow, struct error *error)
{
    AUTO_JSON json_t *rows = json_array();
    size_t limit = flow->limit == SIZE_MAX ? SIZE_MAX : MIN(flow->limit, TABLE_ROW_LIMIT);
    int r = 1;
    while (r > 0 && json_array_size(rows) < limit) {
        AUTO_RUN struct run *run = NULL;
        if ((r = export_next(flow, &run, error)) <= 0)
            break;
        if (json_array_size(rows) == TABLE_ROW_LIMIT)
            return too_long(error);
        json_t *row = view_run_to_json(&flow->view, run);
        json_put(row, "cursor", json_integer(flow->cursor));
        json_array_append_new(rows, row);
    }
    if (r < 0)
        return r;
    json_t *next = r ? json_integer(flow->cursor) : json_null();
    return reply_json(flow->view.request, json_pack("{sOso}", "runs", rows, "next", next), "runs");
}

int handle_export(struct request *request, struct error *error)
{
    struct outflow flow = {view_new(request), 0, SIZE_MAX};
    bool running;
    int r;
    if ((r = read_selection(&flow, &running, error)) >= 0 &&
        (r = parameter_integer(request, "after", 0, INT64_MAX, &flow.cursor, error)) >= 0 &&
        (r = parameter_limit(request, INT32_MAX, &flow.limit, error)) >= 0 &&
        (r = request_db(request, &flow.view.db, error)) >= 0)
        r = running              ? export_running(&flow, error)
            : wants_csv(request) ? export_table(&flow, error)
                                 : export_lines(&flow, error);
    view_release(&flow.view);
    return r;
}

struct import_job {
    const struct request *request;
    struct import_counts counts;
};

static int next_line(void *lines, struct run **run, int64_t *version, struct error *error)
{
    return run_lines_next(lines, run, version, error);
}

static int import_body(sqlite3 *db, void *context, struct error *error)
{
    struct import_job *job = context;
    struct run_lines lines = {job->request->body, job->request->body_size};
    int r = runs_import(db, next_line, &lines, IMPORT_BY_HAND, &job->counts, error);
    run_lines_release(&lines);
    return r;
}

int handle_import(struct request *request, struct error *error)
{
    struct import_job job = {request};
    struct error cause;
    int64_t cursor = -1;
    bool from_node = request->caller.node || parameter_text(request, "host");
    int r = from_node ? import_from_node(request, &job.counts, &cursor, &cause)
                      : writer_call(request->writer, import_body, &job, &cause);
    if (r < 0)
        return FAIL(error, -r, "%s; nothing was imported", cause.text);
    json_int_t added = (json_int_t)job.counts.added, updated = (json_int_t)job.counts.updated,
               unchanged = (json_int_t)job.counts.unchanged;
    json_t *body = json_pack("{sIsIsIsI}", "runs", added + updated + unchanged, "added", added,
                             "updated", updated, "unchanged", unchanged);
    if (from_node)
        json_put(body, "cursor", json_integer(cursor));
    return reply_json(request, body, NULL);
}
