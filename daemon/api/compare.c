/* GET /v1/compare: finds the runs of two jobs, two tags or two periods. */
#include "lib/profile/compare.h"
#include "daemon/api/handlers.h"
#include "daemon/api/run_query.h"
#include "lib/runs/figures.h"
#include "lib/util/alloc.h"
#include "lib/util/timefmt.h"
#include "store/runs/configurations.h"

#define SIDE_RUNS 100
#define PEER_RUNS 30
/* Tags and sizes have no index, so a search for them reads no more than this many runs. */
#define PAGE_RUNS 500
#define SIDE_PAGES 20
#define PEER_PAGES 2

struct selection {
    struct run_filter filter;
    const char *tag, *value;
    const struct run *like, *other; /* wanted are those like one run, but neither of the two */
    size_t limit, pages;
    bool truncated;
};

static void compared_release(struct compared *compared)
{
    run_list_release(&compared->runs);
    run_list_release(&compared->peers);
}
#define AUTO_COMPARED __attribute__((cleanup(compared_release)))

static bool is_wanted(const struct selection *selection, const struct run *run)
{
    if (run_failed(run))
        return false;
    if (selection->like)
        return same_configuration(run, selection->like) && run->key != selection->like->key &&
               run->key != selection->other->key;
    if (!selection->tag)
        return true;
    AUTO_JSON json_t *tags = run->tags ? json_loads(run->tags, 0, NULL) : NULL;
    return streq(json_get_text(tags, selection->tag), selection->value);
}

/* The latest that succeeded, or may have. */
static int select_runs(struct view *view, struct selection *selection, struct run_list *chosen,
                       struct error *error)
{
    struct page page = {selection->filter, .limit = PAGE_RUNS, .skim_failed = true};
    page.filter.state = RUN_FINISHED;
    page.filter.without_claims = page.filter.uid == -1 && !selection->like;
    for (size_t pages = 0; pages < selection->pages; pages++) {
        AUTO_RUN_LIST struct run_list runs = {0};
        AUTO_JSON json_t *more = NULL;
        int r = run_query_page(view, &page, 0, &runs, &more, error);
        for (size_t i = 0; r >= 0 && i < runs.count; i++) {
            page.after = (struct run_ref){runs.runs[i]->start_us, runs.runs[i]->key};
            if (!is_wanted(selection, runs.runs[i]))
                continue;
            selection->truncated = chosen->count == selection->limit;
            if (selection->truncated)
                return 0;
            r = runs_get_parts(view->db, runs.runs[i], RUN_PROFILE, error);
            run_list_add(chosen, TAKE(runs.runs[i]));
        }
        if (r < 0 || json_is_null(more))
            return r;
        page.filter.after = &page.after;
    }
    selection->truncated = true;
    return 0;
}

static int parse_time(const struct request *request, const char *name, const char *text,
                      int64_t *time_us, struct error *error)
{
    struct error cause;
    if (*text && time_parse(text, backend_now_us(request->context), time_us, &cause) < 0)
        return FAIL(error, EINVAL, "%s: %s", name, cause.text);
    return 0;
}

/* Cuts up `text`, into which the selection then points. */
static int parse_side(const struct request *request, const char *name, char *text,
                      struct selection *selection, struct error *error)
{
    char *equals = strchr(text, '='), *dots = strstr(text, "..");
    if (equals) {
        *equals = '\0';
        selection->tag = text;
        selection->value = equals + 1;
        return 0;
    }
    if (!dots)
        return FAIL(error, EINVAL,
                    "with an app, %s must be a tag such as version=2, or a period such as "
                    "2027-01-01..2027-02-01 or 7d..; not \"%.80s\"",
                    name, text);
    *dots = '\0';
    int r = parse_time(request, name, text, &selection->filter.since_us, error);
    return r < 0 ? r : parse_time(request, name, dots + 2, &selection->filter.until_us, error);
}

static int find_group(struct view *view, const char *name, struct compared *side, bool *truncated,
                      struct error *error)
{
    const char *given = parameter_text(view->request, name);
    AUTO_FREE char *text = xstrdup(given);
    struct selection selection = {.limit = SIDE_RUNS, .pages = SIDE_PAGES};
    int r;
    if ((r = parameter_filter(view->request, &selection.filter, error)) < 0 ||
        (r = parse_side(view->request, name, text, &selection, error)) < 0 ||
        (r = select_runs(view, &selection, &side->runs, error)) < 0)
        return r;
    *truncated = selection.truncated;
    if (side->runs.count || (r = check_app(view, selection.filter.app, error)) < 0)
        return r;
    return FAIL(error, ENOENT, "\"%.200s\" has no successful run for \"%.200s\"%s",
                selection.filter.app, given, *truncated ? " among its latest 10,000" : "");
}

static int find_job(struct view *view, const char *name, const char *run_name,
                    struct compared *side, struct error *error)
{
    struct request *request = view->request;
    struct run *run;
    request->name = parameter_text(request, name);
    int r = run_query_find_by(view, run_name, RUN_PROFILE, &run, error);
    request->name = NULL;
    if (r >= 0)
        run_list_add(&side->runs, run);
    return r;
}

static int find_peers(struct view *view, struct compared *side, const struct compared *other,
                      struct error *error)
{
    const struct run *run = side->runs.runs[0];
    struct selection selection = {ANY_RUN, .like = run, .other = other->runs.runs[0],
                                  .limit = PEER_RUNS, .pages = PEER_PAGES};
    selection.filter.app = run->app;
    selection.filter.uid = run->uid;
    return run->app ? select_runs(view, &selection, &side->peers, error) : 0;
}

static int find_jobs(struct view *view, struct compared *a, struct compared *b, struct error *error)
{
    int r;
    if ((r = find_job(view, "a", "a_run", a, error)) < 0 ||
        (r = find_job(view, "b", "b_run", b, error)) < 0 || (r = find_peers(view, a, b, error)) < 0)
        return r;
    /* The same runs would count twice. */
    return same_configuration(a->runs.runs[0], b->runs.runs[0]) ? 0 : find_peers(view, b, a, error);
}

static int answer_compare(struct view *view, json_t **body, struct error *error)
{
    static const char *const names[] = {"a", "b"};
    const struct request *request = view->request;
    const char *app = parameter_text(request, "app");
    if (!view->db)
        return -ENOENT;
    if (!parameter_text(request, "a") || !parameter_text(request, "b"))
        return FAIL(error, EINVAL, "give a and b: two job ids, or with app two tags or periods");
    if (app && (parameter_text(request, "a_run") || parameter_text(request, "b_run")))
        return FAIL(error, EINVAL, "a_run and b_run are for two jobs, and do not go with app");

    AUTO_COMPARED struct compared a = {0}, b = {0};
    bool truncated[2] = {false};
    int r = app ? find_group(view, "a", &a, &truncated[0], error) : find_jobs(view, &a, &b, error);
    if (r < 0 || (app && (r = find_group(view, "b", &b, &truncated[1], error)) < 0))
        return r;
    *body = json_pack("{so}", "app", json_text(app));
    json_object_update_new(*body, compare_json(&a, &b, view_metrics(view)));
    for (int i = 0; i < 2; i++) {
        json_t *side = json_object_get(*body, names[i]);
        json_put(side, "name", json_text(parameter_text(request, names[i])));
        json_put(side, "truncated", json_boolean(truncated[i]));
    }
    return 0;
}

int handle_compare(struct request *request, struct error *error)
{
    return view_reply(request, answer_compare, "figures", error);
}
