/* coretally-hook: tells the daemon that a job starts or ends. A hook that fails or lingers makes
 * the scheduler drain the node, so every wait is bounded and failure is only reported. */
#include <getopt.h>
#include <signal.h>
#include <sys/time.h>

#include "cli/client/url.h"
#include "cli/commands/fields.h"
#include "cli/hook/deposit.h"
#include "cli/hook/environment.h"
#include "cli/hook/event.h"
#include "cli/output/print.h"
#include "lib/text/report.h"
#include "lib/util/alloc.h"

#define ANSWER_TIMEOUT_MS 600
#define LAST_RESORT_MS 800
#define GRACE_MS 150
#define EXIT_USAGE 2

static const char help[] =
    "Usage: coretally-hook start|end [FLAG...]\n"
    "\n"
    "Tells coretallyd that a job starts or ends. What the flags leave out comes from the\n"
    "environment of Slurm, OpenPBS, LSF, Flux or Grid Engine. It exits 0 within a second\n"
    "whatever happens; an event that the daemon does not take now waits in a spool.\n"
    "\n"
    "Flags:\n"
    "  --id ID           the job's id\n"
    "  --uid N           its owner's uid\n"
    "  --user NAME       its owner's name\n"
    "  --name TEXT       its name\n"
    "  --account NAME, --partition NAME, --qos NAME, --cluster NAME\n"
    "                    as the scheduler knows it\n"
    "  --memory-limit SIZE, --time-limit TIME\n"
    "                    what it was given, such as 4G on this node, and 90m or 1:30:00\n"
    "  --app NAME        its application (default: the executable with most CPU time)\n"
    "  --ranks N         its ranks, on all nodes\n"
    "  --threads N       its threads for each rank\n"
    "  --nodes N         its nodes\n"
    "  --tag KEY=VALUE   a tag; may be repeated\n"
    "  --cpus LIST       start: its CPUs, such as 0-3,8\n"
    "  --cpu-count N     start: how many CPUs it was given here, where the list is not known\n"
    "  --cgroup DIR      start: its cgroup\n"
    "  --pid N           start: the job is this process and its descendants\n"
    "  --alias NAME      start: another name of its cgroup\n"
    "  --pause           start: the job wants the PMU for itself\n"
    "  --exit-code N     end: how it exited\n"
    "  --outcome NAME    end: timeout, cancelled, requeued, out_of_memory or killed\n"
    "  --report-dir DIR  end: leave a report there that only the owner can read\n"
    "  --socket PATH     the daemon's socket (default: $CORETALLY_SOCKET, or the usual one)\n"
    "  --strict          exit 1 unless the daemon took the event, and 2 on wrong usage\n"
    "  --help, --version\n";

/* FIELD is a member of the body with the flag's name. */
enum { FIELD = 256, CPU_COUNT, EXIT_CODE, PAUSE, ID, REPORT_DIR, SOCKET, STRICT, VERSION };

static const struct option flags[] = {
    {"id", 1, NULL, ID},
    {"uid", 1, NULL, FIELD},
    {"user", 1, NULL, FIELD},
    {"name", 1, NULL, FIELD},
    {"account", 1, NULL, FIELD},
    {"partition", 1, NULL, FIELD},
    {"qos", 1, NULL, FIELD},
    {"cluster", 1, NULL, FIELD},
    {"memory-limit", 1, NULL, FIELD},
    {"time-limit", 1, NULL, FIELD},
    {"outcome", 1, NULL, FIELD},
    {"app", 1, NULL, FIELD},
    {"ranks", 1, NULL, FIELD},
    {"threads", 1, NULL, FIELD},
    {"nodes", 1, NULL, FIELD},
    {"tag", 1, NULL, FIELD},
    {"cpus", 1, NULL, FIELD},
    {"cpu-count", 1, NULL, CPU_COUNT},
    {"cgroup", 1, NULL, FIELD},
    {"pid", 1, NULL, FIELD},
    {"alias", 1, NULL, FIELD},
    {"pause", 0, NULL, PAUSE},
    {"exit-code", 1, NULL, EXIT_CODE},
    {"report-dir", 1, NULL, REPORT_DIR},
    {"socket", 1, NULL, SOCKET},
    {"strict", 0, NULL, STRICT},
    {"help", 0, NULL, 'h'},
    {"version", 0, NULL, VERSION},
    {0},
};

struct options {
    const char *kind, *id, *socket, *report_dir;
    const char *notice; /* to print instead of doing anything */
    json_t *fields;
};

static volatile sig_atomic_t strict;

static void set_alarm(int ms)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler): on Linux it is a bare system call */
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = ms * 1000}, NULL);
}

