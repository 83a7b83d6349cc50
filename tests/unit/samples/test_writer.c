#include <fcntl.h>

#include "store/backlog.h"
#include "tests/unit/samples/node.h"

static sqlite3 *take_lock(const struct node *node)
{
    sqlite3 *db;
    sqlite3_open(node->path, &db);
    sqlite3_busy_timeout(db, 30000);
    assert_int_equal(db_script(db, "BEGIN IMMEDIATE", NULL), 0);
    return db;
}

static struct run *run_with_counters(enum run_state state, const char *const *names, size_t count)
{
    struct run *run = node_new_run(1, state);
    for (size_t i = 0; i < count; i++)
        *APPEND(run->counters, run->n_counters) = (struct run_counter){xstrdup(names[i]), 5, 1};
    return run;
}

static struct run *run_with_a_cpu(void)
{
    struct run *run = run_with_counters(RUN_RUNNING, (const char *[]){"a"}, 1);
    run->parts = RUN_CPUS;
    *APPEND(run->per_cpu, run->n_per_cpu) =
        (struct run_cpu){3, 1.5, .values = xmemdup(&(double){5}, 1, sizeof(double))};
    return run;
}

static void a_lock_costs_the_newest_samples_and_no_runs(void **state)
{
    struct node *node = *state;
    node->cpus = 256;
    sqlite3 *lock = take_lock(node);
    writer_put_run(node->writer, run_with_a_cpu());
    writer_put_document(node->writer, "note", "old");
    node_tick(node);
    uint64_t ticket = writer_flush(node->writer, true);
    assert_false(writer_wait(node->writer, ticket, PATIENCE_NS));
    assert_soon(strstr(node_status(node).reason, "locked"));

    for (int tick = 1; tick < 500; tick++)
        node_tick(node);
    writer_put_run(node->writer, run_with_counters(RUN_FINISHED, (const char *[]){"b", "a"}, 2));
    writer_put_document(node->writer, "note", "new");
    struct writer_status status = node_status(node);
    assert_in_range(status.dropped_samples, 100, 450);
    assert_in_range(status.queued_bytes, 1 << 20, 3 << 20);

    db_close(lock);
    assert_soon(writer_committed(node->writer) >= ticket && !node_status(node).failing);
    node_flush(node);
    AUTO_FREE char *kept = xasprintf("%d", 500 - (int)status.dropped_samples);
    assert_rows(node, "SELECT count(*) FROM samples WHERE cpu = 9 AND event = 'cycles'", kept);
    assert_rows(node, "SELECT state FROM runs", "finished");
    assert_rows(node, "SELECT cpu, event, value + 0.0 FROM run_cpu_counters WHERE value",
                "3|a|5.0");
    assert_rows(node, "SELECT text FROM documents", "new");
    assert_int_equal(node_status(node).dropped_runs, 0);
}

static void a_later_version_inherits_parts_by_counter_name(UNUSED void **state)
{
    struct backlog taken = {0}, backlog = {0};
    backlog_put_run(&taken, run_with_a_cpu());
    backlog_put_run(&backlog, run_with_counters(RUN_FINISHED, (const char *[]){"b", "a"}, 2));
    backlog_restore(&backlog, &taken);
    const struct run *run = backlog.runs.runs[0];
    assert_int_equal(backlog.runs.count, 1);
    assert_int_equal(run->state, RUN_FINISHED);
    assert_int_equal(run->parts, RUN_CPUS);
    assert_missing(run->per_cpu[0].values[0]);
    assert_near(run->per_cpu[0].values[1], 5, 0);
    backlog_release(&backlog);
}

static void a_full_backlog_drops_running_runs_first(UNUSED void **state)
{
    struct backlog backlog = {0};
    size_t dropped = 0;
    for (int key = 1; key <= 30; key++) {
        struct run *run = node_new_run(key, key <= 10 ? RUN_RUNNING : RUN_FINISHED);
        run->tags = xasprintf("%*s", BACKLOG_LIMIT_BYTES / 16, "");
        dropped += backlog_put_run(&backlog, run);
    }
    assert_int_equal(backlog.runs.count, 15);
    assert_int_equal(backlog.runs.runs[0]->key, 11);
    assert_int_equal(dropped, 5);
    backlog_release(&backlog);
}

static void a_full_backlog_sums_threads_and_then_drops_users_runs(UNUSED void **state)
{
    struct backlog backlog = {0};
    for (int key = 1; key <= 17; key++) {
        struct run *run = node_new_run(key, RUN_FINISHED);
        run->scope = key <= 2 ? 1000 : SCOPE_SYSTEM;
        run->tags = xasprintf("%*s", BACKLOG_LIMIT_BYTES / 16 - 10000, "");
        run->parts = RUN_THREADS;
        for (int pid = 1; key == 3 && pid <= 50000; pid++)
            *APPEND(run->thread_times, run->n_thread_times) =
                (struct run_thread){pid, pid, pid % 2, "a", 1, 0};
        assert_int_equal(backlog_put_run(&backlog, run), key == 17);
    }
    const struct run *summed = backlog.runs.runs[1];
    assert_int_equal(summed->key, 3);
    assert_int_equal(summed->n_thread_times, 2);
    assert_near(summed->thread_times[0].cpu_s, 25000, 0);
    assert_contains(summed->limits, "threads were summed");
    backlog_release(&backlog);
}

