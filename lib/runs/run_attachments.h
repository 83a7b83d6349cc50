/* The parts of a run that are one object each, such as its time line. A row in attachment_table[]
 * is all that copying, merging, export, import, storage and pruning need to know of one. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

/* No function is given NULL for an object. */
struct attachment {
    const char *name; /* its member of an exported run, and its `part` in the database */
    unsigned flag;    /* enum run_part */
    size_t offset;    /* of its pointer in struct run, which is NULL where the run has none */

    void *(*copy)(const void *object);
    void (*free)(void *object);
    size_t (*bytes)(const void *object);          /* in memory */
    void *(*merge)(const void *a, const void *b); /* a new one for two nodes' */

    /* What is read back must be written the same again, so that an import can tell a run that it
     * has already. The readers give NULL and a reason for bad input. */
    json_t *(*to_json)(const void *object);
    void *(*from_json)(const json_t *json, struct error *error);
    void (*pack)(const void *object, struct buf *out);
    void *(*unpack)(const void *data, size_t size, struct error *error);

    /* In place of `merge`, for one that can say itself how much of the job it covers. */
    void *(*merge_runs)(const struct run *a, const struct run *b);
};

/* Ends with a row without a name. */
extern const struct attachment attachment_table[];

#define ATTACHMENTS_FOREACH(each)                                                                  \
    for (const struct attachment *each = attachment_table; (each)->name; (each)++)

void *attachment_get(const struct run *run, const struct attachment *attachment);

/* Does not free what the run had. */
void attachment_set(struct run *run, const struct attachment *attachment, void *object);
