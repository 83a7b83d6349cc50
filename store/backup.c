#include "store/backup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/util/alloc.h"

static int copy_into(sqlite3 *db, const char *path, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *vacuum = db_prepare(db, "VACUUM INTO ?1");
    if (!vacuum)
        return db_failure(db, error);
    sqlite3_bind_text(vacuum, 1, path, -1, SQLITE_STATIC);
    return sqlite3_step(vacuum) == SQLITE_DONE ? 0 : db_failure(db, error);
}

/* The database, its log or its shared memory. */
static bool is_original(sqlite3 *db, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    const char *original = sqlite3_db_filename(db, "main");
    size_t length = strlen(original);
    return real && strncmp(real, original, length) == 0 &&
           (!real[length] || streq(real + length, "-wal") || streq(real + length, "-shm"));
}

int db_backup(sqlite3 *db, const char *path, bool replace, struct error *error)
{
    struct stat about;
    if (lstat(path, &about) == 0) {
        if (is_original(db, path))
            return FAIL(error, EINVAL, "it is the database itself");
        if (!S_ISREG(about.st_mode))
            return FAIL(error, EINVAL, "it is not a regular file");
        if (!replace)
            return FAIL(error, EEXIST, "it exists");
    }
    AUTO_FREE char *partial = xasprintf("%s%s.partial-XXXXXX", *path == '/' ? "" : "./", path);
    AUTO_CLOSE int fd = mkostemp(partial, O_CLOEXEC);
    if (fd < 0)
        return FAIL(error, errno, "%s", strerror(errno));
    int result = copy_into(db, partial, error);
    if (result == 0 && (fchmod(fd, 0640) < 0 || fsync(fd) < 0 || rename(partial, path) < 0))
        result = FAIL(error, errno, "%s", strerror(errno));
    if (result < 0)
        unlink(partial);
    return result;
}
