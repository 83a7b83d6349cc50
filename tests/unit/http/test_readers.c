#include "tests/unit/check.h"

#include "collectors/file.h"
#include "daemon/http/readers.h"
#include "lib/util/alloc.h"
#include "store/writer.h"

#define ENDLESS                                                                                    \
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
#define WAIT_NS (50 * NS_PER_MS)

static const struct caller admin = {.admin = true, .reader = true};

struct fixture {
    char folder[32];
    char *path;
    struct writer *writer;
    struct readers *readers;
};

static void ignore(UNUSED const char *line)
{
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = xcalloc(1, sizeof(*fixture));
    snprintf(fixture->folder, sizeof(fixture->folder), "/tmp/ct-readers-XXXXXX");
    assert_non_null(mkdtemp(fixture->folder));
    fixture->path = xasprintf("%s/db", fixture->folder);
    struct error error;
    assert_int_equal(writer_open(fixture->path, &(struct retention){NS_PER_S, NS_PER_S, 1 << 30},
                                 ignore, &fixture->writer, &error),
                     0);
    fixture->readers =
        readers_new(writer_readers(fixture->writer),
                    &(struct reader_limits){
                        .wait_ns = WAIT_NS, .user_ns = WAIT_NS, .reader_ns = 99 * NS_PER_S});
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    readers_free(fixture->readers);
    writer_close(fixture->writer);
    AUTO_LISTING struct listing files = {0};
    AUTO_CLOSE int folder = open(fixture->folder, O_DIRECTORY | O_CLOEXEC);
    file_list(folder, &files, ".");
    for (size_t i = 0; i < files.count; i++)
        unlinkat(folder, files.names[i], 0);
    int result = rmdir(fixture->folder);
    free(fixture->path);
    free(fixture);
    return result;
}

static void slow_queries_leave_room_for_hooks(void **state)
{
    struct readers *readers = ((struct fixture *)*state)->readers;
    struct reader *held[16] = {0};
    size_t count = 0;
    struct error error;
    int result;
    while (!(result =
                 readers_borrow(readers, &(struct caller){.uid = 1}, false, &held[count], &error)))
        count++;
    assert_int_equal(result, -EDQUOT);
    assert_int_equal(count, 2);

    while (
        !(result = readers_borrow(readers, &(struct caller){.uid = 2}, true, &held[count], &error)))
        count++;
    assert_int_equal(result, -EBUSY);
    assert_int_equal(count, 3);

    while (!readers_borrow(readers, &admin, false, &held[count], &error))
        count++;
    assert_int_equal(count, 6);
    assert_int_equal(readers_borrow(readers, &admin, true, &held[count++], &error), 0);
    while (count)
        reader_return(held[--count]);
}

static void a_query_has_a_time_limit(void **state)
{
    struct readers *readers = ((struct fixture *)*state)->readers;
    struct reader *reader = NULL;
    struct error error;
    int64_t value = 0;
    assert_int_equal(readers_borrow(readers, &(struct caller){.uid = 1}, false, &reader, &error),
                     0);
    assert_int_equal(db_integers(reader_db(reader), ENDLESS, &value, 1, &error), -ETIMEDOUT);
    reader_return(reader);

    assert_int_equal(readers_borrow(readers, &admin, false, &reader, &error), 0);
    assert_int_equal(db_integers(reader_db(reader), "SELECT 1", &value, 1, &error), 1);
    readers_stop(readers);
    assert_int_equal(db_integers(reader_db(reader), ENDLESS, &value, 1, &error), -ETIMEDOUT);
    reader_return(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(slow_queries_leave_room_for_hooks, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_query_has_a_time_limit, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
