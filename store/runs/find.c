#include "store/runs/find.h"

#include "lib/util/alloc.h"
#include "store/runs/sql.h"

int run_ref_compare(struct run_ref a, struct run_ref b)
{
    if (a.start_us != b.start_us)
        return a.start_us > b.start_us ? -1 : 1;
    return (a.key < b.key) - (a.key > b.key);
}

void run_refs_release(struct run_refs *refs)
{
    free(refs->items);
    *refs = (struct run_refs){0};
}

bool run_filter_matches(const struct run_filter *filter, const struct run *run)
{
    return (!filter->app || streq(filter->app, run->app ? run->app : "")) &&
           (!filter->user || streq(filter->user, run->user)) &&
           (filter->uid == -1 || filter->uid == run->uid) &&
           (filter->state == -1 || filter->state == run->state) &&
           (!filter->account || streq(filter->account, run->account)) &&
           (!filter->partition || streq(filter->partition, run->partition)) &&
           (!filter->host || streq(filter->host, run->host)) &&
           (!filter->outcome || filter->outcome == (int)run->outcome) &&
           !(filter->without_claims && run_is_claimed(run)) && run->start_us >= filter->since_us &&
           run->start_us < filter->until_us &&
           (!filter->after ||
            run_ref_compare(*filter->after, (struct run_ref){run->start_us, run->key}) < 0);
}

/* Takes a statement whose rows are a start and a key. */
static int add_refs(sqlite3 *db, sqlite3_stmt *query, struct run_refs *refs, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement = query;
    int r;
    while ((r = sql_step(db, statement, error)) > 0)
        *APPEND(refs->items, refs->count) = (struct run_ref){sqlite3_column_int64(statement, 0),
                                                             sqlite3_column_int64(statement, 1)};
    return r;
}

/* The index is named, as the planner has no statistics to choose by. */
#define LISTING(index, terms)                                                                      \
    "SELECT start_us, key FROM runs INDEXED BY " index " WHERE part_of IS NULL" terms              \
    " AND start_us BETWEEN ?5 AND ?6 AND (start_us < ?6 OR key < ?7)"                              \
    " AND (NOT ?9 OR (" RUN_IS_MEASURED "))"                                                       \
    " ORDER BY start_us DESC, key DESC LIMIT ?8"
#define LOST " AND state = 'lost'"
#define OF_APP " AND app IS nullif(?1, '')"
#define OF_USER " AND user = ?2"
#define OF_UID " AND uid = ?3"
#define ANY_APP " AND (?1 IS NULL OR app IS nullif(?1, ''))"
#define ANY_USER " AND (?2 IS NULL OR user = ?2)"
#define ANY_UID " AND (?3 IS NULL OR uid = ?3)"
#define ANY_STATE " AND (?4 IS NULL OR state = ?4)"

static const char *choose_listing(const struct run_filter *filter)
{
    if (filter->state == RUN_LOST && filter->user)
        return LISTING("runs_lost_by_user", LOST OF_USER ANY_APP ANY_UID);
    if (filter->state == RUN_LOST && filter->uid != -1)
        return LISTING("runs_lost_by_uid", LOST OF_UID ANY_APP);
    if (filter->state == RUN_LOST && filter->app)
        return LISTING("runs_lost_by_app", LOST OF_APP);
    if (filter->state == RUN_RUNNING || filter->state == RUN_LOST)
        return LISTING("runs_unfinished",
                       " AND state <> 'finished' AND state = ?4" ANY_APP ANY_USER ANY_UID);
    if (filter->user)
        return filter->app ? LISTING("runs_by_user_app", OF_USER OF_APP ANY_UID ANY_STATE)
                           : LISTING("runs_by_user", OF_USER ANY_UID ANY_STATE);
    if (filter->uid != -1)
        return filter->app ? LISTING("runs_by_uid_app", OF_UID OF_APP ANY_STATE)
                           : LISTING("runs_by_uid", OF_UID ANY_STATE);
    return filter->app ? LISTING("runs_by_app", OF_APP ANY_STATE)
                       : LISTING("runs_by_start", ANY_STATE);
}

int runs_find(sqlite3 *db, const struct run_filter *filter, size_t limit, struct run_refs *refs,
              struct error *error)
{
    struct run_ref after = {filter->until_us, INT64_MIN};
    if (filter->after && run_ref_compare(*filter->after, after) > 0)
        after = *filter->after;
    const char *state = filter->state == -1 ? NULL : run_state_names[filter->state];
    return add_refs(db,
                    sql_query(db, choose_listing(filter), "ttktiiiii", filter->app, filter->user,
                              filter->uid, state, filter->since_us, after.start_us, after.key,
                              (int64_t)MIN(limit, (size_t)INT32_MAX),
                              (int64_t)filter->without_claims),
                    refs, error);
}

static int require_row(int r, struct error *error)
{
    return r == 0 ? FAIL(error, ENOENT, "no such run is stored") : MIN(r, 0);
}

int runs_find_id(sqlite3 *db, const char *id, int64_t scope, int64_t number, int64_t uid,
                 const char *cluster, int64_t *key, struct error *error)
{
    sqlite3_stmt *statement = sql_query(
        db,
        "SELECT key FROM runs INDEXED BY runs_by_number WHERE part_of IS NULL AND job_id = ?1 "
        "AND scope IS ?2 AND number BETWEEN ?3 AND ?4 AND (?5 IS NULL OR uid = ?5) "
        "AND (?6 IS NULL OR cluster = ?6) ORDER BY number DESC LIMIT 1",
        "tkiikt", id, scope, number, number == -1 ? INT64_MAX : number, uid, cluster);
    return require_row(sql_finish(db, statement, key, error), error);
}

