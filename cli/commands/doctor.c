#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "cli/selftest/self_test.h"
#include "collectors/file.h"
#include "lib/text/answer.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

/* A source that the machine lacks is not a fault. PROBLEM is for what an admin must fix. */
static const char OK[] = "ok", MISSING[] = "missing", PROBLEM[] = "problem";

static void add_check(json_t *checks, const char *name, const char *state, const char *detail,
                      const char *remedy)
{
    json_array_append_new(checks,
                          json_pack("{so ss so so}", "name", json_text(name), "state", state,
                                    "detail", json_text(detail), "remedy", json_text(remedy)));
}

static void check_sources(json_t *checks, json_t *status)
{
    size_t i;
    json_t *source;
    json_array_foreach (json_object_get(status, "sources"), i, source) {
        bool available = json_is_true(json_object_get(source, "available"));
        add_check(checks, json_get_text(source, "name"), available ? OK : MISSING,
                  text_or(source, "reason", json_get_text(source, "detail")),
                  json_get_text(source, "remedy"));
    }
}

/* Events that are missing for the same reason share one check. */
static void check_events(json_t *checks, json_t *answer)
{
    AUTO_JSON json_t *by_reason = json_object();
    size_t i;
    json_t *event, *names;
    json_array_foreach (json_object_get(answer, "events"), i, event) {
        bool available = json_is_true(json_object_get(event, "available"));
        const char *reason = available ? "" : text_or(event, "reason", "no reason given");
        const char *earlier = json_get_text(by_reason, reason);
        json_object_set_new(by_reason, reason,
                            json_sprintf("%s%s%s", earlier ? earlier : "", earlier ? ", " : "",
                                         text_or(event, "name", "?")));
    }
    const char *reason;
    json_object_foreach (by_reason, reason, names) {
        AUTO_FREE char *detail =
            xasprintf("%s%s%s", json_string_value(names), *reason ? ": " : "", reason);
        add_check(checks, "events", *reason ? MISSING : OK, detail, NULL);
    }
    if (json_is_true(json_object_get(answer, "rotating")))
        add_check(checks, "multiplexing", OK,
                  "the events take turns on the PMU, so their counts are scaled estimates",
                  "For exact counts, name fewer events in `events`.");
}

static void explain_disagreements(json_t *checks, double count)
{
    AUTO_FREE char *detail =
        xasprintf("owner disagreements: %.0f. These are normal and need no action. Each is a task "
                  "that changed cgroup while it ran, or a switch that the kernel did not report, "
                  "and may misplace some milliseconds of counts.",
                  count);
    if (count > 0)
        add_check(checks, "attribution", OK, detail, NULL);
}

static void check_profilers(json_t *checks, const json_t *profilers)
{
    const char *freed = json_get_text(profilers, "freed_cpus");
    const char *shared = json_get_text(profilers, "shared_cpus");
    if (freed) {
        AUTO_FREE char *detail = xasprintf(
            "a profiler has the hardware counters of CPUs %s; they come back when it ends", freed);
        add_check(checks, "profilers", OK, detail, NULL);
    }
    if (shared) {
        AUTO_FREE char *detail = xasprintf(
            "a profiler may not get to count on CPUs %s, where another job needs the counters",
            shared);
        add_check(checks, "profilers", MISSING, detail,
                  "Profile on CPUs that no other job has, or set job-pause = always.");
    }
}

static void check_health(json_t *checks, json_t *status)
{
    static const char make_room[] = "Make room on the database's disk, lower `max-size`, or use "
                                    "'coretally prune'. The daemon resumes by itself.";
    const json_t *storage = json_object_get(status, "storage");
    if (json_is_true(json_object_get(storage, "failing")))
        add_check(checks, "storage", PROBLEM, json_get_text(storage, "reason"),
                  json_is_true(json_object_get(storage, "low_space"))
                      ? make_room
                      : "Remove that cause. The daemon keeps trying.");
    else if (json_is_true(json_object_get(storage, "low_space")))
        add_check(checks, "storage", PROBLEM, json_get_text(storage, "reason"), make_room);
    else
        add_check(checks, "storage", OK,
                  show_bytes(json_get_figure(storage, "database_bytes")).text, NULL);
    if (json_get_text(storage, "notice"))
        add_check(checks, "database", OK, json_get_text(storage, "notice"), NULL);
    const char *set_aside = json_get_text(storage, "set_aside");
    if (set_aside) {
        AUTO_FREE char *detail = xasprintf("a damaged database was moved to %s", set_aside);
        add_check(checks, "database", PROBLEM, detail,
                  "Restore a backup, or try sqlite3's .recover on that file.");
    }
    explain_disagreements(checks, nested_figure(status, "losses", "owner_disagreements"));
    AUTO_FREE char *losses = describe_losses(status);
    bool overloaded = strstr(losses, "missed") || strstr(losses, "dropped");
    if (*losses)
        add_check(checks, "losses", MISSING, losses,
                  overloaded ? "If these grow, look for a slow disk or a starved daemon, or "
                               "lengthen `interval`."
                             : NULL);
    check_profilers(checks, json_object_get(status, "profilers"));
    if (json_is_true(json_object_get(status, "paused")))
        add_check(checks, "pause", MISSING, "the hardware counters are given back for now",
                  "An admin ends a pause with 'coretally resume'.");
}

