/* What a route's handler sees. Handlers run on threads of their own, and may block. */
#pragma once

#include "daemon/api/backend.h"
#include "lib/util/buf.h"
#include "store/writer.h"

struct request {
    struct caller caller;
    const char *name; /* the decoded ID or NAME in the path: valid UTF-8; or NULL */
    const char *body; /* followed by a NUL; "" if there is none */
    size_t body_size;
    struct backend *backend;
    struct writer *writer;
    struct exchange *exchange; /* the server's own */
};

/* A handler calls one reply function and returns 0, or fails with a reason. The errno chooses the
 * status: EINVAL 400, EPERM 403, ENOENT 404, EEXIST 409, EFBIG 413, E2BIG and ETIMEDOUT 422,
 * EDQUOT 429, EBUSY 503, any other 500. */
typedef int route_handler(struct request *request, struct error *error);

enum route_access {
    ACCESS_ANYONE, /* the handler shows each caller what is theirs */
    ACCESS_READER,
    ACCESS_ADMIN,
};

/* Any method but GET works on the Unix socket alone. Answers to GET are cached, for each caller,
 * until backend_generation() or writer_committed() changes. */
struct route {
    const char *method;
    const char *path; /* a * stands for one component: the request's `name` */
    route_handler *handler;
    enum route_access access;
    const char *parameters; /* those it takes, between spaces; any other is refused */
    size_t body_limit;      /* 0 for the usual 64 KiB */
};

/* The routes of jobs, applications, export and import; ends with a NULL method. */
extern const struct route run_routes[];

/* The decoded query parameter, or NULL. */
const char *request_parameter(const struct request *request, const char *name);

/* The body as a JSON object, a new reference; NULL where the body is empty. */
int request_json(const struct request *request, json_t **object, struct error *error);

/* A read-only connection, the request's until it ends, in one transaction and with a time limit. */
int request_db(struct request *request, sqlite3 **db, struct error *error);

/* Takes `body`. With ?format=csv, answers with a table instead: that of the array body[rows], or
 * of `body` as one row where `rows` is NULL; nested members become columns such as
 * "counters.cycles". A table without rows gets the columns of the object body["blank"], if any.
 * Returns 0. */
int reply_json(struct request *request, json_t *body, const char *rows);

/* Takes the buffer's contents. Returns 0. */
int reply_text(struct request *request, const char *content_type, struct buf *body);

/* A status other than 200 for the reply. */
void reply_status(struct request *request, unsigned status);
