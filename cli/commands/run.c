#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "cli/client/client.h"
#include "cli/commands/args.h"
#include "cli/commands/child.h"
#include "cli/commands/commands.h"
#include "cli/commands/fields.h"
#include "cli/hook/event.h"
#include "cli/output/print.h"
#include "lib/text/report.h"
#include "lib/util/alloc.h"
#include "lib/util/cpus.h"

/* As with env and timeout, so that a script can tell our failure from the command's. */
#define EXIT_NOT_RUN 125
/* Long enough for the daemon to restart. */
#define END_TRIES 30
#define END_RETRY_US 100000
#define RUSAGE_BLOCK_BYTES 512

struct job {
    const struct args *args;
    const char *id, *cpus, *output;
    json_t *body;
};

static int pin(const char *list, struct error *error)
{
    struct cpus wanted;
    int result = cpus_parse(list, &wanted, error);
    if (result < 0)
        return result;
    cpu_set_t mask[CPU_LIMIT / CPU_SETSIZE] = {0};
    CPUS_FOREACH (cpu, &wanted)
        CPU_SET_S(cpu, sizeof(mask), mask);
    /* The kernel silently drops the CPUs that we may not use, and fails only if none is left. */
    bool taken = sched_setaffinity(0, sizeof(mask), mask) == 0 &&
                 sched_getaffinity(0, sizeof(mask), mask) == 0;
    CPUS_FOREACH (cpu, &wanted)
        if (!taken || !CPU_ISSET_S(cpu, sizeof(mask), mask))
            return FAIL(error, EINVAL, "--cpus: CPU %d is absent, offline or not yours", cpu);
    return 0;
}

static int post(const struct job *job, const char *action, const json_t *body, json_t **run,
                struct error *error)
{
    AUTO_BUF struct buf path = {0};
    url_add_path(&path, "/v1/jobs/", job->id, action);
    return client_send(job->args->socket, "POST", path.data, body, run, error);
}

/* Also finds out whether the daemon answers, while an interrupt can still end the wait. */
static int check_id_is_free(const struct job *job, struct error *error)
{
    AUTO_BUF struct buf path = {0};
    url_add_path(&path, "/v1/jobs/", job->id, "");
    AUTO_JSON json_t *run = NULL;
    int result = client_get(job->args->socket, path.data, &run, error);
    if (streq(json_get_text(run, "state"), "running"))
        return FAIL(error, EEXIST, "job %s is already running; choose another --id", job->id);
    return result == -ECONNREFUSED || result == -ETIMEDOUT ? result : 0;
}

/* An earlier report stays in the file until the job has started. */
static int open_output(const char *path, FILE **out, struct error *error)
{
    if (!path || streq(path, "-"))
        return 0;
    *out = fopen(path, "ae");
    return *out ? 0 : FAIL(error, errno, "cannot write %s: %s", path, strerror(errno));
}

/* `before` has the children that this process had waited for before it ran the command. */
static int end_job(const struct job *job, int status, bool killed, const struct rusage *before,
                   json_t **run, struct error *error)
{
    struct rusage after;
    getrusage(RUSAGE_CHILDREN, &after);
    AUTO_JSON json_t *body = json_pack(
        "{si sI sI}", "exit_code", status, "read_bytes",
        (json_int_t)(after.ru_inblock - before->ru_inblock) * RUSAGE_BLOCK_BYTES, "write_bytes",
        (json_int_t)(after.ru_oublock - before->ru_oublock) * RUSAGE_BLOCK_BYTES);
    if (killed)
        json_object_set_new(body, "killed", json_true());
    struct job_event event = {"end", job->id, event_now_us(), body};
    int result = post(job, "/end", body, run, error);
    if (result == -ECONNREFUSED || result == -ETIMEDOUT)
        event_spool(&event, job->args->socket, NULL);
    for (int i = 0; i < END_TRIES && result == -ECONNREFUSED; i++) {
        usleep(END_RETRY_US);
        result = post(job, "/end", body, run, error);
    }
    return result;
}

static int report(const struct job *job, json_t *run, FILE *file, struct error *error)
{
    FILE *out = file ? file : job->output ? stdout : stderr;
    if (job->args->json) {
        print_json(out, run);
    } else {
        fputs(file ? "" : "\n", out);
        report_run(out, run);
    }
    return file ? print_close(file, job->output, error) : 0;
}

