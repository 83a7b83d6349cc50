/* Connections, from libmicrohttpd's callbacks to an exchange and back. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/http/admission.h"
#include "daemon/http/cache.h"
#include "daemon/http/readers.h"
#include "daemon/http/request_threads.h"
#include "daemon/http/route.h"

/* What all connections share. */
struct service {
    struct http_api api;
    struct readers *readers;
    struct cache *cache;
    struct request_threads *request_threads;
    atomic_uint_fast64_t changes; /* requests that may have changed something */
    atomic_uint reloads;

    pthread_mutex_t lock; /* of the two below */
    struct access *access;
    struct admission admission;
};

/* PEM texts; both NULL for plain HTTP. */
struct tls_files {
    char *certificate, *key;
};

/* Takes the listening socket and answers on it, on a thread of its own that never waits. With `fd`
 * -1 it starts none, which tells whether the TLS files will do. NULL on failure. */
struct MHD_Daemon *connections_serve(struct service *service, int fd, const struct tls_files *tls);
