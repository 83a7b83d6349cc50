/* What the server is given to serve: tables of routes, and what their handlers need. */
#pragma once

#include "daemon/caller.h"
#include "lib/util/json.h"
#include "store/writer.h"

#define JSON_TYPE "application/json"

struct request {
    struct caller caller;
    const char *name; /* the decoded ID or NAME in the path: valid UTF-8; or NULL */
    const char *body; /* followed by a NUL; "" if there is none */
    size_t body_size;
    int64_t sent_us; /* from the header Coretally-Time-Us, which hooks send; or 0 */
    void *context;   /* that of the http_api */
    struct writer *writer;
    struct exchange *exchange; /* the server's own */
};

/* A handler calls one reply function and returns 0, or fails with a reason. The errno chooses the
 * status: EINVAL 400, EPERM 403, ENOENT 404, EEXIST 409, EFBIG 413, E2BIG and ETIMEDOUT 422,
 * EDQUOT 429, EBUSY 503, any other 500. */
typedef int route_handler(struct request *request, struct error *error);

enum route_access {
    ACCESS_ANYONE, /* the handler shows each caller what is theirs */
    ACCESS_PUBLIC, /* even a caller whose uid is not known: for what holds no figures */
    ACCESS_READER,
    ACCESS_ADMIN,
    ACCESS_NODE, /* admins, and the nodes of a site, who may use no other route */
};

/* Any method but GET works on the Unix socket alone, but for a node's. Answers to GET are cached,
 * for each caller, until generation() or writer_committed() changes. */
struct route {
    const char *method;
    const char *path; /* a * stands for one component: the request's `name` */
    route_handler *handler;
    enum route_access access;
    const char *parameters;             /* those it takes, between spaces; any other is refused */
    size_t body_limit;                  /* 0 for the usual 64 KiB */
    bool (*has_name)(const char *name); /* if set, the * matches only the names that it accepts */
    void (*print)(FILE *out, json_t *answer); /* if set, ?format=text gives what it writes */
};

struct http_api {
    const struct route *const *tables; /* ends with NULL, and each table with a NULL method */
    void *context;                     /* for the handlers and generation() */
    /* Grows whenever an answer may have changed. Called on a listener's thread: it must not wait.
     */
    uint64_t (*generation)(const void *context);
    struct writer *writer;
};
