/* The HTTP server, on the Unix socket and on TCP, with threads of its own. */
#pragma once

#include "daemon/http/options.h"
#include "daemon/http/route.h"

struct http_server;

/* Whether the options could be served, with no side effects: for --check and before a reload. */
int http_check(const struct http_options *options, struct error *error);

/* Binds the sockets, or takes those that systemd passed, and reads the token and TLS files. Starts
 * no thread, so it can come before privilege is dropped. */
int http_open(const struct http_options *options, struct http_server **server, struct error *error);

/* Starts answering. Copies `api`; what that points to must outlive the server. */
int http_start(struct http_server *server, const struct http_api *api, struct error *error);

/* Takes new access rules and token; keeps the old ones on failure. The addresses stay. */
int http_reload(struct http_server *server, const struct http_options *options,
                struct error *error);

/* Such as "http://127.0.0.1:7311", with the real port; NULL without TCP. */
const char *http_url(const struct http_server *server);

/* Waits for the requests in hand, so the event loop must still be answering them. */
void http_close(struct http_server *server);
