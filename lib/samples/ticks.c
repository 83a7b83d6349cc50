#include "lib/samples/ticks.h"

#include <endian.h>

#include "lib/samples/series_index.h"
#include "lib/util/alloc.h"

#define STRETCH_TICK_LIMIT 1024

/* A tick is its head; the column names, if they are new; and its tracks. A track is its head; its
 * job id, if the track before it with a run had another; and its items. An item is a byte that
 * gives its length and those bytes, or a byte that is a mark. */
struct __attribute__((packed)) tick_head {
    int64_t time_us, span_us;
    uint32_t size, n_tracks, n_names;
};

struct __attribute__((packed)) track_head {
    int64_t run;
    int32_t cpu;
    uint16_t n_items;
    uint32_t id_size, items_size;
    uint16_t tick;     /* these two are filled in while blocks are made: its tick in the stretch, */
    uint32_t previous; /* and where the same track is in an earlier one */
};

enum { FIRST_MARK = 9, ITEM_BYTES = 9 };

/* The `cpu` of a track whose one item is for COLUMN_ALIVE. These come last in a tick. */
#define TRACK_SPAN (TRACK_NODE - 1)

struct run_span {
    int64_t key;
    char *id;
    int64_t start_us; /* 0 after its first tick */
    bool ended;
    int64_t end_us;
    int64_t since_end_us; /* the ticks from that of its end on */
};

bool run_spans_note(struct run_spans *spans, const struct run *run)
{
    size_t index = 0;
    while (index < spans->count && spans->items[index].key != run->key)
        index++;
    bool ended = run->state != RUN_RUNNING;
    if (index == spans->count && ended)
        return true;
    bool changed = ended || index == spans->count || spans->items[index].ended;
    if (index == spans->count)
        *APPEND(spans->items, spans->count) =
            (struct run_span){run->key, xstrdup(run->id), run->start_us};
    struct run_span *span = &spans->items[index];
    span->ended = ended;
    span->end_us = run->end_us;
    span->since_end_us = ended ? span->since_end_us : 0;
    return changed;
}

void run_spans_release(struct run_spans *spans)
{
    while (spans->count)
        free(spans->items[--spans->count].id);
    free(TAKE(spans->items));
}

/* The part of the tick outside the run. The wall clock is trusted only in its first and last. */
static int64_t time_outside_span(struct run_span *span, int64_t time_us, int64_t span_us)
{
    int64_t outside_us = span->start_us ? MAX(span->start_us - (time_us - span_us), 0) : 0;
    span->start_us = 0;
    if (span->ended) {
        outside_us += span->since_end_us ? span_us : MAX(time_us - span->end_us, 0);
        span->since_end_us += span_us;
    }
    return MIN(outside_us, span_us);
}

static uint8_t *pack_items(uint8_t *at, const int64_t *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t code = zigzag((uint64_t)items[i]);
        bool value = sample_is_value(items[i]);
        int length = value ? (bit_length(code | 1) + 7) / 8 : 0;
        *at = (uint8_t)(value ? length : FIRST_MARK + (items[i] & 3));
        memcpy(at + 1, &(uint64_t){htole64(code)}, 8);
        at += 1 + length;
    }
    return at;
}

/* May read the 8 bytes that follow. */
static int64_t unpack_item(const uint8_t **at)
{
    int length = *(*at)++;
    if (length >= FIRST_MARK)
        return SAMPLE_MISSING + (length - FIRST_MARK);
    uint64_t code;
    memcpy(&code, *at, 8);
    *at += length;
    return (int64_t)unzigzag(le64toh(code) & UINT64_MAX >> (64 - 8 * length));
}

static void pack_track(struct buf *out, const struct track *track, size_t n_items, int64_t *named)
{
    const char *id = track->job_id ? track->job_id : "";
    size_t id_size = track->run && track->run != *named ? strlen(id) + 1 : 0;
    struct track_head *head =
        (void *)buf_reserve(out, sizeof(*head) + id_size + (n_items + 1) * ITEM_BYTES);
    uint8_t *items = (uint8_t *)(head + 1) + id_size;
    if (id_size) {
        memcpy(head + 1, id, id_size);
        *named = track->run;
    }
    size_t items_size = (size_t)(pack_items(items, track->values, n_items) - items);
    *head = (struct track_head){track->run, track->cpu, (uint16_t)n_items, (uint32_t)id_size,
                                (uint32_t)items_size};
    out->length += sizeof(*head) + id_size + items_size;
}

