#include "lib/runs/merge.h"
#include "tests/unit/runs/made.h"

static void sums_256_nodes_exactly(UNUSED void **state)
{
    AUTO_RUN_LIST struct run_list nodes = {0};
    for (int i = 256; i >= 1; i--)
        run_list_add(&nodes, made_run("{'id': '7', 'host': 'n%d', 'start': %d, 'runtime_s': 1000,"
                                      "'cpus': '0-3', 'cpu_s': %d, 'ranks': 1024, 'exit_code': %d,"
                                      "'counters': {'cycles': %d000000001, 'instructions': 1e12},"
                                      "'energy_j': {'package': 5000},"
                                      "'steps': [{'name': '0', 'cpu_s': 1}]}",
                                      i, 1000 + i % 3, i, i == 9 ? 3 : 0, i));
    AUTO_RUN struct run *job = run_merge_all(&nodes);
    assert_int_equal(job->nodes, 256);
    assert_int_equal(job->ranks, 1024);
    assert_int_equal(job->cpu_count, 1024);
    assert_int_equal(job->exit_code, 3);
    assert_int_equal(job->start_us, 1000 * US_PER_S);
    assert_int_equal(job->end_us, 2002 * US_PER_S);
    assert_null(job->host);
    assert_near(job->cpu_s, 32896, 0);
    assert_near(job->counters[0].value, 32896e9 + 256, 0);
    assert_near(job->node_imbalance, 256 / 128.5, 1e-9);
    assert_near(run_power(job, DOMAIN_PACKAGE), 256 * 5, 1e-9);
    assert_int_equal(job->n_steps, 1);
    assert_near(job->steps[0].cpu_s, 256, 0);

    AUTO_METRICS struct metrics *metrics = metrics_builtin();
    AUTO_JSON json_t *json = run_to_json(job, metrics, NULL);
    assert_near(figure_at(json, "metrics/ipc"), 256e12 / (32896e9 + 256), 1e-12);
    AUTO_JSON json_t *each = run_nodes_to_json(&nodes, metrics);
    assert_string_equal(json_string_value(at_path(each, "9/host")), "n10");
    assert_near(figure_at(each, "9/cpu_s"), 10, 0);
}

static void what_one_node_lacks_is_missing(UNUSED void **state)
{
    AUTO_RUN struct run *a =
        made_run("{'id': '7', 'host': 'a', 'start': 1, 'runtime_s': 9, 'attribution': 'exact',"
                 "'counters': {'cycles': 5, 'faults': 1}, 'energy_j': {'dram': 2}}");
    AUTO_RUN struct run *b = made_run("{'id': '7', 'host': 'b', 'start': 1, 'state': 'lost',"
                                      "'attribution': 'cpus', 'counters': {'faults': 2}}");
    for (int turn = 0; turn < 2; turn++) {
        AUTO_RUN struct run *job = turn ? run_merge(b, a) : run_merge(a, b);
        const struct run_counter *cycles = &job->counters[run_find_counter(job, "cycles")];
        assert_missing(cycles->value);
        assert_near(cycles->coverage, 0.5, 0);
        assert_near(job->counters[run_find_counter(job, "faults")].value, 3, 0);
        assert_missing(job->energy_j[DOMAIN_DRAM]);
        assert_string_equal(job->reason, "cycles, dram energy not measured on b");
        assert_int_equal(job->state, RUN_LOST);
        assert_int_equal(job->attribution, ATTRIBUTION_CPUS);
    }
}

static void power_allows_for_gaps_and_early_ends(UNUSED void **state)
{
    AUTO_RUN struct run *gap = made_run("{'id': '7', 'start': 1, 'runtime_s': 100,"
                                        "'energy_j': {'node': 500}, 'metered_s': {'node': 50}}");
    AUTO_RUN struct run *early =
        made_run("{'id': '7', 'start': 1, 'runtime_s': 20, 'energy_j': {'node': 200}}");
    AUTO_RUN struct run *job = run_merge(gap, early);
    assert_near(job->energy_j[DOMAIN_NODE], 700, 0);
    assert_near(run_power(job, DOMAIN_NODE), 12, 1e-9);
}

