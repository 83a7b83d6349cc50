#include "cli/client/client.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "cli/client/site.h"
#include "lib/util/alloc.h"

/* Longer than the daemon lets any query take. */
#define TIMEOUT_S 60L
#define PAGE_ROWS 1000

/* It lasts as long as the process, so that a command's requests share one connection. */
static struct site site;

static bool is_listening(const char *path)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 || errno == EAGAIN;
}

int client_choose_site(const char **socket, bool always, struct error *error)
{
    int result = site.url ? 0 : site_load(&site, error);
    if (!always && (result < 0 || site.url) && is_listening(*socket))
        return 0;
    if (result == 0 && site.url)
        *socket = site.url;
    return result == 0 && always && !site.url
               ? FAIL(error, ENOENT,
                      "--site needs the line \"site = https://HOST:" DEFAULT_PORT
                      "\" in coretally.conf")
               : result;
}

static int explain_silence(const char *socket, CURLcode code, struct error *error)
{
    if (code == CURLE_OPERATION_TIMEDOUT)
        return FAIL(error, ETIMEDOUT,
                    "coretallyd did not answer on %s within %ld s; see 'journalctl -u coretally'",
                    socket, TIMEOUT_S);
    if (code != CURLE_COULDNT_CONNECT)
        return FAIL(error, ECONNREFUSED, "lost the connection to coretallyd on %s: %s", socket,
                    curl_easy_strerror(code));
    const char *cause = access(socket, W_OK) < 0 ? strerror(errno) : "nothing is listening";
    return FAIL(error, ECONNREFUSED,
                "cannot reach coretallyd on %s: %s\nStart it ('systemctl start coretally'), or "
                "name its socket with --socket or CORETALLY_SOCKET.",
                socket, cause);
}

static void move_buf(struct buf *to, struct buf *from)
{
    buf_release(to);
    *to = *from;
    *from = (struct buf){0};
}

static void take_answer(struct transfer *transfer, struct buf *answer, struct buf *next)
{
    move_buf(answer, &transfer->answer);
    if (next)
        move_buf(next, &transfer->next);
}

static int perform(const char *socket, const char *method, const char *path, const char *body,
                   struct buf *answer, struct buf *next, struct error *error)
{
    if (site.url && streq(socket, site.url)) {
        int result = site_exchange(&site, method, path, body, error);
        take_answer(&site.transfer, answer, next);
        return result;
    }
    if (strlen(socket) >= sizeof((struct sockaddr_un){0}.sun_path))
        return FAIL(error, ECONNREFUSED, "the path is too long for a socket: %s", socket);
    AUTO_FREE char *url = xasprintf("http://localhost%s", path);
    struct transfer transfer;
    transfer_open(&transfer, url, TIMEOUT_S * 1000);
    curl_easy_setopt(transfer.curl, CURLOPT_UNIX_SOCKET_PATH, socket);
    CURLcode code = transfer_perform(&transfer, NULL, method, body);
    int result = transfer_result(&transfer, code, error);
    if (result == -ECONNREFUSED || result == -ETIMEDOUT)
        result = explain_silence(socket, code, error);
    take_answer(&transfer, answer, next);
    transfer_close(&transfer);
    return result;
}

int client_exchange(const char *socket, const char *method, const char *path, const char *body,
                    struct buf *answer, struct error *error)
{
    return perform(socket, method, path, body, answer, NULL, error);
}

int client_advance(const struct buf *lines, const char *member, int64_t *cursor,
                   struct error *error)
{
    const char *line = memrchr(lines->data, '\n', lines->length - 1);
    AUTO_JSON json_t *last = json_loads(line ? line : lines->data, 0, NULL);
    int64_t found = json_integer_value(json_object_get(last, member));
    if (found <= *cursor)
        return FAIL(error, EPROTO, "the daemon's runs have no growing %s", member);
    *cursor = found;
    return 0;
}

int client_get_csv(const char *socket, const char *path, size_t limit, const char *after,
                   struct csv_pages *pages, struct error *error)
{
    AUTO_BUF struct buf url = {0}, page = {0}, next = {0};
    url_add_escaped(&next, after ? after : "");
    int result;
    do {
        buf_clear(&url);
        buf_puts(&url, path);
        url_add_parameter(&url, "format", "csv");
        if (limit)
            buf_printf(&url, "&limit=%zu", MIN(limit - pages->rows, PAGE_ROWS));
        if (next.length)
            buf_printf(&url, "&after=%s", next.data);
        result = perform(socket, "GET", url.data, NULL, &page, &next, error);
        if (result == 0)
            result = csv_pages_add(pages, buf_text(&page), error);
    } while (result == 0 && next.length && pages->rows < limit);
    return result;
}

static int call(const char *socket, const char *method, const char *path, const char *body,
                json_t **answer, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    int result = client_exchange(socket, method, path, body, &text, error);
    return result < 0 || !answer ? result : transfer_parse(&text, answer, error);
}

int client_get(const char *socket, const char *path, json_t **answer, struct error *error)
{
    return call(socket, "GET", path, NULL, answer, error);
}

int client_get_list(const char *socket, const char *path, const char *rows, size_t limit,
                    const char *after, json_t **answer, struct error *error)
{
    AUTO_JSON json_t *all = json_array(), *page = NULL;
    do {
        AUTO_BUF struct buf url = {0};
        AUTO_FREE char *size = xasprintf("%zu", MIN(limit - json_array_size(all), PAGE_ROWS));
        buf_puts(&url, path);
        url_add_parameter(&url, "limit", size);
        url_add_parameter(&url, "after", page ? json_get_text(page, "next") : after);
        json_decref(TAKE(page));
        int result = client_get(socket, url.data, &page, error);
        if (result < 0)
            return result;
        json_array_extend(all, json_object_get(page, rows));
    } while (json_get_text(page, "next") && json_array_size(all) < limit);
    json_object_set(page, rows, all);
    *answer = TAKE(page);
    return 0;
}

int client_send(const char *socket, const char *method, const char *path, const json_t *body,
                json_t **answer, struct error *error)
{
    AUTO_FREE char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    return call(socket, method, path, text ? text : "", answer, error);
}
