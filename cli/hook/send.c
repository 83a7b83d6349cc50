/* One HTTP/1.0 exchange, written out here because loading libcurl takes longer than the hook may.
 */
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "cli/client/url.h"
#include "cli/hook/event.h"
#include "lib/util/clock.h"
#include "lib/util/text.h"

#define ANSWER_LIMIT (16 << 20)
#define READ_SIZE 8192

static int64_t monotonic_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;
}

static int await(int fd, short events, int64_t deadline_ms)
{
    int64_t left_ms = deadline_ms - monotonic_ms();
    int ready = left_ms > 0 ? poll(&(struct pollfd){fd, events}, 1, (int)left_ms) : 0;
    return ready > 0 ? 0 : ready == 0 || errno == EINTR ? -ETIMEDOUT : -errno;
}

static int connect_to(int fd, const char *path, int timeout_ms)
{
    struct sockaddr_un address = {AF_UNIX};
    if (strlen(path) >= sizeof(address.sun_path))
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path));
    /* This bounds the wait for room in a full backlog. */
    struct timeval limit = {timeout_ms / 1000, timeout_ms % 1000 * 1000};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return errno == EAGAIN || errno == EINTR ? -ETIMEDOUT : -errno;
    return 0;
}

static int write_request(int fd, const struct job_event *event, int64_t deadline_ms)
{
    AUTO_FREE char *body = json_dumps(event->body, JSON_COMPACT);
    if (!body)
        return -ENOMEM;
    AUTO_BUF struct buf request = {0};
    url_add_path(&request, "POST /v1/jobs/", event->id, "/");
    buf_printf(&request,
               "%s HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/json\r\n"
               "Coretally-Time-Us: %lld\r\nContent-Length: %zu\r\n\r\n%s",
               event->kind, (long long)event->time_us, strlen(body), body);
    for (size_t at = 0; at < request.length;) {
        ssize_t sent =
            send(fd, request.data + at, request.length - at, MSG_DONTWAIT | MSG_NOSIGNAL);
        int result = sent >= 0 ? 0 : errno == EAGAIN ? await(fd, POLLOUT, deadline_ms) : -errno;
        if (result < 0)
            return result;
        at += (size_t)MAX(sent, 0);
    }
    return 0;
}

int event_parse_reply(const struct buf *reply, struct buf *answer)
{
    static const char header[] = "\r\nContent-Length:";
    const char *text = buf_text(reply);
    const char *gap = strstr(text, "\r\n\r\n");
    if (!gap)
        return 0;
    const char *length = strcasestr(text, header), *version = text_after(text, "HTTP/1.");
    long status = version ? strtol(version + 1, NULL, 10) : 0;
    if (status < 200 || status > 599 || !length || length > gap)
        return -EPROTO;
    size_t present = reply->length - (size_t)(gap + 4 - text);
    if (present < strtoull(length + strlen(header), NULL, 10))
        return 0;
    buf_add(answer, gap + 4, present);
    return (int)status;
}

static int read_reply(int fd, int64_t deadline_ms, struct buf *answer)
{
    AUTO_BUF struct buf reply = {0};
    int result = 0;
    while (result == 0 && (result = await(fd, POLLIN, deadline_ms)) == 0) {
        char part[READ_SIZE];
        ssize_t got = recv(fd, part, sizeof(part), MSG_DONTWAIT);
        if (got <= 0 || reply.length > ANSWER_LIMIT)
            return got < 0 ? -errno : got == 0 ? -ECONNRESET : -EMSGSIZE;
        buf_add(&reply, part, (size_t)got);
        result = event_parse_reply(&reply, answer);
    }
    return result;
}

int event_send(const struct job_event *event, const char *socket_path, int timeout_ms,
               struct buf *answer, struct error *error)
{
    int64_t deadline_ms = monotonic_ms() + timeout_ms;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int result = connect_to(fd, socket_path, timeout_ms);
    if (result == 0)
        result = write_request(fd, event, deadline_ms);
    if (result == 0)
        result = read_reply(fd, deadline_ms, answer);
    if (result < 0)
        return FAIL(error, -result, "no answer from coretallyd on %s: %s", socket_path,
                    strerror(-result));
    return result;
}
