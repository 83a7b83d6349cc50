#include "lib/analysis/findings.h"
#include "tests/unit/analysis/jobs.h"

static json_t *findings_of(struct run *run, const struct bandwidth *matrix)
{
    AUTO(metrics_unref) struct metrics *metrics = metrics_builtin();
    summarize(run);
    return findings_json(run, metrics, matrix);
}

static const char *codes_of(struct run *run)
{
    static char codes[256];
    AUTO_JSON json_t *findings = findings_of(run, NULL);
    int length = 0;
    codes[0] = '\0';
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        assert_null(strstr(json_get_text(finding, "message"), "nan"));
        assert_true(strlen(json_get_text(finding, "advice")) > 20);
        assert_true(json_object_size(json_object_get(finding, "evidence")) >= 2);
        length += sprintf(codes + length, i ? " %s" : "%s", json_get_text(finding, "code"));
    }
    return codes;
}

#define assert_codes(run, codes) assert_string_equal(codes_of(run), codes)

static void counted(struct run *run, const char *name, double value)
{
    *APPEND(run->counters, run->n_counters) = (struct run_counter){xstrdup(name), value, 1};
}

static struct run *healthy_job(const char *cpus, int threads)
{
    struct run *run = job_on(cpus);
    for (int i = 0; i < threads; i++)
        ran(run, 1 + i, i, 97 + i % 3, 0.1);
    return run;
}

static void launchers_helpers_and_spare_hardware_threads_are_healthy(UNUSED void **state)
{
    static const char *const lists[] = {"0-3", "0-3,64-67", NULL};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        AUTO_RUN struct run *run = healthy_job(lists[i], 4);
        ran(run, 100, 0, 0.01, 0.2);
        for (int helper = 0; helper < 4; helper++)
            ran(run, 200 + helper, helper, 0.5, 1);
        assert_codes(run, "");
    }
}

static void programs_in_sequence_are_healthy(UNUSED void **state)
{
    AUTO_RUN struct run *phases = job_on("0");
    ran(phases, 1, 0, 85, 0);
    ran(phases, 2, 0, 15, 0);
    assert_codes(phases, "");

    AUTO_RUN struct run *steps = job_on("0-3");
    for (int i = 0; i < 8; i++)
        ran(steps, 1 + i, i % 4, i < 4 ? 85 : 15, 0);
    assert_codes(steps, "");

    AUTO_RUN struct run *build = job_on(NULL);
    for (int i = 0; i < 1000; i++) {
        ran(build, 1 + i, i % 64, 0.05, 0);
        ran(build, 1 + i, (i + 1) % 64, 0.05, 0);
    }
    counted(build, "cpu-migrations", 3000);
    assert_codes(build, "");
}

static void short_and_unmeasured_runs_have_none(UNUSED void **state)
{
    AUTO_RUN struct run *run = job_on("0-7");
    run->runtime_s = run->measured_s = 0.5;
    assert_codes(run, "");

    AUTO_RUN struct run *blind = run_new();
    blind->runtime_s = 100;
    blind->cpus = xstrdup("0-7");
    blind->cpu_count = 8;
    counted(blind, "cache-misses", NAN);
    counted(blind, "instructions", 1e9);
    assert_codes(blind, "");
    assert_missing(run_waste(blind).core_s);
}

static void idle_cpus(UNUSED void **state)
{
    AUTO_RUN struct run *run = job_on("0-7");
    ran(run, 1, 0, 100, 0);
    ran(run, 2, 1, 100, 0);
    assert_codes(run, "idle-cpus");
    AUTO_JSON json_t *findings = findings_of(run, NULL);
    assert_contains(json_get_text(json_array_get(findings, 0), "advice"), "Ask for 2 CPUs");
    assert_near(run_waste(run).core_s, 600, 1e-9);
    assert_missing(run_waste(run).energy_j);
    run->energy_j[DOMAIN_PACKAGE] = 900;
    run->energy_j[DOMAIN_DRAM] = 100;
    assert_near(run_waste(run).energy_j, 750, 1e-9);
    run->gpu_utilization = 0.9;
    assert_codes(run, "");
}

