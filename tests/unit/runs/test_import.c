#include "lib/runs/json_lines.h"
#include "store/runs/import.h"
#include "tests/unit/runs/stored.h"

static int next_line(void *lines, struct run **run, int64_t *version, struct error *error)
{
    return run_lines_next(lines, run, version, error);
}

static struct import_counts import(sqlite3 *db, const char *text)
{
    AUTO_FREE char *quoted = requoted(text);
    struct run_lines lines = {quoted, strlen(quoted)};
    struct import_counts counts;
    assert_done(runs_import(db, next_line, &lines, IMPORT_BY_HAND, &counts, &failure));
    return counts;
}

static struct import_counts import_node(sqlite3 *db, const char *host, int start, int end,
                                        int cpu_s)
{
    AUTO_FREE char *text = xasprintf("{'id': '7', 'app': 'a', 'ranks': 4, 'host': '%s',"
                                     "'start': %d, 'end': %d, 'cpu_s': %d}",
                                     host, start, end, cpu_s);
    return import(db, text);
}

static void assert_jobs(sqlite3 *db, int jobs, double cpu_s)
{
    assert_near(ask(db, "SELECT count(*) FROM runs WHERE part_of IS NULL"), jobs, 0);
    assert_near(ask(db, "SELECT max(number) FROM runs WHERE part_of IS NULL"), jobs, 0);
    assert_near(ask(db, "SELECT sum(cpu_s) FROM runs WHERE part_of IS NULL"), cpu_s, 0);
    assert_near(ask(db, "SELECT sum(runs) FROM run_configurations WHERE owner = -1"), jobs, 0);
    assert_near(app_total(db, "a", TOTAL_RUNS), jobs, 0);
    assert_near(app_total(db, "a", TOTAL_CPU_S), cpu_s, 0);
}

static void importing_twice_changes_nothing(void **state)
{
    sqlite3 *db = *state;
    assert_int_equal(import(db, FULL_RUN).added, 1);
    int changes = sqlite3_total_changes(db);
    assert_int_equal(import(db, FULL_RUN FULL_RUN).unchanged, 2);
    assert_int_equal(sqlite3_total_changes(db), changes);
    int64_t key;
    assert_done(runs_highest_key(db, &key, &failure));
    assert_int_equal(key, 0);
}

static void only_a_later_version_replaces_a_run(void **state)
{
    sqlite3 *db = *state;
#define RUN "{'id': '7', 'app': 'a', 'host': 'n', 'start': 100, 'runtime_s': 5, "
    assert_int_equal(import(db, RUN "'state': 'running'}").added, 1);
    assert_int_equal(import(db, RUN "'cpu_s': 2, 'cursor': 20}").updated, 1);
    assert_int_equal(import(db, RUN "'cpu_s': 1, 'cursor': 10}").unchanged, 1);
    assert_int_equal(import(db, RUN "'state': 'running'}").unchanged, 1);
    assert_int_equal(import(db, RUN "'cpu_s': 3, 'cursor': 30}").updated, 1);
    assert_jobs(db, 1, 3);
}

static void the_nodes_own_runs_are_never_replaced(void **state)
{
    sqlite3 *db = *state;
    put(db, 1,
        made_run(
            "{'id': '7', 'app': 'a', 'host': 'n', 'start': 100.0005, 'end': 200, 'cpu_s': 1}"));
    assert_int_equal(import_node(db, "n", 100, 200, 50).unchanged, 1);
    assert_jobs(db, 1, 1);
}

static void nodes_join_and_change(void **state)
{
    sqlite3 *db = *state;
    import_node(db, "n1", 100, 200, 1);
    import_node(db, "n2", 101, 201, 2);
    import_node(db, "n3", 99, 199, 4);
    assert_jobs(db, 1, 7);
    assert_int_equal(import_node(db, "n2", 101, 201, 2).unchanged, 1);
    assert_int_equal(import_node(db, "n2", 101, 201, 20).updated, 1);
    assert_jobs(db, 1, 25);
    assert_near(ask(db, "SELECT merged_nodes FROM runs WHERE part_of IS NULL"), 3, 0);

    /* The id came round again: earlier, and on a host that the job has already. */
    import_node(db, "n1", 10, 20, 100);
    import_node(db, "n2", 11, 21, 100);
    import_node(db, "n1", 200, 300, 1000);
    assert_jobs(db, 3, 1225);
    assert_near(ask(db, "SELECT cpu_s FROM runs WHERE part_of IS NULL AND number = 1"), 200, 0);
}

static void a_late_node_joins_two_halves(void **state)
{
    sqlite3 *db = *state;
    import_node(db, "n1", 100, 110, 1);
    import_node(db, "n2", 100, 110, 2);
    import_node(db, "n3", 150, 160, 4);
    import_node(db, "n4", 190, 200, 8);
    import_node(db, "n5", 190, 200, 16);
    assert_jobs(db, 3, 31);
    import_node(db, "n6", 100, 200, 32);
    assert_jobs(db, 1, 63);
    assert_near(ask(db, "SELECT count(*) FROM runs"), 7, 0);
}

