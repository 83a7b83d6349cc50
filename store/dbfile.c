#include "store/dbfile.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>

#include "lib/util/alloc.h"
#include "store/runs/runs.h"

/* Checking a larger file whole would hold up the start; its faults are found as they are met. */
#define VERIFY_LIMIT_BYTES (128 << 20)

static const char *const suffixes[] = {"", "-wal", "-shm"};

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
    for (size_t i = 1; i < ARRAY_LEN(suffixes); i++) {
        AUTO_FREE char *name = xasprintf("%s%s", path, suffixes[i]);
        unlink(name);
    }
}

/* flock() on the file itself holds under any of its names and is no concern of SQLite's. The
 * descriptor must outlive the connection, since closing it drops the process's POSIX locks. */
static int take_lock(struct dbfile *file, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(file->path);
    const char *folder = dirname(copy);
    if (mkdir(folder, 0750) == 0)
        chmod(folder, 0750);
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
    file->lock = take_fd(&fd);
    return 0;
}

/* A restored copy is often readable by all, which would bypass the rules of who sees what. */
static void shut_others_out(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(suffixes); i++) {
        AUTO_FREE char *name = xasprintf("%s%s", path, suffixes[i]);
        struct stat about;
        if (stat(name, &about) == 0 && about.st_mode & S_IRWXO)
            chmod(name, about.st_mode & 0640);
    }
}

int dbfile_verify(struct dbfile *file, struct error *error)
{
    int64_t whole = 0;
    int result = db_integers(file->db, "SELECT quick_check = 'ok' FROM pragma_quick_check(1)",
                             &whole, 1, error);
    if (result < 0)
        return result;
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
    if (file->db)
        db_script(file->db, large ? "PRAGMA cache_size = -8192" : "PRAGMA cache_size = -256", NULL);
}

static bool has_log(const char *path)
{
    AUTO_FREE char *name = xasprintf("%s-wal", path);
    return access(name, F_OK) == 0;
}

/* A new file takes over the name, or a site would take the runs that go on in it for another
 * node's. */
static int keep_identity(struct dbfile *file, bool created, struct error *error)
{
    if (created && file->daemon_id)
        return runs_set_identity(file->db, file->daemon_id, error);
    free(TAKE(file->daemon_id));
    return runs_get_identity(file->db, &file->daemon_id, error);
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
    return 0;
}

/* A slip in the path must not get some other file renamed. */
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

int dbfile_connect(struct dbfile *file, struct error *error)
{
    if (file->db)
        return 0;
    int result = connect_once(file, error);
    if (result == -EUCLEAN && !meant_as_database(file))
        result = FAIL(error, EMEDIUMTYPE, "it is not a database; name another path");
    if (result == -EUCLEAN && (result = dbfile_set_aside(file, error->text, error)) == 0)
        result = connect_once(file, error);
    if (result < 0)
        dbfile_disconnect(file);
    return result;
}

void dbfile_disconnect(struct dbfile *file)
{
    struct stat held, named;
    bool moved = fstat(file->lock, &held) < 0 || stat(file->path, &named) < 0 ||
                 held.st_ino != named.st_ino || held.st_dev != named.st_dev;
    /* Whoever moved the file may have left its log behind. */
    if (moved && file->db)
        sqlite3_wal_checkpoint(file->db, NULL);
    db_close(TAKE(file->db));
    if (moved)
        close_fd(&file->lock);
}

static char *unused_name(const char *path)
{
    char stamp[32];
    struct tm now;
    strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &now));
    char *name = xasprintf("%s.corrupt-%s", path, stamp);
    for (int copy = 2; access(name, F_OK) == 0; copy++) {
        free(name);
        name = xasprintf("%s.corrupt-%s-%d", path, stamp, copy);
    }
    return name;
}

int dbfile_set_aside(struct dbfile *file, const char *why, struct error *error)
{
    if (file->db)
        sqlite3_db_config(file->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    db_close(TAKE(file->db));
    AUTO_FREE char *path = realpath(file->path, NULL);
    if (!path)
        return FAIL(error, errno, "%s, and it cannot be set aside: %s", why, strerror(errno));
    AUTO_FREE char *aside = unused_name(path);
    for (size_t i = 0; i < ARRAY_LEN(suffixes); i++) {
        AUTO_FREE char *from = xasprintf("%s%s", path, suffixes[i]);
        AUTO_FREE char *to = xasprintf("%s%s", aside, suffixes[i]);
        if (rename(from, to) < 0 && i == 0)
            return FAIL(error, errno, "%s, and it cannot be set aside: %s", why, strerror(errno));
    }
    close_fd(&file->lock);
    snprintf(file->set_aside, sizeof(file->set_aside), "%s", aside);
    AUTO_FREE char *line =
        xasprintf("%s; it was set aside as %s, and a new one begins", why, aside);
    if (file->log)
        file->log(line);
    return 0;
}

void dbfile_release(struct dbfile *file)
{
    db_close(TAKE(file->db));
    close_fd(&file->lock);
    free(TAKE(file->daemon_id));
    free(TAKE(file->path));
}
