#include "lib/analysis/slow_node.h"

#include "lib/runs/figures.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define SHORTEST_S 2
#define ENOUGH_COVERED 0.95
#define PEER_LIMIT (2 * PEERS_EACH_SIDE)

/* Chance is ruled out at this many standard deviations from the peers' median. */
#define DEVIATIONS 4
#define STDDEV_PER_MEDIAN_DEVIATION 1.4826

/* Busy neighbours take away turbo, which is seldom more than this. */
#define TURBO_FACTOR 1.4

static const struct {
    const char *name, *figure;
    double least_factor; /* beyond how healthy parts of one model differ */
} symptoms[SYMPTOM_COUNT] = {
    [SYMPTOM_CLOCK] = {"clock", "frequency_ghz", 1.13},
    [SYMPTOM_TIME] = {"time", "time_s", 1.15},
    [SYMPTOM_PACKAGE_POWER] = {"package_power", "power_w", 1.2},
    [SYMPTOM_NODE_POWER] = {"node_power", "power_w", 1.2},
};

/* Takes the text, and gives its FNV-1a hash without the sign. */
static int64_t hash_of(char *text)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (const char *at = text; *at; at++)
        hash = (hash ^ (unsigned char)*at) * 0x100000001b3;
    free(text);
    return (int64_t)(hash >> 1);
}

static int64_t hardware_of(const struct run *run)
{
    return hash_of(xasprintf("%d %lld %lld %s", run->cpu_family, (long long)run->cpu_count,
                             (long long)MAX(run->gpus, 0), run->cpu_model ? run->cpu_model : ""));
}

/* A count with gaps would look like a slow clock. */
static double whole_count(const struct run *run, enum counter_role role)
{
    for (size_t i = 0; run->attribution != ATTRIBUTION_APPORTIONED && i < run->n_counters; i++) {
        const struct run_counter *counter = &run->counters[i];
        if (counter_role(counter->name) == role && counter->value > 0 &&
            counter->coverage >= ENOUGH_COVERED)
            return counter->value;
    }
    return NAN;
}

/* An import may have the total alone. */
static double node_power(const struct run *run)
{
    return isnan(run->energy_j[DOMAIN_NODE]) && isnan(run->energy_j[DOMAIN_PACKAGE])
               ? ratio(run_energy_total(run), run_metered_total(run))
               : run_power(run, DOMAIN_NODE);
}

bool node_work_of(const struct run *run, struct node_work *work)
{
    double runtime_s = run->runtime_s;
    if (run->state != RUN_FINISHED || run->scope != SCOPE_SYSTEM || run_is_claimed(run) ||
        run->within || !run->host || run_covered_nodes(run) > 1 || !(runtime_s >= SHORTEST_S) ||
        covered_time(run->measured_s, runtime_s) < ENOUGH_COVERED * runtime_s ||
        run->throttled_s > 0.02 * runtime_s || run->foreign_cpu_s > 0.05 * run->cpu_s)
        return false;
    bool shared = run->held_node_s < runtime_s / 2;
    bool metered = !shared && run->energy_method != ENERGY_APPORTIONED;
    *work = (struct node_work){
        .key = run->key,
        .start_us = run->start_us,
        .host = hash_of(xstrdup(run->host)),
        .hardware = hardware_of(run),
        .flags = (run->cpu_model != NULL) * WORK_MODEL_KNOWN | shared * WORK_SHARED |
                 (run_find_step(run, "batch") >= 0) * WORK_RAN_SCRIPT,
        .runtime_s = runtime_s,
        .cpu_s = run->cpu_s,
        .instructions = whole_count(run, ROLE_INSTRUCTIONS),
        .cycles = whole_count(run, ROLE_CPU_CYCLES),
        .package_w = metered ? run_power(run, DOMAIN_PACKAGE) : NAN,
        /* The load on GPUs is not known to be the same. */
        .node_w = metered && run->gpus <= 0 ? node_power(run) : NAN,
    };
    return true;
}

