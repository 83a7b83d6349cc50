#include "lib/profile/profile_format.h"

#include <limits.h>

#include "lib/runs/figures.h"
#include "lib/runs/values.h"
#include "lib/samples/codec.h"
#include "lib/util/alloc.h"

#define FORMAT 1

/* An amount is millionths: a mantissa below this, times a power of ten. */
#define MANTISSA_LIMIT 65536
#define POWERS 32
#define AMOUNT_LIMIT 1e15

/* The rows of a table are kept, heaviest first, while there is room for their names. */
static const struct {
    size_t rows, name_bytes;
} room[PROFILE_TABLES] = {
    [PROFILE_FUNCTIONS] = {160, 5000},
    [PROFILE_LIBRARIES] = {40, 1000},
    [PROFILE_RANKS] = {256, 1000},
    [PROFILE_THREADS] = {256, 0},
};

static const char *const table_names[] = {"functions", "libraries", "ranks"};

static void put_amount(struct buf *out, double amount)
{
    double units = fmin(fmax(amount, 0), AMOUNT_LIMIT) * 1e6;
    uint64_t power = 0;
    for (; units >= MANTISSA_LIMIT - 0.5; power++)
        units /= 10;
    varint_put(out, (uint64_t)llround(units) * POWERS + power);
}

static double get_amount(struct cursor *in)
{
    uint64_t code = varint_get(in), mantissa = code / POWERS;
    int power = (int)(code % POWERS) - 6;
    in->bad |= mantissa >= MANTISSA_LIMIT;
    /* Dividing gives the double nearest to the decimal, which then prints short. */
    return power < 0 ? (double)mantissa / pow(10, -power) : (double)mantissa * pow(10, power);
}

static void put_categories(struct buf *out, const double cpu_s[CATEGORY_COUNT])
{
    unsigned present = 0;
    for (int category = 0; category < CATEGORY_COUNT; category++)
        present |= (unsigned)(cpu_s[category] > 0) << category;
    varint_put(out, present);
    for (int category = 0; category < CATEGORY_COUNT; category++)
        if (cpu_s[category] > 0)
            put_amount(out, fmax(cpu_s[category], 1e-6));
}

static void get_categories(struct cursor *in, double cpu_s[CATEGORY_COUNT])
{
    uint64_t present = varint_get(in);
    for (int category = 0; category < CATEGORY_COUNT; category++)
        cpu_s[category] = present >> category & 1 ? get_amount(in) : 0;
}

/* The modules or hosts of a table so far. Each is spelt out where it first comes. */
struct places {
    const char *names[PROFILE_ROWS + 1]; /* the first is NULL */
    size_t count;
};

static size_t find_place(const struct places *places, const char *name)
{
    size_t at = 0;
    while (at < places->count && !streq(places->names[at], name))
        at++;
    return at;
}

static void put_text(struct buf *out, const char *text)
{
    buf_puts(out, text ? text : "");
    buf_putc(out, '\0');
}

/* Of a thread, only its waiting is of use. */
static void put_row(struct buf *out, int table, const struct profile_row *row)
{
    double waiting_s = profile_waiting(row->cpu_s);
    const double brief[CATEGORY_COUNT] = {profile_total(row->cpu_s) - waiting_s, waiting_s};
    if (table == PROFILE_FUNCTIONS)
        put_text(out, row->name);
    if (table >= PROFILE_RANKS) {
        varint_put(out, (uint64_t)row->rank + 1);
        varint_put(out, (uint64_t)MAX(row->id + row->pid, 0));
        varint_put(out, (uint64_t)llround(row->samples));
    }
    put_categories(out, table == PROFILE_THREADS ? brief : row->cpu_s);
}

/* Ranks that spin all have the same CPU time. Those that work most are the ones to keep. */
static int hardest_first(const void *first, const void *second)
{
    const struct profile_row *const *a = first, *const *b = second;
    double x = 2 * profile_total((*a)->cpu_s) - profile_waiting((*a)->cpu_s);
    double y = 2 * profile_total((*b)->cpu_s) - profile_waiting((*b)->cpu_s);
    return x != y ? (x < y) - (x > y) : (*a > *b) - (*a < *b);
}