void ticks_add(struct ticks *ticks, const struct sample *sample, struct run_spans *spans)
{
    struct buf *out = &ticks->packed;
    size_t start = out->length, n_columns = MIN(sample->n_columns, UINT16_MAX);
    struct tick_head head = {sample->time_us, MAX(sample->span_us, 1)};
    buf_add(out, &head, sizeof(head));
    if (!ticks->count || ticks->layout != sample->layout) {
        head.n_names = (uint32_t)n_columns + 1;
        for (size_t i = 0; i < n_columns; i++)
            buf_add(out, sample->columns[i], strlen(sample->columns[i]) + 1);
        buf_add(out, COLUMN_ALIVE, sizeof(COLUMN_ALIVE));
    }
    int64_t named = 0;
    for (size_t i = 0; i < sample->n_tracks; i++) {
        const struct track *track = &sample->tracks[i];
        if (!track_is_valid(track->cpu))
            continue;
        pack_track(out, track, MIN(track->n_values, n_columns), &named);
        head.n_tracks++;
    }
    for (size_t i = spans->count; i-- > 0; head.n_tracks++) {
        struct run_span *span = &spans->items[i];
        int64_t outside_us = time_outside_span(span, head.time_us, head.span_us);
        pack_track(out, &(struct track){TRACK_SPAN, span->key, span->id, &outside_us}, 1, &named);
        if (span->since_end_us > AFTERMATH_US) {
            free(span->id);
            *span = spans->items[--spans->count];
        }
    }
    head.size = (uint32_t)(out->length - start);
    memcpy(out->data + start, &head, sizeof(head));
    ticks->layout = sample->layout;
    ticks->count++;
}

struct stretch {
    char *base;
    const char **columns;
    size_t n_columns, n_ticks;
    int64_t minute;
    int64_t *time_us, *span_us, *items;
    const uint8_t **next_item; /* for each tick, of the track in hand */
    size_t *n_items;
    /* `mark` is where a track is last; the `data` of a run's TRACK_NODE is its COLUMN_ALIVE. */
    struct series_index tracks;
    size_t capacity; /* in ticks */
};

/* The run's item of COLUMN_ALIVE for the tick in hand. */
static int64_t *alive_item(struct stretch *stretch, int64_t run, const char *job_id)
{
    struct series_entry *node = series_index_find(&stretch->tracks, run, TRACK_NODE);
    if (!node->data) {
        int64_t *items = node->data = xcalloc(stretch->capacity, sizeof(*items));
        for (size_t i = 0; i < stretch->capacity; i++)
            items[i] = SAMPLE_MISSING;
    }
    node->job_id = job_id;
    return (int64_t *)node->data + stretch->n_ticks;
}

static void index_tick(struct stretch *stretch, struct tick_head *tick)
{
    char *at = (char *)(tick + 1);
    if (tick->n_names) {
        stretch->n_columns = tick->n_names;
        stretch->columns = xrealloc(stretch->columns, tick->n_names, sizeof(char *));
        for (size_t i = 0; i < tick->n_names; i++, at += strlen(at) + 1)
            stretch->columns[i] = at;
    }
    *alive_item(stretch, 0, NULL) = 0;
    const char *job_id = NULL;
    for (size_t i = 0; i < tick->n_tracks; i++) {
        struct track_head *head = (void *)at;
        if (head->id_size)
            job_id = (char *)(head + 1);
        if (head->id_size && head->cpu != TRACK_SPAN)
            *alive_item(stretch, track_key(head->run), job_id) = 0;
        if (head->cpu == TRACK_SPAN) {
            int64_t outside_us =
                unpack_item(&(const uint8_t *){(uint8_t *)(head + 1) + head->id_size});
            int64_t *alive = alive_item(stretch, head->run, job_id);
            if (outside_us < tick->span_us || *alive != SAMPLE_MISSING)
                *alive = outside_us;
        } else if (head->n_items) {
            struct series_entry *entry = series_index_find(&stretch->tracks, head->run, head->cpu);
            entry->job_id = head->run ? job_id : NULL;
            head->tick = (uint16_t)stretch->n_ticks;
            head->previous = entry->mark;
            entry->mark = (uint32_t)(at - stretch->base);
        }
        at += sizeof(*head) + head->id_size + head->items_size;
    }
    stretch->time_us[stretch->n_ticks] = tick->time_us;
    stretch->span_us[stretch->n_ticks++] = tick->span_us;
}