int64_t node_work_kind(const struct run *run)
{
    if (!run->app || run_failed(run) || run_lacks_nodes(run))
        return -1;
    return hash_of(xasprintf("%lld %lld %lld %lld %zu %s %s", (long long)hardware_of(run),
                             (long long)run->uid, (long long)run->ranks, (long long)run->threads,
                             strlen(run->app), run->app, run->tags ? run->tags : ""));
}

static bool within(double a, double b, double share)
{
    return fabs(a - b) <= share * fmax(a, b);
}

/* What the symptom measures, such that more is worse. */
static double cost_of(const struct node_work *work, enum symptom symptom, bool one_job)
{
    switch (symptom) {
    case SYMPTOM_CLOCK:
        /* The governor sets the clock of a CPU that is mostly idle. */
        return work->cpu_s >= work->runtime_s / 2 ? work->cpu_s / work->cycles : NAN;
    case SYMPTOM_TIME:
        /* The nodes of a job wait for each other, and so have the same runtime. */
        return !one_job ? work->runtime_s : work->cpu_s >= SHORTEST_S ? work->cpu_s : NAN;
    case SYMPTOM_PACKAGE_POWER:
        return work->package_w;
    default:
        return work->node_w;
    }
}

/* The peer's cost, or NAN if it had other work or another load, which would explain a difference.
 */
static double peer_cost(const struct node_work *own, const struct node_work *peer,
                        enum symptom symptom, bool one_job)
{
    if (peer->host == own->host || peer->hardware != own->hardware)
        return NAN;
    double cost = cost_of(peer, symptom, one_job), more = own->instructions / peer->instructions;
    bool same_work = within(own->instructions, peer->instructions, 0.05);
    bool same_load = within(own->cpu_s / own->runtime_s, peer->cpu_s / peer->runtime_s, 0.1);
    switch (symptom) {
    case SYMPTOM_CLOCK:
        return same_work || same_load ? cost : NAN;
    case SYMPTOM_TIME:
        /* Within a job, only the instructions tell a slow node from one with more to do. */
        return same_work ? cost * more : isnan(more) && !one_job ? cost : NAN;
    default:
        return same_load && (same_work || isnan(more)) ? cost : NAN;
    }
}

struct peers {
    double costs[PEER_LIMIT];
    int64_t hosts[PEER_LIMIT];
    size_t count;
};

