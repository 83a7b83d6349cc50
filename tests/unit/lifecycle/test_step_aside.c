/* Which CPUs a profiler gets, and what that does to each job's figures. The machine has four CPUs,
 * and a job's "cgroup" is a folder that lists its processes. */
#include "lib/util/alloc.h"
#include "tests/unit/lifecycle/rig.h"

/* Above any real one. A job's process has this plus its id. */
#define FIRST_PID 5000000
#define OUTSIDER 99
#define ALICE 1000
#define BOB 1001

/* `cpus` may be NULL. Alice has the jobs with odd ids, and Bob the others. */
static void start(struct rig *rig, int id, const char *cpus)
{
    AUTO_FREE char *name = xasprintf("%d", id);
    AUTO_FREE char *folder = xasprintf("%s/job_%d", rig->folder, id);
    AUTO_FREE char *procs = xasprintf("%s/cgroup.procs", folder);
    rig_make(rig, name, NULL);
    FILE *file = fopen(procs, "w");
    assert_true(file && fprintf(file, "%d\n", FIRST_PID + id) > 0 && fclose(file) == 0);
    AUTO_FREE char *list = cpus ? xasprintf(", \"cpus\": \"%s\"", cpus) : xstrdup("");
    AUTO_FREE char *body =
        xasprintf("{\"cgroup\": \"%s\", \"uid\": %d%s}", folder, id % 2 ? ALICE : BOB, list);
    rig_hook(rig, name, false, body, 0);
    lifecycle_dispatch(rig->lifecycle);
    rig_settle(rig);
}

static void end(struct rig *rig, const char *id)
{
    rig_hook(rig, id, true, "{}", 0);
    lifecycle_dispatch(rig->lifecycle);
    rig_settle(rig);
}

static struct profiler profiler_in(int id, enum profiler_kind kind, const char *cpus)
{
    struct profiler profiler = {FIRST_PID + id, id % 2 ? ALICE : BOB, kind, .recent = true};
    assert_int_equal(cpus_parse(cpus, &profiler.cpus, NULL), 0);
    return profiler;
}

static void profile(struct rig *rig, int id, enum profiler_kind kind, const char *cpus)
{
    struct profiler profiler = profiler_in(id, kind, cpus);
    lifecycle_set_profilers(rig->lifecycle, &profiler, 1);
}

/* Checks the CPUs that count nothing in the next interval, and those said to be shared. */
static void expect(struct rig *rig, const char *freed, const char *shared)
{
    const struct sampler *sampler = lifecycle_jobs(rig->lifecycle)->sampler;
    struct cpus silent = {0};
    usleep(2000);
    lifecycle_sample(rig->lifecycle, SAMPLE_COUNTERS, 0);
    for (int cpu = 0; cpu < 4; cpu++)
        if (!(sampler->ledger->counts[cpu].value > 0))
            cpus_add(&silent, cpu);
    AUTO_FREE char *uncounted = cpus_format(&silent), *said = cpus_format(&sampler->aside);
    AUTO_FREE char *kept = cpus_format(&lifecycle_step_aside(rig->lifecycle)->shared);
    assert_string_equal(uncounted, freed);
    assert_string_equal(said, freed);
    assert_string_equal(kept, shared);
}

static void a_job_gets_its_cpus_and_has_the_gap_alone(void **state)
{
    struct rig *rig = *state;
    start(rig, 1, "0-1");
    start(rig, 2, "2-3");
    expect(rig, "", "");
    int64_t from_us = rig_now_us(rig);
    profile(rig, 1, PROFILER_TASKS, "0");
    usleep(100000);
    expect(rig, "0-1", "");
    lifecycle_set_profilers(rig->lifecycle, NULL, 0);
    double longest_s = (double)(rig_now_us(rig) - from_us) / US_PER_S;
    expect(rig, "", "");
    end(rig, "1");
    end(rig, "2");

    struct run_list runs = {0};
    rig_runs(rig, "1", &runs);
    rig_runs(rig, "2", &runs);
    const struct run *profiled = runs.runs[0], *other = runs.runs[1];
    double gap_s = (1 - profiled->counters[0].coverage) * profiled->runtime_s;
    assert_true(gap_s >= 0.1 && gap_s <= longest_s + 1e-3);
    assert_near(profiled->counters[0].value, 2 * 2e9 * (profiled->runtime_s - gap_s), 1e4);
    assert_near(profiled->measured_s, profiled->runtime_s, 1e-6);
    assert_contains(profiled->reason, "a profiler had the hardware counters");
    assert_near(other->counters[0].coverage, 1, 0);
    assert_null(strstr(other->reason, "profiler"));
    run_list_release(&runs);
}

static void a_shared_cpu_stays_with_the_other_job(void **state)
{
    struct rig *rig = *state;
    start(rig, 1, "0-2");
    profile(rig, 1, PROFILER_MSR, "0-2");
    expect(rig, "0-2", "");
    start(rig, 2, "2-3");
    expect(rig, "0-1", "2");
    start(rig, 3, "1");
    expect(rig, "0", "1-2");
    end(rig, "2");
    expect(rig, "0,2", "1");
    struct profiler both[] = {profiler_in(1, PROFILER_MSR, "0-2"),
                              profiler_in(3, PROFILER_CPUS, "1")};
    lifecycle_set_profilers(rig->lifecycle, both, 2);
    expect(rig, "0-2", "");
}

