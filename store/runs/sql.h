/* Short ways to run this folder's statements. */
#pragma once

#include "lib/util/json.h"
#include "store/db.h"

/* A prepared statement with its parameters bound, or NULL. `types` has a letter for each: i for an
 * int64_t, k for one that is NULL where it is -1, f for a double, and t for text, which may be NULL
 * and must outlive the statement's use. */
sqlite3_stmt *sql_query(sqlite3 *db, const char *sql, const char *types, ...);

/* 1 at a row, 0 at the end, or a negative errno. `statement` may be NULL, from a failure. */
int sql_step(sqlite3 *db, sqlite3_stmt *statement, struct error *error);

/* Steps once and resets. With a row, gives 1 and puts its first column (0 for NULL) in *integer,
 * if that is not NULL. */
int sql_finish(sqlite3 *db, sqlite3_stmt *statement, int64_t *integer, struct error *error);

static inline const char *sql_text(sqlite3_stmt *statement, int column)
{
    return (const char *)sqlite3_column_text(statement, column);
}

/* NAN for NULL. */
double sql_figure(sqlite3_stmt *statement, int column);

/* -1 for NULL. */
int64_t sql_known(sqlite3_stmt *statement, int column);
void sql_bind_known(sqlite3_stmt *statement, int parameter, int64_t value);

/* Binds `json` as text, and takes it. `statement` may be NULL, from a failure. */
void sql_bind_json(sqlite3_stmt *statement, int parameter, json_t *json);

/* The index of the column's text among `choices`, which end with ""; or 0. */
int sql_choice(sqlite3_stmt *statement, int column, const char *const *choices);
