#include "store/prune.h"

#include "daemon/api/handlers.h"
#include "daemon/api/parameters.h"
#include "lib/runs/figures.h"
#include "lib/util/clock.h"

/* The answer then says where to go on from, so that no client times out and no stop waits. */
#define REQUEST_NS (2 * NS_PER_S)

static int read_parameters(const struct request *request, struct prune *prune, struct error *error)
{
    const char *drop = parameter_text(request, "drop"), *before = parameter_text(request, "before");
    if (drop && !streq(drop, "detail") && !streq(drop, "runs"))
        return FAIL(error, EINVAL, "drop must be detail or runs, not \"%.80s\"", drop);
    prune->whole_runs = streq(drop, "runs");
    if (before && strcasecmp(before + strspn(before, "0123456789. "), "m") == 0)
        return FAIL(error, EINVAL, "before: %.80s could be months or minutes; write 90d or 3min",
                    before);
    if (parameter_time(request, "before", &prune->before_us, error) < 0 ||
        parameter_flag(request, "dry_run", &prune->dry_run, error) < 0 ||
        parameter_cursor(request, &prune->after, error) < 0)
        return -EINVAL;
    return 0;
}

static struct disk_space disk_space(struct writer *writer)
{
    struct writer_status status;
    writer_status(writer, &status);
    return status.space;
}

int handle_prune(struct request *request, struct error *error)
{
    struct prune prune = {.now_us = backend_now_us(request->context)};
    int r = read_parameters(request, &prune, error);
    if (r < 0)
        return r;
    AUTO_JSON json_t *body = json_object();
    json_put(body, "before", json_time(MAX(prune.before_us, 0)));
    json_put(body, "drop", json_string(prune.whole_runs ? "runs" : "detail"));
    json_put(body, "dry_run", json_boolean(prune.dry_run));
    json_put(body, "database_bytes_before",
             json_integer(disk_space(request->writer).database_bytes));

    if (!prune.dry_run)
        writer_note_pruning(request->writer, MIN(prune.before_us, prune.now_us));
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + REQUEST_NS;
    do {
        prune.free_bytes = disk_space(request->writer).free_bytes;
        r = writer_call_freeing(request->writer, prune_step, &prune, error);
    } while (r > 0 && clock_ns(CLOCK_MONOTONIC) < deadline_ns);
    if (r < 0)
        return FAIL(error, -r, "%s; pruning stopped part of the way, and can be run again",
                    error->text);

    json_put(body, "database_bytes", json_integer(disk_space(request->writer).database_bytes));
    json_put(body, "runs", json_integer(prune.runs));
    json_put(body, "detail_bytes", json_integer(prune.detail_bytes));
    json_put(body, "running", json_integer(prune.running));
    struct run last = {.start_us = prune.after.start_us, .key = prune.after.key};
    json_put(body, "next", r ? page_cursor(&last) : json_null());
    return reply_json(request, TAKE(body), NULL);
}
