#include "store/runs/app_runs.h"
#include "store/runs/configurations.h"
#include "store/runs/waste_rows.h"
#include "tests/unit/runs/stored.h"

static struct run *get(sqlite3 *db, int64_t key)
{
    struct run *run = NULL;
    assert_done(runs_get(db, key, RUN_ALL_PARTS, &run, &failure));
    return run;
}

static void keeps_everything_and_shows_it_to_sql(void **state)
{
    sqlite3 *db = *state;
    AUTO_RUN struct run *run = made_run(FULL_RUN);
    run->resume = xstrdup("notes");
    put(db, 1, run_copy(run, RUN_ALL_PARTS));
    AUTO_RUN struct run *back = get(db, 1);
    run->number = 1;
    run->usual_runs = run->usual_unknown_outcomes = 0;
    run->daemon_id = xstrdup(back->daemon_id);
    assert_same_record(run, back);
    assert_near(ask(db, "SELECT length(daemon_id) FROM runs JOIN identity USING (daemon_id)"), 16,
                0);
    assert_string_equal(back->resume, "notes");

    assert_near(ask(db, "SELECT value * coverage FROM run_counters WHERE event = 'cycles'"), 1e12,
                0);
    assert_near(ask(db, "SELECT package_j FROM run_cpus WHERE job_id = '4711' AND cpu = 0"), 3e3,
                0);
    assert_near(ask(db, "SELECT value FROM run_cpu_counters WHERE cpu = 1 AND event LIKE 'ins%'"),
                7.5, 0);
    assert_near(ask(db, "SELECT cpu_s FROM run_steps WHERE step = 'batch' AND app = 'sh'"), 2, 0);
    assert_near(ask(db, "SELECT value FROM run_step_counters WHERE event = 'cycles'"), 11, 0);
    assert_near(ask(db, "SELECT wait_s FROM run_threads WHERE tid = 8 AND name = 'omp'"), 0.5, 0);
    assert_near(ask(db, "SELECT bytes FROM run_memory WHERE numa = 0"), 4096, 0);
}

static void a_counter_may_have_any_name(void **state)
{
    static const char *const names[] = {"a\"b\\", "\":1,\"", "line\nnull", "}", "\xc3\xa9"};
    const double values[] = {-1.5e-9, NAN, 1e29, 0, NAN};
    AUTO_RUN struct run *run = made_run("{'id': 'x', 'start': 1}");
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        *APPEND(run->counters, run->n_counters) =
            (struct run_counter){xstrdup(names[i]), values[i], i ? 1.0 / (double)i : NAN};
    put(*state, 1, run_copy(run, 0));
    AUTO_RUN struct run *back = get(*state, 1);
    run->number = 1;
    run->usual_runs = run->usual_unknown_outcomes = 0;
    run->daemon_id = xstrdup(back->daemon_id);
    assert_same_record(run, back);
}

static void absent_parts_stay_under_their_own_counters(void **state)
{
    sqlite3 *db = *state;
    put(db, 1, made_run(FULL_RUN));
    struct run *later = made_run("{'id': '4711', 'start': 1, 'counters': {'new': 1, 'cycles': 2}}");
    run_drop_parts(later, RUN_CPUS);
    put(db, 1, later);
    AUTO_RUN struct run *back = get(db, 1);
    assert_int_equal(back->n_steps, 0);
    assert_missing(back->per_cpu[0].values[0]);
    assert_near(back->per_cpu[0].values[1], 9e11, 0);
}

static void a_running_job_is_stored_again_in_few_pages(UNUSED void **state)
{
    sqlite3 *db;
    char path[] = "/tmp/coretally-runs-XXXXXX";
    close(mkstemp(path));
    sqlite3_open(path, &db);
    assert_done(db_script(db, "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF", &failure));
    assert_done(db_migrate(db, &failure));

    AUTO_RUN struct run *run = made_run(FULL_RUN);
    run->state = RUN_RUNNING;
    put(db, 1, run_copy(run, RUN_ALL_PARTS));
    run->cpu_s = run->per_cpu[0].cpu_s = 12345;
    int pages, most;
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_WRITE, &pages, &most, true);
    assert_done(db_script(db, "BEGIN", &failure));
    put(db, 1, run_copy(run, RUN_CPUS | RUN_STEPS));
    assert_done(db_script(db, "COMMIT", &failure));
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_WRITE, &pages, &most, true);
    assert_in_range(pages, 1, 3); /* the header, the run and its parts */
    assert_near(ask(db, "SELECT cpu_s FROM runs WHERE number = 1"), 12345, 0);

    replace_string(&run->app, "other");
    put(db, 1, run_copy(run, 0));
    assert_near(ask(db, "SELECT count(*) FROM runs WHERE app = 'other' AND number = 1"), 1, 0);
    db_close(db);
    unlink(path);
}

