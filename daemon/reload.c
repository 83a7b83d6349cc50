#include "daemon/reload.h"

#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "daemon/log.h"
#include "daemon/loop/timer.h"

int reload_check(const struct config *config, const struct host *host, struct error *error)
{
    AUTO(event_plan_free) struct event_plan *plan = NULL;
    struct identity identity;
    struct stat status;
    if (config->cgroup_root && (stat(config->cgroup_root, &status) < 0 || !S_ISDIR(status.st_mode)))
        return FAIL(error, ENOENT, "cgroup-root: %s is not a folder", config->cgroup_root);
    int result = sampler_plan(config, host, &plan, error);
    for (size_t i = 0; plan && i < plan->warnings.count; i++)
        log_line(plan->warnings.items[i]);
    if (result == 0)
        result = identity_find(config->user, &identity, error);
    return result < 0 ? result : http_check(&config->http, error);
}

/* The new counters are running before the old ones are read for the last time. */
static void replace_sampler(struct backend *backend, struct sampler *next)
{
    struct sampler *old = backend->jobs.sampler;
    jobs_sample(&backend->jobs, SAMPLE_METERED, 0);
    sampler_baseline(next);
    sampler_store(old, backend->writer);
    backend->ticks++;
    jobs_move_to(&backend->jobs, next);
    timer_follow_wakeups(backend);
    sampler_close(old);
}

static int reload(struct backend *backend, struct error *error)
{
    AUTO(config_free) struct config *config = NULL;
    AUTO_BUF struct buf kept = {0};
    struct config *old = backend->config;
    struct sampler *next = NULL;
    int result = config_load(backend->argc, backend->argv, &config, error);
    if (result < 0)
        return result;
    config_keep_fixed(config, old, &kept);
    result = reload_check(config, backend->host, error);
    /* Files of definitions and groups may have changed under the same names. */
    bool same = streq(config->events, old->events) && !config->definitions && !old->definitions &&
                streq(config->group_dir, old->group_dir) &&
                config->attribution == old->attribution &&
                (!config->group_dir || access(config->group_dir, F_OK) < 0);
    if (result == 0 && !same)
        result = sampler_open(config, backend->host, &backend->idle, &next, error);
    if (result == 0)
        result = http_reload(backend->http, &config->http, error);
    if (result < 0) {
        sampler_close(next);
        return result;
    }

    backend->jobs.config = backend->config = TAKE(config);
    backend->idle.configured_w = backend->config->idle_power_w;
    if (next)
        replace_sampler(backend, next);
    else
        timer_tick(backend);
    config_free(old);
    writer_set_retention(backend->writer, &backend->config->retention);
    timer_start(backend);
    jobs_apply_pause(&backend->jobs);
    discovery_scan(backend->discovery);
    timer_changed(backend);
    process_trim();
    if (kept.length)
        log_printf("only a restart can change: %s", kept.data);
    return 0;
}

void reload_config(struct backend *backend)
{
    struct error error;
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%lld",
               (long long)(manager_now_ns(backend) / NS_PER_US));
    if (reload(backend, &error) < 0)
        log_printf("the new configuration is rejected, and the old one stays: %s", error.text);
    else
        log_line("reloaded the configuration");
    sd_notify(0, "READY=1");
}
