#include "lib/runs/merge.h"

#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

#define REASON_LIMIT 1000

static int64_t last_moment_us(const struct run *run)
{
    if (run->state == RUN_RUNNING)
        return INT64_MAX;
    return MAX(run->end_us,
               run->start_us + (run->runtime_s > 0 ? llround(run->runtime_s * US_PER_S) : 0));
}

bool run_same_job(const struct run *a, const struct run *b)
{
    return streq(a->id, b->id) && a->scope == SCOPE_SYSTEM && b->scope == SCOPE_SYSTEM &&
           (a->uid == b->uid || a->uid < 0 || b->uid < 0) && a->start_us <= last_moment_us(b) &&
           b->start_us <= last_moment_us(a);
}

bool run_same_node(const struct run *a, const struct run *b)
{
    return streq(a->host, b->host) &&
           (!a->daemon_id || !b->daemon_id || streq(a->daemon_id, b->daemon_id));
}

static int64_t add_known(int64_t a, int64_t b)
{
    return a < 0 || b < 0 ? -1 : a + b;
}

static double weighted(double a, int64_t a_weight, double b, int64_t b_weight)
{
    return ratio(a * (double)a_weight + b * (double)b_weight, (double)(a_weight + b_weight));
}

/* The nodes' runs are of different lengths, and may have gaps. This is the time that the sum of
 * their amounts covers, such that its rate is the job's mean rate. */
static double joint_time(const struct run *a, double a_amount, double a_covered_s,
                         const struct run *b, double b_amount, double b_covered_s)
{
    double whole = a_amount * ratio(a->runtime_s, covered_time(a_covered_s, a->runtime_s)) +
                   b_amount * ratio(b->runtime_s, covered_time(b_covered_s, b->runtime_s));
    return fmax(a->runtime_s, b->runtime_s) * ratio(a_amount + b_amount, whole);
}

static char *first_known(const char *a, const char *b)
{
    return xstrdup(a ? a : b);
}

/* Of attributions or energy methods: none if either is none, and otherwise the later. */
static int worse_method(int a, int b)
{
    return a && b ? MAX(a, b) : 0;
}

static double busiest_node_s(const struct run *run)
{
    double mean_s = run->cpu_s / (double)run_covered_nodes(run);
    return isnan(run->node_imbalance) ? mean_s : mean_s * run->node_imbalance;
}

static void merge_description(struct run *run, const struct run *a, const struct run *b)
{
    run->id = xstrdup(a->id);
    run->scope = a->scope;
    run->number = a->number;
    run->uid = MAX(a->uid, b->uid);
    run->user = first_known(a->user, b->user);
    run->name = first_known(a->name, b->name);
    run->tags = first_known(a->tags, b->tags);
    run->within = first_known(a->within, b->within);
    /* A node that only launched the others would name the job after its shell. */
    run->app = busiest_node_s(b) > busiest_node_s(a) ? first_known(b->app, a->app)
                                                     : first_known(a->app, b->app);
    run->cpus = streq(a->cpus, b->cpus) ? xstrdup(a->cpus) : NULL;
    run->ranks = MAX(a->ranks, b->ranks);
    run->threads = MAX(a->threads, b->threads);
    run->merged_nodes = run_covered_nodes(a) + run_covered_nodes(b);
    run->nodes = MAX(run->merged_nodes, MAX(a->nodes, b->nodes));

    bool running = a->state == RUN_RUNNING || b->state == RUN_RUNNING;
    run->state = running ? RUN_RUNNING : MAX(a->state, b->state);
    bool a_failed = a->exit_code != 0 && a->exit_code != -1;
    run->exit_code = a_failed || b->exit_code == -1 ? a->exit_code : b->exit_code;
    run->start_us = MIN(a->start_us, b->start_us);
    run->end_us = running ? 0 : MAX(a->end_us, b->end_us);
    run->runtime_s = fmax(a->runtime_s, b->runtime_s);
    run->attribution = worse_method(a->attribution, b->attribution);
    run->energy_method = worse_method(a->energy_method, b->energy_method);
}

