/* The listening sockets: ours, or those that systemd passed. All are non-blocking. */
#pragma once

#include <netdb.h>

#include "lib/util/error.h"

DEFINE_AUTO(struct addrinfo *, freeaddrinfo)

/* HOST:PORT, [IPV6]:PORT or :PORT (every IPv4 address). *address is NULL for "none". */
int listen_resolve(const char *text, struct addrinfo **address, struct error *error);

bool listen_is_loopback(const struct sockaddr *address);

/* Returns the descriptor. */
int listen_tcp(const struct addrinfo *address, const char *text, struct error *error);

/* Whether a socket could have that path: it is short enough, and no other kind of file has it. */
int listen_check_path(const char *path, struct error *error);

/* Returns the descriptor of a socket that every user may reach. Replaces a socket file on which
 * nobody listens, and nothing else. */
int listen_unix(const char *path, struct error *error);

/* Takes systemd's sockets, at most `limit`, and returns their number. */
int listen_inherited(int *fds, size_t limit, struct error *error);

/* Such as "127.0.0.1:7311" or "[::1]:7311"; the caller frees it. */
char *listen_describe(const struct sockaddr *address);
