/* One request and its reply: what the server's own files share. Handlers use request.h. */
#pragma once

#include "daemon/http/peer.h"
#include "daemon/http/readers.h"
#include "daemon/http/route.h"
#include "daemon/http/target.h"
#include "lib/util/buf.h"
#include "lib/util/json.h"

/* libmicrohttpd renamed these two in 0.9.74, and warns of their old names since. */
enum { HTTP_CONTENT_TOO_LARGE = 413, HTTP_UNPROCESSABLE_CONTENT = 422 };

struct reply {
    unsigned status;
    const char *content_type; /* NULL until there is a reply */
    struct buf body;
    const char *header; /* the name of one more header, or NULL */
    char *header_value;
};

struct exchange {
    struct request request;
    const struct peer *peer;
    char *url;
    struct target target;
    const struct route *route; /* once the request has passed every check */
    bool changing;             /* its method is neither GET nor HEAD */
    struct readers *readers;
    struct reader *reader;
    struct reply reply;
};

/* Runs the route's handler, and leaves a reply. */
void exchange_run(struct exchange *exchange);

/* Whether a parameter that every route takes, such as "pretty", is given and not turned off. */
bool exchange_has_switch(const struct exchange *exchange, const char *name);

/* Replaces the reply's body. */
void exchange_set_json(struct exchange *exchange, const json_t *body);

/* Replaces any reply with {"error": ...}. */
void exchange_refuse(struct exchange *exchange, unsigned status, const char *format, ...)
    PRINTF(3, 4);

/* Frees what it holds and zeroes it. */
void exchange_release(struct exchange *exchange);