static void the_order_does_not_matter(UNUSED void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 100; round++) {
        AUTO_RUN_LIST struct run_list list = {0};
        for (int i = 0; i < 4; i++)
            run_list_add(&list, made_run("{'id': '7', 'start': 1, 'runtime_s': %d, 'cpu_s': %d,"
                                         "'app': 'a%d', 'measured_s': 50, 'imbalance': %d}",
                                         50 + (int)random_below(&seed, 50),
                                         4 * (int)random_below(&seed, 500) + i + 1, i, i));
        AUTO_RUN struct run *left = run_merge(list.runs[3], list.runs[1]);
        AUTO_RUN struct run *right = run_merge(list.runs[2], list.runs[0]);
        AUTO_RUN struct run *tree = run_merge(left, right), *line = run_merge_all(&list);
        assert_near(tree->node_imbalance, line->node_imbalance, 1e-9);
        assert_near(tree->measured_s, line->measured_s, 1e-9);
        assert_near(tree->imbalance, line->imbalance, 1e-9);
        assert_string_equal(tree->app, line->app);
    }
}

/* Merges nodes with those members, in both orders. */
static void merge_nodes(const char *const *members, struct run_list *jobs)
{
    AUTO_RUN_LIST struct run_list forth = {0}, back = {0};
    for (size_t i = 0; members[i]; i++)
        run_list_add(&forth,
                     made_run("{'id': '7', 'host': 'n%zu', 'start': 1, 'runtime_s': 100, %s}", i,
                              members[i]));
    for (size_t i = forth.count; i-- > 0;)
        run_list_add(&back, run_copy(forth.runs[i], RUN_ALL_PARTS));
    run_list_add(jobs, run_merge_all(&forth));
    run_list_add(jobs, run_merge_all(&back));
}

#define EACH_MERGED(job, ...)                                                                      \
    for (AUTO_RUN_LIST struct run_list jobs = {0}; !jobs.count;)                                   \
        for (struct run *const *                                                                   \
                 at = (merge_nodes((const char *[]){__VA_ARGS__, NULL}, &jobs), jobs.runs),        \
                *job;                                                                              \
             at < jobs.runs + jobs.count && (job = *at); at++)

#define COUNTED "'ranks': 64, 'processes': 64, 'cpu_s': 6400"
#define DECLARED "'ranks': 2, 'processes': 4, 'cpu_s': 400"
#define LAUNCHER "'ranks': 1, 'processes': 1, 'cpu_s': 0.5, 'energy_j': {'package': 5}"
#define NO_STEP ("'reason': '" RUN_REASON_NO_TASK "', 'cpu_count': 8, 'counters': {'cycles': null}")
#define OLD_EXPORT                                                                                 \
    "'ranks': 2, 'thread_times': [{'pid': 1, 'tid': 1, 'cpu': 0, 'cpu_s': 90},"                    \
    "{'pid': 2, 'tid': 2, 'cpu': 1, 'cpu_s': 90}]"

static void ranks_that_were_counted_add_up(UNUSED void **state)
{
    EACH_MERGED (job, COUNTED, COUNTED)
        assert_int_equal(job->ranks, 128);
    EACH_MERGED (job, LAUNCHER, NO_STEP, COUNTED, COUNTED, COUNTED)
        assert_int_equal(job->ranks, 192);
    EACH_MERGED (job, DECLARED, LAUNCHER, DECLARED)
        assert_int_equal(job->ranks, 2);
    EACH_MERGED (job, OLD_EXPORT, OLD_EXPORT)
        assert_int_equal(job->ranks, 4);
}

