#include "daemon/http/access.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "collectors/file.h"
#include "daemon/users.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define TOKEN_LIMIT 1024

struct grant {
    int64_t uid;
    enum role role;
};

struct access {
    atomic_int references;
    struct grant *grants;
    size_t n_grants;
    int64_t admin_group; /* or -1 */
    char *token;
    char **hosts;
    size_t n_hosts;
};

/* The next item of a list with commas or spaces between them, or NULL. */
static char *next_item(char **list)
{
    char *item;
    do
        item = strsep(list, ", \t");
    while (item && !*item);
    return item;
}

static int grant(struct access *access, const char *key, const char *names, enum role role,
                 struct error *error)
{
    AUTO_FREE char *copy = xstrdup(names);
    char *rest = copy;
    for (const char *name; (name = next_item(&rest));) {
        int64_t uid = user_uid(name);
        if (uid < 0)
            return FAIL(error, EINVAL, "%s: there is no user \"%s\"", key, name);
        *APPEND(access->grants, access->n_grants) = (struct grant){uid, role};
    }
    return 0;
}

static int load_token(struct access *access, const char *path, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    int result = file_load(AT_FDCWD, path, TOKEN_LIMIT, &text, error);
    if (result < 0)
        return FAIL(error, -result, "token-file: %s", error->text);
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & (S_IROTH | S_IWOTH)))
        return FAIL(error, EINVAL,
                    "token-file: %s is open to every user, who could then see all jobs; "
                    "chmod o-rw it",
                    path);

    AUTO_FREE char *whole = buf_take(&text);
    const char *token = text_trim(whole + (text_after(whole, "\xef\xbb\xbf") ? 3 : 0));
    bool printable = *token;
    for (const char *at = token; *at; at++)
        printable &= isgraph((unsigned char)*at) != 0;
    if (!printable)
        return FAIL(error, EINVAL,
                    "token-file: %s must hold one word of printable ASCII, such as the output of "
                    "`openssl rand -hex 32`",
                    path);
    access->token = xstrdup(token);
    return 0;
}

/* The length of a host's name, without a port or the root's dot after it. */
static size_t name_length(const char *host)
{
    size_t length = strcspn(host, ":");
    return length - (length && host[length - 1] == '.');
}

static void allow_hosts(struct access *access, const char *names)
{
    AUTO_FREE char *copy = xstrdup(names);
    char *rest = copy;
    for (const char *name; (name = next_item(&rest));)
        if (name_length(name))
            *APPEND(access->hosts, access->n_hosts) = xstrndup(name, name_length(name));
}

static void load_hosts(struct access *access, const struct http_options *options)
{
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof(own) - 1);
    allow_hosts(access, own);
    own[strcspn(own, ".")] = '\0';
    allow_hosts(access, own);
    allow_hosts(access, "localhost localhost.localdomain ip6-localhost ip6-loopback");
    allow_hosts(access, options->listen);
    allow_hosts(access, options->allowed_hosts);
}

int access_load(const struct http_options *options, struct access **loaded, struct error *error)
{
    AUTO(access_unref) struct access *access = xcalloc(1, sizeof(*access));
    access->references = 1;
    access->admin_group = -1;
    load_hosts(access, options);

    int result = grant(access, "admin-users", options->admin_users, ROLE_ADMIN, error);
    if (result == 0)
        result = grant(access, "reader-users", options->reader_users, ROLE_READER, error);
    if (result == 0 && options->token_file && *options->token_file)
        result = load_token(access, options->token_file, error);
    if (result < 0)
        return result;
    if (!options->reader_users)
        grant(access, "reader-users", "prometheus", ROLE_READER, NULL);

    if (options->admin_group && *options->admin_group) {
        access->admin_group = group_gid(options->admin_group);
        if (access->admin_group < 0)
            return FAIL(error, EINVAL, "admin-group: there is no group \"%s\"",
                        options->admin_group);
    }
    *loaded = TAKE(access);
    return 0;
}

struct access *access_ref(struct access *access)
{
    access->references++;
    return access;
}

void access_unref(struct access *access)
{
    if (!access || --access->references)
        return;
    for (size_t i = 0; i < access->n_hosts; i++)
        free(access->hosts[i]);
    free(access->hosts);
    free(access->grants);
    free(access->token);
    free(access);
}

enum role access_role(const struct access *access, const struct peer *peer, int fd)
{
    if (peer->uid == 0 || peer->uid == geteuid() ||
        (!peer->tcp && access->admin_group >= 0 && peer_holds_group(fd, access->admin_group)))
        return ROLE_ADMIN;
    enum role role = ROLE_USER;
    for (size_t i = 0; i < access->n_grants; i++)
        if (access->grants[i].uid == peer->uid)
            role = MAX(role, access->grants[i].role);
    return role;
}

bool access_has_group(const struct access *access)
{
    return access->admin_group >= 0;
}

bool access_group_lists(const struct access *access, int64_t uid)
{
    return user_in_group(uid, access->admin_group);
}

size_t access_token_length(const struct access *access)
{
    return access->token ? strlen(access->token) : 0;
}

bool access_token_fits(const struct access *access, const char *authorization)
{
    static const char scheme[] = "Bearer ";
    size_t length = access_token_length(access);
    if (!length || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;
    const char *given = authorization + strlen(scheme);
    given += strspn(given, " ");

    size_t given_length = strlen(given);
    volatile size_t difference = given_length ^ length;
    for (size_t i = 0; i < given_length; i++)
        difference |= (unsigned char)(given[i] ^ access->token[i % length]);
    return difference == 0;
}

bool access_host_allowed(const struct access *access, const char *host)
{
    bool v6 = *host == '[';
    size_t length = v6 ? strcspn(++host, "]") : name_length(host);
    char name[256];
    if (length >= sizeof(name))
        return false;
    memcpy(name, host, length);
    name[length] = '\0';

    struct in6_addr address;
    if (inet_pton(v6 ? AF_INET6 : AF_INET, name, &address) == 1)
        return true;
    for (size_t i = 0; i < access->n_hosts; i++)
        if (strcasecmp(access->hosts[i], name) == 0)
            return true;
    return false;
}
