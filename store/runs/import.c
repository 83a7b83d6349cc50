#include "store/runs/import.h"

#include "lib/runs/figures.h"
#include "lib/runs/merge.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "store/runs/node_work.h"
#include "store/runs/sql.h"
#include "store/runs/stored_run.h"
#include "store/runs/thread_blocks.h"

/* How many of an id's runs are tried, latest first, for one that a node's run belongs to. */
#define CANDIDATE_LIMIT 16

/* Summaries follow many runs at once, for speed, and no more than this many bytes of them. */
#define STALE_LIMIT_BYTES (4 << 20)

/* A job of more nodes than this, which send their runs, is merged at once only when all have ended.
 */
#define FEW_NODES 8

struct import {
    sqlite3 *db;
    struct error *error;
    int64_t node;
    int64_t lowest_key;
    struct stale stale;
    json_t *to_merge;    /* the keys, as member names, of merged runs with a changed node */
    json_t *to_renumber; /* [id, scope] of those whose runs came out of order, under "scope id" */
};

static void note_merge(struct import *import, int64_t key)
{
    AUTO_FREE char *name = xasprintf("%lld", (long long)key);
    json_put(import->to_merge, name, json_integer(key));
}

static void note_renumber(struct import *import, const struct run *run)
{
    AUTO_FREE char *name = xasprintf("%lld %s", (long long)run->scope, run->id);
    json_put(import->to_renumber, name, json_pack("[sI]", run->id, (json_int_t)run->scope));
}

/* Times that were shown, or written by hand, have lost their microseconds. */
static int64_t start_slack_us(const struct run *run)
{
    return run->start_us % 1000 ? 0 : 999;
}

/* A hook that comes late can move the start of an ended run, and change its id. So a run is also
 * known by its end, and by the serial that its node's sender gives. */
static int find_same(struct import *import, const struct run *run, struct stored_run *same)
{
#define OF_NODE                                                                                    \
    "FROM runs INDEXED BY runs_by_node WHERE job_id = ?1 AND scope IS ?2 AND host IS ?3 "          \
    "AND coalesce(cluster = ?8, 1) "
    int64_t key, end_us = run->daemon_id && run->end_us ? run->end_us : -1;
    sqlite3_stmt *statement = sql_query(
        import->db,
        "SELECT key " OF_NODE "AND start_us BETWEEN ?5 AND ?6 AND coalesce(daemon_id = ?4, 1) "
        "UNION ALL SELECT key FROM (SELECT key, end_us " OF_NODE
        "AND start_us <= ?7 AND daemon_id = ?4 ORDER BY start_us DESC LIMIT 1) WHERE end_us = ?7",
        "tkttiikt", run->id, run->scope, run->host, run->daemon_id, run->start_us,
        run->start_us + start_slack_us(run), end_us, run->cluster);
    int r = sql_finish(import->db, statement, &key, import->error);
    if (r == 0 && run->key > 0)
        r = sql_finish(import->db,
                       sql_query(import->db,
                                 "SELECT key FROM site_runs WHERE node = ? AND serial = ?", "ii",
                                 import->node, run->key),
                       &key, import->error);
    return r <= 0 ? r : stored_run_get(import->db, key, 0, same, import->error);
}

static bool records_equal(const struct run *stored, const struct run *run)
{
    struct run alike = *run;
    alike.number = stored->number;
    run_copy_usual(&alike, stored);
    AUTO_BUF struct buf a = {0}, b = {0};
    run_add_record(&a, stored, NULL, -1);
    run_add_record(&b, &alike, NULL, -1);
    return streq(a.data, b.data);
}

/* Where one of the two is running. Of two with one cursor, the running one was made after the other
 * was stored: the job has gone on to a further step, or its silent node is back. */
static bool is_later(const struct run *run, int64_t version, const struct stored_run *old)
{
    bool known = version != -1 && old->meta.version != -1;
    if (known && version != old->meta.version)
        return version > old->meta.version;
    if (run->state != RUN_RUNNING)
        return !known;
    if (old->run->state != RUN_RUNNING)
        return known && run->runtime_s > old->run->runtime_s;
    return !(run->runtime_s < old->run->runtime_s);
}

/* 1 if the run is to replace the stored one. */
static int supersedes(struct import *import, struct run *run, int64_t version,
                      const struct stored_run *old)
{
    int64_t cut_us = old->run->start_us - run->start_us;
    bool running = run->state == RUN_RUNNING || old->run->state == RUN_RUNNING;
    if (old->meta.origin != ORIGIN_IMPORTED || (cut_us > 0 && cut_us <= start_slack_us(run)) ||
        (running ? !is_later(run, version, old) : version != -1 && version < old->meta.version))
        return 0;
    if (running && (run->state != old->run->state || run->runtime_s > old->run->runtime_s))
        return 1;
    int r = runs_get_parts(import->db, old->run, run->parts, import->error);
    thread_blocks_round(old->run);
    return r < 0 ? r : !records_equal(old->run, run);
}