static void cpus_are_idle_under_serial_programs_and_sleepy_threads(UNUSED void **state)
{
    static const char *const advice[] = {"Ask for 1 CPU,", "Ask for 2 CPUs"};
    for (int each = 0; each < 2; each++) {
        AUTO_RUN struct run *run = job_on("0-3");
        for (int i = 0; i < 4; i++)
            ran(run, 1 + i, i, each ? 40 : 25, 0);
        assert_codes(run, "idle-cpus");
        AUTO_JSON json_t *findings = findings_of(run, NULL);
        assert_contains(json_get_text(json_array_get(findings, 0), "advice"), advice[each]);
    }
}

static void short_runs_have_the_findings_that_start_up_cannot_explain(UNUSED void **state)
{
    AUTO_RUN struct run *stacked = job_on("0-1");
    stacked->runtime_s = stacked->measured_s = 0.6;
    ran(stacked, 1, 0, 0.3, 0.3);
    ran(stacked, 2, 0, 0.3, 0.3);
    assert_codes(stacked, "stacked-threads");

    AUTO_RUN struct run *launched = job_on(NULL);
    launched->runtime_s = launched->measured_s = 1.15;
    ran(launched, 1, 0, 0.15, 0);
    ran(launched, 2, 0, 1, 0);
    ran(launched, 3, 1, 1, 0);
    assert_codes(launched, "");

    AUTO_RUN struct run *slow = job_on("0-1");
    slow->runtime_s = slow->measured_s = 0.9;
    ran(slow, 1, 0, 0.9, 0);
    slow->usual_runs = 3;
    slow->usual_runtime_s = 0.3;
    slow->usual_runtime_stddev_s = 0.01;
    assert_codes(slow, "slower-than-usual");
    slow->runtime_s = slow->measured_s = 1;
    assert_codes(slow, "idle-cpus slower-than-usual");
}

static void imbalance_is_told_from_waiting_for_a_cpu(UNUSED void **state)
{
    static const struct {
        double cpu_s[2], wait_s[2];
        const char *codes;
    } cases[] = {
        {{100, 9}, {0, 0}, "imbalance"},
        {{40, 12}, {60, 18}, "imbalance"},
        {{100, 50}, {0, 50}, ""},
        {{100, 2}, {0, 0}, ""},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_RUN struct run *run = job_on(NULL);
        for (int cpu = 0; cpu < 2; cpu++)
            ran(run, 1 + cpu, cpu, cases[i].cpu_s[cpu], cases[i].wait_s[cpu]);
        assert_codes(run, cases[i].codes);
    }
}

static void stacked_threads(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"0-3", "stacked-threads"}, {NULL, "stacked-threads"}, {"0", ""}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_RUN struct run *run = job_on(cases[i][0]);
        for (int tid = 1; tid <= 4; tid++)
            ran(run, tid, 0, 25, 75);
        assert_codes(run, cases[i][1]);
    }
}

