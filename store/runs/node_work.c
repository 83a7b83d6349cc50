#include "store/runs/node_work.h"

#include "lib/util/alloc.h"
#include "store/runs/sql.h"

/* A node is slow once it was so in this many runs more than it was not, counting back. It is
 * healthy once it was like its peers in as many, or after RUNS_LOOKED_AT. */
#define CONVINCING_RUNS 3
#define RUNS_LOOKED_AT 24

#define WORK_COLUMNS                                                                               \
    "key, start_us, host_hash, hardware, flags, runtime_s, cpu_s, instructions, cycles, "          \
    "package_w, node_w"

int node_work_put(sqlite3 *db, const struct run *run, const struct row_meta *meta,
                  struct error *error)
{
    struct node_work work;
    /* A node's own database has no other nodes. */
    if ((meta->origin != ORIGIN_IMPORTED && meta->part_of == -1) || !node_work_of(run, &work))
        return 0;
    int64_t kind = meta->part_of != -1 ? meta->part_of : node_work_kind(run);
    if (kind == -1)
        return 0;
    sqlite3_stmt *statement = sql_query(
        db,
        "REPLACE INTO node_work (kind, host, " WORK_COLUMNS ") VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)",
        "itiiiiiffffff", kind, run->host, work.key, work.start_us, work.host, work.hardware,
        work.flags, work.runtime_s, work.cpu_s, work.instructions, work.cycles, work.package_w,
        work.node_w);
    return sql_finish(db, statement, NULL, error);
}

int node_work_delete(sqlite3 *db, int64_t key, struct error *error)
{
    return db_integers(db, "DELETE FROM node_work WHERE key = ?", &key, 1, error);
}

int node_work_move(sqlite3 *db, int64_t from, int64_t to, struct error *error)
{
    return db_integers(db, "UPDATE node_work SET kind = ?2 WHERE kind = ?1", (int64_t[]){from, to},
                       2, error);
}

static struct node_work read_work(sqlite3_stmt *row)
{
    return (struct node_work){
        sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2),
        sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4), sql_figure(row, 5),
        sql_figure(row, 6),           sql_figure(row, 7),           sql_figure(row, 8),
        sql_figure(row, 9),           sql_figure(row, 10)};
}

struct works {
    struct node_work *items;
    size_t count;
};

static void works_release(struct works *works)
{
    free(works->items);
}
#define AUTO_WORKS __attribute__((cleanup(works_release)))

static int add_works(sqlite3 *db, sqlite3_stmt *query, struct works *works, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *row = query;
    int r;
    while ((r = sql_step(db, row, error)) > 0)
        *APPEND(works->items, works->count) = read_work(row);
    return r;
}

/* An array can put hundreds of tasks on one node at once, and those are passed over. */
#define NEIGHBOURS(side, order)                                                                    \
    "SELECT * FROM (SELECT " WORK_COLUMNS                                                          \
    " FROM node_work WHERE kind = ? AND (start_us, key) " side " (?, ?) ORDER BY start_us " order  \
    ", key " order " LIMIT 256) WHERE host_hash <> ? LIMIT ?"

/* Gives an enum node_comparison. */
static int compare_stored(sqlite3 *db, int64_t kind, const struct node_work *own,
                          struct slow_node *slow, struct error *error)
{
    AUTO_WORKS struct works works = {0};
    size_t index = 0;
    for (int later = 0; later < 2; later++) {
        sqlite3_stmt *query =
            sql_query(db, later ? NEIGHBOURS(">", "ASC") : NEIGHBOURS("<", "DESC"), "iiiii", kind,
                      own->start_us, own->key, own->host, (int64_t)PEERS_EACH_SIDE);
        if (later) {
            index = works.count;
            *APPEND(works.items, works.count) = *own;
        }
        int r = add_works(db, query, &works, error);
        if (r < 0)
            return r;
    }
    return (int)node_compare(works.items, works.count, index, kind < 0, slow);
}

