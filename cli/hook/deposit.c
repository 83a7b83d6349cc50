#include "cli/hook/deposit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "cli/hook/event.h"
#include "lib/util/alloc.h"

int deposit_file(int folder, const char *name, const char *text, mode_t mode, uid_t owner)
{
    AUTO_FREE char *draft = xasprintf(".%" PRId64 "-%d", event_now_us(), (int)getpid());
    AUTO_CLOSE int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    errno = ENOSPC; /* for a short write, which sets none */
    if (write(fd, text, strlen(text)) == (ssize_t)strlen(text) && fchmod(fd, mode) == 0 &&
        fchown(fd, owner, (gid_t)-1) == 0 && close(take_fd(&fd)) == 0 &&
        renameat(folder, draft, folder, name) == 0)
        return 0;
    int result = -errno;
    unlinkat(folder, draft, 0);
    return result;
}

static bool is_trusted(int folder, bool last)
{
    struct stat info;
    if (fstat(folder, &info) < 0 || (info.st_uid != 0 && info.st_uid != geteuid()))
        return false;
    /* In a sticky folder, others can add names but not swap ours. */
    return !(info.st_mode & (S_IWGRP | S_IWOTH)) || (!last && (info.st_mode & S_ISVTX));
}

int deposit_open_trusted(const char *path, struct error *error)
{
    if (*path != '/')
        return FAIL(error, EINVAL, "%s is not an absolute path", path);
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_CLOSE int folder = open("/", O_PATH | O_CLOEXEC);
    char *rest;
    for (char *name = strtok_r(copy, "/", &rest), *next; name; name = next) {
        next = strtok_r(NULL, "/", &rest);
        AUTO_CLOSE int parent = take_fd(&folder);
        folder = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder < 0)
            return FAIL(error, errno, "cannot enter \"%s\" of %s: %s", name, path,
                        errno == ENOTDIR ? "it is a link or a file" : strerror(errno));
        if (!is_trusted(folder, !next))
            return FAIL(error, EPERM, "other users can write to \"%s\" of %s", name, path);
    }
    return take_fd(&folder);
}
