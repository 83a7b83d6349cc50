#include "tests/unit/check.h"

#include "daemon/http/admission.h"
#include "lib/util/alloc.h"

struct crowd {
    struct admission admission;
    struct peer peers[ADMISSION_TOTAL + 1];
    struct slot slots[ADMISSION_TOTAL + 1];
    size_t count;
};

/* Connects until it is refused, and gives the number of slots that it got. */
static int flood(struct crowd *crowd, struct peer peer, enum role role)
{
    for (int slots = 0;; slots++, crowd->count++) {
        crowd->peers[crowd->count] = peer;
        if (!admission_enter(&crowd->admission, &crowd->slots[crowd->count],
                             &crowd->peers[crowd->count], role))
            return slots;
    }
}

static void a_few_users_cannot_shut_out_the_rest(UNUSED void **state)
{
    AUTO_FREE struct crowd *crowd = xcalloc(1, sizeof(*crowd));
    for (int uid = 1; uid <= 4; uid++)
        assert_int_equal(flood(crowd, (struct peer){.uid = uid}, ROLE_USER), ADMISSION_EACH);
    assert_int_equal(flood(crowd, (struct peer){.uid = 5}, ROLE_USER), ADMISSION_EACH_WHEN_CROWDED);

    size_t taken = crowd->count;
    for (size_t i = 0; i < taken; i++)
        admission_leave(&crowd->slots[i * 7 % taken]);
    assert_null(crowd->admission.quotas[ROLE_USER]);
}

static void each_role_has_its_own_quota(UNUSED void **state)
{
    AUTO_FREE struct crowd *crowd = xcalloc(1, sizeof(*crowd));
    for (int i = 1; i < 250; i++) {
        flood(crowd, (struct peer){.uid = i}, ROLE_USER);
        flood(crowd, (struct peer){.uid = -1, .address.s6_addr[15] = i}, ROLE_USER);
    }
    assert_int_equal(crowd->count, 2 * ADMISSION_QUOTA);
    assert_int_equal(flood(crowd, (struct peer){.uid = 999}, ROLE_READER), ADMISSION_EACH);
    assert_int_equal(flood(crowd, (struct peer){.uid = 0}, ROLE_ADMIN), ADMISSION_ADMIN_QUOTA);

    int waiting = 0;
    while (admission_enter_overflow(&crowd->admission, &crowd->slots[crowd->count++]))
        waiting++;
    assert_int_equal(waiting, ADMISSION_OVERFLOW);
}

static void unknown_callers_give_way_after_a_while(UNUSED void **state)
{
    AUTO_FREE struct crowd *crowd = xcalloc(1, sizeof(*crowd));
    struct admission *admission = &crowd->admission;
    const struct peer login = {.uid = -1}, node = {.uid = -1, .address.s6_addr[0] = 1};
    const int64_t later_ns = 1 + ADMISSION_ANONYMOUS_NS;
    flood(crowd, login, ROLE_USER);
    crowd->slots[3].anonymous_ns = crowd->slots[5].anonymous_ns = 1;
    assert_null(admission_displace(admission, &login, later_ns - 1));
    assert_null(admission_displace(admission, &node, later_ns));
    assert_ptr_equal(admission_displace(admission, &login, later_ns), &crowd->slots[3]);
    assert_int_equal(flood(crowd, login, ROLE_USER), 1);

    for (int i = 1; i < 250; i++)
        flood(crowd, (struct peer){.uid = -1, .address.s6_addr[15] = i}, ROLE_USER);
    assert_null(admission_displace(admission, &(struct peer){.uid = 1000}, later_ns));
    assert_ptr_equal(admission_displace(admission, &node, later_ns), &crowd->slots[5]);
    assert_int_equal(flood(crowd, node, ROLE_USER), 1);
    assert_null(admission_displace(admission, &node, later_ns));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_users_cannot_shut_out_the_rest),
        cmocka_unit_test(each_role_has_its_own_quota),
        cmocka_unit_test(unknown_callers_give_way_after_a_while),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
