#include "tests/unit/check.h"

#include "daemon/api/prometheus.h"
#include "lib/util/alloc.h"

#define NOW_US (1800000000 * US_PER_S)

static struct run *add_run(struct run_list *runs, const char *id, int64_t end_us)
{
    struct run *run = run_new();
    run->id = xstrdup(id);
    run->key = (int64_t)runs->count + 1;
    run->scope = SCOPE_SYSTEM;
    run->state = end_us ? RUN_FINISHED : RUN_RUNNING;
    run->end_us = end_us;
    run_list_add(runs, run);
    return run;
}

static void escapes_labels_and_leaves_out_the_missing(UNUSED void **state)
{
    AUTO_RUN_LIST struct run_list runs = {0};
    struct run *run = add_run(&runs, "a\"b\\c\nd\033", 0);
    run->uid = 7;
    run->energy_j[DOMAIN_DRAM] = 2.5;
    AUTO_BUF struct buf text = {0};
    prometheus_add_runs(&text, &runs, NOW_US);
    assert_contains(text.data,
                    "# TYPE coretally_job_energy_joules_total counter\n"
                    "coretally_job_energy_joules_total{job_id=\"a\\\"b\\\\c\\nd\\\\x1b\","
                    "run_key=\"1\",user=\"7\",scope=\"system\",domain=\"dram\"} 2.5\n");
    assert_null(strstr(text.data, "package"));
    assert_null(strstr(text.data, "cpu_seconds"));
}

static void keeps_a_finished_run_for_a_while(UNUSED void **state)
{
    AUTO_RUN_LIST struct run_list runs = {0};
    add_run(&runs, "old", NOW_US - PROMETHEUS_LINGER_US - 1);
    add_run(&runs, "recent", NOW_US - PROMETHEUS_LINGER_US + 1);
    AUTO_BUF struct buf text = {0};
    prometheus_add_runs(&text, &runs, NOW_US);
    assert_contains(text.data, "_running{job_id=\"recent\",run_key=\"2\",scope=\"system\"} 0\n");
    assert_null(strstr(text.data, "\"old\""));
}

static void users_own_jobs_cannot_push_out_the_schedulers(UNUSED void **state)
{
    AUTO_RUN_LIST struct run_list runs = {0};
    add_run(&runs, "batch", NOW_US - US_PER_S);
    for (int i = 0; i < PROMETHEUS_RUN_LIMIT + 9; i++)
        add_run(&runs, "own", 0)->scope = 1000;
    AUTO_BUF struct buf text = {0};
    prometheus_add_runs(&text, &runs, NOW_US);
    assert_contains(text.data, "\ncoretally_jobs_omitted 10\n");
    assert_contains(text.data, "job_id=\"batch\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escapes_labels_and_leaves_out_the_missing),
        cmocka_unit_test(keeps_a_finished_run_for_a_while),
        cmocka_unit_test(users_own_jobs_cannot_push_out_the_schedulers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
