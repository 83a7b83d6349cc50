#include "daemon/api/handlers.h"
#include "daemon/api/snapshot_inputs.h"
#include "lib/runs/figures.h"
#include "lib/runs/run_table.h"
#include "lib/util/alloc.h"
#include "store/runs/configurations.h"

#define APP_PAGE 1000
#define TABLE_PAGE 1000
#define LARGEST_TABLE_PAGE 5000

static int answer_apps(struct view *view, json_t **body, struct error *error)
{
    AUTO_SNAPSHOT_INPUTS struct snapshot_inputs inputs = {0};
    size_t limit = APP_PAGE;
    int r = parameter_limit(view->request, APP_PAGE, &limit, error);
    if (r < 0 || (r = snapshot_inputs_load(view, &inputs, error)) < 0)
        return r;

    const char *after = parameter_text(view->request, "after");
    AUTO_FREE char *app = xstrdup(after ? after : "");
    AUTO_JSON json_t *apps = json_array();
    while ((r = snapshot_inputs_next_app(&inputs, inputs.filter.uid, &app, error)) > 0) {
        AUTO_SNAPSHOT struct snapshot snapshot = {0};
        if ((r = snapshot_inputs_add(&inputs, app, inputs.filter.uid, &snapshot, error)) < 0)
            break;
        if (snapshot.last_us && json_array_size(apps) == limit)
            break;
        if (snapshot.last_us)
            json_array_append_new(apps, snapshot_to_json(&snapshot, app, view->metrics));
    }
    if (r < 0)
        return r;
    json_t *next = app ? json_object_get(json_array_get(apps, limit - 1), "app") : NULL;
    *body = json_pack("{sOsO?}", "apps", apps, "next", next);
    if (!json_array_size(apps) && wants_csv(view->request))
        json_put(*body, "blank", snapshot_to_json(&(struct snapshot){0}, "", view->metrics));
    return 0;
}

int handle_apps(struct request *request, struct error *error)
{
    return view_reply(request, answer_apps, "apps", error);
}

/* For an answer that came out empty: -ENOENT unless the caller can see some run of it. */
static int check_app(struct view *view, struct error *error)
{
    struct page page = {ANY_RUN, .limit = 1};
    page.filter.app = view->request->name;
    page.filter.uid = visible_uid(&view->request->caller);
    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_JSON json_t *next = NULL;
    int r = run_query_page(view, &page, 0, &runs, &next, error);
    if (r >= 0 && !runs.count)
        return FAIL(error, ENOENT,
                    "there is no application \"%.200s\"; coretally apps or /v1/apps lists those "
                    "you may see",
                    view->request->name);
    return r;
}

static int answer_app(struct view *view, json_t **body, struct error *error)
{
    AUTO_SNAPSHOT_INPUTS struct snapshot_inputs inputs = {0};
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    const char *app = view->request->name;
    int r;
    if ((r = snapshot_inputs_load(view, &inputs, error)) < 0 ||
        (r = snapshot_inputs_add(&inputs, app, inputs.filter.uid, &snapshot, error)) < 0 ||
        (!snapshot.last_us && (r = check_app(view, error)) < 0))
        return r;
    *body = snapshot_to_json(&snapshot, app, view->metrics);
    json_put(*body, "has_model", json_boolean(has_model(view->request, view->db)));
    return 0;
}

int handle_app(struct request *request, struct error *error)
{
    return view_reply(request, answer_app, NULL, error);
}

static int answer_run_table(struct view *view, json_t **body, struct error *error)
{
    /* A model fitted to the last few minutes' runs alone would pass for a whole one. */
    if (!view->db)
        return -ENOENT;
    struct page page;
    bool normalized = false;
    if (parameter_page(view->request, TABLE_PAGE, LARGEST_TABLE_PAGE, &page, error) < 0 ||
        parameter_flag(view->request, "normalized", &normalized, error) < 0)
        return -EINVAL;
    page.filter.app = view->request->name;
    page.filter.state = RUN_FINISHED;

    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_JSON json_t *next = NULL;
    int r = run_query_page(view, &page, 0, &runs, &next, error);
    if (r < 0 || (!runs.count && (r = check_app(view, error)) < 0))
        return r;
    *body = json_pack("{sosbsosO}", "app", json_text(page.filter.app), "normalized", normalized,
                      "runs", run_table_to_json(&runs, view->metrics, normalized), "next", next);
    if (!runs.count && wants_csv(view->request)) {
        run_list_add(&runs, run_new());
        AUTO_JSON json_t *rows = run_table_to_json(&runs, view->metrics, normalized);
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
    if (!json_array_size(studies) && (r = check_app(view, error)) < 0)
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
