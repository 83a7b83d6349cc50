/* The configured rules of who may do what. Immutable once loaded, and counted by reference. */
#pragma once

#include "daemon/http/options.h"
#include "daemon/http/peer.h"
#include "lib/util/error.h"

enum role { ROLE_USER, ROLE_READER, ROLE_ADMIN, ROLE_LIMIT };

struct access;

/* Looks the names up and reads the token. */
int access_load(const struct http_options *options, struct access **access, struct error *error);
struct access *access_ref(struct access *access);
void access_unref(struct access *access);
DEFINE_AUTO(struct access *, access_unref)

/* The role by what the kernel says of the peer on `fd`. Does not block. */
enum role access_role(const struct access *access, const struct peer *peer, int fd);

bool access_has_group(const struct access *access);

/* Whether the user database has that user in admin-group. May block, as on LDAP. */
bool access_group_lists(const struct access *access, int64_t uid);

/* 0 where there is no token. */
size_t access_token_length(const struct access *access);

/* Whether an Authorization header holds the token, in a time that says nothing about it. */
bool access_token_fits(const struct access *access, const char *authorization);

/* Whether a Host header is an address or one of our names: no name that another can point here. */
bool access_host_allowed(const struct access *access, const char *host);
