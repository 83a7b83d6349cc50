/* The routes between a node and its site: what the node's sender reads, and what the site takes. */
#include <netdb.h>

#include "daemon/api/handlers.h"
#include "daemon/api/parameters.h"
#include "daemon/http/listen.h"
#include "lib/runs/figures.h"
#include "lib/runs/json_lines.h"
#include "lib/util/alloc.h"
#include "store/runs/site.h"

/* A batch is parsed whole before the writer gets it. */
#define BATCH_RUN_LIMIT 10000

int handle_sender(struct request *request, struct error *error)
{
    sqlite3 *db;
    struct db_identity identity;
    int64_t cursor = 0;
    int r = request_db(request, &db, error);
    if (r < 0 || (r = runs_get_identity(db, &identity, error)) < 0 ||
        (r = runs_last_cursor(db, &cursor, error)) < 0)
        return r;
    json_t *settings = backend_sender_settings(request->context);
    json_put(settings, "daemon_id", json_text(identity.daemon_id));
    json_put(settings, "secret", json_text(identity.secret));
    json_put(settings, "cursor", json_integer(cursor));
    return reply_json(request, settings, NULL);
}

struct delivery {
    struct node_batch batch;
    struct run_list runs;
    int64_t *versions;
    size_t n_versions, taken;
    struct import_counts counts;
    int64_t cursor;
};

static void delivery_release(struct delivery *delivery)
{
    run_list_release(&delivery->runs);
    free(delivery->versions);
}
#define AUTO_DELIVERY __attribute__((cleanup(delivery_release)))

static int read_batch(const struct request *request, struct node_batch *batch, struct error *error)
{
    const char *secret = parameter_text(request, "secret");
    *batch = (struct node_batch){parameter_text(request, "host"),
                                 parameter_text(request, "daemon_id"), secret ? secret : ""};
    if (!batch->host || !batch->daemon_id || strlen(batch->host) > RUN_NAME_LIMIT ||
        strlen(batch->daemon_id) > RUN_NAME_LIMIT || strlen(batch->secret) > RUN_NAME_LIMIT)
        return FAIL(error, EINVAL,
                    "a node gives its host, daemon_id and secret, of at most %d bytes each",
                    RUN_NAME_LIMIT);
    int r = parameter_integer(request, "after", 0, INT64_MAX, &batch->after, error);
    return r < 0 ? r : parameter_integer(request, "through", 0, INT64_MAX, &batch->through, error);
}

/* Neither MUNGE, the token nor a secret shows that a node has the name that it gives. */
static int check_address(const struct request *request, const char *host, struct error *error)
{
    AUTO(freeaddrinfo) struct addrinfo *found = NULL;
    int failure = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    for (const struct addrinfo *each = found; each; each = each->ai_next)
        if (request_is_from(request, each->ai_addr))
            return 0;
    return FAIL(error, EPERM,
                "the site has \"node-names = resolve\", and \"%.100s\" does not resolve to the "
                "address that this came from%s%s",
                host, failure ? ": " : "", failure ? gai_strerror(failure) : "");
}

static int check_own(struct run *run, const struct node_batch *batch, struct error *error)
{
    if (!run->daemon_id)
        run->daemon_id = xstrdup(batch->daemon_id);
    if (streq(run->host, batch->host) && streq(run->daemon_id, batch->daemon_id) &&
        run->merged_nodes <= 0)
        return 0;
    return FAIL(error, EINVAL,
                "a node may add only its own runs, and job \"%.100s\" is not of the host and "
                "daemon_id that it gave",
                run->id);
}

static int read_runs(const struct request *request, struct delivery *delivery, struct error *error)
{
    /* A node may be newer than its site, and know more figures. */
    struct run_lines lines = {request->body, request->body_size, .any_members = true};
    struct run *run;
    int64_t version;
    int r;
    while ((r = run_lines_next(&lines, &run, &version, error)) > 0) {
        run_list_add(&delivery->runs, run);
        *APPEND(delivery->versions, delivery->n_versions) = version;
        r = delivery->runs.count > BATCH_RUN_LIMIT
                ? FAIL(error, EFBIG, "send at most %d runs at a time", BATCH_RUN_LIMIT)
                : check_own(run, &delivery->batch, error);
        if (r < 0)
            break;
    }
    run_lines_release(&lines);
    return r;
}

static int next_run(void *context, struct run **run, int64_t *version, UNUSED struct error *error)
{
    struct delivery *delivery = context;
    if (delivery->taken == delivery->runs.count)
        return 0;
    *version = delivery->versions[delivery->taken];
    *run = TAKE(delivery->runs.runs[delivery->taken]);
    delivery->taken++;
    return 1;
}

/* The cursor moves in the same transaction as the runs, so no crash or backup can part them. */
static int store_delivery(sqlite3 *db, void *context, struct error *error)
{
    struct delivery *delivery = context;
    int64_t node;
    int r = site_note_batch(db, &delivery->batch, &node, &delivery->cursor, error);
    return r < 0 ? r : runs_import(db, next_run, delivery, node, &delivery->counts, error);
}

int import_from_node(struct request *request, struct import_counts *counts, int64_t *cursor,
                     struct error *error)
{
    AUTO_DELIVERY struct delivery delivery = {0};
    int r = read_batch(request, &delivery.batch, error);
    if (r >= 0 && backend_role(request->context).resolves_nodes)
        r = check_address(request, delivery.batch.host, error);
    if (r >= 0)
        r = read_runs(request, &delivery, error);
    if (r >= 0)
        r = writer_call(request->writer, store_delivery, &delivery, error);
    *counts = delivery.counts;
    *cursor = delivery.cursor;
    /* The node must try again, and not take these for the fault of a run. */
    return r == -ENOSPC || r == -EROFS || r == -EUCLEAN ? -EBUSY : r;
}
