/* The row of GPUs. Both vendors are read together, since a job's figures are sums over them. */
#include "collectors/gpu/amdgpu.h"
#include "collectors/gpu/nvml.h"
#include "collectors/meters/meter_set.h"
#include "lib/util/alloc.h"

enum vendor { NVIDIA, AMD, VENDOR_COUNT };

struct gpu_state {
    struct nvml *nvml;
    struct amdgpu *amdgpu;
    struct gpus published;
    struct source_status statuses[VENDOR_COUNT];

    /* From the last read, until it is published. */
    struct gpu_readings fresh;
    struct source_status fresh_statuses[VENDOR_COUNT];
};

/* Says what is wrong with the first of a vendor's GPUs that has trouble, the worst kind first. */
static void describe(const struct gpu_readings *readings, size_t first,
                     struct source_status *status)
{
    size_t count = readings->count - first, unread = 0, noted = count;
    for (size_t i = first; i < readings->count; i++) {
        const struct gpu_reading *gpu = &readings->all[i];
        if (gpu->trouble[0] && (gpu->unmetered || gpu->unlisted)) {
            source_off(status, gpu->remedy, "GPU %zu: %s", i, gpu->trouble);
            return;
        }
        unread += gpu->unread;
        noted = noted == count && gpu->trouble[0] ? i - first : noted;
    }
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "%zu GPU%s", count, count == 1 ? "" : "s");
    if (unread)
        buf_printf(&text, ", %zu left alone while idle or paused", unread);
    if (noted < count)
        buf_printf(&text, "; GPU %zu: %s", first + noted, readings->all[first + noted].trouble);
    if (count)
        source_on(status, "%s", text.data);
}

static void read_with(struct source *source, enum gpu_hold hold)
{
    struct gpu_state *state = source->state;
    struct host *host = source->setup->host;
    struct gpu_readings *fresh = &state->fresh;
    struct source_status *statuses = state->fresh_statuses;
    gpu_readings_release(fresh);
    uint64_t given = hold == GPU_HOLD_NONE ? 0 : state->published.given;
    nvml_set_given(state->nvml, given);
    nvml_attach(state->nvml, hold, host->monotonic_ns(host));
    state->published.held = nvml_is_attached(state->nvml);

    /* Opening a GPU can take seconds, so the time is taken after it. */
    fresh->read_ns = host->monotonic_ns(host);
    nvml_read(state->nvml, fresh, &statuses[NVIDIA]);
    describe(fresh, 0, &statuses[NVIDIA]);
    size_t first = fresh->count;
    amdgpu_read(state->amdgpu, hold == GPU_HOLD_ALL ? UINT64_MAX : given, fresh, &statuses[AMD]);
    describe(fresh, first, &statuses[AMD]);
}

static void read_gpus(struct source *source, UNUSED int64_t now_ns)
{
    struct gpus *gpus = source->outputs->gpus;
    /* Whoever lowers `hold` and then finds `held` false knows that nothing is being opened. */
    gpus->held = true;
    read_with(source, gpus->hold);
}

static void let_go_of_gpus(struct source *source)
{
    struct gpu_state *state = source->state;
    nvml_set_given(state->nvml, state->published.given);
    nvml_let_go(state->nvml, state->published.hold);
    state->published.held = nvml_is_attached(state->nvml);
}

static void publish_gpus(struct source *source)
{
    struct gpu_state *state = source->state;
    struct gpu_readings *latest = &state->published.latest, *fresh = &state->fresh;
    if (!fresh->read_ns)
        return;
    fresh->span_s = latest->read_ns ? (double)(fresh->read_ns - latest->read_ns) / NS_PER_S : NAN;
    gpu_readings_release(latest);
    *latest = *fresh;
    *fresh = (struct gpu_readings){0};
    memcpy(state->statuses, state->fresh_statuses, sizeof(state->statuses));
    source->present = latest->count || nvml_is_installed(state->nvml);
}

static void open_gpus(struct source *source)
{
    struct gpu_state *state = source->state = xcalloc(1, sizeof(*state));
    struct host *host = source->setup->host;
    source->outputs->gpus = &state->published;
    state->nvml = nvml_new(host->proc_fd);
    state->amdgpu = amdgpu_new(host->meter_fd, meters_have(source, DOMAIN_PACKAGE));
    state->statuses[NVIDIA].name = state->fresh_statuses[NVIDIA].name = "nvml";
    state->statuses[AMD].name = state->fresh_statuses[AMD].name = "amdgpu";

    /* Even finding a GPU can block, so all of that is left to the first read. */
    for (int vendor = 0; vendor < VENDOR_COUNT; vendor++)
        source_off(&state->statuses[vendor], NULL, "not read yet");
    source->present = true;
}

static void report_gpus(const struct source *source, struct source_statuses *statuses)
{
    const struct gpu_state *state = source->state;
    struct host *host = source->setup->host;
    bool stale = host->monotonic_ns(host) - state->published.latest.read_ns > GPU_STALE_NS;
    for (int vendor = 0; vendor < VENDOR_COUNT; vendor++) {
        struct source_status status = state->statuses[vendor];
        if (stale && status.available)
            source_off(&status, NULL, GPU_STALE_REASON);
        source_statuses_add(statuses, &status);
    }
}

static void close_gpus(struct source *source)
{
    struct gpu_state *state = source->state;
    nvml_free(state->nvml);
    amdgpu_free(state->amdgpu);
    gpu_readings_release(&state->published.latest);
    gpu_readings_release(&state->fresh);
    free(state);
}

const struct source_driver gpu_source = {
    "gpu",
    open_gpus,
    read_gpus,
    close_gpus,
    PACE_SECOND,
    publish_gpus,
    .report = report_gpus,
    .let_go = let_go_of_gpus,
};
