#include "lib/accounting/job_environment.h"

#include <inttypes.h>

#include "lib/util/alloc.h"
#include "lib/util/cpus.h"
#include "lib/util/text.h"

#define DIGITS "0123456789"
#define ENTRY_LIMIT 320
#define HET_GROUP_LIMIT 128
/* Slurm gives a job without a time limit one of a year. */
#define UNLIMITED_S ((int64_t)365 * 86400)

struct variables {
    const char *block;
    size_t size;
    int het_group; /* the job's place in a heterogeneous one, or -1 */
};

/* As with getenv(), the first entry counts, and that is the one which a scheduler overwrites. */
static const char *find(const struct variables *all, const char *name)
{
    for (const char *at = all->block, *rest; at < all->block + all->size; at += strlen(at) + 1)
        if ((rest = text_after(at, name)) && *rest == '=')
            return rest + 1;
    return NULL;
}

static const char *find_of_group(const struct variables *all, const char *name, int group)
{
    char full[64];
    snprintf(full, sizeof(full), "%s_HET_GROUP_%d", name, group);
    return find(all, full);
}

/* The plain variables of a heterogeneous job are those of its first component. */
static const char *text_of(const struct variables *all, const char *name)
{
    const char *own = all->het_group < 0 ? NULL : find_of_group(all, name, all->het_group);
    return own || all->het_group > 0 ? own : find(all, name);
}

/* -1 unless it is a whole number from 0 up. */
static int64_t number_in(const char *text, int64_t most)
{
    int64_t value;
    return text && text_to_int(text, 0, most, &value) ? value : -1;
}

static void set_member(json_t *fields, const char *id_key, int64_t id, const char *index_key,
                       int64_t index)
{
    if (id <= 0 || index < 0)
        return;
    json_object_set_new(fields, id_key, json_sprintf("%" PRId64, id));
    json_object_set_new(fields, index_key, json_integer(index));
}

static void add_slurm_memory(const struct variables *all, json_t *fields)
{
    int64_t mib = number_in(text_of(all, "SLURM_MEM_PER_NODE"), INT32_MAX);
    int64_t cpu_mib = number_in(text_of(all, "SLURM_MEM_PER_CPU"), INT32_MAX);
    /* Slurm sets one of the two, so the other is left over from where the job was submitted. */
    if (mib >= 0 && cpu_mib >= 0)
        return;
    /* A list such as 72(x2),36 does not say which count is this node's. */
    const char *counts = text_of(all, "SLURM_JOB_CPUS_PER_NODE");
    if (cpu_mib > 0 && counts && !strchr(counts, ','))
        mib = cpu_mib * MIN(MAX(strtoll(counts, NULL, 10), 0), UINT16_MAX);
    if (mib > 0 && mib <= INT32_MAX)
        json_object_set_new(fields, "memory_limit_bytes", json_integer(mib << 20));
}

bool gpu_list_parse(const char *list, uint64_t *places)
{
    struct cpus numbers = {0};
    *places = 0;
    if (!list || (*list && cpus_parse(list, &numbers, NULL) < 0))
        return false;
    CPUS_FOREACH (place, &numbers) {
        if (place >= GPU_LIST_LIMIT)
            return false;
        *places |= UINT64_C(1) << place;
    }
    return true;
}

/* The first is the batch script's and a hook's, and the second a step's. Unlike
 * CUDA_VISIBLE_DEVICES, they number the node's GPUs and not those that the job can see. */
static void add_slurm_gpus(const struct variables *all, json_t *fields)
{
    const char *list = find(all, "SLURM_JOB_GPUS");
    list = list ? list : find(all, "SLURM_STEP_GPUS");
    if (gpu_list_parse(list, &(uint64_t){0}))
        json_object_set_new(fields, "gpus", json_string(list));
}

static void add_slurm(const struct variables *all, json_t *fields)
{
    int64_t own = number_in(find(all, "SLURM_JOB_ID"), UINT32_MAX);
    int64_t array = number_in(find(all, "SLURM_ARRAY_JOB_ID"), UINT32_MAX);
    /* An array gets its id before any of its tasks does. */
    if (array <= own && all->het_group < 0)
        set_member(fields, "array_job_id", array, "array_task_id",
                   number_in(find(all, "SLURM_ARRAY_TASK_ID"), INT32_MAX));
    set_member(fields, "het_job_id", number_in(find_of_group(all, "SLURM_JOB_ID", 0), UINT32_MAX),
               "het_job_offset", all->het_group);
    add_slurm_memory(all, fields);
    add_slurm_gpus(all, fields);
    int64_t start_s = number_in(find(all, "SLURM_JOB_START_TIME"), UINT32_MAX);
    int64_t end_s = number_in(find(all, "SLURM_JOB_END_TIME"), UINT32_MAX);
    if (start_s > 0 && end_s > start_s && end_s - start_s < UNLIMITED_S) {
        json_object_set_new(fields, "time_limit_s", json_integer(end_s - start_s));
        json_object_set_new(fields, "deadline", json_time(end_s * US_PER_S));
    }
}

/* Only the variable tells the first task of an array from a job that is none. */
static void add_grid_engine(const struct variables *all, json_t *fields)
{
    set_member(fields, "array_job_id", number_in(find(all, "JOB_ID"), INT64_MAX), "array_task_id",
               number_in(find(all, "SGE_TASK_ID"), INT32_MAX));
}

