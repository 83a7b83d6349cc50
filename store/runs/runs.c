#include "lib/runs/merge.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "store/runs/app_runs.h"
#include "store/runs/configurations.h"
#include "store/runs/consumption_rows.h"
#include "store/runs/node_work.h"
#include "store/runs/sql.h"
#include "store/runs/stored_run.h"
#include "store/runs/waste_rows.h"

#define NEXT_TO_RECOUNT "SELECT key, waste_only FROM runs_to_recount"
#define RECOUNT_BATCH 10000 /* runs, to bound the memory */

static bool in_summaries(const struct run *run, const struct row_meta *meta)
{
    return run && run->state != RUN_RUNNING && meta->part_of == -1;
}

/* An epilog often adds no more than an exit code to a run that has ended. */
static bool summarized_alike(const struct run *a, const struct run *b)
{
    if (!streq(a->app, b->app) || a->uid != b->uid || run_is_claimed(a) != run_is_claimed(b))
        return false;
    if (a->gpus != b->gpus || fmax(a->gpu_utilization, -1) != fmax(b->gpu_utilization, -1))
        return false;
    AUTO_BUF struct buf first = {0}, second = {0};
    snapshot_encode_run(a, &first);
    snapshot_encode_run(b, &second);
    return first.length == second.length && memcmp(first.data, second.data, first.length) == 0;
}

static int assign_number(sqlite3 *db, struct run *run, const struct stored_run *old,
                         struct error *error)
{
    if (old->run)
        run->number = old->run->number;
    if (run->number > 0)
        return 0;
    sqlite3_stmt *statement =
        sql_query(db,
                  "SELECT number + 1 FROM runs INDEXED BY runs_by_number WHERE part_of IS NULL "
                  "AND job_id = ? AND scope IS ? ORDER BY number DESC LIMIT 1",
                  "tk", run->id, run->scope);
    run->number = 1;
    return sql_finish(db, statement, &run->number, error);
}

/* What was usual is settled when a run is first stored as finished. What its node took for usual
 * rests on that node's runs alone, and is not kept. */
static int assign_usual(sqlite3 *db, struct run *run, const struct row_meta *meta,
                        const struct stored_run *old, struct error *error)
{
    run->usual_runs = run->usual_unknown_outcomes = -1;
    run->usual_runtime_s = run->usual_runtime_stddev_s = NAN;
    if (run->state != RUN_FINISHED)
        return 0;
    if (old->run && old->run->state == RUN_FINISHED && same_configuration(old->run, run)) {
        run_copy_usual(run, old->run);
        return 0;
    }
    run->usual_runs = run->usual_unknown_outcomes = 0;
    return meta->part_of == -1 ? configurations_fill_usual(db, run, error) : 0;
}

int runs_last_cursor(sqlite3 *db, int64_t *cursor, struct error *error)
{
    return sql_finish(db,
                      db_prepare(db, "SELECT max(changed, coalesce((SELECT max(changed) FROM runs "
                                     "WHERE changed > 0), 0)) FROM pruned_marks"),
                      cursor, error);
}

static int assign_cursor(sqlite3 *db, const struct run *run, struct row_meta *meta,
                         const struct stored_run *old, struct error *error)
{
    meta->changed = old->run ? old->meta.changed : -1;
    if (run->state == RUN_RUNNING || meta->origin == ORIGIN_MERGED)
        return 0;
    int r = runs_last_cursor(db, &meta->changed, error);
    /* By following the clock, cursors stay good when a daemon starts again with a new database,
     * or with a backup. */
    int64_t now_us =
        meta->origin == ORIGIN_LOCAL ? run->end_us : clock_ns(CLOCK_REALTIME) / NS_PER_US;
    meta->changed = MAX(meta->changed + 1, now_us);
    return r;
}

int store_enter_rows(sqlite3 *db, const struct run *run, const struct row_meta *meta,
                     struct error *error)
{
    int r = consumption_rows_put(db, run, meta, error);
    return r < 0 ? r : node_work_put(db, run, meta, error);
}

static int withdraw_rows(sqlite3 *db, const struct run *run, struct error *error)
{
    if (!run || run->state == RUN_RUNNING)
        return 0;
    int r = consumption_rows_delete(db, run, error);
    return r < 0 ? r : node_work_delete(db, run->key, error);
}

/* The narrow rows of a run that the summaries count. */
static int put_summarized(sqlite3 *db, const struct run *run, struct error *error)
{
    int r = waste_rows_put(db, run, error);
    return r < 0 ? r : app_runs_put(db, run, error);
}

int store_withdraw(sqlite3 *db, const struct stored_run *old, struct stale *stale,
                   struct error *error)
{
    int r = withdraw_rows(db, old->run, error);
    if (r >= 0 && in_summaries(old->run, &old->meta))
        r = profile_sums_remove(db, old->run, error);
    if (r >= 0 && stale && in_summaries(old->run, &old->meta)) {
        stale_remove(stale, old->run);
        if ((r = waste_rows_delete(db, old->run, error)) >= 0)
            r = app_runs_delete(db, old->run, error);
    }
    if (r < 0)
        return r;
    return old->run ? configurations_count(db, old->run, old->meta.compared, -1, error) : 0;
}

