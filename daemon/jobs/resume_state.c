#include "daemon/jobs/resume_state.h"

#include <systemd/sd-id128.h>

#include "daemon/jobs/job_facts.h"
#include "lib/util/alloc.h"

/* The member "flags" has these and the job's limits. They are part of the database's format. */
enum {
    FLAG_END_HOOK = 1 << 6,
    FLAG_WANTS_PAUSE = 1 << 7,
    FLAG_CGROUP = 1 << 8,
    FLAG_WAITING = 1 << 12,
    LIMIT_FLAGS = LIMIT_PAUSED | LIMIT_UNSEEN | LIMIT_TASKS | ~0xffff,
};

#define BASIS(member) offsetof(struct job, basis.member)

/* Each flag says that a field has at least that basis. */
static const struct {
    size_t offset;
    enum basis basis;
    int flag;
} basis_flags[] = {
    {BASIS(uid), BASIS_KERNEL, 1 << 0},         {BASIS(app), BASIS_GIVEN, 1 << 1},
    {BASIS(cpus), BASIS_KERNEL, 1 << 9},        {BASIS(cpus), BASIS_GIVEN, 1 << 2},
    {BASIS(ranks), BASIS_ENVIRONMENT, 1 << 10}, {BASIS(ranks), BASIS_GIVEN, 1 << 3},
    {BASIS(threads), BASIS_GIVEN, 1 << 4},      {BASIS(cpu_count), BASIS_ENVIRONMENT, 1 << 5},
};

static enum basis *basis_at(struct job *job, size_t offset)
{
    return (enum basis *)(void *)((char *)job + offset);
}

static int flags_of(struct job *job)
{
    int flags =
        (int)job->limits | FLAG_END_HOOK * job->had_end_hook | FLAG_WANTS_PAUSE * job->wants_pause |
        FLAG_CGROUP * (job->locator == LOCATOR_CGROUP) | FLAG_WAITING * (job->state == JOB_WAITING);
    for (size_t i = 0; i < ARRAY_LEN(basis_flags); i++)
        if (*basis_at(job, basis_flags[i].offset) >= basis_flags[i].basis)
            flags |= basis_flags[i].flag;
    return flags;
}

static void take_flags(struct job *job, int flags)
{
    job->limits = (unsigned)(flags & LIMIT_FLAGS);
    job->had_end_hook = flags & FLAG_END_HOOK;
    job->wants_pause = flags & FLAG_WANTS_PAUSE;
    job->locator = flags & FLAG_CGROUP ? LOCATOR_CGROUP : job->pid ? LOCATOR_PROCESS : LOCATOR_NONE;
    for (size_t i = 0; i < ARRAY_LEN(basis_flags); i++)
        if (flags & basis_flags[i].flag)
            *basis_at(job, basis_flags[i].offset) = basis_flags[i].basis;
}

static const char *boot_id(char text[SD_ID128_STRING_MAX])
{
    sd_id128_t id = SD_ID128_NULL;
    sd_id128_get_boot(&id);
    return sd_id128_to_string(id, text);
}

static int64_t integer(const json_t *state, const char *key)
{
    return json_integer_value(json_object_get(state, key));
}

static json_t *ending_to_json(const struct job_ending *ending)
{
    return json_pack("[iiI iiI bf ibib iiibb]", ending->script.outcome, ending->script.exit_code,
                     (json_int_t)ending->script.time_ns, ending->tasks.outcome,
                     ending->tasks.exit_code, (json_int_t)ending->tasks.time_ns,
                     ending->script_out_of_memory, ending->oom_kills_before, ending->hook_code,
                     ending->zero_is_unsure, ending->restarts, ending->requeued, ending->given,
                     ending->kill_cause, ending->oom_kills, ending->no_step_failed,
                     ending->unsignalled);
}

static enum run_outcome take_outcome(const json_t *ending, size_t index)
{
    json_int_t outcome = json_integer_value(json_array_get(ending, index));
    return outcome >= 0 && outcome <= OUTCOME_KILLED ? (enum run_outcome)outcome : OUTCOME_UNKNOWN;
}

