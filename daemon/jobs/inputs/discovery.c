#include "daemon/jobs/inputs/discovery.h"

#include <dirent.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/inputs/cgroups.h"
#include "daemon/users.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define DEPTH_LIMIT 12

DEFINE_AUTO(DIR *, closedir)

enum role {
    WATCH_PARENT, /* only for the removal of a cgroup that a hook named */
    WATCH_SEARCH,
    WATCH_JOB,
};

struct watch {
    int descriptor;
    enum role role;
    int depth;     /* below its root */
    int events_fd; /* the kernel reports changes to cgroup.events only while it is in use */
    char *path;
};

struct discovery {
    struct jobs *jobs;
    int fd;
    sd_event_source *source;
    struct watch *watches;
    size_t n_watches;
    uid_t *owners;
    size_t n_owners;
    enum sighting sighting; /* of the folders that are found now */
    struct source_status status;
};

static struct watch *find_watch(const struct discovery *discovery, int descriptor, const char *path)
{
    for (struct watch *each = discovery->watches; each < discovery->watches + discovery->n_watches;
         each++)
        if (path ? streq(each->path, path) : each->descriptor == descriptor)
            return each;
    return NULL;
}

/* The kernel keeps a watch on a removed cgroup until it is told to let go. */
static void drop_watch(struct discovery *discovery, struct watch *watch)
{
    inotify_rm_watch(discovery->fd, watch->descriptor);
    close_fd(&watch->events_fd);
    free(watch->path);
    *watch = discovery->watches[--discovery->n_watches];
}

static bool add_watch(struct discovery *discovery, const char *path, enum role role, int depth)
{
    int descriptor = inotify_add_watch(discovery->fd, path,
                                       IN_CREATE | IN_DELETE | IN_ONLYDIR | IN_DONT_FOLLOW |
                                           IN_MASK_ADD | (role == WATCH_JOB ? IN_MODIFY : 0));
    if (descriptor < 0) {
        if (errno == ENOSPC)
            source_off(&discovery->status, "Raise the sysctl fs.inotify.max_user_watches.",
                       "there are too many cgroups to watch, so jobs may go unnoticed");
        return false;
    }
    struct watch *watch = find_watch(discovery, descriptor, NULL);
    if (!watch) {
        watch = APPEND(discovery->watches, discovery->n_watches);
        *watch = (struct watch){descriptor, role, depth, -1, xstrdup(path)};
    } else if (role != WATCH_PARENT) {
        watch->role = role;
        watch->depth = depth;
    }
    if (role == WATCH_JOB && watch->events_fd < 0) {
        AUTO_FREE char *events = xasprintf("%s/cgroup.events", path);
        watch->events_fd = open(events, O_RDONLY | O_CLOEXEC);
    }
    return true;
}

/* Whether only root, or someone trusted, can make folders in it. */
static bool is_trusted(const struct discovery *discovery, const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0 || (status.st_mode & S_IWOTH) ||
        ((status.st_mode & S_IWGRP) && status.st_gid != 0 && status.st_gid != getegid()))
        return false;
    for (size_t i = 0; i < discovery->n_owners; i++)
        if (status.st_uid == discovery->owners[i])
            return true;
    return false;
}

/* systemd makes a user's cgroup as root and hands it over afterwards, so this looks again. */
static bool has_trusted_ancestors(const struct discovery *discovery, const char *path, int depth)
{
    AUTO_FREE char *ancestor = xstrdup(path);
    for (; depth > 1; depth--) {
        *strrchr(ancestor, '/') = '\0';
        if (!is_trusted(discovery, ancestor))
            return false;
    }
    return true;
}

static bool match_job(const struct discovery *discovery, const char *path, struct job_match *match)
{
    const struct listing *own = &discovery->jobs->config->job_patterns;
    for (size_t i = 0; i < own->count; i++)
        if (pattern_match(own->names[i], path, match))
            return true;
    for (const char *const *pattern = builtin_patterns; *pattern; pattern++)
        if (pattern_match(*pattern, path, match))
            return true;
    return false;
}

static void consider(struct discovery *discovery, const char *path, int depth);

static void on_folder(struct discovery *discovery, const char *parent, enum role role, int depth,
                      const char *name)
{
    struct job_match match;
    AUTO_FREE char *path = xasprintf("%s/%s", parent, name);
    if (role == WATCH_JOB && match_job(discovery, parent, &match))
        cgroups_seen(discovery->jobs, &match, parent, name, discovery->sighting);
    else if (role == WATCH_SEARCH && depth < DEPTH_LIMIT)
        consider(discovery, path, depth + 1);
}

