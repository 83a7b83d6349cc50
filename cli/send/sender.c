#include "cli/send/sender.h"

#include <inttypes.h>

#include "cli/client/client.h"
#include "cli/client/cluster.h"
#include "cli/commands/args.h"
#include "lib/runs/json.h"
#include "lib/util/alloc.h"

#define PAGE_RUNS 1000
/* After so many, the fault is taken to lie in a run and not in the site. */
#define SERVER_FAULT_LIMIT 5

void sender_release(struct sender *sender)
{
    json_decref(TAKE(sender->settings));
    site_release(&sender->site);
}

/* Gives the highest cursor that the node has. */
static int load_settings(struct sender *sender, int64_t *highest, struct error *error)
{
    AUTO_JSON json_t *settings = NULL;
    struct site *site = &sender->site;
    int result = client_get(sender->socket, "/v1/sender", &settings, error);
    if (result < 0)
        return result;
    *highest = json_integer_value(json_object_get(settings, "cursor"));
    json_object_del(settings, "cursor");
    if (!json_equal(settings, sender->settings)) {
        sender_release(sender);
        sender->settings = json_incref(settings);
        sender->greeted = false;
        *site = (struct site){xstrdup(json_get_text(settings, "site")),
                              xstrdup(json_get_text(settings, "site_certificate")), NULL,
                              xstrdup(json_get_text(settings, "munge_socket")), .as_node = true};
    }
    if (!site->url)
        return FAIL(error, ENOTCONN,
                    "this node has no site; set \"site = https://HOST:" DEFAULT_PORT
                    "\" in coretally.conf and reload coretallyd");
    const char *token_file = json_get_text(settings, "node_token_file");
    free(TAKE(site->token));
    return token_file ? cluster_read_token(token_file, &site->token, error) : 0;
}

/* Gives the site's cursor, if `cursor` is not NULL. */
static int post(struct sender *sender, const char *lines, int64_t after, int64_t through,
                int64_t *cursor, struct error *error)
{
    AUTO_BUF struct buf path = {0};
    buf_printf(&path, "/v1/import?after=%" PRId64 "&through=%" PRId64, after, through);
    url_add_parameter(&path, "host", json_get_text(sender->settings, "host"));
    url_add_parameter(&path, "daemon_id", json_get_text(sender->settings, "daemon_id"));
    url_add_parameter(&path, "secret", json_get_text(sender->settings, "secret"));
    AUTO_JSON json_t *answer = NULL;
    int result = site_exchange(&sender->site, "POST", path.data, lines, error);
    if (result < 0 || (result = transfer_parse(&sender->site.transfer.answer, &answer, error)) < 0)
        return result;
    const json_t *given = json_object_get(answer, "cursor");
    if (!json_is_integer(given) || json_integer_value(given) < 0 ||
        (through > after && json_integer_value(given) == after))
        return FAIL(error, EPROTO, "the answer of %s lacks this node's cursor", sender->site.url);
    sender->sent += (size_t)json_integer_value(json_object_get(answer, "runs"));
    if (cursor)
        *cursor = json_integer_value(given);
    return 0;
}

static bool blames_a_run(const struct sender *sender)
{
    long status = sender->site.transfer.status;
    return status == 400 || status == 413 || status == 422 ||
           (status == 500 && sender->server_faults >= SERVER_FAULT_LIMIT);
}

/* Sends the lines in halves, down to the single runs that are refused. */
static int sift(struct sender *sender, const char *text, size_t size, struct error *error)
{
    AUTO_FREE char *lines = xstrndup(text, size);
    int result = post(sender, lines, 0, 0, NULL, error);
    if (result == 0 || !blames_a_run(sender))
        return result;
    const char *cut = memrchr(text, '\n', size / 2);
    cut = cut ? cut : memchr(text, '\n', size - 1);
    if (!cut) {
        AUTO_JSON json_t *run = json_loads(lines, 0, NULL);
        const char *id = json_get_text(run, "id");
        complain("the site refuses a run of job %s, which is passed over: %s", id ? id : "?",
                 error->text);
        sender->refused++;
        return 0;
    }
    size_t first = (size_t)(cut + 1 - text);
    result = sift(sender, text, first, error);
    return result < 0 ? result : sift(sender, cut + 1, size - first, error);
}

static int deliver(struct sender *sender, const struct buf *lines, int64_t through, int64_t *cursor,
                   struct error *error)
{
    int result = post(sender, buf_text(lines), sender->cursor, through, cursor, error);
    sender->server_faults = sender->site.transfer.status == 500 ? sender->server_faults + 1 : 0;
    if (result == 0 || !lines->length || !blames_a_run(sender))
        return result;
    /* If the site refuses even an empty batch, no run is to blame. */
    if ((result = post(sender, "", 0, 0, NULL, error)) == 0 &&
        (result = sift(sender, lines->data, lines->length, error)) == 0)
        result = post(sender, "", sender->cursor, through, cursor, error);
    sender->server_faults = 0;
    return result;
}

/* Appends the next page of ended or of running runs, and moves *after to its last. 1 if more may
 * follow. */
static int fetch(const struct sender *sender, bool running, int64_t *after, struct buf *lines,
                 struct error *error)
{
    AUTO_BUF struct buf page = {0};
    AUTO_FREE char *path = xasprintf("/v1/export?local=%s&after=%" PRId64 "&limit=%d",
                                     running ? "running" : "ended", *after, PAGE_RUNS);
    int result = client_exchange(sender->socket, "GET", path, NULL, &page, error);
    if (result < 0 || !page.length ||
        (result = client_advance(&page, running ? "serial" : "cursor", after, error)) < 0)
        return result;
    buf_add(lines, page.data, page.length);
    size_t count = 0;
    for (const char *at = page.data; (at = strchr(at, '\n')); at++)
        count++;
    return count == PAGE_RUNS || page.length >= RUN_EXPORT_PAGE_BYTES;
}

/* What has ended and what is running go in one request where they fit, as each costs the site a TLS
 * handshake. */
static int send_all(struct sender *sender, enum round_kind kind, struct error *error)
{
    int64_t serial = kind == ROUND_NEWS ? sender->newest_serial : 0;
    for (int more = 1; more; kind = ROUND_NEWS) {
        AUTO_BUF struct buf lines = {0};
        int64_t through = sender->cursor, cursor = through;
        if ((more = fetch(sender, false, &through, &lines, error)) == 0)
            more = fetch(sender, true, &serial, &lines, error);
        int result = more >= 0 && (lines.length || kind == ROUND_CHECK_IN)
                         ? deliver(sender, &lines, through, &cursor, error)
                         : more;
        if (result < 0)
            return result;
        /* The site has lost runs, and so the running ones too. */
        if (cursor < through) {
            more = 1;
            serial = 0;
        }
        sender->cursor = MIN(cursor, through);
    }
    sender->newest_serial = serial;
    sender->any_running = serial > 0;
    return 0;
}

int sender_round(struct sender *sender, enum round_kind kind, struct error *error)
{
    int64_t highest = 0;
    int result = load_settings(sender, &highest, error);
    if (result == 0 && !sender->greeted) {
        result = post(sender, "", 0, 0, &sender->cursor, error);
        sender->greeted = result == 0;
        kind = ROUND_RUNNING;
    }
    /* A node that is behind the site has lost its database, or the last of it. Its next runs may
     * get cursors that the site has passed. */
    if (result == 0 && (sender->again || sender->cursor > highest))
        sender->cursor = 0;
    return result < 0 ? result : send_all(sender, kind, error);
}
