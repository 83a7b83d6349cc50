#include "store/runs/profile_sums.h"

#include "lib/profile/profile_format.h"
#include "lib/util/alloc.h"
#include "store/runs/sql.h"

#define TOP_LEVEL 13
#define ALL_APPS ""

/* The profiles that a span's sum must save reading. A span that holds the latest run would soon be
 * deleted again, and so must save more. */
#define WORTH_A_SUM 16
#define WORTH_AN_OPEN_SUM 128

#define OF_LIST "owner = ?1 AND app = ?2"

struct profile_list {
    int64_t owner; /* -1 for everyone */
    char *app;
};

struct walk {
    sqlite3 *db;
    struct profile_list list;
    int64_t since_us, until_us;
    struct error *error;
    struct profile *sum; /* NULL where spans are being stored instead */
    int64_t runs;
    int64_t latest_us;
};

static int64_t span_us(int level)
{
    return INT64_C(1) << (20 + 3 * level);
}

static int add_packed(struct walk *walk, sqlite3_stmt *statement)
{
    const void *data = sqlite3_column_blob(statement, 0);
    if (!walk->sum || !data)
        return 0;
    AUTO_PROFILE struct profile *profile =
        profile_unpack(data, (size_t)sqlite3_column_bytes(statement, 0), NULL);
    if (!profile)
        return FAIL(walk->error, EIO, "a stored profile is damaged");
    profile_add_run(walk->sum, profile);
    walk->runs += sqlite3_column_int64(statement, 1);
    return 0;
}

/* Gives 1 if it is stored. */
static int add_stored(struct walk *walk, int level, int64_t start_us)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        sql_query(walk->db,
                  "SELECT CASE WHEN ?5 THEN profile END, runs FROM profile_sums WHERE " OF_LIST
                  " AND level = ?3 AND start_us = ?4",
                  "itiii", walk->list.owner, walk->list.app, (int64_t)level, start_us,
                  (int64_t)(walk->sum != NULL));
    int r = sql_step(walk->db, statement, walk->error);
    int added = r > 0 ? add_packed(walk, statement) : 0;
    return added < 0 ? added : r;
}

static int add_runs(struct walk *walk, int64_t since_us, int64_t until_us)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        sql_query(walk->db,
                  "SELECT data, 1 FROM profiled_runs CROSS JOIN run_attachments USING (run) "
                  "WHERE " OF_LIST " AND start_us >= ?3 AND start_us < ?4 AND part = 'profile'",
                  "itii", walk->list.owner, walk->list.app, since_us, until_us);
    int r;
    while ((r = sql_step(walk->db, statement, walk->error)) > 0)
        if ((r = add_packed(walk, statement)) < 0)
            break;
    return r;
}

/* Counts no further than is of use. */
static int count_runs(const struct walk *walk, int64_t since_us, int64_t until_us, int level)
{
    int64_t count = 0, limit = level ? WORTH_A_SUM : WORTH_AN_OPEN_SUM;
    sqlite3_stmt *statement =
        sql_query(walk->db,
                  "SELECT count(*) FROM (SELECT 1 FROM profiled_runs WHERE " OF_LIST
                  " AND start_us >= ?3 AND start_us < ?4 LIMIT ?5)",
                  "itiii", walk->list.owner, walk->list.app, since_us, until_us, limit);
    int r = sql_finish(walk->db, statement, &count, walk->error);
    return r < 0 ? r : (int)count;
}

static int visit(struct walk *walk, int level, int64_t start_us);

static int store_span(const struct walk *walk, int level, int64_t start_us)
{
    AUTO_PROFILE struct profile *sum = profile_new();
    struct walk reading = *walk;
    reading.sum = sum;
    int r = visit(&reading, level, start_us);
    if (r < 0)
        return r;
    AUTO_BUF struct buf data = {0};
    profile_pack_sum(sum, &data);
    sqlite3_stmt *statement = sql_query(
        walk->db,
        "INSERT INTO profile_sums (owner, app, level, start_us, runs, profile) "
        "VALUES (?, ?, ?, ?, ?, ?6)",
        "itiii", walk->list.owner, walk->list.app, (int64_t)level, start_us, reading.runs);
    if (statement)
        sqlite3_bind_blob64(statement, 6, data.data, data.length, SQLITE_STATIC);
    r = sql_finish(walk->db, statement, NULL, walk->error);
    return r < 0 ? r : 1;
}