/* The watch comes first and the listing second, so that no folder falls between them. */
static void consider(struct discovery *discovery, const char *path, int depth)
{
    struct job_match match;
    bool job = match_job(discovery, path, &match);
    enum role role = job ? WATCH_JOB : WATCH_SEARCH;
    if (!has_trusted_ancestors(discovery, path, depth) ||
        (!job && depth && !is_trusted(discovery, path)))
        return;
    if (!add_watch(discovery, path, role, depth)) {
        if (job && errno == ENOENT)
            cgroups_missed(discovery->jobs, &match);
        return;
    }
    if (!discovery->jobs->scheduler_has_cgroups &&
        (job || pattern_is_scheduler_root(basename(path)))) {
        discovery->jobs->scheduler_has_cgroups = true;
        owners_reset(discovery->jobs);
    }
    if (job)
        cgroups_seen(discovery->jobs, &match, path, NULL, discovery->sighting);
    AUTO(closedir) DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (entry->d_type == DT_DIR && !streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            on_folder(discovery, path, role, depth, entry->d_name);
}

static bool tells_of_tasks(const char *file)
{
    return streq(file, "cgroup.events") || streq(file, "cgroup.procs") || streq(file, "tasks") ||
           streq(file, "cpuset.cpus");
}

static void on_change(struct discovery *discovery, const struct inotify_event *change)
{
    struct watch *watch = find_watch(discovery, change->wd, NULL);
    if (change->mask & IN_Q_OVERFLOW)
        discovery_scan(discovery);
    if (!watch)
        return;
    if (change->mask & IN_IGNORED) {
        drop_watch(discovery, watch);
        return;
    }
    struct job_match match;
    /* Handling it may move the watches. */
    AUTO_FREE char *parent = xstrdup(watch->path);
    if (change->mask == (IN_CREATE | IN_ISDIR)) {
        on_folder(discovery, parent, watch->role, watch->depth, change->name);
    } else if (change->mask == (IN_DELETE | IN_ISDIR)) {
        AUTO_FREE char *path = xasprintf("%s/%s", parent, change->name);
        if ((watch = find_watch(discovery, -1, path)))
            drop_watch(discovery, watch);
        cgroups_removed(discovery->jobs, path);
    } else if ((change->mask & IN_MODIFY) && change->len && tells_of_tasks(change->name) &&
               match_job(discovery, parent, &match)) {
        cgroups_seen(discovery->jobs, &match, parent, NULL, SIGHTING_USED);
    }
}

void discovery_catch_up(struct discovery *discovery)
{
    _Alignas(struct inotify_event) char buffer[16384];
    ssize_t length = read(discovery->fd, buffer, sizeof(buffer));
    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *change = (const void *)(buffer + at);
        on_change(discovery, change);
        at += (ssize_t)sizeof(*change) + change->len;
    }
    if (length > 0)
        cgroups_settle(discovery->jobs);
}

static int on_readable(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                       void *context)
{
    discovery_catch_up(context);
    return 0;
}

static void find_owners(struct discovery *discovery)
{
    AUTO_FREE char *names = xstrdup(discovery->jobs->config->cgroup_owners);
    discovery->n_owners = 0;
    *APPEND(discovery->owners, discovery->n_owners) = 0;
    *APPEND(discovery->owners, discovery->n_owners) = geteuid();
    for (char *rest = names, *name; (name = strsep(&rest, ", "));) {
        int64_t uid = *name ? user_uid(name) : -1;
        if (uid >= 0)
            *APPEND(discovery->owners, discovery->n_owners) = (uid_t)uid;
    }
}

void discovery_scan(struct discovery *discovery)
{
    const char *configured = discovery->jobs->config->cgroup_root;
    AUTO_LISTING struct listing roots = {0};
    char *root = configured ? realpath(configured, NULL) : NULL;
    if (root)
        *APPEND(roots.names, roots.count) = root;
    if (!configured)
        cgroup_list_mounts(&roots);
    if (discovery->fd < 0)
        source_off(&discovery->status, "Raise the sysctl fs.inotify.max_user_instances.",
                   "inotify is not available");
    else if (!roots.count)
        source_off(&discovery->status, "Mount cgroups, or start jobs through hooks.",
                   "no cgroup hierarchy was found");
    else
        source_on(&discovery->status, "watching %s%s for jobs", roots.names[0],
                  roots.count > 1 ? " and others" : "");

    find_owners(discovery);
    for (size_t i = 0; i < discovery->n_watches; i++)
        discovery->watches[i].role = WATCH_PARENT;
    cgroups_check(discovery->jobs);
    cgroups_settle(discovery->jobs);
    discovery->sighting = SIGHTING_OLD;
    for (size_t i = 0; i < roots.count; i++)
        consider(discovery, roots.names[i], 0);
    discovery->sighting = SIGHTING_NEW;
    cgroups_settle(discovery->jobs);
}

void discovery_watch(struct discovery *discovery, const char *cgroup)
{
    AUTO_FREE char *parent = xstrndup(cgroup, MAX(strrchr(cgroup, '/') - cgroup, 1));
    add_watch(discovery, parent, WATCH_PARENT, 0);
}

struct discovery *discovery_new(sd_event *event, struct jobs *jobs)
{
    struct discovery *discovery = xcalloc(1, sizeof(*discovery));
    discovery->jobs = jobs;
    discovery->status.name = "cgroups";
    discovery->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    /* Before the tick, or a new job's first moments would be charged to nobody. */
    if (discovery->fd >= 0 && sd_event_add_io(event, &discovery->source, discovery->fd, EPOLLIN,
                                              on_readable, discovery) >= 0)
        sd_event_source_set_priority(discovery->source, SD_EVENT_PRIORITY_IMPORTANT);
    return discovery;
}

void discovery_free(struct discovery *discovery)
{
    if (!discovery)
        return;
    sd_event_source_disable_unref(discovery->source);
    while (discovery->n_watches)
        drop_watch(discovery, discovery->watches);
    close_fd(&discovery->fd);
    free(discovery->watches);
    free(discovery->owners);
    free(discovery);
}

const struct source_status *discovery_status(const struct discovery *discovery)
{
    return &discovery->status;
}
