#include "lib/text/report_profile.h"

#include "lib/profile/profile.h"
#include "lib/text/answer.h"
#include "lib/text/coverage.h"
#include "lib/text/labels.h"
#include "lib/text/lines.h"
#include "lib/text/report.h"

#define NAME_WIDTH 64
#define SLIGHT 0.005 /* a share that is not worth a word */
#define TIME_ROWS 8
#define NO_CHANGE 0.0005 /* which would be shown as 0.0% */

/* Not category_names[], whose file needs more than the hook links. */
static const struct {
    const char *key, *member, *words, *heading;
} categories[CATEGORY_COUNT] = {
    {"application", "application_s", "application", "APPLICATION"},
    {"mpi", "mpi_s", "MPI", "MPI"},
    {"threading", "threading_s", "OpenMP and locks", "THREADING"},
    {"math", "math_s", "math libraries", "MATH"},
    {"interpreter", "interpreter_s", "interpreter", "INTERPRETER"},
    {"system", "system_s", "system libraries", "SYSTEM"},
    {"kernel", "kernel_s", "kernel", "KERNEL"},
};

void report_breakdown(FILE *out, const json_t *run)
{
    double samples = json_get_figure(run, "profile_samples"), shares[CATEGORY_COUNT];
    if (!(samples > 0) || isnan(json_get_figure(run, "application_s")))
        return;
    AUTO_BUF struct buf text = {0};
    for (int i = 0; i < CATEGORY_COUNT; i++)
        shares[i] = json_get_figure(run, categories[i].member) / json_get_figure(run, "cpu_s");
    for (int round = 0; samples >= PROFILE_ENOUGH_SAMPLES && round < CATEGORY_COUNT; round++) {
        int most = 0;
        for (int i = 1; i < CATEGORY_COUNT; i++)
            most = shares[i] > shares[most] ? i : most;
        if (shares[most] >= SLIGHT)
            buf_printf(&text, "%s%.0f%% %s", round ? ", " : "", 100 * shares[most],
                       categories[most].words);
        shares[most] = 0;
    }
    if (!text.length)
        buf_printf(&text, "too few samples (%.0f) to say where it went", samples);
    else if (json_get_text(run, "hot_function"))
        buf_printf(&text, ". Most work was in %s (%.0f%%)", json_get_text(run, "hot_function"),
                   100 * json_get_figure(run, "hot_function_share"));
    buf_putc(&text, '.');
    fputc('\n', out);
    print_wrapped(out, "  CPU time: ", text.data);
}

static const char *category_label(const char *key)
{
    for (int i = 0; i < CATEGORY_COUNT; i++)
        if (streq(categories[i].key, key))
            return label_of(categories[i].member);
    return key;
}

static const char *function_label(const json_t *row)
{
    bool kernel = streq(json_get_text(row, "category"), "kernel");
    return text_or(row, "name", label_of(kernel ? "unnamed_kernel_code" : "unnamed_code"));
}

static void print_title(FILE *out, const json_t *profile)
{
    AUTO_BUF struct buf title = {0};
    double runs = json_get_figure(profile, "runs"), samples = json_get_figure(profile, "samples");
    if (json_get_text(profile, "id")) {
        buf_printf(&title, "Profile of job %s", json_get_text(profile, "id"));
        add_covered_nodes(&title, profile, ", on ");
    } else {
        buf_printf(&title, "Profile of %s, in %.0f run%s",
                   text_or(profile, "app", "all applications"), runs, plural(runs));
    }
    if (samples > 0)
        buf_printf(&title, ": %.0f sample%s, for %s of CPU time", samples, plural(samples),
                   show_core_time(json_get_figure(profile, "cpu_s")).text);
    if (samples > 0 && json_get_figure(profile, "coverage") < 0.9)
        buf_printf(&title, " (%s of the whole)",
                   show_percent(json_get_figure(profile, "coverage")).text);
    print_line(out, "%s", title.data);
}

static void add_share(struct table *table, double share, double margin, double all_s)
{
    table_cellf(table, "%.1f%%", 100 * share);
    table_cellf(table, "%.1f", 100 * margin);
    table_cell(table, show_core_time(share * all_s).text);
}

