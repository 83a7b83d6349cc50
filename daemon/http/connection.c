#include "daemon/http/connection.h"

#include "daemon/http/routing.h"
#include "daemon/web/web.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/text.h"

#define HEADER_LIMIT 16384
#define USUAL_BODY_LIMIT 65536
#define FIRST_REQUEST_IDLE_S 10U
#define IDLE_S 75U /* longer than a scrape interval of a minute */
#define CONNECTION_BYTES ((size_t)32768)
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

/* Most clients read no answer until they have sent their whole body, so a refused one is read and
 * dropped, up to this size. */
#define DISCARD_LIMIT (32 << 20)

/* A user's answer of this size counts against their limit until it is sent, and is not cached. */
#define UNREAD_BYTES (128 << 10)

struct client {
    struct service *service;
    int fd;
    struct peer peer;
    struct peer counted_as; /* by its slot, after recount() */
    struct slot slot;
    bool refused;          /* it has an overflow slot */
    struct access *access; /* NULL until the first request */
    unsigned reloads;
    enum role role;
    bool unsure; /* of the role, until the user database has been asked */

    struct exchange exchange;
    struct arrival arrival;
    struct identification found;
    bool begun, identified, routed, yielded;
    struct cache_key key;          /* with no URL if the answer is not to be kept */
    struct MHD_Response *response; /* once it is made */
    struct buf body;
    size_t discarded, response_size;
};

static struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void end_request(struct client *client)
{
    exchange_release(&client->exchange);
    buf_release(&client->body);
    if (client->response)
        MHD_destroy_response(TAKE(client->response));
    if (client->slot.unread) {
        pthread_mutex_lock(&client->service->lock);
        client->slot.unread = 0;
        pthread_mutex_unlock(&client->service->lock);
    }
    client->begun = client->identified = client->routed = client->yielded = false;
    client->discarded = 0;
}

/* Otherwise one user's idle connections would shut out the other users of a login node, and a
 * job's would shut out its nodes' senders. Call it with the lock, which keeps their sockets open.
 */
static bool enter_or_displace(struct client *client, enum role role)
{
    struct admission *admission = &client->service->admission;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    while (!admission_enter(admission, &client->slot, &client->peer, role)) {
        const char *idle = (char *)admission_displace(admission, &client->peer, now_ns);
        if (!idle)
            return false;
        shutdown(((const struct client *)(idle - offsetof(struct client, slot)))->fd, SHUT_RDWR);
    }
    client->slot.anonymous_ns = client->peer.uid < 0 ? now_ns : 0;
    return true;
}

static struct client *admit(struct service *service, struct MHD_Connection *connection)
{
    struct client *client = xcalloc(1, sizeof(*client));
    client->service = service;
    client->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    client->peer = peer_identify(client->fd);

    pthread_mutex_lock(&service->lock);
    enum role role = access_role(service->access, &client->peer, client->fd);
    client->refused = !enter_or_displace(client, role);
    bool admitted =
        !client->refused || admission_enter_overflow(&service->admission, &client->slot);
    pthread_mutex_unlock(&service->lock);
    if (admitted)
        return client;
    /* This makes libmicrohttpd drop the connection at once. */
    shutdown(client->fd, SHUT_RDWR);
    free(client);
    return NULL;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode event)
{
    struct service *service = context;
    struct client *client = *slot;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = admit(service, connection);
    } else if (client) {
        pthread_mutex_lock(&service->lock);
        admission_leave(&client->slot);
        pthread_mutex_unlock(&service->lock);
        end_request(client);
        access_unref(client->access);
        free(client);
        *slot = NULL;
    }
}

/* Keeps the raw URL. libmicrohttpd's decoded one cannot tell %2F from a slash, and ends at %00. */
static void *on_url(UNUSED void *context, const char *url, struct MHD_Connection *connection)
{
    struct client *client = client_of(connection);
    if (client)
        replace_string(&client->exchange.url, url ? url : "");
    return client;
}

/* Where its own decoding gives a NUL, libmicrohttpd 1.0.10 refuses the request itself, in HTML. */
static size_t leave_encoded(UNUSED void *context, UNUSED struct MHD_Connection *connection,
                            char *text)
{
    return strlen(text);
}

