/* Blocks, minutes and retention, as SQL shows them. */
#include <sys/stat.h>

#include "tests/unit/samples/node.h"

#define CYCLES_IN(table) "SELECT count(*), sum(value) FROM " table " WHERE event = 'cycles'"

static void every_form_agrees_before_and_after_compaction(void **state)
{
    struct node *node = *state;
    node->cpus = 70;
    node->noise = 1;
    node_run_for(node, 700);
    assert_rows_soon(node, "SELECT count(*) >= 3 FROM blocks", "1");
    assert_rows(node, "SELECT count(*) > 0 FROM staged", "1");
    AUTO_FREE char *before = xstrdup(node_query(node, CYCLES_IN("samples")));
    assert_contains(before, "49000|");

    node_close(node);
    assert_rows(node, "SELECT count(*) FROM staged", "0");
    assert_rows(node, CYCLES_IN("samples"), before);
    assert_rows(node, "SELECT 49000, sum(value) FROM sample_totals WHERE event = 'cycles'", before);
    assert_rows(node, "SELECT 49000, sum(value) FROM minute_samples WHERE event = 'cycles'",
                before);
    assert_rows(node, "SELECT 49000, sum(cycles) FROM run_minutes", before);
    assert_rows(node, "SELECT count(*), sum(span_ms) FROM minutes WHERE cpu = 69", "12|700000");
}

static void filters_give_what_sqlite_would(void **state)
{
    struct node *node = *state;
    node->cpus = 40;
    node->noise = 2;
    node_run_for(node, 30);
    node_close(node);
    node_open(node);
    node->run = 2;
    node_run_for(node, 20);
    node->idle = true;
    node_run_for(node, 10);
    static const char *const filters[][2] = {
        {"time > '2027-01-02T09:00:10Z'", "4000"},
        {"time >= '2027-01-02 09:00:10'", "4080"},
        {"time <= '2027-01-02T09:00:10Z'", "800"},
        {"time < '2027-01-02t09:00:10z'", "720"},
        {"time = '2027-01-02T11:00:10+02:00'", "80"},
        {"time > '2027-01-02T09:00:09.9995Z' AND time < '2027-01-02T09:00:10.0005Z'", "80"},
        {"time BETWEEN '2027-01-02' AND '2027-01-02 09:01'", "4800"},
        {"time > 1798880450", "800"},
        {"time_us > 1798880459000000", "80"},
        {"time > NULL", "0"},
        {"cpu = 33", "120"},
        {"cpu = '33'", "120"},
        {"cpu > 30.5 AND cpu <= 32", "240"},
        {"cpu IN (1, 39, 4000, -5)", "240"},
        {"cpu < 'x'", "4800"},
        {"job_id = 'job1'", "2400"},
        {"job_id = 'JOB2' COLLATE NOCASE", "1600"},
        {"job_id IS NULL", "800"},
        {"job_id = 'job2' AND event = 'cycles' AND cpu = 3", "20"},
        {"event IN ('cpu_ns', 'gpu_uj', '')", "2400"},
        {"run = 2", "1600"},
    };
    for (size_t i = 0; i < ARRAY_LEN(filters); i++) {
        const char *filter = filters[i][0];
        /* SQLite does not hand a CASE down to the table. */
        AUTO_FREE char *sql = xasprintf(
            "SELECT count(*), sum(value) IS (SELECT sum(value) FROM sample_totals WHERE %s),"
            " count(*) = (SELECT count(CASE WHEN %s THEN 1 END) FROM samples) FROM samples WHERE "
            "%s",
            filter, filter, filter);
        AUTO_FREE char *expected = xasprintf("%s|1|1", filters[i][1]);
        if (!streq(node_query(node, sql), expected))
            fail_msg("%s gives %s", filter, node_query(node, sql));
    }
    assert_contains(node_query(node, "SELECT * FROM samples WHERE time > 'noon'"), "not a time");
    assert_contains(node_query(node, "SELECT time FROM sample_totals"), "no time of its own");
}

static void the_open_minute_shows_at_a_runs_end_and_is_never_doubled(void **state)
{
    struct node *node = *state;
    node_run_for(node, 5);
    writer_put_run(node->writer, node_new_run(1, RUN_FINISHED));
    node_flush(node);
    assert_rows(node, "SELECT * FROM minute_samples WHERE cpu = 1 AND event = 'cycles'",
                "2027-01-02T09:00:00Z|1|job1|cycles|10000");
    node_run_for(node, 5);
    node_close(node);
    assert_rows(node, "SELECT span_ms, cycles FROM minutes WHERE cpu = 1", "10000|20000");
    node_open(node);
    node_run_for(node, 51);
    assert_rows(node, "SELECT span_ms, cycles FROM minutes WHERE cpu = 1", "60000|120000");
}