static void print_categories(FILE *out, const json_t *profile)
{
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, ">SHARE\t>+/-\t>CPU TIME\tCATEGORY");
    for (int i = 0; i < CATEGORY_COUNT; i++) {
        double share = nested_figure(profile, "categories", categories[i].key);
        if (!(share > 0))
            continue;
        add_share(&table, share, nested_figure(profile, "margins", categories[i].key),
                  json_get_figure(profile, "cpu_s"));
        table_cell(&table, category_label(categories[i].key));
    }
    print_section(out, &table);
}

static void print_code(FILE *out, const json_t *profile, const char *member, size_t limit)
{
    bool functions = streq(member, "functions");
    AUTO_TABLE struct table table = {.indent = "  ", .cell_limit = NAME_WIDTH / 2};
    table_columns(&table, ">SHARE\t>+/-\t>CPU TIME\tCATEGORY");
    table_columns(&table, functions ? "MODULE\tFUNCTION" : "LIBRARY");
    const json_t *rows = json_object_get(profile, member);
    double rest = 0, folded = nested_figure(profile, "folded", member);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (i >= limit) {
            rest += json_get_figure(row, "share");
            continue;
        }
        add_share(&table, json_get_figure(row, "share"), json_get_figure(row, "margin"),
                  json_get_figure(profile, "cpu_s"));
        table_cell(&table, category_label(json_get_text(row, "category")));
        table_cell(&table, text_or(row, "module", "(unknown)"));
        if (functions)
            table_cell(&table, function_label(row));
    }
    print_section(out, &table);
    if (rest > 0)
        fprintf(out, "  %.1f%% is in %zu more; --limit shows them.\n", 100 * rest,
                json_array_size(rows) - limit);
    if (folded >= 0.0005)
        fprintf(out, "  %.1f%% is in %s that were too small to keep.\n", 100 * folded, member);
}

/* A column for each category that the profile has to speak of. With `shares`, a cell instead. */
static void add_categories(struct table *table, const json_t *profile, const double *shares)
{
    for (int i = 0; i < CATEGORY_COUNT; i++) {
        if (!(nested_figure(profile, "categories", categories[i].key) >= SLIGHT))
            continue;
        if (!shares)
            table_column(table, categories[i].heading, true);
        else if (isnan(shares[i]))
            table_cell(table, NULL);
        else
            table_cellf(table, "%.0f%%", 100 * shares[i]);
    }
}

static void add_rank(struct table *table, const json_t *profile, const json_t *rank)
{
    double shares[CATEGORY_COUNT];
    for (int i = 0; i < CATEGORY_COUNT; i++)
        shares[i] = nested_figure(rank, "categories", categories[i].key);
    table_cell(table, show_member(rank, "rank").text);
    table_cell(table, show_member(rank, "pid").text);
    table_cell(table, json_get_text(rank, "host"));
    table_cell(table, show_duration(json_get_figure(rank, "cpu_s")).text);
    add_categories(table, profile, shares);
}

static double work_of(const json_t *rank)
{
    return json_get_figure(rank, "cpu_s") * (1 - nested_figure(rank, "categories", "mpi") -
                                             nested_figure(rank, "categories", "threading"));
}

/* Of many ranks, those that worked most. */
static void print_ranks(FILE *out, const json_t *profile, size_t limit)
{
    const json_t *ranks = json_object_get(profile, "ranks");
    size_t count = json_array_size(ranks);
    if (count < 2)
        return;
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, ">RANK\t>PID\tNODE\t>CPU TIME");
    add_categories(&table, profile, NULL);
    for (size_t i = 0; i < count; i++) {
        double work_s = work_of(json_array_get(ranks, i));
        size_t harder = 0;
        for (size_t k = 0; k < count && harder < limit; k++) {
            double other_s = work_of(json_array_get(ranks, k));
            harder += other_s > work_s || (other_s == work_s && k < i);
        }
        if (harder < limit)
            add_rank(&table, profile, json_array_get(ranks, i));
    }
    table_drop_if_missing(&table, "RANK");
    table_drop_if_missing(&table, "PID");
    table_drop_if_missing(&table, "NODE");
    print_section(out, &table);
    if (count > limit)
        fprintf(out, "  These worked most; --limit shows the other %zu.\n", count - limit);
    if (nested_figure(profile, "folded", "ranks") >= 0.0005)
        fprintf(out, "  %.1f%% is in processes that were too many to keep.\n",
                100 * nested_figure(profile, "folded", "ranks"));
}

