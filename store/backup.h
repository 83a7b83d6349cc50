#pragma once

#include "store/db.h"

/* Writes a whole, compact copy with mode 0640, while the writer carries on. The file appears only
 * when it is complete; -EEXIST if there is one already, unless `replace`. */
int db_backup(sqlite3 *db, const char *path, bool replace, struct error *error);
