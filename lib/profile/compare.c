#include "lib/profile/compare.h"

#include "lib/profile/profile.h"
#include "lib/runs/figures.h"
#include "lib/runs/moments.h"
#include "lib/text/answer.h"
#include "lib/util/alloc.h"

#define FUNCTIONS_EACH_WAY 10
#define WHOLE 0.95 /* of a run's time, for a total to stand for the run */

/* What is compared of one run. */
struct reading {
    json_t *figures;
    /* The profile's own samples. Its amounts are scaled to the run's CPU time, and its named
     * functions have no module, which may be called otherwise in another build. */
    struct profile *profile;
};

struct readings {
    struct reading *items;
    size_t count;
};

struct side {
    struct readings runs, peers;
};

static unsigned energy_domains(const struct run *run)
{
    unsigned mask = 0;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        mask |= (unsigned)!isnan(run->energy_j[domain]) << domain;
    return mask;
}

static void add_figure(json_t *figures, const char *group, const char *name, double value)
{
    AUTO_FREE char *key = xasprintf("%s%s", group, name);
    if (isfinite(value))
        json_object_set_new(figures, key, json_real(value));
}

static bool is_whole(const struct run *run, double covered_s)
{
    return covered_time(covered_s, run->runtime_s) >= WHOLE * run->runtime_s;
}

/* Energy counts only where it is that of the same meters. */
static json_t *read_figures(const struct run *run, unsigned domains, const struct metrics *metrics)
{
    AUTO_JSON json_t *shown = json_object();
    figures_add_run(shown, run, metrics);
    json_t *figures = json_object(), *value;
    bool watched = is_whole(run, run->measured_s);
    add_figure(figures, "", "runtime_s", run->runtime_s);
    add_figure(figures, "", "cpu_s", watched ? run->cpu_s : NAN);
    if (energy_domains(run) == domains && is_whole(run, run_metered_total(run)))
        add_figure(figures, "", "energy_total_j", run_energy_total(run));
    add_figure(figures, "", "peak_memory_bytes", run->peak_memory_bytes);
    add_figure(figures, "", "read_bytes", run->read_bytes);
    add_figure(figures, "", "write_bytes", run->write_bytes);
    const char *name;
    json_object_foreach (json_object_get(shown, "metrics"), name, value)
        if (json_is_number(value))
            add_figure(figures, "metrics.", name, json_number_value(value));
    json_object_foreach (json_object_get(shown, "counters"), name, value)
        if (json_is_number(value) && watched)
            add_figure(figures, "counters.", name, json_number_value(value));
    return figures;
}

static struct profile *read_profile(const struct run *run, json_t *modules)
{
    const struct profile *given = run->profile;
    double sampled_s = given ? profile_total(given->cpu_s) : 0;
    if (!(sampled_s > 0 && sampled_s >= 0.5 * run->cpu_s && is_whole(run, run->measured_s)))
        return NULL;
    double scale = run->cpu_s / sampled_s;
    struct profile *profile = profile_new();
    profile->samples = given->samples;
    profile->independent = given->independent;
    for (int category = 0; category < CATEGORY_COUNT; category++)
        profile->cpu_s[category] = scale * given->cpu_s[category];
    for (size_t i = 0; i < given->tables[PROFILE_FUNCTIONS].count; i++) {
        struct profile_row row = given->tables[PROFILE_FUNCTIONS].rows[i];
        if (row.name)
            json_object_set_new_nocheck(modules, row.name, json_text(TAKE(row.place)));
        for (int category = 0; category < CATEGORY_COUNT; category++)
            row.cpu_s[category] *= scale;
        profile_table_add(&profile->tables[PROFILE_FUNCTIONS], &row);
    }
    return profile;
}

