/* Every route of the daemon. */
#pragma once

#include "daemon/api/backend.h"
#include "daemon/http/route.h"

/* For http_start(). */
struct http_api routes_api(struct backend *backend, struct writer *writer);
