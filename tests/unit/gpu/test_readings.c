#include "collectors/gpu/amdgpu_metrics.h"
#include "collectors/gpu/gpu.h"
#include "lib/util/alloc.h"
#include "tests/unit/check.h"

/* One read a second, and the joules and trouble that it should give. */
struct step {
    double counter_j, power_w, joules;
    const char *trouble;
};

static void play(const struct step *steps, size_t count)
{
    struct gpu_meter meter = {0};
    for (size_t i = 0; i < count; i++) {
        struct gpu_reading gpu = {.energy_j = NAN};
        gpu_meter_advance(&meter, steps[i].counter_j, steps[i].power_w, "no answer",
                          (int64_t)(i + 1) * NS_PER_S, &gpu);
        if (isnan(steps[i].joules))
            assert_missing(gpu.energy_j);
        else
            assert_near(gpu.energy_j, steps[i].joules, 1e-9);
        assert_int_equal(gpu.unmetered, steps[i].trouble != NULL);
        assert_contains(gpu.trouble, steps[i].trouble ? steps[i].trouble : "");
    }
}

static void a_counter_that_stalls_jumps_or_restarts_gives_no_energy(UNUSED void **state)
{
    static const struct step steps[] = {
        {1000, NAN, NAN},
        {1300, NAN, 300},
        {1300, NAN, NAN, "stands still"},
        {1900, NAN, NAN, "stands still"},
        {2200, NAN, 300},
        {4e9, NAN, NAN, "impossible step"},
        {0, 90, NAN, "started again"},
        {250, NAN, 250},
        {NAN, NAN, NAN, "no answer"},
        {750, NAN, NAN},
        {1000, NAN, 250},
    };
    play(steps, ARRAY_LEN(steps));
}

static void a_counter_need_not_move_between_two_close_reads(UNUSED void **state)
{
    struct gpu_meter meter = {0};
    struct gpu_reading gpu = {0};
    gpu_meter_advance(&meter, 1000, NAN, "", 1000 * NS_PER_MS, &gpu);
    gpu_meter_advance(&meter, 1000, NAN, "", 1050 * NS_PER_MS, &gpu);
    assert_missing(gpu.energy_j);
    gpu_meter_advance(&meter, 1300, NAN, "", 2050 * NS_PER_MS, &gpu);
    assert_near(gpu.energy_j, 300, 0);
    assert_string_equal(gpu.trouble, "");
}

static void power_that_is_dead_or_impossible_gives_no_energy(UNUSED void **state)
{
    static const struct step steps[] = {
        {0, 100, NAN},
        {0, 200, 150},
        {NAN, 4294967.295, NAN, "impossible"},
        {NAN, 200, NAN},
        {NAN, 200, 200},
        {NAN, 0, NAN, "reads 0"},
        {NAN, -5, NAN, "impossible"},
        {NAN, INFINITY, NAN, "impossible"},
        {NAN, UINT32_MAX / 1e6, NAN, "impossible"},
    };
    play(steps, ARRAY_LEN(steps));
}

static void impossible_usage_is_missing(UNUSED void **state)
{
    struct gpu_reading gpu = {.utilization = NAN};
    gpu_set_usage(&gpu, 65535, 9e9, 8e9);
    assert_missing(gpu.utilization);
    assert_missing(gpu.memory_bytes);
    assert_string_equal(gpu.trouble,
                        "its utilization is impossible, and its memory in use is impossible");
}

static const uint64_t joules_1000 = UINT64_C(1000) << 16;

static void the_accumulator_is_found_in_each_fixed_table(UNUSED void **state)
{
    /* offsetof(struct gpu_metrics_v1_N, energy_accumulator) */
    static const size_t offsets[] = {[1] = 24, 24, 24, 24, 88, 16, 24, 24};
    for (uint8_t version = 1; version <= 8; version++) {
        uint8_t table[128] = {128, 0, 1, version};
        memset(table + 4, 0xff, sizeof(table) - 4);
        assert_missing(amdgpu_metrics_energy_j(table, sizeof(table), true));
        memcpy(table + offsets[version], &joules_1000, 8);
        assert_near(amdgpu_metrics_energy_j(table, sizeof(table), true), 1000, 0);
        assert_missing(amdgpu_metrics_energy_j(table, offsets[version] + 7, true));
        assert_int_equal(isnan(amdgpu_metrics_energy_j(table, sizeof(table), false)) != 0,
                         version < 4);
        table[2] = 2;
        assert_missing(amdgpu_metrics_energy_j(table, sizeof(table), true));
        assert_true(amdgpu_metrics_of_apu(table, sizeof(table)));
    }
}

static void the_accumulator_is_found_among_any_attributes(UNUSED void **state)
{
    static const size_t type_sizes[] = {1, 1, 2, 2, 4, 4, 8, 8};
    unsigned seed = 14;
    for (int round = 0; round < 500; round++) {
        uint8_t table[2048] = {0, 0, 1, 9};
        size_t size = 8;
        for (int others = rand_r(&seed) % 12; others > 0; others--) {
            uint64_t type = rand_r(&seed) % 8, values = 1 + rand_r(&seed) % 8,
                     word = type << 20 | (uint64_t)(8 + rand_r(&seed) % 40) << 10 | values;
            memcpy(table + size, &word, 8);
            memset(table + size + 8, rand_r(&seed), values * type_sizes[type]);
            size += 8 + values * type_sizes[type];
        }
        memcpy(table + size, (uint64_t[]){6 << 20 | 7 << 10 | 1, joules_1000}, 16);
        assert_near(amdgpu_metrics_energy_j(table, size + 16, false), 1000, 0);

        /* A copy of the exact size lets the sanitizer see a read past the end. */
        size_t cut = rand_r(&seed) % (size + 16);
        AUTO_FREE uint8_t *short_table = xmemdup(table, cut, 1);
        assert_missing(amdgpu_metrics_energy_j(short_table, cut, false));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_counter_that_stalls_jumps_or_restarts_gives_no_energy),
        cmocka_unit_test(a_counter_need_not_move_between_two_close_reads),
        cmocka_unit_test(power_that_is_dead_or_impossible_gives_no_energy),
        cmocka_unit_test(impossible_usage_is_missing),
        cmocka_unit_test(the_accumulator_is_found_in_each_fixed_table),
        cmocka_unit_test(the_accumulator_is_found_among_any_attributes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
