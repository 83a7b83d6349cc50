#include "collectors/bpf/thread_queue.h"
#include "collectors/tasks.h"
#include "lib/accounting/cgroup_pattern.h"
#include "lib/accounting/node_count.h"
#include "lib/accounting/thread_stats.h"
#include "lib/util/alloc.h"
#include "tests/unit/check.h"

static void patterns_match_whole_components(UNUSED void **state)
{
    struct job_match match;
    assert_true(pattern_match("slurm/uid_{uid}/job_{id}", "/c/slurm/uid_1000/job_7", &match));
    assert_string_equal(match.id, "7");
    assert_int_equal(match.uid, 1000);
    assert_true(pattern_match("run-{id}.scope", "/c/run-a\\x2db.c.scope", &match));
    assert_string_equal(match.id, "a-b.c");
    assert_false(pattern_match("slurm/uid_{uid}/job_{id}", "/c/myslurm/uid_1/job_7", &match));
    assert_false(pattern_match("slurm/uid_{uid}/job_{id}", "/c/slurm/uid_x/job_7", &match));
    assert_false(pattern_match("slurm/uid_{uid}/job_{id}", "/c/slurm/uid_1/job_7/step_0", &match));
    assert_false(pattern_match("a/*/{id}", "/c/a/b/b/7", &match));
    for (const char *const *pattern = builtin_patterns; *pattern; pattern++)
        assert_int_equal(pattern_check(*pattern, NULL), 0);
    assert_true(pattern_is_scheduler_root("n01_slurmstepd.scope"));
    assert_false(pattern_is_scheduler_root("slurmd.service"));
}

static int64_t nodes_of(const char *first, const char *second)
{
    struct node_count count = {0};
    node_count_read(&count, first);
    node_count_read(&count, second);
    return count.nodes;
}

static void nodes_are_counted_from_any_schedulers_list(UNUSED void **state)
{
    uint64_t seed = 14;
    for (int round = 0; round < 200; round++) {
        AUTO_BUF struct buf ranks = {0}, hosts = {0};
        int nodes = 0;
        for (int ranges = 1 + (int)random_below(&seed, 6), rank = 0; ranges--; rank += 2) {
            int more = (int)random_below(&seed, 4);
            buf_printf(&ranks, more ? "%s%d-%d" : "%s%d", nodes ? "," : "FLUX_JOB_RANKS=", rank,
                       rank + more);
            rank += more;
            nodes += more + 1;
        }
        for (int i = 0; i < 2 * nodes; i++)
            buf_printf(&hosts, "%sn%d %d ", i ? "" : "LSB_MCPU_HOSTS=", i % nodes, i + 1);
        assert_int_equal(nodes_of(ranks.data, "PATH=/bin"), nodes);
        assert_int_equal(nodes_of(hosts.data, "LSB_HOSTS=n0"), nodes);
    }
    assert_int_equal(nodes_of("FLUX_JOB_RANKS=[4-7]", ""), 4);
    assert_int_equal(nodes_of("FLUX_JOB_RANKS=3-1", "FLUX_JOB_RANKS=0,,1"), 0);
    assert_int_equal(nodes_of("FLUX_JOB_NNODES=1", "SLURM_JOB_NUM_NODES=8"), 8);
    assert_int_equal(nodes_of("SLURM_JOB_NUM_NODES=8", "FLUX_JOB_NNODES=1"), 8);
}

static void a_pbs_job_and_its_cgroup_are_spelled_alike(UNUSED void **state)
{
    static const char *const pairs[][2] = {
        {"7.s", "7"}, {"7.a.b", "7.1"}, {"7[0].s", "7.1"}, {"7[10].s", "7.11"}};
    char id[JOB_ID_LIMIT + 1];
    struct job_match match;
    for (size_t i = 0; i < ARRAY_LEN(pairs); i++) {
        assert_true(pattern_pbs_id(pairs[i][0], id));
        assert_true(pattern_match("{pbs}", pairs[i][1], &match));
        assert_string_equal(id, match.id);
    }
    assert_false(pattern_pbs_id("7", id) || pattern_pbs_id("7[", id) || pattern_pbs_id("a.s", id));
    assert_false(pattern_match("{pbs}", "7.", &match) || pattern_match("{pbs}", "7.1.2", &match));
}

static void add_row(struct run *run, int pid, int tid, int cpu, double cpu_s)
{
    *APPEND(run->thread_times, run->n_thread_times) =
        (struct run_thread){pid, tid, cpu, "t", cpu_s, 0};
}

