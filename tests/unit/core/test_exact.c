/* The BPF program's shared tables, made small. Needs root and a kernel with BTF. */
#include "collectors/bpf/exact.h"
#include "tests/unit/check.h"

/* Higher than any real process's. */
#define FIRST_PID (1 << 23)

static void a_user_cannot_take_all_places_for_tags(UNUSED void **state)
{
    if (geteuid() != 0 || access("/sys/kernel/btf/vmlinux", F_OK) < 0)
        skip();
    struct exact_shape shape = exact_shape_for(1, 1, 1);
    shape.cpus = (uint32_t)sysconf(_SC_NPROCESSORS_CONF);
    shape.places[POOL_TAGS] = 100 + shape.cpus;
    int fds[EXACT_FD_COUNT];
    struct exact *exact;
    struct error error;
    if (exact_load(&shape, fds, &error) < 0 ||
        exact_open(&shape, fds, (struct exact_privilege){0}, &exact, &error) < 0)
        fail_msg("%s", error.text);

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

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_user_cannot_take_all_places_for_tags)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
