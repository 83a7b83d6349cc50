#include "cli/selftest/result.h"

#include <sys/utsname.h>

#include "cli/output/print.h"
#include "cli/selftest/verdict.h"
#include "collectors/file.h"
#include "lib/text/answer.h"
#include "lib/util/alloc.h"

#define ROW "%-14s%-28s%-24s%s"
#define UNDER_THE_CHECK "                "

/* Moves the text into a member. */
static void put(json_t *machine, const char *key, struct buf *text)
{
    json_object_set_new(machine, key, json_text(buf_text(text)));
    buf_clear(text);
}

static void describe_cpu(struct buf *text, const struct tested_node *node)
{
    const struct topology *topology = node->topology;
    char midr[32];
    /* Arm CPUs have a number and no name. */
    if (*topology->model)
        buf_puts(text, topology->model);
    else if (file_read(node->host->sys_fd, midr, sizeof(midr),
                       "devices/system/cpu/cpu%d/regs/identification/midr_el1",
                       node->quietest_cpu) > 0)
        buf_printf(text, "MIDR %s", midr);
    else
        buf_puts(text, "unknown model");
    int cpus = cpus_count(&topology->online);
    buf_printf(text, "; %d package%s, %d core%s, %d CPU%s", topology->n_packages,
               plural(topology->n_packages), topology->n_cores, plural(topology->n_cores), cpus,
               plural(cpus));
    for (int i = 0; i < CACHE_LEVELS; i++)
        if (node->cache_bytes[i])
            buf_printf(text, "; L%d %s", i + 1, show_bytes((double)node->cache_bytes[i]).text);
}

static void list_names(struct buf *text, const json_t *items, bool available)
{
    size_t i;
    json_t *item;
    json_array_foreach (items, i, item) {
        if (json_is_true(json_object_get(item, "available")) != available)
            continue;
        buf_printf(text, "%s%s", text->length ? ", " : "", text_or(item, "name", "?"));
        if (available && json_get_text(item, "detail"))
            buf_printf(text, " (%s)", json_get_text(item, "detail"));
    }
    buf_puts(text, text->length ? "" : "none");
}

static void describe_node(struct buf *text, const struct tested_node *node)
{
    buf_printf(text, "%s: %s busy", node_is_idle(node) ? "idle" : "NOT IDLE",
               show_percent(node->busy_share).text);
    if (node->other_jobs)
        buf_printf(text, ", %d other job%s", node->other_jobs, plural(node->other_jobs));
    buf_printf(text, "; tested by %s, on %d CPU%s", node->admin ? "an admin" : "an ordinary user",
               cpus_count(&node->usable), plural(cpus_count(&node->usable)));
}

json_t *result_new(const struct tested_node *node, json_t *checks)
{
    json_t *machine = json_object();
    const json_t *status = node->status, *sources = json_object_get(status, "sources"),
                 *events = json_object_get(node->events, "events");
    AUTO_BUF struct buf text = {0};
    struct utsname kernel;
    uname(&kernel);
    buf_printf(&text, "coretally %s, coretallyd %s", CORETALLY_VERSION,
               text_or(status, "version", "-"));
    put(machine, "version", &text);
    buf_printf(&text, "%s %s %s", kernel.sysname, kernel.release, kernel.machine);
    put(machine, "kernel", &text);
    describe_cpu(&text, node);
    put(machine, "cpu", &text);
    buf_printf(&text, "interval %s, attribution %s%s%s",
               show_duration(json_get_figure(status, "interval_s")).text,
               text_or(status, "attribution", "-"),
               json_is_true(json_object_get(node->events, "rotating")) ? ", events take turns" : "",
               json_is_true(json_object_get(status, "paused")) ? ", paused" : "");
    put(machine, "daemon", &text);
    list_names(&text, sources, true);
    put(machine, "sources", &text);
    list_names(&text, sources, false);
    put(machine, "sources_off", &text);
    list_names(&text, events, true);
    if (json_get_text(node->events, "cache_misses_level"))
        buf_printf(&text, "; level of cache-misses: %s",
                   json_get_text(node->events, "cache_misses_level"));
    put(machine, "events", &text);
    list_names(&text, events, false);
    put(machine, "events_off", &text);
    describe_node(&text, node);
    put(machine, "node", &text);
    return json_pack("{sb so sO}", "passed", !checks_count(checks, VERDICT_FAIL), "machine",
                     machine, "checks", checks);
}

static struct shown show_figure(const json_t *check, const char *key)
{
    const char *unit = json_get_text(check, "unit");
    double value = json_get_figure(check, key);
    return !unit                  ? show_count(value)
           : streq(unit, "bytes") ? show_bytes(value)
                                  : show_unit(value, unit);
}

static void print_note(const json_t *check, const char *key, const char *label)
{
    AUTO_FREE char *lead = xasprintf(UNDER_THE_CHECK "%s", label);
    if (json_get_text(check, key))
        print_wrapped(stdout, lead, json_get_text(check, key));
}

/* The first check that says the same as this one. */
static const json_t *first_alike(const json_t *checks, const json_t *check)
{
    size_t i;
    json_t *other = NULL;
    json_array_foreach (checks, i, other)
        if (streq(json_get_text(other, "reason"), json_get_text(check, "reason")) &&
            streq(json_get_text(other, "remedy"), json_get_text(check, "remedy")))
            break;
    return other;
}

static void print_check(const json_t *checks, const json_t *check)
{
    const char *result = json_get_text(check, "result"), *name = json_get_text(check, "name");
    if (json_get_text(check, "truth")) {
        struct shown least = show_figure(check, "expected_least");
        AUTO_FREE char *expected =
            isnan(json_get_figure(check, "expected_most"))
                ? xasprintf("%s or more", least.text)
                : xasprintf("%s to %s", least.text, show_figure(check, "expected_most").text);
        print_line(stdout, ROW, result, name, expected, show_figure(check, "measured").text);
    } else {
        print_line(stdout, ROW, result, name, "-", "-");
    }
    print_note(check, "truth", "By:      ");
    const json_t *alike = first_alike(checks, check);
    if (json_get_text(check, "remedy") && alike != check) {
        print_line(stdout, UNDER_THE_CHECK "Reason:  as for %s", json_get_text(alike, "name"));
        return;
    }
    print_note(check, "reason", "Reason:  ");
    print_note(check, "remedy", "Remedy:  ");
}

void result_print(const json_t *result)
{
    const char *key;
    json_t *value, *checks = json_object_get(result, "checks");
    json_object_foreach (json_object_get(result, "machine"), key, value) {
        AUTO_BUF struct buf lead = {0};
        add_words(&lead, key);
        buf_printf(&lead, "%*s", 14 - (int)lead.length, "");
        print_wrapped(stdout, lead.data, json_string_value(value));
    }
    printf("\n" ROW "\n", "RESULT", "CHECK", "EXPECTED", "MEASURED");
    for (size_t i = 0; i < json_array_size(checks); i++)
        print_check(checks, json_array_get(checks, i));
    size_t failed = checks_count(checks, VERDICT_FAIL);
    printf("\n%zu passed, %zu failed, %zu could not be checked.\n",
           checks_count(checks, VERDICT_PASS), failed, checks_count(checks, VERDICT_CANNOT_CHECK));
    if (failed)
        puts("Do not rely on the figures that failed. Please put all of this in a bug report.");
}
