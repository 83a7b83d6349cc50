#include "lib/runs/consumption.h"

#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

#define SCALE 1e9
/* A hundred million runs of this much still fit in a sum. No run comes near it. */
#define AMOUNT_LIMIT 1e21

#define MEMBER_COUNT (sizeof(struct consumption) / sizeof(exact_sum))
#define COUNTED_MEMBERS (offsetof(struct consumption, runtime) / sizeof(exact_sum))

union members {
    struct consumption named;
    exact_sum all[MEMBER_COUNT];
};

const char *const grouping_names[GROUPING_COUNT] = {"account", "partition", "user", "app", "node"};

static exact_sum to_exact(double amount)
{
    return (exact_sum)rint(amount * SCALE);
}

static struct period span_of(const struct run *run)
{
    int64_t end_us = run->end_us;
    if (run->state == RUN_RUNNING || end_us <= run->start_us)
        end_us = run->start_us + (run->runtime_s > 0 ? llround(run->runtime_s * US_PER_S) : 0);
    return (struct period){run->start_us, MAX(end_us, run->start_us + 1)};
}

static double held_s(int64_t count, double runtime_s)
{
    return count >= 0 ? (double)count * runtime_s : NAN;
}

void run_consumption(const struct run *run, struct run_consumption *result)
{
    *result = (struct run_consumption){
        span_of(run),
        {.runs = 1, .lacking_nodes = run_lacks_nodes(run), .over_limits = run->limits != NULL},
        {run->account, run->partition, run->user, run->app, run->host}};
    if (!run->user && run->uid != -1) {
        snprintf(result->uid_text, sizeof(result->uid_text), "%lld", (long long)run->uid);
        result->keys[BY_USER] = result->uid_text;
    }
    for (int by = 0; by < GROUPING_COUNT; by++)
        if (!result->keys[by])
            result->keys[by] = "";

    double runtime_s = run->runtime_s;
    const struct {
        double amount, covered_s;
    } resources[RESOURCE_COUNT] = {
        [GIVEN_CORE_S] = {held_s(run->cpu_count > 0 ? run->cpu_count : -1, runtime_s), runtime_s},
        [USED_CORE_S] = {run->cpu_s, covered_time(run->measured_s, runtime_s)},
        [GPU_S] = {held_s(run->gpus, runtime_s), runtime_s},
        [ENERGY_J] = {run_energy_total(run), run_metered_total(run)},
    };
    if (!(runtime_s >= 0))
        runtime_s = (double)(result->span.until_us - result->span.since_us) / US_PER_S;

    struct consumption *whole = &result->whole;
    whole->runtime = to_exact(runtime_s);
    for (int i = 0; i < RESOURCE_COUNT; i++) {
        bool known = resources[i].amount >= 0 && resources[i].amount < AMOUNT_LIMIT;
        whole->runs_without[i] = !known;
        whole->amounts[i] = known ? to_exact(resources[i].amount) : 0;
        whole->uncovered[i] =
            known ? to_exact(fmax(runtime_s - resources[i].covered_s, 0)) : whole->runtime;
    }
}

void consumption_add(struct consumption *sum, const struct consumption *more, int sign)
{
    union members total = {*sum}, added = {*more};
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        total.all[i] += sign > 0 ? added.all[i] : -added.all[i];
    *sum = total.named;
}

struct consumption consumption_within(const struct consumption *whole, struct period span,
                                      struct period period)
{
    int64_t inside_us = MIN(span.until_us, period.until_us) - MAX(span.since_us, period.since_us);
    int64_t length_us = span.until_us - span.since_us;
    if (inside_us <= 0)
        return (struct consumption){0};
    union members part = {*whole};
    for (size_t i = COUNTED_MEMBERS; inside_us < length_us && i < MEMBER_COUNT; i++)
        part.all[i] = (exact_sum)((double)part.all[i] * (double)inside_us / (double)length_us);
    return part.named;
}

void consumption_encode(const struct consumption *consumption, struct buf *out)
{
    union members members = {*consumption};
    for (size_t i = 0; i < MEMBER_COUNT; i++) {
        unsigned char bytes[1 + sizeof(exact_sum)];
        size_t at = sizeof(bytes);
        for (exact_sum rest = members.all[i]; rest > 0; rest >>= 8)
            bytes[--at] = (unsigned char)rest;
        bytes[at - 1] = (unsigned char)(sizeof(bytes) - at);
        buf_add(out, bytes + at - 1, sizeof(bytes) - at + 1);
    }
}

bool consumption_decode(const unsigned char *data, size_t size, struct consumption *consumption)
{
    union members members;
    size_t at = 0;
    for (size_t i = 0; i < MEMBER_COUNT; i++) {
        if (at == size || data[at] >= sizeof(exact_sum) || data[at] >= size - at)
            return false;
        exact_sum value = 0;
        for (size_t length = data[at++]; length; length--)
            value = value << 8 | data[at++];
        members.all[i] = value;
    }
    *consumption = members.named;
    return at == size;
}

struct row {
    struct consumption sum;
    const char *key;
};

struct consumption_tally {
    json_t *indexes; /* of the rows, by key */
    struct row *rows;
    size_t count;
};

