#include "store/dbfile.h"

#include <endian.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>

#include "lib/util/alloc.h"
#include "store/backup.h"
#include "store/runs/runs.h"

/* Checking a larger file whole would hold up the start; its faults are found as they are met. */
#define VERIFY_LIMIT_BYTES (128 << 20)

/* A file that is incomplete and has changed this lately is taken for a copy in progress. */
#define COPY_PATIENCE_S 5
/* A script that removes the file may be about to copy another there, and would collide with a new
 * one that is being made. */
#define REMOVAL_PATIENCE_MS 200

void dbfile_init(struct dbfile *file, const char *path, void (*log)(const char *line),
                 void (*need_files)(void *context), void *context)
{
    *file = (struct dbfile){xstrdup(path), log, .lock = -1};
    file_watch_init(&file->watch);
    file->readers = read_pool_new(path, &file->watch, need_files, context);
}

PRINTF(2, 3) static void announce(struct dbfile *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(file->notice, sizeof(file->notice), format, arguments);
    va_end(arguments);
    AUTO_FREE char *line = xasprintf("%s: %s", file->path, file->notice);
    if (file->log)
        file->log(line);
}

static char *unused_name(const char *path, const char *kind)
{
    char stamp[32];
    struct tm now;
    strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &now));
    char *name = xasprintf("%s.%s-%s", path, kind, stamp);
    for (int copy = 2; access(name, F_OK) == 0; copy++) {
        free(name);
        name = xasprintf("%s.%s-%s-%d", path, kind, stamp, copy);
    }
    return name;
}

static const char *network_file_system(const char *folder)
{
    static const struct {
        uint32_t magic;
        const char *name;
    } kinds[] = {
        {0x6969, "NFS"},      {0xff534d42, "CIFS"}, {0xfe534d42, "SMB"},    {0x0bd00bd0, "Lustre"},
        {0x47504653, "GPFS"}, {0x00c36400, "Ceph"}, {0x19830326, "BeeGFS"},
    };
    struct statfs about;
    if (statfs(folder, &about) < 0)
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if ((uint32_t)about.f_type == kinds[i].magic)
            return kinds[i].name;
    return NULL;
}

/* Removes what an earlier file of that name left, which would be taken for the new one's. */
static void remove_companions(const char *path)
{
    for (size_t i = 1; i < FILE_COUNT; i++) {
        AUTO_FREE char *name = xasprintf("%s%s", path, file_suffixes[i]);
        unlink(name);
    }
}

static void make_folder(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    const char *folder = dirname(copy);
    if (access(folder, F_OK) == 0 || errno != ENOENT || streq(folder, path))
        return;
    make_folder(folder);
    if (mkdir(folder, 0750) == 0)
        chmod(folder, 0750);
}

/* SQLite would apply the log's pages to a file that they do not belong to. */
static void set_log_aside(struct dbfile *file, const char *why)
{
    AUTO_FREE char *path = realpath(file->path, NULL);
    if (!path)
        return;
    AUTO_FREE char *log = xasprintf("%s-wal", path), *aside = unused_name(log, "replaced");
    struct stat about;
    if (stat(log, &about) == 0 && about.st_size > 0 && rename(log, aside) == 0)
        announce(file, "%s; the log of its earlier contents was moved to %s", why, aside);
    remove_companions(path);
}

/* Looks at a file that was there already, before SQLite does. */
static int inspect(struct dbfile *file, int fd, const struct stat *about, struct error *error)
{
    uint8_t header[DATABASE_HEADER_BYTES] = {0};
    bool has_header = pread(fd, header, sizeof(header), 0) == sizeof(header);
    bool reopening = *file->identity.daemon_id;
    if (reopening && (!has_header || about->st_size < header_file_bytes(header)) &&
        llabs(time(NULL) - about->st_ctime) <= COPY_PATIENCE_S)
        return FAIL(error, EAGAIN, "another file is being copied into its place");

    if (!memcmp(header + 68, &(uint32_t){htobe32(APPLICATION_ID)}, 4) && !header_has_log(header))
        set_log_aside(file, "a backup has taken its place");
    /* Another program may still hold the index of the file before, and so keep it from being made
     * anew. */
    AUTO_FREE char *index = xasprintf("%s-shm", file->path);
    if (reopening)
        unlink(index);
    return 0;
}

