#include "daemon/api/view.h"

#include "daemon/http/target.h"
#include "lib/runs/figures.h"
#include "lib/runs/json.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "store/db.h"
#include "store/runs/node_work.h"

struct view view_new(struct request *request)
{
    return (struct view){.request = request};
}

const struct metrics *view_metrics(struct view *view)
{
    if (!view->metrics)
        view->metrics = backend_metrics(view->request->context);
    return view->metrics;
}

void view_runs(struct view *view, const struct backend_filter *filter, struct run_list *list)
{
    backend_runs(view->request->context, filter, list,
                 &(struct backend_extras){view->metrics ? NULL : &view->metrics});
}

void view_release(struct view *view)
{
    metrics_unref(view->metrics);
    if (view->matrix)
        bandwidth_free(view->matrix);
}

static bool is_callers_fault(int result)
{
    return result == -EINVAL || result == -ENOENT || result == -E2BIG || result == -ETIMEDOUT ||
           result == -EDQUOT;
}

/* A table has no place for the warning, so it must be whole without the database or not at all. */
static bool can_be_partial(const struct request *request)
{
    return !wants_csv(request) || streq(request_parameter(request, "state"), "running");
}

int view_reply(struct request *request, view_answer *answer, const char *rows, struct error *error)
{
    AUTO_VIEW struct view view = view_new(request);
    json_t *body = NULL;
    int r = request_db(request, &view.db, error);
    bool failed =
        r < 0 ? r != -EDQUOT : (r = answer(&view, &body, error)) < 0 && !is_callers_fault(r);
    if (r == -EUCLEAN)
        writer_verify(request->writer);
    if (failed) {
        struct error cause;
        error_format(&cause, "stored runs cannot be read now: %s", error->text);
        view.db = NULL;
        r = can_be_partial(request) ? answer(&view, &body, error) : -ENOENT;
        if (r >= 0)
            json_put(body, "warning", json_text(cause.text));
        else if (r == -ENOENT)
            r = FAIL(error, EBUSY, "%s", cause.text);
    }
    return r < 0 ? r : reply_json(request, body, rows);
}

int view_fields(struct view *view, json_t *(*blank)(struct view *view), const char *what,
                json_t **fields, struct error *error)
{
    AUTO_FREE char *list = xstrdup(parameter_text(view->request, "fields"));
    if (!list)
        return 0;
    AUTO_JSON json_t *example = blank(view);
    *fields = json_object();
    for (char *rest = list; rest;) {
        char *inner = text_trim(strsep(&rest, ","));
        const char *name = strsep(&inner, ".");
        const json_t *member = json_object_get(example, name);
        json_t *chosen = json_object_get(*fields, name);
        if (!member)
            return FAIL(error, EINVAL, "fields: %s has no member \"%.80s\"", what, name);
        if (inner && !json_is_object(member))
            return FAIL(error, EINVAL, "fields: \"%s\" has no members of its own", name);
        if (!inner || !chosen)
            json_object_set_new(*fields, name, chosen = inner ? json_object() : json_true());
        if (inner)
            json_object_set_new(chosen, inner, json_true());
    }
    return 0;
}

/* A name may have dots, as an event's has, or lead further in. One that a row lacks is null. */
static json_t *pick_members(const json_t *object, const json_t *names)
{
    json_t *picked = json_object(), *unused;
    const char *name;
    json_object_foreach ((json_t *)names, name, unused) {
        json_t *value = json_object_get(object, name);
        const char *dot = strrchr(name, '.');
        AUTO_FREE char *outer = dot && !value ? xstrndup(name, dot - name) : NULL;
        value = outer ? json_object_get(json_object_get(object, outer), dot + 1) : value;
        json_object_set(picked, name, value ? value : json_null());
    }
    return picked;
}

json_t *keep_fields(json_t *row, const json_t *fields)
{
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe (row, next, name, value) {
        const json_t *chosen = json_object_get(fields, name);
        if (fields && !chosen)
            json_object_del(row, name);
        else if (json_is_object(chosen))
            json_object_set_new(row, name, pick_members(value, chosen));
    }
    return row;
}

/* Without the matrix a finding lacks its cost, and is made all the same. */
static void seek_matrix(struct view *view)
{
    view->matrix_sought = true;
    AUTO_FREE char *text = NULL;
    if (!view->db || db_get_document(view->db, "bandwidth", &text, NULL) < 0)
        return;
    AUTO_JSON json_t *json = json_loads(text, 0, NULL);
    if (json)
        bandwidth_from_json(json, &view->matrix, NULL);
}

json_t *view_run_to_json(struct view *view, const struct run *run)
{
    bool needs_matrix = run->key > 0 && run->remote_memory_share > 0;
    if (needs_matrix && !view->matrix_sought)
        seek_matrix(view);
    /* Where the database fails, the run is shown without this one finding. */
    struct slow_nodes slow = {.count = 0};
    if (view->db && run->key < -1 && run->state != RUN_RUNNING)
        node_work_find_slow(view->db, run, &slow, NULL);
    struct run shown = *run;
    shown.slow_nodes = &slow;
    return run_to_json(&shown, view_metrics(view), needs_matrix ? view->matrix : NULL);
}

json_t *view_heading(const struct run *run, const char *lack)
{
    json_t *object = json_object();
    json_put(object, "id", json_text(run->id));
    json_put(object, "run", json_known(run->number));
    json_put(object, "host", json_text(run->host));
    json_put(object, "state", json_text(run_state_names[run->state]));
    json_put(object, "limits", json_text(run->limits));
    json_put(object, "reason", json_text(lack ? lack : run->reason));
    return object;
}
