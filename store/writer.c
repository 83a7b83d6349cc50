#include "store/writer.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "store/disk.h"
#include "store/runs/site.h"

#define TICKS_LIMIT_BYTES (1280 << 10)
#define FLUSH_BACKLOG_BYTES (2 << 20)
/* While the disk fails, the rest of the backlog is kept for the scheduler's runs. */
#define USERS_BACKLOG_BYTES (BACKLOG_LIMIT_BYTES / 8)
#define RETRY_NS NS_PER_S
#define UPKEEP_RETRY_NS (20 * NS_PER_S)
/* A commit does not wait for the device. Ended runs are synced this much later, together. */
#define SYNC_NS NS_PER_S
#define STALL_NS (3 * NS_PER_S)
#define GIVE_UP_NS (10 * NS_PER_S)
/* A run's last sample is written at once, so its series is whole; but no more often than this. */
#define EARLY_FLUSH_NS (2 * NS_PER_S)

struct call {
    writer_work *work;
    void *context;
    bool frees;
    struct error error;
    int result;
    bool done;
};

struct writer {
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t done;
    int wake; /* an eventfd */

    /* Under the mutex, which is never held across I/O. */
    struct backlog backlog;
    struct ticks ticks;
    struct run_spans spans;
    struct retention retention;
    struct writer_status status;
    struct quota_usage usage;
    struct call *call; /* waits to be started */
    uint64_t requested, attempted, committed;
    bool want_samples, show_minute, tick_awaited, want_verify, want_files, want_upkeep, stopping;
    bool files_changing;    /* which is why the last attempt failed */
    int64_t busy_since_ns;  /* 0 while it is idle or runs a call */
    int64_t early_flush_ns; /* when a run's end last flushed samples */
    int64_t held_bytes;
    int64_t pruned_before_us;
    char *wakeup_file;
    bool want_wakeup, runs_changed; /* the last: one in the backlog has begun or ended */
    bool want_site_upkeep;
    int64_t node_timeout_ns, site_since_ns;

    /* The thread's own. */
    struct disk disk;
    int64_t sync_ns;   /* when a sync is due; 0 if none is */
    struct ticks held; /* taken from the queue and not yet committed */
};

/* False once the deadline has passed. */
static bool wait_until(struct writer *writer, int64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    return pthread_cond_clockwait(&writer->done, &writer->mutex, CLOCK_MONOTONIC, &deadline) == 0;
}

static bool is_stalled(const struct writer *writer)
{
    return writer->busy_since_ns && clock_ns(CLOCK_MONOTONIC) - writer->busy_since_ns > STALL_NS;
}

static void start_io(struct writer *writer)
{
    writer->disk.retention = writer->retention;
    writer->busy_since_ns = clock_ns(CLOCK_MONOTONIC);
    pthread_mutex_unlock(&writer->mutex);
}

/* With the mutex held. */
static void publish(struct writer *writer)
{
    struct disk *disk = &writer->disk;
    struct writer_status *status = &writer->status;
    memcpy(status->set_aside, disk->file.set_aside, sizeof(status->set_aside));
    memcpy(status->notice, disk->file.notice, sizeof(status->notice));
    status->path = disk->file.path;
    status->space = disk->space;
    status->dropped_runs += disk->refused_runs;
    status->dropped_samples += disk->dropped_samples;
    disk->refused_runs = disk->dropped_samples = 0;
    samples_report(&disk->samples, status);
    if (disk->usage_changed) {
        quota_release(&writer->usage);
        writer->usage = disk->usage;
        disk->usage = (struct quota_usage){0};
        disk->usage_changed = false;
    }
}

/* Takes the mutex again, and publishes how the work went. */
static void end_io(struct writer *writer, int result, const struct error *error)
{
    struct writer_status *status = &writer->status;
    /* Only this thread changes `failing`. */
    if (result < 0 && !status->failing)
        disk_say(&writer->disk, "cannot write, and will keep trying: ", error->text);
    else if (result >= 0 && status->failing)
        disk_say(&writer->disk, "writing has resumed", "");

    pthread_mutex_lock(&writer->mutex);
    writer->busy_since_ns = 0;
    writer->held_bytes = (int64_t)writer->held.packed.length;
    status->failing = result < 0;
    *stpncpy(status->reason, result < 0 ? error->text : "", sizeof(status->reason) - 1) = '\0';
    writer->files_changing = result == -EAGAIN;
    publish(writer);
    writer->want_upkeep |= samples_need_upkeep(&writer->disk.samples, &writer->retention);
}

