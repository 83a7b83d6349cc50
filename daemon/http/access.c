#include "daemon/http/access.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "collectors/config_file.h"
#include "collectors/file.h"
#include "daemon/users.h"
#include "lib/util/alloc.h"

#define TOKEN_LIMIT 1024
#define REMOTE_TOKEN_LEAST 16

static const char *const token_keys[TOKEN_KINDS] = {"token-file", "node-token-file",
                                                    "proxy-token-file"};

struct grant {
    int64_t uid;
    enum user_list list;
};

struct access {
    atomic_int references;
    struct grant *grants;
    size_t n_grants;
    int64_t admin_group; /* or -1 */
    char *tokens[TOKEN_KINDS];
    bool site;
    char *munge_socket;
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

static int grant(struct access *access, const char *key, const char *names, enum user_list list,
                 struct error *error)
{
    AUTO_FREE char *copy = xstrdup(names);
    char *rest = copy;
    for (const char *name; (name = next_item(&rest));) {
        int64_t uid = user_uid(name);
        if (uid < 0)
            return FAIL(error, EINVAL, "%s: there is no user \"%s\"", key, name);
        *APPEND(access->grants, access->n_grants) = (struct grant){uid, list};
    }
    return 0;
}

static int load_token(struct access *access, enum token_kind kind, const char *path,
                      struct error *error)
{
    const char *key = token_keys[kind];
    AUTO_BUF struct buf text = {0};
    int result = file_load(AT_FDCWD, path, TOKEN_LIMIT, &text, error);
    if (result < 0)
        return FAIL(error, -result, "%s: %s", key, error->text);
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & (S_IROTH | S_IWOTH)))
        return FAIL(error, EINVAL, "%s: %s is open to every user, who could then %s; chmod o-rw it",
                    key, path, kind == TOKEN_NODE ? "forge runs" : "see all jobs");

    AUTO_FREE char *whole = buf_take(&text);
    const char *token = config_token_in(whole);
    if (!token || !*token)
        return FAIL(error, EINVAL,
                    "%s: %s must hold one word of printable ASCII, such as the output of "
                    "`openssl rand -hex 32`",
                    key, path);
    for (int other = 0; other < TOKEN_KINDS; other++)
        if (streq(access->tokens[other], token))
            return FAIL(error, EINVAL, "%s and %s must hold different tokens", token_keys[other],
                        key);
    access->tokens[kind] = xstrdup(token);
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

    access->site = options->role != HOST_NODE;
    access->munge_socket = xstrdup(options->munge_socket);
    *APPEND(access->grants, access->n_grants) = (struct grant){0, USERS_NODE};

    int result;
    if ((result = grant(access, "admin-users", options->admin_users, USERS_ADMIN, error)) < 0 ||
        (result = grant(access, "reader-users", options->reader_users, USERS_READER, error)) < 0 ||
        (result = grant(access, "node-users", options->node_users, USERS_NODE, error)) < 0 ||
        (result = grant(access, "proxy-users", options->proxy_users, USERS_PROXY, error)) < 0)
        return result;
    if (!options->reader_users)
        grant(access, "reader-users", "prometheus", USERS_SCRAPER, NULL);
    if (access_lists(access, USERS_PROXY, 0) || access_lists(access, USERS_PROXY, geteuid()))
        return FAIL(error, EINVAL,
                    "proxy-users: run the proxy as neither root nor this daemon's user");

    const char *files[TOKEN_KINDS] = {options->token_file, options->node_token_file,
                                      options->proxy_token_file};
    for (int kind = 0; kind < TOKEN_KINDS; kind++)
        if (files[kind] && (result = load_token(access, kind, files[kind], error)) < 0)
            return result;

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
    for (int kind = 0; kind < TOKEN_KINDS; kind++)
        free(access->tokens[kind]);
    free(access->munge_socket);
    free(access);
}

bool access_lists(const struct access *access, enum user_list list, int64_t uid)
{
    for (size_t i = 0; i < access->n_grants; i++)
        if (access->grants[i].uid == uid && access->grants[i].list == list)
            return true;
    return false;
}

enum role access_role(const struct access *access, const struct peer *peer, int fd)
{
    if (peer->uid == 0 || peer->uid == geteuid() || access_lists(access, USERS_ADMIN, peer->uid) ||
        (!peer->tcp && access->admin_group >= 0 && peer_holds_group(fd, access->admin_group)))
        return ROLE_ADMIN;
    return access_lists(access, USERS_READER, peer->uid) ||
                   access_lists(access, USERS_SCRAPER, peer->uid)
               ? ROLE_READER
               : ROLE_USER;
}

bool access_has_group(const struct access *access)
{
    return access->admin_group >= 0;
}

bool access_group_lists(const struct access *access, int64_t uid)
{
    return user_in_group(uid, access->admin_group);
}

bool access_names_reader(const struct access *access, int64_t uid)
{
    return access_lists(access, USERS_READER, uid) || access_lists(access, USERS_ADMIN, uid) ||
           (access_has_group(access) && access_group_lists(access, uid));
}

bool access_is_site(const struct access *access)
{
    return access->site;
}

const char *access_munge_socket(const struct access *access)
{
    return access->munge_socket;
}

int access_check_remote(const struct access *access, const char *address, bool tls,
                        struct error *error)
{
    bool knows_callers =
        access->site || access->tokens[TOKEN_READER] || access->tokens[TOKEN_PROXY];
    if (!knows_callers || !tls)
        return FAIL(error, EINVAL,
                    "listen: %s is beyond loopback, which needs %stls-certificate and tls-key",
                    address, access->site ? "TLS; set " : "a token and TLS; set token-file, ");
    for (int kind = 0; kind < TOKEN_KINDS; kind++)
        if (access->tokens[kind] && strlen(access->tokens[kind]) < REMOTE_TOKEN_LEAST)
            return FAIL(error, EINVAL,
                        "%s: beyond loopback the token needs at least %d characters; make one "
                        "with `openssl rand -hex 32`",
                        token_keys[kind], REMOTE_TOKEN_LEAST);
    return 0;
}

bool access_token_fits(const struct access *access, enum token_kind kind, const char *given)
{
    const char *token = access->tokens[kind];
    size_t length = token ? strlen(token) : 0;
    if (!length)
        return false;
    size_t given_length = strlen(given);
    volatile size_t difference = given_length ^ length;
    for (size_t i = 0; i < given_length; i++)
        difference |= (unsigned char)(given[i] ^ token[i % length]);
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
