/* The time of one tick with 100 jobs on the scripted machine that CORETALLY_SCRIPT names, less the
 * time spent in that machine's own calls. Takes the flags of coretallyd, and prints the median in
 * us. */

#include "daemon/jobs/inputs/hooks.h"
#include "daemon/jobs/lifecycle/lifecycle.h"
#include "daemon/log.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

enum { JOBS = 100, TICKS = 300 };

static struct host plain;
static int64_t kernel_ns;

#define SET_ASIDE(call)                                                                            \
    kernel_ns -= clock_ns(CLOCK_MONOTONIC);                                                        \
    __typeof__(call) result = (call);                                                              \
    kernel_ns += clock_ns(CLOCK_MONOTONIC);                                                        \
    return result

static int timed_read(struct host *host, int leader, struct group_values *values)
{
    SET_ASIDE(plain.perf_read(host, leader, values));
}

static int read_stat(struct host *host, struct buf *text)
{
    SET_ASIDE(plain.read_stat(host, text));
}

static int64_t monotonic_ns(struct host *host)
{
    SET_ASIDE(plain.monotonic_ns(host));
}

static void ignore(UNUSED void *context)
{
}

static int compare(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void ignore_done(UNUSED struct lifecycle_event *event)
{
}

static int start_jobs(struct lifecycle *lifecycle, struct host *host, struct error *error)
{
    int cpus = host->cpu_limit, result = 0;
    for (int i = 0; i < JOBS && result == 0; i++) {
        AUTO_FREE char *id = xasprintf("%d", i);
        AUTO_JSON json_t *body = json_pack(
            "{s:o}", "cpus", json_sprintf("%d-%d", i * cpus / JOBS, (i + 1) * cpus / JOBS - 1));
        struct lifecycle_event event = {EVENT_HOOK, .hook.caller.admin = true, .done = ignore_done};
        if (job_event_parse(id, JOB_START, body, &event.hook.fields, error) < 0 ||
            hook_event_check(&event.hook, host, error) < 0)
            return -EINVAL;
        lifecycle_send(lifecycle, &event);
        lifecycle_dispatch(lifecycle);
        *error = event.error;
        result = event.result;
    }
    return result;
}

int main(int argc, char **argv)
{
    struct config *config;
    struct host *host;
    struct idle_power idle = {.configured_w = 50};
    struct error error;
    struct writer *writer;
    struct sampler *sampler;
    if (config_load(argc, argv, &config, &error) < 0 ||
        host_create(config->sysfs, &host, &error) < 0 ||
        writer_open(config->http.database, &config->retention, log_line, &writer, &error) < 0 ||
        sampler_open(config, host, &idle, &sampler, &error) < 0) {
        log_line(error.text);
        return 1;
    }
    struct lifecycle *lifecycle = lifecycle_new(
        &(struct lifecycle_parts){.sampler = sampler, .writer = writer, .changed = ignore});
    sampler_baseline(sampler);
    if (start_jobs(lifecycle, host, &error) < 0) {
        log_line(error.text);
        return 1;
    }
    plain = *host;
    host->perf_read = timed_read;
    host->read_stat = read_stat;
    host->monotonic_ns = monotonic_ns;

    int64_t times_ns[TICKS];
    for (int tick = 0; tick < TICKS; tick++) {
        usleep(10000);
        kernel_ns = 0;
        int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
        /* Each tick counts as a second, so that each splits energy too. */
        lifecycle_sample(lifecycle, SAMPLE_TICK, sampler->settled_tick_ns + NS_PER_S);
        sampler_store(sampler, writer);
        times_ns[tick] = clock_ns(CLOCK_MONOTONIC) - start_ns - kernel_ns;
        if (tick % 10 == 9)
            writer_wait(writer, writer_flush(writer, true), NS_PER_S);
    }
    writer_close(writer);
    qsort(times_ns, TICKS, sizeof(*times_ns), compare);
    printf("%lld\n", (long long)(times_ns[TICKS / 2] / NS_PER_US));
    return 0;
}