/* The functions from here to the thread's own are entered and left with the mutex held. */

static void flush(struct writer *writer)
{
    uint64_t ticket = writer->attempted = writer->requested;
    struct backlog backlog = writer->backlog;
    writer->backlog = (struct backlog){0};
    bool runs_changed = writer->runs_changed;
    writer->runs_changed = false;
    bool show_minute = false, leftover = writer->held.count > 0;
    bool samples = writer->want_samples || writer->status.failing;
    if (writer->want_samples && !leftover) {
        struct ticks empty = writer->held;
        writer->held = writer->ticks;
        writer->ticks = empty;
        show_minute = writer->show_minute;
        writer->want_samples = writer->show_minute = false;
    }
    bool complete = !writer->want_samples;
    writer->held_bytes = (int64_t)(writer->held.packed.length + backlog.bytes);

    for (size_t i = 0; i < backlog.runs.count && !writer->sync_ns; i++)
        if (backlog.runs.runs[i]->state != RUN_RUNNING)
            writer->sync_ns = clock_ns(CLOCK_MONOTONIC) + SYNC_NS;

    start_io(writer);
    struct error error;
    int result =
        disk_write(&writer->disk, &backlog, samples ? &writer->held : NULL, show_minute, &error);
    end_io(writer, result, &error);

    writer->want_wakeup |= runs_changed && result >= 0 && writer->wakeup_file;
    writer->want_site_upkeep |= samples && result >= 0 && writer->node_timeout_ns;
    if (result < 0) {
        writer->runs_changed |= runs_changed;
        writer->status.dropped_runs += backlog_restore(&writer->backlog, &backlog);
        writer->show_minute |= show_minute;
    } else if (complete) {
        writer->committed = ticket;
    } else {
        writer->attempted = writer->committed;
    }
}

static void run_call(struct writer *writer)
{
    struct call *call = TAKE(writer->call);
    writer->disk.retention = writer->retention;
    writer->disk.keeps_cache = writer->node_timeout_ns;
    pthread_mutex_unlock(&writer->mutex);
    call->result = disk_call(&writer->disk, call->work, call->context, call->frees, &call->error);
    pthread_mutex_lock(&writer->mutex);
    publish(writer);
    call->done = true;
}

static void make_wakeup_file(struct writer *writer)
{
    AUTO_FREE char *path = xstrdup(writer->wakeup_file);
    writer->want_wakeup = false;
    pthread_mutex_unlock(&writer->mutex);
    if (path)
        mknod(path, S_IFREG | 0600, 0);
    pthread_mutex_lock(&writer->mutex);
}

static int keep_up_site(sqlite3 *db, void *since_us, struct error *error)
{
    return site_keep_up(db, *(int64_t *)since_us, error);
}

static void run_site_upkeep(struct writer *writer)
{
    int64_t since_us = 0, timeout_ns = writer->node_timeout_ns;
    if (clock_ns(CLOCK_MONOTONIC) - writer->site_since_ns > timeout_ns)
        since_us = (clock_ns(CLOCK_REALTIME) - timeout_ns) / NS_PER_US;
    writer->want_site_upkeep = false;
    bool low = writer->status.space.low;
    pthread_mutex_unlock(&writer->mutex);
    struct error error;
    if (!low && disk_call(&writer->disk, keep_up_site, &since_us, false, &error) < 0)
        disk_say(&writer->disk, "cannot bring the nodes' running runs up to date: ", error.text);
    pthread_mutex_lock(&writer->mutex);
    publish(writer);
}

static void sync_log(struct writer *writer)
{
    writer->sync_ns = 0;
    start_io(writer);
    disk_sync(&writer->disk);
    end_io(writer, 0, &(struct error){""});
}

static void verify(struct writer *writer)
{
    writer->want_verify = false;
    pthread_mutex_unlock(&writer->mutex);
    struct error error;
    end_io(writer, disk_verify(&writer->disk, &error), &error);
}

/* One short step, so that a flush never waits long. */
static void keep_up(struct writer *writer, bool closing)
{
    writer->want_upkeep = false;
    start_io(writer);
    struct error error;
    int result = disk_keep_up(&writer->disk, closing, &error);
    end_io(writer, result, &error);
    writer->want_upkeep |= result != 0;
}

