/* How many connections each caller may hold. No I/O and no locks. */
#pragma once

#include "daemon/http/access.h"

/* Each role has a quota of its own, as have other hosts, so that none can crowd out another. Once
 * half of a quota is taken, callers who already hold a few get no more. */
#define ADMISSION_QUOTA 256
#define ADMISSION_ADMIN_QUOTA 1024
#define ADMISSION_EACH 32
#define ADMISSION_EACH_WHEN_CROWDED 2
#define ADMISSION_OVERFLOW 16
#define ADMISSION_TOTAL (3 * ADMISSION_QUOTA + ADMISSION_ADMIN_QUOTA + ADMISSION_OVERFLOW)

#define ADMISSION_UNREAD_BYTES (8 << 20)

/* For so long a connection from another host keeps its slot without saying whose it is. */
#define ADMISSION_ANONYMOUS_NS (2 * NS_PER_S)

struct slot {
    const struct peer *peer;
    size_t unread; /* bytes of an answer that wait for the caller; set it to 0 once they are sent */
    int64_t reading_uid;  /* whose they are: on a site, a peer may speak for many users */
    int64_t anonymous_ns; /* since when its caller has been unknown; otherwise 0 */
    struct slot *next, **link;
};

/* A zeroed one is empty. */
struct admission {
    struct slot *quotas[ROLE_LIMIT + 1], *overflow;
};

/* Takes a slot, which refers to `peer`, if there is one. */
bool admission_enter(struct admission *admission, struct slot *slot, const struct peer *peer,
                     enum role role);

/* Frees the oldest slot that keeps `peer` out and whose caller has long been unknown, and gives it,
 * so that its connection can be closed; or NULL. */
struct slot *admission_displace(struct admission *admission, const struct peer *peer,
                                int64_t now_ns);

/* Takes one of the few overflow slots in which a refused caller waits to be told why, if there is
 * one. */
bool admission_enter_overflow(struct admission *admission, struct slot *slot);

/* Records an unsent answer of `size` bytes on a user's slot. False if that user has left too much
 * unread on their other connections. One answer alone may be of any size. */
bool admission_hold(const struct admission *admission, struct slot *slot, int64_t uid, size_t size);

/* Does nothing for a zeroed slot or one that was refused. */
void admission_leave(struct slot *slot);