/* Two threads on CPU 0, each ready to run throughout. */
static void pinned_threads_are_told_from_crowded_ones(UNUSED void **state)
{
    static const struct {
        const char *given, *allowed;
        double each_s, foreign_s; /* NAN without BPF */
        const char *codes;
    } cases[] = {
        {"0-1", "0-1", 6, 188, "noisy-neighbour"},
        {"0-1", "0", 6, 188, "noisy-neighbour"},
        {"0-1", "", 6, 188, "noisy-neighbour"},
        {"0-1", "0-1", 50, 94, "noisy-neighbour"},
        {"0-3", "0-3", 50, 290, "noisy-neighbour"},
        {"0-1", "0-1", 50, NAN, "noisy-neighbour"},
        {"0,64", "0,64", 50, 94, "noisy-neighbour"},
        {"0-1", "0", 50, 94, "stacked-threads"},
        {"0-3", "0", 50, 290, "stacked-threads"},
        {"0-1", "0", 33, 134, "stacked-threads noisy-neighbour"},
        {"0-1", "0", 33, NAN, "stacked-threads"},
        {NULL, "0", 33, NAN, "stacked-threads"},
        {"0,64", "0", 50, 0, "stacked-threads"},
        {"0,64", "", 50, 0, "stacked-threads"},
        {"0,64", "0", 50, NAN, "stacked-threads"},
        {"0", "0", 50, 0, ""},
        {"0", "0", 50, NAN, ""},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_RUN struct run *run = job_on(cases[i].given);
        for (int tid = 1; tid <= 2; tid++)
            ran(run, tid, 0, cases[i].each_s, 100 - cases[i].each_s);
        run->foreign_cpu_s = cases[i].foreign_s;
        /* Without BPF, a CPU's time includes what others ran there. */
        for (int cpu = 0; isnan(run->foreign_cpu_s) && cpu < 2; cpu++)
            *APPEND(run->per_cpu, run->n_per_cpu) = (struct run_cpu){cpu, 100};
        allowed_on(run, cases[i].allowed, 2);
        if (!streq(codes_of(run), cases[i].codes))
            fail_msg("case %zu: %s", i, codes_of(run));
        assert_int_equal(run->idle_cpus > 0, false);
    }
}

static void a_stored_run_whose_idle_cpu_was_busy_had_a_neighbour(UNUSED void **state)
{
    AUTO(metrics_unref) struct metrics *metrics = metrics_builtin();
    AUTO_RUN struct run *run = job_on("0-1");
    run->cpu_s = run->wait_s = 100;
    run->foreign_cpu_s = 94;
    run->busy_threads = 2;
    run->stacked_share = run->idle_cpus = 1;
    AUTO_JSON json_t *findings = findings_json(run, metrics, NULL);
    assert_int_equal(json_array_size(findings), 1);
    assert_string_equal(json_get_text(json_array_get(findings, 0), "code"), "noisy-neighbour");
}

static void tasks_bound_to_part_of_an_allocation(UNUSED void **state)
{
    AUTO_RUN struct run *serial = job_on("0");
    serial->cpu_count = 4;
    ran(serial, 1, 0, 100, 0);
    assert_codes(serial, "idle-cpus");

    AUTO_RUN struct run *stacked = job_on("0");
    stacked->cpu_count = 4;
    for (int tid = 1; tid <= 4; tid++)
        ran(stacked, tid, 0, 25, 75);
    assert_codes(stacked, "stacked-threads");
}

static void migrating_threads(UNUSED void **state)
{
    AUTO_RUN struct run *run = job_on("0-1");
    for (int i = 0; i < 4; i++)
        ran(run, 1 + i / 2, i % 2, 50, 0);
    counted(run, "cpu-migrations", 2);
    assert_codes(run, "");
    run->counters[0].value = 400;
    assert_codes(run, "");
    run->counters[0].value = 5000;
    assert_codes(run, "migrating-threads");
    counted(run, "cs", 2e4);
    assert_codes(run, "migrating-threads");
    run->counters[1].value = 1e6;
    assert_codes(run, "");
}

static void imbalance(UNUSED void **state)
{
    AUTO_RUN struct run *run = job_on("0-3");
    for (int i = 0; i < 4; i++)
        ran(run, 1 + i, i, i ? 40 : 100, 0);
    assert_codes(run, "imbalance");

    AUTO_RUN struct run *merged = healthy_job(NULL, 6);
    merged->merged_nodes = 2;
    merged->node_imbalance = 1.33;
    merged->cpu_count = 6;
    assert_codes(merged, "");
    merged->cpu_count = 8;
    assert_codes(merged, "imbalance");
}

