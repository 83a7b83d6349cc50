/* Who is at the other end of a connection, according to the kernel. */
#pragma once

#include <netinet/in.h>

#include "lib/util/base.h"

struct peer {
    bool tcp;
    int64_t uid;             /* -1 for another host, or a TCP peer that has begun to close */
    int pid;                 /* on the Unix socket; otherwise 0 */
    struct in6_addr address; /* on TCP, with IPv4 mapped */
};

/* Does not block. */
struct peer peer_identify(int fd);

/* An IPv6 address, or an IPv4 one mapped. */
struct in6_addr peer_address_of(const struct sockaddr *address);

/* Whether the process held that group when it connected. Always false on TCP. */
bool peer_holds_group(int fd, gid_t group);