#define GPU_NODE                                                                                   \
    "'cpu_s': 400, 'cpu_count': 8, 'gpus': 4, 'gpu_utilization': 0.8, 'wait_s': 1,"                \
    "'gpu_peak_memory_bytes': 1000, 'energy_j': {'package': 100, 'gpu': 900}, 'busy_threads': 4,"  \
    "'idle_cpus': 4, 'imbalance': 1.5, 'attribution': 'exact', 'counters': {'cycles': 7}"

static void none_is_not_unknown(UNUSED void **state)
{
    EACH_MERGED (job, LAUNCHER, GPU_NODE, GPU_NODE) {
        assert_int_equal(job->gpus, 8);
        assert_near(job->gpu_utilization, 0.8, 1e-12);
        assert_near(job->gpu_peak_memory_bytes, 2000, 0);
        assert_near(job->energy_j[DOMAIN_GPU], 1800, 0);
        assert_near(run_energy_total(job), 2005, 0);
        assert_near(job->imbalance, 1.5, 0);
        assert_null(strstr(job->reason, "GPU"));
    }
    EACH_MERGED (job, NO_STEP, NO_STEP, GPU_NODE) {
        assert_near(job->cpu_s, 400, 0);
        assert_near(job->measured_s, 100, 0);
        assert_near(job->wait_s, 1, 0);
        assert_near(job->counters[0].value, 7, 0);
        assert_near(job->counters[0].coverage, 1, 0);
        assert_near(run_energy_total(job), 1000, 0);
        assert_int_equal(job->idle_cpus, 20);
        assert_int_equal(job->attribution, ATTRIBUTION_EXACT);
        assert_null(job->reason);
    }
}

static void unknown_is_not_none(UNUSED void **state)
{
    EACH_MERGED (job, NO_STEP, "'cpu_count': 8", GPU_NODE) {
        assert_missing(job->cpu_s);
        assert_missing(run_energy_total(job));
        assert_contains(job->reason, "the GPU figures have nothing from");
    }
    EACH_MERGED (job, "'cpu_s': 400, 'gpus': 2, 'energy_j': {'package': 1}", GPU_NODE)
        assert_missing(job->energy_j[DOMAIN_GPU]);
}

static void the_worst_outcome_wins(UNUSED void **state)
{
    EACH_MERGED (job, "'exit_code': 0", "'exit_code': 1", "'outcome': 'out_of_memory'")
        assert_int_equal(job->outcome, OUTCOME_OUT_OF_MEMORY);
    EACH_MERGED (job, "'exit_code': 0", "'exit_code': null")
        assert_int_equal(job->outcome, OUTCOME_COMPLETED);
    EACH_MERGED (job, "'exit_code': 0", "'state': 'lost'")
        assert_int_equal(job->outcome, OUTCOME_UNKNOWN);
}

static void tells_jobs_apart(UNUSED void **state)
{
    AUTO_RUN struct run *job = made_run("{'id': '7', 'uid': 5, 'start': 100, 'end': 200}");
    static const char *const others[] = {
        "'id': '7', 'start': 199, 'end': 300",
        "'id': '7', 'start': 50, 'state': 'running'",
        "'id': '8', 'start': 100, 'end': 200",
        "'id': '7', 'start': 201, 'end': 300",
        "'id': '7', 'start': 100, 'end': 200, 'uid': 6",
        "'id': '7', 'start': 100, 'end': 200, 'scope': 5",
    };
    for (size_t i = 0; i < ARRAY_LEN(others); i++) {
        AUTO_RUN struct run *other = made_run("{%s}", others[i]);
        assert_int_equal(run_same_job(job, other), i < 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_256_nodes_exactly),
        cmocka_unit_test(what_one_node_lacks_is_missing),
        cmocka_unit_test(power_allows_for_gaps_and_early_ends),
        cmocka_unit_test(the_order_does_not_matter),
        cmocka_unit_test(ranks_that_were_counted_add_up),
        cmocka_unit_test(none_is_not_unknown),
        cmocka_unit_test(unknown_is_not_none),
        cmocka_unit_test(the_worst_outcome_wins),
        cmocka_unit_test(tells_jobs_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
