/* Who sent a request: by the kernel, a token, a MUNGE credential or the word of a proxy. */
#pragma once

#include "daemon/caller.h"
#include "daemon/http/access.h"

#define PROXY_USER_HEADER "X-Forwarded-User"

/* What a request says of itself, and what is known of its connection. A header that was not sent
 * is NULL. */
struct arrival {
    const char *method, *url, *host, *authorization;
    const char *forwarded_user; /* "" if that header came more than once */
    const struct peer *peer;
    enum role role; /* of the peer's uid */
    const struct access *access;
};

struct identification {
    struct caller caller;
    bool by_proxy;
    unsigned refusal; /* an HTTP status, or 0 */
    struct error reason;
};

/* Whether identify() has to ask munged or the user database, and so needs a thread. */
bool identify_may_block(const struct arrival *arrival);

void identify(const struct arrival *arrival, struct identification *found);
