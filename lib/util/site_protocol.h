/* What a site's daemon and its clients agree on. docs/api.md describes it. */
#pragma once

#include "lib/util/error.h"

/* The site's WWW-Authenticate header: the uid that will decode credentials, and a random word that
 * lasts as long as the site's process. */
#define SITE_CHALLENGE "MUNGE uid=%u, nonce=%s"
#define SITE_NONCE_DIGITS 32

/* A credential's payload: that nonce, one of the purposes, and the request's method and URL. */
#define SITE_PAYLOAD "coretally %s %s %s %s"
#define SITE_PURPOSE_USER "user"
#define SITE_PURPOSE_NODE "node"

/* The daemon makes a file with this after its socket's path when there is something to send. */
#define SITE_WAKEUP_SUFFIX ".send"
/* And the sender leaves its state in one with this: {site, sent, error, refused}. */
#define SITE_REPORT_SUFFIX ".sent"

/* Whether it is https://HOST, with or without a port and a last slash. */
int site_check_url(const char *url, struct error *error);
