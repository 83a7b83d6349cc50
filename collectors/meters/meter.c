#include "collectors/meters/meter.h"

#include <sys/stat.h>

#include "collectors/file.h"
#include "lib/util/text.h"

#define REOPEN_GAP_NS (10 * NS_PER_S)
/* No node or socket that is running draws less. */
#define LOWEST_W 1.0
/* A device's own time for an interval is believed if it is this close to ours. */
#define STAMP_SLACK_NS (250 * NS_PER_MS)

/* Cray's files go on with a unit and a time, as in "1360621494 J 1734094386309238 us". */
static int read_file(UNUSED struct host *host, int fd, struct meter_value *value)
{
    char text[96], *end;
    int result = file_reread(fd, text, sizeof(text));
    value->raw = strtoull(text, &end, 10);
    const char *stamp = text_after(end, " J ");
    value->stamp_us = stamp ? MAX(strtoll(stamp, NULL, 10), 0) : 0;
    return result < 0 ? result : end == text ? -ENODATA : *text == '-' ? -ERANGE : 0;
}

static int open_file(const struct meter *meter)
{
    struct host *host = meter->source->setup->host;
    return host->meter_open(host, meter->path);
}

const struct meter_access meter_file_access = {read_file, .open = open_file};

int meter_read(const struct meter *meter, struct meter_value *value)
{
    *value = (struct meter_value){0};
    return meter->access->read(meter->source->setup->host, meter->fd, value);
}

static void close_descriptor(const struct meter *meter)
{
    if (meter->access->close)
        meter->access->close(meter->source->setup->host, meter->fd);
    else
        close(meter->fd);
}

void meter_close(struct meter *meter)
{
    close_descriptor(meter);
    free(meter->path);
}

static bool reopen(struct meter *meter)
{
    int fd = meter->access->open ? meter->access->open(meter) : -1;
    if (fd < 0)
        return false;
    close_descriptor(meter);
    meter->fd = fd;
    return true;
}

/* A file stays open after its driver was reloaded, or after it was replaced, and is then dead. */
static bool is_replaced(const struct meter *meter)
{
    struct stat status;
    return meter->path && fstat(meter->fd, &status) == 0 && status.st_nlink == 0;
}

/* A perf event stops for good, with no error, once all of its package's CPUs have been offline. A
 * new one starts at 0, and stays suspect until it moves. */
static void renew_event(struct meter *meter, int64_t now_ns)
{
    if (!meter_is_perf_event(meter) || now_ns - meter->reopened_ns < REOPEN_GAP_NS)
        return;
    meter->reopened_ns = now_ns;
    if (reopen(meter))
        meter->counter.last = 0;
}

static void note_failure(struct meter *meter, int result)
{
    meter->fault = METER_UNREADABLE;
    meter->error = -result;
}

static bool is_zero(const struct meter *meter, const struct meter_value *value)
{
    return !value->raw && !meter->access->starts_at_zero && meter->domain != DOMAIN_CORE;
}

/* Cray's counters move in steps of 0.1 s, which would beat against our ticks. */
static int64_t span_of(const struct meter *meter, const struct meter_value *value, int64_t now_ns)
{
    const struct energy_counter *counter = &meter->counter;
    int64_t span_ns = now_ns - counter->last_ns;
    if (!value->stamp_us)
        return span_ns;
    if (value->raw == counter->last)
        return 0;
    double stamped_ns = (double)(value->stamp_us - meter->stamp_us) * NS_PER_US;
    double own_ns = (double)(now_ns - counter->moved_ns);
    return stamped_ns > 0 && fabs(stamped_ns - own_ns) < STAMP_SLACK_NS ? (int64_t)stamped_ns
                                                                        : span_ns;
}

void meter_take_counter(struct meter *meter, const struct meter_value *value, int64_t read_ns)
{
    struct energy_counter *counter = &meter->counter;
    meter->late = false;
    meter->span_ns = span_of(meter, value, read_ns);
    if (!counter->known || value->raw != counter->last)
        meter->stamp_us = value->stamp_us;
    meter->joules = energy_counter_advance(counter, value->raw, read_ns);
    /* A core that sleeps may draw nothing. */
    if (meter->domain == DOMAIN_CORE && counter->fault == METER_FROZEN)
        counter->fault = METER_SOUND;
    if (is_zero(meter, value))
        counter->fault = METER_FROZEN;
    meter->fault =
        counter->fault == METER_FROZEN && is_zero(meter, value) ? METER_ZERO : counter->fault;
}

void meter_read_counter(struct meter *meter, int64_t now_ns)
{
    struct energy_counter *counter = &meter->counter;
    struct meter_value value;
    int result = meter_read(meter, &value);
    if (meter->path && (result < 0 || (value.raw == counter->last && is_replaced(meter))) &&
        reopen(meter))
        result = meter_read(meter, &value);
    if (result < 0) {
        note_failure(meter, result);
        counter->known &= now_ns - counter->last_ns < METER_STALE_NS;
        meter->late = counter->known;
        meter->joules = meter->late ? 0 : NAN;
        if (!meter->late)
            renew_event(meter, now_ns);
        return;
    }
    meter_take_counter(meter, &value, now_ns);
    if (meter->fault == METER_FROZEN)
        renew_event(meter, now_ns);
}

void meter_take_power(struct meter *meter, int result, uint64_t microwatts, int64_t read_ns)
{
    meter->power_w = (double)microwatts / 1e6;
    meter->power_ns = read_ns;
    meter->fault = power_check(meter->power_w, meter->counter.highest_w);
    if (!meter->fault && meter->power_w < LOWEST_W)
        meter->fault = METER_IMPOSSIBLE;
    if (result < 0)
        note_failure(meter, result);
    if (result < 0 || is_replaced(meter))
        reopen(meter);
}

void meter_integrate_power(struct meter *meter, int64_t now_ns, int64_t span_ns)
{
    if (!meter->fault && now_ns - meter->power_ns >= METER_STALE_NS)
        meter->fault = METER_UNREAD;
    meter->span_ns = span_ns;
    meter->joules = meter->fault ? NAN : meter->power_w * (double)span_ns / NS_PER_S;
}

void meter_probe(struct meter *meter)
{
    struct meter_value value;
    int result = meter_read(meter, &value);
    if (source_may_block(meter->source))
        meter_take_power(meter, result, value.raw, 0);
    else if (result < 0)
        note_failure(meter, result);
    else if (is_zero(meter, &value))
        meter->fault = METER_ZERO;
}

void meter_explain(const struct meter *meter, struct buf *text)
{
    static const char *const words[] = {
        [METER_UNREADABLE] = "cannot be read",
        [METER_ZERO] = "reads 0",
        [METER_FROZEN] = "is frozen at one value",
        [METER_RESET] = "was reset",
        [METER_IMPOSSIBLE] = "gives an impossible reading",
        [METER_UNREAD] = "gave no reading for too long",
        [METER_BELOW_PARTS] = "reads less than half of what the packages draw",
        [METER_LACKS_GPUS] = "covers the CPUs' sockets and leaves out the GPUs",
        [METER_IN_PACKAGE] = "is of an APU, whose energy counts as the package's",
    };
    enum meter_fault fault = meter_fault(meter);
    buf_printf(text, "the meter %s %s", meter->name, words[fault]);
    if (fault == METER_UNREADABLE)
        buf_printf(text, " (%s)", strerror(meter->error));
    if (fault == METER_IMPOSSIBLE && source_may_block(meter->source))
        buf_printf(text, " (%.7g W)", meter->power_w);
}
