/* What routes.c puts together; docs/api.md and docs/runs.md describe each route. A request's
 * `context` is the struct backend. */
#pragma once

#include "daemon/api/backend.h"
#include "daemon/http/request.h"
#include "store/runs/import.h"

/* The routes about the node and the daemon, and the web page's files. */
extern const struct route node_routes[], page_routes[];

route_handler handle_start, handle_end, handle_tags, handle_jobs, handle_job, handle_cpus,
    handle_threads, handle_series;
route_handler handle_apps, handle_app, handle_run_table, handle_scaling, handle_waste;
route_handler handle_report, handle_slow_nodes;
route_handler handle_job_profile, handle_app_profile, handle_compare;
route_handler handle_get_model, handle_put_model;
route_handler handle_export, handle_import, handle_prune, handle_sender;

/* Stores a node's batch, and gives the cursor up to which the site now has all that node's runs. */
int import_from_node(struct request *request, struct import_counts *counts, int64_t *cursor,
                     struct error *error);

/* Whether handle_get_model() has one for this caller. `db` may be NULL. */
bool has_model(const struct request *request, sqlite3 *db);
