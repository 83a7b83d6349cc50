#include "daemon/http/request.h"

#include <ctype.h>
#include <locale.h>
#include <microhttpd.h>

#include "daemon/http/body.h"
#include "daemon/http/csv.h"
#include "daemon/http/exchange.h"
#include "lib/text/report.h"
#include "lib/text/words.h"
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

bool request_is_from(const struct request *request, const struct sockaddr *address)
{
    const struct peer *peer = request->exchange->peer;
    struct in6_addr wanted = peer_address_of(address);
    return peer->tcp && IN6_ARE_ADDR_EQUAL(&peer->address, &wanted);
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

static void add_report(struct buf *body, const struct route *route, json_t *answer)
{
    /* Columns line up as in the client only if the width of each character is known. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), before = uselocale(utf8);
    AUTO_FREE char *text = report_to_text(route->print, answer);
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    buf_puts(body, text);
}

int reply_json(struct request *request, json_t *body, const char *rows)
{
    AUTO_JSON json_t *owned = body;
    struct reply *reply = &request->exchange->reply;
    const struct route *route = request->exchange->route;
    if (route->print && streq(request_parameter(request, "format"), "text")) {
        add_report(&reply->body, route, owned);
        reply->content_type = "text/plain; charset=utf-8";
        return 0;
    }
    if (!streq(request_parameter(request, "format"), "csv")) {
        if (exchange_has_switch(request->exchange, "words"))
            words_add(owned);
        exchange_set_json(request->exchange, owned);
        return 0;
    }

    AUTO_JSON json_t *table =
        rows ? json_incref(json_object_get(owned, rows)) : json_pack("[O]", owned);
    json_t *blank = json_array_size(table) ? NULL : json_object_get(owned, "blank");
    struct error error;
    if (blank) {
        table_add_heading(&reply->body, blank);
    } else if (table_add_csv(&reply->body, table, &error) < 0) {
        exchange_refuse(request->exchange, HTTP_UNPROCESSABLE_CONTENT, "%s", error.text);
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
