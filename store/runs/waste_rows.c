#include "store/runs/waste_rows.h"

#include "store/runs/sql.h"

int waste_rows_put(sqlite3 *db, const struct run *run, struct error *error)
{
    if (!waste_counts(run))
        return 0;
    unsigned char data[WASTE_ENCODED_BYTES];
    struct waste_figures figures = waste_figures_of(run);
    int size = (int)waste_figures_encode(&figures, data);
    sqlite3_stmt *statement =
        sql_query(db, "REPLACE INTO run_waste VALUES (?, ?, ?, ?, ?)", "iiti", run->start_us,
                  run->key, run->app ? run->app : "", run->uid);
    if (statement)
        sqlite3_bind_blob(statement, 5, data, size, SQLITE_STATIC);
    return sql_finish(db, statement, NULL, error);
}

int waste_rows_delete(sqlite3 *db, const struct run *run, struct error *error)
{
    return db_integers(db, "DELETE FROM run_waste WHERE start_us = ? AND key = ?",
                       (int64_t[]){run->start_us, run->key}, 2, error);
}

int waste_rows_tally(sqlite3 *db, int64_t since_us, int64_t until_us, struct waste_tally *tally,
                     struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement = sql_query(
        db, "SELECT app, uid, figures FROM run_waste WHERE start_us >= ? AND start_us < ?", "ii",
        since_us, until_us);
    int r;
    while ((r = sql_step(db, statement, error)) > 0) {
        sqlite3_value *data = sqlite3_column_value(statement, 2);
        const char *app = sql_text(statement, 0);
        const unsigned char *bytes = sqlite3_value_blob(data);
        struct waste_figures figures;
        if (!app || !waste_figures_decode(bytes, (size_t)sqlite3_value_bytes(data), &figures))
            return FAIL(error, EIO, "a row of run_waste is damaged");
        waste_tally_add(tally, app, sqlite3_column_int64(statement, 1), &figures);
    }
    return r;
}
