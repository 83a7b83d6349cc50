#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "lib/text/answer.h"

/* Makes `part` the sum of all the answers so far. */
static void add_earlier(json_t *part, json_t *earlier)
{
    static const char *const counts[] = {"runs", "detail_bytes", "running"};
    for (size_t i = 0; i < ARRAY_LEN(counts); i++) {
        json_t *count = json_object_get(part, counts[i]);
        json_integer_set(count, json_integer_value(count) +
                                    json_integer_value(json_object_get(earlier, counts[i])));
    }
    json_object_set(part, "database_bytes_before",
                    json_object_get(earlier, "database_bytes_before"));
}

/* After a failure *total is what was done until then, or NULL. */
static int prune_all(const char *socket, const char *route, const char *before, json_t **total,
                     struct error *error)
{
    do {
        AUTO_BUF struct buf path = {0};
        buf_puts(&path, route);
        /* An age is turned into a time once. */
        query_add_time(&path, "before", *total ? json_get_text(*total, "before") : before);
        url_add_parameter(&path, "after", json_get_text(*total, "next"));
        json_t *part = NULL;
        int result = client_send(socket, "POST", path.data, NULL, &part, error);
        if (result < 0)
            return result;
        if (*total)
            add_earlier(part, *total);
        json_decref(*total);
        *total = part;
    } while (json_get_text(*total, "next"));
    return 0;
}

static void show_summary(const json_t *total, bool whole_runs, bool dry_run)
{
    double runs = json_get_figure(total, "runs"), running = json_get_figure(total, "running");
    printf("%s %s%.0f run%s that ended before %s (%s%s).\n", dry_run ? "Would drop" : "Dropped",
           whole_runs ? "" : "the detail of ", runs, plural(runs),
           show_time(json_get_text(total, "before")).text,
           show_bytes(json_get_figure(total, "detail_bytes")).text, whole_runs ? " of detail" : "");
    if (running > 0)
        printf("%.0f run%s from before then had not ended, and %s left alone.\n", running,
               plural(running), running == 1 ? "is" : "are");
    if (dry_run)
        puts("Nothing was changed.");
    else
        printf("The database took %s, and now takes %s.\n",
               show_bytes(json_get_figure(total, "database_bytes_before")).text,
               show_bytes(json_get_figure(total, "database_bytes")).text);
}

int cmd_prune(int argc, char **argv)
{
    const char *before = NULL;
    bool whole_runs = false, dry_run = false;
    const struct flag flags[] = {
        {"before", "TIME", "ended before then: a date such as 2027-01-02, or an age such as 90d",
         .text = &before},
        {"runs", NULL, "drop the runs themselves, and not only their detail", .set = &whole_runs},
        {"dry-run", NULL, "only say what would be dropped", .set = &dry_run, .letter = 'n'},
        {0},
    };
    const struct usage usage = {
        "prune --before TIME [--runs] [--dry-run]",
        "Drops the threads, per-CPU totals, steps, profiles and time lines of old runs, which\n"
        "keep their totals; or with --runs the whole runs. Gives the space back to the disk. Jobs\n"
        "that are running are never touched. It cannot be undone. For admins.",
        flags};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    if (!before || !*before)
        return usage_error("say how old the runs are, as in --before 90d or --before 2027-01-02");

    AUTO_BUF struct buf route = {0};
    buf_printf(&route, "/v1/prune?drop=%s&dry_run=%d", whole_runs ? "runs" : "detail", dry_run);
    struct error error;
    AUTO_JSON json_t *total = NULL;
    int result = prune_all(args.socket, route.data, before, &total, &error);
    if (total && args.json)
        print_json(stdout, total);
    else if (total)
        show_summary(total, whole_runs, dry_run);
    return result < 0 ? complain("%s", error.text) : 0;
}