/* Gives 1 if the node's last runs to start in that time show it to be slow. */
static int judge_host(sqlite3 *db, const char *host, int64_t since_us, int64_t until_us,
                      struct node_record *record, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *row = sql_query(
        db,
        "SELECT " WORK_COLUMNS ", kind FROM node_work INDEXED BY node_work_by_host "
        "WHERE host = ? AND start_us >= ? AND start_us < ? ORDER BY start_us DESC LIMIT ?",
        "tiii", host, since_us, until_us, (int64_t)RUNS_LOOKED_AT);
    *record = (struct node_record){0};
    double counted_us = INFINITY;
    int r;
    while ((r = sql_step(db, row, error)) > 0) {
        struct node_work work = read_work(row);
        int64_t kind = sqlite3_column_int64(row, 11);
        /* Jobs that shared the node at one time may all have had one bad neighbour. */
        if (work.flags & WORK_SHARED &&
            (double)work.start_us + work.runtime_s * US_PER_S > counted_us)
            continue;
        struct slow_node slow;
        if ((r = compare_stored(db, kind, &work, &slow, error)) < 0)
            return r;
        if (r == NODE_NOT_COMPARED)
            continue;
        counted_us = (double)work.start_us;
        record->compared_runs++;
        if (r == NODE_SLOW && !record->slow_runs++) {
            record->latest = slow;
            record->latest_key = kind < 0 ? kind : work.key;
        }
        int healthy = record->compared_runs - record->slow_runs;
        if (healthy == CONVINCING_RUNS || record->slow_runs - healthy == CONVINCING_RUNS)
            return healthy < CONVINCING_RUNS;
    }
    return r;
}

/* Adds the node that was slow in that run, if the run is enough to tell or others agree. */
static int add_if_sure(sqlite3 *db, const struct node_work *work, const struct slow_node *slow,
                       struct slow_nodes *list, struct error *error)
{
    /* Counting back from a little later names the first of the slow runs too. */
    AUTO_STATEMENT sqlite3_stmt *row = sql_query(
        db,
        "SELECT host, (SELECT max(start_us) + 1 FROM (SELECT start_us FROM node_work WHERE "
        "host = own.host AND start_us >= own.start_us ORDER BY start_us LIMIT ?)) "
        "FROM node_work AS own WHERE key = ?",
        "ii", (int64_t)CONVINCING_RUNS, work->key);
    struct node_record record;
    int r = sql_step(db, row, error);
    if (r > 0 && !slow->conclusive)
        r = judge_host(db, sql_text(row, 0), 0, sqlite3_column_int64(row, 1), &record, error);
    if (r > 0)
        slow_nodes_add(list, slow, sql_text(row, 0));
    return r;
}

int node_work_find_slow(sqlite3 *db, const struct run *run, struct slow_nodes *list,
                        struct error *error)
{
    struct slow_node slow;
    if (run->host) {
        AUTO_STATEMENT sqlite3_stmt *row = sql_query(
            db, "SELECT " WORK_COLUMNS ", kind FROM node_work WHERE key = ?", "i", run->key);
        int r = sql_step(db, row, error);
        if (r <= 0)
            return r;
        struct node_work work = read_work(row);
        r = compare_stored(db, sqlite3_column_int64(row, 11), &work, &slow, error);
        return r == NODE_SLOW ? add_if_sure(db, &work, &slow, list, error) : r;
    }
    AUTO_WORKS struct works works = {0};
    int r = add_works(db,
                      sql_query(db,
                                "SELECT " WORK_COLUMNS
                                " FROM node_work WHERE kind = ? ORDER BY start_us, key",
                                "i", run->key),
                      &works, error);
    for (size_t i = 0; r >= 0 && i < works.count && list->count < ARRAY_LEN(list->items); i++)
        if (node_compare(works.items, works.count, i, true, &slow) == NODE_SLOW)
            r = add_if_sure(db, &works.items[i], &slow, list, error);
    return r;
}

/* Moves to the next host by name, and gives 1; or 0 after the last. */
static int next_host(sqlite3 *db, char **host, struct error *error)
{
    AUTO_FREE char *after = TAKE(*host);
    AUTO_STATEMENT sqlite3_stmt *row =
        sql_query(db, "SELECT host FROM node_work WHERE host > ? ORDER BY host LIMIT 1", "t",
                  after ? after : "");
    int r = sql_step(db, row, error);
    if (r > 0)
        *host = xstrdup(sql_text(row, 0));
    return r;
}

int node_work_visit_slow(sqlite3 *db, int64_t since_us, int64_t until_us, slow_node_visitor *visit,
                         void *context, struct error *error)
{
    AUTO_FREE char *host = NULL;
    int r;
    while ((r = next_host(db, &host, error)) > 0) {
        struct node_record record;
        if ((r = judge_host(db, host, since_us, until_us, &record, error)) < 0)
            return r;
        /* One job is enough where it is conclusive, until the node has done well in a few more. */
        if (!r && !record.latest.conclusive)
            continue;
        snprintf(record.latest.host, sizeof(record.latest.host), "%s", host);
        if ((r = visit(context, &record, error)) < 0)
            return r;
    }
    return r;
}
