#include "cli/hook/environment.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/commands/fields.h"
#include "lib/accounting/node_count.h"
#include "lib/util/alloc.h"
#include "lib/util/exit_status.h"
#include "lib/util/text.h"

/* PBS writes a line for each rank. */
#define NODE_FILE_LIMIT (64 << 20)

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

static void add_slurm(json_t *body, bool end)
{
    int64_t restarts = number_in("SLURM_JOB_RESTART_COUNT", 1, INT32_MAX);
    if (restarts > 0)
        json_object_set_new(body, "restarts", json_integer(restarts));
    if (!end) {
        set_cpu_count(body, getenv("SLURM_JOB_CPUS_PER_NODE"));
        fields_set(body, "alias", getenv("SLURM_JOB_SLUID"), NULL);
        if (has_word(getenv("SLURM_JOB_COMMENT"), "coretally=off"))
            json_object_set_new(body, "pause", json_true());
        return;
    }
    /* Slurm gives the exit code 0 after a timeout, a scancel and a requeue too. */
    json_object_set_new(body, "from_scheduler", json_true());
    set_exit_code(body, "SLURM_JOB_EXIT_CODE");
    AUTO_FREE char *pair = xstrdup(getenv("SLURM_JOB_EXIT_CODE2"));
    char *rest = pair;
    const char *first = strsep(&rest, ":");
    int64_t code, number;
    if (rest && text_to_int(first, 0, 255, &code) && text_to_int(rest, 0, 127, &number))
        json_object_set_new(body, "exit_code", json_integer(number ? 128 + number : code));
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
    if (end)
        set_exit_code(body, "LSB_JOBEXIT_STAT");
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
    struct variable variables[6];
} schedulers[] = {
    {"SLURM_JOB_ID",
     xstrdup,
     add_slurm,
     {{"SLURM_JOB_UID", "uid"}, {"SLURM_JOB_USER", "user"}, {"SLURM_JOB_NAME", "name"}}},
    {"PBS_JOBID", xstrdup, add_pbs, {{"PBS_JOBNAME", "name"}}},
    {"LSB_JOBID", spell_lsf, add_lsf, {{"LSB_JOBNAME", "name"}}},
    {"FLUX_JOB_ID", spell_flux, NULL, {{"FLUX_JOB_USERID", "uid"}}},
    {"JOB_ID", spell_grid_engine, NULL, {{"JOB_NAME", "name"}}},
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
        for (char **entry = environ; *entry; entry++)
            node_count_read(&count, *entry);
        set_nodes(body, count.nodes);
        if (!end)
            json_object_set_new(body, "from_scheduler", json_true());
        if (each->add)
            each->add(body, end);
        return TAKE(id);
    }
    return NULL;
}
