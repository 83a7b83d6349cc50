#include "lib/text/health.h"

#include "lib/text/answer.h"
#include "lib/util/alloc.h"

void add_check(json_t *checks, const char *name, const char *state, const char *detail,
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

static void check_daemon(json_t *checks, json_t *status)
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

json_t *health_checks(json_t *status, json_t *events, const char *unreadable)
{
    json_t *checks = json_array();
    AUTO_FREE char *detail = xasprintf("coretallyd %s on %s", text_or(status, "version", "-"),
                                       text_or(status, "host", "-"));
    add_check(checks, "daemon", OK, detail, NULL);
    /* A site measures nothing, so it lacks nothing. */
    if (!streq(json_get_text(status, "role"), "site")) {
        check_sources(checks, status);
        check_events(checks, events);
    }
    check_daemon(checks, status);
    if (unreadable) {
        AUTO_FREE char *why = xasprintf("stored runs cannot be read now: %s", unreadable);
        add_check(checks, "database", PROBLEM, why,
                  "Check the file's owner, its mode and its disk. Until then only the latest runs "
                  "are shown.");
    }
    return checks;
}

json_t *health_to_json(json_t *checks)
{
    bool healthy = true;
    for (size_t i = 0; i < json_array_size(checks); i++)
        healthy &= !streq(json_get_text(json_array_get(checks, i), "state"), PROBLEM);
    return json_pack("{sb sO}", "healthy", healthy, "checks", checks);
}