static void a_local_run_can_be_one_of_the_nodes(void **state)
{
    sqlite3 *db = *state;
#define OWN "{'id': '7', 'app': 'a', 'host': 'here', 'start': 100, "
    put(db, 1, made_run(OWN "'state': 'running', 'cpu_s': 1}"));
    import_node(db, "there", 100, 200, 10);
    assert_near(app_total(db, "a", TOTAL_RUNS), 0, 0);
    put(db, 1, made_run(OWN "'state': 'running', 'cpu_s': 2}"));
    assert_near(ask(db, "SELECT cpu_s FROM runs WHERE origin = 'merged'"), 12, 0);
    put(db, 1, made_run(OWN "'end': 200, 'cpu_s': 3}"));
    assert_jobs(db, 1, 13);
    assert_int_equal(runs_standing(db, 1, NULL), STANDING_PART);
}

static struct import_counts import_daemon(sqlite3 *db, const char *daemon_id, int start, int end,
                                          int cursor)
{
    AUTO_FREE char *text =
        xasprintf("{'id': '7', 'app': 'a', 'ranks': 4, 'host': 'localhost', 'daemon_id': '%s',"
                  "'start': %d, 'end': %d, 'cpu_s': 1, 'cursor': %d}",
                  daemon_id, start, end, cursor);
    return import(db, text);
}

static void daemons_that_share_a_host_name_are_nodes_of_their_own(void **state)
{
    sqlite3 *db = *state;
    for (size_t round = 0; round < 2; round++) {
        assert_int_equal(import_daemon(db, "a", 100, 200, 1).unchanged, round);
        assert_int_equal(import_daemon(db, "b", 100, 200, 1).unchanged, round);
        assert_int_equal(import_daemon(db, "c", 250, 300, 1).unchanged, round);
        assert_int_equal(import_daemon(db, "d", 101, 300, 1).unchanged, round);
        assert_jobs(db, 1, 4);
    }
    assert_int_equal(import_node(db, "localhost", 101, 300, 1).added, 0);
    assert_int_equal(import_daemon(db, "a", 200, 400, 2).added, 1);
    assert_jobs(db, 2, 5);
}

static void a_run_whose_start_has_moved_is_counted_once(void **state)
{
    sqlite3 *db = *state;
    import_daemon(db, "a", 150, 200, 1);
    assert_int_equal(import_daemon(db, "a", 100, 200, 2).updated, 1);
    assert_int_equal(import_daemon(db, "a", 150, 200, 1).unchanged, 1);
    assert_jobs(db, 1, 1);
    assert_near(ask(db, "SELECT runtime_s FROM runs"), 100, 0);
}

static void summaries_follow_batches_that_add_change_and_merge(void **state)
{
    sqlite3 *db = *state;
    uint64_t seed = 5;
    for (int batch = 0; batch < 12; batch++) {
        AUTO_BUF struct buf text = {0};
        for (int i = 0; i < 60; i++) {
            int job = (int)random_below(&seed, 300);
            buf_printf(&text,
                       "{'id': %d, 'app': 'a', 'uid': %d, 'host': 'n%d', 'start': %d,"
                       "'runtime_s': 9, 'cpu_s': %d}",
                       job, job % 2, (int)random_below(&seed, 2), 1000 + job * job,
                       (int)random_below(&seed, 1000));
        }
        import(db, text.data);
        struct run_filter filter = {"a", NULL, 1, -1, 1200 * US_PER_S, 60000 * US_PER_S};
        AUTO_SNAPSHOT struct snapshot some = {0};
        assert_done(summaries_get(db, &filter, &some, &failure));
        assert_near(snapshot_total(&some, TOTAL_CPU_S),
                    ask(db, "SELECT sum(cpu_s) FROM runs WHERE part_of IS NULL AND uid = 1 "
                            "AND start_us >= 1200e6 AND start_us < 60000e6"),
                    0);
        assert_near(app_total(db, "a", TOTAL_CPU_S),
                    ask(db, "SELECT sum(cpu_s) FROM runs WHERE origin = 'imported'"), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DATABASE_TEST(importing_twice_changes_nothing),
        DATABASE_TEST(only_a_later_version_replaces_a_run),
        DATABASE_TEST(the_nodes_own_runs_are_never_replaced),
        DATABASE_TEST(nodes_join_and_change),
        DATABASE_TEST(a_late_node_joins_two_halves),
        DATABASE_TEST(a_local_run_can_be_one_of_the_nodes),
        DATABASE_TEST(daemons_that_share_a_host_name_are_nodes_of_their_own),
        DATABASE_TEST(a_run_whose_start_has_moved_is_counted_once),
        DATABASE_TEST(summaries_follow_batches_that_add_change_and_merge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
