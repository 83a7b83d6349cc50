#include "daemon/api/snapshot_inputs.h"

#include "lib/util/alloc.h"

void sources_release(struct sources *sources)
{
    run_list_release(&sources->recent);
}

int sources_load(struct view *view, struct sources *sources, struct error *error)
{
    sources->view = view;
    int r = parameter_filter(view->request, &sources->filter, error);
    sources->filter.app = view->request->name;
    return r < 0 ? r : overlay_unsummarized(view, &sources->filter, &sources->recent, error);
}

int sources_add(const struct sources *sources, const char *app, int64_t uid,
                struct snapshot *snapshot, struct error *error)
{
    struct run_filter filter = sources->filter;
    filter.app = app;
    filter.uid = uid;
    for (size_t i = 0; i < sources->recent.count; i++)
        if (run_filter_matches(&filter, sources->recent.runs[i]))
            snapshot_add_run(snapshot, sources->recent.runs[i]);
    return sources->view->db ? summaries_get(sources->view->db, &filter, snapshot, error) : 0;
}

int sources_next_app(const struct sources *sources, int64_t uid, char **app, struct error *error)
{
    char *next = NULL;
    int r = sources->view->db ? summaries_next_app(sources->view->db, uid, *app, &next, error) : 0;
    if (r < 0 && r != -ENOENT)
        return r;
    for (size_t i = 0; i < sources->recent.count; i++) {
        const struct run *run = sources->recent.runs[i];
        const char *name = run->app ? run->app : "";
        if ((uid == -1 || run->uid == uid) && (!*app || strcmp(name, *app) > 0) &&
            (!next || strcmp(name, next) < 0))
            replace_string(&next, name);
    }
    free(*app);
    *app = next;
    return next != NULL;
}