static void on_completed(UNUSED void *context, UNUSED struct MHD_Connection *connection,
                         void **slot, UNUSED enum MHD_RequestTerminationCode reason)
{
    if (*slot)
        end_request(TAKE(*slot));
}

/* A login node has one address for all its users, and a proxy keeps many connections open. So once
 * the caller is known, the connection counts as that user's, or with the admins'. */
static void recount(struct client *client)
{
    const struct identification *found = &client->found;
    if (found->refusal || found->caller.uid < 0 || client->slot.peer == &client->counted_as ||
        (client->peer.uid >= 0 && !found->by_proxy))
        return;
    enum role role = found->by_proxy ? ROLE_ADMIN : found->caller.reader ? ROLE_READER : ROLE_USER;
    client->counted_as = (struct peer){.uid = found->caller.uid};
    struct admission *admission = &client->service->admission;
    pthread_mutex_lock(&client->service->lock);
    admission_leave(&client->slot);
    client->refused = !admission_enter(admission, &client->slot, &client->counted_as, role);
    pthread_mutex_unlock(&client->service->lock);
}

static void identify_caller(void *context)
{
    struct client *client = context;
    if (client->unsure && access_group_lists(client->access, client->peer.uid))
        client->role = ROLE_ADMIN;
    client->unsure = false;
    client->arrival.role = client->role;
    identify(&client->arrival, &client->found);
    recount(client);
    if (client->slot.anonymous_ns && (client->found.caller.node || client->found.caller.reader)) {
        pthread_mutex_lock(&client->service->lock);
        client->slot.anonymous_ns = 0;
        pthread_mutex_unlock(&client->service->lock);
    }
    client->identified = true;
}

static void refresh_role(struct client *client, struct MHD_Connection *connection)
{
    struct service *service = client->service;
    if (!client->access)
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, IDLE_S);
    else if (client->reloads == service->reloads)
        return;

    access_unref(client->access);
    pthread_mutex_lock(&service->lock);
    client->access = access_ref(service->access);
    client->reloads = service->reloads;
    pthread_mutex_unlock(&service->lock);

    client->role = access_role(client->access, &client->peer, client->fd);
    client->unsure = client->role != ROLE_ADMIN && access_has_group(client->access);
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* Of two, the first may be the browser's own, and the second the proxy's. */
static enum MHD_Result note_forwarded_user(void *slot, UNUSED enum MHD_ValueKind kind,
                                           const char *name, const char *value)
{
    const char **user = slot;
    if (strcasecmp(name, PROXY_USER_HEADER) == 0)
        *user = *user ? "" : value;
    return MHD_YES;
}

/* Tells whether the caller could be identified at once. */
static bool note_arrival(struct client *client, struct MHD_Connection *connection,
                         const char *method)
{
    if (client->refused)
        return true;
    refresh_role(client, connection);
    client->arrival = (struct arrival){
        .method = method,
        .url = client->exchange.url,
        .host = header(connection, MHD_HTTP_HEADER_HOST),
        .authorization = header(connection, MHD_HTTP_HEADER_AUTHORIZATION),
        .peer = &client->peer,
        .access = client->access,
    };
    MHD_get_connection_values(connection, MHD_HEADER_KIND, note_forwarded_user,
                              &client->arrival.forwarded_user);
    if (!client->unsure && !identify_may_block(&client->arrival))
        identify_caller(client);
    return client->identified;
}

static enum MHD_Result add_header_size(void *total, UNUSED enum MHD_ValueKind kind,
                                       UNUSED const char *name, size_t name_size,
                                       UNUSED const char *value, size_t value_size)
{
    *(size_t *)total += name_size + value_size + strlen(": \r\n");
    return MHD_YES;
}

/* In libmicrohttpd 0.9.72, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE is huge for every request. */
static size_t headers_size(struct MHD_Connection *connection)
{
    size_t total = 0;
    MHD_get_connection_values_n(connection, MHD_HEADER_KIND, add_header_size, &total);
    return total;
}

