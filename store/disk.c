#include "store/disk.h"

#include <sys/statvfs.h>

#include "lib/util/alloc.h"

/* The automatic reserve is this, or a tenth of a smaller disk. */
#define RESERVE_BYTES (256 << 20)
/* With less free space than this, nothing more is stored. It leaves room to prune. */
#define FULL_BYTES (512 << 10)

void disk_say(const struct disk *disk, const char *what, const char *reason)
{
    AUTO_FREE char *line = xasprintf("%s: %s%s", disk->file.path, what, reason);
    if (disk->file.log)
        disk->file.log(line);
}

static void measure_space(struct disk *disk)
{
    struct disk_space *space = &disk->space;
    struct statvfs about;
    space->database_bytes = file_watch_bytes(&disk->file.watch);
    space->free_bytes = -1;
    /* ramfs, for one, has no size. */
    if (fstatvfs(disk->file.lock, &about) == 0 && about.f_blocks) {
        space->free_bytes = (int64_t)(about.f_bavail * about.f_frsize);
        space->reserve_bytes = disk->retention.reserve_bytes;
        if (space->reserve_bytes < 0)
            space->reserve_bytes =
                MIN(RESERVE_BYTES, (int64_t)(about.f_blocks * about.f_frsize) / 10);
    }
    /* It takes somewhat more to resume, so that it does not stop and resume by turns. */
    bool was_low = space->low;
    space->low = space->free_bytes >= 0 &&
                 space->free_bytes - was_low * (space->reserve_bytes / 8) < space->reserve_bytes;
    if (space->low != was_low)
        disk_say(disk, space->low ? LOW_SPACE_REASON : "the disk has room again", "");
}

/* As dbfile_follow(). */
static int follow(struct disk *disk, struct error *error)
{
    int result = dbfile_follow(&disk->file, error);
    if (!disk->file.db) {
        samples_forget(&disk->samples);
        disk->usage_loaded = false;
    }
    return result;
}

static void load_usage(struct disk *disk)
{
    if (!disk->usage_loaded)
        disk->usage_changed = disk->usage_loaded =
            quota_load(disk->file.db, &disk->usage, NULL) == 0;
}

int disk_connect(struct disk *disk, struct error *error)
{
    int result = follow(disk, error);
    if (result >= 0)
        result = dbfile_connect(&disk->file, error);
    if (result < 0)
        return result;
    measure_space(disk);
    load_usage(disk);
    return 0;
}

static int begin(struct disk *disk, bool frees, struct error *error)
{
    int result = disk_connect(disk, error);
    if (result < 0)
        return result;
    if (!frees && disk->space.free_bytes >= 0 && disk->space.free_bytes < FULL_BYTES)
        return FAIL(error, ENOSPC, "the disk is full");
    return db_integers(disk->file.db, "BEGIN IMMEDIATE", NULL, 0, error);
}

/* Commits if `result` is no failure, and otherwise gets ready for another try. -ESTALE if the
 * transaction went to a file that has been deleted or replaced meanwhile. */
static int finish(struct disk *disk, int result, struct error *error)
{
    sqlite3 *db = disk->file.db;
    if (!db)
        return result;
    int commit = result < 0 ? result : db_integers(db, "COMMIT", NULL, 0, error);
    if (commit < 0 && !sqlite3_get_autocommit(db))
        db_script(db, "ROLLBACK", NULL);
    if (commit < 0)
        samples_forget(&disk->samples);

    /* Before anything else: a file that is not ours any more must not be taken for corrupt. */
    int change = follow(disk, error);
    if (change < 0)
        return change;
    if (commit >= 0 && (change == FILES_INDEX_GONE || change == FILES_LOG_GONE))
        return result;
    if (change != FILES_SAME)
        return FAIL(error, ESTALE, "the database's file was deleted or replaced");

    /* A checkpoint lets the log start again in the room that it has. */
    if (commit == -ENOSPC || disk->space.low)
        sqlite3_wal_checkpoint(db, NULL);
    measure_space(disk);
    if (commit == -EUCLEAN)
        dbfile_set_aside(&disk->file, error->text, error);
    else if (commit == -EROFS || commit == -EIO)
        dbfile_disconnect(&disk->file);
    return commit < 0 ? commit : result;
}

static int write_together(struct disk *disk, struct backlog *backlog, struct ticks *ticks,
                          bool show_minute, struct error *error)
{
    for (int new_files = 0;;) {
        size_t runs = backlog->runs.count;
        int result = begin(disk, false, error);
        if (ticks && disk->space.low) {
            disk->dropped_samples += ticks->count;
            ticks_clear(TAKE(ticks));
        }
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
        } else if ((result != -EUCLEAN && result != -ESTALE) || ++new_files > 2) {
            return result;
        }
    }
    for (size_t i = 0; i < backlog->runs.count; i++)
        disk->usage_loaded &= backlog->runs.runs[i]->scope == SCOPE_SYSTEM;
    if (disk->file.db)
        load_usage(disk);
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

int disk_call(struct disk *disk, writer_work *work, void *context, bool frees, struct error *error)
{
    int result = begin(disk, frees, error), own = 0;
    if (result >= 0 && !frees && disk->space.low)
        result = FAIL(error, ENOSPC, LOW_SPACE_REASON);
    dbfile_set_cache(&disk->file, true);
    if (result >= 0)
        result = own = work(disk->file.db, context, error);
    result = finish(disk, result, error);
    dbfile_set_cache(&disk->file, disk->keeps_cache);
    if (frees && result == 0 && disk->file.db) {
        dbfile_empty_log(&disk->file);
        measure_space(disk);
    }
    return result < 0 && own >= 0 ? -EBUSY : result;
}

int disk_keep_up(struct disk *disk, bool closing, struct error *error)
{
    int result = begin(disk, false, error);
    if (result >= 0)
        result = samples_keep_up(&disk->samples, disk->file.db, &disk->retention, closing, error);
    result = finish(disk, result, error);
    return result == -ESTALE ? 1 : result;
}

void disk_sync(struct disk *disk)
{
    if (disk->file.db)
        fdatasync(disk->file.watch.fds[FILE_LOG]);
}

int disk_verify(struct disk *disk, struct error *error)
{
    int result = disk_connect(disk, error);
    if (result >= 0 && dbfile_verify(&disk->file, error) == -EUCLEAN)
        finish(disk, -EUCLEAN, error);
    return result < 0 ? result : disk_connect(disk, error);
}
