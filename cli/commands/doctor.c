#include <sys/stat.h>
#include <time.h>

#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "cli/selftest/self_test.h"
#include "collectors/file.h"
#include "lib/text/answer.h"
#include "lib/text/health.h"
#include "lib/util/alloc.h"
#include "lib/util/site_protocol.h"
#include "lib/util/text.h"

#define SENDER_SILENCE_S 120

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

/* By the two files through which the daemon and its sender speak. */
static void check_sender(json_t *checks, const char *socket)
{
    AUTO_FREE char *wakeup = xasprintf("%s" SITE_WAKEUP_SUFFIX, socket);
    AUTO_FREE char *path = xasprintf("%s" SITE_REPORT_SUFFIX, socket);
    AUTO_JSON json_t *report = json_load_file(path, 0, NULL);
    struct stat waiting, reported;
    time_t long_ago = time(NULL) - SENDER_SILENCE_S;
    if (stat(wakeup, &waiting) == 0 && waiting.st_mtime < long_ago &&
        (stat(path, &reported) < 0 || reported.st_mtime < long_ago)) {
        add_check(checks, "site", PROBLEM, "runs wait for the site, and nothing is sending them",
                  "See 'systemctl status coretally-send'. Without systemd, run 'coretally send'.");
    } else if (json_get_text(report, "error")) {
        add_check(checks, "site", PROBLEM, json_get_text(report, "error"),
                  "The runs are kept, and go once that is mended.");
    } else if (report) {
        double refused = json_get_figure(report, "refused");
        AUTO_FREE char *detail =
            xasprintf("runs go to %s; up to date at %s%s", text_or(report, "site", "-"),
                      show_time(json_get_text(report, "sent")).text,
                      refused > 0 ? ", but it has refused some" : "");
        add_check(checks, "site", refused > 0 ? MISSING : OK, detail,
                  refused > 0 ? "'journalctl -u coretally-send' says why; 'coretally send --again' "
                                "offers them again."
                              : NULL);
    }
}

/* On a login node, which has no daemon. False if it has no site either. */
static bool check_site(json_t *checks, const char *socket)
{
    struct error error;
    const char *target = socket;
    int result = client_choose_site(&target, false, &error);
    if (result == 0 && target == socket)
        return false;
    if (result == 0)
        result = client_get(target, "/v1/status", NULL, &error);
    AUTO_FREE char *detail = xasprintf("this host has no daemon, and asks %s", target);
    add_check(checks, "site", result < 0 ? PROBLEM : OK, result < 0 ? error.text : detail, NULL);
    return true;
}

static void check_all(json_t *checks, const char *socket)
{
    struct error error;
    AUTO_JSON json_t *health = NULL;
    if (client_get(socket, "/v1/health", &health, &error) < 0) {
        char *remedy = error.text;
        const char *detail = strsep(&remedy, "\n");
        AUTO_FREE char *more = xasprintf("%s%sIf it does not stay up, try 'coretallyd --check'.",
                                         remedy ? remedy : "", remedy ? " " : "");
        add_check(checks, "daemon", PROBLEM, detail, more);
        check_spool(checks, socket);
        check_machine(checks);
        return;
    }
    json_array_extend(checks, json_object_get(health, "checks"));
    check_sender(checks, socket);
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
    if (args.socket_named || !check_site(checks, args.socket))
        check_all(checks, args.socket);
    AUTO_JSON json_t *result = health_to_json(checks);
    bool healthy = json_is_true(json_object_get(result, "healthy"));
    if (args.json) {
        print_json(stdout, result);
    } else {
        size_t printed = print_checks(checks, PROBLEM, "Needs attention", 0);
        printed = print_checks(checks, OK, "Working", printed);
        print_checks(checks, MISSING, "Not measured", printed);
    }
    return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