/* 1 if the run is another node's share of that stored job. */
static int belongs_to(struct import *import, const struct run *run, const struct stored_run *job)
{
    if (!run_same_job(run, job->run))
        return 0;
    if (job->meta.origin != ORIGIN_MERGED)
        return job->run->host && !run_same_node(run, job->run);
    sqlite3_stmt *statement = sql_query(
        import->db,
        "SELECT 1 FROM runs WHERE part_of = ? AND host = ? AND coalesce(daemon_id = ?, 1)", "itt",
        job->run->key, run->host, run->daemon_id);
    int r = sql_finish(import->db, statement, NULL, import->error);
    return r < 0 ? r : !r;
}

static int find_candidates(struct import *import, const struct run *run, struct run_refs *refs)
{
    int64_t last_us = run->end_us ? MAX(run->end_us, run->start_us) : INT64_MAX;
    AUTO_STATEMENT sqlite3_stmt *statement = sql_query(
        import->db,
        "SELECT key FROM ("
        " SELECT key, host, daemon_id, end_us FROM runs INDEXED BY runs_by_id "
        " WHERE job_id = ?1"
        " AND scope IS NULL AND start_us <= ?2 AND part_of IS NULL ORDER BY start_us DESC LIMIT ?3"
        ") WHERE (host IS NOT ?4 OR daemon_id <> ?5) AND (end_us IS NULL OR end_us >= ?6 - "
        "1000000)",
        "tiitti", run->id, last_us, (int64_t)CANDIDATE_LIMIT, run->host, run->daemon_id,
        run->start_us);
    int r;
    while ((r = sql_step(import->db, statement, import->error)) > 0)
        APPEND(refs->items, refs->count)->key = sqlite3_column_int64(statement, 0);
    return r;
}

/* Makes a stored run, or the nodes of a stored merged run, parts of `whole`. */
static int absorb(struct import *import, const struct stored_run *job, int64_t whole)
{
    sqlite3 *db = import->db;
    bool merged = job->meta.origin == ORIGIN_MERGED;
    const char *sql = merged ? "UPDATE runs SET part_of = ? WHERE part_of = ?"
                             : "UPDATE runs SET part_of = ?, compared = 0 WHERE key = ?";
    int r = store_withdraw(db, job, &import->stale, import->error);
    if (r >= 0)
        r = sql_finish(db, sql_query(db, sql, "ii", whole, job->run->key), NULL, import->error);
    if (r < 0)
        return r;
    if (merged) {
        r = node_work_move(db, job->run->key, whole, import->error);
        return r < 0 ? r : row_delete(db, job->run->key, import->error);
    }
    struct row_meta meta = job->meta;
    meta.part_of = whole;
    return store_enter_rows(db, job->run, &meta, import->error);
}

/* 1 if a node has a run in both: its id came round again, and they are two jobs. */
static int share_a_node(struct import *import, int64_t whole, const struct stored_run *job)
{
    sqlite3_stmt *statement =
        sql_query(import->db,
                  "SELECT 1 FROM runs AS a CROSS JOIN runs AS b "
                  "WHERE (a.part_of = ?2 OR a.key = ?2) AND b.part_of = ?1 AND b.host = a.host "
                  "AND coalesce(b.daemon_id = a.daemon_id, 1)",
                  "ii", whole, job->run->key);
    return sql_finish(import->db, statement, NULL, import->error);
}

/* Merges the run into the stored job, and says in *whole under which key. The cost does not depend
 * on how many nodes the job has already. */
static int join_first(struct import *import, struct run *run, const struct stored_run *job,
                      int64_t *whole)
{
    static const struct stored_run none = {0};
    bool merged = job->meta.origin == ORIGIN_MERGED;
    AUTO_RUN struct run *sum = run_merge(job->run, run);
    *whole = sum->key = merged ? job->run->key : --import->lowest_key;
    run->number = sum->number;
    int r = merged ? 0 : absorb(import, job, sum->key);
    if (r < 0)
        return r;
    return store_run(import->db, sum, ROW_META(ORIGIN_MERGED), merged ? job : &none, &import->stale,
                     import->error);
}

