#include "collectors/host.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "collectors/file.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

struct kernel {
    struct host host;
    int online_fd, stat_fd;
};

static int or_errno(long result)
{
    return result < 0 ? -errno : (int)result;
}

static int perf_open(UNUSED struct host *host, const struct perf_request *request, int leader)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = request->type,
        .config = request->config,
        .config1 = request->config1,
        .config2 = request->config2,
        .exclude_user = request->exclude_user,
        .exclude_kernel = request->exclude_kernel,
        .exclude_hv = request->exclude_hv,
        .disabled = leader < 0,
        .inherit = request->pid != 0,
        .sample_period = request->sample_period,
        /* A timer falls behind for as long as it is off its CPU. */
        .pinned = request->sample_period != 0,
        .read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
    };
    return or_errno(syscall(SYS_perf_event_open, &attr, request->pid ? request->pid : -1,
                            request->cpu, leader, PERF_FLAG_FD_CLOEXEC));
}

static int meter_open(struct host *host, const char *path)
{
    return or_errno(openat(host->meter_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

static int stats_open(struct host *host, enum stats_file file, const char *name)
{
    if (file != STATS_LUSTRE)
        return or_errno(openat(host->proc_fd, file == STATS_MOUNTS ? "1/mountstats" : "1/mountinfo",
                               O_RDONLY | O_CLOEXEC));
    if (strchr(name, '/') || *name == '.')
        return -EPERM;
    AUTO_FREE char *path = xasprintf("kernel/debug/lustre/llite/%s/stats", name);
    return meter_open(host, path);
}

static int msr_open(UNUSED struct host *host, int cpu)
{
    char path[32];
    snprintf(path, sizeof(path), "/dev/cpu/%d/msr", cpu);
    return or_errno(open(path, O_RDONLY | O_CLOEXEC));
}

static int perf_read(UNUSED struct host *host, int leader, struct group_values *values)
{
    int length = or_errno(read(leader, values, sizeof(*values)));
    return length < 0 ? length : length > (int)offsetof(struct group_values, values) ? 0 : -ENODATA;
}

static int perf_enable(UNUSED struct host *host, int leader, bool enable)
{
    return or_errno(ioctl(leader, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0));
}

static void perf_close(UNUSED struct host *host, int fd)
{
    close(fd);
}

static int read_online(struct host *host, struct cpus *online)
{
    /* With every other CPU offline, each is listed by itself. */
    char text[5 * CPU_LIMIT];
    int result = file_reread(((struct kernel *)host)->online_fd, text, sizeof(text));
    return result < 0 ? result : cpus_parse(text, online, NULL);
}

static int read_stat(struct host *host, struct buf *text)
{
    /* Only the lines of CPUs are wanted, and they come first. */
    size_t room = 160 * ((size_t)host->cpu_limit + 1);
    buf_clear(text);
    return file_reread(((struct kernel *)host)->stat_fd, buf_reserve(text, room), room);
}

static int64_t monotonic_ns(UNUSED struct host *host)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static int64_t wall_us(UNUSED struct host *host)
{
    return clock_ns(CLOCK_REALTIME) / NS_PER_US;
}

static void destroy(struct host *host)
{
    struct kernel *kernel = (struct kernel *)host;
    close_fd(&kernel->online_fd);
    close_fd(&kernel->stat_fd);
    close_fd(&host->sys_fd);
    close_fd(&host->meter_fd);
    close_fd(&host->proc_fd);
    free(kernel);
}

int host_create(const char *meter_root, struct host **host, struct error *error)
{
    const int folder = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    int meter_fd = open(meter_root, folder);
    if (meter_fd < 0)
        return FAIL(error, errno, "sysfs: cannot open %s: %m", meter_root);

    struct kernel *kernel = xcalloc(1, sizeof(*kernel));
    kernel->host = (struct host){
        .sys_fd = open("/sys", folder),
        .meter_fd = meter_fd,
        .proc_fd = open("/proc", folder),
        .real = true,
        .perf_open = perf_open,
        .meter_open = meter_open,
        .stats_open = stats_open,
        .msr_open = msr_open,
        .perf_read = perf_read,
        .perf_enable = perf_enable,
        .perf_close = perf_close,
        .read_online = read_online,
        .read_stat = read_stat,
        .monotonic_ns = monotonic_ns,
        .wall_us = wall_us,
        .destroy = destroy,
    };
    kernel->host.cpuinfo_fd = kernel->host.proc_fd;
    kernel->online_fd = open("/sys/devices/system/cpu/online", O_RDONLY | O_CLOEXEC);
    kernel->stat_fd = open("/proc/stat", O_RDONLY | O_CLOEXEC);

    char text[4096];
    struct cpus possible = {0};
    file_read(kernel->host.sys_fd, text, sizeof(text), "devices/system/cpu/possible");
    if (cpus_parse(text, &possible, NULL) < 0)
        kernel->host.cpu_limit = CPU_LIMIT;
    CPUS_FOREACH (cpu, &possible)
        kernel->host.cpu_limit = cpu + 1;
    if (!kernel->host.cpu_limit || kernel->online_fd < 0 || kernel->stat_fd < 0) {
        destroy(&kernel->host);
        return FAIL(error, ENOENT, "cannot read the list of CPUs: /sys and /proc must be mounted");
    }
    *host = &kernel->host;
    return 0;
}