struct consumption_tally *consumption_tally_new(void)
{
    return xmemdup(&(struct consumption_tally){json_object()}, 1, sizeof(struct consumption_tally));
}

void consumption_tally_free(struct consumption_tally *tally)
{
    json_decref(tally->indexes);
    free(tally->rows);
    free(tally);
}

static struct row *find_row(const struct consumption_tally *tally, const char *key)
{
    const json_t *index = json_object_get(tally->indexes, key);
    return index ? &tally->rows[json_integer_value(index)] : NULL;
}

struct consumption *consumption_tally_at(struct consumption_tally *tally, const char *key)
{
    struct row *row = find_row(tally, key);
    if (!row) {
        json_put(tally->indexes, key, json_integer((json_int_t)tally->count));
        row = APPEND(tally->rows, tally->count);
        row->key = json_object_iter_key(json_object_iter_at(tally->indexes, key));
    }
    return &row->sum;
}

const char *consumption_tally_key(const struct consumption_tally *tally, size_t index)
{
    return index < tally->count ? tally->rows[index].key : NULL;
}

void consumption_tally_rename(struct consumption_tally *tally, const char *from, const char *to)
{
    struct consumption *source = consumption_tally_at(tally, from), moved = *source;
    *source = (struct consumption){0};
    consumption_add(consumption_tally_at(tally, to), &moved, 1);
}

static double amount_of(const struct consumption *sum, enum resource resource)
{
    return sum->runs > sum->runs_without[resource] ? (double)sum->amounts[resource] / SCALE : NAN;
}

static void add_figures(json_t *object, const struct consumption *sum, double co2_g_per_kwh)
{
    const struct {
        const char *name;
        enum resource resource;
        double factor;
    } figures[] = {
        {"core_hours", GIVEN_CORE_S, 1},
        {"used_core_hours", USED_CORE_S, 1},
        {"gpu_hours", GPU_S, 1},
        {"energy_kwh", ENERGY_J, 1e-3},
        {"co2_kg", ENERGY_J, 1e-6 * co2_g_per_kwh},
    };
    json_t *covered = json_object();
    json_put(object, "runs", json_integer((json_int_t)sum->runs));
    for (size_t i = 0; i < ARRAY_LEN(figures); i++) {
        double value = amount_of(sum, figures[i].resource) / 3600 * figures[i].factor;
        double covered_time = (double)(sum->runtime - sum->uncovered[figures[i].resource]);
        json_put(object, figures[i].name, json_figure(value));
        json_put(covered, figures[i].name,
                 json_share(isnan(value) ? NAN : covered_time, (double)sum->runtime));
    }
    json_put(object, "covered", covered);
    json_put(object, "runs_lacking_nodes", json_integer((json_int_t)sum->lacking_nodes));
    json_put(object, "runs_over_limits", json_integer((json_int_t)sum->over_limits));
}

/* Adds to `object`, and gives it back. */
static json_t *compare_periods(json_t *object, const struct consumption *sum,
                               const struct consumption *before, double co2_g_per_kwh)
{
    json_t *previous = before ? json_object() : json_null();
    add_figures(object, sum, co2_g_per_kwh);
    if (before)
        add_figures(previous, before, co2_g_per_kwh);
    json_put(object, "previous", previous);
    return object;
}

static struct consumption total_of(const struct consumption_tally *tally)
{
    struct consumption total = {0};
    for (size_t i = 0; tally && i < tally->count; i++)
        consumption_add(&total, &tally->rows[i].sum, 1);
    return total;
}

static int most_first(const void *left, const void *right)
{
    const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;
    for (int i = GIVEN_CORE_S; i <= USED_CORE_S; i++)
        if (a->sum.amounts[i] != b->sum.amounts[i])
            return a->sum.amounts[i] < b->sum.amounts[i] ? 1 : -1;
    return strcmp(a->key, b->key);
}

json_t *consumption_to_json(const struct consumption_tally *tally,
                            const struct consumption_tally *before, double co2_g_per_kwh,
                            size_t limit)
{
    static const struct row nothing;
    AUTO_FREE const struct row **order = xcalloc(tally->count, sizeof(*order));
    size_t count = 0;
    for (size_t i = 0; i < tally->count; i++)
        if (tally->rows[i].sum.runs > 0)
            order[count++] = &tally->rows[i];
    qsort(order, count, sizeof(*order), most_first);

    json_t *rows = json_array();
    for (size_t i = 0; i < MIN(count, limit); i++) {
        const char *key = order[i]->key;
        const struct row *earlier = before ? find_row(before, key) : NULL;
        if (before && !earlier)
            earlier = &nothing;
        json_array_append_new(
            rows, compare_periods(json_pack("{so}", "key", json_text(*key ? key : NULL)),
                                  &order[i]->sum, earlier ? &earlier->sum : NULL, co2_g_per_kwh));
    }
    struct consumption total = total_of(tally), total_before = total_of(before);
    return json_pack(
        "{sosIso}", "total",
        compare_periods(json_object(), &total, before ? &total_before : NULL, co2_g_per_kwh),
        "rows_left_out", (json_int_t)(count - MIN(count, limit)), "rows", rows);
}
