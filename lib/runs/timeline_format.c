#include "lib/runs/timeline_format.h"

#include "lib/runs/figures.h"
#include "lib/runs/values.h"
#include "lib/samples/codec.h"
#include "lib/samples/sample.h"
#include "lib/util/alloc.h"

/* A column's unit is the least power of ten in which all its values stay below this. */
#define MOST_UNITS 20000
#define LEAST_EXPONENT (-6)
#define GREATEST_EXPONENT 60

static double from_units(int64_t units, int exponent)
{
    if (!sample_is_value(units))
        return NAN;
    /* Dividing gives the double nearest to the decimal, which then prints short. */
    return exponent < 0 ? (double)units / pow(10, -exponent) : (double)units * pow(10, exponent);
}

/* False if a value is too large for that unit. An amount carries its error to the next bucket that
 * has any, so that a trickle beside a burst is not lost. */
static bool to_units(const struct timeline *timeline, int column, int exponent, int64_t *units)
{
    double unit = pow(10, exponent), carried = 0;
    for (size_t i = 0; i < timeline->count; i++) {
        double value = timeline->columns[column][i];
        units[i] = isnan(value) ? SAMPLE_MISSING : 0;
        if (!(value > 0))
            continue;
        double exact = value / unit + carried;
        if (exact >= MOST_UNITS - 0.5)
            return false;
        units[i] = MAX(llround(exact), 0);
        carried = timeline_columns[column].level ? 0 : exact - (double)units[i];
    }
    return true;
}

/* Returns the exponent of the unit. */
static int round_column(const struct timeline *timeline, int column, int64_t *units)
{
    double highest = 0;
    for (size_t i = 0; i < timeline->count; i++)
        highest = fmax(highest, timeline->columns[column][i]);
    int exponent = (int)fmax(floor(log10(highest / MOST_UNITS)), LEAST_EXPONENT);
    while (!to_units(timeline, column, exponent, units))
        exponent++;
    return exponent;
}

json_t *timeline_to_json(const struct timeline *timeline)
{
    json_t *json = json_object();
    json_put(json, "start", json_exact_time(timeline->start_us));
    json_put(json, "end", json_exact_time(timeline->end_us));
    json_put(json, "step_s", json_exact((double)timeline->width_us / US_PER_S));
    for (int column = 0; column < TIMELINE_COLUMNS; column++) {
        if (!timeline->columns[column])
            continue;
        int64_t units[TIMELINE_BUCKET_LIMIT];
        int exponent = round_column(timeline, column, units);
        json_t *values = json_array();
        for (size_t i = 0; i < timeline->count; i++)
            json_array_append_new(values, json_exact(from_units(units[i], exponent)));
        json_put(json, timeline_columns[column].name, values);
    }
    return json;
}

void timeline_pack(const struct timeline *timeline, struct buf *out)
{
    varint_put(out, (uint64_t)timeline->start_us);
    varint_put(out, (uint64_t)(timeline->end_us - timeline->start_us));
    varint_put(out, (uint64_t)timeline->width_us);
    for (int column = 0; column < TIMELINE_COLUMNS; column++) {
        if (!timeline->columns[column])
            continue;
        int64_t units[TIMELINE_BUCKET_LIMIT];
        const char *name = timeline_columns[column].name;
        buf_add(out, name, strlen(name) + 1);
        varint_put(out, zigzag((uint64_t)round_column(timeline, column, units)));
        AUTO_BUF struct buf series = {0};
        codec_encode(units, timeline->count, &series);
        varint_put(out, series.length);
        buf_add(out, series.data, series.length);
    }
}

