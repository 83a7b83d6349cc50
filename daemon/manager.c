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
    struct backend *backend = context;
    if (!backend->stopping)
        reload_config(backend);
    return 0;
}

static void note_closed(void *context)
{
    ((struct backend *)context)->http_closed = true;
}

/* Requests in hand still need the loop, so another thread waits for them. */
static void *close_http(void *context)
{
    struct backend *backend = context;
    http_close(backend->http);
    mailbox_call(backend->mailbox, note_closed, backend);
    return NULL;
}

static void stop(struct backend *backend, int status)
{
    if (backend->stopping)
        return;
    sd_notify(0, "STOPPING=1");
    backend->stopping = true;
    backend->exit_status = status;
    if (pthread_create(&backend->closer, NULL, close_http, backend) != 0)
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

static int open_loop(struct backend *backend)
{
    if (sd_event_new(&backend->event) < 0 || mailbox_open(backend->event, &backend->mailbox) < 0 ||
        sd_event_add_signal(backend->event, NULL, SIGTERM, on_stop, backend) < 0 ||
        sd_event_add_signal(backend->event, NULL, SIGINT, on_stop, backend) < 0 ||
        sd_event_add_signal(backend->event, NULL, SIGHUP, on_reload, backend) < 0 ||
        sd_event_add_io(backend->event, NULL, helper_fd(backend->helper), 0, on_helper_gone,
                        backend) < 0 ||
        timer_open(backend) < 0)
        return -EMFILE;
    return sd_event_set_watchdog(backend->event, true);
}

static void watch_cgroup(void *context, const char *cgroup)
{
    discovery_watch(((struct backend *)context)->discovery, cgroup);
}

static int restore(struct backend *backend, struct error *error)
{
    AUTO(db_close) sqlite3 *db = NULL;
    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_FREE char *idle = NULL, *pause = NULL;
    int64_t until_us;
    int result = db_open_reader(backend->config->http.database, &db, error);
    if (result == 0)
        result = runs_highest_key(db, &backend->jobs.last_key, error);
    if (result == 0)
        result = runs_load_latest(db, RECENT_LIMIT / 4, &runs, error);
    if (result < 0)
        return result;
    if (db_get_document(db, "idle-power", &idle, NULL) == 0)
        idle_power_parse(&backend->idle, idle);
    if (db_get_document(db, "pause-until", &pause, NULL) == 0 &&
        text_to_int(pause, backend->started_us, INT64_MAX / 2000, &until_us))
        backend->jobs.pause_until_ns =
            manager_now_ns(backend) + (until_us - backend->started_us) * NS_PER_US;
    jobs_restore(&backend->jobs, &runs);
    jobs_apply_pause(&backend->jobs);
    return 0;
}

/* All that needs privilege, or must come before the first thread. */
static int open_privileged(struct backend *backend, struct error *error)
{
    const struct http_options *http = &backend->config->http;
    struct identity identity;
    int result = identity_find(backend->config->user, &identity, error);
    if (result == 0)
        result = helper_start(backend->host, &backend->helper, error);
    if (result == 0)
        result = process_make_parent(http->database, 0750, &identity, error);
    if (result == 0)
        result = process_make_parent(http->socket, 0755, &identity, error);
    if (result == 0)
        result = http_open(http, &backend->http, error);
    if (result == 0)
        result = spool_prepare(http, &identity, error);
    return result < 0 ? result : process_drop_privilege(&identity, error);
}

static int start(struct backend *backend, struct error *error)
{
    const struct config *config = backend->config;
    struct jobs *jobs = &backend->jobs;
    int result = open_privileged(backend, error);
    if (result == 0)
        result = writer_open(config->http.database, &config->retention, log_line, &backend->writer,
                             error);
    if (result == 0 && open_loop(backend) < 0)
        result = FAIL(error, EMFILE, "cannot set up the event loop: %m");
    if (result < 0)
        return result;

    *jobs = (struct jobs){.writer = backend->writer,
                          .config = config,
                          .helper = backend->helper,
                          .worker = worker_new(backend->mailbox),
                          .changed = timer_changed,
                          .watch = watch_cgroup,
                          .context = backend};
    gethostname(jobs->host_name, sizeof(jobs->host_name) - 1);
    backend->idle.configured_w = config->idle_power_w;
    result = sampler_open(config, backend->host, &backend->idle, &jobs->sampler, error);
    if (result < 0)
        return result;
    backend->devices = devices_open(backend->mailbox, jobs);
    backend->discovery = discovery_new(backend->event, jobs);
    backend->started_us = backend->host->wall_us(backend->host);
    sampler_baseline(jobs->sampler);
    timer_start(backend);
    backend->flushed_ns = backend->whole_ns = backend->due_ns;
    timer_follow_wakeups(backend);
    if (restore(backend, error) < 0)
        log_printf("earlier runs cannot be carried on: %s", error->text);
    backend->spool = spool_open(backend->event, jobs);
    discovery_scan(backend->discovery);
    timer_changed(backend);
    return http_start(backend->http, backend, backend->writer, error);
}

static void announce(const struct backend *backend)
{
    const char *url = http_url(backend->http), *missing = backend->jobs.sampler->missing;
    if (missing)
        log_printf("not counted: %s (coretally doctor says more)", missing);
    process_trim();
    log_printf("ready on %s%s%s", backend->config->http.socket, url ? " and " : "", url ? url : "");
    sd_notify(0, "READY=1");
}

static bool workers_idle(const struct backend *backend)
{
    return worker_idle(backend->jobs.worker) && devices_idle(backend->devices);
}

static void wait_for_workers(struct backend *backend)
{
    for (int64_t end_ns = manager_now_ns(backend) + STOP_WAIT_NS;
         !workers_idle(backend) && manager_now_ns(backend) < end_ns;)
        sd_event_run(backend->event, 100000);
}

static void release(struct backend *backend)
{
    struct jobs *jobs = &backend->jobs;
    backend->stopping = true;
    if (!backend->http_closed)
        http_close(backend->http);
    spool_close(backend->spool);
    if (jobs->sampler) {
        discovery_free(backend->discovery);
        jobs_sample(jobs, SAMPLE_METERED, 0);
        sampler_store(jobs->sampler, backend->writer);
        wait_for_workers(backend);
        timer_save_idle_power(backend);
        jobs_release(jobs);
    }
    writer_close(backend->writer);
    /* A worker that is stuck in the kernel may yet touch all the rest. */
    if (!workers_idle(backend))
        return;
    devices_close(backend->devices);
    worker_free(jobs->worker);
    timer_close(backend);
    sampler_close(jobs->sampler);
    mailbox_close(backend->mailbox);
    sd_event_unref(backend->event);
    helper_stop(backend->helper);
    backend->host->destroy(backend->host);
    config_free(backend->config);
    free(backend);
}

int manager_run(struct config *config, struct host *host, int argc, char **argv,
                struct error *error)
{
    struct backend *backend = xcalloc(1, sizeof(*backend));
    *backend = (struct backend){
        .argc = argc, .argv = argv, .config = config, .host = host, .timer_fd = -1};
    int result = start(backend, error);
    if (result == 0) {
        announce(backend);
        view_note_startup(backend);
        while (!backend->http_closed)
            sd_event_run(backend->event, UINT64_MAX);
        pthread_join(backend->closer, NULL);
        if (backend->exit_status < 0)
            result = FAIL(error, EPIPE, "the privileged helper has died");
    }
    release(backend);
    return result;
}