static void numbers_are_for_each_id_and_scope(void **state)
{
    sqlite3 *db = *state;
    put(db, 1, made_run("{'id': 'a', 'start': 500, 'uid': 5}"));
    put(db, 2, made_run("{'id': 'a', 'start': 600, 'uid': 5, 'scope': 5}"));
    put(db, 3, made_run("{'id': 'a', 'start': 100, 'uid': 6, 'state': 'running'}"));
    put(db, 1, made_run("{'id': 'a', 'start': 500, 'uid': 5, 'exit_code': 1}"));
    assert_near(ask(db, "SELECT group_concat(number, '') + 0 FROM runs NOT INDEXED"), 112, 0);

    int64_t key;
    assert_done(runs_find_id(db, "a", SCOPE_SYSTEM, -1, -1, NULL, &key, &failure));
    assert_int_equal(key, 3);
    assert_done(runs_find_id(db, "a", SCOPE_SYSTEM, -1, 5, NULL, &key, &failure));
    assert_int_equal(key, 1);
    assert_int_equal(runs_find_id(db, "a", SCOPE_SYSTEM, 2, 5, NULL, &key, NULL), -ENOENT);

    AUTO_RUN_LIST struct run_list latest = {0};
    assert_done(runs_load_latest(db, 1, &latest, &failure));
    assert_int_equal(latest.count, 2);
    assert_int_equal(latest.runs[0]->key, 1);
    assert_int_equal(latest.runs[1]->key, 3);
    assert_done(runs_highest_key(db, &key, &failure));
    assert_int_equal(key, 3);
}

static void put_timed(sqlite3 *db, int key, int runtime_s, const char *members)
{
    put(db, key,
        made_run("{'id': '%d', 'app': 'a', 'start': %d, 'runtime_s': %d, %s}", key, 1000 * key,
                 runtime_s, members));
}

static void usual_is_from_earlier_like_runs(void **state)
{
    sqlite3 *db = *state;
    const char *same = "'uid': 5, 'ranks': 2";
    put_timed(db, 1, 10, same);
    put_timed(db, 2, 14, same);
    put_timed(db, 3, 99, "'uid': 6, 'ranks': 2");
    put_timed(db, 4, 99, "'uid': 5, 'ranks': 4");
    put_timed(db, 5, 99, "'uid': 5, 'ranks': 2, 'tags': {'n': '1'}");
    put_timed(db, 6, 99, "'uid': 5, 'ranks': 2, 'state': 'lost'");
    put_timed(db, 7, 99, same);
    put_timed(db, 7, 99, "'uid': 5, 'ranks': 2, 'exit_code': 1");
    put_timed(db, 8, 50, same);
    put_timed(db, 9, 99, same);
    put_timed(db, 8, 50, "'uid': 5, 'ranks': 2, 'exit_code': 0");
    AUTO_RUN struct run *run = get(db, 8);
    assert_int_equal(run->usual_runs, 2);
    assert_near(run->usual_runtime_s, 12, 1e-9);
    assert_near(run->usual_runtime_stddev_s, sqrt(8), 1e-9);
}

static void scaling_takes_inner_runs_and_not_their_allocation(void **state)
{
    sqlite3 *db = *state;
    put_timed(db, 2, 100, "'uid': 5, 'threads': 1, 'within': '1', 'energy_j': {'node': 7}");
    put_timed(db, 3, 25, "'uid': 5, 'threads': 8, 'cpus': '0-7', 'within': '1'");
    put_timed(db, 4, 25, "'uid': 6, 'threads': 8, 'cpus': '0-15', 'energy_j': {'node': 9}");
    put_timed(db, 1, 5000, "'uid': 5, 'cpus': '0-63'");
    AUTO_JSON json_t *all = NULL, *own = NULL;
    assert_done(configurations_scaling(db, "a", -1, &all, &failure));
    assert_int_equal(json_array_size(at_path(all, "studies/0/points")), 2);
    assert_near(figure_at(all, "studies/0/points/1/runs"), 2, 0);
    assert_near(figure_at(all, "studies/0/points/1/efficiency"), 0.5, 1e-12);
    assert_near(figure_at(all, "studies/0/points/1/energy_j"), 9, 0);
    assert_done(configurations_scaling(db, "a", 6, &own, &failure));
    assert_int_equal(json_array_size(at_path(own, "studies/0/points")), 1);
}