static const char *const text_fields[] = {"name", "account", "partition", "qos", "cluster"};

static const struct scheduler {
    const char *id;
    const char *texts[ARRAY_LEN(text_fields)];
    void (*add)(const struct variables *all, json_t *fields);
    const char *others[12]; /* what `add` reads */
} schedulers[] = {
    {"SLURM_JOB_ID",
     {"SLURM_JOB_NAME", "SLURM_JOB_ACCOUNT", "SLURM_JOB_PARTITION", "SLURM_JOB_QOS",
      "SLURM_CLUSTER_NAME"},
     add_slurm,
     {"SLURM_JOB_SLUID", "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID", "SLURM_MEM_PER_NODE",
      "SLURM_MEM_PER_CPU", "SLURM_JOB_CPUS_PER_NODE", "SLURM_JOB_START_TIME", "SLURM_JOB_END_TIME",
      "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"}},
    {"PBS_JOBID", {"PBS_JOBNAME", "PBS_ACCOUNT", "PBS_QUEUE"}},
    {"LSB_JOBID", {"LSB_JOBNAME", "LSB_PROJECT_NAME", "LSB_QUEUE"}},
    {"JOB_ID",
     {"JOB_NAME", "SGE_ACCOUNT", "QUEUE", NULL, "SGE_CLUSTER_NAME"},
     add_grid_engine,
     {"SGE_TASK_ID"}},
};

static bool is_among(const char *entry, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *rest = names[i] ? text_after(entry, names[i]) : NULL;
        if (rest && (*rest == '=' || text_after(rest, "_HET_GROUP_")))
            return true;
    }
    return false;
}

static bool is_wanted(const char *entry)
{
    for (const struct scheduler *each = schedulers; each < schedulers + ARRAY_LEN(schedulers);
         each++)
        if (is_among(entry, &each->id, 1) || is_among(entry, each->texts, ARRAY_LEN(each->texts)) ||
            is_among(entry, each->others, ARRAY_LEN(each->others)))
            return true;
    return false;
}

size_t job_environment_select(const char *environment, size_t size, char kept[JOB_VARIABLES_BYTES])
{
    size_t used = 0;
    for (const char *entry = environment; entry < environment + size; entry += strlen(entry) + 1) {
        if (!is_wanted(entry))
            continue;
        size_t length = strnlen(entry, ENTRY_LIMIT);
        if (used + length >= JOB_VARIABLES_BYTES)
            return 0;
        memcpy(kept + used, entry, length);
        kept[used + length] = '\0';
        used += length + 1;
    }
    return used;
}

static int find_het_group(const struct variables *all, const char *id)
{
    const char *member;
    for (int group = 0;
         group < HET_GROUP_LIMIT && (member = find_of_group(all, "SLURM_JOB_ID", group)); group++)
        if (streq(member, id))
            return group;
    return -1;
}

/* The same number may have an index or a server's name after it in one place and not the other. */
static bool same_number(const char *a, const char *b)
{
    size_t digits = strspn(b, DIGITS);
    return a && digits && strspn(a, DIGITS) == digits && strncmp(a, b, digits) == 0;
}

static bool is_about(const struct variables *all, const struct scheduler *scheduler, const char *id)
{
    return same_number(find(all, scheduler->id), id) ||
           (scheduler->add == add_slurm &&
            (all->het_group >= 0 || streq(find(all, "SLURM_JOB_SLUID"), id)));
}

bool job_environment_is_of_slurm_job(const char *environment, size_t size, const char *id)
{
    struct variables all = {environment, size, -1};
    all.het_group = find_het_group(&all, id);
    return is_about(&all, &schedulers[0], id);
}

static bool set_text(json_t *fields, const char *key, const char *text)
{
    return text && *text && json_object_set_new(fields, key, json_name(text)) == 0;
}

bool job_environment_describe(const char *environment, size_t size, const char *id, json_t *fields)
{
    struct variables all = {environment, size, -1};
    const struct scheduler *each, *end = schedulers + ARRAY_LEN(schedulers);
    all.het_group = find_het_group(&all, id);
    for (each = schedulers; each < end && !is_about(&all, each, id);)
        each++;
    if (each == end) {
        /* Grid Engine's JOB_NAME is too common a name to go by alone. */
        for (each = schedulers; each->add != add_grid_engine; each++)
            if (set_text(fields, "name", find(&all, each->texts[0])))
                return true;
        return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(text_fields); i++)
        if (each->texts[i])
            set_text(fields, text_fields[i],
                     streq(text_fields[i], "cluster") ? find(&all, each->texts[i])
                                                      : text_of(&all, each->texts[i]));
    if (each->add)
        each->add(&all, fields);
    return true;
}

void job_id_describe(const char *id, json_t *fields)
{
    size_t digits = strspn(id, DIGITS);
    const char *index = id + digits + 1, *close = id[digits] == '[' ? strchr(index, ']') : NULL;
    if (!close || (close[1] && close[1] != '.'))
        return;
    AUTO_FREE char *array = xstrndup(id, digits), *task = xstrndup(index, (size_t)(close - index));
    set_member(fields, "array_job_id", number_in(array, INT64_MAX), "array_task_id",
               number_in(task, INT32_MAX));
}