static struct readings read_runs(const struct run_list *runs, unsigned domains, json_t *modules,
                                 const struct metrics *metrics)
{
    struct readings readings = {xcalloc(runs->count, sizeof(struct reading)), runs->count};
    for (size_t i = 0; i < runs->count; i++)
        readings.items[i] = (struct reading){read_figures(runs->runs[i], domains, metrics),
                                             read_profile(runs->runs[i], modules)};
    return readings;
}

static void readings_release(struct readings *readings)
{
    for (size_t i = 0; i < readings->count; i++) {
        json_decref(readings->items[i].figures);
        profile_free(readings->items[i].profile);
    }
    free(readings->items);
}

/* A figure, a function or else a category. */
struct subject {
    const char *figure;
    const struct profile_row *function;
    int category;
};

static double value_of(const struct reading *reading, struct subject subject)
{
    if (subject.figure)
        return json_get_figure(reading->figures, subject.figure);
    if (!reading->profile)
        return NAN;
    if (!subject.function)
        return reading->profile->cpu_s[subject.category];
    const struct profile_row *row =
        profile_table_find(&reading->profile->tables[PROFILE_FUNCTIONS], subject.function);
    return row ? profile_total(row->cpu_s) : 0;
}

static struct moments moments_of(const struct readings *readings, struct subject subject)
{
    struct moments moments = {0};
    for (size_t i = 0; i < readings->count; i++) {
        double value = value_of(&readings->items[i], subject);
        if (!isnan(value))
            moments_add(&moments, (struct moments){1, value});
    }
    return moments;
}

static double mean_of(const struct readings *readings, struct subject subject)
{
    struct moments moments = moments_of(readings, subject);
    return moments.count ? moments.mean : NAN;
}

/* How far sampling alone may have put that mean off, in seconds. */
static double sampling_margin(const struct readings *readings, struct subject subject)
{
    double squares = 0, count = 0;
    for (const struct reading *each = readings->items; each < readings->items + readings->count;
         each++) {
        if (!each->profile)
            continue;
        double all_s = profile_total(each->profile->cpu_s);
        double share = ratio(value_of(each, subject), all_s);
        squares += pow(all_s * profile_margin(share, each->profile->independent), 2);
        count++;
    }
    return ratio(sqrt(squares), count);
}

/* What Student's t exceeds one time in 20, either way. Past the table, a series in 1/n. */
static double t_limit(double freedom)
{
    static const double exact[] = {12.706, 12.706, 4.303, 3.182, 2.776, 2.571};
    size_t listed = ARRAY_LEN(exact);
    if (freedom < (double)listed)
        return exact[(size_t)freedom];
    return 1.96 + 2.372 / freedom + 2.823 / pow(freedom, 2) + 2.556 / pow(freedom, 3);
}

/* Welch's test where both sides show a spread. Otherwise, one's stands for both. */
static double least_difference(struct moments x, double x_runs, struct moments y, double y_runs,
                               double *spread)
{
    double x_variance = pow(moments_stddev(x), 2), y_variance = pow(moments_stddev(y), 2);
    if (x.count < 2 || y.count < 2) {
        struct moments only = x.count < 2 ? y : x;
        *spread = only.count < 2 ? NAN : moments_stddev(only);
        return *spread * sqrt(1 / x_runs + 1 / y_runs) * t_limit(fmax(only.count - 1, 1));
    }
    *spread = sqrt((x_variance + y_variance) / 2);
    double p = x_variance / x_runs, q = y_variance / y_runs;
    double freedom = pow(p + q, 2) / (p * p / (x.count - 1) + q * q / (y.count - 1));
    return sqrt(p + q) * t_limit(fmax(freedom, 1));
}