static void the_site_may_always_or_never_allow_it(void **state)
{
    struct rig *rig = *state;
    start(rig, 1, "0-1");
    start(rig, 2, "1-2");
    lifecycle_set_job_pause(rig->lifecycle, JOB_PAUSE_ALWAYS);
    profile(rig, 1, PROFILER_TASKS, "0");
    expect(rig, "0-1", "");
    profile(rig, OUTSIDER, PROFILER_TASKS, "0-3");
    expect(rig, "3", "0-2");
    lifecycle_set_job_pause(rig->lifecycle, JOB_PAUSE_NEVER);
    profile(rig, 1, PROFILER_TASKS, "0");
    expect(rig, "", "");
}

static void a_job_that_nothing_confines_gets_what_others_leave(void **state)
{
    struct rig *rig = *state;
    start(rig, 1, NULL);
    profile(rig, 1, PROFILER_TASKS, "0-3");
    expect(rig, "0-3", "");
    start(rig, 2, "3");
    expect(rig, "0-2", "3");
    start(rig, 4, NULL);
    expect(rig, "", "0-3");
}

static void a_job_that_is_being_set_up_takes_nothing_back(void **state)
{
    struct rig *rig = *state;
    lifecycle_expect_cgroups(rig->lifecycle);
    start(rig, 1, "0-1");
    profile(rig, 1, PROFILER_TASKS, "0-1");
    rig_hook(rig, "4", false, "{\"from_scheduler\": true}", 0);
    start(rig, 2, NULL);
    expect(rig, "0-1", "");
    job_table_find(lifecycle_jobs(rig->lifecycle), SCOPE_SYSTEM, "2")->start_ns -= 3 * NS_PER_S;
    lifecycle_wake(rig->lifecycle);
    expect(rig, "", "0-1");
}

static void outside_jobs_only_tasks_get_free_cpus(void **state)
{
    struct rig *rig = *state;
    start(rig, 2, "0");
    profile(rig, OUTSIDER, PROFILER_CPUS, "0-3");
    expect(rig, "", "");
    profile(rig, OUTSIDER, PROFILER_MSR, "0-3");
    expect(rig, "", "");
    profile(rig, OUTSIDER, PROFILER_TASKS, "0-2");
    expect(rig, "1-2", "0");
}

static void a_profiler_may_come_before_its_job(void **state)
{
    struct rig *rig = *state;
    profile(rig, 1, PROFILER_TASKS, "0");
    start(rig, 1, "0-1");
    profile(rig, 1, PROFILER_TASKS, "0");
    expect(rig, "0-1", "");
}

/* A process of Alice's that no job lists. Unless it is a zombie, it has no CPUs either. */
static void profile_briefly(struct rig *rig, int id, int parent_id, const char *cpus)
{
    struct profiler profiler = profiler_in(id, PROFILER_TASKS, cpus);
    profiler.closed = true;
    profiler.parent = FIRST_PID + parent_id;
    lifecycle_set_profilers(rig->lifecycle, &profiler, 1);
}

static void one_that_ends_unseen_counts_for_the_job_of_its_parent(void **state)
{
    struct rig *rig = *state;
    start(rig, 1, "0-1");
    start(rig, 3, "2-3");
    profile_briefly(rig, 11, 1, "");
    expect(rig, "0-1", "");
    profile_briefly(rig, 13, 1, "");
    expect(rig, "0-1", "");
    profile_briefly(rig, 15, 3, "");
    expect(rig, "2-3", "");
    profile_briefly(rig, 17, 1, "0");
    expect(rig, "0-1", "");
    profile_briefly(rig, 19, OUTSIDER, "");
    expect(rig, "", "");
}

static void the_end_of_a_pause_leaves_a_profiler_its_cpus(void **state)
{
    struct rig *rig = *state;
    start(rig, 1, "2");
    lifecycle_pause(rig->lifecycle, INT64_MAX);
    profile(rig, 1, PROFILER_TASKS, "2");
    lifecycle_pause(rig->lifecycle, 0);
    expect(rig, "2", "");
    lifecycle_set_profilers(rig->lifecycle, NULL, 0);
    expect(rig, "", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_job_gets_its_cpus_and_has_the_gap_alone),
        RIG_TEST(a_shared_cpu_stays_with_the_other_job),
        RIG_TEST(the_site_may_always_or_never_allow_it),
        RIG_TEST(a_job_that_nothing_confines_gets_what_others_leave),
        RIG_TEST(a_job_that_is_being_set_up_takes_nothing_back),
        RIG_TEST(outside_jobs_only_tasks_get_free_cpus),
        RIG_TEST(a_profiler_may_come_before_its_job),
        RIG_TEST(one_that_ends_unseen_counts_for_the_job_of_its_parent),
        RIG_TEST(the_end_of_a_pause_leaves_a_profiler_its_cpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
