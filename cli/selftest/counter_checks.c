/* CPU time, counters and memory. */
#include "cli/selftest/checks.h"
#include "cli/selftest/verdict.h"
#include "cli/selftest/workloads.h"
#include "lib/events/builtin.h"
#include "lib/runs/run.h"
#include "lib/text/answer.h"
#include "lib/util/alloc.h"

/* /proc gives user and system time in steps of 10 ms each. */
#define TIME_STEP_S 0.03
/* So this much of others' work may not show there at all. */
#define UNSEEN_S 0.01
/* The most of any event that other work could add in a second of CPU time. */
#define MOST_INSTRUCTIONS_PER_S 2e10
#define MOST_CYCLES_PER_S 6e9
#define MOST_MISSES_PER_S 1e9
#define MOST_FAULTS_PER_S 2e6
/* The load's process has pages of its own, and without BPF the daemon takes off those that it
 * shares with this one. */
#define PROCESS_BYTES (12 << 20)

const json_t *find_event(const struct tested_node *node, const char *generic)
{
    size_t i;
    json_t *event;
    json_array_foreach (json_object_get(node->events, "events"), i, event) {
        const char *name = text_or(event, "name", "");
        const char *const *spellings = builtin_spellings(name);
        if (streq(spellings ? spellings[0] : name, generic))
            return event;
    }
    return NULL;
}

static bool has_run(json_t *checks, const char *check, const struct load *load)
{
    if (!load->run)
        checks_add(checks, check, VERDICT_CANNOT_CHECK, load->not_run.text, NULL);
    return load->run;
}

/* The name under which the load's run has that event. Otherwise NULL, and a check says why. */
static const char *counted_name(json_t *checks, const char *check, const struct trial *trial,
                                const struct load *load, const char *generic)
{
    const json_t *event = find_event(&trial->node, generic);
    const char *name = json_get_text(event, "name"), *reason = NULL, *remedy = NULL;
    if (!event) {
        reason = "the daemon is not set to count this event";
        remedy = "Add it to `events` in coretally.conf.";
    } else if (json_is_true(json_object_get(trial->node.status, "paused"))) {
        reason = "counting is paused";
        remedy = "An admin ends a pause with 'coretally resume'.";
    } else if (!json_is_true(json_object_get(event, "available"))) {
        reason = text_or(event, "reason", "the event is not available");
        remedy = json_get_text(event, "remedy");
    } else if (!load->run) {
        reason = load->not_run.text;
    } else if (isnan(LOOP_INSTRUCTIONS) && load->kind == LOAD_LOOP) {
        reason = "there is no counted loop for this architecture";
    } else if (isnan(nested_figure(load->run, "counters", name)) &&
               !(nested_figure(load->run, "coverage", name) > 0)) {
        reason = "the event had no turn on the PMU during the load";
        remedy = "Stop other profilers, or name fewer `events` or a shorter `interval`.";
    }
    if (reason)
        checks_add(checks, check, VERDICT_CANNOT_CHECK, reason, remedy);
    return reason ? NULL : name;
}

/* Widens a count's range by the error that the daemon's method is known to have. */
static void allow_for_method(struct comparison *count, const struct load *load, const char *name,
                             double others_per_s)
{
    const char *attribution = json_get_text(load->run, "attribution");
    double coverage = nested_figure(load->run, "coverage", name), error = 0;
    bool partial = coverage < 0.99, apportioned = streq(attribution, "apportioned");
    error += partial ? 0.05 : 0;
    error += apportioned ? 0.05 + fmin(TIME_STEP_S / load->truth->cpu_s, 0.5) : 0;
    count->least *= 1 - error;
    count->most *= 1 + error;
    if (partial)
        comparison_doubt(count, count->least * (1 - coverage), count->most * (1 - coverage) / 2,
                         "the event was counted for only part of the load");
    if (!streq(attribution, "exact"))
        comparison_doubt(count, 0, (load->others_s + UNSEEN_S) * others_per_s,
                         "without BPF, other work on that CPU counts as the job's");
    if (apportioned)
        comparison_doubt(count, count->least / 4, count->most / 4,
                         "without BPF, counts are only apportioned by CPU time");
}

