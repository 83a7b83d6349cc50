/* The configured rules of who may do what. Immutable once loaded, and counted by reference. */
#pragma once

#include "daemon/http/options.h"
#include "daemon/http/peer.h"
#include "lib/util/error.h"

enum role { ROLE_USER, ROLE_READER, ROLE_ADMIN, ROLE_LIMIT };
enum user_list { USERS_ADMIN, USERS_READER, USERS_SCRAPER, USERS_NODE, USERS_PROXY };
enum token_kind { TOKEN_READER, TOKEN_NODE, TOKEN_PROXY, TOKEN_KINDS };

struct access;

/* Looks the names up and reads the tokens. */
int access_load(const struct http_options *options, struct access **access, struct error *error);
struct access *access_ref(struct access *access);
void access_unref(struct access *access);
DEFINE_AUTO(struct access *, access_unref)

/* The role by what the kernel says of the peer on `fd`. Does not block. */
enum role access_role(const struct access *access, const struct peer *peer, int fd);

bool access_lists(const struct access *access, enum user_list list, int64_t uid);

bool access_has_group(const struct access *access);

/* Whether the user database has that user in admin-group. May block, as on LDAP. */
bool access_group_lists(const struct access *access, int64_t uid);

/* Whether the configuration itself names that user as a reader or an admin. May block likewise. */
bool access_names_reader(const struct access *access, int64_t uid);

/* Whether it takes nodes' runs and MUNGE credentials. */
bool access_is_site(const struct access *access);

/* NULL for the usual one. */
const char *access_munge_socket(const struct access *access);

/* Whether the rules will do for listening on `address`, which is beyond loopback. */
int access_check_remote(const struct access *access, const char *address, bool tls,
                        struct error *error);

/* Whether the text is that token, in a time that says nothing about it. */
bool access_token_fits(const struct access *access, enum token_kind kind, const char *given);

/* Whether a Host header is an address or one of our names: no name that another can point here. */
bool access_host_allowed(const struct access *access, const char *host);
