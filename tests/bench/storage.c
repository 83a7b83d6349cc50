/* Drives the real writer, for storage.py:
 *
 *   bench_storage load DATABASE CPUS EVENT...      stores int64s from standard input at 1 Hz
 *   bench_storage cost DATABASE CPUS JOBS TICKS SECONDS_PER_TICK   prints what a busy node costs */
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/json.h"
#include "store/db.h"
#include "store/samples/series.h"
#include "store/writer.h"

#define START_US (INT64_C(1798880400) * US_PER_S)
#define DAY_NS (86400 * NS_PER_S)

static const char *const usual_columns[] = {
    "cpu_ns",         "package_uj",   "dram_uj",          "node_uj",      "gpu_uj",
    "cycles",         "instructions", "cache-references", "cache-misses", "context-switches",
    "cpu-migrations", "page-faults",  "branches",
};
static const double usual_rates[] = {1e9, 3e6, 4e5, 0, 0, 2.5e9, 4e9, 9e7, 2e7, 50, 0.1, 300, 6e8};
enum { WIDTH = ARRAY_LEN(usual_columns) };

static double now_us(clockid_t clock)
{
    return clock_s(clock) * US_PER_S;
}

static double peak_kib(void)
{
    AUTO_FCLOSE FILE *status = fopen("/proc/self/status", "r");
    for (char line[200]; status && fgets(line, sizeof(line), status);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            return strtod(line + 6, NULL);
    return NAN;
}

static void flush(struct writer *writer)
{
    if (!writer_wait(writer, writer_flush(writer, true), 60 * NS_PER_S))
        abort();
}

static struct run *new_run(int64_t key)
{
    struct run *run = run_new();
    run->key = START_US + key; /* as large as the daemon's */
    run->id = xasprintf("%d", 4710000 + (int)key);
    run->start_us = START_US;
    return run;
}

static void load(struct writer *writer, size_t cpus, const char *const *events, size_t n_events)
{
    AUTO_FREE int64_t *values = xcalloc(cpus * n_events, sizeof(*values));
    AUTO_FREE struct track *tracks = xcalloc(cpus, sizeof(*tracks));
    for (size_t cpu = 0; cpu < cpus; cpu++)
        tracks[cpu] = (struct track){(int)cpu, 1, "4710001", values + cpu * n_events, n_events};
    struct sample sample = {START_US, US_PER_S, events, n_events, 1, tracks, cpus};
    for (int tick = 1; fread(values, cpus * n_events * sizeof(*values), 1, stdin) == 1; tick++) {
        sample.time_us += US_PER_S;
        writer_add_sample(writer, &sample);
        if (tick % 10 == 0)
            flush(writer);
    }
}

static double series_ms(const char *path, int64_t step_us)
{
    AUTO(db_close) sqlite3 *db = NULL;
    AUTO_RUN struct run *run = new_run(1);
    struct series series = {0};
    double start_us = now_us(CLOCK_MONOTONIC);
    int result = db_open_reader(path, &db, NULL);
    if (result >= 0)
        result = series_load(db, run, step_us, &series, NULL);
    series_release(&series);
    return result < 0 ? NAN : (now_us(CLOCK_MONOTONIC) - start_us) / 1e3;
}

/* Each CPU has a job's track, and an unattributed one with a thousandth as much. */
static json_t *cost(struct writer *writer, size_t cpus, size_t jobs, int ticks, int seconds)
{
    AUTO_FREE int64_t *values = xcalloc(2 * cpus * WIDTH, sizeof(*values));
    AUTO_FREE struct track *tracks = xcalloc(2 * cpus, sizeof(*tracks));
    AUTO_RUN_LIST struct run_list runs = {0};
    do
        run_list_add(&runs, new_run((int64_t)runs.count + 1));
    while (runs.count < jobs);
    for (size_t i = 0; i < 2 * cpus; i++) {
        const struct run *run = runs.runs[i / 2 * jobs / cpus];
        tracks[i] = (struct track){(int)i / 2, i % 2 ? 0 : run->key, i % 2 ? NULL : run->id,
                                   values + i * WIDTH, WIDTH};
    }
    struct sample sample = {START_US, seconds * US_PER_S, usual_columns, WIDTH, 1, tracks,
                            2 * cpus};
    double adding_us = 0, before_kib = peak_kib();
    for (int tick = 1; tick <= ticks; tick++) {
        for (size_t i = 0; i < 2 * cpus * WIDTH; i++) {
            double mean = usual_rates[i % WIDTH] * seconds * (i / WIDTH % 2 ? 1e-3 : 1);
            values[i] = mean > 0 ? (int64_t)(mean * (0.95 + drand48() / 10)) : SAMPLE_MISSING;
        }
        sample.time_us += sample.span_us;
        double start_us = now_us(CLOCK_THREAD_CPUTIME_ID);
        writer_add_sample(writer, &sample);
        adding_us += now_us(CLOCK_THREAD_CPUTIME_ID) - start_us;
        if (tick * seconds % 10 == 0)
            flush(writer);
    }
    double writing_us = now_us(CLOCK_PROCESS_CPUTIME_ID) - now_us(CLOCK_THREAD_CPUTIME_ID);
    return json_pack("{sf sf so}", "add_us", adding_us / ticks, "writer_us", writing_us / ticks,
                     "memory_mib", json_figure((peak_kib() - before_kib) / 1024));
}

int main(int argc, char **argv)
{
    bool loading = argc > 4 && streq(argv[1], "load");
    if (!loading && (argc != 7 || !streq(argv[1], "cost")))
        return 2;
    struct writer *writer;
    struct error error;
    if (writer_open(argv[2], &(struct retention){DAY_NS, 14 * DAY_NS, 1 << 30}, NULL, &writer,
                    &error) < 0) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    size_t cpus = strtoul(argv[3], NULL, 10);
    AUTO_JSON json_t *figures = NULL;
    if (loading)
        load(writer, cpus, (const char *const *)argv + 4, (size_t)argc - 4);
    else
        figures = cost(writer, cpus, strtoul(argv[4], NULL, 10), (int)strtol(argv[5], NULL, 10),
                       (int)strtol(argv[6], NULL, 10));
    writer_close(writer);
    if (figures) {
        json_object_set_new(figures, "series_ms", json_figure(series_ms(argv[2], 0)));
        json_dumpf(figures, stdout, JSON_REAL_PRECISION(4));
    }
    return 0;
}
