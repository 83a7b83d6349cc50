#include "daemon/api/snapshot_inputs.h"

#include "lib/util/alloc.h"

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

int snapshot_inputs_add(const struct snapshot_inputs *inputs, const char *app,
                        struct snapshot *snapshot, struct error *error)
{
    struct run_filter filter = inputs->filter;
    filter.app = app;
    filter.without_claims = filter.uid == -1;
    for (size_t i = 0; i < inputs->recent.count; i++)
        if (run_filter_matches(&filter, inputs->recent.runs[i]))
            snapshot_add_run(snapshot, inputs->recent.runs[i]);
    return inputs->view->db ? summaries_get(inputs->view->db, &filter, snapshot, error) : 0;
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
