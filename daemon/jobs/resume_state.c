#include "daemon/jobs/resume_state.h"

#include <systemd/sd-id128.h>

#include "lib/util/alloc.h"

static const char *boot_id(char text[SD_ID128_STRING_MAX])
{
    sd_id128_t id = SD_ID128_NULL;
    sd_id128_get_boot(&id);
    return sd_id128_to_string(id, text);
}

static json_t *load(const struct run *run)
{
    return run->resume ? json_loads(run->resume, 0, NULL) : NULL;
}

static void save(struct run *run, const json_t *state)
{
    free(run->resume);
    run->resume = json_dumps(state, JSON_COMPACT | JSON_STYLE);
}

static int64_t integer(const json_t *state, const char *key)
{
    return json_integer_value(json_object_get(state, key));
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
    const struct program *top = programs_top(&job->programs);
    AUTO_JSON json_t *state =
        json_pack("{s:s, s:I, s:i, s:o, s:i, s:I, s:I, s:s*, s:o, s:f, s:I, s:i, s:i, s:f}", "boot",
                  boot_id(boot), "origin_ns", (json_int_t)job->origin_ns, "flags", job->flags,
                  "cgroups", cgroups, "pid", job->pid, "pid_start", (json_int_t)job->pid_start,
                  "outer", (json_int_t)job->outer_tag, "alias", job->alias, "program",
                  json_text(top ? top->name : NULL), "program_s", top ? top->cpu_s : 0.0, "gpus",
                  (json_int_t)job->gpu_mask, "processes", job->live_processes, "threads",
                  job->live_threads, "throttled_s", job->throttled_before_s);
    save(job->run, state);
}

void resume_state_read(struct job *job)
{
    AUTO_JSON json_t *state = load(job->run);
    if (!state)
        return;
    job->origin_ns = integer(state, "origin_ns");
    job->flags = integer(state, "flags");
    job->pid = (int)integer(state, "pid");
    job->pid_start = integer(state, "pid_start");
    job->outer_tag = integer(state, "outer");
    job->gpu_mask = integer(state, "gpus");
    job->live_processes = (int)integer(state, "processes");
    job->live_threads = (int)integer(state, "threads");
    job->throttled_before_s = json_number_value(json_object_get(state, "throttled_s"));
    job->alias = xstrdup(json_get_text(state, "alias"));
    if (json_get_text(state, "program"))
        programs_add(&job->programs, json_get_text(state, "program"),
                     json_get_figure(state, "program_s"));
    job->bound = job->run->cpus && cpus_parse(job->run->cpus, &job->cpus, NULL) == 0;

    size_t index;
    json_t *each;
    json_array_foreach (json_object_get(state, "cgroups"), index, each) {
        int64_t hierarchy = integer(each, "hierarchy");
        if (job->n_cgroups < JOB_CGROUP_LIMIT && json_get_text(each, "path") &&
            hierarchy >= HIERARCHY_NONE && hierarchy < HIERARCHY_COUNT)
            job->cgroups[job->n_cgroups++] = (struct cgroup){xstrdup(json_get_text(each, "path")),
                                                             integer(each, "inode"), hierarchy};
    }
}

bool resume_state_is_current(const struct run *run)
{
    char boot[SD_ID128_STRING_MAX];
    AUTO_JSON json_t *state = load(run);
    return streq(json_get_text(state, "boot"), boot_id(boot));
}

unsigned resume_state_flags(const struct run *run)
{
    AUTO_JSON json_t *state = load(run);
    return integer(state, "flags");
}

void resume_state_add_flags(struct run *run, unsigned flags)
{
    AUTO_JSON json_t *state = load(run);
    if (json_object_set_new(state, "flags", json_integer(integer(state, "flags") | flags)) == 0)
        save(run, state);
}

bool resume_state_has_cgroup(const struct run *run, const struct cgroup *cgroup)
{
    AUTO_JSON json_t *state = resume_state_is_current(run) ? load(run) : NULL;
    size_t index;
    json_t *each;
    json_array_foreach (json_object_get(state, "cgroups"), index, each)
        if (streq(json_get_text(each, "path"), cgroup->path) &&
            (uint64_t)integer(each, "inode") == cgroup->inode)
            return true;
    return false;
}
