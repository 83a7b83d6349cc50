#include "cli/model/app.h"

#include "cli/commands/query.h"
#include "lib/model/inputs.h"
#include "lib/util/alloc.h"

#define MAX_RUNS 20000

/* A run that was counted for less of its time has totals that do not match its runtime. */
#define LEAST_MEASURED_SHARE 0.9

#define CORES_COLUMN "cores"

enum { RANKS, THREADS, NODES, CPUS, LAYOUT_COUNT };
static const char *const layout_columns[LAYOUT_COUNT] = {"num_mpi", "num_omppn", "nodes",
                                                         "cpu_count"};
static const char *const power_columns[] = {"power_sys", "power_cpu", "power_mem"};

static const char *const other_columns[] = {"id",           "run",       "start",
                                            "exit_code",    "frequency", "cpu_s",
                                            "papi_tot_cyc", "runtime_s", "measured_share"};

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (streq(name, names[i]))
            return true;
    return false;
}

static void want_layout(struct input_table *table)
{
    for (size_t i = 0; i < LAYOUT_COUNT; i++)
        input_table_want(table, layout_columns[i], USE_OTHER)->optional = true;
}

/* The layout's columns are the table's last. */
static void convert_to_nodes(struct input_table *table)
{
    const struct column *layout = table->columns + table->n_columns - LAYOUT_COUNT;
    for (size_t row = 0; row < table->n_rows; row++) {
        double ranks = layout[RANKS].values[row] / fmax(layout[NODES].values[row], 1);
        double processes = ranks > 0 ? ranks : 1;
        double cores = fmin(processes * layout[THREADS].values[row], layout[CPUS].values[row]);
        for (struct column *column = table->columns; column < layout; column++) {
            if (column->use == INPUT_COUNTER || column->use == INPUT_CYCLES)
                column->values[row] *= processes;
            else if (column->use == INPUT_CORES && isnan(column->values[row]))
                column->values[row] = isnan(cores) ? ranks : cores;
        }
    }
}

int app_load_file(struct input_table *table, const char *path, struct error *error)
{
    for (size_t i = 0; i < table->n_columns; i++)
        table->columns[i].optional |= table->columns[i].use == INPUT_CORES;
    want_layout(table);
    int result = input_table_load(table, path, error);
    if (result == 0)
        convert_to_nodes(table);
    return result;
}

static int fetch_runs(const char *socket, const char *app, const char *since, json_t *runs,
                      json_t **notes, struct error *error)
{
    struct {
        const char *member, *note;
        json_int_t count;
    } tallies[] = {
        {"failed_left_out", "runs that failed were left out"},
        {"unknown_outcomes_left_out", "runs with an unknown outcome were left out"},
        {"unknown_outcomes", "runs with an unknown outcome were used, where no like run succeeded"},
    };
    AUTO_FREE char *after = NULL;
    do {
        AUTO_BUF struct buf path = {0};
        url_add_path(&path, "/v1/apps/", app, "/runs");
        query_add_time(&path, "since", since);
        url_add_parameter(&path, "after", after);
        AUTO_JSON json_t *page = NULL;
        int result = client_get(socket, path.data, &page, error);
        if (result < 0)
            return result;
        json_array_extend(runs, json_object_get(page, "runs"));
        for (size_t i = 0; i < ARRAY_LEN(tallies); i++)
            tallies[i].count += json_integer_value(json_object_get(page, tallies[i].member));
        replace_string(&after, json_get_text(page, "next"));
    } while (after && json_array_size(runs) < MAX_RUNS);
    if (after)
        add_note(notes, "only the newest %zu runs were read", json_array_size(runs));
    for (size_t i = 0; i < ARRAY_LEN(tallies); i++)
        if (tallies[i].count)
            add_note(notes, "%s: %lld", tallies[i].note, (long long)tallies[i].count);
    return 0;
}

static json_t *whole_runs(const json_t *runs, json_t **notes)
{
    json_t *whole = json_array();
    size_t partial = 0;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        json_t *run = json_array_get(runs, i);
        if (json_get_figure(run, "measured_share") < LEAST_MEASURED_SHARE)
            partial++;
        else
            json_array_append(whole, run);
    }
    if (partial)
        add_note(notes, "runs that were measured only in part were left out: %zu", partial);
    return whole;
}

static size_t count_measured(const json_t *runs, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(runs); i++)
        count += !isnan(json_get_figure(json_array_get(runs, i), name));
    return count;
}

static void want_counters(const json_t *runs, struct input_table *table)
{
    AUTO_JSON json_t *all = json_object();
    for (size_t i = 0; i < json_array_size(runs); i++)
        json_object_update_missing(all, json_array_get(runs, i));
    const char *name;
    json_t *unused;
    json_object_foreach (all, name, unused)
        /* A clock would predict the runtime perfectly, and hide the effect of everything else. */
        if (!input_is_clock(name) && !is_among(name, other_columns, ARRAY_LEN(other_columns)) &&
            !is_among(name, layout_columns, LAYOUT_COUNT) &&
            !is_among(name, power_columns, ARRAY_LEN(power_columns)) && count_measured(runs, name))
            input_table_want(table, name, INPUT_COUNTER);
}

static void want_columns(const json_t *runs, struct input_table *table)
{
    input_table_want(table, "runtime_s", USE_TARGET)->kind = KIND_RUNTIME;
    for (size_t i = 0; i < ARRAY_LEN(power_columns); i++) {
        if (count_measured(runs, power_columns[i]))
            input_table_want(table, power_columns[i], USE_TARGET)->kind = KIND_POWER;
        else if (json_array_size(runs))
            add_note(&table->notes, "%s was not measured, so it has no model", power_columns[i]);
    }
    input_table_want(table, "runtime_s", INPUT_DURATION);
    if (2 * count_measured(runs, "papi_tot_cyc") >= json_array_size(runs)) {
        input_table_want(table, "papi_tot_cyc", INPUT_CYCLES);
        input_table_want(table, "frequency", INPUT_FREQUENCY);
    } else {
        input_table_want(table, "cpu_s", INPUT_CYCLES);
        add_note(&table->notes, "cycles were not counted, so CPU time stands in for them");
    }
    input_table_want(table, CORES_COLUMN, INPUT_CORES);
    want_counters(runs, table);
    want_layout(table);
}

int app_load(const char *socket, const char *app, const char *since, struct input_table *table,
             struct error *error)
{
    AUTO_JSON json_t *all = json_array();
    int result = fetch_runs(socket, app, since, all, &table->notes, error);
    if (result < 0)
        return result;
    AUTO_JSON json_t *runs = whole_runs(all, &table->notes);
    want_columns(runs, table);
    table->n_rows = json_array_size(runs);
    for (size_t i = 0; i < table->n_columns; i++) {
        struct column *column = &table->columns[i];
        column->values = xcalloc(table->n_rows, sizeof(double));
        for (size_t row = 0; row < table->n_rows; row++)
            column->values[row] = json_get_figure(json_array_get(runs, row), column->name);
    }
    convert_to_nodes(table);
    return 0;
}