/* flock() on the file itself holds under any of its names and is no concern of SQLite's. The
 * descriptor must outlive the connection, since closing it drops the process's POSIX locks. */
static int take_lock(struct dbfile *file, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(file->path);
    const char *folder = dirname(copy);
    for (int ms = 0;
         *file->identity.daemon_id && ms < REMOVAL_PATIENCE_MS && access(file->path, F_OK) < 0;
         ms += 10)
        usleep(10000);
    make_folder(file->path);
    const char *network = network_file_system(folder);
    if (network)
        return FAIL(error, EREMOTE,
                    "it is on %s, where SQLite's locks and shared memory are not safe; put it on "
                    "a local disk, or on tmpfs with regular copies by `coretally backup`",
                    network);

    AUTO_CLOSE int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0640);
    bool created = fd >= 0;
    if (!created && errno == EEXIST)
        fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_CREAT, 0640);
    struct stat about;
    if (fd < 0 || fstat(fd, &about) < 0)
        return FAIL(error, errno, "%s", strerror(errno));
    if (!S_ISREG(about.st_mode))
        return FAIL(error, EINVAL, "it is not a regular file");
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return FAIL(error, errno, "%s",
                    errno == EWOULDBLOCK ? "another coretallyd is using it" : strerror(errno));
    if (created) {
        fchmod(fd, 0640);
        remove_companions(file->path);
    }
    int result = created ? 0 : inspect(file, fd, &about, error);
    if (result == 0)
        file->lock = take_fd(&fd);
    return result;
}

/* A restored copy is often readable by all, which would bypass the rules of who sees what. */
static void shut_others_out(const char *path)
{
    for (size_t i = 0; i < FILE_COUNT; i++) {
        AUTO_FREE char *name = xasprintf("%s%s", path, file_suffixes[i]);
        struct stat about;
        if (stat(name, &about) == 0 && about.st_mode & S_IRWXO)
            chmod(name, about.st_mode & 0640);
    }
}

int dbfile_verify(struct dbfile *file, struct error *error)
{
    /* Not pragma_quick_check(1): SQLite 3.46 takes that function's argument for a table's name. */
    AUTO_STATEMENT sqlite3_stmt *check = db_prepare(file->db, "PRAGMA quick_check(1)");
    if (!check || sqlite3_step(check) != SQLITE_ROW)
        return db_failure(file->db, error);
    const char *verdict = (const char *)sqlite3_column_text(check, 0);
    bool whole = verdict && streq(verdict, "ok");
    return whole ? 0 : FAIL(error, EUCLEAN, "the database is corrupt (it fails quick_check)");
}

static int check_at_start(struct dbfile *file, struct error *error)
{
    struct stat about;
    if (fstat(file->lock, &about) == 0 && about.st_size <= VERIFY_LIMIT_BYTES)
        return dbfile_verify(file, error);
    /* What the daemon cannot start without. */
    AUTO_RUN_LIST struct run_list latest = {0};
    return runs_load_latest(file->db, 1024, &latest, error);
}

void dbfile_set_cache(struct dbfile *file, bool large)
{
    /* The pragma makes SQLite prepare every statement again. */
    if (file->db && !(large && file->large_cache))
        db_script(file->db, large ? "PRAGMA cache_size = -8192" : "PRAGMA cache_size = -256", NULL);
    file->large_cache = large;
}

static bool has_log(const char *path)
{
    AUTO_FREE char *name = xasprintf("%s-wal", path);
    return access(name, F_OK) == 0;
}

/* A new file gets the identity of the last, or a site would count this node as two. */
static int keep_identity(struct dbfile *file, bool created, struct error *error)
{
    if (created && *file->identity.daemon_id)
        return runs_set_identity(file->db, &file->identity, error);
    return runs_get_identity(file->db, &file->identity, error);
}