static void resting_ticks_are_scaled_and_missing_ones_are_not(void **state)
{
    struct node *node = *state;
    node_run_for(node, 10);
    node->items[CYCLES] = SAMPLE_RESTING;
    node_run_for(node, 20);
    node->items[CYCLES] = SAMPLE_MISSING;
    node_run_for(node, 40);
    node_close(node);
    assert_rows(node, "SELECT cycles, cpu_ns FROM minutes WHERE cpu = 0", "60000|60000;|10000");
    assert_rows(node, CYCLES_IN("samples"), "20|40000");
    assert_rows(node, CYCLES_IN("sample_totals"), "2|120000");
}

static void any_event_name_gets_a_column(void **state)
{
    struct node *node = *state;
    static const char *const events[] = {"cycles", "CYCLES",    "time",
                                         "value",  "a\"b'; --", "time#3"};
    for (size_t i = 0; i < ARRAY_LEN(events); i++) {
        node->event = events[i];
        node_run_for(node, 15 + (int)i);
    }
    node_close(node);
    for (int i = 0; i < (int)ARRAY_LEN(events); i++) {
        char *sql = sqlite3_mprintf("SELECT sum(value) FROM minute_samples WHERE event = %Q UNION "
                                    "SELECT sum(value) FROM samples WHERE event = %Q",
                                    events[i], events[i]);
        AUTO_FREE char *expected = xasprintf("%d", 4000 * (15 + i));
        assert_rows(node, sql, expected);
        sqlite3_free(sql);
    }
}

static void clock_steps_lose_nothing(void **state)
{
    struct node *node = *state;
    static const int64_t steps_s[] = {0, -90, 400 * 86400, -800 * 86400};
    for (size_t i = 0; i < ARRAY_LEN(steps_s); i++) {
        node->time_us += steps_s[i] * US_PER_S;
        node_run_for(node, 150);
    }
    node_close(node);
    assert_rows(node, CYCLES_IN("samples"), "1200|2400000");
    assert_rows(node, "SELECT sum(cycles) FROM minutes", "2400000");
    assert_rows(node, CYCLES_IN("samples") " AND time = '2027-01-02 09:02'", "4|8000");
}

static void old_samples_go_and_runs_stay(void **state)
{
    struct node *node = *state;
    writer_set_retention(node->writer,
                         &(struct retention){600 * NS_PER_S, 3600 * NS_PER_S, 1 << 30});
    writer_put_run(node->writer, node_new_run(1, RUN_FINISHED));
    node_flush(node);
    AUTO_FREE char *run = xstrdup(node_query(node, "SELECT * FROM runs"));
    node->span_us = 30 * US_PER_S;
    node_run_for(node, 480);
    node_close(node);
    assert_rows(node, "SELECT min(time) FROM samples", "2027-01-02T12:50:30.000Z");
    assert_rows(node, "SELECT min(time), count(*) FROM minute_samples WHERE event = 'cycles'",
                "2027-01-02T12:00:00Z|120");
    assert_rows(node, "SELECT count(*) FROM run_minutes", "60");
    assert_rows(node, "SELECT * FROM runs", run);
    node_open(node);
    assert_soon(node_status(node).oldest_minute_us == (START_S + 3 * 3600) * US_PER_S);
    assert_int_equal(node_status(node).oldest_full_us, (START_S + 4 * 3600 - 570) * US_PER_S);
}

static off_t size_of(const struct node *node)
{
    struct stat about;
    assert_int_equal(stat(node->path, &about), 0);
    return about.st_size;
}

static void the_cap_takes_full_resolution_first_and_the_file_shrinks(void **state)
{
    struct node *node = *state;
    node_close(node);
    off_t empty = size_of(node);
    node->retention.max_bytes = 400000;
    node->cpus = 64;
    node->noise = 3;
    node_open(node);
    node_run_for(node, 2400);
    node_close(node);
    assert_in_range(size_of(node) - empty, 200000, 400000);
    assert_rows(node, "SELECT count(*) FROM minutes WHERE cpu = 0", "40");
    assert_rows(node, "SELECT min(time) > '2027-01-02T09:10', max(time) FROM samples",
                "1|2027-01-02T09:40:00.000Z");

    node->retention.max_bytes = 80000;
    node_open(node);
    assert_rows_soon(node, "SELECT count(*) BETWEEN 5 AND 30 FROM minutes WHERE cpu = 0", "1");
    node_close(node);
    assert_in_range(size_of(node) - empty, 0, 80000);
}

