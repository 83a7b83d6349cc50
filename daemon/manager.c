#include "daemon/manager.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

#include "daemon/api/views.h"
#include "daemon/log.h"
#include "daemon/loop/timer.h"
#include "daemon/reload.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "store/db.h"
#include "store/runs/runs.h"

#define STOP_WAIT_NS (3 * NS_PER_S)

static int on_reload(UNUSED sd_event_source *source, UNUSED const struct signalfd_siginfo *info,
                     void *context)
{
    struct live *live = context;
    if (!live->stopping)
        reload_config(live);
    return 0;
}

static void note_closed(void *context)
{
    ((struct live *)context)->http_closed = true;
}

/* Requests in hand still need the loop, so another thread waits for them. */
static void *close_http(void *context)
{
    struct live *live = context;
    http_close(live->http);
    mailbox_call(live->mailbox, note_closed, live);
    return NULL;
}

static void stop(struct live *live, int status)
{
    if (live->stopping)
        return;
    sd_notify(0, "STOPPING=1");
    live->stopping = true;
    live->exit_status = status;
    if (pthread_create(&live->closer, NULL, close_http, live) != 0)
        abort();
}

static int on_stop(UNUSED sd_event_source *source, UNUSED const struct signalfd_siginfo *info,
                   void *context)
{
    stop(context, 0);
    return 0;
}

static int on_helper_gone(sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                          void *context)
{
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    stop(context, -EPIPE);
    return 0;
}

static int open_loop(struct live *live)
{
    if (sd_event_new(&live->event) < 0 || mailbox_open(live->event, &live->mailbox) < 0 ||
        sd_event_add_signal(live->event, NULL, SIGTERM, on_stop, live) < 0 ||
        sd_event_add_signal(live->event, NULL, SIGINT, on_stop, live) < 0 ||
        sd_event_add_signal(live->event, NULL, SIGHUP, on_reload, live) < 0 ||
        sd_event_add_io(live->event, NULL, helper_fd(live->helper), 0, on_helper_gone, live) < 0 ||
        beat_open(live) < 0)
        return -EMFILE;
    return sd_event_set_watchdog(live->event, true);
}

static void watch_cgroup(void *context, const char *cgroup)
{
    discovery_watch(((struct live *)context)->discovery, cgroup);
}

static int restore(struct live *live, struct error *error)
{
    AUTO(db_close) sqlite3 *db = NULL;
    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_FREE char *idle = NULL, *pause = NULL;
    int64_t until_us;
    int result = db_open_reader(live->config->http.database, &db, error);
    if (result == 0)
        result = runs_highest_key(db, &live->jobs.last_key, error);
    if (result == 0)
        result = runs_load_latest(db, RECENT_LIMIT / 4, &runs, error);
    if (result < 0)
        return result;
    if (db_get_document(db, "idle-power", &idle, NULL) == 0)
        idle_power_parse(&live->idle, idle);
    if (db_get_document(db, "pause-until", &pause, NULL) == 0 &&
        text_to_int(pause, live->started_us, INT64_MAX / 2000, &until_us))
        live->jobs.pause_until_ns =
            manager_now_ns(live) + (until_us - live->started_us) * NS_PER_US;
    jobs_restore(&live->jobs, &runs);
    jobs_apply_pause(&live->jobs);
    return 0;
}

/* All that needs privilege, or must come before the first thread. */
static int open_privileged(struct live *live, struct error *error)
{
    const struct http_options *http = &live->config->http;
    struct identity identity;
    int result = identity_find(live->config->user, &identity, error);
    if (result == 0)
        result = helper_start(live->host, &live->helper, error);
    if (result == 0)
        result = process_make_parent(http->database, 0750, &identity, error);
    if (result == 0)
        result = process_make_parent(http->socket, 0755, &identity, error);
    if (result == 0)
        result = http_open(http, &live->http, error);
    if (result == 0)
        result = spool_prepare(http, &identity, error);
    return result < 0 ? result : process_drop_privilege(&identity, error);
}

