#include "daemon/api/status.h"

#include "lib/events/meaning.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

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

static void add_cost(struct status_view *view, const struct status_inputs *inputs)
{
    int helper = inputs->helper_pid, proc_fd = inputs->sampler->host->proc_fd;
    view->cpu_s = status_cpu_s(helper);
    view->cpu_us_per_sample =
        ratio((view->cpu_s - inputs->startup_cpu_s) * 1e6, (double)inputs->ticks);
    view->memory_bytes =
        add_measured(resident_bytes(proc_fd, getpid()), resident_bytes(proc_fd, helper));
}

static void add_losses(struct status_view *view, const struct status_inputs *inputs)
{
    const struct exact *exact = inputs->sampler->exact;
    struct exact_losses bpf = exact ? exact_losses(exact) : (struct exact_losses){0};
    const struct status_loss losses[] = {
        {"missed_ticks", inputs->missed_ticks},
        {"dropped_samples", view->storage.dropped_samples},
        {"dropped_runs", view->storage.dropped_runs},
        {"short_minutes", view->storage.short_minutes},
        {"owner_disagreements", bpf.disagreements},
        {"owner_overflows", bpf.overflows},
        {"thread_overflows", bpf.thread_overflows},
        {"dropped_profile_samples", bpf.lost_leaves},
    };
    view->n_losses = ARRAY_LEN(losses);
    view->losses = xmemdup(losses, ARRAY_LEN(losses), sizeof(*losses));
}

struct status_view *status_view_new(const struct status_inputs *inputs)
{
    const struct sampler *sampler = inputs->sampler;
    struct status_view *view = xcalloc(1, sizeof(*view));
    *view = (struct status_view){.host_name = xstrdup(inputs->host_name),
                                 .started_us = inputs->started_us,
                                 .interval_s = (double)inputs->interval_ns / NS_PER_S,
                                 .samples = inputs->ticks,
                                 .samples_by_cpus = inputs->cpu_ticks,
                                 .cpus = cpus_count(&sampler->topology->online),
                                 .jobs_running = inputs->jobs_running,
                                 .exact = sampler->exact,
                                 .paused = sampler->paused,
                                 .paused_until_us = inputs->paused_until_us};
    sources_report(sampler->sources, &view->sources);
    source_statuses_add(&view->sources, inputs->cgroups);
    source_statuses_add(&view->sources, inputs->profiles);
    if (inputs->profiler_watch)
        source_statuses_add(&view->sources, inputs->profiler_watch);
    view->freed_cpus = sampler->aside;
    view->shared_cpus = inputs->aside->shared;
    view->freed_since_us = inputs->aside->since_us;
    writer_status(inputs->writer, &view->storage);
    add_cost(view, inputs);
    add_losses(view, inputs);
    return view;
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
    const struct event_plan *plan = sampler->plan;
    int misses = sampler->ledger->layout.misses;
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:b}", "cpu_family",
                     json_text(cpu_family_names[plan->family]), "cache_misses_level",
                     json_text(meaning_cache_misses_level(plan->family)), "last_level_event",
                     json_text(misses < 0 ? NULL : plan->columns[misses].name), "events", events,
                     "metrics", event_plan_describe_metrics(sampler->plan), "rotating",
                     perf_rotates(sampler->perf));
}
