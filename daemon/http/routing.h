/* The checks between a request's headers and its handler. */
#pragma once

#include "daemon/http/exchange.h"
#include "daemon/http/identify.h"

/* Sets the caller and the route, or else an error reply. */
void exchange_route(struct exchange *exchange, const struct route *const *tables,
                    const struct arrival *arrival, const struct identification *found);
