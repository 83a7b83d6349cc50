#include "cli/commands/commands.h"
#include "cli/commands/job_nodes.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "lib/profile/profile_json.h"
#include "lib/text/report_profile.h"
#include "lib/util/alloc.h"

#define USUAL_ROWS 15

static int show_profile(const struct args *args, const char *path, size_t limit)
{
    struct error error;
    AUTO_JSON json_t *profile = NULL;
    if (client_get(args->socket, path, &profile, &error) < 0)
        return complain("%s", error.text);
    report_profile(stdout, profile, limit);
    return query_judge(profile);
}

static int show_across_nodes(const struct args *args, const struct nodes_flags *nodes,
                             const char *uid, const char *path, size_t limit, bool speedscope)
{
    AUTO_BUF struct buf job_path = {0};
    url_add_path(&job_path, "/v1/jobs/", args->operands[0], "");
    url_add_parameter(&job_path, "uid", uid);
    AUTO_JSON json_t *profile = NULL;
    int status = job_profile_from_nodes(job_path.data, path, nodes, &profile);
    if (!profile)
        return status;
    AUTO_JSON json_t *flame =
        speedscope ? profile_speedscope_json(profile, args->operands[0]) : NULL;
    if (args->json) {
        print_json(stdout, flame ? flame : profile);
    } else {
        report_profile(stdout, profile, limit);
        job_print_left_out(stdout, profile);
    }
    return status;
}

int cmd_profile(int argc, char **argv)
{
    const char *run = NULL, *host = NULL, *uid = NULL, *since = NULL, *until = NULL;
    const char *app = NULL, *cluster = NULL, *limit_text = NULL;
    struct nodes_flags nodes = {0};
    bool all = false, csv = false, speedscope = false;
    enum { PARAMETERS = 6 };
    const struct flag flags[] = {
        RUN_FLAG(run),
        HOST_FLAG(host),
        CLUSTER_FLAG(cluster),
        UID_FLAG(uid),
        SINCE_FLAG(since),
        UNTIL_FLAG(until),
        {"app", "NAME", "the sum of an application's runs", .text = &app},
        {"all", NULL, "the sum of all the runs that you may see", .set = &all},
        {"limit", "N", "the rows in each table (default: 15)", .text = &limit_text},
        {"speedscope", NULL, "print a file for the speedscope viewer", .set = &speedscope},
        CSV_FLAG(csv),
        NODES_FLAGS(nodes),
        {0},
    };
    const struct usage usage = {
        "profile ID [FLAG...]\nprofile --app NAME [FLAG...]\nprofile --all [FLAG...]",
        "Shows where CPU time went: by category, function and library, and for a job also by\n"
        "rank and over time.",
        flags, .most = 1};
    struct args args;
    int64_t limit = USUAL_ROWS;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    if (!args_integer("limit", limit_text, 1, INT32_MAX, &limit))
        return EXIT_USAGE;
    if (args.n_operands + !!app + all != 1)
        return usage_error("give one of a job's id, --app NAME and --all");
    if (args.n_operands && (since || until))
        return usage_error("--since and --until need --app or --all");
    if (!args.n_operands && (run || host || cluster || nodes.nodes))
        return usage_error("--run, --host, --cluster and --nodes need a job's id");
    if (!nodes.nodes && (nodes.token_file || nodes.cacert || nodes.timeout))
        return usage_error("--token-file, --cacert and --timeout need --nodes");
    if (nodes.nodes && (run || host || cluster || csv))
        return usage_error("--nodes goes with none of --run, --host, --cluster and --csv");
    if (speedscope && csv)
        return usage_error("choose one of --csv and --speedscope");

    AUTO_BUF struct buf path = {0};
    if (all)
        buf_puts(&path, "/v1/profile");
    else
        url_add_path(&path, app ? "/v1/apps/" : "/v1/jobs/", app ? app : args.operands[0],
                     "/profile");
    query_add_flags(&path, flags, PARAMETERS);
    args.json |= speedscope;
    if (nodes.nodes)
        return show_across_nodes(&args, &nodes, uid, path.data, (size_t)limit, speedscope);
    url_add_parameter(&path, "export", speedscope ? "speedscope" : NULL);
    if (args.json || csv)
        return query_run(&args, &(struct query){path.data, .csv = csv});
    return show_profile(&args, path.data, (size_t)limit);
}

static void show_comparison(json_t *comparison)
{
    report_comparison(stdout, comparison);
}

/* The ends of a period are local times, like those of --since. */
static void add_side(struct buf *path, const char *name, const char *text, bool of_app)
{
    const char *dots = strstr(text, "..");
    if (!of_app || !dots || strchr(text, '=')) {
        url_add_parameter(path, name, text);
        return;
    }
    AUTO_FREE char *first = xstrndup(text, (size_t)(dots - text));
    AUTO_FREE char *since = query_local_time(first), *until = query_local_time(dots + 2);
    AUTO_FREE char *period = xasprintf("%s..%s", since, until);
    url_add_parameter(path, name, period);
}

int cmd_compare(int argc, char **argv)
{
    const char *app = NULL, *uid = NULL, *a_run = NULL, *b_run = NULL;
    bool csv = false;
    const struct flag flags[] = {
        {"app", "NAME", "compare two tags or two periods of this application", .text = &app},
        UID_FLAG(uid),
        {"a-run", "N", "an earlier run of the job A; 1 is the first", .text = &a_run},
        {"b-run", "N", "the same for B", .text = &b_run},
        CSV_FLAG(csv),
        {0},
    };
    const struct usage usage = {
        "compare ID ID [FLAG...]\ncompare --app NAME KEY=VALUE KEY=VALUE\n"
        "compare --app NAME SINCE..UNTIL SINCE..UNTIL",
        "Shows what changed from A to B: runtime, energy, counters and functions, and whether\n"
        "each difference exceeds the spread between runs. A period may leave out an end, as in\n"
        "14d..7d and 7d.. for last week and this.",
        flags, .least = 2, .most = 2};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_BUF struct buf path = {0};
    buf_puts(&path, "/v1/compare");
    add_side(&path, "a", args.operands[0], app);
    add_side(&path, "b", args.operands[1], app);
    query_add_flags(&path, flags, 2);
    url_add_parameter(&path, "a_run", a_run);
    url_add_parameter(&path, "b_run", b_run);
    return query_run(&args, &(struct query){path.data, show_comparison, csv});
}
