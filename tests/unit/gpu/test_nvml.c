#include <fcntl.h>

#include "collectors/gpu/api.h"
#include "collectors/gpu/nvml.h"
#include "lib/util/buf.h"
#include "tests/unit/events/scratch.h"

static struct gpu_readings all;
static struct gpu_reading *readings;
static struct source_status status;

static void read_with(struct nvml *nvml, int seconds, const char *gpus)
{
    if (gpus)
        put("gpus.json", gpus);
    gpu_readings_release(&all);
    all.read_ns = seconds * NS_PER_S;
    nvml_attach(nvml, GPU_HOLD_UNLESS_IDLE, all.read_ns);
    nvml_read(nvml, &all, &status);
    readings = all.all;
}

/* The scratch folder stands for /proc. */
static struct nvml *open_with(const char *gpus)
{
    struct nvml *nvml = nvml_new(AT_FDCWD);
    read_with(nvml, 1, gpus);
    return nvml;
}

static void a_failure_has_its_reason_and_is_tried_again(UNUSED void **state)
{
    struct nvml *nvml = open_with(NULL);
    assert_contains(status.text, nvmlErrorString(NVML_ERROR_DRIVER_NOT_LOADED));
    read_with(nvml, 6, "[]");
    assert_contains(status.text, "no GPU");
    assert_false(nvml_is_attached(nvml));
    read_with(nvml, 11, "[{\"lost\": true}, {\"power_w\": 100}]");
    assert_int_equal(all.count, 2);
    assert_contains(readings[0].trouble, "cannot be opened (GPU is lost)");
    assert_missing(gpu_readings_energy_j(&all));
    read_with(nvml, 16, "[{\"power_w\": 50, \"utilization\": 3}, {\"power_w\": 100}]");
    assert_near(readings[0].utilization, 0.03, 1e-12);
    nvml_free(nvml);
}

static void only_gpus_that_cuda_has_registered_are_opened(UNUSED void **state)
{
    put("driver/nvidia/gpus/0000:00:00.0/information",
        "Model: \t\t A100\nGPU UUID: \t GPU-\?\?\?\n");
    put("driver/nvidia/gpus/0000:01:00.0/information", "Model: \t\t A40\nGPU UUID: \t GPU-b2\n");
    put("driver/nvidia/gpus/0000:02:00.0/information", "Model: \t\t T4\nGPU Excluded:\t Yes\n");
    struct nvml *nvml = open_with("[{\"utilization\": 10}, {\"utilization\": 20}]");
    assert_int_equal(all.count, 2);
    assert_string_equal(readings[1].name, "A40");
    assert_false(nvml_is_attached(nvml));

    /* The driver learns a GPU's UUID when a program first starts it. */
    put("driver/nvidia/gpus/0000:00:00.0/information", "Model: \t\t A100\nGPU UUID: \t GPU-a1\n");
    put("driver/nvidia-uvm/gpus/UVM-GPU-a1/info", "");
    read_with(nvml, 2, NULL);
    assert_near(readings[0].utilization, 0.1, 1e-12);
    assert_true(readings[1].unread && !readings[1].unlisted);
    nvml_let_go(nvml, GPU_HOLD_BUSY);
    assert_true(nvml_is_attached(nvml));
    nvml_let_go(nvml, GPU_HOLD_NONE);
    assert_false(nvml_is_attached(nvml));
    nvml_free(nvml);
}

static void energy_is_a_difference_or_an_integral(UNUSED void **state)
{
    struct nvml *nvml = open_with("[{\"energy_j\": 1000}, {\"old\": true, \"power_w\": 100}]");
    assert_int_equal(all.count, 2);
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
    nvml_free(nvml);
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
    nvml_free(nvml);
}

int main(void)
{
    setenv("MOCK_GPUS", "gpus.json", 1);
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_failure_has_its_reason_and_is_tried_again),
        SCRATCH_TEST(only_gpus_that_cuda_has_registered_are_opened),
        SCRATCH_TEST(energy_is_a_difference_or_an_integral),
        SCRATCH_TEST(processes_have_memory_and_utilization),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