/* Close together at every scale, so that spans of all levels are stored. */
static int64_t random_time(uint64_t *seed)
{
    return (INT64_C(100) << 44) - 50 +
           (int64_t)random_below(seed, UINT64_C(1) << (7 + random_below(seed, 41)));
}

static void check_waste(sqlite3 *db, struct run *const *runs, size_t count, int64_t since_us,
                        int64_t until_us)
{
    AUTO(waste_tally_free) struct waste_tally *tally = waste_tally_new();
    assert_done(waste_rows_tally(db, since_us, until_us, tally, &failure));
    AUTO_JSON json_t *rows = waste_rank_users(tally, WASTE_CORE_S, SIZE_MAX);
    for (int64_t uid = 0; uid < 2; uid++) {
        struct run_filter filter = {NULL, NULL, uid, RUN_FINISHED, since_us, until_us, NULL, true};
        double expected = 0, found = 0, core_hours = 0;
        for (size_t i = 0; i < count; i++)
            if (runs[i] && run_filter_matches(&filter, runs[i])) {
                expected++;
                core_hours += 2 * runs[i]->runtime_s / 3600;
            }
        for (size_t i = 0; i < json_array_size(rows); i++) {
            const json_t *row = json_array_get(rows, i);
            if (json_get_figure(row, "uid") != (double)uid)
                continue;
            found += json_get_figure(row, "runs");
            assert_near(json_get_figure(row, "core_hours"), core_hours, 1e-9);
        }
        assert_near(found, expected, 0);
    }
}

static void check_filter(sqlite3 *db, struct run *const *runs, size_t count, uint64_t *seed)
{
    struct run_filter filter = ANY_RUN;
    filter.app = random_below(seed, 2) ? "a" : "";
    filter.uid = (int64_t)random_below(seed, 3) - 1;
    filter.since_us = random_below(seed, 3) ? random_time(seed) : 0;
    filter.without_claims = filter.uid == -1;
    filter.until_us = random_below(seed, 2) ? random_time(seed) : INT64_MAX;
    AUTO_SNAPSHOT struct snapshot expected = {0}, found = {0};
    for (size_t i = 0; i < count; i++)
        if (runs[i] && runs[i]->state != RUN_RUNNING && run_filter_matches(&filter, runs[i]))
            snapshot_add_run(&expected, runs[i]);
    assert_done(summaries_get(db, &filter, &found, &failure));
    assert_near(found.lost, expected.lost, 0);
    assert_int_equal(found.last_us, expected.last_us);
    assert_near(snapshot_total(&found, TOTAL_RUNS), snapshot_total(&expected, TOTAL_RUNS), 0);
    assert_int_equal(found.n_spreads, expected.n_spreads);
    if (expected.n_spreads) {
        assert_near(snapshot_total(&found, TOTAL_RUNTIME_S),
                    snapshot_total(&expected, TOTAL_RUNTIME_S), 0);
        assert_near(found.spreads[0].most, expected.spreads[0].most, 0);
        assert_near(found.spreads[0].moments.squares, expected.spreads[0].moments.squares, 1e-3);
    }

    AUTO_SNAPSHOT struct snapshot brief = {0};
    assert_done(app_runs_sum(db, &filter, &brief, &failure));
    assert_near(brief.lost, expected.lost, 0);
    assert_int_equal(brief.last_us, expected.last_us);
    const enum total ranked[] = {TOTAL_RUNS, TOTAL_RUNTIME_S, TOTAL_CPU_S, TOTAL_GIVEN_CORE_S};
    for (size_t i = 0; i < ARRAY_LEN(ranked); i++)
        assert_near(fmax(snapshot_total(&brief, ranked[i]), -1),
                    fmax(snapshot_total(&expected, ranked[i]), -1), 0);

    check_waste(db, runs, count, filter.since_us, filter.until_us);

    filter.state = (int)random_below(seed, 4) - 1;
    filter.user = random_below(seed, 2) ? "ann" : NULL;
    filter.app = random_below(seed, 2) ? filter.app : NULL;
    size_t matching = 0, listed = 0;
    for (size_t i = 0; i < count; i++)
        matching += runs[i] && run_filter_matches(&filter, runs[i]);
    for (struct run_ref last;; filter.after = &last) {
        AUTO_REFS struct run_refs page = {0};
        assert_done(runs_find(db, &filter, 7, &page, &failure));
        if (!page.count)
            break;
        for (size_t i = 0; i < page.count; i++)
            assert_true(run_filter_matches(&filter, runs[page.items[i].key - 1]));
        listed += page.count;
        last = page.items[page.count - 1];
    }
    assert_int_equal(listed, matching);
}

