#include "store/runs/sql.h"

#include <stdarg.h>

#include "lib/util/jsontext.h"

void sql_bind_known(sqlite3_stmt *statement, int parameter, int64_t value)
{
    if (value == -1)
        sqlite3_bind_null(statement, parameter);
    else
        sqlite3_bind_int64(statement, parameter, value);
}

void sql_bind_json(sqlite3_stmt *statement, int parameter, json_t *json)
{
    AUTO_BUF struct buf text = {0};
    jsontext_add_exact(&text, json);
    if (statement)
        sqlite3_bind_text(statement, parameter, buf_take(&text), -1, free);
    json_decref(json);
}

sqlite3_stmt *sql_query(sqlite3 *db, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement = db_prepare(db, sql);
    va_list values;
    va_start(values, types);
    for (int i = 1; statement && *types; i++, types++) {
        if (*types == 'i')
            sqlite3_bind_int64(statement, i, va_arg(values, int64_t));
        else if (*types == 'k')
            sql_bind_known(statement, i, va_arg(values, int64_t));
        else if (*types == 'f')
            sqlite3_bind_double(statement, i, va_arg(values, double));
        else
            sqlite3_bind_text(statement, i, va_arg(values, const char *), -1, SQLITE_STATIC);
    }
    va_end(values);
    return statement;
}

int sql_step(sqlite3 *db, sqlite3_stmt *statement, struct error *error)
{
    int status = statement ? sqlite3_step(statement) : SQLITE_ERROR;
    return status == SQLITE_ROW ? 1 : status == SQLITE_DONE ? 0 : db_failure(db, error);
}

int sql_finish(sqlite3 *db, sqlite3_stmt *statement, int64_t *integer, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *held = statement;
    int r = sql_step(db, held, error);
    if (r > 0 && integer)
        *integer = sqlite3_column_int64(held, 0);
    return r;
}

double sql_figure(sqlite3_stmt *statement, int column)
{
    sqlite3_value *value = sqlite3_column_value(statement, column);
    return sqlite3_value_type(value) == SQLITE_NULL ? NAN : sqlite3_value_double(value);
}

int64_t sql_known(sqlite3_stmt *statement, int column)
{
    sqlite3_value *value = sqlite3_column_value(statement, column);
    return sqlite3_value_type(value) == SQLITE_NULL ? -1 : sqlite3_value_int64(value);
}

int sql_choice(sqlite3_stmt *statement, int column, const char *const *choices)
{
    const char *name = sql_text(statement, column);
    for (int i = 0; !streq(choices[i], ""); i++)
        if (streq(choices[i], name))
            return i;
    return 0;
}
