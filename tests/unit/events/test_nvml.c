#include "collectors/gpu/api.h"
#include "collectors/gpu/nvml.h"
#include "lib/util/buf.h"
#include "tests/unit/events/scratch.h"

static struct gpu_reading readings[2];

static struct nvml *open_with(const char *gpus)
{
    put("gpus.json", gpus);
    struct nvml *nvml;
    assert_int_equal(nvml_open(&nvml, NULL), 0);
    nvml_read(nvml, NS_PER_S, readings);
    return nvml;
}

static void read_with(struct nvml *nvml, int seconds, const char *gpus)
{
    put("gpus.json", gpus);
    nvml_read(nvml, seconds * NS_PER_S, readings);
}

static void failing_to_open_gives_the_reason(UNUSED void **state)
{
    struct nvml *nvml;
    struct error error;
    assert_int_equal(nvml_open(&nvml, &error), -ENODEV);
    assert_contains(error.text, nvmlErrorString(NVML_ERROR_DRIVER_NOT_LOADED));
    put("gpus.json", "[]");
    assert_int_equal(nvml_open(&nvml, &error), -ENODEV);
    assert_contains(error.text, "no GPU");
}

static void energy_is_a_difference_or_an_integral(UNUSED void **state)
{
    struct nvml *nvml = open_with("[{\"energy_j\": 1000}, {\"old\": true, \"power_w\": 100}]");
    assert_int_equal(nvml_count(nvml), 2);
    assert_string_equal(readings[1].name, "Mock GPU 1");
    assert_missing(readings[0].energy_j);
    assert_missing(readings[1].energy_j);
    assert_missing(readings[0].utilization);

    read_with(nvml, 3, "[{\"energy_j\": 1250.5}, {\"old\": true, \"power_w\": 200}]");
    assert_near(readings[0].energy_j, 250.5, 1e-9);
    assert_near(readings[1].energy_j, 300, 1e-9);

    /* A counter that starts again, and a device that is lost for a while, leave gaps. */
    read_with(nvml, 4, "[{\"energy_j\": 5}, {\"lost\": true}]");
    assert_missing(readings[0].energy_j);
    assert_missing(readings[1].energy_j);
    read_with(nvml, 5, "[{\"energy_j\": 15}, {\"old\": true, \"power_w\": 200}]");
    assert_near(readings[0].energy_j, 10, 1e-9);
    assert_missing(readings[1].energy_j);
    nvml_close(nvml);
}

static void processes_have_memory_and_utilization(UNUSED void **state)
{
    struct nvml *nvml =
        open_with("[{\"utilization\": 80, \"memory_bytes\": 6e9, \"processes\": ["
                  "{\"pid\": 7, \"memory_bytes\": 5e9, \"utilization\": 60}, {\"pid\": 8}]}]");
    assert_near(readings->utilization, 0.8, 1e-12);
    assert_near(readings->memory_bytes, 6e9, 0);
    assert_int_equal(readings->n_processes, 2);
    assert_int_equal(readings->processes[0].pid, 7);
    assert_near(readings->processes[0].memory_bytes, 5e9, 0);
    assert_near(readings->processes[0].utilization, 0.6, 1e-12);
    assert_missing(readings->processes[1].memory_bytes);
    assert_near(readings->processes[1].utilization, 0, 0);

    AUTO_BUF struct buf many = {0};
    buf_puts(&many, "[{\"processes\": [{\"pid\": 1}");
    for (int pid = 2; pid <= 300; pid++)
        buf_printf(&many, ",{\"pid\": %d, \"utilization\": 1}", pid);
    buf_puts(&many, "]}]");
    read_with(nvml, 2, many.data);
    assert_int_equal(readings->n_processes, 300);
    assert_near(readings->processes[5].utilization, 0.01, 1e-12);
    nvml_close(nvml);
}

int main(void)
{
    setenv("MOCK_GPUS", "gpus.json", 1);
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(failing_to_open_gives_the_reason),
        SCRATCH_TEST(energy_is_a_difference_or_an_integral),
        SCRATCH_TEST(processes_have_memory_and_utilization),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
