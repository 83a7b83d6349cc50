#include "daemon/api/routes.h"

#include "daemon/api/handlers.h"
#include "daemon/api/listing.h"
#include "lib/model/model.h"
#include "lib/runs/json.h"
#include "lib/text/report.h"

#define WHICH_RUN "run uid host cluster"
#define WHOSE_RUNS "uid since until"
#define PAGE "limit after"
#define LIST "fields " WHOSE_RUNS " " LISTING_PARAMETERS " " PAGE

static const struct route run_routes[] = {
    {"POST", "/v1/jobs/*/start", handle_start, ACCESS_ANYONE, ""},
    {"POST", "/v1/jobs/*/end", handle_end, ACCESS_ANYONE, ""},
    {"POST", "/v1/jobs/*/tags", handle_tags, ACCESS_ANYONE, ""},
    {"POST", "/v1/tags", handle_tags, ACCESS_ANYONE, ""},
    {"GET", "/v1/jobs", handle_jobs, ACCESS_ANYONE,
     "app no_app user account partition host state outcome " LIST},
    {"GET", "/v1/jobs/*", handle_job, ACCESS_ANYONE, WHICH_RUN " from_task", .print = report_run},
    {"GET", "/v1/jobs/*/cpus", handle_cpus, ACCESS_ANYONE, WHICH_RUN},
    {"GET", "/v1/jobs/*/series", handle_series, ACCESS_ANYONE, WHICH_RUN " step"},
    {"GET", "/v1/jobs/*/threads", handle_threads, ACCESS_ANYONE, WHICH_RUN},
    {"GET", "/v1/jobs/*/profile", handle_job_profile, ACCESS_ANYONE, WHICH_RUN " export"},
    {"GET", "/v1/apps", handle_apps, ACCESS_ANYONE, LIST},
    {"GET", "/v1/apps/*", handle_app, ACCESS_ANYONE, WHOSE_RUNS, .print = report_app},
    {"GET", "/v1/apps/*/runs", handle_run_table, ACCESS_ANYONE,
     "normalized all user " WHOSE_RUNS " " PAGE},
    {"GET", "/v1/apps/*/scaling", handle_scaling, ACCESS_ANYONE, "uid"},
    {"GET", "/v1/apps/*/profile", handle_app_profile, ACCESS_ANYONE, WHOSE_RUNS " export"},
    {"GET", "/v1/profile", handle_app_profile, ACCESS_ANYONE, WHOSE_RUNS " export"},
    {"GET", "/v1/compare", handle_compare, ACCESS_ANYONE, "a b app a_run b_run uid"},
    {"GET", "/v1/apps/*/model", handle_get_model, ACCESS_READER,
     "change frequency cores slowdown from"},
    {"PUT", "/v1/apps/*/model", handle_put_model, ACCESS_ADMIN, "", MODEL_MAX_BYTES},
    {"GET", "/v1/waste", handle_waste, ACCESS_READER, "since until limit by"},
    {"GET", "/v1/report", handle_report, ACCESS_ANYONE,
     "by month quarter year previous_since limit " WHOSE_RUNS},
    {"GET", "/v1/slow-nodes", handle_slow_nodes, ACCESS_READER, "since until"},
    {"GET", "/v1/export", handle_export, ACCESS_ANYONE, "local " PAGE},
    {"POST", "/v1/import", handle_import, ACCESS_NODE, "host daemon_id secret after through",
     RUN_IMPORT_LIMIT},
    {"GET", "/v1/sender", handle_sender, ACCESS_ADMIN, ""},
    {"POST", "/v1/prune", handle_prune, ACCESS_ADMIN, "before drop dry_run after"},
    {0},
};

static uint64_t generation(const void *backend)
{
    return backend_generation(backend);
}

struct http_api routes_api(struct backend *backend, struct writer *writer)
{
    static const struct route *const tables[] = {node_routes, run_routes, page_routes, NULL};
    return (struct http_api){tables, backend, generation, writer};
}
