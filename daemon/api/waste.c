#include "daemon/api/handlers.h"
#include "daemon/api/run_query.h"
#include "lib/runs/figures.h"
#include "store/runs/waste_rows.h"

#define USUAL_RANKING 20

/* Gives the row the name that its user's latest run has. */
static int name_user(sqlite3 *db, const struct run_list *recent, json_t *row, struct error *error)
{
    int64_t uid = json_integer_value(json_object_get(row, "uid"));
    for (size_t i = 0; i < recent->count; i++)
        if (recent->runs[i]->uid == uid) {
            json_put(row, "user", json_text(recent->runs[i]->user));
            return 0;
        }
    AUTO_FREE char *name = NULL;
    int r = runs_find_user_name(db, uid, &name, error);
    json_put(row, "user", json_text(name));
    return r;
}

static int answer_waste(struct view *view, json_t **body, struct error *error)
{
    if (!view->db)
        return -ENOENT;
    const char *by = parameter_text(view->request, "by");
    if (by && !streq(by, "core_hours") && !streq(by, "gpu_hours") && !streq(by, "energy"))
        return FAIL(error, EINVAL, "by must be core_hours, gpu_hours or energy, not \"%.80s\"", by);
    enum waste_figure figure = streq(by, "energy")      ? WASTE_ENERGY_J
                               : streq(by, "gpu_hours") ? WASTE_GPU_S
                                                        : WASTE_CORE_S;

    struct run_filter filter;
    AUTO_RUN_LIST struct run_list recent = {0};
    AUTO(waste_tally_free) struct waste_tally *tally = waste_tally_new();
    size_t limit = USUAL_RANKING;
    int r;
    if ((r = parameter_limit(view->request, SIZE_MAX, &limit, error)) < 0 ||
        (r = parameter_filter(view->request, &filter, error)) < 0 ||
        (r = run_query_unsummarized(view, &filter, &recent, error)) < 0 ||
        (r = waste_rows_tally(view->db, filter.since_us, filter.until_us, tally, error)) < 0)
        return r;
    for (size_t i = 0; i < recent.count; i++) {
        const struct run *run = recent.runs[i];
        struct waste_figures figures = waste_figures_of(run);
        if (waste_counts(run))
            waste_tally_add(tally, run->app ? run->app : "", run->uid, &figures);
    }

    AUTO_JSON json_t *users = waste_rank_users(tally, figure, limit);
    for (size_t i = 0; i < json_array_size(users); i++)
        if ((r = name_user(view->db, &recent, json_array_get(users, i), error)) < 0)
            return r;
    json_t *apps = waste_rank_apps(tally, figure, limit);
    if (wants_csv(view->request))
        json_array_extend(apps, users);
    *body = json_pack("{sosO}", "apps", apps, "users", users);
    return 0;
}

int handle_waste(struct request *request, struct error *error)
{
    return view_reply(request, answer_waste, "apps", error);
}
