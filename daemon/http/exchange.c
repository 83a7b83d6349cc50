#include "daemon/http/exchange.h"

#include <microhttpd.h>
#include <stdarg.h>

#include "lib/util/jsontext.h"
#include "lib/util/text.h"

bool exchange_has_switch(const struct exchange *exchange, const char *name)
{
    const char *value = target_parameter(&exchange->target, name);
    return value && !word_listed("false 0 no off", value);
}

void exchange_set_json(struct exchange *exchange, const json_t *body)
{
    struct reply *reply = &exchange->reply;
    buf_clear(&reply->body);
    if (exchange_has_switch(exchange, "pretty"))
        jsontext_add_indented(&reply->body, body);
    else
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
    exchange_set_json(exchange, body);
    exchange->reply.status = status;
    exchange->route = NULL;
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
        return HTTP_CONTENT_TOO_LARGE;
    case E2BIG:
    case ETIMEDOUT:
        return HTTP_UNPROCESSABLE_CONTENT;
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
