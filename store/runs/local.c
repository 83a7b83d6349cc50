#include "store/runs/local.h"

#include "lib/util/alloc.h"
#include "store/runs/sql.h"

int local_runs_add(sqlite3 *db, int64_t key, unsigned parts, struct run_list *list,
                   struct error *error)
{
    struct run *run;
    int r = runs_get(db, key, parts, &run, error);
    if (r >= 0)
        run_list_add(list, run);
    return r == -ENOENT ? 0 : MIN(r, 0);
}

int local_runs_next_changed(sqlite3 *db, int64_t *cursor, struct run **run, struct error *error)
{
    int64_t row[2] = {*cursor};
    int r =
        db_integers(db,
                    "SELECT changed, key FROM runs INDEXED BY runs_by_change WHERE changed > ?1 "
                    "AND state <> 'running' AND key > 0 ORDER BY changed LIMIT 1",
                    row, 2, error);
    if (r <= 0)
        return r < 0 ? r : -ENOENT;
    *cursor = row[0];
    if ((r = runs_get(db, row[1], 0, run, error)) < 0)
        return r;
    for (unsigned part = 1; part <= RUN_ALL_PARTS; part <<= 1) {
        r = runs_get_parts(db, *run, part & RUN_ALL_PARTS, error);
        if (r < 0 && r != -EIO)
            return r;
        if (r < 0 && !(*run)->limits)
            (*run)->limits = xstrdup("some of its detail could not be read on its node");
    }
    return 0;
}

#define OF_ID                                                                                      \
    "SELECT key FROM runs INDEXED BY runs_by_node WHERE job_id = ?1 AND scope IS ?2 AND key > 0 "

int local_runs_add_near(sqlite3 *db, int64_t scope, const char *id, int64_t time_us, unsigned parts,
                        struct run_list *list, struct error *error)
{
    static const char *const queries[] = {
        OF_ID "AND ?3 = 0 ORDER BY key DESC LIMIT 1",
        OF_ID "AND ?3 > 0 AND start_us <= ?3 ORDER BY start_us DESC LIMIT 1",
        OF_ID "AND ?3 > 0 AND start_us > ?3 ORDER BY start_us LIMIT 1",
    };
    int r = 0;
    for (size_t i = 0; r >= 0 && i < ARRAY_LEN(queries); i++) {
        int64_t key;
        r = sql_finish(db, sql_query(db, queries[i], "tki", id, scope, time_us), &key, error);
        if (r > 0)
            r = local_runs_add(db, key, parts, list, error);
    }
    return r;
}

int local_runs_visit_open_ended(sqlite3 *db, int64_t since_us, local_run_visitor *visit,
                                void *context, struct error *error)
{
    /* A run's `changed` is never before its end. */
    AUTO_STATEMENT sqlite3_stmt *statement = sql_query(
        db,
        "SELECT coalesce(json_extract(resume, '$.alias'), job_id), key, end_us "
        "FROM runs INDEXED BY runs_by_change WHERE changed >= ?1 AND key > 0 AND scope IS NULL "
        "AND state = 'finished' AND end_us >= ?1 AND json_valid(resume) "
        "AND (json_array_length(resume, '$.cgroups') > 0 OR "
        " (SELECT min(items NOT LIKE '%[\"batch\",%') FROM run_parts "
        "  WHERE run = key AND part BETWEEN 'steps' AND 'steps!'))",
        "i", since_us);
    int r;
    while ((r = sql_step(db, statement, error)) > 0)
        visit(context, sql_text(statement, 0), sqlite3_column_int64(statement, 1),
              sqlite3_column_int64(statement, 2));
    return r;
}