static void put_table(struct buf *out, const struct profile *profile, int table, size_t scale)
{
    size_t count = profile->tables[table].count, name_bytes = 0;
    AUTO_FREE const struct profile_row **rows = profile_table_sorted(&profile->tables[table]);
    if (table == PROFILE_RANKS)
        qsort((void *)rows, count, sizeof(struct profile_row *), hardest_first);
    if (table == PROFILE_THREADS && !(profile_waiting(profile->cpu_s) > 0))
        count = 0;
    struct places places = {.count = 1};
    for (size_t i = 0; i < MIN(count, MIN(scale * room[table].rows, PROFILE_ROWS)); i++) {
        const struct profile_row *row = rows[i];
        size_t place = find_place(&places, row->place);
        name_bytes +=
            (row->name ? strlen(row->name) : 0) + (place == places.count ? strlen(row->place) : 0);
        if (name_bytes > scale * room[table].name_bytes)
            break;
        varint_put(out, place + 1);
        if (place == places.count)
            put_text(out, places.names[places.count++] = row->place);
        put_row(out, table, row);
    }
    varint_put(out, 0);
}

/* The figures that are stored as thousandths. */
#define LULL_FIGURES(lull)                                                                         \
    &(lull).since_s, &(lull).until_s, &(lull).samples, &(lull).in_mpi, &(lull).at_work
#define FINE_FIGURES(profile)                                                                      \
    &(profile)->first_s, &(profile)->last_s, LULL_FIGURES((profile)->lull),                        \
        LULL_FIGURES((profile)->ended_lull)

static void pack(const struct profile *profile, size_t scale, struct buf *out)
{
    varint_put(out, FORMAT);
    varint_put(out, (uint64_t)llround(profile->samples));
    put_amount(out, profile->independent);
    put_categories(out, profile->cpu_s);
    const double *const rest[] = {FINE_FIGURES(profile)};
    for (size_t i = 0; i < ARRAY_LEN(rest); i++)
        varint_put(out, (uint64_t)llround(*rest[i] * 1000));
    for (int table = 0; table < PROFILE_TABLES; table++)
        put_table(out, profile, table, scale);
}

void profile_pack(const struct profile *profile, struct buf *out)
{
    pack(profile, 1, out);
}

void profile_pack_sum(const struct profile *profile, struct buf *out)
{
    pack(profile, 3, out);
}

static char *get_text(struct cursor *in)
{
    const char *text = cursor_text(in);
    in->bad |= !in->bad && strlen(text) > PROFILE_NAME_LIMIT;
    return in->bad || !*text ? NULL : (char *)text;
}

static uint64_t get_number(struct cursor *in, uint64_t most)
{
    uint64_t number = varint_get(in);
    in->bad |= number > most;
    return MIN(number, most);
}

static void get_table(struct cursor *in, struct profile *profile, int table)
{
    struct places places = {.count = 1};
    size_t count = 0;
    for (size_t place; (place = get_number(in, places.count + 1)) && !in->bad;) {
        in->bad = ++count > PROFILE_ROWS;
        if (in->bad)
            return;
        if (--place == places.count)
            places.names[places.count++] = get_text(in);
        struct profile_row row = {.place = (char *)places.names[place]};
        if (table == PROFILE_FUNCTIONS)
            row.name = get_text(in);
        if (table >= PROFILE_RANKS) {
            row.rank = (int)((int64_t)get_number(in, (uint64_t)INT_MAX + 1) - 1);
            *(table == PROFILE_RANKS && row.rank >= 0 ? &row.pid : &row.id) =
                (int)get_number(in, INT_MAX);
            row.samples = (double)get_number(in, UINT64_C(1) << 62);
        }
        get_categories(in, row.cpu_s);
        if (profile_total(row.cpu_s) > 0)
            profile_table_add(&profile->tables[table], &row);
    }
}

