#include "cli/hook/environment.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/commands/fields.h"
#include "cli/hook/slurmd_log.h"
#include "lib/accounting/job_environment.h"
#include "lib/accounting/node_count.h"
#include "lib/util/alloc.h"
#include "lib/util/exit_status.h"
#include "lib/util/text.h"

/* PBS writes a line for each rank. */
#define NODE_FILE_LIMIT (64 << 20)

/* Slurm's wait status for a job or a step that ran out of memory. */
#define SLURM_OUT_OF_MEMORY 253

struct variable {
    const char *name, *key;
};

/* The variable as a number within bounds; otherwise -1. */
static int64_t number_in(const char *name, int64_t least, int64_t most)
{
    int64_t value;
    const char *text = getenv(name);
    return text && text_to_int(text, least, most, &value) ? value : -1;
}

static void set_exit_code(json_t *body, const char *wait_status_name)
{
    int64_t status = number_in(wait_status_name, 0, UINT16_MAX);
    if (status >= 0)
        json_object_set_new(body, "exit_code", json_integer(shell_status((int)status)));
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-';
}

static bool has_word(const char *text, const char *word)
{
    for (const char *at = text; at && (at = strcasestr(at, word)); at++)
        if ((at == text || !is_in_word(at[-1])) && !is_in_word(at[strlen(word)]))
            return true;
    return false;
}

/* Slurm lists every node's count, as in 72(x2),36, and does not say which is this one's. */
static void set_cpu_count(json_t *body, const char *counts)
{
    AUTO_FREE char *count =
        counts && !strchr(counts, ',') ? xstrndup(counts, strcspn(counts, "(")) : NULL;
    fields_set(body, "cpu_count", count, NULL);
}

/* A hook's variables come from the job's signed credential. Where they name no account, GPU or
 * heterogeneous job there is none, whatever a task's variables say. */
static void add_slurm_identity(json_t *body)
{
    if (!json_object_get(body, "cluster") || !getenv("SLURM_JOB_NUM_NODES"))
        return;
    if (!json_object_get(body, "account"))
        json_object_set_new(body, "account", json_string(""));
    if (!json_object_get(body, "gpus"))
        json_object_set_new(body, "gpus", json_string(""));
    int64_t first = number_in("SLURM_HET_JOB_ID", 1, UINT32_MAX);
    /* Its components have consecutive ids. */
    int64_t offset = number_in("SLURM_JOB_ID", 1, UINT32_MAX) - first;
    bool member = first > 0 && offset >= 0 && offset <= INT32_MAX;
    json_object_set_new(body, "het_job_id", json_name(member ? getenv("SLURM_HET_JOB_ID") : ""));
    if (member)
        json_object_set_new(body, "het_job_offset", json_integer(offset));
}

static void add_slurm_end(json_t *body)
{
    int64_t status = number_in("SLURM_JOB_EXIT_CODE", 0, UINT16_MAX);
    int64_t of_steps = number_in("SLURM_JOB_DERIVED_EC", 0, UINT16_MAX);
    /* Slurm gives the exit code 0 after a timeout, a scancel and a requeue too. */
    json_object_set_new(body, "from_scheduler", json_true());
    /* By now SLURM_JOB_END_TIME is when the job ended, not when it had to. */
    json_object_del(body, "time_limit_s");
    json_object_del(body, "deadline");
    if (status == SLURM_OUT_OF_MEMORY || of_steps == SLURM_OUT_OF_MEMORY)
        json_object_set_new(body, "oom_kills", json_integer(1));
    if (status == SLURM_OUT_OF_MEMORY) {
        fields_set(body, "outcome", "out_of_memory", NULL);
        return;
    }
    /* A step that ended before the job did has left its status in SLURM_JOB_DERIVED_EC. */
    if (of_steps == 0)
        json_object_set_new(body, "no_step_failed", json_true());
    bool unsignalled = false;
    if (status == 0)
        fields_set(body, "kill_cause",
                   slurmd_log_kill_cause(getenv("SLURM_JOB_ID"), of_steps == 0, &unsignalled),
                   NULL);
    if (unsignalled)
        json_object_set_new(body, "unsignalled", json_true());
    set_exit_code(body, "SLURM_JOB_EXIT_CODE");
    AUTO_FREE char *pair = xstrdup(getenv("SLURM_JOB_EXIT_CODE2"));
    char *rest = pair;
    const char *first = strsep(&rest, ":");
    int64_t code, number;
    if (rest && text_to_int(first, 0, 255, &code) && text_to_int(rest, 0, 127, &number))
        json_object_set_new(body, "exit_code", json_integer(number ? 128 + number : code));
}

