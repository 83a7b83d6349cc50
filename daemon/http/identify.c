#include "daemon/http/identify.h"

#include <microhttpd.h>

#include "daemon/http/credential.h"
#include "daemon/users.h"

#define REFUSE(found, status, ...)                                                                 \
    ((found)->refusal = (status), error_format(&(found)->reason, __VA_ARGS__))

/* What follows that scheme in the Authorization header, or NULL. */
static const char *authorization_for(const struct arrival *arrival, const char *scheme)
{
    const char *header = arrival->authorization;
    size_t length = strlen(scheme);
    if (!header || strncasecmp(header, scheme, length) != 0 || !strchr(" ", header[length]))
        return NULL;
    return header + length + strspn(header + length, " ");
}

static bool has_token(const struct arrival *arrival, enum token_kind kind)
{
    const char *given = authorization_for(arrival, "Bearer");
    return given && access_token_fits(arrival->access, kind, given);
}

static bool is_proxy(const struct arrival *arrival)
{
    return access_lists(arrival->access, USERS_PROXY, arrival->peer->uid) ||
           has_token(arrival, TOKEN_PROXY);
}

static const char *munge_credential(const struct arrival *arrival)
{
    return access_is_site(arrival->access) ? authorization_for(arrival, "MUNGE") : NULL;
}

bool identify_may_block(const struct arrival *arrival)
{
    return is_proxy(arrival) || munge_credential(arrival);
}

/* Root and the daemon's own uid mean something else on another host, so they count for nothing
 * here unless they are listed. Nobody who comes this way is an admin. */
static void take_user(const struct access *access, int64_t uid, struct identification *found)
{
    found->caller.uid = uid;
    found->caller.reader = access_names_reader(access, uid);
    if (!found->caller.reader && access_lists(access, USERS_NODE, uid))
        REFUSE(found, MHD_HTTP_FORBIDDEN,
               "root and node-users send the nodes' runs, and may read nothing from another host; "
               "ask as yourself, or on the site's own host");
}

static void identify_by_proxy(const struct arrival *arrival, struct identification *found)
{
    const char *name = arrival->forwarded_user;
    int64_t uid = name && *name ? user_uid_by_name(name) : -1;
    if (uid >= 0)
        take_user(arrival->access, uid, found);
    else if (name && *name)
        REFUSE(found, MHD_HTTP_FORBIDDEN, "the site's host has no user \"%.100s\"", name);
    else
        REFUSE(found, MHD_HTTP_FORBIDDEN,
               "the proxy must name the user, in one " PROXY_USER_HEADER " header");
}

static void identify_by_munge(const struct arrival *arrival, struct identification *found)
{
    struct credential credential;
    int result = credential_check(access_munge_socket(arrival->access), munge_credential(arrival),
                                  arrival->method, arrival->url, &credential, &found->reason);
    if (result < 0)
        found->refusal = result == -EBUSY ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_UNAUTHORIZED;
    else if (!credential.of_node)
        take_user(arrival->access, credential.uid, found);
    else if (access_lists(arrival->access, USERS_NODE, credential.uid))
        found->caller.node = true;
    else
        REFUSE(found, MHD_HTTP_FORBIDDEN,
               "uid %lld may not send a node's runs: only root and the site's node-users may",
               (long long)credential.uid);
}

static void identify_by_kernel(const struct arrival *arrival, struct identification *found)
{
    bool token = has_token(arrival, TOKEN_READER);
    if (!token && (authorization_for(arrival, "MUNGE") || has_token(arrival, TOKEN_NODE)))
        REFUSE(found, MHD_HTTP_FORBIDDEN, "this daemon is no site; give it \"role = site\"");
    else if (!token && arrival->authorization)
        REFUSE(found, MHD_HTTP_UNAUTHORIZED,
               "the token is wrong; send \"Authorization: Bearer TOKEN\" with the text of the "
               "daemon's token-file");
    /* Against DNS rebinding: a foreign web page would get the uid of the browser that shows it. It
     * cannot know the token. */
    else if (arrival->peer->tcp && !token && arrival->host &&
             !access_host_allowed(arrival->access, arrival->host))
        REFUSE(found, MHD_HTTP_FORBIDDEN,
               "the Host header \"%.100s\" is not a name of this daemon; use localhost, or add the "
               "name to allowed-hosts",
               arrival->host);
    found->caller.uid = arrival->peer->uid;
    found->caller.pid = arrival->peer->pid;
    found->caller.admin = arrival->role == ROLE_ADMIN;
    found->caller.reader = arrival->role != ROLE_USER || token;
}

void identify(const struct arrival *arrival, struct identification *found)
{
    found->refusal = 0;
    found->caller = (struct caller){.uid = -1};
    found->by_proxy = is_proxy(arrival);
    if (found->by_proxy)
        identify_by_proxy(arrival, found);
    else if (munge_credential(arrival))
        identify_by_munge(arrival, found);
    else if (access_is_site(arrival->access) && has_token(arrival, TOKEN_NODE))
        found->caller.node = true;
    else
        identify_by_kernel(arrival, found);
}