static void remote_memory_is_costed_from_the_matrix(UNUSED void **state)
{
    AUTO_RUN struct run *run = healthy_job("0-3", 4);
    held(run, 0, 1);
    held(run, 1, 1);
    assert_codes(run, "remote-memory");

    AUTO(bandwidth_free) struct bandwidth *matrix = bandwidth_new(2);
    matrix->nodes[0].kind = matrix->nodes[1].kind = MEMORY_NUMA;
    *bandwidth_cell(matrix, TABLE_ALL_THREADS, 0, 0) = 30000;
    *bandwidth_cell(matrix, TABLE_ALL_THREADS, 1, 0) = 10000;
    AUTO_JSON json_t *findings = findings_of(run, matrix);
    const json_t *finding = json_array_get(findings, 0);
    assert_near(json_get_figure(json_object_get(finding, "evidence"), "memory_slowdown"), 2, 1e-12);
    assert_contains(json_get_text(finding, "message"), "100% longer");

    run->memory[0].bytes = run->memory[1].bytes = 5e6;
    assert_codes(run, "");
}

static void memory_bound(UNUSED void **state)
{
    AUTO_RUN struct run *run = healthy_job("0-3", 4);
    counted(run, "cache-misses", 1e10);
    counted(run, "instructions", 3e11);
    counted(run, "cycles", 1e12);
    assert_codes(run, "memory-bound");
    run->counters[0].coverage = 0.01;
    assert_codes(run, "");
    run->counters[0].coverage = 1;
    run->counters[2].value = 1.5e11;
    assert_codes(run, "");
}

static void throttled(UNUSED void **state)
{
    AUTO_RUN struct run *run = job_on("0-3");
    ran(run, 1, 0, 30, 70);
    run->throttled_s = run->foreign_cpu_s = 70;
    assert_codes(run, "throttled");
}

static void noisy_neighbour(UNUSED void **state)
{
    AUTO_RUN struct run *run = healthy_job("0-63", 63);
    run->foreign_cpu_s = 10;
    assert_codes(run, "");
    ran(run, 64, 63, 50, 50);
    run->foreign_cpu_s = 50;
    assert_codes(run, "noisy-neighbour");
    run->merged_nodes = 16;
    assert_codes(run, "");

    AUTO_RUN struct run *starved = job_on("0");
    ran(starved, 1, 0, 5, 95);
    starved->foreign_cpu_s = 95;
    assert_codes(starved, "noisy-neighbour");

    AUTO_RUN struct run *unharmed = healthy_job("0-7", 7);
    unharmed->foreign_cpu_s = 100;
    assert_codes(unharmed, "");
}

static void slower_than_usual(UNUSED void **state)
{
    AUTO_RUN struct run *run = healthy_job("0-3", 4);
    run->usual_runs = 5;
    run->usual_runtime_s = 60;
    run->usual_runtime_stddev_s = 2;
    assert_codes(run, "slower-than-usual");
    run->usual_runtime_stddev_s = 20;
    assert_codes(run, "");
    run->usual_runtime_stddev_s = 2;
    run->usual_runs = 2;
    assert_codes(run, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(launchers_helpers_and_spare_hardware_threads_are_healthy),
        cmocka_unit_test(programs_in_sequence_are_healthy),
        cmocka_unit_test(short_and_unmeasured_runs_have_none),
        cmocka_unit_test(idle_cpus),
        cmocka_unit_test(cpus_are_idle_under_serial_programs_and_sleepy_threads),
        cmocka_unit_test(short_runs_have_the_findings_that_start_up_cannot_explain),
        cmocka_unit_test(imbalance_is_told_from_waiting_for_a_cpu),
        cmocka_unit_test(stacked_threads),
        cmocka_unit_test(pinned_threads_are_told_from_crowded_ones),
        cmocka_unit_test(a_stored_run_whose_idle_cpu_was_busy_had_a_neighbour),
        cmocka_unit_test(tasks_bound_to_part_of_an_allocation),
        cmocka_unit_test(migrating_threads),
        cmocka_unit_test(imbalance),
        cmocka_unit_test(remote_memory_is_costed_from_the_matrix),
        cmocka_unit_test(memory_bound),
        cmocka_unit_test(throttled),
        cmocka_unit_test(noisy_neighbour),
        cmocka_unit_test(slower_than_usual),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
