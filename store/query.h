/* Users' own SQL. */
#pragma once

#include "store/db.h"

/* One statement that only reads, with the virtual tables of samples at hand. Finalize it before
 * closing the connection. */
int query_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement, struct error *error);