static void add_slurm(json_t *body, bool end)
{
    int64_t restarts = number_in("SLURM_JOB_RESTART_COUNT", 1, INT32_MAX);
    if (restarts > 0)
        json_object_set_new(body, "restarts", json_integer(restarts));
    add_slurm_identity(body);
    if (end) {
        add_slurm_end(body);
        return;
    }
    set_cpu_count(body, getenv("SLURM_JOB_CPUS_PER_NODE"));
    fields_set(body, "alias", getenv("SLURM_JOB_SLUID"), NULL);
    if (has_word(getenv("SLURM_JOB_COMMENT"), "coretally=off"))
        json_object_set_new(body, "pause", json_true());
}

static void set_nodes(json_t *body, int64_t nodes)
{
    if (nodes > 0)
        json_object_set_new(body, "nodes", json_integer(nodes));
}

static void add_pbs(json_t *body, UNUSED bool end)
{
    const char *path = getenv("PBS_NODEFILE");
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_size > NODE_FILE_LIMIT)
        return;
    AUTO_FREE char *hosts = xcalloc((size_t)status.st_size + 1, 1);
    if (read(fd, hosts, (size_t)status.st_size) == status.st_size)
        set_nodes(body, count_hosts(hosts));
}

static void add_lsf(json_t *body, bool end)
{
    static const struct variable outcomes[] = {
        {"SIG_TERM_RUNLIMIT", "timeout"},
        {"SIG_TERM_MEMLIMIT", "out_of_memory"},
        {"SIG_TERM_USER", "cancelled"},
        {"SIG_KILL_REQUEUE", "requeued"},
    };
    if (!end)
        return;
    set_exit_code(body, "LSB_JOBEXIT_STAT");
    for (size_t i = 0; i < ARRAY_LEN(outcomes); i++)
        if (has_word(getenv("LSB_JOBEXIT_INFO"), outcomes[i].name))
            fields_set(body, "outcome", outcomes[i].key, NULL);
}

static char *spell_lsf(const char *id)
{
    int index = (int)number_in("LSB_JOBINDEX", 1, INT32_MAX);
    return index > 0 ? xasprintf("%s[%d]", id, index) : xstrdup(id);
}

/* Units have ASCII names, so Flux puts an f there for the florin sign. */
static char *spell_flux(const char *id)
{
    const char *rest = text_after(id, "\xc6\x92");
    return rest ? xasprintf("f%s", rest) : xstrdup(id);
}

/* A job that is no array has the one task 1, and "undefined" in the variable. */
static char *spell_grid_engine(const char *id)
{
    int task = (int)number_in("SGE_TASK_ID", 1, INT32_MAX);
    return xasprintf("%s.%d", id, MAX(task, 1));
}

static const struct scheduler {
    const char *id_name;
    char *(*spell)(const char *id);
    void (*add)(json_t *body, bool end);
    struct variable variables[3];
} schedulers[] = {
    {"SLURM_JOB_ID", xstrdup, add_slurm, {{"SLURM_JOB_UID", "uid"}, {"SLURM_JOB_USER", "user"}}},
    {"PBS_JOBID", xstrdup, add_pbs, {{"PBS_WALLTIME", "time-limit"}}},
    {"LSB_JOBID", spell_lsf, add_lsf},
    {"FLUX_JOB_ID", spell_flux, NULL, {{"FLUX_JOB_USERID", "uid"}}},
    {"JOB_ID", spell_grid_engine},
};

char *environment_read(const char *wanted, bool end, json_t *body)
{
    for (const struct scheduler *each = schedulers; each < schedulers + ARRAY_LEN(schedulers);
         each++) {
        const char *given = getenv(each->id_name);
        AUTO_FREE char *id = given && *given ? each->spell(given) : NULL;
        if (!id || (wanted && !streq(wanted, id) && !streq(wanted, given)))
            continue;
        for (const struct variable *variable = each->variables; variable->name; variable++)
            fields_set(body, variable->key, getenv(variable->name), NULL);
        struct node_count count = {0};
        AUTO_BUF struct buf entries = {0};
        for (char **entry = environ; *entry; entry++) {
            node_count_read(&count, *entry);
            buf_add(&entries, *entry, strlen(*entry) + 1);
        }
        job_environment_describe(entries.data, entries.length, id, body);
        set_nodes(body, count.nodes);
        if (!end)
            json_object_set_new(body, "from_scheduler", json_true());
        if (each->add)
            each->add(body, end);
        return TAKE(id);
    }
    return NULL;
}