struct profile *profile_unpack(const void *data, size_t size, struct error *error)
{
    struct cursor in = {data, (const uint8_t *)data + size};
    AUTO_PROFILE struct profile *profile = profile_new();
    in.bad |= varint_get(&in) != FORMAT;
    profile->samples = (double)get_number(&in, UINT64_C(1) << 62);
    profile->independent = get_amount(&in);
    get_categories(&in, profile->cpu_s);
    double *const rest[] = {FINE_FIGURES(profile)};
    for (size_t i = 0; i < ARRAY_LEN(rest); i++)
        *rest[i] = (double)get_number(&in, UINT64_C(1) << 62) / 1000;
    for (int table = 0; table < PROFILE_TABLES; table++)
        get_table(&in, profile, table);
    if (!in.bad && in.at == in.end)
        return TAKE(profile);
    error_format(error, "its profile cannot be read");
    return NULL;
}

static json_t *categories_to_json(const double cpu_s[CATEGORY_COUNT])
{
    json_t *json = json_object();
    for (int category = 0; category < CATEGORY_COUNT; category++)
        if (cpu_s[category] > 0)
            json_put(json, category_names[category], json_exact(cpu_s[category]));
    return json;
}

json_t *profile_to_json(const struct profile *given)
{
    AUTO_BUF struct buf packed = {0};
    profile_pack(given, &packed);
    AUTO_PROFILE struct profile *stored = profile_unpack(packed.data, packed.length, NULL);
    const struct profile *profile = stored ? stored : given;

    json_t *json = json_object();
    json_put(json, "samples", json_count(profile->samples));
    json_put(json, "independent_samples", json_exact(profile->independent));
    json_put(json, "cpu_s", categories_to_json(profile->cpu_s));
    for (int table = 0; table <= PROFILE_RANKS; table++) {
        AUTO_FREE const struct profile_row **rows = profile_table_sorted(&profile->tables[table]);
        json_t *array = json_array();
        for (size_t i = 0; i < profile->tables[table].count; i++) {
            json_t *row = json_object();
            if (table == PROFILE_FUNCTIONS)
                json_put(row, "name", json_text(rows[i]->name));
            if (table == PROFILE_RANKS) {
                bool numbered = rows[i]->rank >= 0;
                json_put(row, numbered ? "rank" : "pid",
                         json_integer(numbered ? rows[i]->rank : rows[i]->id));
                if (rows[i]->pid)
                    json_put(row, "pid", json_integer(rows[i]->pid));
                json_put(row, "samples", json_count(rows[i]->samples));
            }
            if (rows[i]->place)
                json_put(row, table == PROFILE_RANKS ? "host" : "module",
                         json_text(rows[i]->place));
            json_put(row, "cpu_s", categories_to_json(rows[i]->cpu_s));
            json_array_append_new(array, row);
        }
        json_put(json, table_names[table], array);
    }
    return json;
}

static int read_amount(const json_t *value, const char *name, double *amount, struct error *error)
{
    *amount = json_number_value(value);
    if (!json_is_number(value) || *amount < 0 || *amount > AMOUNT_LIMIT)
        return FAIL(error, EINVAL, "%.80s must be a number from 0 to %g", name, AMOUNT_LIMIT);
    return 0;
}

/* An export has `cpu_s` by category. An answer has one figure, and `categories` or a `category`. */
static int read_times(const json_t *json, double cpu_s[CATEGORY_COUNT], struct error *error)
{
    json_t *amounts = json_object_get(json, "cpu_s"), *value;
    double unit_s = 1;
    AUTO_JSON json_t *one = NULL;
    if (!json_is_object(amounts)) {
        if (read_amount(amounts, "cpu_s", &unit_s, error) < 0)
            return -EINVAL;
        const char *category = json_get_text(json, "category");
        amounts = json_object_get(json, "categories");
        if (!json_is_object(amounts))
            amounts = one = json_pack("{si}", category ? category : "application", 1);
    }
    const char *name;
    json_object_foreach (amounts, name, value) {
        int category = category_find(name);
        if (category < 0)
            return FAIL(error, EINVAL, "there is no category \"%.40s\"", name);
        if (read_amount(value, name, &cpu_s[category], error) < 0)
            return -EINVAL;
        cpu_s[category] = fmin(cpu_s[category] * unit_s, AMOUNT_LIMIT);
    }
    return 0;
}

