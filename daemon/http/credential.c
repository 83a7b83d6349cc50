#include "daemon/http/credential.h"

#include <munge.h>
#include <pthread.h>
#include <systemd/sd-id128.h>

#include "lib/util/alloc.h"
#include "lib/util/site_protocol.h"

DEFINE_AUTO(munge_ctx_t, munge_ctx_destroy)

/* Each munged remembers only what it has decoded itself, since its own start. The nonce keeps a
 * credential from working again at another site of the same MUNGE realm. */
static char nonce[SITE_NONCE_DIGITS + 1];

static void make_nonce(void)
{
    sd_id128_t bits;
    if (sd_id128_randomize(&bits) < 0)
        abort();
    sd_id128_to_string(bits, nonce);
}

static const char *own_nonce(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_nonce);
    return nonce;
}

char *credential_challenge(void)
{
    return xasprintf(SITE_CHALLENGE, geteuid(), own_nonce());
}

static bool payload_is(const char *payload, int size, const char *purpose, const char *method,
                       const char *url)
{
    AUTO_FREE char *wanted = xasprintf(SITE_PAYLOAD, own_nonce(), purpose, method, url);
    return (size_t)size == strlen(wanted) && memcmp(payload, wanted, (size_t)size) == 0;
}

int credential_check(const char *socket, const char *text, const char *method, const char *url,
                     struct credential *credential, struct error *error)
{
    if (!*text)
        return FAIL(error, EPERM, "send a MUNGE credential, made as WWW-Authenticate says");
    AUTO(munge_ctx_destroy) munge_ctx_t context = munge_ctx_create();
    if (!context || (socket && munge_ctx_set(context, MUNGE_OPT_SOCKET, socket) != EMUNGE_SUCCESS))
        abort();
    AUTO_FREE void *payload = NULL;
    int size = 0;
    uid_t uid;
    munge_err_t fault = munge_decode(text, context, &payload, &size, &uid, NULL);
    if (fault == EMUNGE_SOCKET)
        return FAIL(error, EBUSY, "the site's munged does not answer: %s",
                    munge_ctx_strerror(context));
    if (fault != EMUNGE_SUCCESS)
        return FAIL(error, EPERM,
                    "MUNGE refuses the credential: %s. Each works once, and the hosts need one "
                    "key and the same time",
                    munge_strerror(fault));
    *credential =
        (struct credential){uid, payload_is(payload, size, SITE_PURPOSE_NODE, method, url)};
    if (!credential->of_node && !payload_is(payload, size, SITE_PURPOSE_USER, method, url))
        return FAIL(error, EPERM, "the MUNGE credential was made for another request or service");
    return 0;
}
