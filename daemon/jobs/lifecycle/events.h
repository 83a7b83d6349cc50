/* What hooks, the spool and the cgroup watcher tell the lifecycle. */
#pragma once

#include "daemon/caller.h"
#include "daemon/jobs/lifecycle/ended_runs.h"
#include "lib/accounting/cgroup_pattern.h"

enum event_kind {
    EVENT_HOOK,           /* a start or an end: from a hook, the spool or a client */
    EVENT_CGROUP_MADE,    /* a job's cgroup, or a step's folder in it, is new */
    EVENT_CGROUP_FOUND,   /* it was there before the last sample; what it has used is not known */
    EVENT_CGROUP_CHANGED, /* one of its files changed, as when its first task came */
    EVENT_CGROUP_REMOVED, /* any folder has gone, or was renamed */
};

/* The sender has checked the caller's right to all that this names. */
struct hook_event {
    struct caller caller;
    struct job_event fields;
    struct cgroup cgroup;       /* the lifecycle may take its path */
    uint64_t pid_start;         /* of the process fields.pid, whose owner is process_uid */
    int64_t process_uid;        /* -1 where there is no such process */
    struct task_timers *timers; /* of that process, or NULL; the lifecycle may take them */
};

struct cgroup_event {
    const char *id; /* as the path has it, so it may be an alias; NULL for a removal */
    int64_t uid;    /* -1 where the path does not say */
    const char *path;
    const char *step;  /* the name of the step in `path` that is meant, or NULL */
    int64_t after_ns;  /* it happened after this time, on the monotonic clock */
    bool lacks_server; /* `id` is PBS's, as pattern_pbs_id() spells it */
};

/* Every event is safe to repeat. The sender owns it, and keeps it until `done` is called. */
struct lifecycle_event {
    enum event_kind kind;
    union {
        struct hook_event hook;
        struct cgroup_event cgroup;
    };
    void (*done)(struct lifecycle_event *event); /* it may free the event, but send no other */

    /* The result of a hook: 0, -ENOENT, -EDQUOT or -EBUSY. */
    int result;
    struct error error;
    int64_t key;     /* of the run */
    uint64_t ticket; /* the writer's: once it is committed, so is the event */

    /* The lifecycle's own. */
    struct run_search search;
    char pbs_id[JOB_ID_LIMIT + 1];
    struct lifecycle_event *next;
};
