/* The runs and documents that wait to be written, each in its latest version only. A zeroed
 * backlog is empty. */
#pragma once

#include "lib/runs/run.h"
#include "store/db.h"

#define BACKLOG_LIMIT_BYTES (32 << 20)

struct document {
    char *name;
    char *text; /* NULL: to be deleted */
};

struct backlog {
    struct run_list runs; /* in the order in which each was first put */
    struct document *documents;
    size_t n_documents;
    size_t bytes; /* of the runs */
};

/* Takes the run. It inherits the parts that it lacks from the version that it replaces. To stay
 * within the limit it drops running runs, which will come again; then sums up ended runs' threads,
 * which their `limits` say; then drops users' own runs, and the scheduler's last. Returns how many
 * ended runs were dropped. */
size_t backlog_put_run(struct backlog *backlog, struct run *run);
void backlog_put_document(struct backlog *backlog, const char *name, const char *text);

/* Puts back what could not be written, under anything newer, and empties `older`. Returns how many
 * runs were dropped. */
size_t backlog_restore(struct backlog *backlog, struct backlog *older);

/* Writes all of it inside the caller's transaction. On -EINVAL the run that the database refused
 * has been dropped, and the rest may be tried again. */
int backlog_write(struct backlog *backlog, sqlite3 *db, struct error *error);

void backlog_release(struct backlog *backlog);
