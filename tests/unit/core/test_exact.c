/* The BPF program's shared tables, made small, and the calls on them. Needs root and a kernel with
 * BTF. */
#include "collectors/bpf/exact.h"
#include "lib/util/alloc.h"
#include "tests/unit/check.h"

/* Higher than any real process's. */
#define FIRST_PID (1 << 23)

static struct exact_shape small_shape(void)
{
    if (geteuid() != 0 || access("/sys/kernel/btf/vmlinux", F_OK) < 0)
        skip();
    struct exact_shape shape = exact_shape_for(1, 1, 1);
    shape.cpus = (uint32_t)sysconf(_SC_NPROCESSORS_CONF);
    shape.places[POOL_TAGS] = 100 + shape.cpus;
    return shape;
}

static struct exact *open_small(int fds[EXACT_FD_COUNT])
{
    struct exact_shape shape = small_shape();
    struct exact *exact = NULL;
    struct error error;
    if (exact_load(&shape, fds, &error) < 0 ||
        exact_open(&shape, fds, (struct exact_privilege){0}, &exact, &error) < 0)
        fail_msg("%s", error.text);
    return exact;
}

static void a_user_cannot_take_all_places_for_tags(UNUSED void **state)
{
    int fds[EXACT_FD_COUNT];
    struct exact *exact = open_small(fds);
    for (int i = 0; i < 200; i++)
        exact_set_tag(exact, FIRST_PID + i, 4001, 1);
    exact_set_tag(exact, FIRST_PID + 200, 4002, 2);
    assert_int_equal(exact_get_tag(exact, FIRST_PID + 49), 1);
    assert_int_equal(exact_get_tag(exact, FIRST_PID + 50), 0);
    assert_int_equal(exact_get_tag(exact, FIRST_PID + 200), 2);

    const struct exact_refusal *refusals;
    exact_end_sample(exact);
    assert_int_equal(exact_refusals(exact, &refusals), 1);
    assert_int_equal(refusals->uid, 4001);
    assert_int_equal(refusals->pools, 1 << POOL_TAGS);

    exact_set_tag(exact, FIRST_PID, 0, 0);
    exact_set_tag(exact, FIRST_PID + 50, 4001, 1);
    assert_int_equal(exact_get_tag(exact, FIRST_PID + 50), 1);
    exact_end_sample(exact);
    assert_int_equal(exact_refusals(exact, &refusals), 0);
    exact_close(exact);
}

static void the_helper_makes_only_calls_that_fit_their_map(UNUSED void **state)
{
    int fds[EXACT_FD_COUNT], pid = FIRST_PID;
    struct exact *exact = open_small(fds);
    exact_set_tag(exact, pid, 4001, 77);
    AUTO_FREE char *data = xcalloc(1, EXACT_CALL_BYTES);
    memcpy(data, &pid, sizeof(pid));

    struct exact_tag found;
    const abi_u32 key = sizeof(pid), value = sizeof(found);
    int tags = fds[EXACT_FD_TAGS];
    struct exact_call wrong[] = {
        {EXACT_LOOKUP, tags, key, value - 1, 1},
        {EXACT_LOOKUP, tags, key + 1, value, 1},
        {EXACT_LOOKUP, tags, key, value, 0},
        {EXACT_LOOKUP, -1, key, value, 1},
        {EXACT_TAKE_BATCH, tags, key, value, EXACT_CALL_BYTES / (key + value) + 1},
        {EXACT_TAKE_BATCH, tags, key, value, 1U << 30},
        {EXACT_PUT_COUNTER, tags, key, value, 1},
        {EXACT_TAKE_BATCH + 1, tags, key, value, 1},
        {EXACT_LOOKUP, fds[EXACT_FD_GLOBALS], key, sizeof(struct exact_globals), 1},
        {EXACT_RUN, fds[EXACT_FD_FLUSH], 1, 1, EXACT_CALL_BYTES / 2},
    };
    for (size_t i = 0; i < ARRAY_LEN(wrong); i++)
        assert_int_equal(exact_call_checked(&wrong[i], data), -EINVAL);

    assert_int_equal(
        exact_call_checked(&(struct exact_call){EXACT_LOOKUP, tags, key, value, 1}, data), 0);
    memcpy(&found, data + key, sizeof(found));
    assert_int_equal(found.tag, 77);
    exact_close(exact);
}

static void a_refusal_is_explained_in_the_log(UNUSED void **state)
{
    struct exact_shape shape = small_shape();
    shape.places[POOL_TAGS] = 0;
    int fds[EXACT_FD_COUNT], saved = dup(STDERR_FILENO);
    struct error error;
    AUTO_FCLOSE FILE *log = tmpfile();
    dup2(fileno(log), STDERR_FILENO);
    int result = exact_load(&shape, fds, &error);
    dup2(saved, STDERR_FILENO);
    close(saved);

    char text[2048] = "";
    assert_int_equal(result, -EINVAL);
    assert_true(pread(fileno(log), text, sizeof(text) - 1, 0) > 0);
    assert_non_null(strstr(text, "libbpf: map 'tags'"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_user_cannot_take_all_places_for_tags),
        cmocka_unit_test(the_helper_makes_only_calls_that_fit_their_map),
        cmocka_unit_test(a_refusal_is_explained_in_the_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
