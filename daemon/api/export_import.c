#include "daemon/api/handlers.h"
#include "daemon/api/view.h"
#include "lib/runs/figures.h"
#include "lib/runs/json_lines.h"
#include "store/runs/import.h"

/* An answer is in memory whole. A page ends once it is this long; an export that is not in pages
 * is refused past what an import takes. */
#define PAGE_BYTES (4 << 20)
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
};

/* Gives 1 with the next run, or 0 after the last. */
static int export_next(struct outflow *flow, struct run **run, struct error *error)
{
    int r = runs_next_changed(flow->view.db, visible_uid(&flow->view.request->caller),
                              &flow->cursor, run, error);
    return r == -ENOENT ? 0 : r < 0 ? r : 1;
}

static int export_lines(struct outflow *flow, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    bool paged = flow->limit != SIZE_MAX;
    for (size_t count = 0; count < flow->limit && !(paged && text.length > PAGE_BYTES); count++) {
        AUTO_RUN struct run *run = NULL;
        int r = export_next(flow, &run, error);
        if (r < 0)
            return r;
        if (r == 0)
            break;
        run_add_record(&text, run, view_metrics(&flow->view), flow->cursor);
        if (text.length > RUN_IMPORT_LIMIT)
            return too_long(error);
    }
    return reply_text(flow->view.request, "application/x-ndjson", &text);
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
    int r;
    if ((r = parameter_integer(request, "after", 0, INT64_MAX, &flow.cursor, error)) >= 0 &&
        (r = parameter_limit(request, INT32_MAX, &flow.limit, error)) >= 0 &&
        (r = request_db(request, &flow.view.db, error)) >= 0)
        r = wants_csv(request) ? export_table(&flow, error) : export_lines(&flow, error);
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
    int r = runs_import(db, next_line, &lines, &job->counts, error);
    run_lines_release(&lines);
    return r;
}

int handle_import(struct request *request, struct error *error)
{
    struct import_job job = {request};
    struct error cause;
    int r = writer_call(request->writer, import_body, &job, &cause);
    if (r < 0)
        return FAIL(error, -r, "%s; nothing was imported", cause.text);
    json_int_t added = (json_int_t)job.counts.added, updated = (json_int_t)job.counts.updated,
               unchanged = (json_int_t)job.counts.unchanged;
    json_t *body = json_pack("{sIsIsIsI}", "runs", added + updated + unchanged, "added", added,
                             "updated", updated, "unchanged", unchanged);
    return reply_json(request, body, NULL);
}
