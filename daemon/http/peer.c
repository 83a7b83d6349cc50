#include "daemon/http/peer.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/util/alloc.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage storage;
};

/* The peer's socket, in which our addresses are the other way round. */
static struct inet_diag_sockid peer_socket(const union address *ours, const union address *theirs)
{
    struct inet_diag_sockid id = {.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    if (ours->any.sa_family == AF_INET) {
        id.idiag_sport = theirs->v4.sin_port;
        id.idiag_dport = ours->v4.sin_port;
        id.idiag_src[0] = theirs->v4.sin_addr.s_addr;
        id.idiag_dst[0] = ours->v4.sin_addr.s_addr;
    } else {
        id.idiag_sport = theirs->v6.sin6_port;
        id.idiag_dport = ours->v6.sin6_port;
        memcpy(id.idiag_src, &theirs->v6.sin6_addr, sizeof(id.idiag_src));
        memcpy(id.idiag_dst, &ours->v6.sin6_addr, sizeof(id.idiag_dst));
        id.idiag_if = theirs->v6.sin6_scope_id;
    }
    return id;
}

static int64_t tcp_owner(const union address *ours, const union address *theirs)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        .header = {.nlmsg_len = sizeof(question),
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST},
        .body = {.sdiag_family = ours->any.sa_family,
                 .sdiag_protocol = IPPROTO_TCP,
                 .idiag_states = 1U << TCP_ESTABLISHED,
                 .id = peer_socket(ours, theirs)},
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    struct sockaddr_nl sender = {0};
    socklen_t size = sizeof(sender);

    /* The kernel answers inside send(). Attributes past the part that we read are dropped. */
    AUTO_CLOSE int diag =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    if (diag < 0 || send(diag, &question, sizeof(question), 0) < 0 ||
        recvfrom(diag, &answer, sizeof(answer), 0, (struct sockaddr *)&sender, &size) !=
            sizeof(answer) ||
        sender.nl_pid != 0 || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return -1;

    /* Two answers must not be trusted: a closed socket reads as uid 0, and if the peer's socket is
     * gone the kernel returns the one that listens on that port. */
    if (answer.body.idiag_state != TCP_ESTABLISHED || !answer.body.idiag_inode)
        return -1;
    return answer.body.idiag_uid;
}

struct in6_addr peer_address_of(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return ((const struct sockaddr_in6 *)address)->sin6_addr;
    struct in6_addr mapped = {0};
    mapped.s6_addr32[2] = htonl(0xffff);
    mapped.s6_addr32[3] = ((const struct sockaddr_in *)address)->sin_addr.s_addr;
    return mapped;
}

struct peer peer_identify(int fd)
{
    struct peer peer = {.tcp = true, .uid = -1};
    union address ours = {0}, theirs = {0};
    socklen_t size = sizeof(ours);
    if (getsockname(fd, &ours.any, &size) < 0)
        return peer;

    if (ours.any.sa_family == AF_UNIX) {
        struct ucred credentials;
        size = sizeof(credentials);
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
            return peer;
        return (struct peer){.uid = credentials.uid, .pid = credentials.pid};
    }

    size = sizeof(theirs);
    if (getpeername(fd, &theirs.any, &size) < 0)
        return peer;
    peer.address = peer_address_of(&theirs.any);
    peer.uid = tcp_owner(&ours, &theirs);
    return peer;
}

bool peer_holds_group(int fd, gid_t group)
{
    struct ucred credentials;
    socklen_t size = sizeof(credentials);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
        return false;
    if (credentials.gid == group)
        return true;

    size = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
        return false;
    AUTO_FREE gid_t *groups = xcalloc(size, 1);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof(*groups); i++)
        if (groups[i] == group)
            return true;
    return false;
}
