#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "lib/text/answer.h"
#include "lib/text/report.h"

static void add_point(struct table *table, const json_t *point, const json_t *study)
{
    static const char *const sizes[] = {"cpus", "nodes", "ranks", "threads", "runs"};
    for (size_t i = 0; i < ARRAY_LEN(sizes); i++)
        table_cell(table, show_member(point, sizes[i]).text);
    table_cell(table, show_duration(json_get_figure(point, "runtime_s")).text);
    table_cell(table, show_fixed(json_get_figure(point, "speedup"), 2).text);
    table_cell(table, show_percent(json_get_figure(point, "efficiency")).text);
    table_cell(table, show_percent(json_get_figure(point, "weak_efficiency")).text);
    table_cellf(table, "%s%s", show_number(json_get_figure(point, "core_hours")).text,
                isnan(json_get_figure(point, "given_cpus")) ? " (by size)" : "");
    AUTO_BUF struct buf remark = {0};
    double metered = json_get_figure(point, "energy_runs");
    if (metered > 0 && metered < json_get_figure(point, "runs"))
        buf_printf(&remark, " (%.0f of the runs)", metered);
    table_energy_cell(table, json_get_figure(point, "energy_j"), buf_text(&remark));
    bool compared = json_array_size(json_object_get(study, "points")) > 1;
    bool fastest = compared && json_equal(point, json_object_get(study, "fastest"));
    bool cheapest = compared && json_equal(point, json_object_get(study, "cheapest"));
    table_cellf(table, "%s%s%s", fastest ? "fastest" : "", fastest && cheapest ? ", " : "",
                cheapest ? "least energy" : "");
}

static void show_remarks(const json_t *study)
{
    const json_t *domains = json_object_get(study, "energy_domains");
    AUTO_BUF struct buf names = {0};
    for (size_t i = 0; i < json_array_size(domains); i++)
        buf_printf(&names, "%s%s", i ? " + " : "", json_string_value(json_array_get(domains, i)));
    if (names.length)
        print_line(stdout, "ENERGY is that of %s.", names.data);
    const char *reason = json_get_text(study, "reason");
    if (reason && json_array_size(json_object_get(study, "points")) > 1)
        print_line(stdout, "No advice on %s: %s.",
                   json_is_object(json_object_get(study, "fastest")) ? "energy" : "size", reason);
}

static void show_scaling(json_t *answer)
{
    json_t *studies = json_object_get(answer, "studies"), *study, *point;
    size_t i, j;
    bool compared = false;
    json_array_foreach (studies, i, study) {
        AUTO_BUF struct buf tags = {0};
        add_tags(&tags, json_object_get(study, "tags"));
        print_line(stdout, "Scaling of %s%s%s", text_or(answer, "app", "-"),
                   tags.length ? " with " : "", buf_text(&tags));
        AUTO_TABLE struct table table = {0};
        table_columns(&table, ">CPUS\t>NODES\t>RANKS\t>THREADS\t>RUNS\t>RUNTIME\t>SPEED-UP\t"
                              ">STRONG\t>WEAK\t>CORE-HOURS\t>ENERGY\t");
        json_array_foreach (json_object_get(study, "points"), j, point)
            add_point(&table, point, study);
        table_print(&table, stdout);
        show_remarks(study);
        putchar('\n');
        compared |= j > 1;
    }
    if (compared)
        puts("STRONG is the efficiency if every size solved the same problem, and WEAK if the\n"
             "problem grew with the size. Both compare with the first row.");
    else
        puts("Scaling needs successful runs at two or more sizes, with the same tags, such as:\n"
             "  coretally run --app NAME --threads 2 -- env OMP_NUM_THREADS=2 CMD");
    if (json_get_figure(answer, "unknown_outcomes") > 0)
        printf("Runs with an unknown outcome, used where none is known to have succeeded: %s.\n",
               show_member(answer, "unknown_outcomes").text);
    if (json_get_figure(answer, "unknown_outcomes_left_out") > 0)
        printf("Runs with an unknown outcome that were left out: %s.\n",
               show_member(answer, "unknown_outcomes_left_out").text);
    if (json_is_true(json_object_get(answer, "truncated")))
        puts("Only the configurations that ran last are shown.");
}

int cmd_scaling(int argc, char **argv)
{
    bool csv = false;
    const char *uid = NULL;
    const struct flag flags[] = {UID_FLAG(uid), CSV_FLAG(csv), {0}};
    const struct usage usage = {
        "scaling NAME",
        "Shows an application's speed-up, efficiency and energy for each number of ranks and\n"
        "threads that it has run with. Runs with other tags are compared apart.",
        flags, .least = 1, .most = 1};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_BUF struct buf path = {0};
    url_add_path(&path, "/v1/apps/", args.operands[0], "/scaling");
    query_add_flags(&path, flags, 1);
    return query_run(&args, &(struct query){path.data, show_scaling, csv});
}