/* The run overlaps a second stored job too, and so shows that the two are one. */
static int join_further(struct import *import, const struct stored_run *job, int64_t whole)
{
    /* A node that does not know its cluster overlaps both clusters' jobs. */
    sqlite3_stmt *statement =
        sql_query(import->db, "SELECT 1 FROM runs WHERE part_of = ? AND cluster <> ?", "it", whole,
                  job->run->cluster);
    int r = sql_finish(import->db, statement, NULL, import->error);
    if (r == 0)
        r = share_a_node(import, whole, job);
    if (r != 0)
        return MIN(r, 0);
    AUTO_FREE char *name = xasprintf("%lld", (long long)job->run->key);
    json_object_del(import->to_merge, name);
    note_merge(import, whole);
    note_renumber(import, job->run);
    return absorb(import, job, whole);
}

/* Sets *whole to the key of the merged run that the run is now counted in, or leaves it as it is.
 */
static int join(struct import *import, struct run *run, int64_t *whole)
{
    if (run->scope != SCOPE_SYSTEM || !run->host)
        return 0;
    AUTO_REFS struct run_refs refs = {0};
    int r = find_candidates(import, run, &refs);
    for (size_t i = 0; r >= 0 && i < refs.count; i++) {
        if (refs.items[i].key == *whole)
            continue;
        AUTO_STORED_RUN struct stored_run job = {0};
        if ((r = stored_run_get(import->db, refs.items[i].key, RUN_MERGED_PARTS, &job,
                                import->error)) >= 0 &&
            (r = belongs_to(import, run, &job)) > 0)
            r = *whole == -1 ? join_first(import, run, &job, whole)
                             : join_further(import, &job, *whole);
    }
    return r;
}

static int check_order(struct import *import, const struct run *run)
{
    sqlite3_stmt *statement = sql_query(import->db,
                                        "SELECT 1 FROM runs INDEXED BY runs_by_id WHERE job_id = ? "
                                        "AND scope IS ? AND start_us > ? AND part_of IS NULL",
                                        "tki", run->id, run->scope, run->start_us);
    int r = sql_finish(import->db, statement, NULL, import->error);
    if (r > 0)
        note_renumber(import, run);
    return r;
}

static int note_changed_part(struct import *import, int64_t whole, bool has_ended)
{
    int r = 0;
    if (import->node != IMPORT_BY_HAND)
        r = sql_finish(
            import->db,
            sql_query(import->db,
                      "SELECT 1 FROM runs WHERE key = ?1 AND merged_nodes > ?2 AND (NOT ?3 "
                      "OR EXISTS (SELECT 1 FROM runs INDEXED BY runs_running_parts "
                      "WHERE part_of = ?1 AND state = 'running'))",
                      "iii", whole, (int64_t)FEW_NODES, (int64_t)has_ended),
            NULL, import->error);
    if (r == 0)
        note_merge(import, whole);
    return r > 0 ? store_merged_later(import->db, whole, import->error) : r;
}

/* An import by hand leaves a run to the node that sent it, with the serial that it gave. */
static int note_heard(struct import *import, const struct run *run, int64_t serial)
{
    int64_t heard_us = run->state == RUN_RUNNING ? clock_ns(CLOCK_REALTIME) / NS_PER_US : -1;
    sqlite3_stmt *statement =
        sql_query(import->db,
                  "INSERT INTO site_runs VALUES (?1, ?2, ?3, ?4) ON CONFLICT (key) "
                  "DO UPDATE SET serial = coalesce(?3, serial), heard_us = ?4",
                  "ikkk", run->key, import->node, serial, heard_us);
    return sql_finish(import->db, statement, NULL, import->error);
}

static int add_run(struct import *import, struct run *run, struct row_meta meta)
{
    run->key = --import->lowest_key;
    int r = join(import, run, &meta.part_of);
    if (r >= 0 && meta.part_of == -1)
        r = check_order(import, run);
    return r < 0 ? r
                 : store_run(import->db, run, meta, &(struct stored_run){0}, &import->stale,
                             import->error);
}

/* A run that has grown may now overlap other nodes' runs of its job. */
static int replace_run(struct import *import, struct run *run, struct row_meta meta,
                       const struct stored_run *old)
{
    run->key = old->run->key;
    bool renamed = !streq(run->id, old->run->id), was_open = old->run->state != RUN_FINISHED;
    int r = renamed || was_open || run->state == RUN_RUNNING ? join(import, run, &meta.part_of) : 0;
    if (renamed || meta.part_of != old->meta.part_of)
        note_renumber(import, run);
    if (r >= 0)
        r = store_run(import->db, run, meta, old, &import->stale, import->error);
    return r < 0 || old->meta.part_of == -1
               ? r
               : note_changed_part(import, meta.part_of, was_open && run->state != RUN_RUNNING);
}

