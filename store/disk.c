#include "store/disk.h"

#include "lib/util/alloc.h"

void disk_say(const struct disk *disk, const char *what, const char *reason)
{
    AUTO_FREE char *line = xasprintf("%s: %s%s", disk->file.path, what, reason);
    if (disk->file.log)
        disk->file.log(line);
}

static int begin(struct disk *disk, struct error *error)
{
    int result = dbfile_connect(&disk->file, error);
    return result < 0 ? result : db_integers(disk->file.db, "BEGIN IMMEDIATE", NULL, 0, error);
}

/* Commits if `result` is no failure, and otherwise gets ready for another try. */
static int finish(struct disk *disk, int result, struct error *error)
{
    sqlite3 *db = disk->file.db;
    int commit = result < 0 ? result : db_integers(db, "COMMIT", NULL, 0, error);
    if (commit >= 0 || !db)
        return result;

    if (!sqlite3_get_autocommit(db))
        db_script(db, "ROLLBACK", NULL);
    samples_forget(&disk->samples);
    if (commit == -ENOSPC) /* lets the log start again in the room that it has */
        sqlite3_wal_checkpoint(db, NULL);
    else if (commit == -EUCLEAN)
        dbfile_set_aside(&disk->file, error->text, error);
    else if (commit == -EROFS || commit == -EIO || commit == -ESTALE)
        dbfile_disconnect(&disk->file);
    return commit;
}

static int write_together(struct disk *disk, struct backlog *backlog, struct ticks *ticks,
                          bool show_minute, struct error *error)
{
    for (bool replaced = false;;) {
        size_t runs = backlog->runs.count;
        int result = begin(disk, error);
        if (result >= 0)
            result = backlog_write(backlog, disk->file.db, error);
        if (result >= 0 && ticks)
            result = samples_write(&disk->samples, disk->file.db, ticks, show_minute, error);
        result = finish(disk, result, error);
        if (result >= 0)
            break;
        if (backlog->runs.count < runs) {
            disk_say(disk, "a run was refused and is dropped: ", error->text);
            disk->refused_runs++;
        } else if (result == -EUCLEAN && !replaced) {
            replaced = true;
        } else {
            return result;
        }
    }
    backlog_release(backlog);
    if (ticks)
        ticks_clear(ticks);
    return 0;
}

int disk_write(struct disk *disk, struct backlog *backlog, struct ticks *ticks, bool show_minute,
               struct error *error)
{
    int result = write_together(disk, backlog, ticks, show_minute, error);
    /* There may still be room for the runs alone. */
    if (result == -ENOSPC && ticks && ticks->count && backlog->runs.count)
        write_together(disk, backlog, NULL, false, &(struct error){""});
    return result;
}

int disk_call(struct disk *disk, writer_work *work, void *context, struct error *error)
{
    int result = begin(disk, error), own = 0;
    dbfile_set_cache(&disk->file, true);
    if (result >= 0)
        result = own = work(disk->file.db, context, error);
    result = finish(disk, result, error);
    dbfile_set_cache(&disk->file, false);
    return result < 0 && own >= 0 ? -EBUSY : result;
}

int disk_keep_up(struct disk *disk, const struct retention *retention, bool closing,
                 struct error *error)
{
    if (disk->file.db && db_was_replaced(disk->file.db)) {
        disk_say(disk, "the file was moved or deleted; opening that path again", "");
        finish(disk, -ESTALE, error);
    }
    int result = begin(disk, error);
    if (result >= 0)
        result = samples_keep_up(&disk->samples, disk->file.db, retention, closing, error);
    return finish(disk, result, error);
}

int disk_verify(struct disk *disk, struct error *error)
{
    if (disk->file.db && dbfile_verify(&disk->file, error) == -EUCLEAN)
        finish(disk, -EUCLEAN, error);
    return dbfile_connect(&disk->file, error);
}