int runs_find_users_id(sqlite3 *db, const char *id, int64_t *scope, struct error *error)
{
    sqlite3_stmt *statement =
        sql_query(db,
                  "SELECT scope FROM runs INDEXED BY runs_by_id WHERE job_id = ? AND scope >= 0 "
                  "AND part_of IS NULL ORDER BY start_us DESC LIMIT 1",
                  "t", id);
    return require_row(sql_finish(db, statement, scope, error), error);
}

int runs_find_user_name(sqlite3 *db, int64_t uid, char **name, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        sql_query(db,
                  "SELECT user FROM runs INDEXED BY runs_by_uid WHERE part_of IS NULL AND uid = ? "
                  "ORDER BY start_us DESC, key DESC LIMIT 1",
                  "i", uid);
    int r = sql_step(db, statement, error);
    *name = r > 0 ? xstrdup(sql_text(statement, 0)) : NULL;
    return MIN(r, 0);
}

int runs_find_nodes(sqlite3 *db, int64_t key, const char *host, struct run_refs *refs,
                    struct error *error)
{
    const char *sql =
        host ? "SELECT start_us, key FROM runs WHERE part_of = ? AND ? IN (host, daemon_id)"
             : "SELECT start_us, key FROM runs WHERE part_of = ? ORDER BY host";
    return add_refs(db, sql_query(db, sql, host ? "it" : "i", key, host), refs, error);
}

static int get_all(sqlite3 *db, const struct run_refs *refs, unsigned parts, struct run_list *list,
                   struct error *error)
{
    for (size_t i = 0; i < refs->count; i++) {
        struct run *run;
        int r = runs_get(db, refs->items[i].key, parts, &run, error);
        if (r < 0)
            return r;
        run_list_add(list, run);
    }
    return 0;
}

int runs_get_nodes(sqlite3 *db, int64_t key, unsigned parts, struct run_list *nodes,
                   struct error *error)
{
    AUTO_REFS struct run_refs refs = {0};
    int r = runs_find_nodes(db, key, NULL, &refs, error);
    return r < 0 ? r : get_all(db, &refs, parts, nodes, error);
}

int runs_get_outcome(sqlite3 *db, struct run_ref ref, struct run **run, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        sql_query(db, "SELECT outcome, exit_code FROM runs WHERE key = ?", "i", ref.key);
    int r = require_row(sql_step(db, statement, error), error);
    if (r < 0)
        return r;
    *run = run_new();
    (*run)->key = ref.key;
    (*run)->start_us = ref.start_us;
    (*run)->outcome = sql_choice(statement, 0, run_outcome_names);
    (*run)->exit_code = sql_known(statement, 1);
    return 0;
}

int runs_standing(sqlite3 *db, int64_t key, struct error *error)
{
    int64_t standing = STANDING_UNSTORED;
    sqlite3_stmt *statement = sql_query(
        db,
        "SELECT iif(part_of IS NOT NULL, ?, iif(state = 'running', ?, ?)) "
        "FROM runs WHERE key = ?",
        "iiii", (int64_t)STANDING_PART, (int64_t)STANDING_RUNNING, (int64_t)STANDING_ENDED, key);
    int r = sql_finish(db, statement, &standing, error);
    return r < 0 ? r : (int)standing;
}

int runs_next_changed(sqlite3 *db, int64_t uid, int64_t *cursor, struct run **run,
                      struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        sql_query(db,
                  "SELECT changed, key FROM runs INDEXED BY runs_by_change WHERE changed > ?1 "
                  "AND state <> 'running' AND (?2 IS NULL OR uid = ?2) ORDER BY changed LIMIT 1",
                  "ik", *cursor, uid);
    int r = require_row(sql_step(db, statement, error), error);
    if (r < 0)
        return r;
    *cursor = sqlite3_column_int64(statement, 0);
    return runs_get(db, sqlite3_column_int64(statement, 1), RUN_ALL_PARTS, run, error);
}

int runs_load_latest(sqlite3 *db, size_t recent, struct run_list *list, struct error *error)
{
    AUTO_REFS struct run_refs refs = {0};
    sqlite3_stmt *statement =
        sql_query(db,
                  "SELECT start_us, key FROM runs INDEXED BY runs_unfinished "
                  "WHERE state <> 'finished' AND state = 'running' AND key > 0 "
                  "UNION SELECT start_us, key FROM runs WHERE state <> 'running' AND key IN ("
                  " SELECT key FROM runs INDEXED BY runs_by_change WHERE changed > 0 AND key > 0 "
                  " ORDER BY changed DESC LIMIT ?) "
                  "ORDER BY key",
                  "i", (int64_t)MIN(recent, (size_t)INT32_MAX));
    int r = add_refs(db, statement, &refs, error);
    return r < 0 ? r : get_all(db, &refs, RUN_ALL_PARTS, list, error);
}

int runs_have_imported(sqlite3 *db, struct error *error)
{
    return sql_finish(db, db_prepare(db, "SELECT 1 FROM runs WHERE key < 0"), NULL, error);
}

int runs_highest_key(sqlite3 *db, int64_t *key, struct error *error)
{
    int r = sql_finish(
        db,
        db_prepare(db, "SELECT max(highest_key, coalesce((SELECT max(key) FROM runs), 0)) "
                       "FROM pruned_marks"),
        key, error);
    return MIN(r, 0);
}
