#include "daemon/http/cache.h"

#include <pthread.h>

#include "lib/util/alloc.h"

#define CACHE_ENTRIES 16
#define CACHE_BYTES (2 << 20)

struct entry {
    struct caller caller;
    char *url;
    struct MHD_Response *response;
    size_t size;
};

struct cache {
    pthread_mutex_t lock;
    uint64_t age;                        /* of every entry */
    struct entry entries[CACHE_ENTRIES]; /* the oldest first */
    size_t count, bytes;
};

struct cache *cache_new(void)
{
    struct cache *cache = xcalloc(1, sizeof(*cache));
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

static void drop_oldest(struct cache *cache)
{
    struct entry *oldest = cache->entries;
    cache->bytes -= oldest->size;
    free(oldest->url);
    MHD_destroy_response(oldest->response);
    memmove(oldest, oldest + 1, --cache->count * sizeof(*oldest));
}

void cache_free(struct cache *cache)
{
    if (!cache)
        return;
    while (cache->count)
        drop_oldest(cache);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

/* Drops what is older than the key, and tells whether the key itself is current. */
static bool catch_up(struct cache *cache, const struct cache_key *key)
{
    if (key->age > cache->age) {
        while (cache->count)
            drop_oldest(cache);
        cache->age = key->age;
    }
    return key->age == cache->age;
}

static const struct entry *find(const struct cache *cache, const struct cache_key *key)
{
    for (size_t i = 0; i < cache->count; i++) {
        const struct entry *entry = &cache->entries[i];
        if (entry->caller.uid == key->caller.uid && entry->caller.admin == key->caller.admin &&
            entry->caller.reader == key->caller.reader && streq(entry->url, key->url))
            return entry;
    }
    return NULL;
}

bool cache_send(struct cache *cache, const struct cache_key *key, struct MHD_Connection *connection)
{
    pthread_mutex_lock(&cache->lock);
    const struct entry *entry = catch_up(cache, key) ? find(cache, key) : NULL;
    /* This only takes a reference; the sending comes after the handler returns. */
    bool queued = entry && MHD_queue_response(connection, MHD_HTTP_OK, entry->response) == MHD_YES;
    pthread_mutex_unlock(&cache->lock);
    return queued;
}

void cache_keep(struct cache *cache, const struct cache_key *key, struct MHD_Response *response,
                size_t size)
{
    pthread_mutex_lock(&cache->lock);
    if (catch_up(cache, key) && size <= CACHE_BYTES && !find(cache, key)) {
        while (cache->count == CACHE_ENTRIES || cache->bytes + size > CACHE_BYTES)
            drop_oldest(cache);
        cache->entries[cache->count++] =
            (struct entry){key->caller, xstrdup(key->url), TAKE(response), size};
        cache->bytes += size;
    }
    pthread_mutex_unlock(&cache->lock);
    if (response)
        MHD_destroy_response(response);
}
