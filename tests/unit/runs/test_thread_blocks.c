#include "tests/unit/runs/stored.h"

static uint64_t random_bits(uint64_t *seed, int bits)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return bits ? *seed >> (64 - bits) : 0;
}

static double random_time(uint64_t *seed, int bits)
{
    return random_bits(seed, 3) ? (double)random_bits(seed, bits) / 1e9 : NAN;
}

static struct run *run_with_threads(size_t count, int bits)
{
    static const char *const names[] = {"a.out", "", "\"\\\n\xc3\xa9", "fifteen letters"};
    struct run *run = made_run("{'id': 'x', 'start': 1}");
    uint64_t seed = (uint64_t)bits;
    for (size_t i = 0; i < count; i++) {
        struct run_thread *row = APPEND(run->thread_times, run->n_thread_times);
        row->pid = (int)random_bits(&seed, MIN(bits, 31)) - 1;
        row->tid = (int)random_bits(&seed, MIN(bits, 31)) - 1;
        row->cpu = (int)random_bits(&seed, bits % 12);
        row->cpu_s = random_time(&seed, bits);
        row->wait_s = bits % 5 ? random_time(&seed, bits) : NAN;
        snprintf(row->name, sizeof(row->name), "%s", names[random_bits(&seed, bits % 3)]);
    }
    return run;
}

static void assert_same_time(double a, double b)
{
    assert_true(a == b || (isnan(a) && isnan(b)));
}

/* Both the daemon's reader and the view give back each row. */
static void assert_stored(sqlite3 *db, const struct run *run)
{
    put(db, 1, run_copy(run, RUN_ALL_PARTS));
    AUTO_RUN struct run *back = NULL;
    assert_done(runs_get(db, 1, RUN_THREADS, &back, &failure));
    assert_int_equal(back->n_thread_times, run->n_thread_times);
    AUTO_STATEMENT sqlite3_stmt *view =
        db_prepare(db, "SELECT pid, tid, name, cpu, cpu_s, wait_s FROM run_threads");
    for (size_t i = 0; i < run->n_thread_times; i++) {
        assert_int_equal(sql_step(db, view, &failure), 1);
        struct run_thread shown = {(int)sql_known(view, 0), (int)sql_known(view, 1),
                                   (int)sql_known(view, 3), .cpu_s = sql_figure(view, 4),
                                   .wait_s = sql_figure(view, 5)};
        snprintf(shown.name, sizeof(shown.name), "%s", sql_text(view, 2));
        const struct run_thread *given = &run->thread_times[i];
        const struct run_thread *const rows[] = {&back->thread_times[i], &shown};
        for (size_t k = 0; k < ARRAY_LEN(rows); k++) {
            assert_memory_equal(rows[k], given, offsetof(struct run_thread, name));
            assert_string_equal(rows[k]->name, given->name);
            assert_same_time(rows[k]->cpu_s, given->cpu_s);
            assert_same_time(rows[k]->wait_s, given->wait_s);
        }
    }
    assert_int_equal(sql_step(db, view, &failure), 0);
}

static void every_width_reads_back_in_c_and_in_sql(void **state)
{
    for (int bits = 0; bits <= 50; bits++) {
        AUTO_RUN struct run *run = run_with_threads(bits % 10 == 3 ? 257 : (size_t)bits % 17, bits);
        assert_stored(*state, run);
    }
}

static void a_time_too_long_to_pack_is_kept_too(void **state)
{
    AUTO_RUN struct run *run = run_with_threads(3, 0);
    assert_stored(*state, run);
    run->thread_times[1].cpu_s = 1e12;
    assert_stored(*state, run);
    run->thread_times[1].cpu_s = 3e7;
    assert_stored(*state, run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DATABASE_TEST(every_width_reads_back_in_c_and_in_sql),
        DATABASE_TEST(a_time_too_long_to_pack_is_kept_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
