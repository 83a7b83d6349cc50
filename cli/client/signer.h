/* Making MUNGE credentials for a site, as lib/util/site_protocol.h lays them out. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/site_protocol.h"

struct challenge {
    unsigned uid;
    char nonce[SITE_NONCE_DIGITS + 1];
};

/* False unless the text of a WWW-Authenticate header starts with one. */
bool challenge_parse(const char *text, struct challenge *challenge);

struct signing {
    const char *munge_socket; /* NULL for the usual one */
    struct challenge challenge;
    const char *purpose, *method, *url;
};

/* Appends a credential that only the site's uid can decode, for that one request. */
int signer_sign(const struct signing *signing, struct buf *credential, struct error *error);

/* For root: becomes that user, and leaves a child behind that signs as root from now on. It signs
 * nothing but a node's imports, and ends with this process. */
int signer_drop_privilege(const char *user, struct error *error);