static struct task_verdict take_verdict(const json_t *ending, size_t first)
{
    return (struct task_verdict){take_outcome(ending, first),
                                 (int)json_integer_value(json_array_get(ending, first + 1)),
                                 json_integer_value(json_array_get(ending, first + 2))};
}

static void take_ending(struct job *job, const json_t *ending)
{
    if (!ending)
        return;
    job->ending = (struct job_ending){
        .script = take_verdict(ending, 0),
        .tasks = take_verdict(ending, 3),
        .script_out_of_memory = json_is_true(json_array_get(ending, 6)),
        .oom_kills_before = json_number_value(json_array_get(ending, 7)),
        .hook_code = (int)json_integer_value(json_array_get(ending, 8)),
        .zero_is_unsure = json_is_true(json_array_get(ending, 9)),
        .restarts = (int)json_integer_value(json_array_get(ending, 10)),
        .requeued = json_is_true(json_array_get(ending, 11)),
        .given = take_outcome(ending, 12),
        .kill_cause = take_outcome(ending, 13),
        .oom_kills = (int)json_integer_value(json_array_get(ending, 14)),
        .no_step_failed = json_is_true(json_array_get(ending, 15)),
        .unsignalled = json_is_true(json_array_get(ending, 16)),
    };
    if (job->ending.script_out_of_memory)
        job->run->oom_kills = MAX(job->run->oom_kills, 1);
}

void resume_state_write(struct job *job)
{
    char boot[SD_ID128_STRING_MAX];
    json_t *cgroups = json_array();
    for (size_t i = 0; i < job->n_cgroups; i++)
        json_array_append_new(cgroups,
                              json_pack("{s:o, s:I, s:i}", "path", json_text(job->cgroups[i].path),
                                        "inode", (json_int_t)job->cgroups[i].inode, "hierarchy",
                                        job->cgroups[i].hierarchy));
    const struct program *top = programs_top(&job->tasks.programs);
    AUTO_JSON json_t *state = json_pack(
        "{s:s*, s:I, s:i, s:o, s:i, s:I, s:I, s:s*, s:o, s:f, s:I, s:i, s:I, s:f}", "boot",
        job->earlier_boot ? NULL : boot_id(boot), "origin_ns", (json_int_t)job->start_ns, "flags",
        flags_of(job), "cgroups", cgroups, "pid", job->pid, "pid_start", (json_int_t)job->pid_start,
        "outer", (json_int_t)job->outer_tag, "alias", job->alias, "program",
        json_text(top ? top->name : NULL), "program_s", top ? top->cpu_s : 0.0, "gpus",
        (json_int_t)job->gpus.mask, "local_ranks", job->tasks.local_ranks, "inside",
        (json_int_t)job->inside_key, "throttled_s", job->throttled_before_s);
    if (job->added_tags)
        json_object_set_new(state, "added_tags", json_copy(job->added_tags));
    if (top && top->latest_of)
        json_object_set_new(state, "language", json_integer(top->latest_of));
    if (job->memory.inherited_bytes > 0)
        json_object_set_new(state, "inherited_bytes", json_count(job->memory.inherited_bytes));
    if (job->limits & LIMIT_MEMORY)
        json_object_set_new(state, "possible_bytes", json_count(job->memory.possible_bytes));
    if (job->holder_key)
        json_object_set_new(state, "holder", json_integer(job->holder_key));
    if (job->gpus.given || job->gpus.basis)
        json_object_set_new(state, "gpus_given",
                            json_pack("[IIib]", (json_int_t)job->gpus.given,
                                      (json_int_t)job->gpus.own, job->gpus.basis,
                                      job->gpus.named_by_prolog));
    if (job->gpus.reason)
        json_object_set_new(state, "gpu_reason", json_text(job->gpus.reason));
    if (job->stored_cpus.behind_until_us)
        json_object_set_new(state, "cpus_lack_us",
                            json_pack("[II]", (json_int_t)job->stored_cpus.until_us,
                                      (json_int_t)job->stored_cpus.behind_until_us));
    json_object_set_new(state, "ending", ending_to_json(&job->ending));
    json_object_set_new(state, "facts", job_facts_to_json(job));
    free(job->run->resume);
    job->run->resume = json_dumps(state, JSON_COMPACT | JSON_STYLE);
}