static void summaries_and_listings_follow_every_change(void **state)
{
    sqlite3 *db = *state;
    struct run *runs[400] = {0};
    uint64_t seed = 3;
    for (int round = 0; round < 800; round++) {
        size_t at = random_below(&seed, ARRAY_LEN(runs));
        struct run *run = made_run("{'id': 'x', 'start': 1, 'runtime_s': %d, 'user': '%s'}",
                                   1 + (int)random_below(&seed, 1000), round % 2 ? "ann" : "bob");
        run->key = (int64_t)at + 1;
        run->cpu_count = 2;
        run->start_us =
            runs[at] && random_below(&seed, 4) ? runs[at]->start_us : random_time(&seed);
        run->state = random_below(&seed, 4) ? RUN_FINISHED : (int)random_below(&seed, 3);
        run->uid = (int64_t)random_below(&seed, 3) - 1;
        run->app = random_below(&seed, 4) ? xstrdup("a") : NULL;
        run->scope = random_below(&seed, 2) ? run->uid : SCOPE_SYSTEM;
        run->claimed = (int64_t)random_below(&seed, 3) - 1;
        run->cpu_s = random_below(&seed, 3) ? (double)random_below(&seed, 3) : NAN;
        run_free(runs[at]);
        runs[at] = run;
        assert_done(runs_put(db, run, &failure));
        if (round % 4 == 0)
            check_filter(db, runs, ARRAY_LEN(runs), &seed);
    }
    assert_near(ask(db, "SELECT count(DISTINCT level) FROM run_summaries"), 9, 0);
    assert_near(ask(db, "SELECT runtime_s FROM run_configurations WHERE owner = -1"),
                ask(db, "SELECT sum(runtime_s) FROM runs WHERE app = 'a' AND state = 'finished' "
                        "AND " RUN_IS_MEASURED),
                0);
    for (size_t i = 0; i < ARRAY_LEN(runs); i++)
        run_free(runs[i]);
}

static void the_cursor_catches_later_changes(void **state)
{
    sqlite3 *db = *state;
    put(db, 1, made_run("{'id': 'slow', 'start': 10, 'state': 'running'}"));
    put(db, 2, made_run("{'id': 'quick', 'start': 20, 'end': 900}"));
    static const char *const expected[] = {"quick", NULL, "slow", "quick", NULL};
    int64_t cursor = 0;
    for (size_t i = 0; i < ARRAY_LEN(expected); i++) {
        if (i == 2) {
            put(db, 1, made_run("{'id': 'slow', 'start': 10, 'end': 30}"));
            put(db, 2, made_run("{'id': 'quick', 'start': 20, 'end': 900, 'exit_code': 4}"));
        }
        AUTO_RUN struct run *run = NULL;
        assert_int_equal(runs_next_changed(db, -1, &cursor, &run, NULL), expected[i] ? 0 : -ENOENT);
        assert_true(streq(run ? run->id : NULL, expected[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DATABASE_TEST(keeps_everything_and_shows_it_to_sql),
        DATABASE_TEST(a_counter_may_have_any_name),
        DATABASE_TEST(absent_parts_stay_under_their_own_counters),
        cmocka_unit_test(a_running_job_is_stored_again_in_few_pages),
        DATABASE_TEST(numbers_are_for_each_id_and_scope),
        DATABASE_TEST(usual_is_from_earlier_like_runs),
        DATABASE_TEST(scaling_takes_inner_runs_and_not_their_allocation),
        DATABASE_TEST(summaries_and_listings_follow_every_change),
        DATABASE_TEST(the_cursor_catches_later_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
