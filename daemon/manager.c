#include "daemon/manager.h"

#include <pthread.h>
#include <signal.h>
#include <systemd/sd-daemon.h>

#include "daemon/api/backend.h"
#include "daemon/api/routes.h"
#include "daemon/config_check.h"
#include "daemon/helper.h"
#include "daemon/http/server.h"
#include "daemon/jobs/attribution/gpus.h"
#include "daemon/jobs/gpu_hold.h"
#include "daemon/jobs/inputs/discovery.h"
#include "daemon/jobs/inputs/profiler_watch.h"
#include "daemon/jobs/inputs/spool.h"
#include "daemon/log.h"
#include "daemon/loop/timer.h"
#include "daemon/site.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "store/db.h"

#define STOP_WAIT_NS (3 * NS_PER_S)

struct manager {
    int argc;
    char **argv;
    struct config *config;
    struct host *host;
    struct helper *helper;
    struct http_server *http;
    struct writer *writer;
    sd_event *event;
    struct mailbox *mailbox;
    struct lifecycle *lifecycle;
    struct idle_power idle;
    struct discovery *discovery;
    struct spool *spool;
    struct profiler_watch *profiler_watch;
    struct devices *devices;
    struct timer *timer;
    struct backend *backend;
    sd_event_source *reopening; /* until the sources are opened again for a late driver */

    pthread_t closer;
    bool stopping, http_closed;
    int exit_status;
};

static int64_t manager_now_ns(const struct manager *manager)
{
    return manager->host->monotonic_ns(manager->host);
}

static int reload(struct manager *manager, struct error *error)
{
    AUTO(config_free) struct config *config = NULL;
    AUTO_BUF struct buf kept = {0};
    struct config *old = manager->config;
    struct sampler *next = NULL;
    AUTO(categories_free) struct categories *categories = NULL;
    int result = config_load(manager->argc, manager->argv, &config, error);
    if (result < 0)
        return result;
    config_keep_fixed(config, old, &kept);
    result = config_check(config, manager->host, error);
    /* Files of definitions and groups may have changed under the same names. */
    bool same = streq(config->events, old->events) && !config->definitions && !old->definitions &&
                streq(config->group_dir, old->group_dir) &&
                config->attribution == old->attribution &&
                (!config->group_dir || access(config->group_dir, F_OK) < 0);
    if (result == 0)
        result = config_load_categories(config, &categories, error);
    if (result == 0 && !same)
        result = sampler_open(config, manager->host, &manager->idle, &next, error);
    if (result == 0)
        result = http_reload(manager->http, &config->http, error);
    if (result < 0) {
        sampler_close(next);
        return result;
    }

    manager->config = TAKE(config);
    manager->idle.configured_w = manager->config->idle_power_w;
    timer_tick(manager->timer, next);
    profile_collector_configure(lifecycle_profiles(manager->lifecycle), TAKE(categories));
    writer_set_retention(manager->writer, &manager->config->retention);
    timer_start(manager->timer, manager->config->interval_ns);
    lifecycle_set_job_pause(manager->lifecycle, manager->config->job_pause);
    profiler_watch_configure(manager->profiler_watch, manager->config->job_pause);
    discovery_scan(manager->discovery, manager->config);
    timer_changed(manager->timer);
    site_configure(manager->config, old, manager->writer);
    config_free(old);
    if (kept.length)
        log_printf("only a restart can change: %s", kept.data);
    return 0;
}

static void reload_config(struct manager *manager)
{
    struct error error;
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%lld",
               (long long)(manager_now_ns(manager) / NS_PER_US));
    if (reload(manager, &error) < 0)
        log_printf("the new configuration is rejected, and the old one stays: %s", error.text);
    else
        log_line("reloaded the configuration");
    sd_notify(0, "READY=1");
}

static int on_reload(UNUSED sd_event_source *source, UNUSED const struct signalfd_siginfo *info,
                     void *context)
{
    struct manager *manager = context;
    if (!manager->stopping)
        reload_config(manager);
    return 0;
}

