/* The findings that follow from planted samples. */
#include "lib/analysis/findings.h"
#include "lib/profile/profile_format.h"
#include "lib/profile/run_profile.h"
#include "lib/runs/merge.h"
#include "tests/unit/check.h"

/* The chance that a rank waits at that time. */
typedef double plan(int rank, double time_s);

static struct run *sample_job(plan *waits, enum category where, int first_rank, int ranks,
                              double runtime_s, double interval_s)
{
    uint64_t seed = 11 + (uint64_t)first_rank;
    struct run *run = run_new();
    run->parts = RUN_ALL_PARTS;
    run->runtime_s = run->measured_s = runtime_s;
    run->cpu_s = runtime_s * ranks;
    run->cpu_count = run->busy_threads = ranks;
    for (int tick = 1; tick * interval_s <= runtime_s; tick++)
        for (int rank = first_rank; rank < first_rank + ranks; rank++) {
            bool waiting =
                (double)random_below(&seed, 1000) < 1000 * waits(rank, tick * interval_s);
            run_add_profile_sample(
                run, &(struct profile_sample){1, interval_s, tick * interval_s, NULL, "module",
                                              waiting ? where : CATEGORY_APPLICATION, rank,
                                              100 + rank, 100 + rank});
        }
    run_summarize_profile(run, run->profile);
    run->imbalance = run->work_imbalance ? run->work_imbalance : 1;
    return run;
}

/* Each code and message, in one text that lasts until the next call. */
static const char *findings_of(const struct run *run)
{
    static char text[4096];
    AUTO(metrics_unref) struct metrics *metrics = metrics_builtin();
    AUTO_JSON json_t *findings = findings_json(run, metrics, NULL);
    AUTO_BUF struct buf all = {0};
    for (size_t i = 0; i < json_array_size(findings); i++)
        buf_printf(&all, "[%s] %s", json_get_text(json_array_get(findings, i), "code"),
                   json_get_text(json_array_get(findings, i), "message"));
    snprintf(text, sizeof(text), "%s", buf_text(&all));
    return text;
}

static double few_work(int rank, UNUSED double time_s)
{
    return rank == 2 || rank == 3 || rank == 6 ? 0.02 : 0.8;
}

static double all_work(UNUSED int rank, UNUSED double time_s)
{
    return 0.06;
}

static double all_talk(UNUSED int rank, UNUSED double time_s)
{
    return 0.5;
}

static double deadlock(UNUSED int rank, double time_s)
{
    return time_s > 2 ? 1 : 0.05;
}

static double one_goes_on(int rank, double time_s)
{
    return rank ? deadlock(rank, time_s) : 0;
}

static void the_awaited_ranks_are_named(UNUSED void **state)
{
    AUTO_RUN struct run *run = sample_job(few_work, CATEGORY_MPI, 0, 8, 3, 0.01);
    assert_contains(findings_of(run), "[mpi-wait]");
    assert_contains(findings_of(run), "The others wait for ranks 2-3,6,");
    assert_near(run->imbalance, 0.98 * 8 / (3 * 0.98 + 5 * 0.2), 0.1);
    assert_contains(findings_of(run), "[imbalance]");
}

static void a_long_sleep_first_hides_no_imbalance(UNUSED void **state)
{
    AUTO_RUN struct run *run = sample_job(few_work, CATEGORY_MPI, 0, 8, 3, 0.01);
    run->profile->last_s += 100;
    run_summarize_profile(run, run->profile);
    assert_near(run->work_imbalance, run->imbalance, 0);

    run->start_us = run->stall_start_us = US_PER_S;
    run->stalled_s = 100;
    run->runtime_s = run->measured_s = 103;
    assert_contains(findings_of(run), "[stalled]");
    assert_contains(findings_of(run), "[mpi-wait]");
}

static void they_are_named_across_nodes(UNUSED void **state)
{
    AUTO_RUN struct run *a = sample_job(few_work, CATEGORY_MPI, 0, 2, 3, 0.01);
    AUTO_RUN struct run *b = sample_job(few_work, CATEGORY_MPI, 2, 2, 3, 0.01);
    AUTO_RUN struct run *c = sample_job(few_work, CATEGORY_MPI, 4, 4, 3, 0.01);
    AUTO_RUN struct run *two = run_merge(a, b), *job = run_merge(two, c);
    assert_contains(findings_of(a), "No rank stands out");
    assert_contains(findings_of(job), "The others wait for ranks 2-3,6,");
    assert_near(two->node_imbalance, 0.98 * 2 / 1.18, 0.1);
    assert_int_equal(job->profile->tables[PROFILE_RANKS].count, 8);
}

static void even_work_or_few_samples_give_no_finding(UNUSED void **state)
{
    AUTO_RUN struct run *even = sample_job(all_work, CATEGORY_MPI, 0, 8, 3, 0.01);
    AUTO_RUN struct run *brief = sample_job(few_work, CATEGORY_MPI, 0, 8, 10, 1);
    /* Many samples, but only three moments. */
    AUTO_RUN struct run *wide = sample_job(all_talk, CATEGORY_MPI, 0, 128, 3, 1);
    assert_string_equal(findings_of(even), "");
    assert_string_equal(findings_of(brief), "");
    assert_string_equal(findings_of(wide), "");
}