struct job_stored_cpus resume_state_cpus(const struct run *run)
{
    AUTO_JSON json_t *state = run->resume ? json_loads(run->resume, 0, NULL) : NULL;
    const json_t *lack = json_object_get(state, "cpus_lack_us");
    return (struct job_stored_cpus){true, json_integer_value(json_array_get(lack, 0)),
                                    json_integer_value(json_array_get(lack, 1))};
}

static void take_cgroups(struct job *job, const json_t *cgroups)
{
    size_t index;
    json_t *each;
    json_array_foreach (cgroups, index, each) {
        int64_t hierarchy = integer(each, "hierarchy");
        if (job->n_cgroups < JOB_CGROUP_LIMIT && json_get_text(each, "path") &&
            hierarchy >= HIERARCHY_NONE && hierarchy < HIERARCHY_COUNT)
            job->cgroups[job->n_cgroups++] = (struct cgroup){xstrdup(json_get_text(each, "path")),
                                                             integer(each, "inode"), hierarchy};
    }
}

struct job *resume_state_read(struct run *run, bool *waited)
{
    char boot[SD_ID128_STRING_MAX];
    AUTO_JSON json_t *state = run->resume ? json_loads(run->resume, 0, NULL) : NULL;
    struct job *job = job_new(run);
    job->stored_cpus.any = true;
    job->earlier_boot = !streq(json_get_text(state, "boot"), boot_id(boot));
    job->start_ns = integer(state, "origin_ns");
    job->pid = (int)integer(state, "pid");
    job->pid_start = integer(state, "pid_start");
    job->outer_tag = integer(state, "outer");
    job->inside_key = integer(state, "inside");
    job->holder_key = integer(state, "holder");
    job->gpus.mask = integer(state, "gpus");
    const json_t *given = json_object_get(state, "gpus_given");
    job->gpus.given = json_integer_value(json_array_get(given, 0));
    job->gpus.own = json_integer_value(json_array_get(given, 1));
    job->gpus.basis =
        (enum basis)MIN((uint64_t)json_integer_value(json_array_get(given, 2)), BASIS_GIVEN);
    job->gpus.named_by_prolog = json_is_true(json_array_get(given, 3));
    job->gpus.reason = xstrdup(json_get_text(state, "gpu_reason"));
    job->tasks.local_ranks = (int)integer(state, "local_ranks");
    job->throttled_before_s = json_number_value(json_object_get(state, "throttled_s"));
    job->memory.inherited_bytes = fmax(json_get_figure(state, "inherited_bytes"), 0);
    job->memory.unowned_bytes = job->memory.inherited_bytes;
    job->memory.possible_bytes = fmax(json_get_figure(state, "possible_bytes"), 0);
    job->alias = xstrdup(json_get_text(state, "alias"));
    job->added_tags = json_copy(json_object_get(state, "added_tags"));
    take_flags(job, (int)integer(state, "flags"));
    take_ending(job, json_object_get(state, "ending"));
    job_facts_from_json(job, json_object_get(state, "facts"));
    if (waited)
        *waited = integer(state, "flags") & FLAG_WAITING && !job_is_located(job);
    if (json_get_text(state, "program")) {
        struct program_id program = {.language = (int)integer(state, "language")};
        snprintf(program.name, sizeof(program.name), "%s", json_get_text(state, "program"));
        programs_add(&job->tasks.programs, &program, json_get_figure(state, "program_s"));
    }
    if (!job->earlier_boot)
        take_cgroups(job, json_object_get(state, "cgroups"));
    return job;
}
