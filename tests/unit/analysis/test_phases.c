#include "lib/analysis/findings.h"
#include "lib/analysis/phases.h"
#include "lib/analysis/sbatch.h"
#include "lib/runs/merge.h"
#include "tests/unit/analysis/jobs.h"

#define EPOCH_US (INT64_C(1800000000) * US_PER_S)

static void add_phase(struct run *run, double seconds, double cpus)
{
    int64_t from_us = run->timeline->end_us;
    timeline_add(run->timeline, TIMELINE_CPU_S, from_us, from_us + llround(seconds * US_PER_S),
                 seconds * cpus);
    run->runtime_s += seconds;
    run->cpu_s += seconds * cpus;
    phases_summarize(run, run->timeline);
}

static struct run *begun_at(int64_t start_us)
{
    struct run *run = job_on(NULL);
    run->start_us = start_us;
    run->runtime_s = 0;
    run->measured_s = NAN;
    run->timeline = timeline_new(start_us, US_PER_S);
    run->parts |= RUN_TIMELINE;
    return run;
}

static double random_between(uint64_t *seed, double least, double most)
{
    return least + (most - least) * (double)random_below(seed, 10000) / 10000;
}

static void planted_phases_are_found_inside_their_buckets(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        double scale = round % 2 ? 1 : 3000, cpus = (double)(2 + random_below(&seed, 15));
        double serial_s = scale * random_between(&seed, 2, 6);
        double parallel_s = scale * random_between(&seed, 3, 6);
        double hung_s = scale * random_between(&seed, 2, 6);
        AUTO_RUN struct run *run = begun_at(EPOCH_US + (int64_t)random_below(&seed, US_PER_S));
        add_phase(run, serial_s, 1);
        add_phase(run, parallel_s, cpus);
        double slack_s = 0.16 * (double)run->timeline->width_us / US_PER_S;
        assert_near(run->serial_s, serial_s, slack_s);
        assert_near(run->serial_cpu_s, serial_s, 2 * slack_s);
        assert_near(run->serial_tail_s + run->stalled_s, 0, 0);
        assert_near(run->working_cpus, cpus, 0.01);

        add_phase(run, hung_s, 0);
        slack_s = 0.06 * (double)run->timeline->width_us / US_PER_S;
        assert_near(run->stalled_s, hung_s, slack_s);
        assert_near((double)(run->stall_start_us - run->start_us) / US_PER_S, serial_s + parallel_s,
                    slack_s);
    }
}

static void time_that_was_not_watched_is_no_stall(UNUSED void **state)
{
    AUTO_RUN struct run *run = begun_at(EPOCH_US);
    add_phase(run, 5, 4);
    timeline_extend(run->timeline, EPOCH_US + 50 * US_PER_S);
    add_phase(run, 5, 4);
    assert_near(run->stalled_s + run->serial_s, 0, 0);
}

static void a_job_stalls_while_all_of_its_nodes_do(UNUSED void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 200; round++) {
        AUTO_RUN_LIST struct run_list nodes = {0};
        int64_t from = 0, until = 100;
        for (int i = 0; i < 3; i++) {
            int64_t first = 2 + (int64_t)random_below(&seed, 30);
            int64_t length = (int64_t)random_below(&seed, 60);
            struct run *node = begun_at(EPOCH_US);
            add_phase(node, (double)first, 1);
            if (length)
                add_phase(node, (double)length, 0);
            add_phase(node, (double)(100 - first - length), 1);
            run_list_add(&nodes, node);
            from = MAX(from, first);
            until = MIN(until, first + length);
        }
        AUTO_RUN struct run *job = run_merge_all(&nodes);
        assert_near(job->stalled_s, (double)MAX(until - from, 0), 1e-6);
    }
}

static double option(const json_t *lines, const char *name)
{
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const char *at = strstr(json_string_value(json_array_get(lines, i)), name);
        if (at)
            return strtod(at + strlen(name), NULL);
    }
    return NAN;
}

static void a_corrected_shape_fits_the_nodes_and_the_work(UNUSED void **state)
{
    AUTO(metrics_unref) struct metrics *metrics = metrics_builtin();
    uint64_t seed = 3;
    int corrected = 0;
    for (int round = 0; round < 2000; round++) {
        AUTO_RUN struct run *run = job_on(NULL);
        int64_t on_node = 1 + (int64_t)random_below(&seed, 64);
        run->partition = xstrdup("p");
        run->nodes = run->merged_nodes = 2 + (int64_t)random_below(&seed, 8);
        run->idle_nodes = (int64_t)random_below(&seed, (uint64_t)run->nodes);
        int64_t working = run->nodes - run->idle_nodes;
        int64_t ranks = 1 + (int64_t)random_below(&seed, (uint64_t)on_node);
        int64_t threads = 1 + (int64_t)random_below(&seed, (uint64_t)(on_node / ranks));
        run->cpu_count = on_node * run->nodes;
        run->ranks = run->processes = ranks * working;
        run->used_launcher = 1;
        run->cpu_s = 100.0 * (double)(run->ranks * threads);
        run->idle_cpus = run->cpu_count - run->ranks * threads;

        AUTO_JSON json_t *findings = findings_json(run, metrics, NULL);
        AUTO_JSON json_t *lines = sbatch_lines(run, findings);
        if (!json_array_size(lines))
            continue;
        corrected++;
        assert_near(option(lines, "--nodes="), (double)working, 0);
        assert_near(option(lines, "--ntasks="), (double)run->ranks, 0);
        assert_in_range((int64_t)option(lines, "--cpus-per-task="), threads, on_node / ranks);
    }
    assert_true(corrected > 1500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(planted_phases_are_found_inside_their_buckets),
        cmocka_unit_test(time_that_was_not_watched_is_no_stall),
        cmocka_unit_test(a_job_stalls_while_all_of_its_nodes_do),
        cmocka_unit_test(a_corrected_shape_fits_the_nodes_and_the_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