/* Gives the number of profiles that a reader of the span needs. */
static int visit(struct walk *walk, int level, int64_t start_us)
{
    int64_t end_us = start_us + span_us(level);
    int64_t since_us = MAX(start_us, walk->since_us), until_us = MIN(end_us, walk->until_us);
    int reads = since_us < until_us ? count_runs(walk, since_us, until_us, level) : 0;
    if (reads <= 0)
        return reads;
    bool whole = since_us == start_us && until_us == end_us;
    int r = whole && reads >= WORTH_A_SUM ? add_stored(walk, level, start_us) : 0;
    if (r != 0)
        return r;

    if (level && reads >= WORTH_A_SUM) {
        reads = 0;
        for (int64_t at_us = start_us; r >= 0 && at_us < end_us; at_us += span_us(level - 1))
            reads += r = visit(walk, level - 1, at_us);
    } else if (walk->sum) {
        r = add_runs(walk, since_us, until_us);
    }
    if (r < 0)
        return r;
    int worth = end_us <= walk->latest_us ? WORTH_A_SUM : WORTH_AN_OPEN_SUM;
    return !walk->sum && reads >= worth ? store_span(walk, level, start_us) : reads;
}

int profile_sums_get(sqlite3 *db, const struct run_filter *filter, struct profile *sum,
                     int64_t *runs, struct error *error)
{
    struct profile_list list = {filter->uid, (char *)(filter->app ? filter->app : ALL_APPS)};
    struct walk walk = {db, list, filter->since_us, filter->until_us, error, sum};
    int r = visit(&walk, TOP_LEVEL, 0);
    *runs += walk.runs;
    return MIN(r, 0);
}

int profile_sums_update(sqlite3 *db, const struct profile_lists *grown, struct error *error)
{
    int r = 0;
    for (size_t i = 0; r >= 0 && i < grown->count; i++) {
        struct walk walk = {db, grown->lists[i], 0, INT64_MAX, error};
        sqlite3_stmt *statement =
            sql_query(db, "SELECT max(start_us) FROM profiled_runs WHERE " OF_LIST, "it",
                      walk.list.owner, walk.list.app);
        if ((r = sql_finish(db, statement, &walk.latest_us, error)) >= 0)
            r = visit(&walk, TOP_LEVEL, 0);
    }
    return MIN(r, 0);
}

/* The lists borrow the run's app. */
static size_t lists_of(const struct run *run, struct profile_list lists[4])
{
    size_t count = 0;
    for (int own = 0; run->state == RUN_FINISHED && run->profile_samples > 0 && own < 2; own++) {
        int64_t owner = own ? run->uid : -1;
        if (own ? owner == -1 : run_is_claimed(run))
            continue;
        if (run->app && *run->app)
            lists[count++] = (struct profile_list){owner, run->app};
        if (!run->within)
            lists[count++] = (struct profile_list){owner, ALL_APPS};
    }
    return count;
}

static int change_list(sqlite3 *db, const char *sql, struct profile_list list,
                       const struct run *run, struct error *error)
{
    int r = sql_finish(
        db, sql_query(db, sql, "itii", list.owner, list.app, run->start_us, run->key), NULL, error);
    for (int level = 0; r >= 0 && level <= TOP_LEVEL; level++) {
        sqlite3_stmt *statement = sql_query(
            db, "DELETE FROM profile_sums WHERE " OF_LIST " AND level = ?3 AND start_us = ?4",
            "itii", list.owner, list.app, (int64_t)level, run->start_us & -span_us(level));
        r = sql_finish(db, statement, NULL, error);
    }
    return MIN(r, 0);
}

static void note_grown(struct profile_lists *grown, struct profile_list list)
{
    for (size_t i = grown->count; i-- > 0;)
        if (grown->lists[i].owner == list.owner && streq(grown->lists[i].app, list.app))
            return;
    *APPEND(grown->lists, grown->count) = (struct profile_list){list.owner, xstrdup(list.app)};
}

int profile_sums_add(sqlite3 *db, const struct run *run, struct profile_lists *grown,
                     struct error *error)
{
    static const char sql[] = "INSERT OR IGNORE INTO profiled_runs (owner, app, start_us, run) "
                              "VALUES (?, ?, ?, ?)";
    /* Looking for spans takes a millisecond or two, so one run in eight has it done. */
    bool looks = grown && (uint64_t)run->key * UINT64_C(0x9e3779b97f4a7c15) >> 61 == 0;
    struct profile_list lists[4];
    int r = 0;
    for (size_t i = lists_of(run, lists); r >= 0 && i-- > 0;) {
        r = change_list(db, sql, lists[i], run, error);
        if (looks)
            note_grown(grown, lists[i]);
    }
    return r;
}

int profile_sums_remove(sqlite3 *db, const struct run *run, struct error *error)
{
    static const char sql[] =
        "DELETE FROM profiled_runs WHERE " OF_LIST " AND start_us = ?3 AND run = ?4";
    struct profile_list lists[4];
    int r = 0;
    for (size_t i = lists_of(run, lists); r >= 0 && i-- > 0;)
        r = change_list(db, sql, lists[i], run, error);
    return r;
}

void profile_lists_release(struct profile_lists *grown)
{
    for (size_t i = 0; i < grown->count; i++)
        free(grown->lists[i].app);
    free(grown->lists);
    *grown = (struct profile_lists){0};
}
