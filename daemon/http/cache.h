/* Recent answers to GET, ready to send again to the same caller. For any thread. */
#pragma once

#include <microhttpd.h>

#include "daemon/caller.h"

struct cache_key {
    struct caller caller; /* its pid does not count */
    const char *url;
    uint64_t age; /* grows when what answers are made from changes; taken before making one */
};

struct cache;

struct cache *cache_new(void);
void cache_free(struct cache *cache);

/* Queues the kept answer on the connection, if there is one. */
bool cache_send(struct cache *cache, const struct cache_key *key,
                struct MHD_Connection *connection);

/* Takes the response, whose body has `size` bytes, and keeps it if there is room. */
void cache_keep(struct cache *cache, const struct cache_key *key, struct MHD_Response *response,
                size_t size);