static int64_t declared_size(struct MHD_Connection *connection)
{
    const char *declared = header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH);
    int64_t size = 0;
    return !declared || text_to_int(declared, 0, INT32_MAX, &size) ? size : INT32_MAX;
}

static bool has_small_body(struct MHD_Connection *connection)
{
    return declared_size(connection) <= USUAL_BODY_LIMIT &&
           !header(connection, MHD_HTTP_HEADER_TRANSFER_ENCODING);
}

static void check_body_size(struct exchange *exchange, size_t size)
{
    if (!exchange->route)
        return;
    size_t limit = exchange->route->body_limit ? exchange->route->body_limit : USUAL_BODY_LIMIT;
    if (size > limit)
        exchange_refuse(exchange, HTTP_CONTENT_TOO_LARGE,
                        "the body is larger than this route's limit of %zu KiB", limit >> 10);
}

/* Checks the headers. Tells whether to refuse at once, before the body comes. */
static bool begin_request(struct client *client, struct MHD_Connection *connection)
{
    struct service *service = client->service;
    struct exchange *exchange = &client->exchange;
    if (client->refused) {
        exchange_refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS,
                        "too many connections; close some and try again");
        exchange->reply.header = MHD_HTTP_HEADER_CONNECTION;
        exchange->reply.header_value = xstrdup("close");
        return false;
    }
    exchange->request = (struct request){
        .context = service->api.context, .writer = service->api.writer, .exchange = exchange};
    exchange->readers = service->readers;
    const char *sent = header(connection, "Coretally-Time-Us");
    if (sent)
        text_to_int(sent, 1, INT64_MAX / 2000, &exchange->request.sent_us);
    exchange_route(exchange, service->api.tables, &client->arrival, &client->found);

    if (exchange->route && headers_size(connection) > HEADER_LIMIT)
        exchange_refuse(exchange, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE,
                        "the headers are larger than %d KiB", HEADER_LIMIT >> 10);

    int64_t size = declared_size(connection);
    check_body_size(exchange, size);
    return !exchange->route && (size > DISCARD_LIMIT || header(connection, MHD_HTTP_HEADER_EXPECT));
}

static bool take_body(struct client *client, const char *data, size_t size)
{
    check_body_size(&client->exchange, client->body.length + size);
    if (client->exchange.route || !client->routed)
        buf_add(&client->body, data, size);
    else
        client->discarded += size;
    return client->discarded <= DISCARD_LIMIT;
}

static struct MHD_Response *make_response(struct reply *reply)
{
    size_t size = reply->body.length;
    char *body = xrealloc(buf_take(&reply->body), size + 1, 1);
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback(size, body, free);
    if (!response)
        abort();
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply->content_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Cross-Origin-Resource-Policy", "same-origin");
    if (text_after(reply->content_type, "text/html") || text_after(reply->content_type, "image/")) {
        MHD_add_response_header(response, "Content-Security-Policy", WEB_POLICY);
        MHD_add_response_header(response, "Referrer-Policy", "no-referrer");
    }
    if (reply->header)
        MHD_add_response_header(response, reply->header, reply->header_value);
    return response;
}

/* Without this limit, a user could fill the daemon's memory by asking on many connections and
 * reading none. */
static void limit_unread(struct client *client)
{
    struct exchange *exchange = &client->exchange;
    pthread_mutex_lock(&client->service->lock);
    bool held = admission_hold(&client->service->admission, &client->slot,
                               exchange->request.caller.uid, exchange->reply.body.length);
    pthread_mutex_unlock(&client->service->lock);
    if (!held)
        exchange_refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS,
                        "large answers are waiting on your other connections; read those first");
}

static void make_answer(void *context)
{
    struct client *client = context;
    struct exchange *exchange = &client->exchange;
    if (exchange->route) {
        exchange->request.body = buf_text(&client->body);
        exchange->request.body_size = client->body.length;
        exchange_run(exchange);
        if (exchange->changing)
            client->service->changes++;
    }

    if (client->key.url && !client->key.caller.reader &&
        exchange->reply.body.length >= UNREAD_BYTES) {
        client->key.url = NULL;
        limit_unread(client);
    }
    client->response_size = exchange->reply.body.length;
    client->response = make_response(&exchange->reply);
}

