/* The checks between a request's headers and its handler. */
#pragma once

#include "daemon/http/access.h"
#include "daemon/http/exchange.h"

/* What the checks before a handler look at. A header that was not sent is NULL. */
struct arrival {
    const char *method, *host, *authorization;
    const struct peer *peer;
    enum role role;
    const struct access *access;
};

/* Sets the caller and the route, or else an error reply. */
void exchange_route(struct exchange *exchange, const struct route *const *tables,
                    const struct arrival *arrival);
