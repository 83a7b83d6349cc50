/* What a job's cgroup says, in v2 and in each v1 hierarchy. Paths are absolute folders. */
#pragma once

#include "collectors/bpf/abi.h"
#include "collectors/file.h"
#include "lib/util/cpus.h"

struct cgroup {
    char *path;
    uint64_t inode;
    enum hierarchy hierarchy; /* HIERARCHY_NONE where the BPF program cannot follow it */
};

/* Fails if it is no folder. The caller frees cgroup->path. */
int cgroup_open(const char *path, struct cgroup *cgroup, struct error *error);

/* Whether the same cgroup is still there, and not a new one of that name. */
bool cgroup_exists(const struct cgroup *cgroup);

/* When the folder was made or, for a cgroup, first used; INT64_MAX if that is not known. */
int64_t cgroup_made_us(const char *path);

/* The mount points of v2 and of the v1 hierarchies that schedulers use. */
void cgroup_list_mounts(struct listing *mounts);

/* Each is NAN where this cgroup does not say. */
double cgroup_cpu_ns(const char *path);
double cgroup_throttled_ns(const char *path);
double cgroup_oom_kills(const char *path);
double cgroup_memory_limit(const char *path); /* in bytes; NAN too if it has none */

/* False where it has no cpuset. */
bool cgroup_cpuset(const char *path, struct cpus *cpus);

/* Whether it has no list of its own, which on cgroup v2 stands for its parent's. */
bool cgroup_inherits_cpuset(const char *path);

/* A list of process or thread ids, which holds PID_LIST_LIMIT at most. A zeroed one is empty. */
#define PID_LIST_LIMIT 16384
struct pids {
    int *ids;
    size_t count;
};
void pids_add_text(struct pids *pids, const char *text);
bool pids_have(const struct pids *pids, int id);
void pids_release(struct pids *pids);
#define AUTO_PIDS __attribute__((cleanup(pids_release)))

/* Adds the processes in it and below it. */
void cgroup_add_pids(const char *path, struct pids *pids);
bool cgroup_has_tasks(const char *path);
