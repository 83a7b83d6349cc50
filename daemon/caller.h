/* Who sent a request, as daemon/http/identify.h found out. */
#pragma once

#include "lib/util/base.h"

struct caller {
    int64_t uid; /* -1 where it is not known, as from another host */
    int pid;     /* on the Unix socket; otherwise 0 */
    bool admin;  /* may change anything */
    bool reader; /* may see everything; true for admins too */
    bool node;   /* may add its own runs to a site, and nothing else */
};
