#include "daemon/sampling/devices.h"

#include "daemon/loop/worker.h"
#include "lib/util/alloc.h"

/* A little under a second, so that a tick which comes early still counts. */
#define SECOND_GAP_NS (950 * NS_PER_MS)
#define TOTALS_GAP_NS (10 * SECOND_GAP_NS)
/* A source of totals that found no device looks again this often. */
#define ABSENT_GAP_NS (60 * NS_PER_S)

/* One for each row of the table of sources. */
struct reader {
    struct work work;
    struct devices *devices;
    struct worker *worker; /* from the first read on */
    size_t row;
    size_t first_total;      /* the index of its first among the ledger's totals */
    struct sources *sources; /* whose row is being read */
    int64_t due_ns;          /* the sample after which the last read was started */
    bool again;              /* another read fell due while this one was under way */
    struct read_time time;
};

struct devices {
    struct mailbox *mailbox;
    struct sampler *sampler;
    gpu_listener *on_gpus;
    void (*on_totals)(void *context);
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
    reader->time.began_ns = host->monotonic_ns(host);
    source->driver->read(source, reader->time.began_ns);
    reader->time.ended_ns = host->monotonic_ns(host);
}

static void pass_on_gpus(struct devices *devices)
{
    const struct gpus *gpus = devices->sampler->sources->outputs.gpus;
    if (gpus->read_ns <= devices->gpus_read_ns)
        return;
    devices->gpus_read_ns = gpus->read_ns;
    devices->on_gpus(devices->context, gpus->readings, gpus->count, gpus->span_s);
}

static const struct source *source_of(const struct reader *reader)
{
    return &reader->devices->sampler->sources->all[reader->row];
}

static void start_read(struct reader *reader)
{
    struct sampler *sampler = reader->devices->sampler;
    reader->again = !worker_idle(reader->worker);
    if (reader->again)
        return;
    if (!reader->worker)
        reader->worker = worker_new(reader->devices->mailbox);
    reader->sources = sampler->sources;
    reader->due_ns = sampler->now_ns;
    sources_begin_read(reader->sources, reader->row);
    worker_submit(reader->worker, &reader->work);
}

static void offer_totals(const struct reader *reader)
{
    const struct source *source = source_of(reader);
    struct ledger *ledger = reader->devices->sampler->ledger;
    for (size_t i = 0; i < source->n_totals; i++)
        ledger->totals[reader->first_total + i].offered = source->present;
}

static void pass_on_totals(const struct reader *reader)
{
    const struct source *source = source_of(reader);
    struct devices *devices = reader->devices;
    offer_totals(reader);
    for (size_t i = 0; i < source->n_totals; i++)
        ledger_add_total(devices->sampler->ledger, reader->first_total + i, source->amounts[i],
                         reader->time);
    devices->on_totals(devices->context);
}

static void finish_read(struct work *work)
{
    struct reader *reader = (struct reader *)work;
    bool current = sources_end_read(reader->sources, reader->row);
    bool totals = source_of(reader)->driver->pace == PACE_TOTALS;
    if (current && totals)
        pass_on_totals(reader);
    else if (current)
        pass_on_gpus(reader->devices);
    if (totals && reader->again)
        start_read(reader);
}

static bool totals_are_due(const struct reader *reader, enum sample_kind kind)
{
    const struct sampler *sampler = reader->devices->sampler;
    int64_t age_ns = sampler->now_ns - reader->due_ns;
    if (!source_of(reader)->present)
        return age_ns >= ABSENT_GAP_NS;
    if (age_ns >= (sampler->totals_watched ? SECOND_GAP_NS : TOTALS_GAP_NS) ||
        ledger_wants_total(sampler->ledger, reader->first_total))
        return true;
    /* A job may start or end at any sample between ticks. Those that a user can cause get a read
     * once a second at most. */
    return (kind == SAMPLE_METERED || (kind == SAMPLE_COUNTERS && age_ns >= SECOND_GAP_NS)) &&
           ledger_node_may_be_held(sampler->ledger);
}

static void read_totals(void *context, enum sample_kind kind)
{
    struct devices *devices = context;
    bool started = false;
    for (struct reader *each = devices->readers; each < devices->readers + devices->count; each++)
        if (source_of(each)->driver->pace == PACE_TOTALS && totals_are_due(each, kind)) {
            start_read(each);
            started = true;
        }
    devices->sampler->totals_watched &= !started;
}

void devices_poll(struct devices *devices, struct sampler *sampler)
{
    bool replaced = devices->sampler != sampler;
    devices->sampler = sampler;
    sampler->after_sample = read_totals;
    sampler->after_sample_context = devices;
    for (struct reader *each = devices->readers; each < devices->readers + devices->count; each++) {
        const struct source *source = source_of(each);
        if (replaced) {
            each->due_ns = source->setup->host->monotonic_ns(source->setup->host);
            offer_totals(each);
        }
        bool due =
            source->driver->pace == PACE_SECOND && sampler->now_ns - each->due_ns >= SECOND_GAP_NS;
        if (source->present && (replaced || due))
            start_read(each);
    }
}

struct devices *devices_open(struct mailbox *mailbox, struct sampler *sampler,
                             gpu_listener *on_gpus, void (*on_totals)(void *context), void *context)
{
    size_t count = sampler->sources->count, totals = 0;
    struct devices *devices = xcalloc(1, sizeof(*devices) + count * sizeof(struct reader));
    *devices = (struct devices){mailbox, NULL, on_gpus, on_totals, context, .count = count};
    for (size_t row = 0; row < count; row++) {
        devices->readers[row] =
            (struct reader){{read_source, finish_read}, devices, .row = row, .first_total = totals};
        totals += sampler->sources->all[row].n_totals;
    }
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