static void note_closed(void *context)
{
    ((struct manager *)context)->http_closed = true;
}

/* Requests in hand still need the loop, so another thread waits for them. */
static void *close_http(void *context)
{
    struct manager *manager = context;
    http_close(manager->http);
    mailbox_call(manager->mailbox, note_closed, manager);
    return NULL;
}

static void stop(struct manager *manager, int status)
{
    if (manager->stopping)
        return;
    sd_notify(0, "STOPPING=1");
    manager->stopping = true;
    manager->exit_status = status;
    if (pthread_create(&manager->closer, NULL, close_http, manager) != 0)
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

/* Signals are blocked, so one that comes before this waits until the daemon has started. */
static int watch_signals(struct manager *manager)
{
    if (sd_event_add_signal(manager->event, NULL, SIGTERM, on_stop, manager) < 0 ||
        sd_event_add_signal(manager->event, NULL, SIGINT, on_stop, manager) < 0 ||
        sd_event_add_signal(manager->event, NULL, SIGHUP, on_reload, manager) < 0 ||
        sd_event_add_io(manager->event, NULL, helper_fd(manager->helper), 0, on_helper_gone,
                        manager) < 0)
        return -EMFILE;
    return sd_event_set_watchdog(manager->event, true);
}

static void watch_cgroup(void *context, const char *cgroup)
{
    discovery_watch(((struct manager *)context)->discovery, cgroup);
}

static void on_jobs_changed(void *context)
{
    struct manager *manager = context;
    timer_changed(manager->timer);
    devices_let_go(manager->devices);
}

static void collect_ticks(void *context, int64_t until_ns)
{
    timer_collect(((struct manager *)context)->timer, until_ns);
}

static void collect_all_ticks(void *context)
{
    timer_catch_up(((struct manager *)context)->timer);
}

/* The spool has the highest priority, but a stall can begin after the loop has chosen a source. */
static void read_spool(void *context)
{
    struct manager *manager = context;
    if (manager->spool && !manager->stopping)
        spool_catch_up(manager->spool);
}

static void on_totals(void *context)
{
    lifecycle_totals_read(((struct manager *)context)->lifecycle);
}

static void on_gpus(void *context, const struct gpu_readings *gpus)
{
    charge_gpus(lifecycle_jobs(((struct manager *)context)->lifecycle), gpus);
}

static enum gpu_hold gpu_hold(void *context)
{
    struct manager *manager = context;
    const struct job_table *jobs = lifecycle_jobs(manager->lifecycle);
    jobs->sampler->sources->outputs.gpus->given = gpu_hold_given(jobs);
    return gpu_hold_for(jobs, manager->config->idle_gpus,
                        lifecycle_paused_until_ns(manager->lifecycle) != 0);
}

static int reopen_sources(UNUSED sd_event_source *source, void *context)
{
    struct manager *manager = context;
    struct sampler *next;
    struct error error;
    manager->reopening = sd_event_source_unref(manager->reopening);
    if (manager->stopping)
        return 0;
    if (sampler_open(manager->config, manager->host, &manager->idle, &next, &error) < 0) {
        log_printf("a new device has appeared, but cannot be used: %s", error.text);
        return 0;
    }
    timer_tick(manager->timer, next);
    timer_start(manager->timer, manager->config->interval_ns);
    timer_changed(manager->timer);
    log_line("a new device has appeared, so the sources were opened again");
    return 0;
}

static void on_driver(void *context)
{
    struct manager *manager = context;
    if (!manager->reopening)
        sd_event_add_defer(manager->event, &manager->reopening, reopen_sources, manager);
}

/* The idle power that the last daemon learnt, and an admin's pause that has not run out. */
static void restore_documents(struct manager *manager)
{
    AUTO_BORROWED struct borrowed reader = {writer_readers(manager->writer)};
    AUTO_FREE char *idle = NULL, *pause = NULL;
    int64_t until_us, now_us = manager->host->wall_us(manager->host);
    if (read_pool_borrow(reader.pool, &reader.db, NULL) < 0)
        return;
    if (db_get_document(reader.db, "idle-power", &idle, NULL) == 0)
        idle_power_parse(&manager->idle, idle);
    if (db_get_document(reader.db, "pause-until", &pause, NULL) == 0 &&
        text_to_int(pause, now_us, INT64_MAX / 2000, &until_us))
        lifecycle_pause(manager->lifecycle,
                        manager_now_ns(manager) + (until_us - now_us) * NS_PER_US);
}

/* The spool comes before the cgroups, since its events tell the true starts of their jobs. */
static void find_jobs(struct manager *manager)
{
    struct error error;
    if (lifecycle_restore(manager->lifecycle, &error) < 0)
        log_printf("earlier runs cannot be carried on: %s", error.text);
    manager->spool = spool_open(manager->event, manager->config->http.socket, manager->lifecycle,
                                manager->discovery, manager->writer);
    while (!spool_catch_up(manager->spool) || lifecycle_has_events(manager->lifecycle))
        sd_event_run(manager->event, UINT64_MAX);
    discovery_scan(manager->discovery, manager->config);
    while (lifecycle_has_events(manager->lifecycle))
        sd_event_run(manager->event, UINT64_MAX);
}

/* All that needs privilege, or must come before the first thread. */
static int open_privileged(struct manager *manager, struct error *error)
{
    const struct http_options *http = &manager->config->http;
    struct identity identity;
    int result = identity_find(manager->config->user, &identity, error);
    if (result == 0)
        result = helper_start(manager->host, &manager->helper, error);
    if (http->role == HOST_SITE)
        site_withhold_sources(manager->host);
    if (result == 0)
        result = process_make_parent(http->database, 0750, &identity, error);
    if (result == 0)
        result = process_make_parent(http->socket, 0755, &identity, error);
    if (result == 0)
        result = http_open(http, &manager->http, error);
    if (result == 0)
        result = spool_prepare(http, &identity, error);
    return result < 0 ? result : process_drop_privilege(&identity, error);
}

static int open_sampling(struct manager *manager, struct error *error)
{
    const struct config *config = manager->config;
    struct sampler *sampler;
    manager->idle.configured_w = config->idle_power_w;
    AUTO(categories_free) struct categories *categories = NULL;
    int result = config_load_categories(config, &categories, error);
    if (result >= 0)
        result = sampler_open(config, manager->host, &manager->idle, &sampler, error);
    if (result < 0)
        return result;
    manager->lifecycle = lifecycle_new(&(struct lifecycle_parts){
        .sampler = sampler,
        .writer = manager->writer,
        .mailbox = manager->mailbox,
        .helper = manager->helper,
        .event = manager->event,
        .job_pause = config->job_pause,
        .changed = on_jobs_changed,
        .watch_cgroup = watch_cgroup,
        .collect = collect_ticks,
        .context = manager,
    });
    profile_collector_configure(lifecycle_profiles(manager->lifecycle), TAKE(categories));
    manager->devices =
        devices_open(manager->mailbox, sampler,
                     &(struct device_listeners){on_gpus, on_totals, on_driver, gpu_hold, manager});
    manager->discovery = discovery_new(manager->event, manager->lifecycle);
    sampler_baseline(sampler);
    if (timer_open(manager->event, manager->lifecycle, manager->devices, manager->writer,
                   &manager->timer) < 0)
        return FAIL(error, EMFILE, "cannot set up the timer: %m");
    timer_start(manager->timer, config->interval_ns);
    timer_set_prelude(manager->timer, read_spool, manager);
    mailbox_set_prelude(manager->mailbox, collect_all_ticks, manager);
    return 0;
}

static int start(struct manager *manager, struct error *error)
{
    const struct config *config = manager->config;
    int result = open_privileged(manager, error);
    if (result == 0)
        result = writer_open(config->http.database, &config->retention, log_line, &manager->writer,
                             error);
    if (result == 0 &&
        (sd_event_new(&manager->event) < 0 || mailbox_open(manager->event, &manager->mailbox) < 0))
        result = FAIL(error, EMFILE, "cannot set up the event loop: %m");
    if (result == 0)
        result = open_sampling(manager, error);
    if (result < 0)
        return result;

    restore_documents(manager);
    find_jobs(manager);
    manager->profiler_watch =
        profiler_watch_new(manager->event, manager->lifecycle, manager->helper);
    profiler_watch_configure(manager->profiler_watch, config->job_pause);
    timer_changed(manager->timer);
    if (watch_signals(manager) < 0)
        return FAIL(error, EMFILE, "cannot watch for signals: %m");
    manager->backend = backend_new(
        &(struct backend_parts){manager->host, manager->mailbox, manager->writer, manager->helper,
                                manager->timer, manager->lifecycle, manager->spool,
                                manager->discovery, manager->profiler_watch, &manager->config});
    site_configure(config, NULL, manager->writer);
    struct http_api api = routes_api(manager->backend, manager->writer);
    return http_start(manager->http, &api, error);
}

static void announce(const struct manager *manager)
{
    const char *url = http_url(manager->http),
               *missing = lifecycle_jobs(manager->lifecycle)->sampler->missing;
    if (missing && manager->config->http.role != HOST_SITE)
        log_printf("not counted: %s (coretally doctor says more)", missing);
    log_printf("ready on %s%s%s", manager->config->http.socket, url ? " and " : "", url ? url : "");
    sd_notify(0, "READY=1");
}

static bool workers_idle(const struct manager *manager)
{
    return (!manager->lifecycle || lifecycle_idle(manager->lifecycle)) &&
           devices_idle(manager->devices);
}

static void wait_for_workers(struct manager *manager)
{
    for (int64_t end_ns = manager_now_ns(manager) + STOP_WAIT_NS;
         !workers_idle(manager) && manager_now_ns(manager) < end_ns;)
        sd_event_run(manager->event, 100000);
}

static void release(struct manager *manager)
{
    manager->stopping = true;
    if (!manager->http_closed)
        http_close(manager->http);
    profiler_watch_free(manager->profiler_watch);
    wait_for_workers(manager);
    if (manager->timer)
        timer_stop(manager->timer);
    /* An event that still waits for the disk needs its sender. */
    if (!manager->lifecycle || !lifecycle_has_events(manager->lifecycle)) {
        spool_close(manager->spool);
        discovery_free(manager->discovery);
        wait_for_workers(manager);
    }
    if (manager->timer)
        lifecycle_checkpoint_last(manager->lifecycle);
    writer_close(manager->writer);
    /* A worker that is stuck in the kernel may yet touch all the rest. */
    if (!workers_idle(manager))
        return;
    devices_close(manager->devices);
    backend_free(manager->backend);
    timer_close(manager->timer);
    lifecycle_free(manager->lifecycle);
    mailbox_close(manager->mailbox);
    sd_event_source_unref(manager->reopening);
    sd_event_unref(manager->event);
    helper_stop(manager->helper);
    manager->host->destroy(manager->host);
    config_free(manager->config);
    free(manager);
}

int manager_run(struct config *config, struct host *host, int argc, char **argv,
                struct error *error)
{
    struct manager *manager = xcalloc(1, sizeof(*manager));
    *manager = (struct manager){.argc = argc, .argv = argv, .config = config, .host = host};
    int result = start(manager, error);
    if (result == 0) {
        announce(manager);
        while (!manager->http_closed)
            sd_event_run(manager->event, UINT64_MAX);
        pthread_join(manager->closer, NULL);
        if (manager->exit_status < 0)
            result = FAIL(error, EPIPE, "the privileged helper has died");
    }
    release(manager);
    return result;
}
