/* Asking many nodes' daemons at once, over TCP. */
#pragma once

#include "cli/client/hostlist.h"
#include "lib/util/json.h"

struct cluster_options {
    char *token;        /* may be NULL for loopback alone */
    const char *cacert; /* NULL for the system's authorities */
    int timeout_ms;     /* for each node */
};

/* Told of each node once, in any order, with its answer or the error of cli/client/client.h. */
typedef void cluster_callback(void *context, size_t node, int result, json_t *answer,
                              const char *reason);

/* Reads the token from the file, or without one from CORETALLY_TOKEN. NULL if neither is given. */
int cluster_read_token(const char *file, char **token, struct error *error);

/* GETs `path` from every node. All but loopback's names are asked over TLS, so the token never
 * travels in clear; with `cacert`, those are too. */
int cluster_get(const struct hostlist *nodes, const char *path,
                const struct cluster_options *options, cluster_callback *callback, void *context,
                struct error *error);
