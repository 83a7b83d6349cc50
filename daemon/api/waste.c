#include "daemon/api/handlers.h"
#include "daemon/api/snapshot_inputs.h"
#include "lib/util/alloc.h"

#define USUAL_RANKING 20

struct ranking {
    struct ranked {
        double figure;
        json_t *row;
    } * items;
    size_t count;
    enum total by;
};

static void ranking_release(struct ranking *ranking)
{
    for (size_t i = 0; i < ranking->count; i++)
        json_decref(ranking->items[i].row);
    free(ranking->items);
}
#define AUTO_RANKING __attribute__((cleanup(ranking_release)))

/* Takes `row`, which names the application or user. */
static void ranking_add(struct ranking *ranking, json_t *row, const struct snapshot *snapshot)
{
    if (snapshot_total(snapshot, TOTAL_RUNS) == 0) {
        json_decref(row);
        return;
    }
    snapshot_add_waste(row, snapshot);
    *APPEND(ranking->items, ranking->count) =
        (struct ranked){fmax(snapshot_total(snapshot, ranking->by), -1), row};
}

static int most_first(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return (a->figure < b->figure) - (a->figure > b->figure);
}

static json_t *ranking_to_json(struct ranking *ranking, size_t limit)
{
    if (ranking->count)
        qsort(ranking->items, ranking->count, sizeof(*ranking->items), most_first);
    json_t *rows = json_array();
    for (size_t i = 0; i < MIN(ranking->count, limit); i++)
        json_array_append(rows, ranking->items[i].row);
    return rows;
}

static int rank_apps(const struct snapshot_inputs *inputs, struct ranking *ranking,
                     struct error *error)
{
    AUTO_FREE char *app = NULL;
    int r;
    while ((r = snapshot_inputs_next_app(inputs, -1, &app, error)) > 0) {
        AUTO_SNAPSHOT struct snapshot snapshot = {0};
        if ((r = snapshot_inputs_add(inputs, app, -1, &snapshot, error)) < 0)
            break;
        ranking_add(ranking, json_pack("{so}", "app", json_text(*app ? app : NULL)), &snapshot);
    }
    return r;
}

/* Moves *uid, which is -1 at first, to the next user with runs; gives 0 after the last. */
static int next_uid(const struct snapshot_inputs *inputs, int64_t *uid, struct error *error)
{
    int64_t next = UID_NOBODY;
    int r = summaries_next_uid(inputs->view->db, *uid, &next, error);
    if (r < 0 && r != -ENOENT)
        return r;
    for (size_t i = 0; i < inputs->recent.count; i++)
        if (inputs->recent.runs[i]->uid > *uid)
            next = MIN(next, inputs->recent.runs[i]->uid);
    *uid = next;
    return next != UID_NOBODY;
}

/* The name that the user's latest run has. */
static int name_user(const struct snapshot_inputs *inputs, int64_t uid, json_t **name,
                     struct error *error)
{
    for (size_t i = 0; i < inputs->recent.count; i++)
        if (inputs->recent.runs[i]->uid == uid) {
            *name = json_text(inputs->recent.runs[i]->user);
            return 0;
        }
    struct run_filter filter = ANY_RUN;
    filter.uid = uid;
    AUTO_REFS struct run_refs refs = {0};
    AUTO_RUN struct run *run = NULL;
    int r = runs_find(inputs->view->db, &filter, 1, &refs, error);
    if (r >= 0 && refs.count)
        r = runs_get(inputs->view->db, refs.items[0].key, 0, &run, error);
    if (r >= 0)
        *name = json_text(run ? run->user : NULL);
    return r;
}

static int rank_users(const struct snapshot_inputs *inputs, struct ranking *ranking,
                      struct error *error)
{
    int64_t uid = -1;
    int r;
    while ((r = next_uid(inputs, &uid, error)) > 0) {
        AUTO_SNAPSHOT struct snapshot snapshot = {0};
        AUTO_FREE char *app = NULL;
        json_t *name = NULL;
        while ((r = snapshot_inputs_next_app(inputs, uid, &app, error)) > 0 &&
               (r = snapshot_inputs_add(inputs, app, uid, &snapshot, error)) >= 0)
            continue;
        if (r < 0 || (r = name_user(inputs, uid, &name, error)) < 0)
            break;
        snapshot_drop_claimed(&snapshot);
        ranking_add(ranking, json_pack("{sosI}", "user", name, "uid", (json_int_t)uid), &snapshot);
    }
    return r;
}

static int answer_waste(struct view *view, json_t **body, struct error *error)
{
    if (!view->db)
        return -ENOENT;
    const char *by = parameter_text(view->request, "by");
    if (by && !streq(by, "core_hours") && !streq(by, "energy"))
        return FAIL(error, EINVAL, "by must be core_hours or energy, not \"%.80s\"", by);
    enum total total = streq(by, "energy") ? TOTAL_WASTED_J : TOTAL_WASTED_CORE_S;

    AUTO_SNAPSHOT_INPUTS struct snapshot_inputs inputs = {0};
    AUTO_RANKING struct ranking apps = {.by = total}, users = {.by = total};
    size_t limit = USUAL_RANKING;
    int r;
    if ((r = parameter_limit(view->request, SIZE_MAX, &limit, error)) < 0 ||
        (r = snapshot_inputs_load(view, &inputs, error)) < 0 ||
        (r = rank_apps(&inputs, &apps, error)) < 0 || (r = rank_users(&inputs, &users, error)) < 0)
        return r;
    *body = json_pack("{soso}", "apps", ranking_to_json(&apps, limit), "users",
                      ranking_to_json(&users, limit));
    if (wants_csv(view->request))
        json_array_extend(json_object_get(*body, "apps"), json_object_get(*body, "users"));
    return 0;
}

int handle_waste(struct request *request, struct error *error)
{
    return view_reply(request, answer_waste, "apps", error);
}
