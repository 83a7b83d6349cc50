#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "lib/text/answer.h"
#include "lib/text/text_table.h"

static void show_slow_nodes(json_t *answer)
{
    json_t *nodes = json_object_get(answer, "nodes"), *node;
    if (!json_array_size(nodes)) {
        puts("No node stands out from its peers in the runs that this database has.");
        return;
    }
    AUTO_TABLE struct table table = {0};
    table_columns(&table, "NODE\t>SLOW IN\tLAST SEEN\tIN JOB\tWHAT");
    size_t i;
    json_array_foreach (nodes, i, node) {
        table_cell(&table, json_get_text(node, "host"));
        table_cellf(&table, "%s of %s", show_member(node, "slow_runs").text,
                    show_member(node, "compared_runs").text);
        table_cellf(&table, "%.16s", show_time(json_get_text(node, "start")).text);
        table_cell(&table, json_get_text(node, "id"));
        table_cell(&table, json_get_text(node, "message"));
    }
    table_print(&table, stdout);
}

int cmd_slow_nodes(int argc, char **argv)
{
    const char *since = NULL, *until = NULL;
    bool csv = false;
    enum { PARAMETERS = 2 };
    const struct flag flags[] = {SINCE_FLAG(since), UNTIL_FLAG(until), CSV_FLAG(csv), {0}};
    const struct usage usage = {
        "slow-nodes [FLAG...]",
        "Lists a site's nodes that ran the same work slower than their peers in their last\n"
        "runs, or at a lower clock or more power. For admins and readers.",
        flags};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_BUF struct buf path = {0};
    buf_puts(&path, "/v1/slow-nodes");
    query_add_flags(&path, flags, PARAMETERS);
    return query_run(&args, &(struct query){path.data, show_slow_nodes, csv});
}