static void a_run_that_is_refused_holds_nothing_up(void **state)
{
    struct node *node = *state;
    struct run *nameless = node_new_run(1, RUN_FINISHED);
    replace_string(&nameless->id, NULL);
    writer_put_run(node->writer, nameless);
    writer_put_run(node->writer, node_new_run(2, RUN_FINISHED));
    node_flush(node);
    assert_rows(node, "SELECT job_id FROM runs", "job2");
    assert_int_equal(node_status(node).dropped_runs, 1);
}

static void documents_are_replaced_and_deleted(void **state)
{
    struct node *node = *state;
    writer_put_document(node->writer, "a", "1");
    writer_put_document(node->writer, "b", "2");
    node_flush(node);
    writer_put_document(node->writer, "a", "3");
    writer_put_document(node->writer, "b", NULL);
    node_close(node);
    AUTO(db_close) sqlite3 *db = NULL;
    AUTO_FREE char *text = NULL;
    assert_int_equal(db_open_reader(node->path, &db, NULL), 0);
    assert_int_equal(db_get_document(db, "b", &text, NULL), -ENOENT);
    assert_int_equal(db_get_document(db, "a", &text, NULL), 0);
    assert_string_equal(text, "3");
}

static int add_note(sqlite3 *db, void *failure, struct error *error)
{
    int result = db_script(db, "INSERT INTO documents VALUES ('note', 'x')", error);
    return failure ? FAIL(error, EDOM, "%s", (char *)failure) : result;
}

static void a_call_is_one_transaction(void **state)
{
    struct node *node = *state;
    struct error error;
    assert_int_equal(writer_call(node->writer, add_note, "no good", &error), -EDOM);
    assert_string_equal(error.text, "no good");
    sqlite3 *lock = take_lock(node);
    assert_int_equal(writer_call(node->writer, add_note, NULL, &error), -EBUSY);
    assert_contains(error.text, "locked");
    db_close(lock);
    assert_rows(node, "SELECT count(*) FROM documents", "0");
    assert_int_equal(writer_call(node->writer, add_note, NULL, &error), 0);
    assert_rows(node, "SELECT count(*) FROM documents", "1");
}

/* Wipes a table's first page under a running writer, which has not read it yet. */
static void corrupt(struct node *node, const char *table)
{
    node_close(node);
    node_open(node);
    AUTO_FREE char *sql = xasprintf("SELECT rootpage FROM sqlite_master WHERE name = '%s'", table);
    off_t offset = (strtol(node_query(node, sql), NULL, 10) - 1) * 4096;
    AUTO_CLOSE int fd = open(node->path, O_WRONLY);
    assert_int_equal(pwrite(fd, "wiped out", 9, offset), 9);
    /* Another's commit makes the writer forget the pages that it has. */
    sqlite3 *other = take_lock(node);
    assert_int_equal(db_script(other, "UPDATE minute_marks SET bytes = 1; COMMIT", NULL), 0);
    db_close(other);
}

static void corruption_found_later_is_set_aside_and_readers_notice(void **state)
{
    struct node *node = *state;
    corrupt(node, "documents");
    sqlite3 *reader = NULL;
    assert_int_equal(read_pool_borrow(writer_readers(node->writer), &reader, NULL), 0);
    read_pool_return(writer_readers(node->writer), reader, true);
    writer_put_document(node->writer, "note", "kept");
    node_run_for(node, 3);
    AUTO_FREE char *text = NULL;
    assert_int_equal(read_pool_borrow(writer_readers(node->writer), &reader, NULL), 0);
    assert_int_equal(db_get_document(reader, "note", &text, NULL), 0);
    read_pool_return(writer_readers(node->writer), reader, false);
    assert_rows(node, "SELECT text, (SELECT count(*) FROM samples) FROM documents", "kept|12");
    struct writer_status first = node_status(node);
    assert_int_equal(access(first.set_aside, R_OK), 0);

    corrupt(node, "run_parts");
    writer_verify(node->writer);
    assert_soon(*node_status(node).set_aside);
    assert_string_not_equal(node_status(node).set_aside, first.set_aside);
}

static void a_deleted_database_begins_again(void **state)
{
    struct node *node = *state;
    node_run_for(node, 10);
    unlink(node->path);
    writer_set_retention(node->writer, &node->retention);
    assert_rows_soon(node, "SELECT count(*) FROM samples", "0");
    node_run_for(node, 2);
    assert_rows(node, "SELECT count(*) FROM samples", "8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NODE_TEST(a_lock_costs_the_newest_samples_and_no_runs),
        cmocka_unit_test(a_later_version_inherits_parts_by_counter_name),
        cmocka_unit_test(a_full_backlog_drops_running_runs_first),
        cmocka_unit_test(a_full_backlog_sums_threads_and_then_drops_users_runs),
        NODE_TEST(a_run_that_is_refused_holds_nothing_up),
        NODE_TEST(documents_are_replaced_and_deleted),
        NODE_TEST(a_call_is_one_transaction),
        NODE_TEST(corruption_found_later_is_set_aside_and_readers_notice),
        NODE_TEST(a_deleted_database_begins_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
