#include "store/runs/import.h"

#include "lib/runs/figures.h"
#include "lib/runs/merge.h"
#include "lib/util/alloc.h"
#include "store/runs/sql.h"
#include "store/runs/stored_run.h"
#include "store/runs/thread_blocks.h"

/* How many of an id's runs are tried, latest first, for one that a node's run belongs to. */
#define CANDIDATE_LIMIT 16

/* Summaries follow many runs at once, for speed, and no more than this many bytes of them. */
#define STALE_LIMIT_BYTES (4 << 20)

struct import {
    sqlite3 *db;
    struct error *error;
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

/* By its start; or by its end, since a hook that comes late can move the start of an ended run. */
static int find_same(struct import *import, const struct run *run, struct stored_run *same)
{
#define OF_NODE                                                                                    \
    "FROM runs INDEXED BY runs_by_node WHERE job_id = ?1 AND scope IS ?2 AND host IS ?3 "
    int64_t key, end_us = run->daemon_id && run->end_us ? run->end_us : -1;
    sqlite3_stmt *statement = sql_query(
        import->db,
        "SELECT key " OF_NODE "AND start_us BETWEEN ?5 AND ?6 AND coalesce(daemon_id = ?4, 1) "
        "UNION ALL SELECT key FROM (SELECT key, end_us " OF_NODE
        "AND start_us <= ?7 AND daemon_id = ?4 ORDER BY start_us DESC LIMIT 1) WHERE end_us = ?7",
        "tkttiik", run->id, run->scope, run->host, run->daemon_id, run->start_us,
        run->start_us + start_slack_us(run), end_us);
    int r = sql_finish(import->db, statement, &key, import->error);
    return r <= 0 ? r : stored_run_get(import->db, key, RUN_ALL_PARTS, same, import->error);
}

static bool records_equal(const struct run *stored, const struct run *run)
{
    struct run alike = *run;
    alike.number = stored->number;
    if (alike.usual_runs == -1)
        run_copy_usual(&alike, stored);
    AUTO_BUF struct buf a = {0}, b = {0};
    run_add_record(&a, stored, NULL, -1);
    run_add_record(&b, &alike, NULL, -1);
    return streq(a.data, b.data);
}

static bool supersedes(const struct run *run, int64_t version, const struct stored_run *old)
{
    int64_t cut_us = old->run->start_us - run->start_us;
    if (old->meta.origin != ORIGIN_IMPORTED || (cut_us > 0 && cut_us <= start_slack_us(run)) ||
        (run->state == RUN_RUNNING && old->run->state != RUN_RUNNING) ||
        (version != -1 && version < old->meta.version))
        return false;
    return !records_equal(old->run, run);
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
    return r < 0 || !merged ? r : row_delete(db, job->run->key, import->error);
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
    int r = share_a_node(import, whole, job);
    if (r != 0)
        return MIN(r, 0);
    AUTO_FREE char *name = xasprintf("%lld", (long long)job->run->key);
    json_object_del(import->to_merge, name);
    note_merge(import, whole);
    note_renumber(import, job->run);
    return absorb(import, job, whole);
}

/* Sets *whole to the key of the merged run that the run is now counted in, or leaves it -1. */
static int join(struct import *import, struct run *run, int64_t *whole)
{
    if (run->scope != SCOPE_SYSTEM || !run->host)
        return 0;
    AUTO_REFS struct run_refs refs = {0};
    int r = find_candidates(import, run, &refs);
    for (size_t i = 0; r >= 0 && i < refs.count; i++) {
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

static int import_run(struct import *import, struct run *run, int64_t version,
                      struct import_counts *counts)
{
    AUTO_STORED_RUN struct stored_run old = {.meta = ROW_META(ORIGIN_IMPORTED)};
    int r = find_same(import, run, &old);
    if (r < 0)
        return r;
    thread_blocks_round(run);
    if (old.run)
        thread_blocks_round(old.run);
    /* Pruning a node's database does not prune the site's. */
    if (old.run && run->pruned_us) {
        run_drop_parts(run, RUN_ALL_PARTS);
        run_drop_parts(old.run, RUN_ALL_PARTS);
        run->pruned_us = old.run->pruned_us;
    }
    if (old.run && !supersedes(run, version, &old)) {
        counts->unchanged++;
        return 0;
    }

    struct row_meta meta = old.meta;
    meta.version = version;
    run->number = -1;
    if (old.run) {
        counts->updated++;
        run->key = old.run->key;
        if (meta.part_of != -1)
            note_merge(import, meta.part_of);
    } else {
        counts->added++;
        run->key = --import->lowest_key;
        if ((r = join(import, run, &meta.part_of)) < 0 ||
            (meta.part_of == -1 && (r = check_order(import, run)) < 0))
            return r;
    }
    return store_run(import->db, run, meta, &old, &import->stale, import->error);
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

int runs_import(sqlite3 *db, import_source *source, void *context, struct import_counts *counts,
                struct error *error)
{
    AUTO_JSON json_t *to_merge = json_object(), *to_renumber = json_object();
    struct import import = {db, error, .to_merge = to_merge, .to_renumber = to_renumber};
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