/* Completes `row`, or gives false where a side lacks the subject. */
static bool compare_subject(json_t *row, const struct side sides[2], struct subject subject)
{
    struct moments a = moments_of(&sides[0].runs, subject), b = moments_of(&sides[1].runs, subject);
    if (!a.count || !b.count)
        return false;
    double spread, difference = b.mean - a.mean;
    double least =
        least_difference(a.count > 1 ? a : moments_of(&sides[0].peers, subject), a.count,
                         b.count > 1 ? b : moments_of(&sides[1].peers, subject), b.count, &spread);
    double margin = subject.figure ? 0
                                   : hypot(sampling_margin(&sides[0].runs, subject),
                                           sampling_margin(&sides[1].runs, subject));
    /* Among many runs even a slight difference is real, and still no one run would show it. */
    bool exceeds = fabs(difference) > fmax(fmax(least, spread), fmax(margin, 1e-9 * fabs(a.mean)));
    json_put(row, "a", json_figure(a.mean));
    json_put(row, "b", json_figure(b.mean));
    json_put(row, "difference", json_figure(difference));
    json_put(row, "change", json_figure(ratio(difference, fabs(a.mean))));
    json_put(row, "spread", json_figure(spread));
    if (!subject.figure)
        json_put(row, "margin", json_figure(margin));
    json_put(row, "exceeds_spread", isnan(spread) ? json_null() : json_boolean(exceeds));
    return true;
}

/* Takes the row. */
static void add_row(json_t *rows, json_t *row, const struct side sides[2], struct subject subject)
{
    if (compare_subject(row, sides, subject))
        json_array_append(rows, row);
    json_decref(row);
}

static json_t *compare_figures(const struct side sides[2])
{
    AUTO_JSON json_t *names = json_object();
    for (size_t i = 0; i < sides[0].runs.count; i++)
        json_object_update(names, sides[0].runs.items[i].figures);
    json_t *rows = json_array();
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        const char *name = json_object_iter_key(at);
        add_row(rows, json_pack("{ss}", "name", name), sides, (struct subject){name});
    }
    return rows;
}

static json_t *compare_categories(const struct side sides[2])
{
    json_t *rows = json_array();
    for (int category = 0; category < CATEGORY_COUNT; category++)
        add_row(rows, json_pack("{ss}", "name", category_names[category]), sides,
                (struct subject){.category = category});
    return rows;
}

struct change {
    const struct profile_row *function;
    double cpu_s;
};

static int largest_first(const void *first, const void *second)
{
    const struct change *a = first, *b = second;
    double x = fabs(a->cpu_s), y = fabs(b->cpu_s);
    return x != y ? (x < y) - (x > y) : (a->function > b->function) - (a->function < b->function);
}

static json_t *compare_functions(const struct side sides[2], const json_t *modules)
{
    AUTO_PROFILE struct profile *all = profile_new();
    for (const struct side *side = sides; side < sides + 2; side++)
        for (size_t i = 0; i < side->runs.count; i++)
            if (side->runs.items[i].profile)
                profile_add_run(all, side->runs.items[i].profile);

    const struct profile_table *table = &all->tables[PROFILE_FUNCTIONS];
    AUTO_FREE struct change *changes = xcalloc(table->count, sizeof(*changes));
    size_t count = 0, listed[2] = {0};
    for (size_t i = 0; i < table->count; i++) {
        struct subject subject = {.function = &table->rows[i]};
        double cpu_s = mean_of(&sides[1].runs, subject) - mean_of(&sides[0].runs, subject);
        if (fabs(cpu_s) > 0)
            changes[count++] = (struct change){subject.function, cpu_s};
    }
    qsort(changes, count, sizeof(*changes), largest_first);

    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct profile_row *function = changes[i].function;
        if (listed[changes[i].cpu_s > 0]++ >= FUNCTIONS_EACH_WAY)
            continue;
        const char *module =
            function->name ? json_get_text(modules, function->name) : function->place;
        add_row(rows,
                json_pack("{so so ss}", "name", json_text(function->name), "module",
                          json_text(module), "category",
                          category_names[profile_main_category(function->cpu_s)]),
                sides, (struct subject){.function = function});
    }
    return rows;
}

