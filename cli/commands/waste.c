#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "lib/text/answer.h"
#include "lib/text/coverage.h"
#include "lib/text/report.h"

static void print_ranking(json_t *rows, bool users)
{
    AUTO_TABLE struct table table = {0};
    table_columns(&table, users ? "USER" : "APP");
    table_columns(&table, ">RUNS\t>CORE-HOURS\t>UNUSED\t>SHARE\t>THEIR ENERGY");
    table_columns(&table, ">GPU-HOURS\t>IDLE\t>IDLE ENERGY");
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        if (users)
            add_owner_cell(&table, row);
        else
            table_cell(&table, text_or(row, "app", "(unnamed)"));
        table_cell(&table, show_member(row, "runs").text);
        add_total_cell(&table, show_hours(json_get_figure(row, "core_hours")), row, "core_hours");
        add_total_cell(&table, show_hours(json_get_figure(row, "wasted_core_hours")), row,
                       "wasted_core_hours");
        table_cell(&table, show_percent(json_get_figure(row, "wasted_share")).text);
        add_energy_cell(&table, row, "wasted_energy_j");
        add_total_cell(&table, show_hours(json_get_figure(row, "gpu_hours")), row, "gpu_hours");
        add_total_cell(&table, show_hours(json_get_figure(row, "wasted_gpu_hours")), row,
                       "wasted_gpu_hours");
        add_energy_cell(&table, row, "wasted_gpu_energy_j");
    }
    table_drop_if_missing(&table, "GPU-HOURS");
    table_drop_if_missing(&table, "IDLE");
    table_drop_if_missing(&table, "IDLE ENERGY");
    print_section(stdout, &table);
}

static void show_waste(json_t *answer)
{
    if (!json_array_size(json_object_get(answer, "apps"))) {
        puts("No runs to rank.");
        return;
    }
    puts("What jobs were given and did not use, and the same share of their energy.\n"
         "Runs that were given no CPU list or count have no core-hours.");
    print_ranking(json_object_get(answer, "apps"), false);
    print_ranking(json_object_get(answer, "users"), true);
}

int cmd_waste(int argc, char **argv)
{
    const char *since = NULL, *until = NULL, *limit = NULL, *by = NULL;
    bool csv = false;
    enum { PARAMETERS = 4 };
    const struct flag flags[] = {
        SINCE_FLAG(since),
        UNTIL_FLAG(until),
        {"limit", "N", "rows in each ranking (default: 20)", .text = &limit, .letter = 'n'},
        {"by", "FIGURE", "rank by core_hours (the default), gpu_hours or energy", .text = &by},
        CSV_FLAG(csv),
        {0},
    };
    const struct usage usage = {
        "waste [FLAG...]",
        "Ranks applications and users by what their jobs held and did not use. For admins\n"
        "and readers.",
        flags};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_BUF struct buf path = {0};
    buf_puts(&path, "/v1/waste");
    query_add_flags(&path, flags, PARAMETERS);
    return query_run(&args, &(struct query){path.data, show_waste, csv});
}
