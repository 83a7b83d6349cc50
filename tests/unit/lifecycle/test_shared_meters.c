/* Which energy counters the CPUs can be left to read. A real RAPL event outlives its CPU, and
 * nothing that stands in for one in the other tests does. */
#include "daemon/sampling/energy.h"
#include "tests/unit/check.h"

static void a_cpu_that_is_offline_reads_no_meter(UNUSED void **state)
{
    struct source source = {&(struct source_driver){.pace = PACE_ENERGY}};
    struct meter meter = {.request.cpu = 1,
                          .source = &source,
                          .access = &(struct meter_access){.starts_at_zero = true}};
    struct energy energy = {.meters = &(struct meters){&meter, 1},
                            .sums = &(struct meter_sums){.shared_ns = meter.reopened_ns}};
    struct cpus online = {0};
    cpus_add(&online, 0);
    assert_false(energy_share_counters(&energy, NULL, &online));
    cpus_add(&online, 1);
    assert_true(energy_share_counters(&energy, NULL, &online));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_cpu_that_is_offline_reads_no_meter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