/* The run's items of COLUMN_ALIVE; NULL if it filled each of its ticks. */
static const int64_t *outside_of(struct stretch *stretch, int64_t run)
{
    const int64_t *outside_us = series_index_find(&stretch->tracks, run, TRACK_NODE)->data;
    for (size_t i = 0; i < stretch->n_ticks; i++)
        if (outside_us[i] > 0)
            return outside_us;
    return NULL;
}

static void add_track(struct stretch *stretch, const struct series_entry *entry,
                      struct block_maker *maker)
{
    size_t widest = 0;
    memset(stretch->n_items, 0, stretch->n_ticks * sizeof(*stretch->n_items));
    for (uint32_t at = entry->mark; at;) {
        const struct track_head *head = (void *)(stretch->base + at);
        stretch->next_item[head->tick] = (const uint8_t *)(head + 1) + head->id_size;
        stretch->n_items[head->tick] = head->n_items;
        widest = MAX(widest, head->n_items);
        at = head->previous;
    }
    struct block_series name = {entry->run, entry->cpu, 0, entry->job_id};
    const int64_t *outside_us = outside_of(stretch, track_key(entry->run));
    for (; name.column < widest; name.column++) {
        for (size_t i = 0; i < stretch->n_ticks; i++)
            stretch->items[i] = name.column < stretch->n_items[i]
                                    ? unpack_item(&stretch->next_item[i])
                                    : SAMPLE_MISSING;
        struct tally times = {0};
        for (size_t i = 0; outside_us && i < stretch->n_ticks; i++)
            tally_add(&times, stretch->items[i], stretch->span_us[i] - MAX(outside_us[i], 0));
        block_add(maker, &name, stretch->items, outside_us ? &times : NULL);
    }
    name.column = stretch->n_columns - 1;
    if (entry->data)
        block_add(maker, &name, entry->data, NULL);
}

/* Returns where the next stretch starts. */
static size_t index_stretch(struct stretch *stretch, size_t at, size_t end)
{
    for (stretch->n_ticks = 0; at < end && stretch->n_ticks < stretch->capacity;) {
        struct tick_head *tick = (void *)(stretch->base + at);
        int64_t minute = tick_minute(tick->time_us, tick->span_us);
        if (stretch->n_ticks && (tick->n_names || minute != stretch->minute))
            break;
        stretch->minute = minute;
        index_tick(stretch, tick);
        at += tick->size;
    }
    series_index_sort(&stretch->tracks);
    return at;
}

int ticks_to_blocks(struct ticks *ticks,
                    int (*emit)(const struct block_maker *block, int shard, int64_t minute,
                                void *context),
                    void *context)
{
    size_t capacity = MIN(ticks->count, STRETCH_TICK_LIMIT);
    AUTO_FREE int64_t *numbers = xcalloc(3 * capacity, sizeof(*numbers));
    AUTO_FREE const uint8_t **next_item = xcalloc(capacity, sizeof(*next_item));
    AUTO_FREE size_t *n_items = xcalloc(capacity, sizeof(*n_items));
    AUTO_BLOCK_MAKER struct block_maker maker = {0};
    struct stretch stretch = {
        .base = ticks->packed.data,
        .time_us = numbers,
        .span_us = numbers + capacity,
        .items = numbers + 2 * capacity,
        .next_item = next_item,
        .n_items = n_items,
        .capacity = capacity,
    };
    int result = 0;
    for (size_t at = 0; at < ticks->packed.length && result >= 0;) {
        at = index_stretch(&stretch, at, ticks->packed.length);
        const struct series_index *tracks = &stretch.tracks;
        for (size_t i = 0; i < tracks->count && result >= 0;) {
            int shard = shard_of(tracks->entries[i].cpu);
            block_begin(&maker, stretch.columns, stretch.n_columns, stretch.time_us,
                        stretch.span_us, stretch.n_ticks);
            while (i < tracks->count && shard_of(tracks->entries[i].cpu) == shard)
                add_track(&stretch, &tracks->entries[i++], &maker);
            result = emit(&maker, shard, stretch.minute, context);
        }
        for (size_t i = 0; i < tracks->count; i++)
            free(tracks->entries[i].data);
        series_index_release(&stretch.tracks);
    }
    free(stretch.columns);
    return result;
}

void ticks_clear(struct ticks *ticks)
{
    buf_clear(&ticks->packed);
    ticks->count = 0;
}

void ticks_release(struct ticks *ticks)
{
    buf_release(&ticks->packed);
    ticks->count = 0;
}
