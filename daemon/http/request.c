#include "daemon/http/exchange.h"

#include <ctype.h>
#include <microhttpd.h>
#include <stdarg.h>

#include "daemon/http/body.h"
#include "daemon/http/csv.h"
#include "lib/util/alloc.h"
#include "lib/util/jsontext.h"

const char *request_parameter(const struct request *request, const char *name)
{
    return target_parameter(&request->exchange->target, name);
}

int request_json(const struct request *request, json_t **object, struct error *error)
{
    return body_parse(request->body, request->body_size, object, error);
}

int request_db(struct request *request, sqlite3 **db, struct error *error)
{
    struct exchange *exchange = request->exchange;
    if (!exchange->reader) {
        int result = readers_borrow(exchange->readers, &request->caller, exchange->changing,
                                    &exchange->reader, error);
        if (result < 0)
            return result;
    }
    *db = reader_db(exchange->reader);
    return 0;
}

static void set_json(struct reply *reply, const json_t *body)
{
    buf_clear(&reply->body);
    jsontext_add(&reply->body, body);
    buf_putc(&reply->body, '\n');
    reply->content_type = JSON_TYPE;
}

void exchange_refuse(struct exchange *exchange, unsigned status, const char *format, ...)
{
    char text[2 * sizeof(struct error)];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    AUTO_JSON json_t *body = json_pack("{so}", "error", json_text(text));
    set_json(&exchange->reply, body);
    exchange->reply.status = status;
    exchange->route = NULL;
}

/* A table has no place for the next page's cursor, so it goes in a header. */
static void announce_next(struct reply *reply, const json_t *next)
{
    AUTO_BUF struct buf text = {0};
    if (json_is_integer(next))
        jsontext_add(&text, next);
    for (const char *at = json_string_value(next); at && *at; at++)
        if (isalnum((unsigned char)*at) || strchr("-._~", *at))
            buf_putc(&text, *at);
        else
            buf_printf(&text, "%%%02X", (unsigned char)*at);
    if (text.length) {
        reply->header = "Coretally-Next";
        reply->header_value = buf_take(&text);
    }
}

int reply_json(struct request *request, json_t *body, const char *rows)
{
    AUTO_JSON json_t *owned = body;
    struct reply *reply = &request->exchange->reply;
    if (!streq(request_parameter(request, "format"), "csv")) {
        set_json(reply, owned);
        return 0;
    }

    AUTO_JSON json_t *table =
        rows ? json_incref(json_object_get(owned, rows)) : json_pack("[O]", owned);
    json_t *blank = json_array_size(table) ? NULL : json_object_get(owned, "blank");
    struct error error;
    if (blank) {
        table_add_heading(&reply->body, blank);
    } else if (table_add_csv(&reply->body, table, &error) < 0) {
        exchange_refuse(request->exchange, MHD_HTTP_UNPROCESSABLE_CONTENT, "%s", error.text);
        return 0;
    }
    reply->content_type = "text/csv; charset=utf-8";
    announce_next(reply, json_object_get(owned, "next"));
    return 0;
}

int reply_text(struct request *request, const char *content_type, struct buf *body)
{
    struct reply *reply = &request->exchange->reply;
    buf_release(&reply->body);
    reply->body = *body;
    *body = (struct buf){0};
    reply->content_type = content_type;
    return 0;
}

void reply_status(struct request *request, unsigned status)
{
    request->exchange->reply.status = status;
}

static unsigned status_of(int code)
{
    switch (code) {
    case EINVAL:
        return MHD_HTTP_BAD_REQUEST;
    case EPERM:
        return MHD_HTTP_FORBIDDEN;
    case ENOENT:
        return MHD_HTTP_NOT_FOUND;
    case EEXIST:
        return MHD_HTTP_CONFLICT;
    case EFBIG:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case E2BIG:
    case ETIMEDOUT:
        return MHD_HTTP_UNPROCESSABLE_CONTENT;
    case EDQUOT:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    case EBUSY:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

void exchange_run(struct exchange *exchange)
{
    struct error error = {"the request failed"};
    exchange->reply.status = MHD_HTTP_OK;
    int result = exchange->route->handler(&exchange->request, &error);
    if (result == -EUCLEAN)
        writer_verify(exchange->request.writer);
    if (exchange->reader && writer_failing(exchange->request.writer))
        reader_disconnect(exchange->reader);
    reader_return(TAKE(exchange->reader));
    if (result < 0 || !exchange->reply.content_type)
        exchange_refuse(exchange, status_of(-result), "%s", error.text);
}

void exchange_release(struct exchange *exchange)
{
    free(exchange->url);
    target_release(&exchange->target);
    buf_release(&exchange->reply.body);
    free(exchange->reply.header_value);
    *exchange = (struct exchange){0};
}