static void print_over_time(FILE *out, const json_t *profile)
{
    const json_t *points = json_object_get(profile, "over_time");
    size_t count = json_array_size(points);
    /* A row of fewer samples would show mostly chance. */
    size_t rows = (size_t)MIN(json_get_figure(profile, "independent_samples") / 25, TIME_ROWS);
    rows = MIN(rows, count);
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, ">UNTIL");
    add_categories(&table, profile, NULL);
    double until_s = 0;
    for (size_t row = 0, at = 0; rows > 1 && row < rows; row++) {
        double shares[CATEGORY_COUNT] = {0}, all_s = 0;
        for (; at < (row + 1) * count / rows; at++) {
            const json_t *point = json_array_get(points, at);
            double cpu_s = json_get_figure(point, "cpu_s");
            until_s += json_get_figure(point, "span_s");
            all_s += cpu_s;
            for (int i = 0; cpu_s > 0 && i < CATEGORY_COUNT; i++)
                shares[i] += cpu_s * nested_figure(point, "categories", categories[i].key);
        }
        for (int i = 0; i < CATEGORY_COUNT; i++)
            shares[i] = ratio(shares[i], all_s);
        table_cell(&table, show_duration(until_s).text);
        add_categories(&table, profile, shares);
    }
    print_section(out, &table);
}

void report_profile(FILE *out, json_t *profile, size_t limit)
{
    print_title(out, profile);
    if (!(json_get_figure(profile, "samples") > 0)) {
        print_line(out, "Nothing to show: %s.", text_or(profile, "reason", "it has no samples"));
        return;
    }
    if (!json_is_true(json_object_get(profile, "enough_samples")))
        print_wrapped(out, "",
                      "These are too few samples to rely on. A longer run gives more, and so does "
                      "coretally run.");
    print_categories(out, profile);
    print_code(out, profile, "functions", limit);
    print_code(out, profile, "libraries", limit);
    print_ranks(out, profile, limit);
    print_over_time(out, profile);
    fputs("\n+/- is how many points a share may be off, 19 times in 20.\n", out);
}

static bool ends_with(const char *text, const char *ending)
{
    return streq(strrchr(text, '_'), ending);
}

/* `name` is NULL for CPU time in a category or a function. */
static struct shown show_figure(const json_t *row, const char *name, double value)
{
    if (name && strchr(name, '.'))
        return show_metric(strchr(name, '.') + 1, value);
    if (!name || streq(name, "cpu_s"))
        return show_core_time(value);
    if (ends_with(name, "_s"))
        return show_duration(value);
    double a = json_get_figure(row, "a"), b = json_get_figure(row, "b");
    return ends_with(name, "_j") ? show_energy_among(value, a > b || isnan(b) ? a : b)
                                 : show_bytes(value);
}

static void add_difference(struct table *table, const json_t *row, const char *name)
{
    const json_t *exceeds = json_object_get(row, "exceeds_spread");
    double difference = json_get_figure(row, "difference"), change = json_get_figure(row, "change");
    table_cell(table, show_figure(row, name, json_get_figure(row, "a")).text);
    table_cell(table, show_figure(row, name, json_get_figure(row, "b")).text);
    table_cellf(table, "%s%s",
                difference < 0   ? "-"
                : difference > 0 ? "+"
                                 : "",
                show_figure(row, name, fabs(difference)).text);
    if (isnan(change))
        table_cell(table, difference ? "new" : NULL);
    else if (fabs(change) < NO_CHANGE)
        table_cell(table, "0%");
    else
        table_cellf(table, "%+.1f%%", 100 * change);
    table_cell(table, show_figure(row, name, json_get_figure(row, "spread")).text);
    if (json_is_boolean(exceeds))
        table_cell(table, json_is_true(exceeds) ? "yes" : "no");
    else
        table_cell(table, fabs(difference) <= json_get_figure(row, "margin") ? "no" : NULL);
}

