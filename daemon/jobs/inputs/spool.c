#include "daemon/jobs/inputs/spool.h"

#include <sys/inotify.h>
#include <sys/stat.h>

#include "daemon/jobs/inputs/hooks.h"
#include "daemon/log.h"
#include "daemon/users.h"
#include "lib/util/alloc.h"

#define RECORD_LIMIT (128 << 10)

/* So many events are replayed at once, and stored before the next: the writer's queue is bounded.
 */
#define BATCH_SIZE 512
#define POLL_US (10 * 1000)
#define RETRY_US US_PER_S

struct spool {
    struct lifecycle *lifecycle;
    struct discovery *discovery;
    struct writer *writer;
    int folder, inotify;
    sd_event_source *arrivals, *poll;
    json_t *sent;           /* as its keys, the names of the files whose events were sent */
    struct listing applied; /* those of them that can go once `ticket` is committed */
    uint64_t ticket;
    size_t waiting; /* events that the lifecycle has yet to apply */
    bool behind;    /* there are files that were not sent */
};

static char *spool_path(const char *socket)
{
    return xasprintf("%s.spool", socket);
}

int spool_prepare(const struct http_options *options, const struct identity *owner,
                  struct error *error)
{
    AUTO_FREE char *path = spool_path(options->socket);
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
    struct lifecycle_event event;
    struct spool *spool;
    char *name;
    json_t *record; /* has the event's text */
};

static void poll_in(struct spool *spool, uint64_t delay_us)
{
    sd_event_source_set_time_relative(spool->poll, delay_us);
    sd_event_source_set_enabled(spool->poll, SD_EVENT_ONESHOT);
}

static void on_done(struct lifecycle_event *event)
{
    AUTO_FREE struct spooled *spooled = (struct spooled *)event;
    struct spool *spool = spooled->spool;
    /* An epilog may come alone. */
    if (event->result < 0 && event->result != -ENOENT)
        log_printf("the spooled event %s was dropped: %s", spooled->name, event->error.text);
    *APPEND(spool->applied.names, spool->applied.count) = spooled->name;
    spool->ticket = MAX(spool->ticket, event->ticket);
    spool->waiting--;
    hook_event_release(&event->hook);
    json_decref(spooled->record);
    poll_in(spool, POLL_US);
}

static void send_file(struct spool *spool, const char *name)
{
    struct spooled *spooled = xcalloc(1, sizeof(*spooled));
    *spooled = (struct spooled){
        {EVENT_HOOK, .hook.caller.admin = true, .done = on_done}, spool, xstrdup(name)};
    struct lifecycle_event *event = &spooled->event;
    const struct host *host = lifecycle_jobs(spool->lifecycle)->sampler->host;
    AUTO_BUF struct buf text = {0};
    int result = file_load(spool->folder, name, RECORD_LIMIT, &text, &event->error);
    spooled->record = json_loadb(buf_text(&text), text.length, 0, NULL);
    if (result == 0)
        result = job_event_parse_spooled(spooled->record, &event->hook.fields, &event->error);
    if (result == 0)
        result = hook_event_check(&event->hook, host, &event->error);
    json_object_set_nocheck(spool->sent, name, json_true());
    spool->waiting++;
    event->result = result;
    if (result < 0)
        on_done(event);
    else
        lifecycle_send(spool->lifecycle, event);
}

static void replay(struct spool *spool)
{
    AUTO_LISTING struct listing files = {0};
    file_list(spool->folder, &files, ".");
    size_t count = 0;
    for (size_t i = 0; i < files.count; i++)
        if (!json_object_get(spool->sent, files.names[i]) && count++ < BATCH_SIZE)
            send_file(spool, files.names[i]);
    spool->behind = count > BATCH_SIZE;
    /* This dispatches them, in one batch with the cgroups' events of the same time. */
    discovery_catch_up(spool->discovery);
}

/* A file that cannot be removed stays in `sent`, and so is not replayed until the next start. */
static void remove_stored(struct spool *spool)
{
    if (writer_committed(spool->writer) < spool->ticket)
        return;
    for (size_t i = 0; i < spool->applied.count; i++)
        if (unlinkat(spool->folder, spool->applied.names[i], 0) == 0 || errno == ENOENT)
            json_object_del(spool->sent, spool->applied.names[i]);
    listing_release(&spool->applied);
}

static int on_poll(UNUSED sd_event_source *source, UNUSED uint64_t time_us, void *context)
{
    struct spool *spool = context;
    remove_stored(spool);
    /* While the disk fails the files stay, so a run that the writer has to drop is not lost. */
    struct writer_status status;
    writer_status(spool->writer, &status);
    bool failing = status.failing;
    if (spool->applied.count)
        poll_in(spool, failing ? RETRY_US : POLL_US);
    if (spool->behind && !spool->waiting && (!spool->applied.count || failing))
        replay(spool);
    return 0;
}

bool spool_catch_up(struct spool *spool)
{
    char discarded[4096];
    bool arrived = false;
    while (read(spool->inotify, discarded, sizeof(discarded)) > 0)
        arrived = true;
    if (arrived && !spool->behind)
        replay(spool);
    return !spool->behind;
}

static int on_arrival(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                      void *context)
{
    spool_catch_up(context);
    return 0;
}

struct spool *spool_open(sd_event *event, const char *socket, struct lifecycle *lifecycle,
                         struct discovery *discovery, struct writer *writer)
{
    AUTO_FREE char *path = spool_path(socket);
    struct spool *spool = xcalloc(1, sizeof(*spool));
    *spool = (struct spool){lifecycle, discovery, writer, .sent = json_object()};
    spool->folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    spool->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    /* After a stall these come before cgroups' events, since they have their true times. */
    if (inotify_add_watch(spool->inotify, path, IN_MOVED_TO) < 0 ||
        sd_event_add_io(event, &spool->arrivals, spool->inotify, EPOLLIN, on_arrival, spool) < 0)
        log_printf("cannot watch the spool %s, so it is read only now: %m", path);
    else
        sd_event_source_set_priority(spool->arrivals, SD_EVENT_PRIORITY_IMPORTANT - 1);
    sd_event_add_time(event, &spool->poll, CLOCK_MONOTONIC, 0, POLL_US, on_poll, spool);
    replay(spool);
    return spool;
}

void spool_close(struct spool *spool)
{
    if (!spool)
        return;
    remove_stored(spool);
    sd_event_source_disable_unref(spool->arrivals);
    sd_event_source_disable_unref(spool->poll);
    close_fd(&spool->folder);
    close_fd(&spool->inotify);
    json_decref(spool->sent);
    listing_release(&spool->applied);
    free(spool);
}
