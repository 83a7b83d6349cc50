#include <locale.h>

#include "cli/commands/args.h"
#include "cli/commands/commands.h"
#include "cli/output/print.h"
#include "lib/util/buf.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
    const char *section; /* a heading that the help shows before it */
} commands[] = {
    {"run", cmd_run, "Run a command as a job and report on it", "Jobs"},
    {"tag", cmd_tag, "Tag the job that this command runs in"},
    {"jobs", cmd_jobs, "List runs, newest first"},
    {"job", cmd_job, "Show a job's findings and figures, on one node or many"},
    {"threads", cmd_threads, "Show where a job's threads ran"},
    {"profile", cmd_profile, "Show which functions and libraries the CPU time went to"},
    {"compare", cmd_compare, "Show what changed between two jobs, tags or periods"},
    {"apps", cmd_apps, "List applications with their totals", "Applications"},
    {"app", cmd_app, "Show an application's totals and their spread"},
    {"scaling", cmd_scaling, "Show speed-up and efficiency by size"},
    {"waste", cmd_waste, "Rank applications and users by unused core-hours"},
    {"model", cmd_model, "Fit and use models of runtime and power"},
    {"report", cmd_report, "Sum core-hours, GPU-hours, energy and CO2 for a period", "The site"},
    {"slow-nodes", cmd_slow_nodes, "List the nodes that are slower than their peers"},
    {"top", cmd_top, "Watch the CPUs and the running jobs", "This node"},
    {"status", cmd_status, "Show what the daemon measures, and its cost"},
    {"doctor", cmd_doctor, "Say what cannot be measured here, why, and the remedy"},
    {"events", cmd_events, "List, explain and evaluate events"},
    {"bandwidth", cmd_bandwidth, "Measure or show bandwidth between memory nodes"},
    {"pause", cmd_pause, "Give the hardware counters back for a while"},
    {"resume", cmd_resume, "Take them again"},
    {"export", cmd_export, "Write runs as JSON Lines or CSV", "Data"},
    {"import", cmd_import, "Add other nodes' runs to this database"},
    {"send", cmd_send, "Send this node's runs to the site"},
    {"sql", cmd_sql, "Query the database, read-only"},
    {"backup", cmd_backup, "Copy the database while the daemon runs"},
    {"prune", cmd_prune, "Drop old runs or their detail, and free the space"},
};

static char *describe_commands(void)
{
    struct buf about = {0};
    buf_puts(
        &about,
        "Shows what jobs and applications did on this node or at its site, from coretallyd.\n");
    for (const struct command *each = commands; each < commands + ARRAY_LEN(commands); each++) {
        if (each->section)
            buf_printf(&about, "\n%s:\n", each->section);
        buf_printf(&about, "  %-10s %s\n", each->name, each->summary);
    }
    buf_puts(&about, "\n'coretally COMMAND --help' says more about each.");
    return buf_take(&about);
}

static int dispatch(int argc, char **argv)
{
    bool version = false;
    const struct flag flags[] = {{"version", NULL, "show the version", .set = &version}, {0}};
    AUTO_FREE char *about = describe_commands();
    const struct usage usage = {"COMMAND [FLAG...]", about, flags, .most = ANY_NUMBER,
                                .takes_command = true};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    if (version) {
        puts("coretally " CORETALLY_VERSION);
        return 0;
    }
    if (!args.n_operands)
        return usage_error("name a command, such as status, jobs or run");
    if (streq(args.operands[0], "help")) {
        args.operands[0] = "--help";
        return dispatch(args.n_operands + 1, args.operands - 1);
    }
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        if (streq(commands[i].name, args.operands[0])) {
            args_set_command(commands[i].name);
            return commands[i].run(args.n_operands, args.operands);
        }
    }
    return usage_error("unknown command \"%s\"", args.operands[0]);
}

int main(int argc, char **argv)
{
    /* Names are UTF-8 whatever the user's locale, and their widths align the tables. */
    setlocale(LC_CTYPE, "C.UTF-8");
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0)
        return complain("cannot write standard output: %s", strerror(errno));
    return ferror(stdout) ? complain("cannot write all of standard output") : status;
}
