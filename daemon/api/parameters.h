/* Query parameters. An empty one counts as absent, and leaves the result alone. A bad one is
 * -EINVAL, with its name. */
#pragma once

#include "daemon/api/backend.h"
#include "daemon/http/request.h"
#include "store/runs/find.h"

/* The uid of no run, for a caller who may see none. */
#define UID_NOBODY INT64_MAX

const char *parameter_text(const struct request *request, const char *name);
int parameter_integer(const struct request *request, const char *name, int64_t least, int64_t most,
                      int64_t *value, struct error *error);
int parameter_flag(const struct request *request, const char *name, bool *value,
                   struct error *error);
int parameter_time(const struct request *request, const char *name, int64_t *time_us,
                   struct error *error);

/* `after`, as page_cursor() wrote it; 1 if it was given. */
int parameter_cursor(const struct request *request, struct run_ref *after, struct error *error);

/* A `limit` above `most` is taken as `most`: the answer's cursor leads to the rest. */
int parameter_limit(const struct request *request, size_t most, size_t *limit, struct error *error);

/* The uid whose runs the caller may see; -1 for everyone's. */
int64_t visible_uid(const struct caller *caller);

/* From app, user, uid, state, since and until, narrowed to what the caller may see. */
int parameter_filter(const struct request *request, struct run_filter *filter, struct error *error);

/* The same, with no_app, account, partition, host and outcome. */
int parameter_job_filter(const struct request *request, struct run_filter *filter,
                         struct error *error);

/* One page of a listing of runs. */
struct page {
    struct run_filter filter;
    struct run_ref after;
    size_t limit;
    bool skim_failed; /* a run that failed may come with only its place and its outcome */
};

/* The filter, `after` and `limit`. */
int parameter_page(const struct request *request, size_t usual, size_t most, struct page *page,
                   struct error *error);

/* The `after` of the page that follows that run. */
json_t *page_cursor(const struct run *last);

static inline bool wants_csv(const struct request *request)
{
    return streq(request_parameter(request, "format"), "csv");
}
