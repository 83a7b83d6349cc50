#include "lib/runs/merge.h"

#include "lib/profile/run_profile.h"
#include "lib/runs/figures.h"
#include "lib/runs/node_totals.h"
#include "lib/runs/run_attachments.h"
#include "lib/util/alloc.h"

#define REASON_LIMIT 1000

/* A node that kept less than this share of one CPU busy only launched the others. */
#define LAUNCHER_SHARE 0.02

/* A running run is taken to go on for this long after its report, and no longer: its node may have
 * died, and the job may have been requeued on others. */
#define UNREPORTED_S 75

static int64_t last_moment_us(const struct run *run)
{
    if (run->state == RUN_RUNNING)
        return isnan(run->runtime_s)
                   ? INT64_MAX
                   : run->start_us + llround((run->runtime_s + UNREPORTED_S) * US_PER_S);
    return MAX(run->end_us,
               run->start_us + (run->runtime_s > 0 ? llround(run->runtime_s * US_PER_S) : 0));
}

static bool run_may_share_cluster(const struct run *a, const struct run *b)
{
    return !a->cluster || !b->cluster || streq(a->cluster, b->cluster);
}

bool run_same_job(const struct run *a, const struct run *b)
{
    return streq(a->id, b->id) && a->scope == SCOPE_SYSTEM && b->scope == SCOPE_SYSTEM &&
           run_may_share_cluster(a, b) && (a->uid == b->uid || a->uid < 0 || b->uid < 0) &&
           a->start_us <= last_moment_us(b) && b->start_us <= last_moment_us(a);
}

bool run_same_node(const struct run *a, const struct run *b)
{
    return streq(a->host, b->host) &&
           (!a->daemon_id || !b->daemon_id || streq(a->daemon_id, b->daemon_id));
}

static double weighted(double a, int64_t a_weight, double b, int64_t b_weight)
{
    return ratio(a * (double)a_weight + b * (double)b_weight, (double)(a_weight + b_weight));
}

static double over_whole_run(const struct run *run, double amount, double covered_s)
{
    return amount == 0 ? 0
                       : amount * ratio(run->runtime_s, covered_time(covered_s, run->runtime_s));
}

/* The nodes' runs are of different lengths, and may have gaps. This is the time that the sum of
 * their amounts covers, such that its rate is the job's mean rate. */
static double joint_time(const struct run *a, double a_amount, double a_covered_s,
                         const struct run *b, double b_amount, double b_covered_s)
{
    double whole =
        over_whole_run(a, a_amount, a_covered_s) + over_whole_run(b, b_amount, b_covered_s);
    return fmax(a->runtime_s, b->runtime_s) * ratio(a_amount + b_amount, whole);
}

/* Its CPU time, without that spent spinning if that is known of both and leaves any work. */
static double work_s(const struct run *run, const struct run *other)
{
    double spinning_s = run->mpi_s + run->threading_s;
    bool any_work = spinning_s + other->mpi_s + other->threading_s < run->cpu_s + other->cpu_s;
    return any_work ? fmax(run->cpu_s - spinning_s, 0) : run->cpu_s;
}

static double busiest_node_s(const struct run *run, const struct run *other)
{
    double mean_s = work_s(run, other) / (double)run_covered_nodes(run);
    return isnan(run->node_imbalance) ? mean_s : mean_s * run->node_imbalance;
}

static void note(struct buf *reason, const char *text, const char *suffix)
{
    if (text && reason->length + strlen(text) < REASON_LIMIT && !strstr(buf_text(reason), text))
        buf_printf(reason, "%s%s%s", reason->length ? "; " : "", text, suffix);
}

/* Whether its ranks are no more than a count of its own processes, for want of a launcher's word.
 */
static bool ranks_are_counted(const struct run *run)
{
    return run->processes >= 0 && (run->ranks < 0 || run->ranks == MAX(run->processes, 1));
}

static double merge_ranks(const struct run *a, const struct run *b)
{
    int64_t ranks = MAX(ranks_are_counted(a) ? -1 : a->ranks, ranks_are_counted(b) ? -1 : b->ranks);
    if (ranks < 0)
        ranks = MAX(MAX(a->ranks, b->ranks), MAX(a->processes, 0) + MAX(b->processes, 0));
    return ranks > 0 ? (double)ranks : NAN;
}