static int open_connection(struct dbfile *file, bool check, struct error *error)
{
    int result = db_open(file->path, SQLITE_OPEN_READWRITE, &file->db, error);
    if (result < 0)
        return result;
    sqlite3 *db = file->db;
    const char *real_path = sqlite3_db_filename(db, "main");
    sqlite3_busy_timeout(db, check ? 2000 : 250);
    /* Until the file is known to be ours and whole, closing must not move its log into it. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log(real_path), NULL);
    int version = db_version(db, error);
    if (version < 0)
        return version;

    dbfile_set_cache(file, false);
    result = db_script(db,
                       "PRAGMA temp_store = MEMORY;"
                       "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF;"
                       "PRAGMA journal_size_limit = 4500000",
                       error);
    if (result == 0 && version == 0)
        result =
            db_script(db, "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL", error);
    if (result == 0)
        result = db_migrate(db, error);
    if (result == 0)
        result = runs_recount(db, error);
    if (result == 0 && check && version > 0)
        result = check_at_start(file, error);
    if (result == 0)
        result = keep_identity(file, version == 0, error);
    if (result < 0)
        return result;

    shut_others_out(real_path);
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    sqlite3_busy_timeout(db, 250);
    /* A reader who may not write to the folder needs the log's files to be there. */
    sqlite3_file_control(db, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    /* A restored backup is not in this mode yet. If it cannot be changed now, writes fail too, and
     * the next connection tries again. */
    db_script(db, "PRAGMA journal_mode = WAL", NULL);
    /* The first read opens the log. One that was recovered after a crash looks to the watch like a
     * checkpoint in progress, until there has been one. */
    db_version(db, NULL);
    sqlite3_wal_checkpoint(db, NULL);
    file_watch_start(&file->watch, file->lock, file->path, real_path);
    return 0;
}

/* A mistyped path must not get an unrelated file renamed as corrupt. */
static bool meant_as_database(const struct dbfile *file)
{
    char magic[16] = "";
    const char *dot = strrchr(file->path, '.');
    return (dot && (streq(dot, ".db") || strstr(dot, ".sqlite"))) || has_log(file->path) ||
           (pread(file->lock, magic, 15, 0) == 15 && streq(magic, "SQLite format 3"));
}

static int connect_once(struct dbfile *file, struct error *error)
{
    bool first = file->lock < 0;
    int result = first ? take_lock(file, error) : 0;
    return result < 0 ? result : open_connection(file, first, error);
}

static void close_connection(struct dbfile *file, bool checkpoint)
{
    if (file->db && !checkpoint)
        sqlite3_db_config(file->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    db_close(TAKE(file->db));
}

static void close_files(struct dbfile *file)
{
    close_connection(file, false);
    file_watch_stop(&file->watch);
    close_fd(&file->lock);
}

int dbfile_connect(struct dbfile *file, struct error *error)
{
    int result = file->db ? 0 : connect_once(file, error);
    if (result == -EUCLEAN && !meant_as_database(file))
        result = FAIL(error, EMEDIUMTYPE, "it is not a database; name another path");
    if (result == -EUCLEAN && (result = dbfile_set_aside(file, error->text, error)) == 0)
        result = connect_once(file, error);
    if (result >= 0) {
        read_pool_resume(file->readers);
        return result;
    }
    dbfile_disconnect(file);
    read_pool_refuse(file->readers, error->text);
    /* A file that was never in use has no readers, and another may take its place unnoticed. */
    if (file->watch.fds[FILE_DATABASE] < 0)
        close_files(file);
    return result;
}

void dbfile_disconnect(struct dbfile *file)
{
    close_connection(file, true);
}

bool dbfile_empty_log(struct dbfile *file)
{
    return !file->db ||
           !sqlite3_wal_checkpoint_v2(file->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
}

/* The open connection is the last way to what the file holds. */
static void keep_copy(struct dbfile *file, const char *what)
{
    AUTO_FREE char *aside = unused_name(file->path, "replaced");
    struct error error = {"it was not open"};
    struct statfs disk;
    bool room = fstatfs(file->lock, &disk) < 0 || !disk.f_blocks ||
                (int64_t)(disk.f_bavail * disk.f_bsize) > file_watch_bytes(&file->watch) * 9 / 8;
    if (room && file->db && db_backup(file->db, aside, false, &error) == 0)
        announce(file, "%s; what it held is in %s", what, aside);
    else
        announce(file, "%s; what it held could not be kept: %s", what,
                 room ? error.text : "there is no room for a copy");
}

static void remove_own_companions(struct dbfile *file)
{
    for (int i = FILE_LOG; i < FILE_COUNT; i++)
        if (file_watch_is_named(&file->watch, i))
            unlink(file->watch.names[i]);
}

/* For a file that is no longer at the path. Deleting it asks for its contents to go. */
static void part_with_file(struct dbfile *file, bool replaced)
{
    struct stat about;
    bool moved = fstat(file->lock, &about) == 0 && about.st_nlink > 0;
    if (moved && dbfile_empty_log(file))
        announce(file, "the file was moved away, whole; %s",
                 replaced ? "the one in its place is used" : "a new one begins");
    else if (moved || replaced)
        keep_copy(file, replaced ? "the file was replaced" : "the file was moved away");
    else
        announce(file, "the file was deleted; a new one begins");
    remove_own_companions(file);
}

int dbfile_follow(struct dbfile *file, struct error *error)
{
    enum file_change change = file_watch_check(&file->watch);
    if (change == FILES_SAME)
        return change;
    /* At once, since any program that opens the new file would apply the old log to it. */
    if (change == FILES_REPLACED)
        remove_own_companions(file);
    if (change == FILES_OVERWRITTEN && file_watch_is_named(&file->watch, FILE_LOG))
        set_log_aside(file, "the file or its log was overwritten");

    if (!read_pool_suspend(file->readers))
        return FAIL(error, EAGAIN, "its files have changed, and queries still use the old ones");
    if (change == FILES_LOG_GONE && !dbfile_empty_log(file)) {
        read_pool_refuse(file->readers, "its -wal file was deleted");
        return FAIL(error, EBUSY,
                    "its -wal file was deleted, and cannot be saved while another "
                    "program reads the database or the disk is full");
    }
    if (change == FILES_GONE || change == FILES_REPLACED)
        part_with_file(file, change == FILES_REPLACED);
    else if (change == FILES_OVERWRITTEN)
        announce(file, "the file or its log was overwritten; it is used as it is now, and what it "
                       "held before is lost");
    else
        announce(file, "its %s file was deleted; nothing is lost",
                 change == FILES_LOG_GONE ? "-wal" : "-shm");
    close_files(file);
    return change;
}

int dbfile_set_aside(struct dbfile *file, const char *why, struct error *error)
{
    /* A reader that is still out keeps the old file, which does no harm under its new name. */
    read_pool_suspend(file->readers);
    close_connection(file, false);
    AUTO_FREE char *path = realpath(file->path, NULL);
    if (!path)
        return FAIL(error, errno, "%s, and it cannot be set aside: %s", why, strerror(errno));
    AUTO_FREE char *aside = unused_name(path, "corrupt");
    for (size_t i = 0; i < FILE_COUNT; i++) {
        AUTO_FREE char *from = xasprintf("%s%s", path, file_suffixes[i]);
        AUTO_FREE char *to = xasprintf("%s%s", aside, file_suffixes[i]);
        if (rename(from, to) < 0 && i == 0)
            return FAIL(error, errno, "%s, and it cannot be set aside: %s", why, strerror(errno));
    }
    close_files(file);
    snprintf(file->set_aside, sizeof(file->set_aside), "%s", aside);
    AUTO_FREE char *line =
        xasprintf("%s; it was set aside as %s, and a new one begins", why, aside);
    if (file->log)
        file->log(line);
    return 0;
}

void dbfile_close(struct dbfile *file)
{
    bool followed = dbfile_follow(file, NULL) >= 0;
    if (!followed && !file->watch.overwritten)
        keep_copy(file, "its files were changed");
    read_pool_suspend(file->readers);
    close_connection(file, followed);
}

void dbfile_release(struct dbfile *file)
{
    read_pool_free(TAKE(file->readers));
    close_files(file);
    file_watch_release(&file->watch);
    free(TAKE(file->path));
}