static void merge_figures(struct run *run, const struct run *a, const struct run *b)
{
    int64_t a_nodes = run_covered_nodes(a), b_nodes = run_covered_nodes(b);
    run->cpu_count = add_known(a->cpu_count, b->cpu_count);
    run->cpu_s = a->cpu_s + b->cpu_s;
    run->measured_s = joint_time(a, a->cpu_s, a->measured_s, b, b->cpu_s, b->measured_s);
    run->node_imbalance =
        ratio(fmax(busiest_node_s(a), busiest_node_s(b)), run->cpu_s / (double)run->merged_nodes);
    run->peak_memory_bytes = a->peak_memory_bytes + b->peak_memory_bytes;
    for (int i = 0; i < DOMAIN_COUNT; i++) {
        run->energy_j[i] = a->energy_j[i] + b->energy_j[i];
        run->metered_s[i] =
            joint_time(a, a->energy_j[i], a->metered_s[i], b, b->energy_j[i], b->metered_s[i]);
    }
    run->idle_power_w = a->idle_power_w + b->idle_power_w;

    run->gpus = add_known(a->gpus, b->gpus);
    if (run->gpus > 0)
        run->gpu_utilization = weighted(a->gpus ? a->gpu_utilization : 0, a->gpus,
                                        b->gpus ? b->gpu_utilization : 0, b->gpus);
    run->gpu_peak_memory_bytes = a->gpu_peak_memory_bytes + b->gpu_peak_memory_bytes;

    /* Time held back is compared with the runtime, so it is a mean like the shares below. */
    run->throttled_s = weighted(a->throttled_s, a_nodes, b->throttled_s, b_nodes);
    run->foreign_cpu_s = a->foreign_cpu_s + b->foreign_cpu_s;
    run->wait_s = a->wait_s + b->wait_s;
    run->busy_threads = add_known(a->busy_threads, b->busy_threads);
    run->idle_cpus = add_known(a->idle_cpus, b->idle_cpus);
    run->imbalance = weighted(a->imbalance, a_nodes, b->imbalance, b_nodes);
    run->affinity_stability =
        weighted(a->affinity_stability, a_nodes, b->affinity_stability, b_nodes);
    run->stacked_share = weighted(a->stacked_share, a_nodes, b->stacked_share, b_nodes);
    run->remote_memory_share =
        weighted(a->remote_memory_share, a_nodes, b->remote_memory_share, b_nodes);
}

static struct run_counter counter_of(const struct run *run, const char *name)
{
    int at = run_find_counter(run, name);
    return at < 0 ? (struct run_counter){NULL, NAN, 0} : run->counters[at];
}

static void merge_counters(struct run *run, const struct run *a, const struct run *b)
{
    for (size_t i = 0; i < a->n_counters + b->n_counters; i++) {
        const char *name =
            i < a->n_counters ? a->counters[i].name : b->counters[i - a->n_counters].name;
        if (run_find_counter(run, name) >= 0)
            continue;
        struct run_counter in_a = counter_of(a, name), in_b = counter_of(b, name);
        *APPEND(run->counters, run->n_counters) = (struct run_counter){
            xstrdup(name), in_a.value + in_b.value,
            weighted(in_a.coverage, run_covered_nodes(a), in_b.coverage, run_covered_nodes(b))};
    }
}

/* A step need not run on every node, so its figures are sums over the nodes that had it. */
static void add_steps(struct run *run, const struct run *node, json_t *places)
{
    for (size_t i = 0; i < node->n_steps; i++) {
        const struct run_step *step = &node->steps[i];
        const char *name = step->name ? step->name : "";
        const json_t *place = json_object_get(places, name);
        if (!place) {
            json_put(places, name, json_integer((json_int_t)run->n_steps));
            *APPEND(run->steps, run->n_steps) = (struct run_step){
                xstrdup(step->name), NULL, step->start_us,
                step->end_us,        0,    xcalloc(run->n_counters, sizeof(double))};
        }
        struct run_step *sum =
            &run->steps[place ? (size_t)json_integer_value(place) : run->n_steps - 1];
        if (!sum->app)
            sum->app = xstrdup(step->app);
        sum->start_us = MIN(sum->start_us, step->start_us);
        sum->end_us = sum->end_us && step->end_us ? MAX(sum->end_us, step->end_us) : 0;
        sum->cpu_s += step->cpu_s;
        for (size_t k = 0; k < run->n_counters; k++) {
            int at = run_find_counter(node, run->counters[k].name);
            sum->values[k] += at < 0 ? NAN : step->values[at];
        }
    }
}

