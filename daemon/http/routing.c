#include "daemon/http/routing.h"

#include <microhttpd.h>

#include "daemon/http/credential.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

/* Each check gives false once it has refused the request. */
#define REFUSE(exchange, ...) (exchange_refuse(exchange, __VA_ARGS__), false)

static bool challenge(struct exchange *exchange, const struct arrival *arrival, const char *reason)
{
    AUTO_FREE char *munge = access_is_site(arrival->access) ? credential_challenge() : NULL;
    exchange->reply.header = MHD_HTTP_HEADER_WWW_AUTHENTICATE;
    exchange->reply.header_value =
        xasprintf("%s%sBearer realm=\"coretally\"", munge ? munge : "", munge ? ", " : "");
    return REFUSE(exchange, MHD_HTTP_UNAUTHORIZED, "%s", reason);
}

static bool take_caller(struct exchange *exchange, const struct arrival *arrival,
                        const struct identification *found)
{
    if (found->refusal == MHD_HTTP_UNAUTHORIZED)
        return challenge(exchange, arrival, found->reason.text);
    if (found->refusal)
        return REFUSE(exchange, found->refusal, "%s", found->reason.text);
    exchange->request.caller = found->caller;
    exchange->peer = arrival->peer;
    return true;
}

static bool parse_url(struct exchange *exchange)
{
    struct error error;
    int result = target_parse(exchange->url, &exchange->target, &error);
    return result == 0 ||
           REFUSE(exchange, result == -ENAMETOOLONG ? MHD_HTTP_URI_TOO_LONG : MHD_HTTP_BAD_REQUEST,
                  "%s", error.text);
}

static bool find_route(struct exchange *exchange, const struct route *const *tables,
                       const char *method)
{
    const char *wanted = exchange->changing ? method : "GET";
    AUTO_BUF struct buf allowed = {0};
    for (size_t i = 0; tables[i]; i++) {
        for (const struct route *route = tables[i]; route->method; route++) {
            const char *name;
            if (!target_matches(&exchange->target, route->path, &name) ||
                (route->has_name && !route->has_name(name)))
                continue;
            if (streq(route->method, wanted)) {
                exchange->route = route;
                exchange->request.name = name;
                return true;
            }
            buf_printf(&allowed, "%s%s", allowed.length ? ", " : "",
                       streq(route->method, "GET") ? "GET, HEAD" : route->method);
        }
    }

    int length = MIN(strcspn(exchange->url, "?"), 200);
    if (!allowed.length)
        return REFUSE(exchange, MHD_HTTP_NOT_FOUND,
                      "there is no route %.*s; /v1/openapi.json lists them all", length,
                      exchange->url);
    exchange->reply.header = MHD_HTTP_HEADER_ALLOW;
    exchange->reply.header_value = buf_take(&allowed);
    return REFUSE(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "%.*s takes %s, not %.20s", length,
                  exchange->url, exchange->reply.header_value, method);
}

static bool authorize(struct exchange *exchange, const struct arrival *arrival)
{
    const struct route *route = exchange->route;
    const struct caller *caller = &exchange->request.caller;

    if (caller->node)
        return route->access == ACCESS_NODE ||
               REFUSE(exchange, MHD_HTTP_FORBIDDEN,
                      "a node may add its own runs, and nothing else");
    /* So no handler ever filters by a uid that is not known. */
    if (caller->uid < 0 && !caller->reader && route->access != ACCESS_PUBLIC)
        return challenge(exchange, arrival,
                         "cannot tell who you are: from another host, send "
                         "\"Authorization: Bearer TOKEN\"; on this one, keep the "
                         "connection open until the answer comes");
    if (exchange->changing && (arrival->peer->tcp || identify_may_block(arrival)))
        return REFUSE(exchange, MHD_HTTP_FORBIDDEN,
                      "%s works on the Unix socket alone; use curl --unix-socket%s", route->method,
                      route->access == ACCESS_NODE
                          ? ". A node needs \"role = site\" here, and MUNGE or the token in this "
                            "host's node-token-file"
                          : "");
    if ((route->access == ACCESS_ADMIN || route->access == ACCESS_NODE) && !caller->admin)
        return REFUSE(exchange, MHD_HTTP_FORBIDDEN,
                      "only admins may do this: root, the daemon's user, admin-users and "
                      "admin-group");
    if (route->access == ACCESS_READER && !caller->reader)
        return REFUSE(
            exchange, MHD_HTTP_FORBIDDEN,
            "this shows every user's work, so it is for admins and readers; see your own "
            "with coretally jobs or /v1/jobs, or ask an admin to add you to reader-users");
    return true;
}

static bool check_parameters(struct exchange *exchange)
{
    const char *known = exchange->route->parameters;
    for (size_t i = 0; i < exchange->target.n_parameters; i++) {
        const struct parameter *given = &exchange->target.parameters[i];
        if (word_listed(known, given->name) || word_listed("pretty words", given->name))
            continue;
        /* Browsers and proxies drop "." and ".." from a path, however they are encoded. */
        if (streq(given->name, "literal") && *given->value && exchange->request.name &&
            !exchange->route->has_name) {
            exchange->request.name = given->value;
            continue;
        }
        if (!streq(given->name, "format"))
            return REFUSE(exchange, MHD_HTTP_BAD_REQUEST,
                          "unknown parameter \"%.100s\"; this route takes %s%s", given->name,
                          known && *known ? "these: " : "none of its own", known ? known : "");
        bool prints = exchange->route->print;
        if (!word_listed(prints ? "json csv text" : "json csv", given->value))
            return REFUSE(exchange, MHD_HTTP_BAD_REQUEST, "unknown format \"%.100s\"; use %s",
                          given->value, prints ? "json, csv or text" : "json or csv");
    }
    return true;
}

void exchange_route(struct exchange *exchange, const struct route *const *tables,
                    const struct arrival *arrival, const struct identification *found)
{
    exchange->changing = !streq(arrival->method, "GET") && !streq(arrival->method, "HEAD");
    if (take_caller(exchange, arrival, found) && parse_url(exchange) &&
        find_route(exchange, tables, arrival->method) && authorize(exchange, arrival))
        check_parameters(exchange);
}