static double work_of(const struct load *load)
{
    return load->truth->work[cpus_next(&load->cpus, -1)];
}

static struct comparison compare_time(const struct load *load)
{
    double cpu_s = load->truth->cpu_s;
    return (struct comparison){"s", json_get_figure(load->run, "cpu_s"),
                               fmax(0.98 * cpu_s - TIME_STEP_S, 0), 1.02 * cpu_s + TIME_STEP_S};
}

/* The count includes the kernel, whose timer interrupts add under 1%. */
static struct comparison compare_instructions(const struct load *load, const char *name,
                                              const json_t *figures, double turns)
{
    double counted = turns * LOOP_INSTRUCTIONS;
    struct comparison count = {NULL, nested_figure(figures, "counters", name), 0.99 * counted,
                               1.03 * counted};
    allow_for_method(&count, load, name, MOST_INSTRUCTIONS_PER_S);
    return count;
}

static void check_loop(json_t *checks, const struct trial *trial)
{
    const struct load *load = &trial->loads[ONE_CPU];
    const char *check = "CPU time", *name;
    if (has_run(checks, check, load)) {
        struct comparison time = compare_time(load);
        checks_compare(checks, check, &time, "the kernel's clock gives %s",
                       show_unit(load->truth->cpu_s, "s").text);
    }
    check = "instructions";
    if ((name = counted_name(checks, check, trial, load, "instructions"))) {
        struct comparison count = compare_instructions(load, name, load->run, work_of(load));
        checks_compare(checks, check, &count, "a loop of %.0f instructions",
                       work_of(load) * LOOP_INSTRUCTIONS);
    }
    check = "cycles";
    if ((name = counted_name(checks, check, trial, load, "cycles"))) {
        double additions = work_of(load) * LOOP_ADDITIONS;
        struct comparison count = {NULL, nested_figure(load->run, "counters", name),
                                   0.97 * additions, MOST_CYCLES_PER_ADDITION * additions};
        allow_for_method(&count, load, name, MOST_CYCLES_PER_S);
        if (!node_is_idle(&trial->node))
            comparison_doubt(&count, 0, count.most, "other work may have shared the core");
        checks_compare(checks, check, &count, "a chain of %s additions, at %s a second",
                       show_count(additions).text, show_count(additions / load->truth->cpu_s).text);
    }
}

/* Finds a kind of hybrid core, a sibling thread or a socket that counts wrongly or not at all. */
static void check_every_cpu(json_t *checks, const struct trial *trial)
{
    const struct load *load = &trial->loads[EVERY_CPU];
    const char *check = "instructions, every CPU";
    const char *name = counted_name(checks, check, trial, load, "instructions");
    if (!name)
        return;
    struct comparison worst = {0};
    int worst_cpu = -1;
    CPUS_FOREACH (cpu, &load->cpus) {
        const json_t *figures = load->per_cpu ? NULL : load->run;
        size_t i;
        json_t *row;
        json_array_foreach (json_object_get(load->per_cpu, "cpus"), i, row)
            if (json_get_figure(row, "cpu") == cpu)
                figures = row;
        struct comparison count = compare_instructions(load, name, figures, load->truth->work[cpu]);
        if (worst_cpu < 0 || comparison_is_worse(&count, &worst)) {
            worst = count;
            worst_cpu = cpu;
        }
    }
    checks_compare(checks, check, &worst, "a loop of %.0f on CPU %d, the worst of %d",
                   load->truth->work[worst_cpu] * LOOP_INSTRUCTIONS, worst_cpu,
                   cpus_count(&load->cpus));
}