static bool has_entry(const char *folder, const char *const *prefixes)
{
    AUTO_LISTING struct listing listing = {0};
    file_list(AT_FDCWD, &listing, "%s", folder);
    for (; *prefixes; prefixes++)
        for (size_t i = 0; i < listing.count; i++)
            if (text_after(listing.names[i], *prefixes))
                return true;
    return false;
}

/* What sysfs suggests that a daemon would find; only opening the counters can tell for sure. */
static void check_machine(json_t *checks)
{
    static const char devices[] = "/sys/bus/event_source/devices";
    if (access(devices, F_OK) < 0)
        add_check(checks, "perf_event", MISSING, "the kernel lists no event sources in /sys",
                  "Use a kernel with CONFIG_PERF_EVENTS, and mount /sys.");
    if (has_entry(devices, (const char *const[]){"cpu", "armv", "apple_", NULL}))
        add_check(checks, "PMU", OK, "the kernel has a driver for the CPU's counters", NULL);
    else
        add_check(checks, "PMU", MISSING,
                  "the kernel lists no CPU PMU, so cycles, instructions and cache events cannot "
                  "be counted",
                  "In a virtual machine, have the host pass the PMU through.");
    if (has_entry(devices, (const char *const[]){"power", NULL}) ||
        has_entry("/sys/class/powercap", (const char *const[]){"intel-rapl:", NULL}))
        add_check(checks, "RAPL", OK, "the kernel has a driver for energy counters", NULL);
    else
        add_check(checks, "RAPL", MISSING, "there is no power PMU and no powercap zone",
                  "On Intel or AMD hardware, load the rapl or intel_rapl_msr module. Virtual "
                  "machines have none.");
}

static void check_spool(json_t *checks, const char *socket)
{
    AUTO_LISTING struct listing spool = {0};
    if (file_list(AT_FDCWD, &spool, "%s.spool", socket) < 0 || !spool.count)
        return;
    AUTO_FREE char *detail = xasprintf(
        "%zu starts and ends of jobs wait for the daemon in %s.spool", spool.count, socket);
    add_check(checks, "spool", OK, detail, NULL);
}

static void check_all(json_t *checks, const char *socket)
{
    struct error error;
    AUTO_JSON json_t *status = NULL, *events = NULL;
    if (client_get(socket, "/v1/status", &status, &error) < 0 ||
        client_get(socket, "/v1/events", &events, &error) < 0) {
        char *remedy = error.text;
        const char *detail = strsep(&remedy, "\n");
        AUTO_FREE char *more = xasprintf("%s%sIf it does not stay up, try 'coretallyd --check'.",
                                         remedy ? remedy : "", remedy ? " " : "");
        add_check(checks, "daemon", PROBLEM, detail, more);
        check_spool(checks, socket);
        check_machine(checks);
        return;
    }
    AUTO_FREE char *detail = xasprintf("coretallyd %s on %s", text_or(status, "version", "-"),
                                       text_or(status, "host", "-"));
    add_check(checks, "daemon", OK, detail, NULL);
    check_sources(checks, status);
    check_events(checks, events);
    check_health(checks, status);
}

static size_t print_checks(json_t *checks, const char *state, const char *heading, size_t earlier)
{
    size_t i, printed = 0;
    json_t *check;
    json_array_foreach (checks, i, check) {
        if (!streq(json_get_text(check, "state"), state))
            continue;
        if (!printed++)
            printf("%s%s\n", earlier ? "\n" : "", heading);
        AUTO_BUF struct buf lead = {0};
        buf_puts(&lead, "  ");
        text_add_printable(&lead, text_or(check, "name", "?"));
        buf_printf(&lead, "%*s", (int)MAX(1, 17 - (ssize_t)lead.length), "");
        print_wrapped(stdout, lead.data, text_or(check, "detail", state));
        if (json_get_text(check, "remedy"))
            print_wrapped(stdout, "        Remedy:  ", json_get_text(check, "remedy"));
    }
    return earlier + printed;
}

int cmd_doctor(int argc, char **argv)
{
    bool testing = false;
    const char *sysfs = NULL;
    const struct flag flags[] = {
        {"self-test", NULL, "check the daemon's figures against known loads", .set = &testing},
        {"sysfs", "DIR", "where the self-test finds the meters' files (default /sys)",
         .text = &sysfs},
        {0},
    };
    const struct usage usage = {
        "doctor [--self-test]",
        "Says what cannot be measured on this machine, why, and the remedy. The status is\n"
        "1 if the daemon does not answer or cannot store, but 0 for absent hardware.\n"
        "The self-test loads every CPU, so run it as root on an idle node. It takes about\n"
        "16 to 33 s, and its status is 1 if a check fails.",
        flags};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    if (testing)
        return self_test(args.socket, sysfs ? sysfs : "/sys", args.json);
    if (sysfs)
        return usage_error("--sysfs is only for --self-test");
    AUTO_JSON json_t *checks = json_array();
    check_all(checks, args.socket);
    bool healthy = true;
    for (size_t i = 0; i < json_array_size(checks); i++)
        healthy &= !streq(json_get_text(json_array_get(checks, i), "state"), PROBLEM);
    if (args.json) {
        AUTO_JSON json_t *result = json_pack("{sb sO}", "healthy", healthy, "checks", checks);
        print_json(stdout, result);
    } else {
        size_t printed = print_checks(checks, PROBLEM, "Needs attention", 0);
        printed = print_checks(checks, OK, "Working", printed);
        print_checks(checks, MISSING, "Not measured", printed);
    }
    return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