static void wind_down(struct writer *writer)
{
    writer->requested++;
    writer->want_samples = writer->show_minute = true;
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + GIVE_UP_NS - 2 * NS_PER_S;
    do {
        if (writer->files_changing)
            wait_until(writer, clock_ns(CLOCK_MONOTONIC) + RETRY_NS / 10);
        flush(writer);
    } while (writer->status.failing
                 ? writer->files_changing && clock_ns(CLOCK_MONOTONIC) < deadline_ns
                 : writer->committed < writer->requested);

    deadline_ns = clock_ns(CLOCK_MONOTONIC) + NS_PER_S;
    for (writer->want_upkeep = true;
         writer->want_upkeep && !writer->status.failing && clock_ns(CLOCK_MONOTONIC) < deadline_ns;)
        keep_up(writer, true);
}

/* `deadline_ns` is 0 for none. A database that is merely gone is left until it is needed: whoever
 * removed it may be about to put another in its place. */
static void sleep_until_needed(struct writer *writer, int64_t deadline_ns)
{
    int64_t left_ms = MAX(deadline_ns - clock_ns(CLOCK_MONOTONIC), 0) / NS_PER_MS + 1;
    struct dbfile *file = &writer->disk.file;
    struct pollfd fds[] = {{writer->wake, POLLIN}, {file->watch.events, POLLIN}};
    pthread_mutex_unlock(&writer->mutex);
    read_pool_trim(file->readers);
    poll(fds, ARRAY_LEN(fds), deadline_ns ? (int)left_ms : -1);
    if (fds[0].revents)
        eventfd_read(writer->wake, &(eventfd_t){0});
    if (fds[1].revents) {
        file_watch_drain_events(&file->watch);
        if (file_watch_check(&file->watch) != FILES_GONE)
            dbfile_follow(file, NULL);
    }
    pthread_mutex_lock(&writer->mutex);
    publish(writer);
}

static void *write_until_stopped(void *context)
{
    struct writer *writer = context;
    pthread_mutex_lock(&writer->mutex);
    int64_t retry_ns = 1, upkeep_ns = 0;
    while (!writer->stopping) {
        bool failing = writer->status.failing;
        bool retrying = failing || writer->status.space.low;
        if (writer->want_wakeup) {
            make_wakeup_file(writer);
        } else if (writer->attempted < writer->requested || writer->want_files ||
                   (retrying && clock_ns(CLOCK_MONOTONIC) >= retry_ns)) {
            writer->want_files = false;
            flush(writer);
        } else if (writer->sync_ns && !failing && clock_ns(CLOCK_MONOTONIC) >= writer->sync_ns) {
            sync_log(writer);
        } else if (writer->want_site_upkeep) {
            run_site_upkeep(writer);
        } else if (writer->call) {
            run_call(writer);
        } else if (writer->want_verify && !failing) {
            verify(writer);
        } else if (writer->want_upkeep && !failing && clock_ns(CLOCK_MONOTONIC) >= upkeep_ns) {
            keep_up(writer, false);
            /* Compaction needs more room than a flush, so after a failure it waits longer. */
            upkeep_ns = writer->status.failing ? clock_ns(CLOCK_MONOTONIC) + UPKEEP_RETRY_NS : 0;
        } else {
            sleep_until_needed(writer, retrying ? retry_ns : writer->sync_ns);
            continue;
        }
        /* The steps of a long call must not put the next attempt off. */
        if (!failing || clock_ns(CLOCK_MONOTONIC) >= retry_ns)
            retry_ns =
                clock_ns(CLOCK_MONOTONIC) + (writer->files_changing ? RETRY_NS / 10 : RETRY_NS);
        pthread_cond_broadcast(&writer->done);
    }
    wind_down(writer);
    pthread_mutex_unlock(&writer->mutex);
    if (writer->held.count || writer->backlog.runs.count)
        disk_say(&writer->disk, "stopping with unwritten records: ", writer->status.reason);
    dbfile_close(&writer->disk.file);
    return NULL;
}

static void writer_free(struct writer *writer)
{
    dbfile_release(&writer->disk.file);
    backlog_release(&writer->backlog);
    run_spans_release(&writer->spans);
    ticks_release(&writer->ticks);
    ticks_release(&writer->held);
    quota_release(&writer->usage);
    quota_release(&writer->disk.usage);
    close_fd(&writer->wake);
    free(writer->wakeup_file);
    free(writer);
}
DEFINE_AUTO(struct writer *, writer_free)

/* Signals after unlocking, so that the thread does not wake only to block on the mutex. */
static void unlock_and_wake(struct writer *writer, bool wake)
{
    pthread_mutex_unlock(&writer->mutex);
    if (wake)
        eventfd_write(writer->wake, 1);
}

