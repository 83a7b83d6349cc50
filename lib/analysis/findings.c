#include "lib/analysis/findings.h"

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
    {"throttled", rule_throttled, 0.5},
    {"stacked-threads", rule_stacked_threads, 0.5},
    {"noisy-neighbour", rule_noisy_neighbour, 1},
    {"idle-cpus", rule_idle_cpus, 1},
    {"imbalance", rule_imbalance, 1},
    {"migrating-threads", rule_migrating_threads, 0.5},
    {"remote-memory", rule_remote_memory, 0.5},
    {"memory-bound", rule_memory_bound, 0.5},
    {"slower-than-usual", rule_slower_than_usual, 0},
};

json_t *findings_json(const struct run *run, const struct metrics *metrics,
                      const struct bandwidth *matrix)
{
    json_t *list = json_array();
    struct facts facts = gather(run);
    facts.metrics = metrics;
    facts.matrix = matrix;

    struct finding finding = {.evidence = json_object()};
    for (size_t i = 0; i < ARRAY_LEN(rules); i++) {
        if (!(facts.time_s >= rules[i].shortest_s) || !rules[i].applies(&facts, &finding))
            continue;
        json_array_append_new(list,
                              json_pack("{ss ss ss so}", "code", rules[i].code, "message",
                                        buf_text(&finding.message), "advice",
                                        buf_text(&finding.advice), "evidence", finding.evidence));
        buf_release(&finding.message);
        buf_release(&finding.advice);
        finding.evidence = json_object();
    }
    json_decref(finding.evidence);
    return list;
}

struct waste run_waste(const struct run *run)
{
    struct facts facts = gather(run);
    double unused = facts.utilization > 1 ? 0 : 1 - facts.utilization;
    double energy_j = add_measured(run->energy_j[DOMAIN_PACKAGE], run->energy_j[DOMAIN_DRAM]);
    return (struct waste){
        .core_s = unused * facts.given * facts.time_s,
        .energy_j = unused * (isnan(energy_j) ? run->energy_j[DOMAIN_NODE] : energy_j),
    };
}