static void print_differences(FILE *out, const json_t *comparison, const char *member,
                              const char *heading)
{
    bool figures = streq(member, "figures"), functions = streq(member, "functions");
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, ">A\t>B\t>B - A\t>CHANGE\t>SPREAD\tREAL");
    table_column(&table, heading, false);
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(comparison, member), i, row) {
        const char *name = json_get_text(row, "name"), *dot = name ? strchr(name, '.') : NULL;
        if (json_get_figure(row, "a") == 0 && json_get_figure(row, "b") == 0)
            continue;
        add_difference(&table, row, figures ? name : NULL);
        if (figures)
            table_cell(&table, label_of(dot ? dot + 1 : name));
        else if (!functions)
            table_cell(&table, category_label(name));
        else if (name || streq(json_get_text(row, "category"), "kernel"))
            table_cell(&table, function_label(row));
        else
            table_cellf(&table, "%s in %s", function_label(row),
                        text_or(row, "module", "an unknown module"));
    }
    table_drop_if_missing(&table, "SPREAD");
    table_drop_if_missing(&table, "REAL");
    print_section(out, &table);
}

static void print_side(FILE *out, const json_t *comparison, const char *member, char label)
{
    const json_t *side = json_object_get(comparison, member);
    double runs = json_get_figure(side, "runs");
    struct shown first = show_time(json_get_text(side, "first_start"));
    if (!json_get_text(comparison, "app"))
        print_line(out, "%c: job %s, started %s", label, text_or(side, "name", "-"), first.text);
    else
        print_line(out, "%c: %s with %s: %s%.0f run%s, from %s", label,
                   json_get_text(comparison, "app"), text_or(side, "name", "-"),
                   json_is_true(json_object_get(side, "truncated")) ? "its latest " : "", runs,
                   plural(runs), first.text);
}

void add_conclusion(struct buf *out, const json_t *comparison)
{
    const json_t *runtime = json_array_get(json_object_get(comparison, "figures"), 0);
    const json_t *exceeds = json_object_get(runtime, "exceeds_spread");
    double change = json_get_figure(runtime, "change");
    if (!streq(json_get_text(runtime, "name"), "runtime_s") || isnan(change))
        return;
    if (fabs(change) < NO_CHANGE) {
        buf_puts(out, "B took as long as A.");
        return;
    }
    buf_printf(out, "B took %.1f%% %s time than A. %s", 100 * fabs(change),
               change < 0 ? "less" : "more",
               json_is_true(exceeds)    ? "That exceeds the spread between runs."
               : json_is_false(exceeds) ? "The spread between runs can explain that."
                                        : "There are too few like runs to tell that from chance.");
}

void add_profile_caveat(struct buf *out, const json_t *comparison)
{
    double a = nested_figure(comparison, "a", "samples"),
           b = nested_figure(comparison, "b", "samples");
    if (!(a > 0 && b > 0))
        buf_printf(out, "Functions are not compared: %s has no profile.", a > 0 ? "B" : "A");
    else if (MIN(a, b) < PROFILE_ENOUGH_SAMPLES)
        buf_printf(out, "%s has too few samples to rely on.", a < b ? "A" : "B");
}

static void print_paragraph(FILE *out, void (*add)(struct buf *, const json_t *), const json_t *of)
{
    AUTO_BUF struct buf text = {0};
    add(&text, of);
    if (text.length) {
        fputc('\n', out);
        print_wrapped(out, "", text.data);
    }
}

void report_comparison(FILE *out, json_t *comparison)
{
    print_side(out, comparison, "a", 'A');
    print_side(out, comparison, "b", 'B');
    print_paragraph(out, add_conclusion, comparison);
    if (json_get_text(comparison, "reason"))
        print_wrapped(out, "Note: ", json_get_text(comparison, "reason"));
    print_differences(out, comparison, "figures", "FIGURE");
    print_differences(out, comparison, "categories", "CPU TIME IN");
    print_differences(out, comparison, "functions", "CPU TIME IN FUNCTION");
    print_paragraph(out, add_profile_caveat, comparison);
    fputs("\nREAL says whether a difference exceeds the spread between runs and the error of\n"
          "sampling. SPREAD is the standard deviation of like runs.\n",
          out);
}
