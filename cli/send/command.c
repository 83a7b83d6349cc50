#include <poll.h>
#include <sys/inotify.h>
#include <sys/random.h>

#include "cli/commands/args.h"
#include "cli/commands/commands.h"
#include "cli/output/print.h"
#include "cli/send/sender.h"
#include "collectors/file.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* Runs that end within this time of a round go together in the next. */
#define GAP_NS NS_PER_S
#define USUAL_INTERVAL_NS (60 * NS_PER_S)
/* After so many intervals an idle node asks whether the site still has its runs. */
#define CHECK_IN_INTERVALS 10

struct service {
    struct sender sender;
    char *wakeup, *report; /* paths */
    int watch;
    int failures; /* in a row */
    struct error said;
    int64_t sent_us;
};

static int64_t interval_ns(const struct sender *sender)
{
    double seconds = json_get_figure(sender->settings, "send_interval_s");
    return seconds > 0 ? llround(fmin(seconds, 86400) * NS_PER_S) : USUAL_INTERVAL_NS;
}

/* From half of it to all of it, so that nodes which failed together do not come back together. */
static int64_t scatter(int64_t span_ns)
{
    uint64_t bits = 0;
    return getrandom(&bits, sizeof(bits), GRND_NONBLOCK) < 0
               ? span_ns
               : span_ns - (int64_t)(bits % (uint64_t)(span_ns / 2));
}

static void sleep_ns(int64_t span_ns)
{
    nanosleep(&(struct timespec){span_ns / NS_PER_S, span_ns % NS_PER_S}, NULL);
}

static void await_wakeup(const struct service *service, int64_t until_ns)
{
    char events[4096];
    for (;;) {
        while (read(service->watch, events, sizeof(events)) > 0)
            continue;
        int64_t left_ns = until_ns - clock_ns(CLOCK_MONOTONIC);
        if (left_ns <= 0 || access(service->wakeup, F_OK) == 0)
            return;
        poll(&(struct pollfd){service->watch, POLLIN}, 1, (int)(left_ns / NS_PER_MS + 1));
    }
}

/* Logs a fault when it begins and ends, and leaves the state for `coretally doctor`. */
static void note_outcome(struct service *service, int result, const struct error *error)
{
    const struct sender *sender = &service->sender;
    /* libcurl's messages differ in their milliseconds. */
    size_t alike = strcspn(error->text, "0123456789");
    if (result < 0 && (!service->failures || strncmp(service->said.text, error->text, alike) != 0))
        complain("cannot send, and will keep trying: %s", error->text);
    else if (result == 0 && (service->failures || !service->sent_us))
        complain("sending this node's runs to %s", sender->site.url);
    service->said = *error;
    service->failures = result < 0 ? MIN(service->failures + 1, 16) : 0;
    if (result == 0)
        service->sent_us = clock_ns(CLOCK_REALTIME) / NS_PER_US;

    AUTO_JSON json_t *report =
        json_pack("{so so so sI}", "site", json_text(sender->site.url), "sent",
                  json_time(service->sent_us), "error", json_text(result < 0 ? error->text : NULL),
                  "refused", (json_int_t)sender->refused);
    AUTO_FREE char *fresh = xasprintf("%s.new", service->report);
    unlink(fresh);
    AUTO_CLOSE int fd = open(fresh, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd >= 0 && json_dumpfd(report, fd, JSON_COMPACT) == 0)
        rename(fresh, service->report);
}

static int serve(struct service *service, struct error *error)
{
    struct sender *sender = &service->sender;
    for (int64_t running_ns = 0, check_in_ns = 0;;) {
        /* Before the round, so that whatever the round misses makes the file again. */
        if (unlink(service->wakeup) < 0 && errno != ENOENT)
            return FAIL(error, errno, "cannot remove %s: %s", service->wakeup, strerror(errno));
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        enum round_kind kind = check_in_ns && now_ns >= check_in_ns           ? ROUND_CHECK_IN
                               : now_ns >= running_ns || !sender->any_running ? ROUND_RUNNING
                                                                              : ROUND_NEWS;
        int result = sender_round(sender, kind, error);
        if (result == -ENOTCONN)
            unlink(service->report);
        if (result == -ENOTCONN || result == -ECHILD)
            return result;
        note_outcome(service, result, error);
        int64_t every_ns = interval_ns(sender);
        if (result < 0) {
            sleep_ns(scatter(MIN(GAP_NS << (service->failures - 1), every_ns / 2)));
            continue;
        }
        if (kind != ROUND_NEWS) {
            running_ns = now_ns + every_ns;
            check_in_ns = now_ns + CHECK_IN_INTERVALS * every_ns;
        }
        sleep_ns(MIN(GAP_NS, every_ns / 4));
        await_wakeup(service, sender->any_running ? running_ns : check_in_ns);
    }
}

static int run_service(struct service *service, struct error *error)
{
    const char *socket = service->sender.socket, *slash = strrchr(socket, '/');
    AUTO_FREE char *folder = slash ? xstrndup(socket, (size_t)(slash + 1 - socket)) : xstrdup(".");
    AUTO_FREE char *wakeup = xasprintf("%s" SITE_WAKEUP_SUFFIX, socket);
    AUTO_FREE char *report = xasprintf("%s" SITE_REPORT_SUFFIX, socket);
    AUTO_CLOSE int watch = service->watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch < 0 || inotify_add_watch(watch, folder, IN_CREATE) < 0)
        return FAIL(error, errno, "cannot watch %s: %s", folder, strerror(errno));
    service->wakeup = wakeup;
    service->report = report;
    return serve(service, error);
}

static int run_once(struct sender *sender, bool json, struct error *error)
{
    int result = sender_round(sender, ROUND_RUNNING, error);
    AUTO_JSON json_t *counts = json_pack("{sI sI}", "sent", (json_int_t)sender->sent, "refused",
                                         (json_int_t)sender->refused);
    if (result == 0 && json)
        print_json(stdout, counts);
    else if (result == 0)
        printf("%zu sent to %s, %zu refused\n", sender->sent, sender->site.url, sender->refused);
    return result;
}

int cmd_send(int argc, char **argv)
{
    bool once = false, again = false;
    const char *user = NULL;
    const struct flag flags[] = {
        {"once", NULL, "send what there is, and exit", .set = &once},
        {"again", NULL, "likewise, with the runs that the site has or has refused", .set = &again},
        {"user", "NAME", "whom to become; only MUNGE credentials are then made as root",
         .text = &user},
        {0},
    };
    const struct usage usage = {
        "send [FLAG...]",
        "Sends this node's runs to the site in coretallyd's configuration: ended ones at once,\n"
        "and running ones every minute. coretally-send.service runs it. For root.",
        flags};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    struct error error = {""};
    struct service service = {{args.socket, again}};
    int result = user ? signer_drop_privilege(user, &error) : 0;
    once |= again;
    if (result == 0)
        result =
            once ? run_once(&service.sender, args.json, &error) : run_service(&service, &error);
    sender_release(&service.sender);
    if (result < 0)
        complain("%s", error.text);
    /* systemd must not start it again for want of a site. */
    return once ? result < 0 || service.sender.refused : result != -ENOTCONN;
}