/* How many different nodes have a cost of `least` or more. */
static int count_hosts(const struct peers *peers, double least)
{
    int64_t seen[PEER_LIMIT];
    int count = 0;
    for (size_t i = 0; i < peers->count; i++) {
        int at = 0;
        while (at < count && seen[at] != peers->hosts[i])
            at++;
        if (at == count && peers->costs[i] >= least)
            seen[count++] = peers->hosts[i];
    }
    return count;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The median distance of the costs from `centre`; with 0, their median. */
static double median_distance(const struct peers *peers, double centre)
{
    double sorted[PEER_LIMIT];
    for (size_t i = 0; i < peers->count; i++)
        sorted[i] = fabs(peers->costs[i] - centre);
    qsort(sorted, peers->count, sizeof(*sorted), ascending);
    return (sorted[(peers->count - 1) / 2] + sorted[peers->count / 2]) / 2;
}

static enum node_comparison judge(const struct node_work *own, const struct peers *peers,
                                  enum symptom symptom, bool one_job, struct slow_node *slow)
{
    double cost = cost_of(own, symptom, one_job);
    size_t better = 0;
    bool several = false;
    for (size_t i = 0; i < peers->count; i++) {
        better += cost >= symptoms[symptom].least_factor * peers->costs[i];
        several |= peers->hosts[i] != peers->hosts[0];
    }
    if (!several || isnan(cost))
        return NODE_NOT_COMPARED;
    if (2 * better <= peers->count)
        return NODE_LIKE_PEERS;

    double median = median_distance(peers, 0), excess = cost - median;
    int hosts = count_hosts(peers, 0);
    /* Where the model is not known, a few nodes that are slow alike are taken for an older one. */
    int alike_limit = hosts / (own->flags & WORK_MODEL_KNOWN ? 4 : 16);
    if (excess < DEVIATIONS * STDDEV_PER_MEDIAN_DEVIATION * median_distance(peers, median) ||
        count_hosts(peers, median + excess * 0.6) > alike_limit)
        return NODE_LIKE_PEERS;

    bool clock = symptom == SYMPTOM_CLOCK;
    bool explained = own->flags & WORK_SHARED && (!clock || cost < TURBO_FACTOR * median);
    *slow = (struct slow_node){.symptom = symptom,
                               .value = clock ? 1e-9 / cost : cost,
                               .peer_value = clock ? 1e-9 / median : median,
                               .peers = hosts,
                               .one_job = one_job,
                               .conclusive = one_job && !explained};
    return NODE_SLOW;
}

enum node_comparison node_compare(const struct node_work *works, size_t count, size_t index,
                                  bool one_job, struct slow_node *slow)
{
    const struct node_work *own = &works[index];
    size_t first = index - MIN(index, PEERS_EACH_SIDE),
           end = MIN(index + PEERS_EACH_SIDE + 1, count);
    enum node_comparison result = NODE_NOT_COMPARED;
    for (int symptom = 0; result != NODE_SLOW && symptom < SYMPTOM_COUNT; symptom++) {
        /* The same node may run the script of job after job. */
        if (one_job && symptom != SYMPTOM_CLOCK && own->flags & WORK_RAN_SCRIPT)
            break;
        struct peers peers;
        peers.count = 0;
        for (size_t i = first; i < end; i++) {
            double cost = peer_cost(own, &works[i], symptom, one_job);
            if (cost > 0) {
                peers.costs[peers.count] = cost;
                peers.hosts[peers.count++] = works[i].host;
            }
        }
        enum node_comparison found = judge(own, &peers, symptom, one_job, slow);
        result = MAX(result, found);
    }
    return result;
}

void slow_nodes_add(struct slow_nodes *list, const struct slow_node *slow, const char *host)
{
    if (list->count == ARRAY_LEN(list->items))
        return;
    struct slow_node *added = &list->items[list->count++];
    *added = *slow;
    snprintf(added->host, sizeof(added->host), "%s", host);
    text_repair_utf8(added->host);
}

void slow_nodes_of_job(const struct run_list *nodes, struct slow_nodes *list)
{
    AUTO_FREE struct node_work *works = xcalloc(nodes->count, sizeof(*works));
    size_t count = 0;
    for (size_t i = 0; i < nodes->count; i++)
        if (node_work_of(nodes->runs[i], &works[count]))
            works[count++].key = (int64_t)i;
    struct slow_node slow;
    for (size_t i = 0; i < count; i++)
        if (node_compare(works, count, i, true, &slow) == NODE_SLOW && slow.conclusive)
            slow_nodes_add(list, &slow, nodes->runs[works[i].key]->host);
}

void slow_node_describe(const struct slow_node *slow, struct buf *out)
{
    const char *whose = slow->one_job ? "of the job" : "with like jobs";
    if (slow->symptom == SYMPTOM_CLOCK)
        buf_printf(out, "%s ran at %.2f GHz, where %d other nodes %s ran at %.2f GHz.", slow->host,
                   slow->value, slow->peers, whose, slow->peer_value);
    else if (slow->symptom == SYMPTOM_TIME)
        buf_printf(out, "%s took %.0f%% %s for the same work than %d other nodes %s.", slow->host,
                   100 * (slow->value / slow->peer_value - 1),
                   slow->one_job ? "more CPU time" : "longer", slow->peers, whose);
    else
        buf_printf(out, "%s drew %.0f W%s, where %d other nodes %s drew %.0f W at the same load.",
                   slow->host, slow->value,
                   slow->symptom == SYMPTOM_PACKAGE_POWER ? " in its packages" : "", slow->peers,
                   whose, slow->peer_value);
}

void slow_node_add_json(const struct slow_node *slow, json_t *object)
{
    AUTO_FREE char *peer_figure = xasprintf("peer_%s", symptoms[slow->symptom].figure);
    json_put(object, "host", json_text(slow->host));
    json_put(object, "symptom", json_string(symptoms[slow->symptom].name));
    json_put(object, "peers", json_integer(slow->peers));
    json_put(object, symptoms[slow->symptom].figure, json_figure(slow->value));
    json_put(object, peer_figure, json_figure(slow->peer_value));
}
