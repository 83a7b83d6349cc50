/* What a route's handler sees. Handlers run on threads of their own, and may block. */
#pragma once

#include "daemon/http/route.h"
#include "lib/util/buf.h"
#include "lib/util/json.h"

/* The decoded query parameter, or NULL. */
const char *request_parameter(const struct request *request, const char *name);

/* The body as a JSON object, a new reference; NULL where the body is empty. */
int request_json(const struct request *request, json_t **object, struct error *error);

struct sockaddr;

/* Whether it came over TCP from that address, on any port. */
bool request_is_from(const struct request *request, const struct sockaddr *address);

/* A read-only connection, the request's until it ends, in one transaction and with a time limit. */
int request_db(struct request *request, sqlite3 **db, struct error *error);

/* Takes `body`. With ?format=csv, answers with a table instead: that of the array body[rows], or
 * of `body` as one row where `rows` is NULL; nested members become columns such as
 * "counters.cycles". A table without rows gets the columns of the object body["blank"], if any.
 * With ?format=text, answers with the route's report. Returns 0. */
int reply_json(struct request *request, json_t *body, const char *rows);

/* Takes the buffer's contents. Returns 0. */
int reply_text(struct request *request, const char *content_type, struct buf *body);

/* A status other than 200 for the reply. */
void reply_status(struct request *request, unsigned status);