static int merge_outcome(const struct run *a, const struct run *b)
{
    /* A cause is worse than the failures that it brings about on other nodes. */
    static const int worst_first[] = {OUTCOME_OUT_OF_MEMORY, OUTCOME_TIMEOUT, OUTCOME_REQUEUED,
                                      OUTCOME_CANCELLED,     OUTCOME_KILLED,  OUTCOME_FAILED};
    for (size_t i = 0; i < ARRAY_LEN(worst_first); i++)
        if (a->outcome == worst_first[i] || b->outcome == worst_first[i])
            return worst_first[i];
    /* A scheduler gives the exit code to one node alone, so that one speaks for the rest. */
    bool finished = a->state == RUN_FINISHED && b->state == RUN_FINISHED;
    return finished ? MAX(a->outcome, b->outcome) : OUTCOME_UNKNOWN;
}

/* The amount whose time the field is; in an array by domain, that of the same domain. */
static double covered_amount(const struct run *run, const struct run_field *field)
{
    const struct run_field *amount = run_fields;
    while (!streq(amount->name, field->of) || !streq(amount->domain, field->domain))
        amount++;
    return field_get(run, amount);
}

/* A value of no weight may be unknown. */
static double mean_by(double a, int64_t a_weight, double b, int64_t b_weight)
{
    return weighted(a_weight ? a : 0, a_weight, b_weight ? b : 0, b_weight);
}

static double thread_mean(const struct run *a, double x, const struct run *b, double y)
{
    if (a->busy_threads > 0 && b->busy_threads > 0)
        return weighted(x, a->busy_threads, y, b->busy_threads);
    if (!a->busy_threads != !b->busy_threads)
        return a->busy_threads ? x : y;
    return weighted(x, run_covered_nodes(a), y, run_covered_nodes(b));
}

static bool ran_nothing(const struct run *run)
{
    if (isnan(run->cpu_s))
        return run->reason && strstr(run->reason, RUN_REASON_NO_TASK);
    return run->cpu_s == 0 && !run->limits;
}

static bool only_launched(const struct run *run)
{
    return ran_nothing(run) || run->cpu_s < LAUNCHER_SHARE * run->measured_s ||
           (isnan(run->measured_s) && run->cpu_s < LAUNCHER_SHARE * run->runtime_s);
}

static double count_idle_nodes(const struct run *run)
{
    if (run->merged_nodes > 1)
        return run->idle_nodes >= 0 ? (double)run->idle_nodes : NAN;
    /* A node may feed its GPUs, or copy files, with hardly any CPU time. */
    double least_s = LAUNCHER_SHARE * run->runtime_s;
    return only_launched(run) && !(run->gpu_utilization >= LAUNCHER_SHARE) &&
           !(run->io_wait_s >= 10 * least_s);
}

static double common_stall(const struct run *a, const struct run *b)
{
    if (ran_nothing(a) != ran_nothing(b))
        return ran_nothing(a) ? b->stalled_s : a->stalled_s;
    if (isnan(a->stalled_s + b->stalled_s))
        return NAN;
    double b_start_s = (double)(b->stall_start_us - a->stall_start_us) / US_PER_S;
    return MAX(MIN(a->stalled_s, b_start_s + b->stalled_s) - MAX(b_start_s, 0), 0);
}

static double highest_node_peak(const struct run *a, const struct run *b)
{
    double x = run_node_peak_memory(a), y = run_node_peak_memory(b);
    return isnan(x + y) ? NAN : MAX(x, y);
}