static void a_hundred_thousand_threads_keep_the_busy_ones_and_all_the_time(UNUSED void **state)
{
    AUTO_RUN struct run *run = run_new();
    uint64_t seed = 6;
    double total_s = 0;
    for (int pid = 1; pid <= 100000; pid++) {
        double cpu_s = pid % 25000 ? (double)random_below(&seed, 3) / 1000 : 50;
        add_row(run, pid, pid, (int)random_below(&seed, 4), cpu_s);
        total_s += cpu_s;
        if (pid % 2000 == 0)
            thread_stats_merge(run);
    }
    assert_true(run->n_thread_times <= THREAD_LIMIT + 4);
    for (size_t i = 0; i < run->n_thread_times; i++)
        total_s -= run->thread_times[i].cpu_s;
    assert_near(total_s, 0, 1e-6);
    assert_int_equal(thread_stats_count_busy(run).processes, 4);
}

static void helper_threads_are_not_counted(UNUSED void **state)
{
    AUTO_RUN struct run *run = run_new();
    add_row(run, 9, 9, 0, 0.05);
    for (int pid = 10; pid <= 20; pid += 10) {
        add_row(run, pid, pid, 0, 3);
        add_row(run, pid, pid, 1, 3);
        add_row(run, pid, pid + 1, 1, 0.01);
    }
    thread_stats_merge(run);
    assert_int_equal(thread_stats_count_busy(run).processes, 2);
    assert_int_equal(thread_stats_count_busy(run).threads, 1);
}

static void add_span(struct run *run, int pid, int tid, double from_s, double until_s)
{
    add_row(run, pid, tid, 0, until_s - from_s);
    run->thread_times[run->n_thread_times - 1].first_ns = (int64_t)(from_s * NS_PER_S);
    run->thread_times[run->n_thread_times - 1].last_ns = (int64_t)(until_s * NS_PER_S);
}

static void only_what_ran_at_one_time_is_counted(UNUSED void **state)
{
    uint64_t seed = 3;
    for (int round = 0; round < 200; round++) {
        AUTO_RUN struct run *run = run_new();
        int ranks = 1 + (int)random_below(&seed, 6), threads = 1 + (int)random_below(&seed, 4);
        int phases = 1 + (int)random_below(&seed, 5), pid = 0;
        /* Each phase's processes start a moment before the last ones are quite gone. */
        for (int phase = 0; phase < phases; phase++)
            for (int rank = 0; rank < ranks; rank++) {
                pid += 100;
                for (int thread = 0; thread < threads; thread++)
                    add_span(run, pid, pid + thread,
                             1 + phase - (double)random_below(&seed, 20) / 1000, 2 + phase);
            }
        thread_stats_merge(run);
        struct busy_count busy = thread_stats_count_dated(run);
        assert_int_equal(busy.processes, ranks);
        assert_int_equal(busy.threads, threads);
        assert_int_equal(busy.all_threads, ranks * threads);
    }
}

static void a_shell_that_sleeps_is_one_rank(UNUSED void **state)
{
    AUTO_RUN struct run *run = run_new();
    add_row(run, 9, 9, 0, 0.0011);
    add_row(run, 10, 10, 0, 0.0014);
    assert_int_equal(thread_stats_count_busy(run).processes, 1);
}

static void a_rank_may_be_forked_on_another_cpu(UNUSED void **state)
{
    AUTO_RUN struct run *run = run_new();
    *APPEND(run->thread_times, run->n_thread_times) =
        (struct run_thread){9, 9, 0, "slurmstepd", 0.001};
    *APPEND(run->thread_times, run->n_thread_times) = (struct run_thread){9, 9, 1, "solver", 5};
    struct busy_count busy = thread_stats_count_busy(run);
    assert_int_equal(busy.processes, 1);
    assert_int_equal(busy.threads, 1);
}

static void many_short_runs_of_one_program_add_up(UNUSED void **state)
{
    struct programs programs = {0};
    programs_add(&programs, &(struct program_id){"slurmstepd"}, 9);
    programs_add(&programs, &(struct program_id){"make"}, 0.5);
    for (int i = 0; i < 200; i++) {
        struct program_id tool = {0};
        snprintf(tool.name, sizeof(tool.name), "tool%d", i);
        programs_add(&programs, &tool, 0.001);
        programs_add(&programs, &(struct program_id){"cc1"}, 0.01);
    }
    assert_string_equal(programs_top(&programs)->name, "cc1");
}

