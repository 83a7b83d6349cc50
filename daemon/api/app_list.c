/* GET /v1/apps: by name, or searched and ranked. */
#include "daemon/api/handlers.h"
#include "daemon/api/listing.h"
#include "daemon/api/snapshot_inputs.h"
#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

#define APP_PAGE 1000

enum app_sort { BY_NAME, BY_LAST_START, BY_CPU_USE, BY_RUNS, BY_RUNTIME, BY_CORE_HOURS, BY_ENERGY };

static const char *sort_name(size_t index)
{
    static const char *const names[] = {"app",     "last_start", "cpu_use", "runs",
                                        "runtime", "core_hours", "energy",  NULL};
    return names[index];
}

static double sort_figure(const struct snapshot *snapshot, enum app_sort sort)
{
    switch (sort) {
    case BY_LAST_START:
        return (double)snapshot->last_us;
    case BY_CPU_USE:
        return snapshot_ratio(snapshot, TOTAL_CPU_S, TOTAL_GIVEN_CORE_S);
    case BY_RUNS:
        return snapshot_total(snapshot, TOTAL_RUNS);
    case BY_RUNTIME:
        return snapshot_total(snapshot, TOTAL_RUNTIME_S);
    case BY_CORE_HOURS:
        /* A run outside a scheduler is given no CPUs, and takes what it uses. */
        return snapshot_total(snapshot, isnan(snapshot_total(snapshot, TOTAL_GIVEN_CORE_S))
                                            ? TOTAL_CPU_S
                                            : TOTAL_GIVEN_CORE_S);
    case BY_ENERGY:
        return snapshot_total(snapshot, TOTAL_WIDEST_J);
    default:
        return 0;
    }
}

struct app_list {
    struct snapshot_inputs inputs;
    size_t limit;
    json_t *fields, *rows;
};

static void app_list_release(struct app_list *list)
{
    snapshot_inputs_release(&list->inputs);
    json_decref(list->fields);
    json_decref(list->rows);
}

static json_t *blank_app(struct view *view)
{
    return snapshot_to_json(&(struct snapshot){0}, "", view_metrics(view));
}

/* Adds the application's row, if it has a run in the period. */
static int add_row(struct app_list *list, const char *app, struct error *error)
{
    AUTO_SNAPSHOT struct snapshot snapshot = {
        .without_spreads = list->fields && !json_object_get(list->fields, "spread")};
    json_t *row = NULL;
    int r = snapshot_inputs_add(&list->inputs, app, &snapshot, error);
    if (r >= 0 && snapshot.last_us &&
        (r = snapshot_inputs_to_json(&list->inputs, app, &snapshot, &row, error)) >= 0)
        json_array_append_new(list->rows, keep_fields(row, list->fields));
    return r;
}

static int list_by_name(struct app_list *list, json_t **paging, struct error *error)
{
    const char *after = parameter_text(list->inputs.view->request, "after");
    AUTO_FREE char *app = xstrdup(after ? after : ""), *last = NULL;
    int r;
    while ((r = snapshot_inputs_next_app(&list->inputs, &app, error)) > 0) {
        size_t before = json_array_size(list->rows);
        if ((r = add_row(list, app, error)) < 0 || json_array_size(list->rows) > list->limit)
            break;
        if (json_array_size(list->rows) > before)
            replace_string(&last, app);
    }
    json_array_remove(list->rows, list->limit);
    *paging = json_pack("{so}", "next", json_text(app ? last : NULL));
    return MIN(r, 0);
}

static int list_ranked(struct app_list *list, json_t **paging, struct error *error)
{
    AUTO_LISTING_QUERY struct listing_query query = {0};
    AUTO_FREE char *app = NULL;
    int r = listing_parse(list->inputs.view->request, sort_name, list->limit, &query, error);
    while (r >= 0 && (r = snapshot_inputs_next_app(&list->inputs, &app, error)) > 0) {
        AUTO_SNAPSHOT struct snapshot snapshot = {.without_spreads = true};
        if (search_words_match(&query.words, (const char *const[]){app}, 1) &&
            (r = snapshot_inputs_add_brief(&list->inputs, app, &snapshot, error)) >= 0 &&
            snapshot.last_us)
            ranking_add(&query.ranking, (struct rank){sort_figure(&snapshot, query.sort), app});
    }
    if (r < 0)
        return r;
    *paging = ranking_finish(&query.ranking);
    for (size_t i = 0; r >= 0 && i < query.ranking.page.count; i++)
        r = add_row(list, query.ranking.page.items[i].text, error);
    return r;
}

static int answer_apps(struct view *view, json_t **body, struct error *error)
{
    __attribute__((cleanup(app_list_release))) struct app_list list = {.limit = APP_PAGE,
                                                                       .rows = json_array()};
    AUTO_JSON json_t *paging = NULL;
    int r;
    if ((r = parameter_limit(view->request, APP_PAGE, &list.limit, error)) < 0 ||
        (r = snapshot_inputs_load(view, &list.inputs, error)) < 0 ||
        (r = view_fields(view, blank_app, "a snapshot", &list.fields, error)) < 0 ||
        (r = listing_is_asked(view->request) ? list_ranked(&list, &paging, error)
                                             : list_by_name(&list, &paging, error)) < 0)
        return r;
    *body = json_pack("{sO}", "apps", list.rows);
    json_object_update(*body, paging);
    if (!json_array_size(list.rows) && wants_csv(view->request))
        json_put(*body, "blank", keep_fields(blank_app(view), list.fields));
    return 0;
}

int handle_apps(struct request *request, struct error *error)
{
    return view_reply(request, answer_apps, "apps", error);
}
