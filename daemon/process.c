#include "daemon/process.h"

#include <grp.h>
#include <malloc.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "collectors/tasks.h"
#include "daemon/capabilities.h"
#include "lib/util/alloc.h"

static void keep_off_quiet_cpus(void)
{
    char text[4096];
    struct cpus quiet = {0}, allowed, housekeeping = {0};
    file_read(AT_FDCWD, text, sizeof(text), "/sys/devices/system/cpu/nohz_full");
    if (cpus_parse(text, &quiet, NULL) < 0 || !cpus_count(&quiet) || !task_affinity(0, &allowed))
        return;
    CPUS_FOREACH (cpu, &allowed)
        if (!cpus_has(&quiet, cpu))
            cpus_add(&housekeeping, cpu);
    sched_setaffinity(0, sizeof(housekeeping), (cpu_set_t *)(void *)&housekeeping);
}

void process_prepare(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Each further arena would keep its own high-water mark resident. */
    mallopt(M_ARENA_MAX, 1);
    /* Sweeping these bins after a long answer took up to a fifth of its time. */
    mallopt(M_MXFAST, 0);
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    keep_off_quiet_cpus();
}

int identity_find(const char *user, struct identity *identity, struct error *error)
{
    *identity = (struct identity){NULL, geteuid(), getegid()};
    if (!user)
        return 0;
    const struct passwd *entry = getpwnam(user);
    if (!entry)
        return FAIL(error, ENOENT, "user: there is no user named \"%s\"", user);
    if (entry->pw_uid == geteuid())
        return 0;
    if (geteuid() != 0)
        return FAIL(error, EPERM, "user: only root can become \"%s\"", user);
    *identity = (struct identity){user, entry->pw_uid, entry->pw_gid};
    return 0;
}

int process_make_parent(const char *path, mode_t mode, const struct identity *owner,
                        struct error *error)
{
    AUTO_FREE char *folder = xstrdup(path);
    for (char *slash = strchr(folder + 1, '/'), *next; slash; slash = next) {
        next = strchr(slash + 1, '/');
        *slash = '\0';
        mode_t wanted = next ? 0755 : mode;
        if (access(folder, F_OK) < 0 &&
            (mkdir(folder, wanted) < 0 || chmod(folder, wanted) < 0 ||
             (!next && owner->name && chown(folder, owner->uid, owner->gid) < 0)) &&
            errno != EEXIST)
            return FAIL(error, errno, "cannot make the folder %s: %m%s", folder,
                        errno == EACCES ? "; start as root, or choose places of your own with "
                                          "--database and --socket"
                                        : "");
        *slash = '/';
    }
    return 0;
}

int process_drop_privilege(const struct identity *identity, struct error *error)
{
    /* This part needs CAP_SETPCAP; without it, no_new_privs below does the same job. */
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
        capability++;
    if (identity->name && (initgroups(identity->name, identity->gid) < 0 ||
                           setresgid(identity->gid, identity->gid, identity->gid) < 0 ||
                           setresuid(identity->uid, identity->uid, identity->uid) < 0))
        return FAIL(error, errno, "cannot become %s: %m", identity->name);
    if (capabilities_drop() < 0)
        return FAIL(error, errno, "cannot give up capabilities: %m");
    return 0;
}
