#include "tests/unit/analysis/jobs.h"

static void pinned_threads_from_1_to_64(UNUSED void **state)
{
    for (int threads = 1; threads <= 64; threads++) {
        AUTO_RUN struct run *run = job_on("0-127");
        for (int i = 0; i < threads; i++)
            ran(run, 1 + i, i, 99, 0);
        summarize(run);
        assert_int_equal(run->busy_threads, threads);
        assert_int_equal(run->idle_cpus, 2 * (64 - threads));
        assert_near(run->imbalance, 1, 1e-12);
        assert_near(run->affinity_stability, 1, 1e-12);
        assert_near(run->stacked_share, 0, 0);
        assert_missing(run->remote_memory_share);
    }
}

static void stability_goes_by_core(UNUSED void **state)
{
    AUTO_RUN struct run *run = job_on("0-1,64-65");
    ran(run, 1, 0, 50, 0);
    ran(run, 1, 64, 50, 0);
    ran(run, 2, 1, 25, 0);
    ran(run, 2, 0, 25, 0);
    summarize(run);
    assert_near(run->affinity_stability, 125.0 / 150, 1e-12);
    assert_near(run->imbalance, 100.0 / 75, 1e-12);
}

static void summed_threads_are_no_thread(UNUSED void **state)
{
    AUTO_RUN struct run *run = job_on("0-1");
    ran(run, 0, 0, 95, 50);
    ran(run, 0, 1, 95, 50);
    summarize(run);
    assert_int_equal(run->busy_threads, 0);
    assert_int_equal(run->idle_cpus, 0);
    assert_missing(run->imbalance);
    assert_missing(run->affinity_stability);
}

static void threads_are_stacked_only_beside_cpus_that_were_open_to_them(UNUSED void **state)
{
    static const struct {
        const char *list;
        int count;
        bool allotted;
        int used; /* CPUs, with two threads on each */
        double share;
    } cases[] = {
        {"0", 1, true, 1, 0},    {"0", 1, false, 1, 1},     {"0-1", 2, true, 2, 0},
        {"0-1", 2, false, 2, 1}, {"0-1", 4, true, 2, 1},    {"0-3", 4, true, 2, 1},
        {NULL, 1, true, 1, 0},   {NULL, 2, true, 2, 0},     {NULL, 4, true, 2, 1},
        {NULL, -1, false, 2, 1}, {NULL, -1, false, 128, 0},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_RUN struct run *run = job_on(cases[i].list);
        run->cpu_count = cases[i].count;
        for (int thread = 0; thread < 2 * cases[i].used; thread++)
            ran(run, 1 + thread, thread / 2, 50, 50);
        char used[16];
        snprintf(used, sizeof(used), "0-%d", cases[i].used - 1);
        allowed_on(run, used, 2 * cases[i].used);
        summarize_as(run, cases[i].allotted);
        assert_near(run->stacked_share, cases[i].share, 1e-12);
    }
}

static void memory_is_remote_where_it_outweighs_the_threads(UNUSED void **state)
{
    static const struct {
        double cpu_s[2], gib[3], share;
        int home, remote;
    } cases[] = {
        {{100, 0}, {4, 0, 0}, 0, 0, -1},     {{100, 0}, {1, 3, 0}, 0.75, 0, 1},
        {{100, 100}, {2, 2, 0}, 0, 0, -1},   {{100, 100}, {4, 0, 0}, 0.5, 1, 0},
        {{100, 0}, {0.1, 0, 3.9}, 0, 0, -1}, /* node 2 has no CPUs */
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_RUN struct run *run = job_on(NULL);
        ran(run, 1, 0, cases[i].cpu_s[0], 0);
        ran(run, 2, 32, cases[i].cpu_s[1], 0);
        for (int numa = 0; numa < 3; numa++)
            held(run, numa, cases[i].gib[numa]);
        summarize(run);
        assert_near(run->remote_memory_share, cases[i].share, 1e-12);
        assert_int_equal(run->home_numa, cases[i].home);
        assert_int_equal(run->remote_numa, cases[i].remote);
    }
}

static void absent_inputs_stay_unknown(UNUSED void **state)
{
    AUTO_RUN struct run *run = job_on("0-3");
    run->cpu_s = NAN;
    summarize(run);
    assert_int_equal(run->busy_threads, -1);
    assert_int_equal(run->idle_cpus, -1);

    ran(run, 1, 0, 50, NAN);
    ran(run, 2, 0, 50, NAN);
    summarize(run);
    assert_missing(run->stacked_share);
}

static void random_runs_stay_in_range(UNUSED void **state)
{
    uint64_t seed = 6;
    for (int trial = 0; trial < 200; trial++) {
        AUTO_RUN struct run *run = job_on("0-7,64-67,500");
        ran(run, 1, 0, 50, 0);
        for (int tid = 2 + (int)random_below(&seed, 20); tid > 1; tid--)
            for (int cpu = (int)random_below(&seed, 9); cpu < 200; cpu += 1 + tid * 9)
                ran(run, tid, cpu, (double)random_below(&seed, 30), (double)random_below(&seed, 9));
        held(run, (int)random_below(&seed, 3), 1);
        summarize(run);
        assert_in_range(run->idle_cpus, 0, 12);
        assert_true(run->imbalance >= 1);
        assert_near(run->affinity_stability, 0.5, 0.5);
        assert_near(run->stacked_share, 0.5, 0.5);
        assert_near(run->remote_memory_share, 0.5, 0.5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pinned_threads_from_1_to_64),
        cmocka_unit_test(stability_goes_by_core),
        cmocka_unit_test(summed_threads_are_no_thread),
        cmocka_unit_test(threads_are_stacked_only_beside_cpus_that_were_open_to_them),
        cmocka_unit_test(memory_is_remote_where_it_outweighs_the_threads),
        cmocka_unit_test(absent_inputs_stay_unknown),
        cmocka_unit_test(random_runs_stay_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
