#include "collectors/perf/perf_group.h"

#include <sys/resource.h>

#include "collectors/source.h"

/* Counters leave this many to the database and to clients. */
#define SPARE_DESCRIPTORS 100

const struct event_code *native_code(const struct native_event *native, int cpu)
{
    for (size_t i = 0; i < native->n_codes; i++)
        if (!native->codes[i].cpus || cpus_has(native->codes[i].cpus, cpu))
            return &native->codes[i];
    return NULL;
}

int perf_open_sparing(struct host *host, const struct perf_request *request, int leader)
{
    struct rlimit files;
    int fd = host->perf_open(host, request, leader);
    if (fd < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        (rlim_t)fd + SPARE_DESCRIPTORS <= files.rlim_cur)
        return fd;
    host->perf_close(host, fd);
    return -EMFILE;
}

int group_add(struct perf_group *group, struct host *host, const struct event_code *code, int cpu,
              size_t native)
{
    if (!code)
        return -ENOENT;
    if (group->count == GROUP_LIMIT)
        return -E2BIG;
    struct perf_request request = {
        code->type,         code->config,         code->config1,    code->config2,
        code->exclude_user, code->exclude_kernel, code->exclude_hv, cpu,
    };
    int fd = perf_open_sparing(host, &request, group->count ? group->fds[0] : -1);
    if (fd < 0)
        return fd;
    group->fds[group->count] = fd;
    group->natives[group->count++] = (uint8_t)native;
    return 0;
}

int group_enable(const struct perf_group *group, struct host *host, bool enable)
{
    return group->count ? host->perf_enable(host, group->fds[0], enable) : 0;
}

void group_read(struct perf_group *group, struct host *host, struct exact_reading *deltas)
{
    struct group_values now;
    if (!group->count)
        return;
    /* A group whose CPU has been offline falls apart, and then reads as its leader alone. */
    if (host->perf_read(host, group->fds[0], &now) < 0 || now.count != group->count) {
        memset(deltas, 0, group->count * sizeof(*deltas));
        return;
    }
    for (size_t i = 0; i < group->count; i++) {
        deltas[i] = (struct exact_reading){now.values[i] - group->last[i],
                                           now.enabled_ns - group->last_enabled_ns,
                                           now.running_ns - group->last_running_ns};
        group->last[i] = now.values[i];
    }
    group->last_enabled_ns = now.enabled_ns;
    group->last_running_ns = now.running_ns;
}

void group_close(struct perf_group *group, struct host *host)
{
    while (group->count)
        host->perf_close(host, group->fds[--group->count]);
    *group = (struct perf_group){0};
}

struct refusal group_refusal(int error)
{
    switch (-error) {
    case EACCES:
    case EPERM:
        return (struct refusal){"counting on whole CPUs needs privilege (perf_event_paranoid)",
                                remedy_privilege};
    case ENOENT:
    case ENODEV:
    case EOPNOTSUPP:
        return (struct refusal){
            "this machine has no such counter",
            "In a virtual machine, pass the PMU through (QEMU: -cpu host,pmu=on). Otherwise choose "
            "another event: coretally events list."};
    case EMFILE:
    case ENFILE:
        return (struct refusal){"the limit on open files is too low",
                                "Raise the hard limit (LimitNOFILE= in the service)."};
    case E2BIG:
        return (struct refusal){"it needs more counters at once than this PMU has free",
                                "Free one with sysctl kernel.nmi_watchdog=0, or count its parts."};
    case EBUSY:
        return (struct refusal){"another program holds the PMU for itself", "Stop that program."};
    case ENOSYS:
        return (struct refusal){"perf_event_open is missing or filtered out",
                                "Allow that system call in the container or the service."};
    default:
        return (struct refusal){"the kernel refused its encoding",
                                "Check it with coretally events show."};
    }
}