static void give_up(UNUSED int number)
{
    _exit(strict ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* On a busy node the hook may have spent its time waiting for a CPU. It is running now, so it gets
 * a moment more to spool the event. */
static void grant_grace(UNUSED int number)
{
    signal(SIGALRM, give_up);
    set_alarm(GRACE_MS);
}

/* For what no time-out covers: a stalled file system, or a standard error that nobody reads. */
static void arm_last_resort(void)
{
    sigset_t alarm_alone;
    sigemptyset(&alarm_alone);
    sigaddset(&alarm_alone, SIGALRM);
    signal(SIGALRM, grant_grace);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_UNBLOCK, &alarm_alone, NULL);
    set_alarm(LAST_RESORT_MS);
}

static int set_field(struct options *options, const char *flag, const char *key,
                     struct error *error)
{
    if (fields_set(options->fields, key, optarg, error) < 0)
        return FAIL(error, EINVAL, "--%s %s", flag, error->text);
    return 0;
}

static int take_flag(int code, const char *name, const char *word, struct options *options,
                     struct error *error)
{
    switch (code) {
    case FIELD:
        return set_field(options, name, name, error);
    case CPU_COUNT:
        return set_field(options, name, "cpu_count", error);
    case EXIT_CODE:
        return set_field(options, name, "exit_code", error);
    case PAUSE:
        return json_object_set_new(options->fields, name, json_true());
    case ID:
        options->id = optarg;
        return 0;
    case REPORT_DIR:
        options->report_dir = optarg;
        return 0;
    case SOCKET:
        options->socket = optarg;
        return 0;
    case STRICT:
        strict = true;
        return 0;
    case 'h':
    case VERSION:
        options->notice = code == 'h' ? help : "coretally-hook " CORETALLY_VERSION "\n";
        return 0;
    case ':':
        return FAIL(error, EINVAL, "%s needs a value", word);
    default:
        if (optopt > 0 && optopt < FIELD)
            return FAIL(error, EINVAL, "unknown flag -%c", optopt);
        return FAIL(error, EINVAL, "unknown flag %s", word);
    }
}

static int read_options(int argc, char **argv, struct options *options, struct error *error)
{
    int result = 0;
    /* Goes on after an error, since --strict may follow it. */
    for (int code, index = 0; (code = getopt_long(argc, argv, ":h", flags, &index)) != -1;) {
        struct error problem;
        if (take_flag(code, flags[index].name, argv[optind - 1], options, &problem) < 0 && !result)
            result = FAIL(error, EINVAL, "%s", problem.text);
    }
    if (result < 0 || options->notice)
        return result;
    options->kind = argv[optind];
    if (!options->kind)
        return FAIL(error, EINVAL, "say start or end");
    if (!streq(options->kind, "start") && !streq(options->kind, "end"))
        return FAIL(error, EINVAL, "unknown command \"%s\"", options->kind);
    if (argv[optind + 1])
        return FAIL(error, EINVAL, "unexpected argument \"%s\"", argv[optind + 1]);
    if (!options->socket || !*options->socket)
        options->socket = DEFAULT_SOCKET;
    return 0;
}

static int leave_report(const char *path, const char *answer, struct error *error)
{
    AUTO_JSON json_t *run = json_loads(answer, 0, NULL);
    const char *id = json_get_text(run, "id"), *host = json_get_text(run, "host");
    if (!id || !host)
        return FAIL(error, EPROTO, "the daemon's answer is not a run");
    AUTO_CLOSE int folder = deposit_open_trusted(path, error);
    if (folder < 0)
        return folder;

    AUTO_FREE char *text = report_to_text(report_run, run);

    AUTO_BUF struct buf name = {0};
    url_add_path(&name, "job-", id, ".");
    url_add_path(&name, "", host, ".txt");
    const json_t *uid = json_object_get(run, "uid");
    uid_t owner = json_is_integer(uid) && geteuid() == 0 ? (uid_t)json_integer_value(uid) : -1U;
    int result = deposit_file(folder, name.data, text, 0400, owner);
    return result < 0 ? FAIL(error, -result, "cannot write in %s: %s", path, strerror(-result)) : 0;
}

static int deliver(const struct job_event *event, const struct options *options,
                   struct error *error)
{
    AUTO_BUF struct buf answer = {0};
    int status = event_send(event, options->socket, ANSWER_TIMEOUT_MS, &answer, error);
    /* When the job's user runs the hook, the daemon refuses the fields that only admins may set. */
    if (status == 403 && !json_equal(event->body, options->fields)) {
        struct job_event plain = {event->kind, event->id, event->time_us, options->fields};
        buf_clear(&answer);
        status = event_send(&plain, options->socket, ANSWER_TIMEOUT_MS, &answer, error);
    }
    if (status >= 300) {
        AUTO_JSON json_t *refusal = json_loads(buf_text(&answer), 0, NULL);
        const char *reason = json_get_text(refusal, "error");
        error_format(error, "%s (HTTP %d)", reason ? reason : "refused", status);
    }
    /* A 202 is spooled too: the daemon has the event, but not yet on disk. */
    struct error spooling = {"the event waits in the spool"};
    if (status != 200 && status / 100 != 4)
        event_spool(event, options->socket, &spooling);
    if (status / 100 == 4)
        return -EINVAL;
    if (status / 100 != 2)
        return FAIL(error, EIO, "%s; %s", error->text, spooling.text);
    if (options->report_dir && streq(event->kind, "end") &&
        leave_report(options->report_dir, buf_text(&answer), error) < 0)
        return FAIL(error, EIO, "no report: %s", error->text);
    return 0;
}

static int tell_daemon(int argc, char **argv)
{
    AUTO_JSON json_t *fields = json_object(), *body = json_object();
    struct options options = {.socket = getenv("CORETALLY_SOCKET"), .fields = fields};
    struct error error;
    if (read_options(argc, argv, &options, &error) < 0) {
        print_line(stderr, "coretally-hook: %s; see --help", error.text);
        return EXIT_USAGE;
    }
    if (options.notice)
        return fputs(options.notice, stdout) < 0 || fflush(stdout) != 0;

    const char *wanted = options.id && *options.id ? options.id : NULL;
    AUTO_FREE char *found = environment_read(wanted, streq(options.kind, "end"), body);
    json_object_update(body, fields);
    struct job_event event = {options.kind, found ? found : wanted, event_now_us(), body};
    if (!event.id) {
        fputs("coretally-hook: no job id in the environment; give --id\n", stderr);
        return EXIT_USAGE;
    }
    if (deliver(&event, &options, &error) == 0)
        return EXIT_SUCCESS;
    print_line(stderr, "coretally-hook: %s of job %s: %s", event.kind, event.id, error.text);
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    arm_last_resort();
    int status = tell_daemon(argc, argv);
    set_alarm(0);
    return strict ? status : EXIT_SUCCESS;
}