static json_t *describe_side(const struct compared *given, const struct side *side)
{
    int64_t first_us = INT64_MAX, last_us = 0;
    double samples = 0, profiled = 0;
    for (size_t i = 0; i < given->runs.count; i++) {
        const struct profile *profile = side->runs.items[i].profile;
        first_us = MIN(first_us, given->runs.runs[i]->start_us);
        last_us = MAX(last_us, given->runs.runs[i]->start_us);
        profiled += profile != NULL;
        samples += profile ? profile->samples : 0;
    }
    return json_pack("{so so so so so so}", "runs", json_count((double)given->runs.count),
                     "profiled_runs", json_count(profiled), "samples", json_count(samples),
                     "similar_runs", json_count((double)given->peers.count), "first_start",
                     json_time(first_us), "last_start", json_time(last_us));
}

/* Two tags or periods can choose the same run. */
static size_t count_shared(const struct run_list *a, const struct run_list *b)
{
    size_t count = 0;
    for (size_t i = 0; i < a->count; i++)
        for (size_t k = 0; k < b->count; k++)
            count += a->runs[i]->key == b->runs[k]->key;
    return count;
}

/* What makes the comparison less than fair. */
static json_t *list_caveats(const struct compared *const given[2])
{
    const struct run *first = given[0]->runs.runs[0];
    bool unended = false, failed = false, partial = false, sizes = false, meters = false;
    for (int side = 0; side < 2; side++)
        for (size_t i = 0; i < given[side]->runs.count; i++) {
            const struct run *run = given[side]->runs.runs[i];
            unended |= run->state != RUN_FINISHED;
            failed |= run_failed(run);
            partial |= run_lacks_nodes(run);
            sizes |= run->cpu_count != first->cpu_count || run->nodes != first->nodes;
            meters |= energy_domains(run) != energy_domains(first);
        }
    size_t shared = count_shared(&given[0]->runs, &given[1]->runs);
    bool same = shared == given[0]->runs.count && shared == given[1]->runs.count;
    const char *const clauses[] = {
        same && shared == 1 ? "A and B are the same run" : NULL,
        same && shared > 1 ? "A and B are the same runs" : NULL,
        shared && !same ? "some runs are in both A and B" : NULL,
        unended ? "a run has not finished" : NULL,
        failed ? "a run did not succeed" : NULL,
        partial ? "a run's figures are those of only some of its nodes" : NULL,
        sizes ? "the runs were given different numbers of CPUs or nodes" : NULL,
        meters ? "energy is compared only between runs with the same meters" : NULL,
    };
    AUTO_BUF struct buf text = {0};
    for (size_t i = 0; i < ARRAY_LEN(clauses); i++)
        if (clauses[i])
            buf_printf(&text, "%s%s", text.length ? "; " : "", clauses[i]);
    return json_text(text.data);
}

json_t *compare_json(const struct compared *a, const struct compared *b,
                     const struct metrics *metrics)
{
    const struct compared *const given[] = {a, b};
    AUTO_JSON json_t *modules = json_object();
    unsigned domains = 0;
    for (size_t i = 0; !domains && i < a->runs.count; i++)
        domains = energy_domains(a->runs.runs[i]);
    struct side sides[2];
    for (int i = 0; i < 2; i++) {
        sides[i].peers = read_runs(&given[i]->peers, domains, modules, metrics);
        sides[i].runs = read_runs(&given[i]->runs, domains, modules, metrics);
    }
    json_t *json = json_pack("{so so so so so so}", "a", describe_side(a, &sides[0]), "b",
                             describe_side(b, &sides[1]), "reason", list_caveats(given), "figures",
                             compare_figures(sides), "categories", compare_categories(sides),
                             "functions", compare_functions(sides, modules));
    for (int i = 0; i < 2; i++) {
        readings_release(&sides[i].runs);
        readings_release(&sides[i].peers);
    }
    return json;
}
