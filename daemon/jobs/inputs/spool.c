#include "daemon/jobs/inputs/spool.h"

#include <sys/inotify.h>
#include <sys/stat.h>

#include "daemon/jobs/inputs/hooks.h"
#include "daemon/log.h"
#include "daemon/users.h"
#include "lib/util/alloc.h"

#define RECORD_LIMIT (128 << 10)

struct spool {
    struct jobs *jobs;
    int folder, inotify;
    sd_event_source *source, *cleanup;
    struct listing replayed; /* in version order */
    uint64_t ticket;
};

static char *spool_path(const struct http_options *options)
{
    return xasprintf("%s.spool", options->socket);
}

int spool_prepare(const struct http_options *options, const struct identity *owner,
                  struct error *error)
{
    AUTO_FREE char *path = spool_path(options);
    int64_t admins = options->admin_group ? group_gid(options->admin_group) : -1;
    struct stat status;
    mkdir(path, 0700);
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || fstat(folder, &status) < 0)
        return FAIL(error, errno, "cannot open the spool %s: %m", path);
    /* Whoever can write here can forge any job. */
    if ((status.st_uid != 0 && status.st_uid != owner->uid) || (status.st_mode & S_IWOTH))
        return FAIL(error, EPERM, "the spool %s is open to other users; remove it", path);
    bool shared = admins >= 0 && fchown(folder, -1, (gid_t)admins) == 0;
    if (fchmod(folder, shared ? 0770 : 0700) < 0 ||
        (status.st_uid != owner->uid && fchown(folder, owner->uid, -1) < 0))
        log_printf("cannot take over the spool %s, so its events will stay in it: %m", path);
    return 0;
}

struct spooled {
    json_t *record;
    struct job_event event;
};

static void drop(const char *name, const struct error *error)
{
    log_printf("the spooled event %s was dropped: %s", name, error->text);
}

static bool load_file(const struct spool *spool, const char *name, struct spooled *spooled)
{
    AUTO_BUF struct buf text = {0};
    struct error error;
    int result = file_load(spool->folder, name, RECORD_LIMIT, &text, &error);
    spooled->record = json_loadb(buf_text(&text), text.length, 0, NULL);
    if (result == 0 && job_event_parse_spooled(spooled->record, &spooled->event, &error) == 0)
        return true;
    drop(name, &error);
    json_decref(spooled->record);
    return false;
}

/* One sample comes before them all. A job that has ended meanwhile is left out of it, unless BPF
 * can tell its own work from what came after. */
static void replay(struct spool *spool, struct spooled *events, size_t count)
{
    struct jobs *jobs = spool->jobs;
    for (const struct spooled *each = events; each < events + count; each++) {
        struct job *job = jobs_find(jobs, SCOPE_SYSTEM, each->event.id);
        if (job && each->event.is_end && each->event.time_us >= job->run->start_us)
            job->leaving = true;
    }
    jobs_sample(jobs, SAMPLE_METERED, 0);
    jobs->replaying = true;
    for (const struct spooled *each = events; each < events + count; each++) {
        struct error error;
        int64_t key;
        int result = hooks_apply(jobs, &(struct caller){.admin = true}, &each->event, &key, &error);
        /* An Epilog may come alone. */
        if (result < 0 && result != -ENOENT)
            drop(each->event.id, &error);
        json_decref(each->record);
    }
    jobs->replaying = false;
    spool->ticket = jobs->ticket;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static void spool_replay(struct spool *spool)
{
    struct jobs *jobs = spool->jobs;
    struct listing *replayed = &spool->replayed;
    if (writer_committed(jobs->writer) >= spool->ticket) {
        size_t kept = 0;
        for (size_t i = 0; i < replayed->count; i++)
            if (unlinkat(spool->folder, replayed->names[i], 0) == 0 || errno == ENOENT)
                free(replayed->names[i]);
            else
                replayed->names[kept++] = replayed->names[i];
        replayed->count = kept;
    }
    struct listing files = {0};
    file_list(spool->folder, &files, ".");
    AUTO_FREE struct spooled *events = xcalloc(files.count, sizeof(*events));
    size_t count = 0;
    for (size_t i = 0; i < files.count; i++)
        if (!replayed->count || !bsearch(&files.names[i], replayed->names, replayed->count,
                                         sizeof(char *), compare_names))
            count += load_file(spool, files.names[i], &events[count]);
    if (count)
        replay(spool, events, count);
    listing_release(replayed);
    *replayed = files;
    if (files.count) {
        sd_event_source_set_time_relative(spool->cleanup, US_PER_S);
        sd_event_source_set_enabled(spool->cleanup, SD_EVENT_ONESHOT);
    }
}

static int on_cleanup(UNUSED sd_event_source *source, UNUSED uint64_t time_us, void *context)
{
    spool_replay(context);
    return 0;
}

static int on_arrival(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context)
{
    char discarded[4096];
    if (read(fd, discarded, sizeof(discarded)) > 0)
        spool_replay(context);
    return 0;
}

struct spool *spool_open(sd_event *event, struct jobs *jobs)
{
    AUTO_FREE char *path = spool_path(&jobs->config->http);
    struct spool *spool = xcalloc(1, sizeof(*spool));
    spool->jobs = jobs;
    spool->folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    spool->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (inotify_add_watch(spool->inotify, path, IN_MOVED_TO) < 0 ||
        sd_event_add_io(event, &spool->source, spool->inotify, EPOLLIN, on_arrival, spool) < 0)
        log_printf("cannot watch the spool %s, so it is read only now: %m", path);
    else
        sd_event_source_set_priority(spool->source, SD_EVENT_PRIORITY_IMPORTANT);
    sd_event_add_time(event, &spool->cleanup, CLOCK_MONOTONIC, 0, 0, on_cleanup, spool);
    spool_replay(spool);
    return spool;
}

void spool_close(struct spool *spool)
{
    if (!spool)
        return;
    sd_event_source_disable_unref(spool->source);
    sd_event_source_disable_unref(spool->cleanup);
    close_fd(&spool->folder);
    close_fd(&spool->inotify);
    listing_release(&spool->replayed);
    free(spool);
}
