#include "lib/profile/profile_json.h"

#include "lib/runs/figures.h"
#include "lib/text/answer.h"

/* Stored amounts are rounded, so a table that lacks less than this lacks nothing. */
#define ROUNDING 2e-4

static json_t *rounded(double share)
{
    return json_figure(round(share * 1e6) / 1e6);
}

static json_t *shares_to_json(const double cpu_s[CATEGORY_COUNT])
{
    json_t *json = json_object();
    for (int category = 0; category < CATEGORY_COUNT; category++)
        json_put(json, category_names[category],
                 rounded(ratio(cpu_s[category], profile_total(cpu_s))));
    return json;
}

static json_t *code_to_json(const struct profile *profile, int table)
{
    json_t *array = json_array();
    AUTO_FREE const struct profile_row **rows = profile_table_sorted(&profile->tables[table]);
    for (size_t i = 0; i < profile->tables[table].count; i++) {
        double cpu_s = profile_total(rows[i]->cpu_s);
        double share = fmin(cpu_s / profile_total(profile->cpu_s), 1);
        json_t *row = json_object();
        if (table == PROFILE_FUNCTIONS)
            json_put(row, "name", json_text(rows[i]->name));
        json_put(row, "module", json_text(rows[i]->place));
        json_put(row, "category",
                 json_string(category_names[profile_main_category(rows[i]->cpu_s)]));
        json_put(row, "share", rounded(share));
        json_put(row, "margin", rounded(profile_margin(share, profile->independent)));
        json_put(row, "cpu_s", json_figure(cpu_s));
        json_array_append_new(array, row);
    }
    return array;
}

static json_t *folded_share(const struct profile *profile, int table)
{
    double listed_s = 0;
    for (size_t i = 0; i < profile->tables[table].count; i++)
        listed_s += profile_total(profile->tables[table].rows[i].cpu_s);
    double share = 1 - ratio(listed_s, profile_total(profile->cpu_s));
    return rounded(share < ROUNDING ? 0 : share);
}

void profile_add_members(json_t *answer, const struct profile *profile, double cpu_s)
{
    static const struct profile none = {0};
    profile = profile ? profile : &none;
    double sampled_s = profile_total(profile->cpu_s);
    json_t *margins = json_object();
    for (int category = 0; category < CATEGORY_COUNT; category++)
        json_put(margins, category_names[category],
                 sampled_s > 0 ? rounded(profile_margin(profile->cpu_s[category] / sampled_s,
                                                        profile->independent))
                               : json_null());

    json_put(answer, "samples", json_count(profile->samples));
    json_put(answer, "independent_samples", json_count(profile->independent));
    json_put(answer, "enough_samples", json_boolean(profile->samples >= PROFILE_ENOUGH_SAMPLES));
    json_put(answer, "cpu_s", json_figure(sampled_s));
    json_put(answer, "coverage", json_share(sampled_s, cpu_s));
    json_put(answer, "categories", shares_to_json(profile->cpu_s));
    json_put(answer, "margins", margins);
    json_put(answer, "functions", code_to_json(profile, PROFILE_FUNCTIONS));
    json_put(answer, "libraries", code_to_json(profile, PROFILE_LIBRARIES));
    json_put(answer, "folded",
             json_pack("{so so so}", "functions", folded_share(profile, PROFILE_FUNCTIONS),
                       "libraries", folded_share(profile, PROFILE_LIBRARIES), "ranks",
                       profile->tables[PROFILE_RANKS].count ? folded_share(profile, PROFILE_RANKS)
                                                            : json_null()));
}

static json_t *rank_to_json(const struct profile_row *row)
{
    return json_pack("{so so so so so so}", "rank", json_known(row->rank), "pid",
                     json_known(row->rank < 0 ? row->id : -1), "host", json_text(row->place),
                     "samples", json_count(row->samples), "cpu_s",
                     json_figure(profile_total(row->cpu_s)), "categories",
                     shares_to_json(row->cpu_s));
}

