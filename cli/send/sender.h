/* Carries this node's runs from its daemon to the site. The site keeps the cursor, so the sender
 * has nothing to lose when it is killed, and the site gets back whatever it loses itself. */
#pragma once

#include "cli/client/site.h"

/* Start with {socket}. It must stay where it is. */
struct sender {
    const char *socket;
    bool again; /* sends all ended runs, whatever the site has */

    json_t *settings; /* from GET /v1/sender */
    struct site site;
    bool greeted;          /* `cursor` is the site's */
    int64_t cursor;        /* of the last ended run that was sent */
    int64_t newest_serial; /* of the running runs that were sent */
    bool any_running;
    int server_faults; /* answers of 500 in a row */
    size_t sent, refused;
};

void sender_release(struct sender *sender);

enum round_kind {
    ROUND_NEWS,     /* the runs that have ended or begun */
    ROUND_RUNNING,  /* and all that are running */
    ROUND_CHECK_IN, /* and asks for the site's cursor even with nothing to send */
};

/* A run that the site will never take is named on standard error, counted in `refused` and passed
 * over. -ENOTCONN if the daemon has no site. */
int sender_round(struct sender *sender, enum round_kind kind, struct error *error);
