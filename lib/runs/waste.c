#include "lib/runs/waste.h"

#include <endian.h>

#include "lib/analysis/findings.h"
#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

enum { LACKS_NODES = 1, OVER_LIMITS = 2 };
#define FLAGS_AT (WASTE_GIVEN_GPU_S * sizeof(double))

bool waste_counts(const struct run *run)
{
    return run->state != RUN_LOST && !run->within && !run_is_claimed(run);
}

struct waste_figures waste_figures_of(const struct run *run)
{
    struct metric_inputs inputs = run_inputs(run);
    struct waste waste = run_waste(run);
    double gpus = run->gpus > 0 ? (double)run->gpus : NAN, metered_s[DOMAIN_COUNT];
    run_metered_times(run, metered_s);
    return (struct waste_figures){{run->runtime_s, inputs.runtime_s, run_metered_total(run),
                                   inputs.cpu_count * inputs.runtime_s, waste.core_s,
                                   waste.energy_j, gpus * run->runtime_s, waste.gpu_s, waste.gpu_j,
                                   gpus * metered_s[DOMAIN_GPU]},
                                  run_lacks_nodes(run),
                                  run->limits != NULL};
}

static size_t offset_of(int figure)
{
    return (size_t)figure * sizeof(double) + (figure >= WASTE_GIVEN_GPU_S);
}

size_t waste_figures_encode(const struct waste_figures *figures, unsigned char *data)
{
    for (int i = 0; i < WASTE_FIGURE_COUNT; i++) {
        uint64_t bits;
        memcpy(&bits, &figures->of[i], sizeof(bits));
        bits = htole64(bits);
        memcpy(data + offset_of(i), &bits, sizeof(bits));
    }
    data[FLAGS_AT] = figures->lacks_nodes * LACKS_NODES | figures->over_limits * OVER_LIMITS;
    return isnan(figures->of[WASTE_GIVEN_GPU_S]) ? FLAGS_AT + 1 : WASTE_ENCODED_BYTES;
}

bool waste_figures_decode(const unsigned char *data, size_t size, struct waste_figures *figures)
{
    if (size != FLAGS_AT + 1 && size != WASTE_ENCODED_BYTES)
        return false;
    for (int i = WASTE_GIVEN_GPU_S; i < WASTE_FIGURE_COUNT; i++)
        figures->of[i] = NAN;
    for (int i = 0; offset_of(i) < size; i++) {
        uint64_t bits;
        memcpy(&bits, data + offset_of(i), sizeof(bits));
        bits = le64toh(bits);
        memcpy(&figures->of[i], &bits, sizeof(bits));
    }
    figures->lacks_nodes = data[FLAGS_AT] & LACKS_NODES;
    figures->over_limits = data[FLAGS_AT] & OVER_LIMITS;
    return true;
}

/* A sum over the runs that measured it, and the time that those cover. */
struct covered_sum {
    double value, covered_s;
};

/* One application's runs, or one user's. */
struct row {
    const char *app; /* NULL in a user's */
    int64_t uid;
    int64_t runs, lacking_nodes, over_limits;
    double runtime_s;
    struct covered_sum given, wasted, energy;
    double given_with_waste_s; /* by the runs whose waste is known */
    double gpu_s;
    struct covered_sum idle_gpus, gpu_energy; /* these cover a part of gpu_s */
};

struct waste_tally {
    json_t *app_indexes; /* by name */
    struct row *apps;
    size_t n_apps;
    struct row *users;
    struct user_index {
        int64_t uid;
        size_t index;
    } * user_indexes; /* by ascending uid */
    size_t n_users;
};

static const struct row empty_row = {.runtime_s = NAN,
                                     .given = {NAN, NAN},
                                     .wasted = {NAN, NAN},
                                     .energy = {NAN, NAN},
                                     .gpu_s = NAN,
                                     .idle_gpus = {NAN, NAN},
                                     .gpu_energy = {NAN, NAN}};

struct waste_tally *waste_tally_new(void)
{
    return xmemdup(&(struct waste_tally){json_object()}, 1, sizeof(struct waste_tally));
}

void waste_tally_free(struct waste_tally *tally)
{
    json_decref(tally->app_indexes);
    free(tally->apps);
    free(tally->users);
    free(tally->user_indexes);
    free(tally);
}

static struct row *app_row(struct waste_tally *tally, const char *app)
{
    const json_t *index = json_object_get(tally->app_indexes, app);
    if (index)
        return &tally->apps[json_integer_value(index)];
    json_object_set_new_nocheck(tally->app_indexes, app, json_integer((json_int_t)tally->n_apps));
    struct row *row = APPEND(tally->apps, tally->n_apps);
    *row = empty_row;
    row->app = json_object_iter_key(json_object_iter_at(tally->app_indexes, app));
    return row;
}

static struct row *user_row(struct waste_tally *tally, int64_t uid)
{
    size_t at = 0, count = tally->n_users;
    for (size_t left = count; left > 1; left -= left / 2)
        at += tally->user_indexes[at + left / 2].uid <= uid ? left / 2 : 0;
    if (count && tally->user_indexes[at].uid == uid)
        return &tally->users[tally->user_indexes[at].index];

