/* Runs for tests, written as JSON with ' for ". */
#pragma once

#include "lib/runs/figures.h"
#include "lib/runs/json.h"
#include "lib/util/alloc.h"
#include "tests/unit/check.h"

#define AUTO_METRICS AUTO(metrics_unref)

static inline char *requoted(const char *text)
{
    char *copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

PRINTF(1, 2) static inline struct run *made_run(const char *format, ...)
{
    char text[4096];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof(text), format, values);
    va_end(values);

    AUTO_FREE char *quoted = requoted(text);
    AUTO_JSON json_t *json = json_loads(quoted, 0, NULL);
    struct run *run = NULL;
    struct error error;
    if (run_from_json(json, &run, &error) < 0) {
        print_error("%s: %s\n", text, error.text);
        abort();
    }
    return run;
}

/* The value at a path such as "cpus/0/core", which must exist. */
static inline json_t *at_path(json_t *json, const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    for (char *rest = copy, *step; (step = strsep(&rest, "/"));)
        json = json_is_array(json) ? json_array_get(json, strtoul(step, NULL, 10))
                                   : json_object_get(json, step);
    if (!json)
        fail_msg("there is no %s", path);
    return json;
}

/* NAN for null. */
static inline double figure_at(json_t *json, const char *path)
{
    json_t *value = at_path(json, path);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

#define FULL_RUN                                                                                   \
    "{'id': '4711', 'host': 'n01', 'uid': 1000, 'user': 'ann', 'name': 'relax', 'app': 'lmp',"     \
    " 'tags': {'size': 'big', 'case': 'b'}, 'exit_code': 0, 'cpus': '0-1', 'ranks': 2,"            \
    " 'start': '2027-01-02T09:00:00.120345Z', 'runtime_s': 600.1, 'attribution': 'exact',"         \
    " 'cpu_s': 1100.3333333333333, 'counters': {'cycles': 2e12, 'instructions': 3000000000000.5,"  \
    " 'cache-misses': null}, 'coverage': {'cycles': 0.5}, 'energy_j': {'package': 6001},"          \
    " 'energy_method': 'apportioned', 'peak_memory_bytes': 4096, 'gpus': 1, 'imbalance': 1.25,"    \
    " 'per_cpu': [{'cpu': 0, 'cpu_s': 500, 'energy_j': {'package': 3e3}, 'counters':"              \
    " {'cycles': 9e11}}, {'cpu': 1, 'cpu_s': 600.25, 'counters': {'instructions': 7.5}}],"         \
    " 'steps': [{'name': 'batch', 'app': 'sh', 'start': '2027-01-02T09:00:01.000001Z',"            \
    " 'cpu_s': 2, 'counters': {'cycles': 11}}], 'memory': [{'numa': 0, 'bytes': 4096}],"           \
    " 'thread_times': [{'pid': 7, 'tid': 8, 'name': 'omp', 'cpu': 1, 'cpu_s': 3, 'wait_s': 0.5}]}"

static inline void assert_same_record(const struct run *a, const struct run *b)
{
    AUTO_BUF struct buf one = {0}, other = {0};
    run_add_record(&one, a, NULL, -1);
    run_add_record(&other, b, NULL, -1);
    assert_string_equal(one.data, other.data);
}