static void chance_among_many_ranks_is_no_imbalance(UNUSED void **state)
{
    AUTO_RUN struct run *run = sample_job(all_talk, CATEGORY_MPI, 0, 128, 40, 1);
    assert_contains(findings_of(run), "No rank stands out");
    assert_near(run->imbalance, 1, 0.1);

    /* Ranks that are kept off their CPUs explain that waiting. */
    run->wait_s = run->mpi_s;
    assert_null(strstr(findings_of(run), "[mpi-wait]"));
}

static void threads_at_a_barrier_are_named(UNUSED void **state)
{
    AUTO_RUN struct run *run = sample_job(few_work, CATEGORY_THREADING, 0, 4, 3, 0.01);
    assert_contains(findings_of(run), "[thread-wait]");
    assert_null(strstr(findings_of(run), "mpi"));

    AUTO(metrics_unref) struct metrics *metrics = metrics_builtin();
    run->wait_s = run->cpu_s;
    AUTO_JSON json_t *findings = findings_json(run, metrics, NULL);
    assert_contains(json_get_text(findings_find(findings, "thread-wait"), "advice"),
                    "a core of its own first");
}

static void ranks_that_stay_in_mpi_are_stalled(UNUSED void **state)
{
    AUTO_RUN struct run *run = sample_job(deadlock, CATEGORY_MPI, 0, 4, 6, 0.01);
    assert_near(run->mpi_stall_s, 4, 0.05);
    assert_contains(findings_of(run), "[stalled]");
    assert_null(strstr(findings_of(run), "[mpi-wait]"));

    /* The launcher sleeps before it kills them. */
    run->stalled_s = 2;
    assert_contains(findings_of(run), "left MPI");
    assert_null(strstr(findings_of(run), "did nothing"));
    run->stalled_s = NAN;

    /* Neither a restart of the daemon nor the launcher's last moment hides it. */
    AUTO_BUF struct buf data = {0};
    profile_pack(run->profile, &data);
    profile_free(run->profile);
    run->profile = profile_unpack(data.data, data.length, NULL);
    run_add_profile_sample(run, &(struct profile_sample){1, 0.01, 6, "main", "mpirun", .rank = -1});
    run_add_profile_sample(
        run, &(struct profile_sample){1, 0.01, 7, NULL, "libopen-pal", CATEGORY_MPI, .rank = -1});
    run_summarize_profile(run, run->profile);
    assert_near(run->mpi_stall_s, 4, 0.05);

    run->state = RUN_FINISHED;
    run->outcome = OUTCOME_COMPLETED;
    assert_null(strstr(findings_of(run), "[stalled]"));
}

static void work_until(struct run *run, double end_s)
{
    for (int tick = (int)(100 * run->profile->last_s) + 1; tick <= 100 * end_s; tick++)
        run_add_profile_sample(run, &(struct profile_sample){1, 0.01, tick / 100.0, "on_signal",
                                                             "module", .pid = 100, .tid = 100});
    run_summarize_profile(run, run->profile);
}

static void the_work_of_being_killed_hides_no_deadlock(UNUSED void **state)
{
    AUTO_RUN struct run *run = sample_job(deadlock, CATEGORY_MPI, 0, 4, 6, 0.01);
    run->state = RUN_RUNNING;
    work_until(run, 6.3);
    assert_null(strstr(findings_of(run), "[stalled]"));

    run->state = RUN_FINISHED;
    work_until(run, 6.5);
    assert_near(run->mpi_stall_s, 4, 0.05);
    assert_contains(findings_of(run), "[stalled]");

    work_until(run, 8);
    assert_null(strstr(findings_of(run), "[stalled]"));
}

static void one_rank_at_work_is_no_stall(UNUSED void **state)
{
    AUTO_RUN struct run *a = sample_job(one_goes_on, CATEGORY_MPI, 0, 200, 100, 1);
    AUTO_RUN struct run *b = sample_job(one_goes_on, CATEGORY_MPI, 200, 8, 100, 1);
    AUTO_RUN struct run *job = run_merge(a, b);
    assert_null(strstr(findings_of(a), "[stalled]"));
    assert_null(strstr(findings_of(job), "[stalled]"));
    assert_contains(findings_of(job), "The others wait for rank 0,");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_awaited_ranks_are_named),
        cmocka_unit_test(a_long_sleep_first_hides_no_imbalance),
        cmocka_unit_test(they_are_named_across_nodes),
        cmocka_unit_test(even_work_or_few_samples_give_no_finding),
        cmocka_unit_test(chance_among_many_ranks_is_no_imbalance),
        cmocka_unit_test(threads_at_a_barrier_are_named),
        cmocka_unit_test(ranks_that_stay_in_mpi_are_stalled),
        cmocka_unit_test(the_work_of_being_killed_hides_no_deadlock),
        cmocka_unit_test(one_rank_at_work_is_no_stall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
