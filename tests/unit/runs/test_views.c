#include "lib/runs/placement_json.h"
#include "lib/runs/run_table.h"
#include "lib/runs/snapshot.h"
#include "tests/unit/runs/made.h"

static json_t *snapshot_of(const char *const *members, size_t count)
{
    AUTO_METRICS struct metrics *metrics = metrics_builtin();
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    for (size_t i = 0; i < count; i++) {
        AUTO_RUN struct run *run = made_run("{'id': 'a', 'start': %zu, %s}", i + 1, members[i]);
        AUTO_SNAPSHOT struct snapshot alone = {0};
        AUTO_BUF struct buf stored = {0};
        snapshot_add_run(&alone, run);
        snapshot_encode(&alone, &stored);
        assert_true(snapshot_add_encoded(&snapshot, stored.data, stored.length));
    }
    return snapshot_to_json(&snapshot, "app", metrics);
}

static void ratios_are_over_runs_with_both_operands(UNUSED void **state)
{
    static const char *const runs[] = {
        "'runtime_s': 10, 'counters': {'cycles': 100, 'instructions': 200}, 'cpu_s': 10,"
        "'cpus': '0', 'energy_j': {'package': 50}",
        "'runtime_s': 20, 'counters': {'instructions': 100, 'cycles': 200, 'faults': 8},"
        "'cpu_s': 40, 'cpus': '0-3'",
        "'runtime_s': 30, 'counters': {'cycles': 9000, 'instructions': null}",
        "'runtime_s': 40, 'counters': {'PAPI_TOT_CYC': 100, 'PAPI_TOT_INS': 500}",
    };
    AUTO_JSON json_t *json = snapshot_of(runs, ARRAY_LEN(runs));
    assert_near(figure_at(json, "runs"), 4, 0);
    assert_near(figure_at(json, "runtime_s"), 100, 0);
    assert_near(figure_at(json, "counters/cycles"), 9300, 0);
    assert_near(figure_at(json, "coverage/instructions"), 0.3, 1e-12);
    assert_near(figure_at(json, "metrics/ipc"), 2, 1e-12);
    assert_near(figure_at(json, "metrics/cpu_utilization"), 50.0 / 90, 1e-12);
    assert_near(figure_at(json, "per_cycle/instructions"), 1, 1e-12);
    assert_near(figure_at(json, "per_cycle/faults"), 0.04, 1e-12);
    assert_near(figure_at(json, "power_w/package"), 5, 0);
    assert_missing(figure_at(json, "energy_j/dram"));
    assert_near(figure_at(json, "spread/runtime_s/stddev"), sqrt(500.0 / 3), 1e-9);
    assert_near(figure_at(json, "spread/metrics/ipc/runs"), 3, 0);
    assert_near(figure_at(json, "spread/metrics/ipc/min"), 0.5, 0);
    assert_near(figure_at(json, "spread/metrics/ipc/max"), 5, 0);
    assert_missing(figure_at(json, "spread/power_w/package/stddev"));
}

static void lost_and_nested_runs_stay_out_of_the_sums(UNUSED void **state)
{
    static const char *const runs[] = {
        "'runtime_s': 10, 'cpu_s': 8",
        "'runtime_s': 1, 'cpu_s': 1, 'state': 'running'",
        "'runtime_s': 500, 'cpu_s': 3, 'state': 'lost'",
        "'runtime_s': 6, 'cpu_s': 5, 'within': 'outer'",
    };
    AUTO_JSON json_t *json = snapshot_of(runs, ARRAY_LEN(runs));
    assert_near(figure_at(json, "runs"), 2, 0);
    assert_near(figure_at(json, "running"), 1, 0);
    assert_near(figure_at(json, "lost"), 1, 0);
    assert_near(figure_at(json, "cpu_s"), 9, 0);
    assert_near(figure_at(json, "nested/cpu_s"), 5, 0);
    assert_near(figure_at(json, "spread/runtime_s/mean"), 8, 0);
}

static void a_cut_summary_is_refused(UNUSED void **state)
{
    AUTO_RUN struct run *run = made_run(FULL_RUN);
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    AUTO_BUF struct buf stored = {0};
    snapshot_add_run(&snapshot, run);
    snapshot_encode(&snapshot, &stored);
    for (size_t size = 0; size < stored.length; size++) {
        AUTO_FREE char *cut = xmemdup(stored.data, size, 1);
        assert_false(snapshot_add_encoded(&snapshot, cut, size));
    }
}

