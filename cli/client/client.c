#include "cli/client/client.h"

#include <sys/un.h>

#include "cli/client/http_request.h"
#include "lib/util/alloc.h"

/* Longer than the daemon lets any query take. */
#define TIMEOUT_S 60L
#define PAGE_ROWS 1000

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

static int perform(const char *socket, const char *method, const char *path, const char *body,
                   struct buf *answer, struct buf *next, struct error *error)
{
    if (strlen(socket) >= sizeof((struct sockaddr_un){0}.sun_path))
        return FAIL(error, ECONNREFUSED, "the path is too long for a socket: %s", socket);
    AUTO_FREE char *url = xasprintf("http://localhost%s", path);
    struct transfer transfer;
    transfer_open(&transfer, url, TIMEOUT_S * 1000);
    curl_easy_setopt(transfer.curl, CURLOPT_UNIX_SOCKET_PATH, socket);
    struct curl_slist *headers = NULL;
    if (body) {
        headers = curl_slist_append(headers, "Content-Type: application/json");
        curl_easy_setopt(transfer.curl, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(transfer.curl, CURLOPT_CUSTOMREQUEST, method);
        curl_easy_setopt(transfer.curl, CURLOPT_POSTFIELDS, body);
    }
    CURLcode code = curl_easy_perform(transfer.curl);
    int result = transfer_result(&transfer, code, error);
    if (result == -ECONNREFUSED || result == -ETIMEDOUT)
        result = explain_silence(socket, code, error);
    move_buf(answer, &transfer.answer);
    if (next)
        move_buf(next, &transfer.next);
    transfer_close(&transfer);
    curl_slist_free_all(headers);
    return result;
}

int client_exchange(const char *socket, const char *method, const char *path, const char *body,
                    struct buf *answer, struct error *error)
{
    return perform(socket, method, path, body, answer, NULL, error);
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
