#include "cli/client/http_request.h"

#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define ANSWER_LIMIT ((size_t)1 << 30)

static size_t receive(char *data, size_t size, size_t count, void *context)
{
    struct buf *answer = context;
    if (answer->length + size * count > ANSWER_LIMIT)
        return 0;
    buf_add(answer, data, size * count);
    return size * count;
}

static void keep_header(const char *line, size_t size, const char *name, struct buf *kept)
{
    if (size > strlen(name) && strncasecmp(line, name, strlen(name)) == 0) {
        AUTO_FREE char *value = xstrndup(line + strlen(name), size - strlen(name));
        buf_clear(kept);
        buf_puts(kept, text_trim(value));
    }
}

static size_t receive_header(char *line, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    keep_header(line, size * count, "Coretally-Next:", &transfer->next);
    keep_header(line, size * count, "WWW-Authenticate:", &transfer->challenge);
    return size * count;
}

void transfer_open(struct transfer *transfer, const char *url, long timeout_ms)
{
    *transfer = (struct transfer){0};
    transfer_reopen(transfer, url, timeout_ms);
}

void transfer_reopen(struct transfer *transfer, const char *url, long timeout_ms)
{
    CURL *curl = transfer->curl ? TAKE(transfer->curl) : curl_easy_init();
    if (!curl)
        abort();
    curl_easy_reset(curl);
    transfer_close(transfer);
    *transfer = (struct transfer){.curl = curl};
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L); /* ".." may be a job's id */
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "coretally/" CORETALLY_VERSION);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->reason);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer->answer);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
}

CURLcode transfer_perform(struct transfer *transfer, const char *header, const char *method,
                          const char *body)
{
    struct curl_slist *headers = header ? curl_slist_append(NULL, header) : NULL;
    if (body) {
        headers = curl_slist_append(headers, "Content-Type: application/json");
        curl_easy_setopt(transfer->curl, CURLOPT_CUSTOMREQUEST, method);
        curl_easy_setopt(transfer->curl, CURLOPT_POSTFIELDS, body);
    }
    curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, headers);
    CURLcode code = curl_easy_perform(transfer->curl);
    curl_slist_free_all(headers);
    return code;
}

void transfer_close(struct transfer *transfer)
{
    curl_easy_cleanup(TAKE(transfer->curl));
    buf_release(&transfer->answer);
    buf_release(&transfer->next);
    buf_release(&transfer->challenge);
}

static int status_errno(long status)
{
    switch (status) {
    case 400:
        return EINVAL;
    case 401:
    case 403:
        return EPERM;
    case 404:
        return ENOENT;
    case 409:
        return EEXIST;
    case 413:
        return EFBIG;
    default:
        return EIO;
    }
}

int transfer_result(struct transfer *transfer, CURLcode code, struct error *error)
{
    if (code == CURLE_WRITE_ERROR)
        return FAIL(error, EFBIG, "the answer is over %zu MiB", ANSWER_LIMIT >> 20);
    if (code != CURLE_OK)
        return FAIL(error, code == CURLE_OPERATION_TIMEDOUT ? ETIMEDOUT : ECONNREFUSED, "%s",
                    *transfer->reason ? transfer->reason : curl_easy_strerror(code));
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    transfer->status = status;
    if (status / 100 == 2)
        return 0;
    AUTO_JSON json_t *body = json_loads(buf_text(&transfer->answer), 0, NULL);
    const char *reason = json_get_text(body, "error");
    if (reason)
        return FAIL(error, status_errno(status), "%s", reason);
    return FAIL(error, EIO, "the answer has HTTP status %ld and no reason", status);
}

int transfer_parse(const struct buf *answer, json_t **object, struct error *error)
{
    AUTO_JSON json_t *parsed = json_loadb(buf_text(answer), answer->length, 0, NULL);
    if (!json_is_object(parsed))
        return FAIL(error, EPROTO, "the answer is not a JSON object; is that coretallyd?");
    *object = TAKE(parsed);
    return 0;
}
