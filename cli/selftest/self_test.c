#include "cli/selftest/self_test.h"

#include "cli/client/client.h"
#include "cli/commands/args.h"
#include "cli/hook/event.h"
#include "cli/output/print.h"
#include "cli/selftest/checks.h"
#include "cli/selftest/result.h"
#include "cli/selftest/verdict.h"
#include "lib/text/answer.h"
#include "lib/util/alloc.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
/* Where hwloc knows no cache. */
#define ASSUMED_L1_BYTES (16 * KIB)
#define ASSUMED_CACHE_BYTES (64 * MIB)
/* All but the load on every CPU. */
#define OTHER_LOADS_S 13

/* Too large for the level below the one that the daemon says it counts, so that an event of that
 * lower level shows. */
static size_t resident_bytes(const struct tested_node *node)
{
    const char *counted = json_get_text(node->events, "cache_misses_level");
    int levels = streq(counted, "last") ? CACHE_LEVELS : streq(counted, "l2") ? 2 : 1;
    size_t below = 0, bytes = ASSUMED_L1_BYTES / 4;
    for (int i = 0; i < levels && node->cache_bytes[i]; below = node->cache_bytes[i++])
        bytes = MIN(node->cache_bytes[i] / 4, below ? 4 * below : SIZE_MAX);
    return bytes;
}

static void size_buffers(struct trial *trial)
{
    const struct tested_node *node = &trial->node;
    struct load *resident = &trial->loads[RESIDENT], *streaming = &trial->loads[STREAMING];
    size_t all_bytes = 0;
    for (int i = 0; i < CACHE_LEVELS; i++)
        all_bytes += node->cache_bytes[i];
    streaming->bytes = 4 * (all_bytes ? all_bytes : ASSUMED_CACHE_BYTES);
    resident->bytes = resident_bytes(node);
    if (streaming->bytes > node->memory_bytes / 4)
        error_format(&streaming->not_run, "a buffer of %s would take over a quarter of the memory",
                     show_bytes((double)streaming->bytes).text);
    if (!json_is_true(json_object_get(find_event(node, "cache-misses"), "available"))) {
        error_format(&resident->not_run, "cache misses were not counted when the test began");
        streaming->not_run = resident->not_run;
    }
}

/* Two seconds give events that take turns one each, and slow meters need a third. */
static void plan_loads(struct trial *trial)
{
    const struct tested_node *node = &trial->node;
    static const struct {
        const char *name;
        enum load_kind kind;
        double seconds;
    } plan[LOAD_COUNT] = {
        [IDLE] = {"idle", LOAD_IDLE, 2},
        [EVERY_CPU] = {"every CPU", LOAD_LOOP, 3},
        [ONE_CPU] = {"one CPU", LOAD_LOOP, 2},
        [SHARING_LONG] = {"shared CPU, longer", LOAD_LOOP, 2},
        [SHARING_SHORT] = {"shared CPU, shorter", LOAD_LOOP, 1},
        [RESIDENT] = {"resident", LOAD_READS, 2},
        [STREAMING] = {"streaming", LOAD_READS, 2},
        [MEMORY] = {"memory", LOAD_MEMORY, 2},
    };
    struct load *loads = trial->loads;
    for (int i = 0; i < LOAD_COUNT; i++) {
        loads[i] = (struct load){plan[i].name, plan[i].kind, plan[i].seconds};
        cpus_add(&loads[i].cpus, node->quietest_cpu);
    }
    loads[EVERY_CPU].cpus = node->usable;
    loads[IDLE].holds_node = loads[EVERY_CPU].holds_node = node->admin && !node->other_jobs;
    /* The detail says more where there are Grace's sensors, or an average too long to wait for. */
    if (loads[EVERY_CPU].holds_node &&
        streq(json_get_text(node_source(node, "hwmon"), "detail"), "node"))
        loads[EVERY_CPU].seconds = SLOW_METER_S;
    loads[MEMORY].bytes = 64 * MIB;
    size_buffers(trial);
    if (node->other_jobs)
        error_format(&loads[EVERY_CPU].not_run,
                     "a load on every CPU would slow the jobs that are running");
    /* The idle job's end also makes the daemon read its meters, so an admin's always runs. */
    if (!node->admin)
        error_format(&loads[IDLE].not_run, "only an admin's job can hold the node");
}

