#include "store/runs/site.h"

#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "store/runs/sql.h"
#include "store/runs/stored_run.h"

/* At a time, so that nodes do not wait long for the writer after a rack has lost its power. */
#define LOST_LIMIT 2000

#define SILENCE "its node stopped reporting, so the figures end at its last report"

int site_note_batch(sqlite3 *db, const struct node_batch *batch, int64_t *node, int64_t *cursor,
                    struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *known = sql_query(
        db, "SELECT node, cursor FROM site_nodes WHERE (host, daemon_id, secret) = (?, ?, ?)",
        "ttt", batch->host, batch->daemon_id, batch->secret);
    int r = sql_step(db, known, error);
    if (r < 0)
        return r;
    *node = r ? sqlite3_column_int64(known, 0) : -1;
    *cursor = r ? sqlite3_column_int64(known, 1) : 0;
    db_reset(known);
    if (batch->after <= *cursor && batch->through)
        *cursor = batch->through;
    r = sql_finish(db,
                   sql_query(db, "REPLACE INTO site_nodes VALUES (?, ?, ?, ?, ?, ?)", "ktttii",
                             *node, batch->host, batch->daemon_id, batch->secret, *cursor,
                             clock_ns(CLOCK_REALTIME) / NS_PER_US),
                   NULL, error);
    *node = sqlite3_last_insert_rowid(db);
    return r;
}

/* It keeps its version, so whatever its node says later replaces it. */
static int mark_lost(sqlite3 *db, int64_t key, struct stale *stale, struct error *error)
{
    AUTO_STORED_RUN struct stored_run old = {0};
    int r = db_integers(db, "UPDATE site_runs SET heard_us = NULL WHERE key = ?", &key, 1, error);
    if (r >= 0)
        r = stored_run_get(db, key, 0, &old, error);
    if (r < 0 || old.run->state != RUN_RUNNING)
        return r == -ENOENT ? 0 : r;

    AUTO_RUN struct run *run = run_copy(old.run, 0);
    AUTO_FREE char *reason =
        xasprintf(SILENCE "%s%.1000s", run->reason ? "; " : "", run->reason ? run->reason : "");
    replace_string(&run->reason, reason);
    run->state = RUN_LOST;
    run->end_us = run->start_us + (run->runtime_s > 0 ? llround(run->runtime_s * US_PER_S) : 0);
    r = store_run(db, run, old.meta, &old, stale, error);
    return r < 0 || old.meta.part_of == -1 ? r : store_merged_later(db, old.meta.part_of, error);
}

static int mark_silent(sqlite3 *db, int64_t since_us, struct stale *stale, struct error *error)
{
    for (int i = 0; i < LOST_LIMIT; i++) {
        int64_t key = since_us;
        int r = db_integers(db, "SELECT key FROM site_runs WHERE heard_us < ?", &key, 1, error);
        if (r <= 0 || (r = mark_lost(db, key, stale, error)) < 0)
            return r;
    }
    return 0;
}

static int merge_waiting(sqlite3 *db, struct stale *stale, struct error *error)
{
    int64_t key = 0;
    int r;
    while ((r = db_integers(db, "SELECT key FROM runs_to_merge", &key, 1, error)) > 0) {
        if ((r = db_integers(db, "DELETE FROM runs_to_merge WHERE key = ?", &key, 1, error)) >= 0)
            r = store_merged(db, key, stale, error);
        /* It may have been joined to another, or pruned. */
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return r;
}

int site_keep_up(sqlite3 *db, int64_t silent_since_us, struct error *error)
{
    AUTO_STALE struct stale stale = {0};
    int r = mark_silent(db, silent_since_us, &stale, error);
    if (r >= 0)
        r = merge_waiting(db, &stale, error);
    return r < 0 ? r : summaries_update(db, &stale, error);
}