static double merge_number(const struct run_field *field, const struct run *a, const struct run *b)
{
    double x = field_get(a, field), y = field_get(b, field);
    int64_t nodes = run_covered_nodes(a) + run_covered_nodes(b);
    bool running = a->state == RUN_RUNNING || b->state == RUN_RUNNING;
    switch (field->merge) {
    case MERGE_MIN:
        return fmin(x, y);
    case MERGE_MAX:
        return fmax(x, y);
    case MERGE_SUM:
        return x + y;
    case MERGE_MEAN:
        return weighted(x, run_covered_nodes(a), y, run_covered_nodes(b));
    case MERGE_THREAD_MEAN:
        return thread_mean(a, x, b, y);
    case MERGE_GPU_MEAN:
        return a->gpus < 0 || b->gpus < 0 ? NAN : mean_by(x, a->gpus, y, b->gpus);
    case MERGE_COVERED:
        return joint_time(a, covered_amount(a, field), x, b, covered_amount(b, field), y);
    case MERGE_METHOD:
        return isnan(x + y) ? NAN : fmax(x, y);
    case MERGE_STATE:
        return running ? RUN_RUNNING : fmax(x, y);
    case MERGE_OUTCOME:
        return merge_outcome(a, b);
    case MERGE_FAMILY:
        return fmin(x, y) < fmax(x, y) ? FAMILY_MIXED : fmax(x, y);
    case MERGE_FAILURE:
        return fabs(x) > 0 || isnan(y) ? x : y;
    case MERGE_END:
        return running ? NAN : fmax(x, y);
    case MERGE_RANKS:
        return merge_ranks(a, b);
    case MERGE_NODES:
        return fmax((double)nodes, fmax(x, y));
    case MERGE_NODE_COUNT:
        return (double)nodes;
    case MERGE_IMBALANCE:
        return ratio(fmax(busiest_node_s(a, b), busiest_node_s(b, a)),
                     (work_s(a, b) + work_s(b, a)) / (double)nodes);
    case MERGE_IDLE_NODES:
        return count_idle_nodes(a) + count_idle_nodes(b);
    case MERGE_NODE_PEAK:
        return highest_node_peak(a, b);
    case MERGE_STALL:
        return common_stall(a, b);
    default:
        return NAN;
    }
}

static char *merge_text(const struct run_field *field, const char *a, const char *b)
{
    struct buf clauses = {0};
    if (field->merge == MERGE_CLAUSES) {
        note(&clauses, a, "");
        note(&clauses, b, "");
    }
    return field->merge == MERGE_SAME && streq(a, b) ? xstrdup(a) : clauses.data;
}