static void compare_pair(json_t *checks, const char *check, const struct comparison pair[2])
{
    bool second = comparison_is_worse(&pair[1], &pair[0]);
    checks_compare(checks, check, &pair[second], "the worse of two unequal jobs, the %s",
                   second ? "shorter" : "longer");
}

static void check_sharing(json_t *checks, const struct trial *trial)
{
    const struct load *pair = &trial->loads[SHARING_LONG];
    const char *check = "CPU time, shared CPU", *name;
    struct comparison figures[2];
    if (has_run(checks, check, pair)) {
        for (int i = 0; i < 2; i++)
            figures[i] = compare_time(&pair[i]);
        compare_pair(checks, check, figures);
    }
    check = "instructions, shared CPU";
    if ((name = counted_name(checks, check, trial, pair, "instructions"))) {
        for (int i = 0; i < 2; i++)
            figures[i] = compare_instructions(&pair[i], name, pair[i].run, work_of(&pair[i]));
        compare_pair(checks, check, figures);
    }
}

static void check_misses(json_t *checks, const struct trial *trial, enum load_name which)
{
    const struct load *load = &trial->loads[which];
    bool resident = which == RESIDENT;
    const char *check = resident ? "cache misses, resident" : "cache misses, streaming";
    const char *name = counted_name(checks, check, trial, load, "cache-misses");
    if (!name)
        return;
    /* A quarter of the streaming buffer may be cached. Fetches of the next line and walks of page
     * tables count as misses on some CPUs. */
    double reads = work_of(load);
    struct comparison count = {NULL, nested_figure(load->run, "counters", name),
                               resident ? 0 : 0.5 * reads, (resident ? 0.1 : 5) * reads};
    allow_for_method(&count, load, name, MOST_MISSES_PER_S);
    if (resident && load->node_others_s > load->seconds / 2)
        comparison_doubt(&count, 0, reads, "other work may have taken the cache");
    if (resident && streq(json_get_text(trial->node.events, "cache_misses_level"), "last"))
        comparison_doubt(&count, 0, reads / 4,
                         "the last level may be partitioned, or shared with other machines");
    checks_compare(checks, check, &count, "%s reads all over %s", show_count(reads).text,
                   show_bytes((double)load->bytes).text);
}

static void check_memory(json_t *checks, const struct trial *trial)
{
    const struct load *load = &trial->loads[MEMORY];
    const char *check = "page faults";
    const char *name = counted_name(checks, check, trial, load, "page-faults");
    if (name) {
        double faults = load->truth->page_faults;
        struct comparison count = {NULL, nested_figure(load->run, "counters", name), 0.98 * faults,
                                   1.02 * faults + 100};
        allow_for_method(&count, load, name, MOST_FAULTS_PER_S);
        checks_compare(checks, check, &count, "getrusage() gives %.0f", faults);
    }
    check = "peak memory";
    if (has_run(checks, check, load)) {
        double bytes = (double)load->bytes;
        struct comparison peak = {"bytes", json_get_figure(load->run, "peak_memory_bytes"),
                                  bytes - PROCESS_BYTES, bytes + PROCESS_BYTES};
        bool sampled = strstr(text_or(load->run, "reason", ""), RUN_REASON_LOWER_PEAK);
        if (sampled)
            comparison_doubt(&peak, bytes, 0, "it gives that as a lower bound");
        if (sampled && isnan(peak.measured))
            checks_add(checks, check, VERDICT_CANNOT_CHECK,
                       "memory was only sampled, and no sample fell within the load",
                       "Run the self-test on an idle node.");
        else
            checks_compare(checks, check, &peak, "a buffer of %s", show_bytes(bytes).text);
    }
}

void check_counters(json_t *checks, const struct trial *trial)
{
    check_loop(checks, trial);
    check_every_cpu(checks, trial);
    check_sharing(checks, trial);
    check_misses(checks, trial, STREAMING);
    check_misses(checks, trial, RESIDENT);
    check_memory(checks, trial);
}
