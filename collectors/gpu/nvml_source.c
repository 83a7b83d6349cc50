/* The row of NVIDIA's GPUs. */
#include "collectors/gpu/nvml.h"
#include "collectors/source.h"
#include "lib/util/alloc.h"

struct nvml_state {
    struct nvml *nvml;
    struct gpus published;
    struct gpu_reading *fresh; /* from the last read, until it is published */
    int64_t fresh_ns;
};

static void open_nvml(struct source *source)
{
    struct nvml_state *state = source->state = xcalloc(1, sizeof(*state));
    struct gpus *gpus = source->outputs->gpus = &state->published;
    struct error error;
    source->present = nvml_open(&state->nvml, &error) == 0;
    if (source->present) {
        gpus->count = nvml_count(state->nvml);
        source_on(&source->status, "%zu GPUs", gpus->count);
    } else {
        source_off(&source->status, "On a node with NVIDIA GPUs, install their driver.", "%s",
                   error.text);
    }
    gpus->readings = xcalloc(gpus->count, sizeof(*gpus->readings));
    state->fresh = xcalloc(gpus->count, sizeof(*state->fresh));
}

static void read_nvml(struct source *source, int64_t now_ns)
{
    struct nvml_state *state = source->state;
    state->fresh_ns = now_ns;
    nvml_read(state->nvml, now_ns, state->fresh);
}

static void publish_nvml(struct source *source)
{
    struct nvml_state *state = source->state;
    struct gpus *gpus = &state->published;
    gpus->span_s = gpus->read_ns ? (double)(state->fresh_ns - gpus->read_ns) / NS_PER_S : NAN;
    gpus->read_ns = state->fresh_ns;
    memcpy(gpus->readings, state->fresh, gpus->count * sizeof(*gpus->readings));
}

static void close_nvml(struct source *source)
{
    struct nvml_state *state = source->state;
    nvml_close(state->nvml);
    free(state->published.readings);
    free(state->fresh);
    free(state);
}

const struct source_driver nvml_source = {"nvml",     open_nvml,   read_nvml,
                                          close_nvml, PACE_SECOND, publish_nvml};