static void merge_field(struct run *run, const struct run_field *field, const struct run *a,
                        const struct run *b, bool b_ran_script)
{
    if (field->merge == MERGE_FIRST || field->merge == MERGE_BUSIEST) {
        /* A node that only launched the others would name the job after its shell. */
        bool b_first = field->merge == MERGE_BUSIEST ? busiest_node_s(b, a) > busiest_node_s(a, b)
                                                     : b_ran_script;
        const struct run *first = b_first ? b : a, *second = b_first ? a : b;
        field_copy(run, field_is_known(first, field) ? first : second, field);
    } else if (field->merge == MERGE_AWAITED) {
        RUN_FIELD(run, field, char *) = run_merge_least_ranks(a, b);
    } else if (field->type == FIELD_TEXT) {
        RUN_FIELD(run, field, char *) =
            merge_text(field, RUN_FIELD(a, field, char *), RUN_FIELD(b, field, char *));
    } else {
        field_set(run, field, merge_number(field, a, b));
    }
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

/* A busy node that does not say how many GPUs it used may have failed to see them. */
static void note_without_gpus(struct buf *reason, const struct run *node, const struct run *other)
{
    if (node->gpus < 0 && other->gpus > 0 && !only_launched(node))
        note(reason, "the GPU figures have nothing from ", node->host ? node->host : "some nodes");
}

static void fill_counters(struct run *node, const struct run *other)
{
    for (size_t i = 0; i < other->n_counters; i++) {
        const struct run_counter *like = &other->counters[i];
        int at = run_find_counter(node, like->name);
        if (at < 0) {
            *APPEND(node->counters, node->n_counters) =
                (struct run_counter){xstrdup(like->name), 0, like->coverage};
        } else if (isnan(node->counters[at].value)) {
            node->counters[at].value = 0;
            node->counters[at].coverage = like->coverage;
        }
    }
}

/* A copy without parts, which has 0 for what the node lacks because there was none of it. Only the
 * other node can show that there was something to measure. */
static struct run *with_zeros(const struct run *given, const struct run *other)
{
    struct run *node = run_copy(given, 0);
    bool nothing = ran_nothing(given) && !ran_nothing(other);
    if (nothing || (only_launched(given) && !only_launched(other))) {
        if (ranks_are_counted(node) || node->ranks < 0) {
            node->ranks = -1;
            node->processes = 0;
        }
        node->busy_threads = MAX(node->busy_threads, 0);
        if (node->idle_cpus < 0)
            node->idle_cpus = node->cpu_count;
    }
    bool no_gpu = given->gpus <= 0 && other->gpus > 0;
    for (const struct run_field *field = run_fields; field->name; field++) {
        if (field_is_known(given, field) || field_is_known(node, field) ||
            !field_is_known(other, field))
            continue;
        bool adds = (field->merge == MERGE_SUM || field->merge == MERGE_MEAN) && !field->allotted;
        if (adds && (nothing || (field->gpu && no_gpu) || (field->sampled && only_launched(given))))
            field_set(node, field, 0);
        else if (nothing && field->merge == MERGE_METHOD)
            field_copy(node, other, field);
    }
    if (nothing) {
        fill_counters(node, other);
        free(TAKE(node->reason));
    }
    return node;
}

static bool ran_script(const struct run *run)
{
    return run_find_step(run, "batch") >= 0;
}

/* As on one node, a batch script may carry on after a step has failed, and Slurm kills the steps
 * that it leaves behind. Another node may still know why the script was killed, or failed. */
static void let_script_speak(struct run *run, const struct run *a, const struct run *b)
{
    const struct run *script = ran_script(a) ? a : b;
    bool explained = script->outcome == OUTCOME_KILLED ? run->outcome != OUTCOME_KILLED
                                                       : script->outcome == OUTCOME_FAILED &&
                                                             run->outcome == OUTCOME_OUT_OF_MEMORY;
    if (ran_script(a) != ran_script(b) && script->outcome && run->state == RUN_FINISHED &&
        run->outcome != OUTCOME_REQUEUED && !explained) {
        run->outcome = script->outcome;
        run->exit_code = script->exit_code;
    }
}

/* That of one node alone would pass for the whole job's, unless the other ran nothing. */
static void merge_attachments(struct run *run, const struct run *a, const struct run *b)
{
    ATTACHMENTS_FOREACH (each) {
        const void *x = attachment_get(a, each), *y = attachment_get(b, each);
        const void *only = ran_nothing(a) == ran_nothing(b) ? NULL : ran_nothing(a) ? y : x;
        if (each->merge_runs)
            attachment_set(run, each, each->merge_runs(a, b));
        else if (only)
            attachment_set(run, each, each->copy(only));
        else if (x && y)
            attachment_set(run, each, each->merge(x, y));
    }
}

struct run *run_merge(const struct run *first, const struct run *second)
{
    AUTO_RUN struct run *a = with_zeros(first, second), *b = with_zeros(second, first);
    struct run *run = run_new();
    /* The scheduler described the job to its script, and its user to the steps. */
    bool script_second = ran_script(second) && !ran_script(first);
    for (const struct run_field *field = run_fields; field->name; field++)
        merge_field(run, field, a, b, script_second && !field->from_store);
    /* A node whose only energy is the 0 of its GPUs was not metered. */
    if ((isnan(run_energy_total(first)) && !ran_nothing(first)) ||
        (isnan(run_energy_total(second)) && !ran_nothing(second)))
        run->energy_total_j = NAN;
    let_script_speak(run, first, second);
    /* A kill that one node saw stands, though another could not have seen any. */
    if (run->oom_kills < 0 && MAX(a->oom_kills, b->oom_kills) > 0)
        run->oom_kills = MAX(a->oom_kills, b->oom_kills);
    merge_counters(run, a, b);
    node_totals_merge(run, a, b);

    AUTO_JSON json_t *places = json_object();
    run->parts = RUN_MERGED_PARTS;
    merge_attachments(run, first, second);
    run_name_hot_function(run, run->profile);
    add_steps(run, first, places);
    add_steps(run, second, places);

    struct buf reason = {0};
    note(&reason, run->reason, "");
    note_missing(&reason, a, b);
    note_missing(&reason, b, a);
    note_without_gpus(&reason, first, second);
    note_without_gpus(&reason, second, first);
    free(run->reason);
    run->reason = reason.data;
    return run;
}

struct run *run_merge_all(const struct run_list *nodes)
{
    struct run *whole = run_copy(nodes->runs[0], RUN_MERGED_PARTS);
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
    for (size_t i = 0; i < nodes->count; i++)
        json_array_append_new(array, run_node_to_json(nodes->runs[i], metrics));
    return array;
}
