/* What open jobs write grows no faster than they do, and a crash loses none of it. */
#include "daemon/jobs/job_record.h"
#include "lib/util/alloc.h"
#include "store/db.h"
#include "tests/unit/lifecycle/rig.h"

enum { CPUS = 64, JOBS = 12 };
static char machine[] = "{\"topology\": \"pack:1 core:64 pu:1\","
                        " \"busy\": {\"0-15\": 1, \"16-63\": 0.25}}";

static void commit(struct rig *rig)
{
    assert_true(writer_wait(rig->writer, writer_flush(rig->writer, true), 60 * NS_PER_S));
}

static int add_tally(sqlite3 *db, UNUSED void *context, struct error *error)
{
    return db_script(db,
                     "CREATE TABLE written (part, items);"
                     "CREATE TRIGGER added AFTER INSERT ON run_parts BEGIN INSERT INTO written"
                     " VALUES (new.part, json_array_length(new.items)); END;"
                     "CREATE TRIGGER changed AFTER UPDATE ON run_parts BEGIN INSERT INTO written"
                     " VALUES (new.part, json_array_length(new.items)); END",
                     error);
}

static void count_writes(struct rig *rig)
{
    struct error error;
    assert_int_equal(writer_call(rig->writer, add_tally, NULL, &error), 0);
}

static int64_t ask(struct rig *rig, const char *sql)
{
    AUTO_BORROWED struct borrowed reader = {writer_readers(rig->writer)};
    int64_t answer = 0;
    commit(rig);
    assert_int_equal(read_pool_borrow(reader.pool, &reader.db, NULL), 0);
    assert_int_equal(db_integers(reader.db, sql, &answer, 1, NULL), 1);
    return answer;
}

static void apply(struct rig *rig)
{
    lifecycle_dispatch(rig->lifecycle);
    rig_settle(rig);
}

static void tick(struct rig *rig)
{
    usleep(20000);
    lifecycle_sample(rig->lifecycle, SAMPLE_TICK, 0);
    sampler_store(lifecycle_jobs(rig->lifecycle)->sampler, rig->writer);
}

static void crash_and_start(struct rig *rig)
{
    commit(rig);
    rig_settle(rig);
    lifecycle_free(TAKE(rig->lifecycle));
    rig_start(rig);
}

static void list_runs(struct rig *rig, struct run_list *runs)
{
    const struct job_table *table = lifecycle_jobs(rig->lifecycle);
    for (size_t i = 0; i < table->count; i++)
        run_list_add(runs, job_snapshot(table->jobs[i], table->sampler, RUN_ALL_PARTS, false));
}

static bool admits_gap(const struct run *run)
{
    return run->reason && strstr(run->reason, "per-CPU totals do not add up");
}

static void assert_same_cpus(const struct run *run, const struct run *expected)
{
    assert_int_equal(run->n_per_cpu, CPUS);
    assert_false(admits_gap(run));
    assert_near(run->cpu_s, expected->cpu_s, 1e-9);
    for (int cpu = 0; cpu < CPUS; cpu++) {
        assert_near(run->per_cpu[cpu].cpu_s, expected->per_cpu[cpu].cpu_s, 1e-7);
        assert_near(run->per_cpu[cpu].values[0], expected->per_cpu[cpu].values[0], 10);
    }
    assert_near(run->per_cpu[0].values[0] / run->per_cpu[CPUS - 1].values[0], 4, 0.01);
}

static void start_jobs(struct rig *rig)
{
    for (int job = 0; job < JOBS; job++) {
        AUTO_FREE char *id = xasprintf("%d", job);
        rig_hook(rig, id, false, "{\"cpus\": \"0-63\"}", 0);
        apply(rig);
    }
}

static void jobs_that_share_cpus_take_turns_and_lose_nothing_in_a_crash(void **state)
{
    struct rig *rig = *state;
    start_jobs(rig);
    count_writes(rig);
    for (int life = 0; life < 2; life++) {
        for (int i = 0; i < 5; i++) {
            tick(rig);
            lifecycle_checkpoint(rig->lifecycle, i == 3);
            commit(rig);
        }
        if (life == 0)
            assert_int_equal(ask(rig, "SELECT sum(items) FROM written WHERE part = 'per_cpu'"),
                             5 * CPUS);
        AUTO_RUN_LIST struct run_list before = {0}, after = {0};
        list_runs(rig, &before);
        tick(rig); /* Its samples are stored, but the runs' totals lack them. */
        crash_and_start(rig);
        crash_and_start(rig);
        list_runs(rig, &after);
        assert_int_equal(after.count, JOBS);
        for (int job = 0; job < JOBS; job++)
            assert_same_cpus(after.runs[job], before.runs[job]);
    }
}

static int drop_samples(sqlite3 *db, UNUSED void *context, struct error *error)
{
    return db_script(db, "DELETE FROM staged; DELETE FROM blocks", error);
}

static void totals_that_no_samples_make_up_say_so(void **state)
{
    struct rig *rig = *state;
    start_jobs(rig);
    tick(rig);
    lifecycle_checkpoint(rig->lifecycle, false);
    commit(rig);
    struct error error;
    assert_int_equal(writer_call(rig->writer, drop_samples, NULL, &error), 0);
    crash_and_start(rig);
    crash_and_start(rig);

    AUTO_RUN_LIST struct run_list runs = {0};
    list_runs(rig, &runs);
    assert_int_equal(runs.count, JOBS);
    int gaps = 0;
    for (size_t job = 0; job < runs.count; job++) {
        const struct run *run = runs.runs[job];
        assert_int_equal(admits_gap(run), run->n_per_cpu == 0);
        assert_null(run->limits);
        gaps += admits_gap(run);
    }
    assert_int_equal(gaps, JOBS - 1); /* One had its turn. */
}

static void a_further_step_rewrites_few_others(void **state)
{
    enum { STEPS = 100 };
    struct rig *rig = *state;
    count_writes(rig);
    for (int step = 0; step < STEPS; step++) {
        AUTO_FREE char *name = xasprintf("%d", step);
        AUTO_FREE char *path = xasprintf("%s/job_1/step_%d", rig->folder, step);
        rig_make(rig, "1", name);
        rig_report(rig, EVENT_CGROUP_MADE, "1", name);
        apply(rig);
        assert_int_equal(rmdir(path), 0);
        rig_report(rig, EVENT_CGROUP_REMOVED, "1", name);
        apply(rig);
        /* Otherwise several changes may reach the writer as one. */
        if (step < STEPS / 2)
            commit(rig);
    }
    assert_in_range(ask(rig, "SELECT sum(items) FROM written WHERE part LIKE 'steps%'"), STEPS,
                    9 * STEPS);
    assert_int_equal(ask(rig, "SELECT count(end_us) FROM run_steps"), STEPS);

    AUTO_RUN_LIST struct run_list runs = {0};
    crash_and_start(rig);
    list_runs(rig, &runs);
    assert_int_equal(runs.runs[0]->n_steps, STEPS);
    for (int step = 0; step < STEPS; step++)
        assert_int_equal(strtol(runs.runs[0]->steps[step].name, NULL, 10), step);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate_setup_teardown(
            jobs_that_share_cpus_take_turns_and_lose_nothing_in_a_crash, rig_setup, rig_teardown,
            machine),
        cmocka_unit_test_prestate_setup_teardown(totals_that_no_samples_make_up_say_so, rig_setup,
                                                 rig_teardown, machine),
        RIG_TEST(a_further_step_rewrites_few_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