static void note(struct buf *reason, const char *text, const char *suffix)
{
    if (text && reason->length + strlen(text) < REASON_LIMIT && !strstr(buf_text(reason), text))
        buf_printf(reason, "%s%s%s", reason->length ? "; " : "", text, suffix);
}

/* Says what `node` lacks that `other` has, and so takes away from the sum. */
static void note_missing(struct buf *reason, const struct run *node, const struct run *other)
{
    AUTO_BUF struct buf names = {0};
    if (isnan(node->cpu_s) && !isnan(other->cpu_s))
        buf_puts(&names, ", CPU time");
    for (size_t i = 0; i < other->n_counters && names.length < REASON_LIMIT / 4; i++)
        if (!isnan(other->counters[i].value) &&
            isnan(counter_of(node, other->counters[i].name).value))
            buf_printf(&names, ", %s", other->counters[i].name);
    for (int i = 0; i < DOMAIN_COUNT; i++)
        if (isnan(node->energy_j[i]) && !isnan(other->energy_j[i]))
            buf_printf(&names, ", %s energy", domain_names[i]);
    if (!names.length)
        return;
    /* A merged run has said already which of its nodes was at fault. */
    AUTO_FREE char *text = xasprintf("%s not measured on ", names.data + 2);
    note(reason, text, node->host ? node->host : "some nodes");
}

struct run *run_merge(const struct run *a, const struct run *b)
{
    struct run *run = run_new();
    merge_description(run, a, b);
    merge_figures(run, a, b);
    merge_counters(run, a, b);

    AUTO_JSON json_t *places = json_object();
    run->parts = RUN_STEPS;
    add_steps(run, a, places);
    add_steps(run, b, places);

    struct buf reason = {0};
    note(&reason, a->reason, "");
    note_missing(&reason, a, b);
    note_missing(&reason, b, a);
    note(&reason, b->reason, "");
    run->reason = reason.data;
    return run;
}

struct run *run_merge_all(const struct run_list *nodes)
{
    struct run *whole = run_copy(nodes->runs[0], RUN_STEPS);
    for (size_t i = 1; i < nodes->count; i++) {
        AUTO_RUN struct run *so_far = whole;
        whole = run_merge(so_far, nodes->runs[i]);
    }
    return whole;
}

static int compare_hosts(const void *left, const void *right)
{
    const struct run *a = *(struct run *const *)left, *b = *(struct run *const *)right;
    return strverscmp(a->host ? a->host : "", b->host ? b->host : "");
}

json_t *run_nodes_to_json(struct run_list *nodes, const struct metrics *metrics)
{
    if (nodes->count)
        qsort(nodes->runs, nodes->count, sizeof(*nodes->runs), compare_hosts);
    json_t *array = json_array();
    for (size_t i = 0; i < nodes->count; i++) {
        const struct run *run = nodes->runs[i];
        json_t *node = json_object();
        json_put(node, "host", json_text(run->host));
        json_put(node, "daemon_id", json_text(run->daemon_id));
        json_put(node, "state", json_text(run_state_names[run->state]));
        json_put(node, "exit_code", json_known(run->exit_code));
        json_put(node, "start", json_time(run->start_us));
        json_put(node, "end", json_time(run->end_us));
        json_put(node, "runtime_s", json_figure(run->runtime_s));
        json_put(node, "cpus", json_text(run->cpus));
        json_put(node, "cpu_s", json_figure(run->cpu_s));
        figures_add_run(node, run, metrics);
        json_array_append_new(array, node);
    }
    return array;
}
