#include "daemon/symbols/mapped_file.h"

#include <grp.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "collectors/file.h"
#include "daemon/capabilities.h"
#include "lib/util/alloc.h"

#define NO_GROUP 65534
#define NO_USER 65534
#define STATUS_LIMIT (1 << 20)
enum { ROOTS = 3 };

static uint64_t time_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

static bool has_contents(const struct stat *file, const struct file_version *version)
{
    return S_ISREG(file->st_mode) && (uint64_t)file->st_size == version->size &&
           time_ns(file->st_mtim) == version->modified_ns;
}

bool mapped_file_has_changed(int fd, const struct symbol_request *request)
{
    struct stat file;
    return fstat(fd, &file) < 0 || !has_contents(&file, &request->version);
}

/* A file that is still mapped may have been unlinked since, which changes its ctime. One that is
 * found by name may be a later file with the same inode number. Overlayfs has numbers of its own.
 */
static bool is_that_file(int fd, const struct file_version *version, bool mapped)
{
    struct stat file;
    struct statfs system;
    if (fstat(fd, &file) < 0 || !has_contents(&file, version) ||
        (!mapped && time_ns(file.st_ctim) != version->changed_ns))
        return false;
    return file.st_ino == version->inode ||
           (fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC);
}

/* Opening through a descriptor makes the kernel check this process's rights to the file itself. */
static int reopen(int path_fd, const struct file_version *version, bool mapped)
{
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", path_fd);
    return path_fd >= 0 && is_that_file(path_fd, version, mapped)
               ? open(link, O_RDONLY | O_NONBLOCK | O_NOCTTY)
               : -1;
}

static int open_link(int pid, const char *name)
{
    AUTO_FREE char *link = xasprintf("/proc/%d/%s", pid, name);
    return open(link, O_PATH);
}

/* False if that process has gone, or is not that user's. */
static bool take_groups_of(int pid, uint32_t uid)
{
    AUTO_BUF struct buf status = {0};
    AUTO_FREE char *path = xasprintf("/proc/%d/status", pid);
    AUTO_FREE char *uids = xasprintf("\nUid:\t%u\t%u\t%u\t", uid, uid, uid);
    AUTO_FREE gid_t *groups = NULL;
    size_t count = 0;
    file_load(AT_FDCWD, path, STATUS_LIMIT, &status, NULL);
    char *at = strstr(buf_text(&status), "\nGroups:");
    if (!at || !strstr(status.data, uids))
        return false;
    at += strlen("\nGroups:");
    while (at += strspn(at, " \t"), *at >= '0' && *at <= '9')
        *APPEND(groups, count) = (gid_t)strtoul(at, &at, 10);
    return setgroups(count, groups) == 0;
}

static bool become_user(const struct symbol_request *request)
{
    gid_t gid = request->by_path_only ? NO_GROUP : request->gid;
    return (take_groups_of(request->pid, request->uid) ||
            take_groups_of(request->parent, request->uid) || setgroups(0, NULL) == 0) &&
           setresgid(gid, gid, gid) == 0 &&
           setresuid(request->uid, request->uid, request->uid) == 0;
}

/* Even without capabilities, root may write most of the system's files. */
static bool leave_root(void)
{
    return setgroups(0, NULL) == 0 && setresgid(NO_GROUP, NO_GROUP, NO_GROUP) == 0 &&
           setresuid(NO_USER, NO_USER, NO_USER) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0;
}

int mapped_file_open(const struct symbol_request *request)
{
    AUTO_FREE char *link =
        request->end ? xasprintf("map_files/%" PRIx64 "-%" PRIx64, request->start, request->end)
                     : xstrdup("exe");
    /* These need privilege, and give no access to any contents. The service's own root would not
     * do, since its sandbox hides /home and /tmp. */
    AUTO_CLOSE int mapped = request->by_path_only ? -1 : open_link(request->pid, link);
    int roots[ROOTS] = {open_link(request->pid, "root"), open_link(request->parent, "root"),
                        open_link(1, "root")};
    /* Root may read any file, and so keeps its capabilities until the file is open. */
    if (!become_user(request) || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        (request->uid && capabilities_drop() < 0))
        return -1;

    int fd = reopen(mapped, &request->version, true);
    for (int i = 0; i < ROOTS; i++) {
        if (fchdir(roots[i]) < 0)
            continue;
        AUTO_CLOSE int named = fd < 0 ? open(request->path + 1, O_PATH) : -1;
        if (fd >= 0 || (fd = reopen(named, &request->version, false)) >= 0)
            break;
    }
    for (int i = 0; i < ROOTS; i++)
        close_fd(&roots[i]);
    if ((!request->uid && !leave_root()) || capabilities_drop() < 0)
        close_fd(&fd);
    return fd;
}
