/* The time of one tick with 100 jobs on the scripted machine that CORETALLY_SCRIPT names, less the
 * time spent in that machine's own calls. Takes the flags of coretallyd, and prints the median in
 * us. */

#include "daemon/jobs/inputs/hooks.h"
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

static int start_jobs(struct jobs *jobs, struct error *error)
{
    int cpus = jobs->sampler->host->cpu_limit, result = 0;
    for (int i = 0; i < JOBS && result == 0; i++) {
        AUTO_FREE char *id = xasprintf("%d", i);
        AUTO_JSON json_t *body = json_pack(
            "{s:o}", "cpus", json_sprintf("%d-%d", i * cpus / JOBS, (i + 1) * cpus / JOBS - 1));
        struct job_event event;
        int64_t key;
        result = job_event_parse(id, false, body, &event, error);
        if (result == 0)
            result = hooks_apply(jobs, &(struct caller){.admin = true}, &event, &key, error);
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
    struct jobs jobs = {.sampler = sampler, .writer = writer, .config = config, .changed = ignore};
    sampler_baseline(jobs.sampler);
    if (start_jobs(&jobs, &error) < 0) {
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
        jobs_sample(&jobs, SAMPLE_TICK, jobs.sampler->settled_tick_ns + NS_PER_S);
        sampler_store(jobs.sampler, jobs.writer);
        times_ns[tick] = clock_ns(CLOCK_MONOTONIC) - start_ns - kernel_ns;
        if (tick % 10 == 9)
            writer_wait(jobs.writer, writer_flush(jobs.writer, true), NS_PER_S);
    }
    writer_close(jobs.writer);
    qsort(times_ns, TICKS, sizeof(*times_ns), compare);
    printf("%lld\n", (long long)(times_ns[TICKS / 2] / NS_PER_US));
    return 0;
}