static void the_top_program_changes_hands(UNUSED void **state)
{
    struct programs programs = {0};
    const struct program_id launcher = {"srun"}, one = {"one"}, two = {"two"};
    assert_int_equal(programs_add(&programs, &launcher, 9), PROGRAM_NOT_TOP);
    assert_null(programs_top(&programs));
    assert_int_equal(programs_add(&programs, &one, 2), PROGRAM_NEW_TOP);
    assert_int_equal(programs_add(&programs, &two, 2.5), PROGRAM_NEW_TOP);
    assert_int_equal(programs_add(&programs, &two, 0.1), PROGRAM_STILL_TOP);
    assert_int_equal(programs_add(&programs, &two, -1), PROGRAM_NOT_TOP);
    assert_string_equal(programs_top(&programs)->name, "one");
}

static void a_name_cannot_forge_the_rest_of_a_stat_line(UNUSED void **state)
{
    struct task_stat stat;
    assert_int_equal(
        task_parse_stat("7 (a) Z 1 (b) R 42 7 7 0 -1 0 0 0 0 0 100 50 0 0 20 0 1 0 999 "
                        "0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 17 5",
                        &stat),
        0);
    assert_string_equal(stat.name, "a) Z 1 (b");
    assert_true(stat.parent == 42 && stat.cpu == 5 && stat.start_ticks == 999);
    assert_near(stat.own_ns, 150e9 / (double)sysconf(_SC_CLK_TCK), 1);
}

static void mpi_knows_its_ranks_better_than_slurm(UNUSED void **state)
{
    static const char block[] = "SLURM_STEP_NUM_TASKS=1\0OMPI_COMM_WORLD_SIZE=8\0PMI_SIZE=x\0"
                                "SLURM_JOB_NAME=relax\0SECRET=1";
    struct process_private facts = {0};
    process_parse_environment(block, sizeof(block) - 1, &facts);
    assert_int_equal(facts.ranks, 8);
    assert_int_equal(facts.job_variables_size, sizeof("SLURM_JOB_NAME=relax"));
    assert_string_equal(facts.job_variables, "SLURM_JOB_NAME=relax");
}

static void only_a_jobs_own_memory_is_placed(UNUSED void **state)
{
    struct process_private facts = {0};
    process_parse_mapping("7f00 default anon=3 dirty=3 N0=1 N2=2 kernelpagesize_kB=2048", &facts);
    process_parse_mapping("7f10 default file=/lib/libc.so mapped=9 N0=9 kernelpagesize_kB=4",
                          &facts);
    assert_near(facts.numa_bytes[0], 2 << 20, 0);
    assert_near(facts.numa_bytes[2], 4 << 20, 0);
}

static void records_leave_by_thread_and_share_their_executable(UNUSED void **state)
{
    enum { HIGHEST_TID = (1 << 22) - 1 };
    struct thread_queue queue = {0};
    /* Each of 100 threads has a record with the executable, and one without in another batch. */
    for (unsigned batch = 0; batch < 20; batch++) {
        struct exact_thread_record records[10] = {0};
        for (unsigned i = 0; i < ARRAY_LEN(records); i++) {
            uint32_t tid = records[i].key.tid = HIGHEST_TID - (batch * 10 + i) * 37 % 100;
            if ((batch < 10) == tid % 2)
                snprintf(records[i].thread.exe, sizeof(records[i].thread.exe), "%u", tid);
        }
        thread_queue_add(&queue, records, ARRAY_LEN(records));
    }
    for (size_t taken = 0, count; taken < 200; taken += count) {
        AUTO_FREE struct exact_thread_record *records = NULL;
        count = thread_queue_take(&queue, 7, &records);
        assert_int_equal(count, MIN(7, 200 - taken));
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(records[i].key.tid, HIGHEST_TID - 99 + (taken + i) / 2);
            assert_int_equal(strtoul(records[i].thread.exe, NULL, 10), records[i].key.tid);
        }
    }
    assert_null(queue.order);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_whole_components),
        cmocka_unit_test(nodes_are_counted_from_any_schedulers_list),
        cmocka_unit_test(a_pbs_job_and_its_cgroup_are_spelled_alike),
        cmocka_unit_test(a_hundred_thousand_threads_keep_the_busy_ones_and_all_the_time),
        cmocka_unit_test(records_leave_by_thread_and_share_their_executable),
        cmocka_unit_test(helper_threads_are_not_counted),
        cmocka_unit_test(only_what_ran_at_one_time_is_counted),
        cmocka_unit_test(a_shell_that_sleeps_is_one_rank),
        cmocka_unit_test(a_rank_may_be_forked_on_another_cpu),
        cmocka_unit_test(many_short_runs_of_one_program_add_up),
        cmocka_unit_test(the_top_program_changes_hands),
        cmocka_unit_test(a_name_cannot_forge_the_rest_of_a_stat_line),
        cmocka_unit_test(mpi_knows_its_ranks_better_than_slurm),
        cmocka_unit_test(only_a_jobs_own_memory_is_placed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
