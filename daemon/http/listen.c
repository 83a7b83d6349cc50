#include "daemon/http/listen.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define SOCKET_TYPE (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

int listen_resolve(const char *text, struct addrinfo **address, struct error *error)
{
    *address = NULL;
    if (!text || strcasecmp(text, "none") == 0)
        return 0;

    AUTO_FREE char *copy = xstrdup(text);
    char *host = copy, *port = strrchr(copy, ':');
    int64_t number;
    if (!port || !text_to_int(port + 1, 0, UINT16_MAX, &number))
        return FAIL(error, EINVAL,
                    "listen: \"%s\" is not HOST:PORT, such as 127.0.0.1:" DEFAULT_PORT
                    " or [::1]:" DEFAULT_PORT ", nor \"none\"",
                    text);
    *port++ = '\0';
    if (*host == '[' && port[-2] == ']') {
        host++;
        port[-2] = '\0';
    }
    /* Every client tries 127.0.0.1 for "localhost", but not every one tries ::1. */
    const char *name = !*host ? "0.0.0.0" : strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(name, port, &hints, address);
    if (failure)
        return FAIL(error, EINVAL, "listen: cannot find \"%s\": %s", text, gai_strerror(failure));
    return 0;
}

bool listen_is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
    const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return address->sa_family == AF_INET6 &&
           (IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == 127));
}

int listen_tcp(const struct addrinfo *address, const char *text, struct error *error)
{
    AUTO_CLOSE int fd = socket(address->ai_family, SOCKET_TYPE, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return FAIL(error, errno, "cannot listen on %s: %s; choose another address with --listen",
                    text, strerror(errno));
    return take_fd(&fd);
}

int listen_check_path(const char *path, struct error *error)
{
    size_t limit = sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1;
    if (!path || !*path || strlen(path) > limit)
        return FAIL(error, EINVAL, "socket: the path must have 1 to %zu bytes", limit);
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return FAIL(error, EEXIST,
                    "socket: %s exists and is not a socket; move it, or choose another path", path);
    return 0;
}

int listen_unix(const char *path, struct error *error)
{
    int result = listen_check_path(path, error);
    if (result < 0)
        return result;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, path, strlen(path));

    AUTO_CLOSE int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe >= 0) {
        if (connect(probe, (struct sockaddr *)&address, sizeof(address)) == 0 || errno == EAGAIN)
            return FAIL(error, EADDRINUSE,
                        "another daemon is already listening on %s; stop it, or choose another "
                        "path with --socket",
                        path);
        if (errno == ECONNREFUSED)
            unlink(path);
    }

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (fd >= 0) {
        /* Not chmod(), which would follow a link put in the socket's place. */
        mode_t mask = umask(0111);
        result = bind(fd, (struct sockaddr *)&address, sizeof(address));
        umask(mask);
    }
    if (fd < 0 || result < 0 || listen(fd, SOMAXCONN) < 0)
        return FAIL(error, errno, "cannot listen on %s: %s; choose another path with --socket",
                    path, strerror(errno));
    return take_fd(&fd);
}

int listen_inherited(int *fds, size_t limit, struct error *error)
{
    int count = sd_listen_fds(true);
    if (count < 0)
        return FAIL(error, -count, "cannot take systemd's sockets: %s", strerror(-count));
    if ((size_t)count > limit)
        return FAIL(error, EINVAL, "systemd passed %d sockets; the limit is %zu", count, limit);
    for (int i = 0; i < count; i++) {
        fds[i] = SD_LISTEN_FDS_START + i;
        if (sd_is_socket(fds[i], AF_UNSPEC, SOCK_STREAM, true) <= 0 ||
            fcntl(fds[i], F_SETFL, O_NONBLOCK) < 0)
            return FAIL(error, EINVAL,
                        "descriptor %d from systemd is not a listening stream socket; use "
                        "ListenStream= and Accept=no",
                        fds[i]);
    }
    return count;
}

char *listen_describe(const struct sockaddr *address)
{
    bool v6 = address->sa_family == AF_INET6;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getnameinfo(address, v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in), host,
                sizeof(host), port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
    return v6 ? xasprintf("[%s]:%s", host, port) : xasprintf("%s:%s", host, port);
}