static double metric_of(const char *text, const char *name, enum domain domain)
{
    AUTO_FREE char *start = xasprintf("\ncoretally_%s{domain=\"%s\"} ", name, domain_names[domain]);
    const char *line = strstr(text, start);
    return line ? strtod(line + strlen(start), NULL) : NAN;
}

/* The totals are as of the end of `latest`, or of a tick since. */
static int read_totals(struct trial *trial, const struct load *latest, struct energy_totals *totals,
                       struct error *error)
{
    AUTO_BUF struct buf text = {0};
    int result = client_exchange(trial->node.socket, "GET", "/metrics", NULL, &text, error);
    totals->files =
        (struct bracket){latest->end.before, meter_files_read(&trial->node.meter_files)};
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        totals->metered_j[domain] = metric_of(buf_text(&text), "node_energy_joules_total", domain);
        totals->unattributed_j[domain] =
            metric_of(buf_text(&text), "node_unattributed_energy_joules_total", domain);
    }
    return result;
}

/* Jobs that came, a pause or a meter that failed meanwhile all bear on the verdicts. */
static int look_again(struct tested_node *node, int64_t since_us, struct error *error)
{
    AUTO_JSON json_t *status = NULL, *list = NULL;
    AUTO_JSON json_t *since = json_time(since_us);
    AUTO_FREE char *path = xasprintf("/v1/jobs?fields=app&since=%s", json_string_value(since));
    int r;
    if ((r = client_get(node->socket, "/v1/status", &status, error)) < 0 ||
        (r = client_get(node->socket, path, &list, error)) < 0)
        return r;
    if (!json_equal(json_object_get(status, "started"), json_object_get(node->status, "started")))
        return FAIL(error, ECONNRESET, "the daemon restarted meanwhile; run it again");
    size_t i, came = 0;
    json_t *run;
    json_array_foreach (json_object_get(list, "jobs"), i, run)
        came += !streq(json_get_text(run, "app"), SELF_TEST_APP);
    node->other_jobs =
        (int)fmax(node->other_jobs + (double)came, json_get_figure(status, "jobs_running"));
    json_decref(node->status);
    node->status = TAKE(status);
    return 0;
}

static int run_loads(struct trial *trial, int64_t since_us, struct error *error)
{
    struct tested_node *node = &trial->node;
    const struct load *latest = trial->loads;
    int r = 0;
    for (int i = 0, count; r >= 0 && i < LOAD_COUNT; i += count) {
        count = i == SHARING_LONG ? 2 : 1;
        r = loads_run(node, &trial->loads[i], count, error);
        latest = trial->loads[i].run ? &trial->loads[i] : latest;
        if (r >= 0 && i == IDLE && node->admin)
            r = read_totals(trial, latest, &trial->first, error);
    }
    if (r >= 0 && node->admin && (r = read_totals(trial, latest, &trial->last, error)) >= 0)
        r = client_get(node->socket, "/v1/node", &trial->latest, error);
    return r < 0 ? r : look_again(node, since_us, error);
}

static void trial_release(struct trial *trial)
{
    for (int i = 0; i < LOAD_COUNT; i++)
        load_release(&trial->loads[i]);
    json_decref(trial->latest);
    node_release(&trial->node);
}

int self_test(const char *socket, const char *sysfs, bool json)
{
    __attribute__((cleanup(trial_release))) struct trial trial = {0};
    struct error error;
    int64_t start_us = event_now_us();
    if (node_open(&trial.node, socket, sysfs, &error) < 0)
        return complain("%s", error.text);
    plan_loads(&trial);
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "Running known loads, for about %.0f s.\n",
                OTHER_LOADS_S + trial.loads[EVERY_CPU].seconds);
    loads_catch_signals();
    int result = run_loads(&trial, start_us, &error);
    loads_echo_signal();
    if (result < 0)
        return complain("the self-test did not finish: %s", error.text);

    AUTO_JSON json_t *checks = json_array();
    check_counters(checks, &trial);
    check_energy(checks, &trial);
    AUTO_JSON json_t *answer = result_new(&trial.node, checks);
    if (json)
        print_json(stdout, answer);
    else
        result_print(answer);
    return checks_count(checks, VERDICT_FAIL) ? EXIT_FAILURE : EXIT_SUCCESS;
}