/* 1 if the stored run is the importer's to replace. */
static int may_replace(struct import *import, const struct stored_run *old)
{
    if (import->node == IMPORT_BY_HAND)
        return 1;
    return db_integers(import->db, "SELECT 1 FROM site_runs WHERE key = ? AND node = ?",
                       (int64_t[]){old->run->key, import->node}, 2, import->error);
}

/* A node may well offer a run that came by hand. Only where it has news of that run is something
 * lost, and then its admin must hear of it. */
static int pass_over(struct import *import, const struct run *run, int64_t version,
                     const struct stored_run *old)
{
    if (run->state != RUN_RUNNING && version <= old->meta.version)
        return 0;
    return FAIL(import->error, EINVAL,
                "a node may replace only the runs that it sent itself, and the site has job "
                "\"%.100s\" from an import by hand or under another secret; an admin can import "
                "it once it has ended",
                run->id);
}

static int import_run(struct import *import, struct run *run, int64_t version,
                      struct import_counts *counts)
{
    AUTO_STORED_RUN struct stored_run old = {.meta = ROW_META(ORIGIN_IMPORTED)};
    int64_t serial = run->key;
    int r = find_same(import, run, &old);
    if (r < 0 || (r = old.run ? may_replace(import, &old) : 1) < 0)
        return r;
    if (r == 0) {
        counts->unchanged++;
        return pass_over(import, run, version, &old);
    }
    thread_blocks_round(run);
    /* Pruning a node's database does not prune the site's. */
    if (old.run && run->pruned_us) {
        run_drop_parts(run, RUN_ALL_PARTS);
        run->pruned_us = old.run->pruned_us;
    }
    if (old.run && (r = supersedes(import, run, version, &old)) <= 0) {
        counts->unchanged++;
        bool goes_on = run->state == RUN_RUNNING && old.run->state == RUN_RUNNING;
        return r == 0 && goes_on && old.meta.origin == ORIGIN_IMPORTED
                   ? note_heard(import, old.run, serial)
                   : r;
    }

    struct row_meta meta = old.meta;
    meta.version = version;
    run->number = -1;
    ++*(old.run ? &counts->updated : &counts->added);
    r = old.run ? replace_run(import, run, meta, &old) : add_run(import, run, meta);
    bool followed = import->node != IMPORT_BY_HAND || run->state == RUN_RUNNING ||
                    (old.run && old.run->state == RUN_RUNNING);
    return r >= 0 && followed ? note_heard(import, run, serial) : r;
}

static int renumber(struct import *import, const char *id, int64_t scope)
{
    sqlite3_stmt *statement = sql_query(
        import->db,
        "UPDATE runs SET number = place FROM ("
        " SELECT key AS found, row_number() OVER (ORDER BY start_us, number) AS place "
        " FROM runs INDEXED BY runs_by_number WHERE job_id = ? AND scope IS ? AND part_of IS NULL"
        ") WHERE key = found AND number <> place",
        "tk", id, scope);
    return sql_finish(import->db, statement, NULL, import->error);
}

static int finish(struct import *import)
{
    const char *name;
    json_t *value;
    int r;
    json_object_foreach (import->to_merge, name, value)
        if ((r = store_merged(import->db, json_integer_value(value), &import->stale,
                              import->error)) < 0)
            return r;
    json_object_foreach (import->to_renumber, name, value)
        if ((r = renumber(import, json_string_value(json_array_get(value, 0)),
                          json_integer_value(json_array_get(value, 1)))) < 0)
            return r;
    return summaries_update(import->db, &import->stale, import->error);
}

int runs_import(sqlite3 *db, import_source *source, void *context, int64_t node,
                struct import_counts *counts, struct error *error)
{
    AUTO_JSON json_t *to_merge = json_object(), *to_renumber = json_object();
    struct import import = {db, error, node, .to_merge = to_merge, .to_renumber = to_renumber};
    *counts = (struct import_counts){0};
    int r = sql_finish(
        db,
        db_prepare(db, "SELECT min(lowest_key, coalesce((SELECT min(key) FROM runs), 0)) "
                       "FROM pruned_marks"),
        &import.lowest_key, error);
    import.lowest_key = MIN(import.lowest_key, -1);

    while (r >= 0) {
        AUTO_RUN struct run *run = NULL;
        int64_t version = -1;
        if ((r = source(context, &run, &version, error)) <= 0)
            break;
        r = import_run(&import, run, version, counts);
        if (r >= 0 && import.stale.encoded.length > STALE_LIMIT_BYTES)
            r = summaries_update(db, &import.stale, error);
    }
    if (r >= 0)
        r = finish(&import);
    stale_release(&import.stale);
    return r;
}