static enum MHD_Result send_answer(struct client *client, struct MHD_Connection *connection)
{
    unsigned status = client->exchange.reply.status;
    enum MHD_Result queued = MHD_queue_response(connection, status, client->response);
    if (client->key.url && status == MHD_HTTP_OK)
        cache_keep(client->service->cache, &client->key, TAKE(client->response),
                   client->response_size);
    return queued;
}

static enum MHD_Result start_request_thread(struct client *client,
                                            struct MHD_Connection *connection,
                                            void (*work)(void *client))
{
    return request_threads_run(client->service->request_threads, connection, work, client) ? MHD_YES
                                                                                           : MHD_NO;
}

/* Runs `work` on a thread once the whole request has arrived. The callback must first return once
 * without an answer, which makes libmicrohttpd stop reading. If suspended earlier, it would drop a
 * client that has shut down its sending side. */
static enum MHD_Result continue_on_thread(struct client *client, struct MHD_Connection *connection,
                                          void (*work)(void *client))
{
    if (client->yielded)
        return start_request_thread(client, connection, work);
    client->yielded = true;
    return MHD_YES;
}

static enum MHD_Result answer(struct client *client, struct MHD_Connection *connection)
{
    struct service *service = client->service;
    struct exchange *exchange = &client->exchange;
    client->key = (struct cache_key){
        .caller = exchange->request.caller,
        .url = exchange->route && !exchange->changing ? exchange->url : NULL,
        .age = service->api.generation(service->api.context) +
               writer_committed(service->api.writer) + service->changes,
    };
    if (client->key.url && cache_send(service->cache, &client->key, connection))
        return MHD_YES;
    if (exchange->route)
        return continue_on_thread(client, connection, make_answer);
    make_answer(client);
    return send_answer(client, connection);
}

/* Called after the headers, with each piece of the body, at its end, and again until it has
 * answered. */
static enum MHD_Result on_request(UNUSED void *context, struct MHD_Connection *connection,
                                  UNUSED const char *path, const char *method,
                                  UNUSED const char *version, const char *data, size_t *size,
                                  void **slot)
{
    struct client *client = *slot;
    if (!client)
        return MHD_NO;
    if (client->response)
        return send_answer(client, connection);
    if (*size) {
        bool wanted = take_body(client, data, *size);
        *size = 0;
        return wanted ? MHD_YES : MHD_NO;
    }
    if (!client->begun) {
        client->begun = true;
        client->identified = note_arrival(client, connection, method);
        /* The caller's role decides whether a large body is allowed, so it must be known first. */
        if (!client->identified)
            return has_small_body(connection)
                       ? MHD_YES
                       : start_request_thread(client, connection, identify_caller);
    }
    if (!client->identified)
        return continue_on_thread(client, connection, identify_caller);
    if (client->routed)
        return answer(client, connection);
    client->routed = true;
    return begin_request(client, connection) ? answer(client, connection) : MHD_YES;
}

struct MHD_Daemon *connections_serve(struct service *service, int fd, const struct tls_files *tls)
{
    struct MHD_OptionItem tls_options[] = {
        {tls->key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, tls->key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, tls->certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END},
    };
    unsigned flags = tls->key ? MHD_USE_TLS : 0;
    if (fd < 0)
        return MHD_start_daemon(flags | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, on_request, NULL,
                                MHD_OPTION_ARRAY, tls_options, MHD_OPTION_END);

    /* With epoll, libmicrohttpd misses an end of input that comes with the last bytes. */
    flags |= MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME;
    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, on_request, NULL,
                            MHD_OPTION_LISTEN_SOCKET, fd,
                            MHD_OPTION_NOTIFY_CONNECTION, on_connection, service,
                            MHD_OPTION_URI_LOG_CALLBACK, on_url, NULL,
                            MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, NULL,
                            MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
                            MHD_OPTION_CONNECTION_LIMIT, 2U * ADMISSION_TOTAL,
                            MHD_OPTION_CONNECTION_TIMEOUT, FIRST_REQUEST_IDLE_S,
                            MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
                            MHD_OPTION_ARRAY, tls_options,
                            MHD_OPTION_END);
    /* clang-format on */
}