static void a_cap_smaller_than_a_minute_holds(void **state)
{
    struct node *node = *state;
    node->retention.max_bytes = 100000;
    writer_set_retention(node->writer, &node->retention);
    node->cpus = 64;
    node->noise = 4;
    node->span_us = 10000;
    node_run_for(node, 1500);
    assert_soon(node_status(node).sample_bytes <= 100000);
    node_close(node);
    assert_rows(node, "SELECT sum(cpu_ns) FROM minutes WHERE cpu = 5", "1500000");
}

static void a_damaged_block_is_reported_and_holds_nothing_up(void **state)
{
    struct node *node = *state;
    node->noise = 5;
    node_run_for(node, 30);
    AUTO(db_close) sqlite3 *db = NULL;
    sqlite3_open(node->path, &db);
    sqlite3_busy_timeout(db, 30000);
    assert_int_equal(db_script(db,
                               "UPDATE staged SET header = x'07' WHERE id / 128 = 10000000;"
                               "UPDATE staged SET data = zeroblob(9) WHERE id / 128 = 20000000",
                               NULL),
                     0);
    node_run_for(node, 60);
    node_close(node);
    assert_rows(node, "SELECT count(*) FROM staged", "0");
    assert_contains(node_query(node, CYCLES_IN("samples")), "is damaged");
    assert_rows(node, "SELECT count(*) FROM samples WHERE time > '2027-01-02 09:00:20'", "280");
}

/* As with BPF: the job's own tracks have its work, and its cohort has the idle energy. */
static void a_member_with_tracks_of_its_own_is_counted_once(void **state)
{
    struct node *node = *state;
    const char *columns[] = {"cpu_ns", "package_uj", "dram_uj", "node_uj", "gpu_uj", "first_id"};
    const int64_t none = SAMPLE_MISSING, work[] = {1000, 30, none, none, none, 2000};
    const struct track tracks[] = {
        {1, 1, "job1", work, WIDTH},
        {40, 1, "job1", work, WIDTH},
        {track_of_member(7), 1, "job1", (int64_t[]){none, 20}, 2},
        {track_of_cohort(7, 1), 0, NULL, (int64_t[]){none, 10}, 2},
        {track_of_cohort(7, 40), 0, NULL, (int64_t[]){none, 10}, 2},
    };
    for (int tick = 0; tick < 10; tick++) {
        node->time_us += node->span_us;
        writer_add_sample(node->writer, &(struct sample){node->time_us, node->span_us, columns,
                                                         WIDTH, 1, tracks, ARRAY_LEN(tracks)});
    }
    node_close(node);
#define ENERGY "SELECT cpu, value, span_s FROM sample_totals WHERE event = 'package_uj'"
    assert_rows(node, ENERGY " ORDER BY cpu", "1|400|10.0;40|400|10.0");
    assert_rows(node, ENERGY " AND cpu = 40 AND job_id = 'job1' AND time > '2027-01-02 09:00:06'",
                "40|160|4.0");
    assert_rows(node, "SELECT cpu, sum(package_uj), sum(first_id) FROM minutes GROUP BY 1",
                "1|400|20000;40|400|20000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NODE_TEST(every_form_agrees_before_and_after_compaction),
        NODE_TEST(filters_give_what_sqlite_would),
        NODE_TEST(the_open_minute_shows_at_a_runs_end_and_is_never_doubled),
        NODE_TEST(resting_ticks_are_scaled_and_missing_ones_are_not),
        NODE_TEST(a_member_with_tracks_of_its_own_is_counted_once),
        NODE_TEST(any_event_name_gets_a_column),
        NODE_TEST(clock_steps_lose_nothing),
        NODE_TEST(old_samples_go_and_runs_stay),
        NODE_TEST(the_cap_takes_full_resolution_first_and_the_file_shrinks),
        NODE_TEST(a_cap_smaller_than_a_minute_holds),
        NODE_TEST(a_damaged_block_is_reported_and_holds_nothing_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
