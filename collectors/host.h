/* The one seam between the collectors and the kernel. Tests link another host_create(). */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/cpus.h"

/* An event on one CPU, for all tasks. Reads give the group format with both times. */
struct perf_request {
    uint32_t type;
    uint64_t config, config1, config2;
    bool exclude_user, exclude_kernel, exclude_hv;
    int cpu;
    uint64_t sample_period; /* 0 for one that only counts */
    int pid;                /* if not 0, it is on every CPU, for that task and all that it starts */
};

/* What a read of a group's leader returns. */
#define GROUP_LIMIT 32
struct group_values {
    uint64_t count, enabled_ns, running_ns;
    uint64_t values[GROUP_LIMIT];
};

/* The files with file systems' statistics: init's mountinfo and mountstats, which show mounts that
 * the daemon's sandbox hides, and a Lustre mount's. */
enum stats_file { STATS_MOUNTINFO, STATS_MOUNTS, STATS_LUSTRE };

struct host {
    int sys_fd;   /* /sys */
    int meter_fd; /* where energy meters are looked for; usually /sys too */
    int proc_fd;
    int cpuinfo_fd; /* the folder whose `cpuinfo` says what CPU this is; usually proc_fd */
    int cpu_limit;  /* one more than the highest possible CPU number */

    /* These need privilege: the daemon points them at its helper. Each returns a descriptor or a
     * negative errno. A new leader (`leader` -1) starts disabled. */
    int (*perf_open)(struct host *host, const struct perf_request *request, int leader);
    int (*meter_open)(struct host *host, const char *path);
    int (*msr_open)(struct host *host, int cpu);
    /* Any thread. `name` is that of a Lustre mount, or "". */
    int (*stats_open)(struct host *host, enum stats_file file, const char *name);
    struct helper *helper;
    bool real; /* whether BPF sees this machine */

    int (*perf_read)(struct host *host, int leader, struct group_values *values);
    int (*perf_enable)(struct host *host, int leader, bool enable);
    void (*perf_close)(struct host *host, int fd);
    int (*read_online)(struct host *host, struct cpus *online);
    int (*read_stat)(struct host *host, struct buf *text); /* /proc/stat; replaces `text` */
    int64_t (*monotonic_ns)(struct host *host);
    int64_t (*wall_us)(struct host *host); /* any thread */
    void (*destroy)(struct host *host);
};

/* `meter_root` is the --sysfs folder. */
int host_create(const char *meter_root, struct host **host, struct error *error);
