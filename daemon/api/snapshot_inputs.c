#include "daemon/api/snapshot_inputs.h"

#include "lib/util/alloc.h"
#include "store/runs/app_runs.h"

void snapshot_inputs_release(struct snapshot_inputs *inputs)
{
    run_list_release(&inputs->recent);
}

int snapshot_inputs_load(struct view *view, struct snapshot_inputs *inputs, struct error *error)
{
    inputs->view = view;
    int r = parameter_filter(view->request, &inputs->filter, error);
    inputs->filter.app = view->request->name;
    return r < 0 ? r : run_query_unsummarized(view, &inputs->filter, &inputs->recent, error);
}

/* Gives the filter for the stored runs. */
static struct run_filter add_recent(const struct snapshot_inputs *inputs, const char *app,
                                    struct snapshot *snapshot)
{
    struct run_filter filter = inputs->filter;
    filter.app = app;
    filter.without_claims = filter.uid == -1;
    for (size_t i = 0; i < inputs->recent.count; i++)
        if (run_filter_matches(&filter, inputs->recent.runs[i]))
            snapshot_add_run(snapshot, inputs->recent.runs[i]);
    return filter;
}

int snapshot_inputs_add(const struct snapshot_inputs *inputs, const char *app,
                        struct snapshot *snapshot, struct error *error)
{
    struct run_filter filter = add_recent(inputs, app, snapshot);
    return inputs->view->db ? summaries_get(inputs->view->db, &filter, snapshot, error) : 0;
}

int snapshot_inputs_add_brief(const struct snapshot_inputs *inputs, const char *app,
                              struct snapshot *snapshot, struct error *error)
{
    struct run_filter filter = add_recent(inputs, app, snapshot);
    return inputs->view->db ? app_runs_sum(inputs->view->db, &filter, snapshot, error) : 0;
}

static int add_lost(const struct snapshot_inputs *inputs, const char *app, struct snapshot *sums,
                    struct error *error)
{
    struct run_filter filter = inputs->filter;
    filter.app = app;
    filter.state = RUN_LOST;
    filter.without_claims = filter.uid == -1;
    AUTO_REFS struct run_refs refs = {0};
    int r = runs_find(inputs->view->db, &filter, SIZE_MAX, &refs, error);
    for (size_t i = 0; r >= 0 && i < refs.count; i++) {
        AUTO_RUN struct run *run = NULL;
        if ((r = runs_get(inputs->view->db, refs.items[i].key, 0, &run, error)) >= 0) {
            run->state = RUN_FINISHED;
            snapshot_add_run(sums, run);
        }
    }
    return r;
}

int snapshot_inputs_to_json(const struct snapshot_inputs *inputs, const char *app,
                            const struct snapshot *snapshot, json_t **json, struct error *error)
{
    AUTO_SNAPSHOT struct snapshot lost = {.without_spreads = true};
    bool all_lost = inputs->view->db && snapshot->lost > 0 && !snapshot->n_groups;
    int r = all_lost ? add_lost(inputs, app, &lost, error) : 0;
    if (r < 0)
        return r;
    const struct metrics *metrics = view_metrics(inputs->view);
    *json = snapshot_to_json(snapshot, *app ? app : NULL, metrics);
    if (lost.n_groups)
        json_object_set_new(*json, "lost_sums", snapshot_sums_to_json(&lost, metrics));
    return 0;
}

int snapshot_inputs_next_app(const struct snapshot_inputs *inputs, char **app, struct error *error)
{
    char *next = NULL;
    int64_t uid = inputs->filter.uid;
    int r = inputs->view->db ? summaries_next_app(inputs->view->db, uid, *app, &next, error) : 0;
    if (r < 0 && r != -ENOENT)
        return r;
    for (size_t i = 0; i < inputs->recent.count; i++) {
        const struct run *run = inputs->recent.runs[i];
        const char *name = run->app ? run->app : "";
        if ((!*app || strcmp(name, *app) > 0) && (!next || strcmp(name, next) < 0))
            replace_string(&next, name);
    }
    free(*app);
    *app = next;
    return next != NULL;
}
