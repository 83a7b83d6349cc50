#include "store/writer.h"

#include <pthread.h>
#include <signal.h>

#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "store/disk.h"

#define TICKS_LIMIT_BYTES (1280 << 10)
#define RETRY_NS NS_PER_S
#define UPKEEP_RETRY_NS (20 * NS_PER_S)
#define STALL_NS (3 * NS_PER_S)
#define GIVE_UP_NS (10 * NS_PER_S)
/* The tick in which a run ended goes to disk at once, but no more often than this. */
#define EARLY_FLUSH_NS (2 * NS_PER_S)

struct call {
    writer_work *work;
    void *context;
    struct error error;
    int result;
    bool done;
};

struct writer {
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t wake, done;

    /* Under the mutex, which is never held across I/O. */
    struct backlog backlog;
    struct ticks ticks;
    struct run_spans spans;
    struct retention retention;
    struct writer_status status;
    struct call *call; /* waits to be started */
    uint64_t requested, attempted, committed;
    bool want_samples, show_minute, tick_awaited, want_verify, want_upkeep, stopping;
    int64_t busy_since_ns;  /* 0 while it is idle or runs a call */
    int64_t early_flush_ns; /* when a run's end last flushed samples */
    int64_t held_bytes;

    /* The thread's own. */
    struct disk disk;
    struct ticks held; /* taken from the queue and not yet committed */
};

/* False once the deadline has passed. */
static bool wait_until(struct writer *writer, pthread_cond_t *condition, int64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    return pthread_cond_clockwait(condition, &writer->mutex, CLOCK_MONOTONIC, &deadline) == 0;
}

static bool is_stalled(const struct writer *writer)
{
    return writer->busy_since_ns && clock_ns(CLOCK_MONOTONIC) - writer->busy_since_ns > STALL_NS;
}

static void start_io(struct writer *writer)
{
    writer->busy_since_ns = clock_ns(CLOCK_MONOTONIC);
    pthread_mutex_unlock(&writer->mutex);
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
    memcpy(status->set_aside, writer->disk.file.set_aside, sizeof(status->set_aside));
    samples_report(&writer->disk.samples, status);
    writer->want_upkeep |= samples_need_upkeep(&writer->disk.samples, &writer->retention);
}

/* The functions from here to the thread's own are entered and left with the mutex held. */