static int start(struct live *live, struct error *error)
{
    const struct config *config = live->config;
    struct jobs *jobs = &live->jobs;
    int result = open_privileged(live, error);
    if (result == 0)
        result =
            writer_open(config->http.database, &config->retention, log_line, &live->writer, error);
    if (result == 0 && open_loop(live) < 0)
        result = FAIL(error, EMFILE, "cannot set up the event loop: %m");
    if (result < 0)
        return result;

    *jobs = (struct jobs){.writer = live->writer,
                          .config = config,
                          .helper = live->helper,
                          .worker = worker_new(live->mailbox),
                          .changed = beat_changed,
                          .watch = watch_cgroup,
                          .context = live};
    gethostname(jobs->host_name, sizeof(jobs->host_name) - 1);
    live->idle.configured_w = config->idle_power_w;
    result = sampler_open(config, live->host, &live->idle, &jobs->sampler, error);
    if (result < 0)
        return result;
    live->devices = devices_open(live->mailbox, jobs);
    live->discovery = discovery_new(live->event, jobs);
    live->started_us = live->host->wall_us(live->host);
    sampler_baseline(jobs->sampler);
    beat_start(live);
    live->flushed_ns = live->whole_ns = live->due_ns;
    beat_follow_nudges(live);
    if (restore(live, error) < 0)
        log_printf("earlier runs cannot be carried on: %s", error->text);
    live->spool = spool_open(live->event, jobs);
    discovery_scan(live->discovery);
    beat_changed(live);
    return http_start(live->http, live, live->writer, error);
}

static void announce(const struct live *live)
{
    const char *url = http_url(live->http), *missing = live->jobs.sampler->missing;
    if (missing)
        log_printf("not counted: %s (coretally doctor says more)", missing);
    process_trim();
    log_printf("ready on %s%s%s", live->config->http.socket, url ? " and " : "", url ? url : "");
    sd_notify(0, "READY=1");
}

static bool workers_idle(const struct live *live)
{
    return worker_idle(live->jobs.worker) && devices_idle(live->devices);
}

static void wait_for_workers(struct live *live)
{
    for (int64_t end_ns = manager_now_ns(live) + STOP_WAIT_NS;
         !workers_idle(live) && manager_now_ns(live) < end_ns;)
        sd_event_run(live->event, 100000);
}

static void release(struct live *live)
{
    struct jobs *jobs = &live->jobs;
    live->stopping = true;
    if (!live->http_closed)
        http_close(live->http);
    spool_close(live->spool);
    if (jobs->sampler) {
        discovery_free(live->discovery);
        jobs_sample(jobs, SAMPLE_METERED, 0);
        sampler_store(jobs->sampler, live->writer);
        wait_for_workers(live);
        beat_save_idle_power(live);
        jobs_release(jobs);
    }
    writer_close(live->writer);
    /* A worker that is stuck in the kernel may yet touch all the rest. */
    if (!workers_idle(live))
        return;
    devices_close(live->devices);
    worker_free(jobs->worker);
    beat_close(live);
    sampler_close(jobs->sampler);
    mailbox_close(live->mailbox);
    sd_event_unref(live->event);
    helper_stop(live->helper);
    live->host->destroy(live->host);
    config_free(live->config);
    free(live);
}

int manager_run(struct config *config, struct host *host, int argc, char **argv,
                struct error *error)
{
    struct live *live = xcalloc(1, sizeof(*live));
    *live =
        (struct live){.argc = argc, .argv = argv, .config = config, .host = host, .timer_fd = -1};
    int result = start(live, error);
    if (result == 0) {
        announce(live);
        view_note_startup(live);
        while (!live->http_closed)
            sd_event_run(live->event, UINT64_MAX);
        pthread_join(live->closer, NULL);
        if (live->exit_status < 0)
            result = FAIL(error, EPIPE, "the privileged helper has died");
    }
    release(live);
    return result;
}
