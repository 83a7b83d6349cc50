#include "daemon/api/status.h"

#include "lib/util/clock.h"
#include "store/writer.h"

static void add_source(json_t *sources, const struct source_status *status)
{
    json_array_append_new(sources, json_pack("{s:s, s:b, s:o, s:o, s:o}", "name", status->name,
                                             "available", status->available, "reason",
                                             json_text(status->available ? NULL : status->text),
                                             "remedy", json_text(status->remedy), "detail",
                                             json_text(status->available ? status->text : NULL)));
}

/* One source for each kind of event that was asked for. */
static void add_counters(json_t *sources, const struct sampler *sampler)
{
    static const char *const names[] = {[NATIVE_SOFTWARE] = "perf-software",
                                        [NATIVE_HARDWARE] = "perf-hardware",
                                        [NATIVE_UNCORE] = "perf-uncore"};
    const struct event_plan *plan = sampler->plan;
    for (size_t kind = 0; kind < ARRAY_LEN(names); kind++) {
        struct source_status status = {.name = names[kind]};
        struct refusal refusal = {0};
        size_t asked = 0, counted = 0;
        for (size_t i = 0; i < plan->n_columns; i++) {
            if (!plan->columns[i].n_terms ||
                plan->natives[plan->columns[i].terms->native].kind != kind)
                continue;
            struct refusal own = perf_refusal(sampler->perf, i);
            asked++;
            counted += !own.reason;
            refusal = refusal.reason ? refusal : own;
        }
        if (counted)
            source_on(&status, "%zu of %zu events", counted, asked);
        else if (asked)
            source_off(&status, refusal.remedy, "%s", refusal.reason);
        if (asked)
            add_source(sources, &status);
    }
}

static json_t *list_sources(const struct status_inputs *inputs)
{
    const struct sampler *sampler = inputs->sampler;
    const struct meters *meters = sampler->energy.meters;
    json_t *sources = json_array();
    struct source_status time = {.name = "cpu-time"};
    source_on(&time, sampler->exact ? "from the scheduler, through BPF"
                                    : "from cgroups and /proc/stat, in steps of 10 ms");
    add_counters(sources, sampler);
    add_source(sources, &time);
    add_source(sources, &sampler->exact_status);
    add_source(sources, inputs->cgroups);
    for (size_t i = 0; i < meters->n_statuses; i++)
        add_source(sources, &meters->statuses[i]);
    add_source(sources, devices_status(inputs->devices));
    return sources;
}

static double cpu_seconds(int pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? clock_s(clock) : NAN;
}

static double resident_bytes(int proc_fd, int pid)
{
    char text[128], *rest;
    if (file_read(proc_fd, text, sizeof(text), "%d/statm", pid) < 0)
        return NAN;
    strtod(text, &rest);
    return strtod(rest, NULL) * (double)sysconf(_SC_PAGESIZE);
}

double status_cpu_s(int helper_pid)
{
    return add_measured(cpu_seconds(0), cpu_seconds(helper_pid));
}

static json_t *own_cost(const struct status_inputs *inputs)
{
    int helper = inputs->helper_pid, proc_fd = inputs->sampler->host->proc_fd;
    double cpu_s = status_cpu_s(helper);
    double bytes = add_measured(resident_bytes(proc_fd, getpid()), resident_bytes(proc_fd, helper));
    return json_pack(
        "{s:o, s:o, s:o}", "cpu_s", json_figure(cpu_s), "cpu_us_per_sample",
        json_figure(ratio((cpu_s - inputs->startup_cpu_s) * 1e6, (double)inputs->ticks)),
        "memory_bytes", json_count(bytes));
}

static json_t *losses(const struct status_inputs *inputs, const struct writer_status *store)
{
    const struct exact *exact = inputs->sampler->exact;
    struct exact_losses bpf = exact ? exact_losses(exact) : (struct exact_losses){0};
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I}", "missed_ticks",
                     (json_int_t)inputs->missed_ticks, "dropped_samples",
                     (json_int_t)store->dropped_samples, "dropped_runs",
                     (json_int_t)store->dropped_runs, "owner_disagreements",
                     (json_int_t)bpf.disagreements, "owner_overflows", (json_int_t)bpf.overflows,
                     "thread_overflows", (json_int_t)bpf.thread_overflows);
}

static json_t *storage(const struct writer_status *store)
{
    return json_pack(
        "{s:b, s:o, s:o, s:I, s:I, s:I, s:o, s:o}", "failing", store->failing, "reason",
        json_text(store->failing ? store->reason : NULL), "set_aside",
        json_text(store->set_aside[0] ? store->set_aside : NULL), "database_bytes",
        (json_int_t)store->database_bytes, "sample_bytes", (json_int_t)store->sample_bytes,
        "queued_bytes", (json_int_t)store->queued_bytes, "oldest_full_resolution",
        json_time(store->oldest_full_us), "oldest_minute", json_time(store->oldest_minute_us));
}

json_t *status_to_json(const struct status_inputs *inputs)
{
    const struct sampler *sampler = inputs->sampler;
    struct writer_status store;
    writer_status(inputs->writer, &store);
    return json_pack("{s:s, s:o, s:o, s:f, s:I, s:i, s:i, s:s, s:b, s:o, s:o, s:o, s:o, s:o}",
                     "version", CORETALLY_VERSION, "host", json_text(inputs->host_name), "started",
                     json_time(inputs->started_us), "interval_s",
                     (double)inputs->interval_ns / NS_PER_S, "samples", (json_int_t)inputs->ticks,
                     "cpus", cpus_count(&sampler->topology->online), "jobs_running",
                     inputs->jobs_running, "attribution", sampler->exact ? "exact" : "cpus",
                     "paused", sampler->paused, "paused_until", json_time(inputs->paused_until_us),
                     "sources", list_sources(inputs), "cost", own_cost(inputs), "losses",
                     losses(inputs, &store), "storage", storage(&store));
}

json_t *status_events_to_json(struct sampler *sampler)
{
    json_t *events = json_array();
    for (size_t i = 0; i < sampler->plan->n_columns; i++) {
        struct refusal refusal = perf_refusal(sampler->perf, i);
        json_t *event = event_plan_describe(sampler->plan, i);
        json_object_update_new(
            event, json_pack("{s:b, s:o, s:o, s:o}", "available", !refusal.reason, "reason",
                             json_text(refusal.reason), "remedy", json_text(refusal.remedy),
                             "coverage", json_figure(ledger_coverage(sampler->ledger, i))));
        json_array_append_new(events, event);
    }
    return json_pack("{s:o, s:o, s:b}", "events", events, "metrics",
                     event_plan_describe_metrics(sampler->plan), "rotating",
                     perf_rotates(sampler->perf));
}
