/* What a site's database does beyond importing: it keeps each node's cursor, and notices the runs
 * whose node has gone silent. Both work inside the caller's transaction. */
#pragma once

#include "store/runs/import.h"

struct node_batch {
    const char *host, *daemon_id, *secret;
    /* The node says that the batch has all its ended runs with a cursor in this range. */
    int64_t after, through;
};

/* Notes that the node was heard. Gives its number, and the cursor up to which the site has all its
 * runs. That moves only if the batch leaves no gap; it moves back for a node that sends everything
 * anew. Whoever gives a node's names without its secret is another node. */
int site_note_batch(sqlite3 *db, const struct node_batch *batch, int64_t *node, int64_t *cursor,
                    struct error *error);

/* Marks as lost the imported running runs of which nothing has come since `silent_since_us`, and
 * makes the merged runs that imports left for later. */
int site_keep_up(sqlite3 *db, int64_t silent_since_us, struct error *error);