static void need_files(void *context)
{
    struct writer *writer = context;
    pthread_mutex_lock(&writer->mutex);
    writer->want_files = true;
    unlock_and_wake(writer, true);
}

int writer_open(const char *path, const struct retention *retention, void (*log)(const char *line),
                struct writer **out, struct error *error)
{
    AUTO(writer_free) struct writer *writer = xcalloc(1, sizeof(*writer));
    *writer = (struct writer){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .done = PTHREAD_COND_INITIALIZER,
        .retention = *retention,
        .want_upkeep = true,
        .tick_awaited = true, /* so that the first tick can be seen at once */
        .disk.retention = *retention,
    };
    AUTO_FREE char *folder = *path == '/' ? NULL : get_current_dir_name();
    AUTO_FREE char *absolute = folder ? xasprintf("%s/%s", folder, path) : xstrdup(path);
    dbfile_init(&writer->disk.file, absolute, log, need_files, writer);
    struct error reason;
    int result = writer->wake < 0 ? FAIL(&reason, EMFILE, "too many files are open")
                                  : disk_connect(&writer->disk, &reason);
    if (result < 0)
        return FAIL(error, -result, "cannot use the database %s: %s", path, reason.text);
    publish(writer);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    result = pthread_create(&writer->thread, NULL, write_until_stopped, writer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (result)
        return FAIL(error, result, "cannot start the writer's thread: %s", strerror(result));
    pthread_setname_np(writer->thread, "writer");
    *out = TAKE(writer);
    return 0;
}

void writer_close(struct writer *writer)
{
    if (!writer)
        return;
    pthread_mutex_lock(&writer->mutex);
    writer->stopping = true;
    unlock_and_wake(writer, true);
    struct timespec deadline = {.tv_sec = time(NULL) + GIVE_UP_NS / NS_PER_S};
    if (pthread_timedjoin_np(writer->thread, NULL, &deadline) == 0)
        writer_free(writer);
    else /* The thread still uses its memory. */
        disk_say(&writer->disk, "stopping without waiting longer for the disk", "");
}

struct read_pool *writer_readers(const struct writer *writer)
{
    return writer->disk.file.readers;
}

void writer_set_retention(struct writer *writer, const struct retention *retention)
{
    pthread_mutex_lock(&writer->mutex);
    writer->retention = *retention;
    writer->want_upkeep = true;
    unlock_and_wake(writer, true);
}

void writer_set_wakeup_file(struct writer *writer, const char *path)
{
    if (path)
        mknod(path, S_IFREG | 0600, 0);
    pthread_mutex_lock(&writer->mutex);
    replace_string(&writer->wakeup_file, path);
    pthread_mutex_unlock(&writer->mutex);
}

void writer_set_node_timeout(struct writer *writer, int64_t timeout_ns)
{
    pthread_mutex_lock(&writer->mutex);
    if (!writer->node_timeout_ns)
        writer->site_since_ns = clock_ns(CLOCK_MONOTONIC);
    writer->node_timeout_ns = timeout_ns;
    pthread_mutex_unlock(&writer->mutex);
}

void writer_add_sample(struct writer *writer, const struct sample *sample)
{
    pthread_mutex_lock(&writer->mutex);
    if (writer->ticks.packed.length < TICKS_LIMIT_BYTES)
        ticks_add(&writer->ticks, sample, &writer->spans);
    else
        writer->status.dropped_samples++;
    bool early =
        writer->tick_awaited && clock_ns(CLOCK_MONOTONIC) - writer->early_flush_ns > EARLY_FLUSH_NS;
    writer->show_minute |= writer->tick_awaited;
    if (early) {
        writer->early_flush_ns = clock_ns(CLOCK_MONOTONIC);
        writer->tick_awaited = false;
    }
    bool wake =
        (early || writer->ticks.packed.length > TICKS_LIMIT_BYTES / 2) && !writer->want_samples;
    writer->want_samples |= wake;
    writer->requested += wake;
    unlock_and_wake(writer, wake);
}

void writer_put_run(struct writer *writer, struct run *run)
{
    pthread_mutex_lock(&writer->mutex);
    writer->runs_changed |= run_spans_note(&writer->spans, run);
    writer->show_minute |= run->state != RUN_RUNNING;
    writer->tick_awaited |= run->state != RUN_RUNNING;
    writer->status.dropped_runs += backlog_put_run(&writer->backlog, run);
    bool wake = writer->backlog.bytes > FLUSH_BACKLOG_BYTES && !writer->status.failing;
    writer->requested += wake;
    unlock_and_wake(writer, wake);
}

void writer_put_document(struct writer *writer, const char *name, const char *text)
{
    pthread_mutex_lock(&writer->mutex);
    backlog_put_document(&writer->backlog, name, text);
    pthread_mutex_unlock(&writer->mutex);
}

uint64_t writer_flush(struct writer *writer, bool samples)
{
    pthread_mutex_lock(&writer->mutex);
    writer->want_samples |= samples;
    uint64_t ticket = ++writer->requested;
    unlock_and_wake(writer, true);
    return ticket;
}

uint64_t writer_committed(struct writer *writer)
{
    pthread_mutex_lock(&writer->mutex);
    uint64_t ticket = writer->committed;
    pthread_mutex_unlock(&writer->mutex);
    return ticket;
}

bool writer_wait(struct writer *writer, uint64_t ticket, int64_t timeout_ns)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + MIN(timeout_ns, INT64_MAX / 2);
    pthread_mutex_lock(&writer->mutex);
    while (writer->committed < ticket && !writer->status.failing && !is_stalled(writer) &&
           wait_until(writer, deadline_ns))
        continue;
    bool committed = writer->committed >= ticket;
    pthread_mutex_unlock(&writer->mutex);
    return committed;
}

