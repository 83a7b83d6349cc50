#include "daemon/http/server.h"

#include "collectors/file.h"
#include "daemon/http/connection.h"
#include "daemon/http/listen.h"
#include "lib/util/alloc.h"

#define LISTENER_LIMIT 8
#define PEM_LIMIT (1 << 20)

static const struct reader_limits query_limits = {
    .wait_ns = 10 * NS_PER_S,
    .user_ns = 5 * NS_PER_S,
    .reader_ns = 60 * NS_PER_S,
};

struct listener {
    int fd; /* -1 once it is the daemon's */
    bool tcp;
    struct MHD_Daemon *daemon;
};

struct http_server {
    struct service service;
    struct tls_files tls;
    struct listener listeners[LISTENER_LIMIT];
    size_t n_listeners;
    char *url;
    char *remote;      /* an address beyond loopback on which it listens, or NULL */
    char *socket_file; /* if it is ours to remove */
};

DEFINE_AUTO(struct http_server *, http_close)

static int load_pem(const char *key, const char *path, char **text, struct error *error)
{
    if (!path || !*path)
        return 0;
    AUTO_BUF struct buf contents = {0};
    int result = file_load(AT_FDCWD, path, PEM_LIMIT, &contents, error);
    if (result < 0)
        return FAIL(error, -result, "%s: %s", key, error->text);
    *text = buf_take(&contents);
    return 0;
}

static int load_tls(const struct http_options *options, struct tls_files *tls, struct error *error)
{
    int result = load_pem("tls-certificate", options->tls_certificate, &tls->certificate, error);
    if (result == 0)
        result = load_pem("tls-key", options->tls_key, &tls->key, error);
    if (result < 0 || (!tls->certificate && !tls->key))
        return result;
    if (!tls->certificate || !tls->key)
        return FAIL(error, EINVAL, "tls-certificate and tls-key must be set together");

    struct MHD_Daemon *trial = connections_serve(NULL, -1, tls);
    if (!trial)
        return FAIL(error, EINVAL,
                    "tls-certificate %s and tls-key %s must be a PEM certificate and its own key, "
                    "without a passphrase",
                    options->tls_certificate, options->tls_key);
    MHD_stop_daemon(trial);
    return 0;
}

static int check_exposure(const struct http_server *server, const struct access *access,
                          struct error *error)
{
    return server->remote ? access_check_remote(access, server->remote, server->tls.key, error) : 0;
}

static int note_address(struct http_server *server, const struct sockaddr *address,
                        struct error *error)
{
    if (!server->remote && !listen_is_loopback(address))
        server->remote = listen_describe(address);
    return check_exposure(server, server->service.access, error);
}

/* A server with its rules and files, and no sockets. */
static int prepare(const struct http_options *options, struct http_server **prepared,
                   struct error *error)
{
    struct http_server *server = *prepared = xcalloc(1, sizeof(*server));
    pthread_mutex_init(&server->service.lock, NULL);
    int result = access_load(options, &server->service.access, error);
    return result < 0 ? result : load_tls(options, &server->tls, error);
}

int http_check(const struct http_options *options, struct error *error)
{
    AUTO(http_close) struct http_server *server = NULL;
    AUTO(freeaddrinfo) struct addrinfo *address = NULL;
    int result = prepare(options, &server, error);
    if (result == 0)
        result = listen_resolve(options->listen, &address, error);
    if (result == 0 && address)
        result = note_address(server, address->ai_addr, error);
    return result < 0 ? result : listen_check_path(options->socket, error);
}

/* Takes the descriptor, or passes on the failure to get one. */
static int add_listener(struct http_server *server, int fd, struct error *error)
{
    if (fd < 0)
        return fd;
    struct listener *listener = &server->listeners[server->n_listeners++];
    listener->fd = fd;
    struct sockaddr_storage address = {0};
    if (getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) < 0)
        return FAIL(error, errno, "cannot read a socket's address: %s", strerror(errno));
    listener->tcp = address.ss_family != AF_UNIX;
    if (!listener->tcp)
        return 0;
    if (!server->url) {
        AUTO_FREE char *text = listen_describe((struct sockaddr *)&address);
        server->url = xasprintf("%s://%s", server->tls.key ? "https" : "http", text);
    }
    return note_address(server, (struct sockaddr *)&address, error);
}

