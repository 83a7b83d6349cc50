/* MUNGE credentials, as lib/util/site_protocol.h lays them out. */
#pragma once

#include "lib/util/error.h"

struct credential {
    int64_t uid;
    bool of_node; /* made to add a node's runs, and not to read */
};

/* The value of WWW-Authenticate that tells a client how to make one. The caller frees it. */
char *credential_challenge(void);

/* Decodes it, and checks that it was made for this very request to this process. Blocks on munged,
 * whose `socket` is NULL for the usual one. -EPERM for a bad credential, and -EBUSY if munged does
 * not answer. */
int credential_check(const char *socket, const char *text, const char *method, const char *url,
                     struct credential *credential, struct error *error);
