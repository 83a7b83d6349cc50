#include "daemon/api/handlers.h"
#include "daemon/api/view.h"
#include "lib/runs/figures.h"
#include "store/runs/node_work.h"

struct node_list {
    sqlite3 *db;
    json_t *rows;
};

static json_t *record_to_json(const struct node_record *record, const struct run *job)
{
    AUTO_BUF struct buf message = {0};
    slow_node_describe(&record->latest, &message);
    json_t *evidence = json_object();
    slow_node_add_json(&record->latest, evidence);
    return json_pack("{so si si so so so so so}", "host", json_text(record->latest.host),
                     "slow_runs", record->slow_runs, "compared_runs", record->compared_runs, "id",
                     json_text(job->id), "run", json_known(job->number), "start",
                     json_time(job->start_us), "message", json_text(message.data), "evidence",
                     evidence);
}

static int add_node(void *context, const struct node_record *record, struct error *error)
{
    const struct node_list *list = context;
    AUTO_RUN struct run *job = NULL;
    int r = runs_get(list->db, record->latest_key, 0, &job, error);
    if (r >= 0)
        json_array_append_new(list->rows, record_to_json(record, job));
    return r;
}

static int answer_slow_nodes(struct view *view, json_t **body, struct error *error)
{
    if (!view->db)
        return -ENOENT;
    AUTO_JSON json_t *rows = json_array();
    struct run_filter filter;
    int r;
    if ((r = parameter_filter(view->request, &filter, error)) < 0 ||
        (r = node_work_visit_slow(view->db, filter.since_us, filter.until_us, add_node,
                                  &(struct node_list){view->db, rows}, error)) < 0)
        return r;
    *body = json_pack("{sO}", "nodes", rows);
    if (wants_csv(view->request))
        json_put(*body, "blank", record_to_json(&(struct node_record){0}, &(struct run){0}));
    return 0;
}

int handle_slow_nodes(struct request *request, struct error *error)
{
    return view_reply(request, answer_slow_nodes, "nodes", error);
}