static void flush(struct writer *writer)
{
    uint64_t ticket = writer->attempted = writer->requested;
    struct backlog backlog = writer->backlog;
    writer->backlog = (struct backlog){0};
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

    start_io(writer);
    struct error error;
    int result =
        disk_write(&writer->disk, &backlog, samples ? &writer->held : NULL, show_minute, &error);
    end_io(writer, result, &error);

    writer->status.dropped_runs += writer->disk.refused_runs;
    writer->disk.refused_runs = 0;
    if (result < 0) {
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
    pthread_mutex_unlock(&writer->mutex);
    call->result = disk_call(&writer->disk, call->work, call->context, &call->error);
    pthread_mutex_lock(&writer->mutex);
    call->done = true;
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
    struct retention retention = writer->retention;
    writer->want_upkeep = false;
    start_io(writer);
    struct error error;
    int result = disk_keep_up(&writer->disk, &retention, closing, &error);
    end_io(writer, result, &error);
    writer->want_upkeep |= result != 0;
}

static void wind_down(struct writer *writer)
{
    writer->requested++;
    writer->want_samples = writer->show_minute = true;
    do
        flush(writer);
    while (!writer->status.failing && writer->committed < writer->requested);

    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + NS_PER_S;
    for (writer->want_upkeep = true;
         writer->want_upkeep && !writer->status.failing && clock_ns(CLOCK_MONOTONIC) < deadline_ns;)
        keep_up(writer, true);
}

static void *write_until_stopped(void *context)
{
    struct writer *writer = context;
    pthread_mutex_lock(&writer->mutex);
    int64_t retry_ns = 0, upkeep_ns = 0;
    while (!writer->stopping) {
        bool failing = writer->status.failing;
        if (writer->attempted < writer->requested ||
            (failing && clock_ns(CLOCK_MONOTONIC) >= retry_ns)) {
            flush(writer);
        } else if (writer->call) {
            run_call(writer);
        } else if (writer->want_verify && !failing) {
            verify(writer);
        } else if (writer->want_upkeep && !failing && clock_ns(CLOCK_MONOTONIC) >= upkeep_ns) {
            keep_up(writer, false);
            /* A disk with room for a flush may have none for this. */
            upkeep_ns = writer->status.failing ? clock_ns(CLOCK_MONOTONIC) + UPKEEP_RETRY_NS : 0;
        } else {
            if (failing)
                wait_until(writer, &writer->wake, retry_ns);
            else
                pthread_cond_wait(&writer->wake, &writer->mutex);
            continue;
        }
        retry_ns = clock_ns(CLOCK_MONOTONIC) + RETRY_NS;
        pthread_cond_broadcast(&writer->done);
    }
    wind_down(writer);
    pthread_mutex_unlock(&writer->mutex);
    if (writer->held.count || writer->backlog.runs.count)
        disk_say(&writer->disk, "stopping with unwritten records: ", writer->status.reason);
    db_close(TAKE(writer->disk.file.db));
    return NULL;
}

static void writer_free(struct writer *writer)
{
    dbfile_release(&writer->disk.file);
    backlog_release(&writer->backlog);
    run_spans_release(&writer->spans);
    ticks_release(&writer->ticks);
    ticks_release(&writer->held);
    free(writer);
}
DEFINE_AUTO(struct writer *, writer_free)

int writer_open(const char *path, const struct retention *retention, void (*log)(const char *line),
                struct writer **out, struct error *error)
{
    AUTO(writer_free) struct writer *writer = xcalloc(1, sizeof(*writer));
    *writer = (struct writer){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
        .done = PTHREAD_COND_INITIALIZER,
        .retention = *retention,
        .want_upkeep = true,
        .tick_awaited = true, /* so that the first tick can be seen at once */
        .disk.file = {.path = xstrdup(path), .log = log, .lock = -1},
    };
    struct error reason;
    int result = dbfile_connect(&writer->disk.file, &reason);
    if (result < 0)
        return FAIL(error, -result, "cannot use the database %s: %s", path, reason.text);
    memcpy(writer->status.set_aside, writer->disk.file.set_aside,
           sizeof(writer->disk.file.set_aside));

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

/* Signals after unlocking, so that the thread does not wake only to block on the mutex. */
static void unlock_and_wake(struct writer *writer, bool wake)
{
    pthread_mutex_unlock(&writer->mutex);
    if (wake)
        pthread_cond_signal(&writer->wake);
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

void writer_set_retention(struct writer *writer, const struct retention *retention)
{
    pthread_mutex_lock(&writer->mutex);
    writer->retention = *retention;
    writer->want_upkeep = true;
    unlock_and_wake(writer, true);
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
    run_spans_note(&writer->spans, run);
    writer->show_minute |= run->state != RUN_RUNNING;
    writer->tick_awaited |= run->state != RUN_RUNNING;
    writer->status.dropped_runs += backlog_put_run(&writer->backlog, run);
    bool wake = writer->backlog.bytes > BACKLOG_LIMIT_BYTES / 4 && !writer->status.failing;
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
           wait_until(writer, &writer->done, deadline_ns))
        continue;
    bool committed = writer->committed >= ticket;
    pthread_mutex_unlock(&writer->mutex);
    return committed;
}

int writer_call(struct writer *writer, writer_work *work, void *context, struct error *error)
{
    struct call call = {.work = work, .context = context};
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + GIVE_UP_NS;
    pthread_mutex_lock(&writer->mutex);
    while (writer->call && wait_until(writer, &writer->done, deadline_ns))
        continue;
    bool started = !writer->call && !is_stalled(writer);
    if (started) {
        writer->call = &call;
        pthread_cond_signal(&writer->wake);
        while (writer->call == &call && wait_until(writer, &writer->done, deadline_ns))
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
