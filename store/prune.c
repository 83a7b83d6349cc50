#include "store/prune.h"

#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "store/runs/parts.h"
#include "store/runs/sql.h"
#include "store/runs/stored_run.h"

/* A hook waits for the step in progress. */
#define STEP_NS (25 * NS_PER_MS)
/* Each application and user in a step costs a rebuild of its summaries, after the last run. */
#define STEP_SUMMARIES 24
/* A step must fit in the -wal file before it frees anything. This is room for one run or four
 * pages. */
#define ROOM_FOR_ONE_BYTES (128 << 10)

struct step {
    sqlite3 *db;
    struct prune *prune;
    struct error *error;
    int64_t deadline_ns;
    int64_t last_run; /* the count of runs at which it ends */
    struct stale stale;
    char *app;         /* of the last run that was deleted */
    json_t *summaries; /* "uid app" of each, as member names */
};

#define ENDED_BEFORE                                                                               \
    "state <> 'running' AND coalesce(end_us, start_us + runtime_s * 1e6, start_us) < ?3"

static bool step_has_room(const struct step *step)
{
    return step->prune->runs < step->last_run &&
           json_object_size(step->summaries) < STEP_SUMMARIES &&
           clock_ns(CLOCK_MONOTONIC) < step->deadline_ns;
}

/* Moves `after` to the next run that started before the time. Gives 1 if that is to be pruned. */
static int next_run(struct step *step)
{
    struct prune *prune = step->prune;
    int64_t row[4] = {prune->after.start_us, prune->after.key, prune->before_us};
    int r =
        db_integers(step->db,
                    "SELECT start_us, key, state = 'running', " ENDED_BEFORE
                    " FROM runs INDEXED BY runs_by_start WHERE part_of IS NULL AND start_us < ?3"
                    " AND start_us >= ?1 AND (start_us > ?1 OR key > ?2) "
                    "ORDER BY start_us, key LIMIT 1",
                    row, 4, step->error);
    prune->walked = r == 0;
    if (r <= 0)
        return r;
    prune->after = (struct run_ref){row[0], row[1]};
    prune->running += row[2];
    return (int)row[3];
}

/* Keys and export cursors continue from the highest in use, which may be about to go. */
static int keep_marks(struct step *step, int64_t key)
{
    return db_integers(step->db,
                       "UPDATE pruned_marks SET highest_key = max(highest_key, ?1),"
                       " lowest_key = min(lowest_key, ?1), changed = max(changed,"
                       " coalesce((SELECT changed FROM runs WHERE key = ?1), 0))",
                       &key, 1, step->error);
}

static int withdraw(struct step *step, int64_t key)
{
    AUTO_STORED_RUN struct stored_run old = {0};
    int r = stored_run_get(step->db, key, 0, &old, step->error);
    if (r < 0 || old.meta.part_of != -1)
        return r < 0 ? r : store_withdraw(step->db, &old, NULL, step->error);
    AUTO_FREE char *name =
        xasprintf("%lld %s", (long long)old.run->uid, old.run->app ? old.run->app : "");
    replace_string(&step->app, old.run->app);
    json_object_set_new_nocheck(step->summaries, name, json_null());
    return store_withdraw(step->db, &old, &step->stale, step->error);
}

static int drop_row(struct step *step, int64_t key)
{
    int r = withdraw(step, key);
    if (r >= 0)
        r = keep_marks(step, key);
    return r < 0 ? r : row_delete(step->db, key, step->error);
}

/* The export cursor stays, since the run is no newer for having less. */
static int drop_detail(struct step *step, int64_t key)
{
    AUTO_RUN struct run *run = NULL;
    int r;
    if ((r = runs_get(step->db, key, 0, &run, step->error)) >= 0 &&
        (r = profile_sums_remove(step->db, run, step->error)) >= 0)
        r = parts_delete(step->db, key, step->error);
    return r < 0 ? r
                 : db_integers(step->db, "UPDATE runs SET pruned_us = ?2 WHERE key = ?1",
                               (int64_t[]){key, step->prune->now_us}, 2, step->error);
}

/* A merged run goes together with its nodes' runs. */
static int prune_run(struct step *step, int64_t key)
{
    struct prune *prune = step->prune;
    AUTO_REFS struct run_refs rows = {0};
    int r = runs_find_nodes(step->db, key, NULL, &rows, step->error);
    APPEND(rows.items, rows.count)->key = key;
    int64_t bytes = 0;
    for (size_t i = 0; r >= 0 && i < rows.count; i++)
        r = parts_add_bytes(step->db, rows.items[i].key, &bytes, step->error);
    if (r < 0 || (!bytes && !prune->whole_runs))
        return r;
    prune->runs++;
    prune->detail_bytes += bytes;
    if (prune->dry_run)
        return 0;

    for (size_t i = 0; r >= 0 && i < rows.count; i++)
        r = (prune->whole_runs ? drop_row : drop_detail)(step, rows.items[i].key);
    return r;
}

/* Deletes the later runs of the last one's application too, so that they share one rebuild. */
static int prune_same_app(struct step *step)
{
    int r = 0;
    while (r >= 0 && step_has_room(step)) {
        int64_t key;
        sqlite3_stmt *select = sql_query(
            step->db,
            "SELECT key FROM runs INDEXED BY runs_by_app WHERE part_of IS NULL AND app IS ?1 AND "
            "start_us >= ?2 AND start_us < ?3 AND " ENDED_BEFORE " ORDER BY start_us LIMIT 1",
            "tii", step->app, step->prune->after.start_us, step->prune->before_us);
        if ((r = sql_finish(step->db, select, &key, step->error)) <= 0)
            break;
        r = prune_run(step, key);
    }
    return r;
}

static int walk(sqlite3 *db, struct prune *prune, int64_t most_runs, struct error *error)
{
    AUTO_JSON json_t *summaries = json_object();
    struct step step = {db,
                        prune,
                        error,
                        clock_ns(CLOCK_MONOTONIC) + STEP_NS,
                        prune->runs + most_runs,
                        .summaries = summaries};
    int r;
    do {
        if ((r = next_run(&step)) <= 0)
            continue;
        r = prune_run(&step, prune->after.key);
        if (r >= 0 && prune->whole_runs && !prune->dry_run)
            r = prune_same_app(&step);
    } while (r >= 0 && !prune->walked && step_has_room(&step));
    if (r >= 0)
        r = summaries_update(db, &step.stale, error);
    stale_release(&step.stale);
    free(step.app);
    return r < 0 ? r : 1;
}

int prune_step(sqlite3 *db, void *context, struct error *error)
{
    struct prune *prune = context;
    int64_t room = prune->dry_run || prune->free_bytes < 0
                       ? INT32_MAX
                       : prune->free_bytes / ROOM_FOR_ONE_BYTES + 1;
    /* On a disk that is nearly full, each page is given back at once to make room for the next. */
    bool shrinks = !prune->dry_run && (prune->walked || room < SHRINK_STEP_PAGES);
    int r = shrinks ? db_shrink_step(db, (int)MIN(4 * room, SHRINK_STEP_PAGES), error) : 0;
    return r != 0 || prune->walked ? r : walk(db, prune, room, error);
}
