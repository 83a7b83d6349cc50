#include "daemon/sampling/devices.h"

#include "daemon/loop/worker.h"
#include "lib/util/alloc.h"

/* A little under a second, so that a tick which comes early still counts. */
#define SECOND_GAP_NS (950 * NS_PER_MS)

/* One for each row of the table of sources. */
struct reader {
    struct work work;
    struct devices *devices;
    struct worker *worker; /* from the first read on */
    size_t row;
    struct sources *sources; /* whose row is being read */
    int64_t due_ns;          /* the sample after which the last read was started */
};

struct devices {
    struct mailbox *mailbox;
    struct sampler *sampler;
    gpu_listener *on_gpus;
    void *context;
    int64_t gpus_read_ns; /* of the readings that the listener last got */
    size_t count;
    struct reader readers[];
};

static void read_source(struct work *work)
{
    struct reader *reader = (struct reader *)work;
    struct source *source = &reader->sources->all[reader->row];
    struct host *host = source->setup->host;
    source->driver->read(source, host->monotonic_ns(host));
}

static void pass_on_gpus(struct devices *devices)
{
    const struct gpus *gpus = devices->sampler->sources->outputs.gpus;
    if (gpus->read_ns <= devices->gpus_read_ns)
        return;
    devices->gpus_read_ns = gpus->read_ns;
    devices->on_gpus(devices->context, gpus->readings, gpus->count, gpus->span_s);
}

static void finish_read(struct work *work)
{
    struct reader *reader = (struct reader *)work;
    if (sources_end_read(reader->sources, reader->row))
        pass_on_gpus(reader->devices);
}

static void start_read(struct reader *reader)
{
    struct sampler *sampler = reader->devices->sampler;
    if (!worker_idle(reader->worker))
        return;
    if (!reader->worker)
        reader->worker = worker_new(reader->devices->mailbox);
    reader->sources = sampler->sources;
    reader->due_ns = sampler->now_ns;
    sources_begin_read(reader->sources, reader->row);
    worker_submit(reader->worker, &reader->work);
}

void devices_poll(struct devices *devices, struct sampler *sampler)
{
    bool replaced = devices->sampler != sampler;
    devices->sampler = sampler;
    for (size_t row = 0; row < devices->count; row++) {
        const struct source *source = &sampler->sources->all[row];
        struct reader *reader = &devices->readers[row];
        if (source->driver->pace == PACE_SECOND && source->present &&
            (replaced || sampler->now_ns - reader->due_ns >= SECOND_GAP_NS))
            start_read(reader);
    }
}

struct devices *devices_open(struct mailbox *mailbox, struct sampler *sampler,
                             gpu_listener *on_gpus, void *context)
{
    size_t count = sampler->sources->count;
    struct devices *devices = xcalloc(1, sizeof(*devices) + count * sizeof(struct reader));
    *devices = (struct devices){mailbox, NULL, on_gpus, context, .count = count};
    for (size_t row = 0; row < count; row++)
        devices->readers[row] = (struct reader){{read_source, finish_read}, devices, .row = row};
    devices_poll(devices, sampler);
    return devices;
}

bool devices_idle(const struct devices *devices)
{
    for (size_t row = 0; devices && row < devices->count; row++)
        if (!worker_idle(devices->readers[row].worker))
            return false;
    return true;
}

void devices_close(struct devices *devices)
{
    for (size_t row = 0; devices && row < devices->count; row++)
        worker_free(devices->readers[row].worker);
    free(devices);
}