static int read_row(const json_t *json, int table, struct profile_table *into, struct error *error)
{
    AUTO_FREE char *name = NULL, *place = NULL;
    const char *place_name = table == PROFILE_RANKS ? "host" : "module";
    struct profile_row row = {0};
    int64_t rank = 0, pid = 0;
    if (!json_is_object(json))
        return FAIL(error, EINVAL, "it must be an object");
    if (read_times(json, row.cpu_s, error) < 0 ||
        value_read_text(json_object_get(json, place_name), place_name, PROFILE_NAME_LIMIT, &place,
                        error) < 0 ||
        (table == PROFILE_FUNCTIONS && value_read_text(json_object_get(json, "name"), "name",
                                                       PROFILE_NAME_LIMIT, &name, error) < 0))
        return -EINVAL;
    if (table == PROFILE_RANKS &&
        (value_read_integer(json_object_get(json, "rank"), "rank", 0, INT_MAX, &rank, error) < 0 ||
         value_read_integer(json_object_get(json, "pid"), "pid", 0, INT_MAX, &pid, error) < 0 ||
         read_amount(json_object_get(json, "samples"), "samples", &row.samples, error) < 0))
        return -EINVAL;
    row.name = name;
    row.place = place;
    row.rank = (int)rank;
    *(rank < 0 ? &row.id : &row.pid) = (int)MAX(pid, 0);
    if (profile_total(row.cpu_s) > 0)
        profile_table_add(into, &row);
    return 0;
}

static int read_table(const json_t *rows, int table, struct profile *profile, struct error *error)
{
    const char *name = table_names[table];
    if ((!json_is_unknown(rows) && !json_is_array(rows)) ||
        json_array_size(rows) > (size_t)2 * PROFILE_ROWS)
        return FAIL(error, EINVAL, "%s must be an array of at most %d", name, 2 * PROFILE_ROWS);
    struct profile_table *into = &profile->tables[table];
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (read_row(json_array_get(rows, i), table, into, error) < 0)
            return FAIL(error, EINVAL, "item %zu of %s: %s", i + 1, name, error->text);
    double sum_s = 0;
    for (size_t i = 0; i < into->count; i++)
        sum_s += profile_total(into->rows[i].cpu_s);
    if (sum_s > 1.001 * profile_total(profile->cpu_s) + 1e-3)
        return FAIL(error, EINVAL, "its %s have more CPU time than its cpu_s", name);
    return 0;
}

static int read_profile(const json_t *json, struct profile *profile, struct error *error)
{
    if (!json_is_object(json))
        return FAIL(error, EINVAL, "it must be an object");
    const json_t *independent = json_object_get(json, "independent_samples");
    if (read_amount(json_object_get(json, "samples"), "samples", &profile->samples, error) < 0 ||
        read_times(json, profile->cpu_s, error) < 0)
        return -EINVAL;
    profile->independent = profile->samples;
    if (independent &&
        read_amount(independent, "independent_samples", &profile->independent, error) < 0)
        return -EINVAL;
    if (profile->samples < 1 || !(profile_total(profile->cpu_s) >= 1e-6))
        return FAIL(error, EINVAL, "it needs some samples and some cpu_s");
    /* Rounding may have put it a little higher. */
    profile->independent = fmin(fmax(profile->independent, 1), 1.001 * profile->samples);
    for (int table = 0; table <= PROFILE_RANKS; table++)
        if (read_table(json_object_get(json, table_names[table]), table, profile, error) < 0)
            return -EINVAL;
    return 0;
}

struct profile *profile_from_json(const json_t *json, struct error *error)
{
    AUTO_PROFILE struct profile *profile = profile_new();
    struct error cause;
    if (read_profile(json, profile, &cause) >= 0)
        return TAKE(profile);
    error_format(error, "profile: %s", cause.text);
    return NULL;
}
