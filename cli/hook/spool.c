#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>

#include "cli/hook/deposit.h"
#include "cli/hook/event.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* The spool is bounded because it is usually on tmpfs, and the daemon may be off for months. */
#define SPOOL_LIMIT 20000

DEFINE_AUTO(DIR *, closedir)

int64_t event_now_us(void)
{
    return clock_ns(CLOCK_REALTIME) / NS_PER_US;
}

static bool is_full(DIR *spool)
{
    int count = 0;
    while (count <= SPOOL_LIMIT && readdir(spool))
        count++;
    return count > SPOOL_LIMIT;
}

int event_spool(const struct job_event *event, const char *socket_path, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s.spool", socket_path);
    /* The daemon's user owns the parent folder, and must not be able to redirect root's write with
     * a symbolic link. */
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO(closedir) DIR *spool = folder < 0 ? NULL : fdopendir(folder);
    if (!spool)
        return FAIL(error, errno, "cannot open %s: %s", path, strerror(errno));
    if (is_full(spool))
        return FAIL(error, ENOSPC, "%s already holds %d events", path, SPOOL_LIMIT);

    AUTO_JSON json_t *record =
        json_pack("{ss so sI sO}", "event", event->kind, "id", json_text(event->id), "time_us",
                  (json_int_t)event->time_us, "body", event->body);
    AUTO_FREE char *text = json_dumps(record, JSON_COMPACT);
    AUTO_FREE char *name = xasprintf("%" PRId64 "-%d.json", event->time_us, (int)getpid());
    int result = text ? deposit_file(folder, name, text, 0644, (uid_t)-1) : -ENOMEM;
    return result < 0 ? FAIL(error, -result, "cannot write in %s: %s", path, strerror(-result)) : 0;
}
