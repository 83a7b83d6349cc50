#include "lib/analysis/findings.h"

#include <ctype.h>

#include "lib/analysis/rules/rules.h"

static struct facts gather(const struct run *run)
{
    struct metric_inputs inputs = run_inputs(run);
    struct facts facts = {run, .inputs = inputs, .time_s = inputs.runtime_s,
                          .given = inputs.cpu_count};
    facts.active = ratio(run->cpu_s, facts.time_s);
    facts.wanted = ratio(run->cpu_s + fmax(run->wait_s, 0), facts.time_s);
    facts.utilization = facts.active / facts.given;
    facts.foreign = run->foreign_cpu_s / (facts.given * facts.time_s);
    return facts;
}

/* Causes go before their symptoms. */
static const struct {
    const char *code;
    finding_rule *applies;
    double shortest_s; /* below this, start-up or chance could look like the fault */
} rules[] = {
    {"out-of-memory", rule_out_of_memory, 0},
    {"stalled", rule_stalled_in_mpi, 1},
    {"stalled", rule_stalled, 1},
    {"time-limit", rule_time_limit, 0},
    {"idle-nodes", rule_idle_nodes, 1},
    {"throttled", rule_throttled, 0.5},
    {"io-bound", rule_io_bound, 1},
    {"idle-gpus", rule_idle_gpus, 1},
    {"stacked-threads", rule_stacked_threads, 0.5},
    {"noisy-neighbour", rule_noisy_neighbour, 1},
    {"slow-node", rule_slow_node, 0},
    {"mpi-wait", rule_mpi_wait, 0.5},
    {"thread-wait", rule_thread_wait, 0.5},
    {"serial-phase", rule_serial_phase, 1},
    {"idle-cpus", rule_idle_cpus, 1},
    {"imbalance", rule_imbalance, 1},
    {"migrating-threads", rule_migrating_threads, 0.5},
    {"remote-memory", rule_remote_memory, 0.5},
    {"memory-bound", rule_memory_bound, 0.5},
    {"unused-memory", rule_unused_memory, 1},
    {"slower-than-usual", rule_slower_than_usual, 0},
};

static json_t *finding_to_json(const char *code, struct finding *finding)
{
    const char *message = buf_text(&finding->message);
    if (!finding->summary.length) {
        const char *end = strstr(message, ". ");
        buf_add(&finding->summary, message, end ? (size_t)(end - message) : strlen(message) - 1);
        if (islower((unsigned char)message[1]))
            finding->summary.data[0] = (char)tolower((unsigned char)message[0]);
    }
    return json_pack("{ss ss ss ss so}", "code", code, "summary", finding->summary.data, "message",
                     message, "advice", buf_text(&finding->advice), "evidence", finding->evidence);
}

json_t *findings_json(const struct run *run, const struct metrics *metrics,
                      const struct bandwidth *matrix)
{
    json_t *list = json_array();
    struct facts facts = gather(run);
    facts.metrics = metrics;
    facts.matrix = matrix;
    facts.found = list;

    struct finding finding = {.evidence = json_object()};
    for (size_t i = 0; i < ARRAY_LEN(rules); i++) {
        if (fmax(facts.time_s, 0) < rules[i].shortest_s || !rules[i].applies(&facts, &finding))
            continue;
        json_array_append_new(list, finding_to_json(rules[i].code, &finding));
        buf_release(&finding.summary);
        buf_release(&finding.message);
        buf_release(&finding.advice);
        finding.evidence = json_object();
    }
    json_decref(finding.evidence);
    return list;
}

const json_t *findings_find(const json_t *findings, const char *code)
{
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (streq(json_get_text(json_array_get(findings, i), "code"), code))
            return json_array_get(findings, i);
    return NULL;
}

double findings_suggestion(const json_t *findings, const char *name)
{
    double value = NAN;
    for (size_t i = 0; isnan(value) && i < json_array_size(findings); i++)
        value = nested_figure(json_array_get(findings, i), "evidence", name);
    return value;
}

double run_cpu_share(const struct run *run)
{
    struct facts facts = gather(run);
    double share = facts.utilization;
    /* One busy hardware thread fills a core, but two on one core do not make up for an idle one. */
    if (run->threads_per_core > 1)
        share =
            MAX(MIN(share * run->threads_per_core, 1 - known(run->idle_cpus) / facts.given), share);
    return share > 1 ? 1 : share;
}

struct waste run_waste(const struct run *run)
{
    struct facts facts = gather(run);
    double unused = 1 - run_cpu_share(run);
    double idle = run->gpus > 0 ? 1 - MIN(1, run->gpu_utilization) : NAN;
    double energy_j = add_measured(run->energy_j[DOMAIN_PACKAGE], run->energy_j[DOMAIN_DRAM]);
    return (struct waste){
        .core_s = unused * facts.given * facts.time_s,
        .energy_j = unused * (isnan(energy_j) ? run->energy_j[DOMAIN_NODE] : energy_j),
        .gpu_s = idle * known(run->gpus) * run->runtime_s,
        .gpu_j = idle * run->energy_j[DOMAIN_GPU],
    };
}
