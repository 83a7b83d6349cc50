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

struct slot {
    const struct peer *peer;
    size_t unread; /* bytes of an answer that wait for the caller; set it to 0 once they are sent */
    int64_t reading_uid; /* whose they are: on a site, a peer may speak for many users */
    struct slot *next, **link;
};

/* A zeroed one is empty. */
struct admission {
    struct slot *quotas[ROLE_LIMIT + 1], *overflow;
};

/* Takes a slot, which refers to `peer`, if there is one. */
bool admission_enter(struct admission *admission, struct slot *slot, const struct peer *peer,
                     enum role role);

/* Takes one of the few overflow slots in which a refused caller waits to be told why, if there is
 * one. */
bool admission_enter_overflow(struct admission *admission, struct slot *slot);

/* Records an unsent answer of `size` bytes on a user's slot. False if that user has left too much
 * unread on their other connections. One answer alone may be of any size. */
bool admission_hold(const struct admission *admission, struct slot *slot, int64_t uid, size_t size);

/* Does nothing for a zeroed slot or one that was refused. */
void admission_leave(struct slot *slot);
