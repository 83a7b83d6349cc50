#include "daemon/sampling/devices.h"

#include "daemon/loop/worker.h"
#include "lib/util/alloc.h"

/* A little under a second, so that a tick which comes early still counts. */
#define SECOND_GAP_NS (950 * NS_PER_MS)
#define TOTALS_GAP_NS (10 * SECOND_GAP_NS)
/* A source that found no device looks again this often, for what sysfs does not announce: a library
 * that is installed, or a port that comes up. */
#define ABSENT_GAP_NS (30 * NS_PER_S)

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
    bool letting_go;         /* the work under way is the source's let_go, not a read */
    bool let_go_again;
    struct read_time time;
};

struct devices {
    struct mailbox *mailbox;
    struct sampler *sampler;
    struct device_listeners listeners;
    int64_t gpus_read_ns; /* of the readings that the listener last got */
    size_t count;
    struct reader readers[];
};

static void read_source(struct work *work)
{
    struct reader *reader = (struct reader *)work;
    struct source *source = &reader->sources->all[reader->row];
    struct host *host = source->setup->host;
    if (reader->letting_go) {
        source->driver->let_go(source);
        return;
    }
    reader->time.began_ns = host->monotonic_ns(host);
    source->driver->read(source, reader->time.began_ns);
    reader->time.ended_ns = host->monotonic_ns(host);
}

static void pass_on_gpus(struct devices *devices)
{
    const struct gpu_readings *gpus = &devices->sampler->sources->outputs.gpus->latest;
    if (gpus->read_ns <= devices->gpus_read_ns)
        return;
    devices->gpus_read_ns = gpus->read_ns;
    devices->sampler->energy.gpus_metered = gpu_readings_metered(gpus);
    devices->listeners.on_gpus(devices->listeners.context, gpus);
}

static const struct source *source_of(const struct reader *reader)
{
    return &reader->devices->sampler->sources->all[reader->row];
}

static void submit(struct reader *reader, bool letting_go)
{
    if (!reader->worker)
        reader->worker = worker_new(reader->devices->mailbox);
    reader->letting_go = letting_go;
    reader->sources = reader->devices->sampler->sources;
    sources_begin_read(reader->sources, reader->row);
    worker_submit(reader->worker, &reader->work);
}

/* Returns whether some GPU may be open. */
static bool update_gpu_hold(struct devices *devices)
{
    struct gpus *gpus = devices->sampler->sources->outputs.gpus;
    gpus->hold = devices->listeners.gpu_hold(devices->listeners.context);
    return gpus->held;
}

static void start_read(struct reader *reader)
{
    reader->again = !worker_idle(reader->worker);
    if (reader->again)
        return;
    if (source_of(reader)->driver->let_go)
        update_gpu_hold(reader->devices);
    reader->due_ns = reader->devices->sampler->now_ns;
    submit(reader, false);
}

void devices_let_go(struct devices *devices)
{
    if (!update_gpu_hold(devices))
        return;
    for (struct reader *each = devices->readers; each < devices->readers + devices->count; each++) {
        if (!source_of(each)->driver->let_go)
            continue;
        each->let_go_again = !worker_idle(each->worker);
        if (!each->let_go_again)
            submit(each, true);
    }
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
    devices->listeners.on_totals(devices->listeners.context);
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
    if (reader->let_go_again) {
        reader->let_go_again = false;
        devices_let_go(reader->devices);
    } else if (reader->again && (totals || reader->letting_go)) {
        start_read(reader);
    }
}

static bool totals_are_due(const struct reader *reader, enum sample_kind kind)
{
    const struct sampler *sampler = reader->devices->sampler;
    int64_t age_ns = sampler->now_ns - reader->due_ns;
    if (!source_of(reader)->present)
        return age_ns >= ABSENT_GAP_NS &&
               arrivals_has_devices(sampler->sources->arrivals, reader->row);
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

static void take_arrivals(struct devices *devices)
{
    struct arrivals *arrivals = devices->sampler->sources->arrivals;
    bool reopen = false;
    if (!arrivals_look(arrivals, devices->sampler->now_ns))
        return;
    for (struct reader *each = devices->readers; each < devices->readers + devices->count; each++) {
        enum arrival arrival = arrivals_take(arrivals, each->row);
        reopen |= arrival == ARRIVAL_REOPEN;
        if (arrival == ARRIVAL_READ && !source_of(each)->present)
            start_read(each);
    }
    if (reopen)
        devices->listeners.on_driver(devices->listeners.context);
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
        int64_t gap_ns = source->present ? SECOND_GAP_NS : ABSENT_GAP_NS;
        bool due = source->driver->pace == PACE_SECOND && sampler->now_ns - each->due_ns >= gap_ns;
        if (due || (replaced && source->present))
            start_read(each);
    }
    take_arrivals(devices);
}

int64_t devices_next_ns(const struct devices *devices)
{
    int64_t next_ns = 0;
    for (const struct reader *each = devices->readers; each < devices->readers + devices->count;
         each++)
        if (source_of(each)->driver->pace == PACE_SECOND && source_of(each)->present &&
            (!next_ns || each->due_ns + SECOND_GAP_NS < next_ns))
            next_ns = each->due_ns + SECOND_GAP_NS;
    return next_ns;
}

struct devices *devices_open(struct mailbox *mailbox, struct sampler *sampler,
                             const struct device_listeners *listeners)
{
    size_t count = sampler->sources->count, totals = 0;
    struct devices *devices = xcalloc(1, sizeof(*devices) + count * sizeof(struct reader));
    *devices = (struct devices){mailbox, NULL, *listeners, .count = count};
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
