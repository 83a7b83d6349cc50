#include "cli/hook/slurmd_log.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define CONFIGURATION_BYTES (16 << 20)
#define INCLUDE_DEPTH 4
#define LOG_TAIL_BYTES (4 << 20)
#define USUAL_KILL_WAIT_S 30
/* From the SIGKILL that follows KillWait, to the Epilog. */
#define CLEAN_UP_S 20
#define SPACES " \t\r"

struct settings {
    char *log;
    int64_t kill_wait_s;
};

/* The last `most` bytes of a regular file, which the caller frees; or NULL. */
static char *read_tail(const char *path, off_t most)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    off_t size = MIN(status.st_size, most);
    char *text = xcalloc((size_t)size + 1, 1);
    ssize_t got = pread(fd, text, (size_t)size, status.st_size - size);
    /* A log that was rotated by truncation may have a hole. */
    for (ssize_t i = 0; i < got; i++)
        if (!text[i])
            text[i] = '\n';
    return text;
}

static char *value_of(char *word, const char *key)
{
    if (strncasecmp(word, key, strlen(key)) != 0)
        return NULL;
    char *value = word + strlen(key);
    value += *value == '"';
    *strchrnul(value, '"') = '\0';
    return value;
}

/* Slurm's %h is the host's name, %n the node's and %c the cluster's. */
static char *expand(const char *pattern)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    *strchrnul(host, '.') = '\0';
    struct buf path = {0};
    for (const char *at = pattern; *at; at++) {
        const char *name = *at != '%'     ? NULL
                           : at[1] == 'h' ? host
                           : at[1] == 'n' ? getenv("SLURMD_NODENAME")
                           : at[1] == 'c' ? getenv("SLURM_CLUSTER_NAME")
                                          : NULL;
        if (name)
            buf_puts(&path, name);
        else
            buf_putc(&path, *at);
        at += name != NULL;
    }
    return buf_take(&path);
}

static void read_settings(const char *path, int depth, struct settings *settings)
{
    AUTO_FREE char *text = depth < INCLUDE_DEPTH ? read_tail(path, CONFIGURATION_BYTES) : NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        *strchrnul(line, '#') = '\0';
        for (char *word, *value; (word = strtok_r(line, SPACES, &line));) {
            if (strcasecmp(word, "Include") == 0 && (word = strtok_r(line, SPACES, &line))) {
                int folder = *word == '/' ? 0 : (int)(basename(path) - path);
                AUTO_FREE char *name = expand(word);
                AUTO_FREE char *included = xasprintf("%.*s%s", folder, path, name);
                read_settings(included, depth + 1, settings);
            } else if (word && (value = value_of(word, "SlurmdLogFile="))) {
                free(settings->log);
                settings->log = expand(value);
            } else if (word && (value = value_of(word, "KillWait="))) {
                text_to_int(value, 0, UINT16_MAX, &settings->kill_wait_s);
            }
        }
    }
}

/* Takes what follows the job's id in "*** JOB 7 ON node CANCELLED AT 2027-01-04T19:04:42 ***". */
static const char *cause_in(const char *message, time_t since)
{
    static const char marker[] = " CANCELLED AT ";
    const char *at = strstr(message, marker);
    struct tm local = {0};
    const char *rest = at ? strptime(at + strlen(marker), "%Y-%m-%dT%T", &local) : NULL;
    local.tm_isdst = -1;
    /* A SIGTERM from --signal is logged in the same words, and the job may long outlive it. */
    time_t when = rest ? mktime(&local) : 0;
    if (!rest || when < since || when > time(NULL))
        return NULL;
    return strstr(rest, " DUE TO TIME LIMIT")    ? "timeout"
           : strstr(rest, " DUE TO JOB REQUEUE") ? "requeued"
           : strstr(rest, " DUE TO ")            ? "killed"
                                                 : "cancelled";
}

/* Slurm logs users' paths and commands as they are, newlines and all, so any line may be forged.
 * But the true one is there too: where lines differ, none is believed. That of a requeue may be an
 * earlier attempt's. */
static const char *reconcile(const char *known, const char *cause)
{
    if (!known || (cause && streq(known, "requeued")))
        return cause;
    return !cause || streq(cause, known) || streq(cause, "requeued") ? known : "killed";
}

const char *slurmd_log_kill_cause(const char *job_id, bool steps_count, bool *unsignalled)
{
    struct settings settings = {NULL, USUAL_KILL_WAIT_S};
    const char *configuration = getenv("SLURM_CONF");
    if (configuration)
        read_settings(configuration, 0, &settings);
    AUTO_FREE char *path = settings.log, *text = path ? read_tail(path, LOG_TAIL_BYTES) : NULL;
    AUTO_FREE char *tag = xasprintf("[%s.", job_id), *of_job = xasprintf("*** JOB %s ON ", job_id),
                   *of_step = xasprintf("*** STEP %s.", job_id);
    AUTO_FREE char *launch = xasprintf("Launching batch job %s ", job_id),
                   *refusal = xasprintf("Job %s already killed", job_id);
    *unsignalled = text && strstr(text, launch) && !strstr(text, of_job) && !strstr(text, refusal);
    time_t since = time(NULL) - settings.kill_wait_s - CLEAN_UP_S;
    const char *job_cause = NULL, *step_cause = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *source = strstr(line, tag), *message;
        if (!source)
            continue;
        steps_count &= !text_after(source + strlen(tag), "batch]");
        if ((message = strstr(source, of_job)))
            job_cause = reconcile(job_cause, cause_in(message, since));
        else if ((message = strstr(source, of_step)))
            step_cause = reconcile(step_cause, cause_in(message, since));
    }
    return job_cause || !steps_count ? job_cause : step_cause;
}
