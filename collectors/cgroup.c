#include "collectors/cgroup.h"

#include <dirent.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define DEPTH_LIMIT 12

DEFINE_AUTO(DIR *, closedir)
DEFINE_AUTO(FILE *, endmntent)

static const struct {
    const char *controller, *file;
} controllers[HIERARCHY_COUNT] = {
    [HIERARCHY_CPUSET] = {"cpuset", "cpuset.cpus"},
    [HIERARCHY_FREEZER] = {"freezer", "freezer.state"},
    [HIERARCHY_CPUACCT] = {"cpuacct", "cpuacct.usage"},
    [HIERARCHY_MEMORY] = {"memory", "memory.usage_in_bytes"},
    [HIERARCHY_CPU] = {"cpu", "cpu.shares"},
};

/* Whether it lies further below its hierarchy's root than the BPF program looks. */
static bool is_too_deep(int folder)
{
    char path[3 * EXACT_LEVELS + 1] = "";
    for (size_t level = 0; level < EXACT_LEVELS; level++)
        memcpy(path + 3 * level, "../", 4);
    struct stat own, above;
    return fstat(folder, &own) == 0 && fstatat(folder, path, &above, 0) == 0 &&
           above.st_dev == own.st_dev;
}

static enum hierarchy hierarchy_of(int folder)
{
    struct statfs system;
    if (fstatfs(folder, &system) < 0 || is_too_deep(folder))
        return HIERARCHY_NONE;
    if (system.f_type == CGROUP2_SUPER_MAGIC)
        return HIERARCHY_UNIFIED;
    for (int i = HIERARCHY_CPUSET; system.f_type == CGROUP_SUPER_MAGIC && i < HIERARCHY_COUNT; i++)
        if (faccessat(folder, controllers[i].file, F_OK, 0) == 0)
            return i;
    return HIERARCHY_NONE;
}

int cgroup_open(const char *path, struct cgroup *cgroup, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *real = folder < 0 ? NULL : realpath(path, NULL);
    if (!real || fstat(folder, &status) < 0)
        return FAIL(error, errno, "cgroup: cannot open the folder %s: %m", path);
    *cgroup = (struct cgroup){TAKE(real), status.st_ino, hierarchy_of(folder)};
    return 0;
}

bool cgroup_exists(const struct cgroup *cgroup)
{
    struct stat status;
    return stat(cgroup->path, &status) == 0 && status.st_ino == cgroup->inode;
}

int64_t cgroup_made_us(const char *path)
{
    struct statx status;
    if (statx(AT_FDCWD, path, 0, STATX_BTIME | STATX_MTIME, &status) < 0)
        return INT64_MAX;
    struct statx_timestamp made =
        status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_mtime;
    return made.tv_sec * US_PER_S + made.tv_nsec / NS_PER_US;
}

void cgroup_list_mounts(struct listing *mounts)
{
    AUTO(endmntent) FILE *table = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *mount; table && (mount = getmntent(table));) {
        bool wanted = streq(mount->mnt_type, "cgroup2");
        for (int i = HIERARCHY_CPUSET; streq(mount->mnt_type, "cgroup") && i < HIERARCHY_COUNT; i++)
            wanted |= hasmntopt(mount, controllers[i].controller) != NULL;
        if (wanted)
            *APPEND(mounts->names, mounts->count) = xstrdup(mount->mnt_dir);
    }
}

/* `key` has a newline before it and a space after. */
static double stat_value(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? strtod(line + strlen(key), NULL) : NAN;
}

static void read_cpu_stat(const char *path, char *text, size_t size)
{
    text[0] = '\n';
    file_read(AT_FDCWD, text + 1, size - 1, "%s/cpu.stat", path);
}

double cgroup_cpu_ns(const char *path)
{
    char text[1024];
    read_cpu_stat(path, text, sizeof(text));
    double usage_us = stat_value(text, "\nusage_usec ");
    return isnan(usage_us) ? file_number(AT_FDCWD, "%s/cpuacct.usage", path) : usage_us * NS_PER_US;
}

double cgroup_throttled_ns(const char *path)
{
    char text[1024];
    read_cpu_stat(path, text, sizeof(text));
    return add_measured(stat_value(text, "\nthrottled_usec ") * NS_PER_US,
                        stat_value(text, "\nthrottled_time "));
}

double cgroup_oom_kills(const char *path)
{
    char text[512];
    if (file_read(AT_FDCWD, text, sizeof(text), "%s/memory.events", path) < 0)
        file_read(AT_FDCWD, text, sizeof(text), "%s/memory.oom_control", path);
    return stat_value(text, "\noom_kill ");
}

double cgroup_memory_limit(const char *path)
{
    /* Slurm's soft limit is what the job asked for, and AllowedRAMSpace may raise the hard one. */
    static const char *const files[] = {"memory.max", "memory.high", "memory.limit_in_bytes",
                                        "memory.soft_limit_in_bytes"};
    double least = NAN;
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        double bytes = file_number(AT_FDCWD, "%s/%s", path, files[i]);
        /* For no limit, v2 has a word and v1 a number near 2^63. */
        if (bytes > 0 && bytes < 0x1p53)
            least = fmin(least, bytes);
    }
    return least;
}

bool cgroup_cpuset(const char *path, struct cpus *cpus)
{
    static const char *const files[] = {"cpuset.cpus.effective", "cpuset.effective_cpus",
                                        "cpuset.cpus"};
    char text[8192];
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        if (file_read(AT_FDCWD, text, sizeof(text), "%s/%s", path, files[i]) > 0)
            return cpus_parse(text, cpus, NULL) == 0;
    return false;
}

bool cgroup_inherits_cpuset(const char *path)
{
    char text[8];
    return file_read(AT_FDCWD, text, sizeof(text), "%s/cpuset.cpus", path) == 0;
}

void pids_add_text(struct pids *pids, const char *text)
{
    for (char *end; pids->count < PID_LIST_LIMIT; text = end) {
        long id = strtol(text, &end, 10);
        if (end == text)
            break;
        if (id > 0 && id <= INT32_MAX)
            *APPEND(pids->ids, pids->count) = (int)id;
    }
}

bool pids_have(const struct pids *pids, int id)
{
    for (size_t i = 0; i < pids->count; i++)
        if (pids->ids[i] == id)
            return true;
    return false;
}

void pids_release(struct pids *pids)
{
    free(pids->ids);
    *pids = (struct pids){0};
}

static void add_tree(int parent, const char *name, int depth, struct pids *pids)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
    AUTO(closedir) DIR *stream = folder < 0 ? NULL : fdopendir(folder);
    if (!stream)
        return;
    AUTO_BUF struct buf text = {0};
    file_load(folder, "cgroup.procs", 8 * (size_t)PID_LIST_LIMIT, &text, NULL);
    pids_add_text(pids, buf_text(&text));
    for (const struct dirent *entry; depth < DEPTH_LIMIT && (entry = readdir(stream));)
        if (entry->d_type == DT_DIR && !streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            add_tree(folder, entry->d_name, depth + 1, pids);
}

void cgroup_add_pids(const char *path, struct pids *pids)
{
    add_tree(AT_FDCWD, path, 0, pids);
}

bool cgroup_has_tasks(const char *path)
{
    AUTO_PIDS struct pids pids = {0};
    cgroup_add_pids(path, &pids);
    return pids.count > 0;
}
