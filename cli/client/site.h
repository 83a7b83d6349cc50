/* Requests to a site's daemon, over TLS, with a MUNGE credential or a token. */
#pragma once

#include "cli/client/http_request.h"
#include "cli/client/signer.h"

/* Start with a zeroed one and fill in the texts, which it owns. It must stay where it is. */
struct site {
    char *url;
    char *certificate;  /* NULL for the system's authorities */
    char *token;        /* NULL for MUNGE */
    char *munge_socket; /* NULL for the usual one */
    bool as_node;

    struct challenge challenge; /* the site's last */
    struct transfer transfer;   /* has the last answer */
};

void site_release(struct site *site);

/* As a user on a login node: reads the configuration file, which is $CORETALLY_CONFIG or the usual
 * one, and $CORETALLY_TOKEN. Leaves `url` NULL if it names no site. */
int site_load(struct site *site, struct error *error);

/* `body` is NULL for a GET. Fails as cli/client/client.h says. */
int site_exchange(struct site *site, const char *method, const char *path, const char *body,
                  struct error *error);