static int run_job(const struct job *job)
{
    struct error error;
    AUTO_FCLOSE FILE *file = NULL;
    if ((job->cpus && pin(job->cpus, &error) < 0) || check_id_is_free(job, &error) < 0 ||
        open_output(job->output, &file, &error) < 0) {
        complain("%s", error.text);
        return EXIT_NOT_RUN;
    }
    setenv("CORETALLY_JOB_ID", job->id, true);
    struct child child;
    child_prepare(&child);
    if (post(job, "/start", job->body, NULL, &error) < 0) {
        complain("cannot start the job: %s", error.text);
        return EXIT_NOT_RUN;
    }
    if (file && ftruncate(fileno(file), 0) < 0 && errno != EINVAL)
        complain("cannot empty %s: %s", job->output, strerror(errno));

    struct rusage before;
    getrusage(RUSAGE_CHILDREN, &before);
    int status = child_run(&child, job->args->operands);
    AUTO_JSON json_t *run = NULL;
    if (end_job(job, status, child.terminated, &before, &run, &error) < 0 ||
        (!child.not_started && report(job, run, TAKE(file), &error) < 0)) {
        complain("no report of job %s: %s", job->id, error.text);
        status = status ? status : EXIT_NOT_RUN;
    }
    fflush(stdout);
    child_echo_interrupt(&child);
    return status;
}

/* Random, so that runs from different nodes stay apart in one database. */
static char *make_id(void)
{
    uint64_t bits = (uint64_t)event_now_us();
    while (getrandom(&bits, sizeof(bits), 0) < 0 && errno == EINTR)
        continue;
    return xasprintf("run-%012" PRIx64, bits & 0xffffffffffff);
}

static bool fill_body(json_t *body, const struct flag *fields)
{
    struct error error;
    for (const struct flag *flag = fields; flag->name; flag++) {
        for (size_t i = 0; i < (flag->words ? flag->words->count : 1); i++) {
            const char *text = flag->words ? flag->words->items[i] : *flag->text;
            if (fields_set(body, flag->name, text, &error) < 0) {
                usage_error("--%s %s", flag->name, error.text);
                return false;
            }
        }
    }
    return true;
}

int cmd_run(int argc, char **argv)
{
    AUTO_JSON json_t *body =
        json_pack("{si, sb}", "pid", 0, "sample_fast", true); /* this process */
    struct args args;
    struct job job = {.args = &args, .body = body};
    const char *app = NULL, *name = NULL, *ranks = NULL, *threads = NULL;
    __attribute__((cleanup(words_release))) struct words tags = {0};
    enum { FIRST_FIELD = 2 }; /* the flags from here on are members of the body */
    const struct flag flags[] = {
        {"output", "FILE", "report there, not on standard error; - is standard output",
         .text = &job.output, .letter = 'o'},
        {"id", "ID", "the job's id (default: a new one)", .text = &job.id},
        {"app", "NAME", "its application (default: the program or script with most CPU time)",
         .text = &app},
        {"name", "TEXT", "its name (default: that of CMD)", .text = &name},
        {"cpus", "LIST", "run it on these CPUs alone, such as 0-3,8", .text = &job.cpus},
        {"ranks", "N", "record that it has N ranks", .text = &ranks},
        {"threads", "N", "record that each rank has N threads", .text = &threads},
        {"tag", "KEY=VALUE", "keep problem sizes apart in scaling; may be repeated",
         .words = &tags},
        {0},
    };
    const struct usage usage = {
        "run [FLAG...] -- CMD [ARGUMENT...]",
        "Runs a command as a job, reports on it, and exits as the command did. The status is\n"
        "125 if coretally failed, 126 if CMD cannot be executed and 127 if it is not found.",
        flags,
        .least = 1,
        .most = ANY_NUMBER,
        .takes_command = true};
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    name = name ? name : basename(args.operands[0]);
    if (!fill_body(body, flags + FIRST_FIELD))
        return EXIT_USAGE;
    AUTO_FREE char *new_id = make_id();
    job.id = job.id && *job.id ? job.id : new_id;
    return run_job(&job);
}
