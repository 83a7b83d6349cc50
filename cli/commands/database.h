/* The database file, for the commands that read it themselves. */
#pragma once

#include "cli/commands/args.h"
#include "store/db.h"

#define DATABASE_FLAG(path)                                                                        \
    {                                                                                              \
        "database", "FILE", "the database (default: the daemon's)", .text = (path)                 \
    }

/* Opens `path` for reading or, if that is NULL, the database of the daemon on the socket. With no
 * daemon on the default socket, it opens the default file. */
int database_open(const struct args *args, const char *path, sqlite3 **db, struct error *error);
