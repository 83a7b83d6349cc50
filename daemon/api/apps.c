#include "daemon/api/cursor.h"
#include "daemon/api/handlers.h"
#include "daemon/api/snapshot_inputs.h"
#include "lib/runs/figures.h"
#include "lib/runs/run_table.h"
#include "lib/util/alloc.h"
#include "store/runs/configurations.h"

#define TABLE_PAGE 1000
#define LARGEST_TABLE_PAGE 5000

static int answer_app(struct view *view, json_t **body, struct error *error)
{
    AUTO_SNAPSHOT_INPUTS struct snapshot_inputs inputs = {0};
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    const char *app = view->request->name;
    int r;
    if ((r = snapshot_inputs_load(view, &inputs, error)) < 0 ||
        (r = snapshot_inputs_add(&inputs, app, &snapshot, error)) < 0 ||
        (!snapshot.last_us && (r = check_app(view, view->request->name, error)) < 0) ||
        (r = snapshot_inputs_to_json(&inputs, app, &snapshot, body, error)) < 0)
        return r;
    json_put(*body, "has_model", json_boolean(has_model(view->request, view->db)));
    return 0;
}

int handle_app(struct request *request, struct error *error)
{
    return view_reply(request, answer_app, NULL, error);
}

/* One page of the run table. */
struct selection {
    bool all; /* whatever their outcome */
    struct run_list runs;
    json_int_t unknown, failed, unknown_left_out;
};

static void selection_release(struct selection *selection)
{
    run_list_release(&selection->runs);
}
#define AUTO_SELECTION __attribute__((cleanup(selection_release)))

/* Takes the run if it is fit for a model. */
static int select_run(struct view *view, int64_t uid, struct run **run, struct selection *selection,
                      struct error *error)
{
    bool failed = run_failed(*run), unknown = !failed && !(*run)->outcome;
    if (failed && !selection->all) {
        selection->failed++;
        return 0;
    }
    int r =
        unknown && !selection->all ? configurations_have_success(view->db, *run, uid, error) : 0;
    if (r != 0) {
        selection->unknown_left_out++;
        return MIN(r, 0);
    }
    selection->unknown += unknown;
    run_list_add(&selection->runs, TAKE(*run));
    return 0;
}

/* Reads on past the runs that are left out, until the page is full. */
static int select_runs(struct view *view, struct page page, struct selection *selection,
                       json_t **next, struct error *error)
{
    for (;;) {
        AUTO_RUN_LIST struct run_list runs = {0};
        AUTO_JSON json_t *more = NULL;
        int r = run_query_page(view, &page, 0, &runs, &more, error);
        for (size_t i = 0; r >= 0 && i < runs.count; i++) {
            if (selection->runs.count == page.limit) {
                *next = page_cursor(selection->runs.runs[page.limit - 1]);
                return 0;
            }
            page.after = (struct run_ref){runs.runs[i]->start_us, runs.runs[i]->key};
            r = select_run(view, page.filter.uid, &runs.runs[i], selection, error);
        }
        if (r < 0 || json_is_null(more) || selection->runs.count == page.limit) {
            *next = TAKE(more);
            return r;
        }
        page.filter.after = &page.after;
        page.skim_failed = !selection->all;
    }
}

static int answer_run_table(struct view *view, json_t **body, struct error *error)
{
    /* A model fitted to the last few minutes' runs alone would pass for a whole one. */
    if (!view->db)
        return -ENOENT;
    struct page page;
    bool normalized = false;
    AUTO_SELECTION struct selection selection = {0};
    if (parameter_page(view->request, TABLE_PAGE, LARGEST_TABLE_PAGE, &page, error) < 0 ||
        parameter_flag(view->request, "normalized", &normalized, error) < 0 ||
        parameter_flag(view->request, "all", &selection.all, error) < 0)
        return -EINVAL;
    page.filter.app = view->request->name;
    page.filter.state = RUN_FINISHED;
    page.filter.without_claims = page.filter.uid == -1 && !page.filter.user;

    struct run_list *runs = &selection.runs;
    json_t *next = NULL;
    int r =
        page.filter.after ? cursor_reveal(view, page.after.start_us, &page.after.key, error) : 0;
    if (r >= 0)
        r = select_runs(view, page, &selection, &next, error);
    AUTO_JSON json_t *paging = json_pack("{so?}", "next", next);
    if (r < 0 || (r = cursors_conceal(view, paging, error)) < 0 ||
        (!runs->count && (r = check_app(view, view->request->name, error)) < 0))
        return r;
    *body = json_pack("{so sb so sO sI sI sI}", "app", json_text(page.filter.app), "normalized",
                      normalized, "runs", run_table_to_json(runs, view_metrics(view), normalized),
                      "next", json_object_get(paging, "next"), "unknown_outcomes",
                      selection.unknown, "unknown_outcomes_left_out", selection.unknown_left_out,
                      "failed_left_out", selection.failed);
    if (!runs->count && wants_csv(view->request)) {
        run_list_add(runs, run_new());
        AUTO_JSON json_t *rows = run_table_to_json(runs, view_metrics(view), normalized);
        json_put(*body, "blank", json_incref(json_array_get(rows, 0)));
    }
    return 0;
}

int handle_run_table(struct request *request, struct error *error)
{
    return view_reply(request, answer_run_table, "runs", error);
}

/* A row for each point of each study. */
static json_t *flatten_studies(const json_t *studies)
{
    json_t *rows = json_array(), *study, *point;
    size_t i, k;
    json_array_foreach (studies, i, study)
        json_array_foreach (json_object_get(study, "points"), k, point) {
            json_t *row = json_pack("{sO}", "tags", json_object_get(study, "tags"));
            json_object_update(row, point);
            json_object_set(row, "energy_domains", json_object_get(study, "energy_domains"));
            json_array_append_new(rows, row);
        }
    return rows;
}

static int answer_scaling(struct view *view, json_t **body, struct error *error)
{
    if (!view->db)
        return -ENOENT;
    struct run_filter filter;
    AUTO_JSON json_t *scaling = NULL;
    int r;
    if ((r = parameter_filter(view->request, &filter, error)) < 0 ||
        (r = configurations_scaling(view->db, view->request->name, filter.uid, &scaling, error)) <
            0)
        return r;
    const json_t *studies = json_object_get(scaling, "studies");
    if (!json_array_size(studies) && (r = check_app(view, view->request->name, error)) < 0)
        return r;
    if (wants_csv(view->request))
        json_put(scaling, "points", flatten_studies(studies));
    *body = TAKE(scaling);
    return 0;
}

int handle_scaling(struct request *request, struct error *error)
{
    return view_reply(request, answer_scaling, "points", error);
}