static bool listens_on(const struct http_server *server, bool tcp)
{
    for (size_t i = 0; i < server->n_listeners; i++)
        if (server->listeners[i].tcp == tcp)
            return true;
    return false;
}

static int open_tcp(struct http_server *server, const char *text, struct error *error)
{
    AUTO(freeaddrinfo) struct addrinfo *address = NULL;
    int result = listen_resolve(text, &address, error);
    if (result < 0 || !address)
        return result;
    result = note_address(server, address->ai_addr, error);
    return result < 0 ? result : add_listener(server, listen_tcp(address, text, error), error);
}

static int open_listeners(struct http_server *server, const struct http_options *options,
                          struct error *error)
{
    int inherited[LISTENER_LIMIT - 1];
    int count = listen_inherited(inherited, ARRAY_LEN(inherited), error);
    int result = MIN(count, 0);
    for (int i = 0; i < count && result == 0; i++)
        result = add_listener(server, inherited[i], error);
    if (result == 0 && !listens_on(server, false)) {
        result = add_listener(server, listen_unix(options->socket, error), error);
        if (result == 0)
            server->socket_file = xstrdup(options->socket);
    }
    if (result == 0 && !listens_on(server, true))
        result = open_tcp(server, options->listen, error);
    return result;
}

int http_open(const struct http_options *options, struct http_server **opened, struct error *error)
{
    AUTO(http_close) struct http_server *server = NULL;
    int result = prepare(options, &server, error);
    if (result == 0)
        result = open_listeners(server, options, error);
    if (result < 0)
        return result;
    server->service.cache = cache_new();
    server->service.request_threads = request_threads_new();
    *opened = TAKE(server);
    return 0;
}

int http_start(struct http_server *server, const struct http_api *api, struct error *error)
{
    server->service.api = *api;
    server->service.readers = readers_new(writer_readers(api->writer), &query_limits);
    for (size_t i = 0; i < server->n_listeners; i++) {
        struct listener *listener = &server->listeners[i];
        listener->daemon = connections_serve(&server->service, take_fd(&listener->fd),
                                             listener->tcp ? &server->tls : &(struct tls_files){0});
        if (!listener->daemon)
            return FAIL(error, errno, "cannot start the HTTP server: %s", strerror(errno));
    }
    return 0;
}

int http_reload(struct http_server *server, const struct http_options *options, struct error *error)
{
    AUTO(access_unref) struct access *access = NULL;
    int result = access_load(options, &access, error);
    if (result == 0)
        result = check_exposure(server, access, error);
    if (result < 0)
        return result;

    struct service *service = &server->service;
    pthread_mutex_lock(&service->lock);
    access_unref(service->access);
    service->access = TAKE(access);
    service->reloads++;
    pthread_mutex_unlock(&service->lock);
    return 0;
}

const char *http_url(const struct http_server *server)
{
    return server->url;
}

void http_close(struct http_server *server)
{
    if (!server)
        return;
    /* While it is still listening, no other daemon can have taken the path. */
    if (server->socket_file)
        unlink(server->socket_file);
    if (server->service.readers) {
        readers_stop(server->service.readers);
        request_threads_stop(server->service.request_threads);
    }
    for (size_t i = 0; i < server->n_listeners; i++) {
        if (server->listeners[i].daemon)
            MHD_stop_daemon(server->listeners[i].daemon);
        close_fd(&server->listeners[i].fd);
    }
    request_threads_free(server->service.request_threads);
    cache_free(server->service.cache);
    readers_free(server->service.readers);
    access_unref(server->service.access);
    pthread_mutex_destroy(&server->service.lock);
    free(server->tls.certificate);
    free(server->tls.key);
    free(server->url);
    free(server->remote);
    free(server->socket_file);
    free(server);
}
