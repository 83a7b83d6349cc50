/* The rows of the BPF program and the perf counters. They have no `read`: a CPU's counters change
 * turns and its BPF bank is flushed in one step, which the sampler takes CPU by CPU. */
#include "collectors/perf/perf.h"
#include "collectors/perf/schedule.h"
#include "collectors/source.h"
#include "lib/util/topology.h"

static void open_bpf(struct source *source)
{
    const struct source_setup *setup = source->setup;
    struct source_status *status = source->outputs->exact_status = &source->status;
    if (!setup->load_bpf) {
        source_off(status, "Set attribution = exact.", "BPF is switched off");
        return;
    }
    struct exact_shape shape = exact_shape_for(setup->host->cpu_limit, setup->plan->n_natives,
                                               schedule_bound(setup->plan));
    struct error error;
    int fds[EXACT_FD_COUNT];
    int result = setup->load_bpf(setup->host->helper, &shape, fds, &error);
    bool denied = result == -EPERM;
    if (result == 0)
        result =
            exact_open(&shape, fds, (struct exact_privilege){setup->call_bpf, setup->host->helper},
                       &source->outputs->exact, &error);
    if (result == 0)
        source_on(status, "exact attribution, on shared CPUs too");
    else if (denied)
        source_off(status, remedy_privilege, "loading the BPF program needs privilege");
    else if (result == -ENOPKG)
        source_off(status, "Build with -Dbpf=true and, for Linux 6.0 or later, with libbpf 1.0.",
                   "%s", error.text);
    else
        source_off(status,
                   "Use Linux 5.10 or later, built with BTF. If this is one, report the libbpf "
                   "lines of the daemon's log.",
                   "%s", error.text);
}

static void close_bpf(struct source *source)
{
    exact_close(source->outputs->exact);
}

const struct source_driver bpf_source = {"bpf", open_bpf, .close = close_bpf};

static int start_counters(const struct source_setup *setup, struct source_outputs *outputs)
{
    outputs->perf = perf_new(setup->host, setup->plan, outputs->exact);
    return perf_start(outputs->perf, &setup->topology->online);
}

static void open_perf(struct source *source)
{
    struct source_outputs *outputs = source->outputs;
    const struct event_plan *plan = source->setup->plan;
    for (size_t i = 0; i < plan->n_columns; i++)
        source_add_column(source, i < plan->n_cpu_columns ? SOURCE_CPU_EVENT : SOURCE_NODE_EVENT,
                          plan->columns[i].name);
    int result = start_counters(source->setup, outputs);
    if (result == 0)
        return;
    source_off(outputs->exact_status, NULL, "the BPF program cannot read these counters: %s",
               strerror(-result));
    perf_free(outputs->perf);
    exact_close(TAKE(outputs->exact));
    start_counters(source->setup, outputs);
}

static void close_perf(struct source *source)
{
    perf_free(source->outputs->perf);
}

/* One status for each kind of event that was asked for. */
static void report_perf(const struct source *source, struct source_statuses *statuses)
{
    static const char *const names[] = {[NATIVE_SOFTWARE] = "perf-software",
                                        [NATIVE_HARDWARE] = "perf-hardware",
                                        [NATIVE_UNCORE] = "perf-uncore"};
    const struct event_plan *plan = source->setup->plan;
    for (size_t kind = 0; kind < ARRAY_LEN(names); kind++) {
        struct source_status status = {.name = names[kind]};
        struct refusal refusal = {0};
        size_t asked = 0, counted = 0;
        for (size_t i = 0; i < plan->n_columns; i++) {
            if (!plan->columns[i].n_terms ||
                plan->natives[plan->columns[i].terms->native].kind != kind)
                continue;
            struct refusal own = perf_refusal(source->outputs->perf, i);
            asked++;
            counted += !own.reason;
            refusal = refusal.reason ? refusal : own;
        }
        if (counted)
            source_on(&status, "%zu of %zu events", counted, asked);
        else if (asked)
            source_off(&status, refusal.remedy, "%s", refusal.reason);
        if (asked)
            source_statuses_add(statuses, &status);
    }
}

const struct source_driver perf_source = {"perf", open_perf, .close = close_perf,
                                          .report = report_perf};
