/* The table `node_work`, in which a node's run lies beside those that it can be compared with: the
 * other nodes' of its job, or like jobs on one node. They are compared when asked, so that the
 * order in which they arrive does not matter. */
#pragma once

#include "lib/analysis/slow_node.h"
#include "store/runs/rows.h"

/* Gives the run a row if it says something of its node. */
int node_work_put(sqlite3 *db, const struct run *run, const struct row_meta *meta,
                  struct error *error);
int node_work_delete(sqlite3 *db, int64_t key, struct error *error);

/* Follows the nodes of a merged run into another. */
int node_work_move(sqlite3 *db, int64_t from, int64_t to, struct error *error);

/* Adds the nodes that were slow in that run: by its own evidence, or in the runs around it too. */
int node_work_find_slow(sqlite3 *db, const struct run *run, struct slow_nodes *list,
                        struct error *error);

/* How a node did in its last runs that could be compared. */
struct node_record {
    int slow_runs, compared_runs;
    struct slow_node latest; /* of those in which it was slow */
    int64_t latest_key;      /* of that run, or of the merged run that includes it */
};

/* Visits each node that its last runs to start in that time show to be slow, by name. */
typedef int slow_node_visitor(void *context, const struct node_record *record, struct error *error);
int node_work_visit_slow(sqlite3 *db, int64_t since_us, int64_t until_us, slow_node_visitor *visit,
                         void *context, struct error *error);