    at += count && tally->user_indexes[at].uid < uid;
    tally->user_indexes = grow_array(tally->user_indexes, count, sizeof(*tally->user_indexes));
    struct user_index *place = &tally->user_indexes[at];
    memmove(place + 1, place, (count - at) * sizeof(*place));
    *place = (struct user_index){uid, count};
    struct row *row = APPEND(tally->users, tally->n_users);
    *row = empty_row;
    row->uid = uid;
    return row;
}

static void add_covered(struct covered_sum *sum, double value, double covered_s)
{
    if (!isnan(value))
        *sum = (struct covered_sum){add_measured(sum->value, value),
                                    add_measured(sum->covered_s, covered_s)};
}

static void row_add(struct row *row, const struct waste_figures *figures)
{
    const double *of = figures->of;
    row->runs++;
    row->lacking_nodes += figures->lacks_nodes;
    row->over_limits += figures->over_limits;
    row->runtime_s = add_measured(row->runtime_s, of[WASTE_RUNTIME_S]);
    add_covered(&row->given, of[WASTE_GIVEN_CORE_S], of[WASTE_MEASURED_S]);
    add_covered(&row->wasted, of[WASTE_CORE_S], of[WASTE_MEASURED_S]);
    add_covered(&row->energy, of[WASTE_ENERGY_J], of[WASTE_METERED_S]);
    if (!isnan(of[WASTE_CORE_S]))
        row->given_with_waste_s += of[WASTE_GIVEN_CORE_S];
    row->gpu_s = add_measured(row->gpu_s, of[WASTE_GIVEN_GPU_S]);
    add_covered(&row->idle_gpus, of[WASTE_GPU_S], of[WASTE_GIVEN_GPU_S]);
    add_covered(&row->gpu_energy, of[WASTE_GPU_J], of[WASTE_GPU_METERED_S]);
}

void waste_tally_add(struct waste_tally *tally, const char *app, int64_t uid,
                     const struct waste_figures *figures)
{
    row_add(app_row(tally, app), figures);
    if (uid != -1)
        row_add(user_row(tally, uid), figures);
}

static json_t *row_to_json(const struct row *row)
{
    json_t *object = row->app ? json_pack("{so}", "app", json_text(*row->app ? row->app : NULL))
                              : json_pack("{snsI}", "user", "uid", (json_int_t)row->uid);
    json_put(object, "runs", json_integer(row->runs));
    json_put(object, "core_hours", json_figure(row->given.value / 3600));
    json_put(object, "wasted_core_hours", json_figure(row->wasted.value / 3600));
    json_put(object, "wasted_share",
             json_figure(ratio(row->wasted.value, row->given_with_waste_s)));
    json_put(object, "gpu_hours", json_figure(row->gpu_s / 3600));
    json_put(object, "wasted_gpu_hours", json_figure(row->idle_gpus.value / 3600));
    json_put(object, "wasted_gpu_energy_j", json_figure(row->gpu_energy.value));
    json_put(object, "wasted_energy_j", json_figure(row->energy.value));

    json_t *covered = json_object();
    json_put(covered, "core_hours", json_share(row->given.covered_s, row->runtime_s));
    json_put(covered, "wasted_core_hours", json_share(row->wasted.covered_s, row->runtime_s));
    json_put(covered, "wasted_gpu_hours", json_share(row->idle_gpus.covered_s, row->gpu_s));
    json_put(covered, "wasted_gpu_energy_j", json_share(row->gpu_energy.covered_s, row->gpu_s));
    json_put(covered, "wasted_energy_j", json_share(row->energy.covered_s, row->runtime_s));
    json_put(object, "covered", covered);
    json_put(object, "runs_lacking_nodes", json_integer(row->lacking_nodes));
    json_put(object, "runs_over_limits", json_integer(row->over_limits));
    return object;
}

struct ranked {
    double figure;
    const struct row *row;
};

static int most_first(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->figure != b->figure)
        return a->figure < b->figure ? 1 : -1;
    return a->row->app ? strcmp(a->row->app, b->row->app)
                       : (a->row->uid > b->row->uid) - (a->row->uid < b->row->uid);
}

static json_t *rank(const struct row *rows, size_t count, enum waste_figure by, size_t limit)
{
    AUTO_FREE struct ranked *order = xcalloc(count, sizeof(*order));
    for (size_t i = 0; i < count; i++) {
        double figure = by == WASTE_ENERGY_J ? rows[i].energy.value
                        : by == WASTE_GPU_S  ? rows[i].idle_gpus.value
                                             : rows[i].wasted.value;
        order[i] = (struct ranked){fmax(figure, -1), &rows[i]};
    }
    qsort(order, count, sizeof(*order), most_first);
    json_t *ranking = json_array();
    for (size_t i = 0; i < MIN(count, limit); i++)
        json_array_append_new(ranking, row_to_json(order[i].row));
    return ranking;
}

json_t *waste_rank_apps(const struct waste_tally *tally, enum waste_figure by, size_t limit)
{
    return rank(tally->apps, tally->n_apps, by, limit);
}

json_t *waste_rank_users(const struct waste_tally *tally, enum waste_figure by, size_t limit)
{
    return rank(tally->users, tally->n_users, by, limit);
}