int store_run(sqlite3 *db, const struct run *given, struct row_meta meta,
              const struct stored_run *old, struct stale *stale, struct error *error)
{
    struct run run = *given;
    struct profile_lists *profiled = stale ? &stale->profiled : NULL;
    if (in_summaries(old->run, &old->meta) && in_summaries(&run, &meta) &&
        summarized_alike(old->run, &run))
        stale = NULL;
    bool counts_anew = stale && in_summaries(&run, &meta);
    if (counts_anew)
        stale_add(stale, &run);

    int r;
    if ((r = store_withdraw(db, old, stale, error)) < 0 ||
        (counts_anew && (r = put_summarized(db, &run, error)) < 0) ||
        (r = store_enter_rows(db, &run, &meta, error)) < 0 ||
        (r = assign_number(db, &run, old, error)) < 0 ||
        (r = assign_usual(db, &run, &meta, old, error)) < 0 ||
        (r = assign_cursor(db, &run, &meta, old, error)) < 0 ||
        (r = meta.part_of == -1 ? configurations_accept(db, &run, error) : 0) < 0)
        return r;
    meta.compared = r;
    if ((r = configurations_count(db, &run, meta.compared, 1, error)) < 0)
        return r;
    if (in_summaries(&run, &meta) && (r = profile_sums_add(db, &run, profiled, error)) < 0)
        return r;
    return row_put(db, &run, &meta, !old->run, error);
}

int store_merged_later(sqlite3 *db, int64_t key, struct error *error)
{
    return db_integers(db, "INSERT OR IGNORE INTO runs_to_merge VALUES (?)", &key, 1, error);
}

int store_merged(sqlite3 *db, int64_t key, struct stale *stale, struct error *error)
{
    AUTO_STORED_RUN struct stored_run old = {0};
    AUTO_RUN_LIST struct run_list nodes = {0};
    int r;
    if ((r = stored_run_get(db, key, 0, &old, error)) < 0 ||
        (r = runs_get_nodes(db, key, RUN_MERGED_PARTS, &nodes, error)) < 0 || !nodes.count)
        return r;
    AUTO_RUN struct run *whole = run_merge_all(&nodes);
    whole->key = key;
    return store_run(db, whole, old.meta, &old, stale, error);
}

/* Gives 1 if more may be left. */
static int recount_some(sqlite3 *db, struct error *error)
{
    AUTO_STALE struct stale stale = {0};
    int r = 1;
    for (int i = 0; r > 0 && i < RECOUNT_BATCH; i++) {
        int64_t row[2] = {0};
        AUTO_STORED_RUN struct stored_run stored = {0};
        if ((r = db_integers(db, NEXT_TO_RECOUNT, row, 2, error)) <= 0)
            break;
        if ((r = stored_run_get(db, row[0], RUN_STEPS, &stored, error)) >= 0 && !row[1])
            stale_remove(&stale, stored.run);
        if (r >= 0 && in_summaries(stored.run, &stored.meta))
            r = put_summarized(db, stored.run, error);
        if (r >= 0 && (r = withdraw_rows(db, stored.run, error)) >= 0)
            r = store_enter_rows(db, stored.run, &stored.meta, error);
        if (r >= 0 || r == -ENOENT)
            r = db_integers(db, "DELETE FROM runs_to_recount WHERE key = ?", row, 1, error);
        r = r < 0 ? r : 1;
    }
    int updated = r < 0 ? r : summaries_update(db, &stale, error);
    return updated < 0 ? updated : r;
}

int runs_recount(sqlite3 *db, struct error *error)
{
    int r = sql_finish(db, db_prepare(db, NEXT_TO_RECOUNT), NULL, error);
    if (r <= 0 || (r = db_script(db, "BEGIN IMMEDIATE", error)) < 0)
        return r;
    while ((r = recount_some(db, error)) > 0)
        continue;
    if (r < 0 || (r = db_script(db, "COMMIT", error)) < 0)
        db_script(db, "ROLLBACK", NULL);
    return r;
}

int runs_get_identity(sqlite3 *db, struct db_identity *identity, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *row = db_prepare(db, "SELECT daemon_id, secret FROM identity");
    int r = sql_step(db, row, error);
    *identity = (struct db_identity){""};
    if (r > 0) {
        snprintf(identity->daemon_id, sizeof(identity->daemon_id), "%s", sql_text(row, 0));
        snprintf(identity->secret, sizeof(identity->secret), "%s", sql_text(row, 1));
    }
    return MIN(r, 0);
}

int runs_set_identity(sqlite3 *db, const struct db_identity *identity, struct error *error)
{
    return sql_finish(db,
                      sql_query(db, "UPDATE identity SET daemon_id = ?, secret = ?", "tt",
                                identity->daemon_id, identity->secret),
                      NULL, error);
}

int runs_put(sqlite3 *db, const struct run *run, struct error *error)
{
    int r = run->state == RUN_RUNNING ? row_refresh(db, run, error) : 0;
    if (r != 0)
        return MIN(r, 0);

    AUTO_STORED_RUN struct stored_run old = {.meta = ROW_META(ORIGIN_LOCAL)};
    r = stored_run_get(db, run->key, 0, &old, error);
    if (r < 0 && r != -ENOENT)
        return r;

    struct db_identity identity = {""};
    if (!run->daemon_id && (r = runs_get_identity(db, &identity, error)) < 0)
        return r;
    struct run own = *run;
    own.number = -1;
    if (old.run && own.parts != RUN_ALL_PARTS)
        own.pruned_us = old.run->pruned_us;
    own.daemon_id = *identity.daemon_id ? identity.daemon_id : run->daemon_id;

    AUTO_STALE struct stale stale = {0};
    if ((r = store_run(db, &own, old.meta, &old, &stale, error)) < 0)
        return r;
    if (old.meta.part_of != -1 && (r = store_merged(db, old.meta.part_of, &stale, error)) < 0)
        return r;
    return summaries_update(db, &stale, error);
}