json_t *profile_ranks_json(const struct profile *profile)
{
    json_t *array = json_array();
    if (!profile)
        return array;
    const struct profile_table *table = &profile->tables[PROFILE_RANKS];
    AUTO_FREE const struct profile_row **heaviest = profile_table_sorted(table);
    for (size_t i = 0; i < table->count; i++)
        if (table->rows[i].rank >= 0)
            json_array_append_new(array, rank_to_json(&table->rows[i]));
    for (size_t i = 0; i < table->count; i++)
        if (heaviest[i]->rank < 0)
            json_array_append_new(array, rank_to_json(heaviest[i]));
    return array;
}

json_t *profile_over_time_json(const struct timeline *timeline)
{
    json_t *points = json_array();
    bool any = false;
    for (size_t bucket = 0; timeline && bucket < timeline->count; bucket++) {
        double cpu_s[CATEGORY_COUNT];
        for (int category = 0; category < CATEGORY_COUNT; category++)
            cpu_s[category] =
                fmax(timeline_value(timeline, TIMELINE_SAMPLED_S + category, bucket), 0);
        any |= profile_total(cpu_s) > 0;
        json_array_append_new(points,
                              json_pack("{so so so so}", "time",
                                        json_time(timeline_bucket_start_us(timeline, bucket + 1)),
                                        "span_s", json_figure(timeline_span_s(timeline, bucket)),
                                        "cpu_s", json_figure(profile_total(cpu_s)), "categories",
                                        shares_to_json(cpu_s)));
    }
    if (!any)
        json_array_clear(points);
    return points;
}

struct flame {
    json_t *frames, *places; /* `places` has each frame's index, under its depth and name */
    json_t *samples, *weights;
    double total_s;
};

static void add_stack(struct flame *flame, const char *const *names, size_t depth, double cpu_s)
{
    json_t *stack = json_array();
    for (size_t i = 0; i < depth; i++) {
        AUTO_JSON json_t *key = json_sprintf("%zu %s %s", i, i == 2 ? names[1] : "", names[i]);
        if (!json_object_get(flame->places, json_string_value(key))) {
            json_object_set_new(flame->places, json_string_value(key),
                                json_integer((json_int_t)json_array_size(flame->frames)));
            json_array_append_new(flame->frames, json_pack("{ss}", "name", names[i]));
        }
        json_array_append(stack, json_object_get(flame->places, json_string_value(key)));
    }
    json_array_append_new(flame->samples, stack);
    json_array_append_new(flame->weights, json_real(cpu_s));
    flame->total_s += cpu_s;
}

json_t *profile_speedscope_json(const json_t *answer, const char *title)
{
    AUTO_JSON json_t *places = json_object();
    struct flame flame = {json_array(), places, json_array(), json_array()};
    const json_t *functions = json_object_get(answer, "functions");
    double all_s = json_get_figure(answer, "cpu_s");
    for (int category = 0; category < CATEGORY_COUNT; category++) {
        const char *name = category_names[category];
        double rest_s = all_s * nested_figure(answer, "categories", name);
        for (size_t i = 0; i < json_array_size(functions); i++) {
            const json_t *row = json_array_get(functions, i);
            if (!streq(json_get_text(row, "category"), name))
                continue;
            const char *names[] = {name, text_or(row, "module", "(unknown)"),
                                   text_or(row, "name", "(no symbol)")};
            add_stack(&flame, names, 3, json_get_figure(row, "cpu_s"));
            rest_s -= json_get_figure(row, "cpu_s");
        }
        if (rest_s > ROUNDING * all_s)
            add_stack(&flame, (const char *[]){name, "(smaller functions)"}, 2, rest_s);
    }
    return json_pack("{ss ss so s{so} s[{ss so ss si sf so so}]}", "$schema",
                     "https://www.speedscope.app/file-format-schema.json", "exporter",
                     "coretally " CORETALLY_VERSION, "name", json_text(title), "shared", "frames",
                     flame.frames, "profiles", "type", "sampled", "name", json_text(title), "unit",
                     "seconds", "startValue", 0, "endValue", flame.total_s, "samples",
                     flame.samples, "weights", flame.weights);
}
