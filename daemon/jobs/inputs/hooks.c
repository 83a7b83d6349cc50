#include "daemon/jobs/inputs/hooks.h"

#include <sys/stat.h>

#include "collectors/tasks.h"

static int open_targets(struct hook_event *hook, const struct host *host, struct error *error)
{
    const struct job_event *event = &hook->fields;
    struct task_stat stat;
    struct process_status status;
    CPUS_FOREACH (cpu, &event->cpus)
        if (cpu >= host->cpu_limit)
            return FAIL(error, EINVAL, "the field \"cpus\" names CPU %d, but this node has 0-%d",
                        cpu, host->cpu_limit - 1);
    /* What a past event pointed at may be gone, and its run is still worth recording. */
    bool past = event->time_us;
    if (event->cgroup && cgroup_open(event->cgroup, &hook->cgroup, error) < 0 && !past)
        return -EINVAL;
    if (event->pid > 0 && !past) {
        if (task_read_stat(host->proc_fd, (int)event->pid, 0, &stat) < 0 ||
            process_read_status(host->proc_fd, (int)event->pid, &status) < 0)
            return FAIL(error, EINVAL, "the field \"pid\": there is no process %d",
                        (int)event->pid);
        hook->pid_start = stat.start_ticks;
        hook->process_uid = status.uid;
    }
    return 0;
}

static bool owns_process(const struct host *host, int64_t uid, int64_t pid)
{
    /* The folder of a process that runs a set-uid program is root's, whoever started it. */
    char folder[32];
    struct stat status;
    snprintf(folder, sizeof(folder), "%d", (int)pid);
    return fstatat(host->proc_fd, folder, &status, 0) == 0 && status.st_uid == uid;
}

static int check_rights(const struct hook_event *hook, const struct host *host, struct error *error)
{
    const struct caller *caller = &hook->caller;
    const struct job_event *event = &hook->fields;
    struct stat status;
    struct cpus allowed;
    const struct cgroup *cgroup = &hook->cgroup;
    if (event->uid >= 0 && event->uid != caller->uid)
        return FAIL(error, EPERM, "only an admin may give a job to another uid");
    if (event->pause || event->alias)
        return FAIL(error, EPERM, "only an admin may set the field \"%s\"",
                    event->pause ? "pause" : "alias");
    if (event->action == JOB_END)
        return 0;
    if (event->pid > 0 &&
        (hook->process_uid != caller->uid || !owns_process(host, caller->uid, event->pid)))
        return FAIL(error, EPERM, "process %d is not yours", (int)event->pid);
    /* A folder that only looks like a cgroup could list anyone's processes. */
    if (event->cgroup && (!cgroup->path || cgroup->hierarchy == HIERARCHY_NONE ||
                          stat(cgroup->path, &status) < 0 || status.st_uid != caller->uid))
        return FAIL(error, EPERM, "%s is not a cgroup of yours", event->cgroup);
    if (event->has_cpus && !(event->pid > 0 && task_affinity((int)event->pid, &allowed) &&
                             cpus_within(&event->cpus, &allowed)))
        return FAIL(error, EPERM,
                    "only an admin may claim CPUs; give the \"pid\" of your process, which may run "
                    "on them, or use coretally run");
    return 0;
}

int hook_event_check(struct hook_event *hook, const struct host *host, struct error *error)
{
    hook->process_uid = -1;
    int result = hook->fields.action == JOB_END ? 0 : open_targets(hook, host, error);
    /* A user is not told whether a folder that is not theirs exists. */
    if (!hook->caller.admin && (result == 0 || hook->fields.cgroup) &&
        check_rights(hook, host, error) < 0)
        return -EPERM;
    return result;
}

void hook_event_release(struct hook_event *hook)
{
    free(TAKE(hook->cgroup.path));
    task_timers_free(TAKE(hook->timers));
}
