/* The database file as its one writer holds it: made, locked, checked and migrated; set aside when
 * it is corrupt; and let go of when it is deleted or replaced. */
#pragma once

#include "store/read_pool.h"
#include "store/runs/runs.h"

struct dbfile {
    char *path;
    void (*log)(const char *line);
    int lock;
    sqlite3 *db; /* NULL while there is no connection */
    bool large_cache;
    struct file_watch watch;
    struct read_pool *readers;
    struct db_identity identity; /* of the last file that was connected */
    char set_aside[256];         /* where the last corrupt file went */
    char notice[512];            /* what was last done to the files from outside */
};

/* `need_files` is as for read_pool_new(). */
void dbfile_init(struct dbfile *file, const char *path, void (*log)(const char *line),
                 void (*need_files)(void *context), void *context);

/* Connects, unless it is connected. A corrupt file is set aside and a new one is made. -EAGAIN
 * while a file is being copied into its place. */
int dbfile_connect(struct dbfile *file, struct error *error);

/* Keeps the lock. */
void dbfile_disconnect(struct dbfile *file);

/* If the files have been changed from outside, saves what can be saved, and closes them. Gives the
 * `enum file_change`. Call it outside a transaction; after a failure, write nothing. */
int dbfile_follow(struct dbfile *file, struct error *error);

/* Moves the log into the database and empties it, unless a reader is in the way. */
bool dbfile_empty_log(struct dbfile *file);

/* A large transaction needs a large cache, or it writes the same pages again and again. */
void dbfile_set_cache(struct dbfile *file, bool large);

/* Reads the whole file; -EUCLEAN if it is corrupt. */
int dbfile_verify(struct dbfile *file, struct error *error);

/* Disconnects, and renames the file and its log to a name that is not in use. */
int dbfile_set_aside(struct dbfile *file, const char *why, struct error *error);

/* Closes the connections for good, with all that was committed in a file that has a name. */
void dbfile_close(struct dbfile *file);
void dbfile_release(struct dbfile *file);