static void the_table_is_per_process_and_per_node(UNUSED void **state)
{
    AUTO_METRICS struct metrics *metrics = metrics_builtin();
    AUTO_RUN_LIST struct run_list runs = {0};
    const char *job = "'id': 'a', 'start': 1, 'runtime_s': 10, 'ranks': 8, 'nodes': 4";
    run_list_add(&runs, made_run("{%s, 'counters': {'cycles': 200, 'PAPI_L1_TCM': 50},"
                                 "'power_w': {'node': 300}}",
                                 job));
    run_list_add(&runs, made_run("{%s, 'merged_nodes': 4, 'power_w': {'node': 1200},"
                                 "'counters': {'PAPI_TOT_CYC': 800, 'page-faults': 4}}",
                                 job));
    AUTO_JSON json_t *raw = run_table_to_json(&runs, metrics, false);
    assert_near(figure_at(raw, "0/papi_tot_cyc"), 100, 0);
    assert_near(figure_at(raw, "1/papi_tot_cyc"), 100, 0);
    assert_near(figure_at(raw, "1/page-faults"), 0.5, 0);
    assert_near(figure_at(raw, "0/power_sys"), 300, 0);
    assert_near(figure_at(raw, "1/power_sys"), 300, 0);
    assert_missing(figure_at(raw, "1/papi_l1_tcm"));
    assert_missing(figure_at(raw, "0/papi_tot_ins"));
    AUTO_JSON json_t *normal = run_table_to_json(&runs, metrics, true);
    assert_near(figure_at(normal, "0/papi_l1_tcm"), 0.25, 0);
    assert_near(figure_at(normal, "1/nruntime"), 0.1, 0);
}

static void threads_are_shown_by_thread_and_by_core(UNUSED void **state)
{
    struct cpu_place places[64];
    struct topology topology = {places, ARRAY_LEN(places)};
    for (int cpu = 0; cpu < 64; cpu++) {
        places[cpu] = (struct cpu_place){cpu, cpu % 32, cpu % 32 / 16, cpu % 32 / 8};
        cpus_add(&topology.online, cpu);
    }
    AUTO_RUN struct run *run =
        made_run("{'id': 'a', 'start': 1, 'cpus': '1,20,33', 'thread_times': ["
                 "{'pid': 5, 'tid': 6, 'cpu': 33, 'cpu_s': 3, 'wait_s': 1},"
                 "{'pid': 5, 'tid': 5, 'cpu': 33, 'cpu_s': 2},"
                 "{'pid': 5, 'tid': 6, 'cpu': 20, 'cpu_s': 1, 'wait_s': 1}]}");
    AUTO_JSON json_t *threads = json_array(), *cores = json_array(), *foreign = json_array();
    placement_add_threads(threads, run, &topology);
    assert_int_equal(json_array_size(threads), 2);
    assert_near(figure_at(threads, "0/cpus/0/percent"), 100, 0);
    assert_near(figure_at(threads, "1/wait_s"), 2, 0);
    assert_near(figure_at(threads, "1/cpus/0/numa"), 2, 0);
    assert_near(figure_at(threads, "1/cpus/1/core"), 1, 0);
    assert_near(figure_at(threads, "1/cpus/1/percent"), 75, 0);

    placement_add_cores(cores, run, &topology);
    assert_int_equal(json_array_size(cores), 32);
    assert_true(json_is_false(at_path(cores, "0/cpus/1/given")));
    assert_true(json_is_true(at_path(cores, "1/cpus/0/given")));
    assert_int_equal(json_array_size(at_path(cores, "1/cpus/0/threads")), 0);
    assert_near(figure_at(cores, "1/cpus/1/cpu_s"), 5, 0);
    assert_near(figure_at(cores, "1/cpus/1/threads/1/tid"), 6, 0);

    placement_add_cores(foreign, run, NULL);
    assert_int_equal(json_array_size(foreign), 3);
    assert_missing(figure_at(foreign, "2/core"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ratios_are_over_runs_with_both_operands),
        cmocka_unit_test(lost_and_nested_runs_stay_out_of_the_sums),
        cmocka_unit_test(a_cut_summary_is_refused),
        cmocka_unit_test(the_table_is_per_process_and_per_node),
        cmocka_unit_test(threads_are_shown_by_thread_and_by_core),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