static int make_call(struct writer *writer, struct call call, struct error *error)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + GIVE_UP_NS;
    pthread_mutex_lock(&writer->mutex);
    while (writer->call && wait_until(writer, deadline_ns))
        continue;
    bool started = !writer->call && !is_stalled(writer);
    if (started) {
        writer->call = &call;
        eventfd_write(writer->wake, 1);
        while (writer->call == &call && wait_until(writer, deadline_ns))
            continue;
        started = writer->call != &call;
        if (!started)
            writer->call = NULL;
    }
    while (started && !call.done)
        pthread_cond_wait(&writer->done, &writer->mutex);
    pthread_mutex_unlock(&writer->mutex);
    if (!started)
        return FAIL(error, EBUSY, "the disk does not answer; try again later");
    return call.result < 0 ? FAIL(error, -call.result, "%s", call.error.text) : call.result;
}

int writer_call(struct writer *writer, writer_work *work, void *context, struct error *error)
{
    return make_call(writer, (struct call){work, context}, error);
}

int writer_call_freeing(struct writer *writer, writer_work *work, void *context,
                        struct error *error)
{
    return make_call(writer, (struct call){work, context, .frees = true}, error);
}

void writer_note_pruning(struct writer *writer, int64_t before_us)
{
    pthread_mutex_lock(&writer->mutex);
    writer->pruned_before_us = MAX(writer->pruned_before_us, before_us);
    pthread_mutex_unlock(&writer->mutex);
}

int64_t writer_pruned_before(struct writer *writer)
{
    pthread_mutex_lock(&writer->mutex);
    int64_t before_us = writer->pruned_before_us;
    pthread_mutex_unlock(&writer->mutex);
    return before_us;
}

int writer_admit_user(struct writer *writer, int64_t uid, struct error *error)
{
    pthread_mutex_lock(&writer->mutex);
    int result = quota_check(&writer->usage, uid, writer->retention.user_quota_bytes, error);
    if (result == 0 && writer->status.space.low)
        result = FAIL(error, EBUSY, LOW_SPACE_REASON);
    if (result == 0 && writer->status.failing && writer->backlog.bytes > USERS_BACKLOG_BYTES)
        result = FAIL(error, EBUSY, "runs cannot be stored now: %s", writer->status.reason);
    pthread_mutex_unlock(&writer->mutex);
    return result;
}

void writer_verify(struct writer *writer)
{
    pthread_mutex_lock(&writer->mutex);
    writer->want_verify = true;
    unlock_and_wake(writer, true);
}

bool writer_failing(struct writer *writer)
{
    pthread_mutex_lock(&writer->mutex);
    bool failing = writer->status.failing;
    pthread_mutex_unlock(&writer->mutex);
    return failing;
}

void writer_status(struct writer *writer, struct writer_status *status)
{
    pthread_mutex_lock(&writer->mutex);
    *status = writer->status;
    status->queued_bytes =
        writer->held_bytes + (int64_t)(writer->ticks.packed.length + writer->backlog.bytes);
    if (is_stalled(writer)) {
        status->failing = true;
        snprintf(status->reason, sizeof(status->reason),
                 "the disk is stalled: a write has been waiting for %d s",
                 (int)((clock_ns(CLOCK_MONOTONIC) - writer->busy_since_ns) / NS_PER_S));
    }
    pthread_mutex_unlock(&writer->mutex);
}