/* A time line without columns; NULL if there can be no such one. */
static struct timeline *frame(int64_t start_us, int64_t end_us, double width_us,
                              struct error *error)
{
    int power;
    if (!(start_us > 0 && end_us >= start_us && end_us < TIME_LIMIT_US)) {
        (void)FAIL(error, EINVAL, "timeline needs a start, and an end that is no earlier");
    } else if (!(width_us >= TIMELINE_FINEST_US && width_us < (double)TIME_LIMIT_US) ||
               frexp(width_us / TIMELINE_FINEST_US, &power) != 0.5) {
        (void)FAIL(error, EINVAL, "step_s of timeline must be a power of two, from 1/64 up");
    } else if (timeline_count_buckets(start_us, end_us, (int64_t)width_us) >
               TIMELINE_BUCKET_LIMIT) {
        (void)FAIL(error, EINVAL, "timeline has more than %d steps", TIMELINE_BUCKET_LIMIT);
    } else {
        struct timeline *timeline = timeline_new(start_us, 0);
        timeline_coarsen(timeline, (int64_t)width_us);
        timeline_extend(timeline, end_us);
        return timeline;
    }
    return NULL;
}

static int column_from_json(struct timeline *timeline, int column, const json_t *values,
                            struct error *error)
{
    if (json_is_unknown(values))
        return 0;
    AUTO_FREE char *name = xasprintf("%s of timeline", timeline_columns[column].name);
    if (json_array_size(values) != timeline->count)
        return FAIL(error, EINVAL, "%s must be an array of %zu values", name, timeline->count);
    timeline->columns[column] = missing_figures(timeline->count);
    for (size_t i = 0; i < timeline->count; i++)
        if (value_read_figure(json_array_get(values, i), name, &timeline->columns[column][i],
                              error) < 0)
            return -EINVAL;
    return 0;
}

struct timeline *timeline_from_json(const json_t *json, struct error *error)
{
    int64_t start_us, end_us;
    if (value_check_object(json, "timeline", error) < 0 ||
        value_read_time(json_object_get(json, "start"), "start of timeline", &start_us, error) <
            0 ||
        value_read_time(json_object_get(json, "end"), "end of timeline", &end_us, error) < 0)
        return NULL;
    AUTO_TIMELINE struct timeline *timeline =
        frame(start_us, end_us, json_get_figure(json, "step_s") * US_PER_S, error);
    for (int column = 0; timeline && column < TIMELINE_COLUMNS; column++)
        if (column_from_json(timeline, column, json_object_get(json, timeline_columns[column].name),
                             error) < 0)
            return NULL;
    return TAKE(timeline);
}

static bool unpack_column(struct timeline *timeline, struct cursor *in)
{
    const char *name = cursor_text(in);
    int64_t exponent = (int64_t)unzigzag(varint_get(in)), units[TIMELINE_BUCKET_LIMIT];
    uint64_t size = varint_get(in);
    if (in->bad || exponent < LEAST_EXPONENT || exponent > GREATEST_EXPONENT ||
        size > (uint64_t)(in->end - in->at) || !codec_decode(in->at, size, units, timeline->count))
        return false;
    in->at += size;
    for (int column = 0; column < TIMELINE_COLUMNS; column++) {
        if (!streq(timeline_columns[column].name, name) || timeline->columns[column])
            continue;
        timeline->columns[column] = missing_figures(timeline->count);
        for (size_t i = 0; i < timeline->count; i++)
            timeline->columns[column][i] = from_units(units[i], (int)exponent);
    }
    return true;
}

struct timeline *timeline_unpack(const void *data, size_t size, struct error *error)
{
    struct cursor in = {data, (const uint8_t *)data + size};
    int64_t start_us = (int64_t)varint_get(&in);
    int64_t end_us = add_wrapping(start_us, (int64_t)varint_get(&in));
    AUTO_TIMELINE struct timeline *timeline =
        frame(start_us, end_us, (double)varint_get(&in), error);
    while (timeline && in.at < in.end)
        if (!unpack_column(timeline, &in)) {
            (void)FAIL(error, EINVAL, "a column of its time line cannot be read");
            return NULL;
        }
    return TAKE(timeline);
}
