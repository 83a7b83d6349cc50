#include "lib/runs/run_table.h"

#include <ctype.h>

#include "lib/events/builtin.h"
#include "lib/events/names.h"
#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

/* The PAPI preset that the event stands for, in lower case; or else its own name. */
static json_t *column_name(const char *event)
{
    const char *const *spellings = builtin_spellings(event);
    const char *preset = event;
    while (preset && !name_after(preset, "papi_"))
        preset = spellings ? *spellings++ : NULL;
    if (!preset)
        return json_text(event);
    AUTO_FREE char *name = xstrdup(preset);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : tolower((unsigned char)*at));
    return json_text(name);
}

struct columns {
    json_t *of_event; /* each event's column */
    json_t *counters; /* the columns so far, as the names of null members */
};

/* The run's measured totals, under their columns' names. */
static json_t *totals_by_column(const struct run *run, const struct metrics *metrics,
                                struct columns *columns)
{
    struct metric_inputs inputs = run_inputs(run);
    AUTO_JSON json_t *counters = figures_counters(metrics, &inputs, 1);
    json_t *totals = json_object(), *value;
    const char *event;
    json_object_foreach (counters, event, value) {
        if (!json_object_get(columns->of_event, event))
            json_put(columns->of_event, event, column_name(event));
        const char *column = json_get_text(columns->of_event, event);
        json_put(columns->counters, column, json_null());
        if (!json_is_null(value) && !json_object_get(totals, column))
            json_put(totals, column, json_incref(value));
    }
    return totals;
}

/* `ranks` is that of the whole job, and the figures may be those of some of its nodes. */
static double covered_processes(const struct run *run)
{
    double nodes = (double)run_covered_nodes(run);
    return run->ranks > 0 ? (double)run->ranks * nodes / fmax((double)run->nodes, nodes) : nodes;
}

static json_t *row_to_json(const struct run *run, const json_t *totals, json_t *counter_columns,
                           bool normalized)
{
    struct metric_inputs inputs = run_inputs(run);
    double cycles = json_get_figure(totals, "papi_tot_cyc"), processes = covered_processes(run);
    double nodes = (double)run_covered_nodes(run);

    json_t *row = json_object(), *unused;
    json_put(row, "id", json_text(run->id));
    json_put(row, "run", json_known(run->number));
    json_put(row, "start", json_time(run->start_us));
    json_put(row, "exit_code", json_known(run->exit_code));
    json_put(row, "frequency", json_figure(ratio(cycles, run->cpu_s) / 1e9));
    const char *column;
    json_object_foreach (counter_columns, column, unused) {
        double value = ratio(json_get_figure(totals, column), normalized ? cycles : processes);
        if (!json_object_get(row, column))
            json_put(row, column, normalized ? json_figure(value) : json_exact(value));
    }
    json_put(row, "runtime_s", json_figure(run->runtime_s));
    json_put(row, "cpu_s", json_figure(run->cpu_s / processes));
    if (normalized)
        json_put(row, "nruntime", json_figure(ratio(inputs.runtime_s, cycles / processes)));
    json_put(row, "power_sys", json_figure(run_power(run, DOMAIN_NODE) / nodes));
    json_put(row, "power_cpu", json_figure(run_power(run, DOMAIN_PACKAGE) / nodes));
    json_put(row, "power_mem", json_figure(run_power(run, DOMAIN_DRAM) / nodes));
    json_put(row, "num_mpi", json_known(run->ranks));
    json_put(row, "num_omppn", json_known(run->threads));
    json_put(row, "nodes", json_known(run->nodes));
    json_put(row, "cpu_count", json_exact(inputs.cpu_count / nodes));
    json_put(row, "measured_share", json_figure(ratio(inputs.runtime_s, run->runtime_s)));
    json_put(row, "outcome", json_text(run_outcome_names[run->outcome]));
    return row;
}

json_t *run_table_to_json(const struct run_list *runs, const struct metrics *metrics,
                          bool normalized)
{
    AUTO_JSON json_t *of_event = json_object(), *totals = json_array();
    AUTO_JSON json_t *counters = json_pack("{snsn}", "papi_tot_cyc", "papi_tot_ins");
    struct columns columns = {of_event, counters};
    for (size_t i = 0; i < runs->count; i++)
        json_array_append_new(totals, totals_by_column(runs->runs[i], metrics, &columns));

    json_t *rows = json_array();
    for (size_t i = 0; i < runs->count; i++)
        json_array_append_new(
            rows, row_to_json(runs->runs[i], json_array_get(totals, i), counters, normalized));
    return rows;
}
