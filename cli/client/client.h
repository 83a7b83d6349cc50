/* Requests to the daemon on its Unix socket, or to the site's. Build paths with cli/client/url.h.
 *
 * A failure carries the daemon's own words where it answered: -EINVAL for 400, -EPERM for 401 and
 * 403, -ENOENT for 404, -EEXIST for 409, -EFBIG for 413 and -EIO for the rest. Where it did not,
 * -ECONNREFUSED or -ETIMEDOUT, with what to do about it. */
#pragma once

#include "cli/client/url.h"
#include "cli/output/csv_pages.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

/* Where the configuration names a site, and nothing listens on *socket or with `always`, points
 * *socket at the site's URL, which the functions below then take in place of a path. */
int client_choose_site(const char **socket, bool always, struct error *error);

/* *answer is a new reference. */
int client_get(const char *socket, const char *path, json_t **answer, struct error *error);

/* The same for a paged list, which it follows until the array `rows` has `limit` items.
 * `after` is the cursor to start from, or NULL. */
int client_get_list(const char *socket, const char *path, const char *rows, size_t limit,
                    const char *after, json_t **answer, struct error *error);

/* The same as CSV. `limit` is 0 for a route that has no pages. */
int client_get_csv(const char *socket, const char *path, size_t limit, const char *after,
                   struct csv_pages *pages, struct error *error);

/* POST or PUT. `body` and `answer` may be NULL. */
int client_send(const char *socket, const char *method, const char *path, const json_t *body,
                json_t **answer, struct error *error);

/* The same with bytes both ways: `body` is NULL for a GET, and `answer` is emptied first. */
int client_exchange(const char *socket, const char *method, const char *path, const char *body,
                    struct buf *answer, struct error *error);

/* Moves *cursor to that member of the last line in a page of /v1/export, which is not empty. */
int client_advance(const struct buf *lines, const char *member, int64_t *cursor,
                   struct error *error);
