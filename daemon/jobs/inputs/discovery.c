#include "daemon/jobs/inputs/discovery.h"

#include <dirent.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "daemon/log.h"
#include "daemon/users.h"
#include "lib/accounting/cgroup_pattern.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define DEPTH_LIMIT 12
/* The most reads of inotify's queue for one sample. A flood must not keep the timer waiting. */
#define READ_LIMIT 16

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
    struct lifecycle *lifecycle;
    const struct config *config;
    int fd;
    sd_event_source *source;
    struct watch *watches;
    size_t n_watches;
    uid_t *owners;
    size_t n_owners;
    bool scanning;      /* the folders that are found now are not new */
    int64_t drained_ns; /* when inotify's queue was last seen empty */
    struct source_status status;
};

/* An event with the text that it points to. */
struct sent_event {
    struct lifecycle_event event;
    char *id, *path, *step;
};

static void free_event(struct lifecycle_event *event)
{
    struct sent_event *sent = (struct sent_event *)event;
    free(sent->id);
    free(sent->path);
    free(sent->step);
    free(sent);
}

/* `match` is NULL for a removal. */
static void send_event(struct discovery *discovery, enum event_kind kind,
                       const struct job_match *match, const char *path, const char *step)
{
    struct sent_event *sent = xcalloc(1, sizeof(*sent));
    sent->id = match ? xstrdup(match->id) : NULL;
    sent->path = xstrdup(path);
    sent->step = xstrdup(step);
    sent->event.kind = kind;
    sent->event.cgroup =
        (struct cgroup_event){sent->id,   match ? match->uid : -1, sent->path,
                              sent->step, discovery->drained_ns,   match && match->lacks_server};
    sent->event.done = free_event;
    lifecycle_send(discovery->lifecycle, &sent->event);
}

static void send_present(struct discovery *discovery, const struct job_match *match,
                         const char *path, const char *step)
{
    send_event(discovery, discovery->scanning ? EVENT_CGROUP_FOUND : EVENT_CGROUP_MADE, match, path,
               step);
}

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
    int descriptor =
        inotify_add_watch(discovery->fd, path,
                          IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR | IN_DONT_FOLLOW |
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
    const struct listing *own = &discovery->config->job_patterns;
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
    const char *step = text_after(name, "step_");
    if (role == WATCH_JOB && step && match_job(discovery, parent, &match))
        send_present(discovery, &match, parent, step);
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
            send_present(discovery, &match, path, NULL);
        return;
    }
    if (job || pattern_is_scheduler_root(basename(path)))
        lifecycle_expect_cgroups(discovery->lifecycle);
    if (job)
        send_present(discovery, &match, path, NULL);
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

/* A renamed folder keeps its watches, and takes those of the jobs in it along with no event. */
static void on_gone(struct discovery *discovery, const char *path)
{
    for (size_t i = discovery->n_watches; i-- > 0;) {
        const char *rest = text_after(discovery->watches[i].path, path);
        if (!rest || (*rest && *rest != '/'))
            continue;
        if (*rest && discovery->watches[i].role == WATCH_JOB)
            send_event(discovery, EVENT_CGROUP_REMOVED, NULL, discovery->watches[i].path, NULL);
        drop_watch(discovery, &discovery->watches[i]);
    }
    send_event(discovery, EVENT_CGROUP_REMOVED, NULL, path, NULL);
}

static void on_change(struct discovery *discovery, const struct inotify_event *change)
{
    struct watch *watch = find_watch(discovery, change->wd, NULL);
    if (change->mask & IN_Q_OVERFLOW) {
        log_line(
            "cgroups changed faster than they could be followed, so short jobs may be missing");
        /* Before the first scan there is no configuration, and that scan will find all. */
        if (discovery->config)
            discovery_scan(discovery, discovery->config);
        return;
    }
    if (!watch)
        return;
    if (change->mask & IN_IGNORED) {
        drop_watch(discovery, watch);
        return;
    }
    struct job_match match;
    /* Handling it may move the watches. */
    AUTO_FREE char *parent = xstrdup(watch->path);
    if (change->mask & IN_ISDIR && change->mask & (IN_CREATE | IN_MOVED_TO)) {
        on_folder(discovery, parent, watch->role, watch->depth, change->name);
    } else if (change->mask & IN_ISDIR && change->mask & (IN_DELETE | IN_MOVED_FROM)) {
        AUTO_FREE char *path = xasprintf("%s/%s", parent, change->name);
        on_gone(discovery, path);
    } else if ((change->mask & IN_MODIFY) && change->len && tells_of_tasks(change->name) &&
               match_job(discovery, parent, &match)) {
        send_event(discovery, EVENT_CGROUP_CHANGED, &match, parent, NULL);
    }
}

static int64_t now_ns(const struct discovery *discovery)
{
    struct host *host = lifecycle_jobs(discovery->lifecycle)->sampler->host;
    return host->monotonic_ns(host);
}

void discovery_catch_up(struct discovery *discovery)
{
    _Alignas(struct inotify_event) char buffer[16384];
    for (int reads = 0; reads < READ_LIMIT; reads++) {
        int64_t before_ns = now_ns(discovery);
        ssize_t length = read(discovery->fd, buffer, sizeof(buffer));
        for (ssize_t at = 0; at < length;) {
            const struct inotify_event *change = (const void *)(buffer + at);
            on_change(discovery, change);
            at += (ssize_t)sizeof(*change) + change->len;
        }
        if (length < (ssize_t)(sizeof(buffer) - sizeof(struct inotify_event) - NAME_MAX - 1)) {
            discovery->drained_ns = before_ns;
            break;
        }
    }
    lifecycle_dispatch(discovery->lifecycle);
}

static int on_readable(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                       void *context)
{
    discovery_catch_up(context);
    return 0;
}

static void find_owners(struct discovery *discovery)
{
    AUTO_FREE char *names = xstrdup(discovery->config->cgroup_owners);
    discovery->n_owners = 0;
    *APPEND(discovery->owners, discovery->n_owners) = 0;
    *APPEND(discovery->owners, discovery->n_owners) = geteuid();
    for (char *rest = names, *name; (name = strsep(&rest, ", "));) {
        int64_t uid = *name ? user_uid(name) : -1;
        if (uid >= 0)
            *APPEND(discovery->owners, discovery->n_owners) = (uid_t)uid;
    }
}

void discovery_scan(struct discovery *discovery, const struct config *config)
{
    discovery->config = config;
    if (config->http.role == HOST_SITE) {
        source_off(&discovery->status, "Set role = both.", "a site looks for no jobs on its host");
        return;
    }
    const char *configured = discovery->config->cgroup_root;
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
    lifecycle_dispatch(discovery->lifecycle);
    lifecycle_check_cgroups(discovery->lifecycle, discovery->drained_ns);
    discovery->scanning = true;
    for (size_t i = 0; i < roots.count; i++)
        consider(discovery, roots.names[i], 0);
    discovery->scanning = false;
    lifecycle_dispatch(discovery->lifecycle);
}

void discovery_watch(struct discovery *discovery, const char *cgroup)
{
    AUTO_FREE char *parent = xstrndup(cgroup, MAX(strrchr(cgroup, '/') - cgroup, 1));
    add_watch(discovery, parent, WATCH_PARENT, 0);
}

struct discovery *discovery_new(sd_event *event, struct lifecycle *lifecycle)
{
    struct discovery *discovery = xcalloc(1, sizeof(*discovery));
    discovery->lifecycle = lifecycle;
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
