#include "collectors/memory.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#define KIB 1024.0

/* The number after a line's first word, or NAN. `text` begins with a newline. */
static double line_value(const char *text, const char *prefix, const char *name)
{
    char key[64];
    int length = snprintf(key, sizeof(key), "\n%s%s", prefix, name);
    const char *line = strstr(text, key);
    return line ? strtod(line + length, NULL) : NAN;
}

bool cgroup_read_memory(const char *path, struct cgroup_memory *memory)
{
    char text[8192] = "\n";
    if (file_read(AT_FDCWD, text + 1, sizeof(text) - 1, "%s/memory.stat", path) < 0)
        return false;
    bool v1 = strstr(text, "\ntotal_rss ");
    const char *all = v1 ? "total_" : "";
    double counted = line_value(text, all, v1 ? "rss " : "anon ") + line_value(text, all, "shmem ");
    /* The reclaim lists lag behind the counters, but only they show locked file pages. */
    double listed = line_value(text, all, "active_anon ") +
                    line_value(text, all, "inactive_anon ") + line_value(text, all, "unevictable ");
    *memory = (struct cgroup_memory){
        .needed = fmax(counted, listed),
        .usage = file_number(AT_FDCWD, "%s/memory.%s", path, v1 ? "usage_in_bytes" : "current"),
        .peak = file_number(AT_FDCWD, "%s/memory.%s", path, v1 ? "max_usage_in_bytes" : "peak"),
    };
    return !isnan(memory->needed);
}

bool process_read_memory(int proc_fd, int pid, struct process_memory *memory)
{
    char text[8192];
    if (file_read(proc_fd, text, sizeof(text), "%d/status", pid) < 0 || !strstr(text, "\nRssAnon:"))
        return false;
    *memory = (struct process_memory){
        .pid = pid,
        .parent = (int)fmax(line_value(text, "", "PPid:"), 0),
        .anon = KIB * line_value(text, "", "RssAnon:"),
        .shmem = KIB * line_value(text, "", "RssShmem:"),
        .hugetlb = KIB * fmax(line_value(text, "", "HugetlbPages:"), 0),
        .program = KIB * line_value(text, "", "VmExe:"),
    };
    return true;
}

void process_read_share(int proc_fd, int pid, struct process_share *share)
{
    char text[4096] = "";
    file_read(proc_fd, text, sizeof(text), "%d/smaps_rollup", pid);
    double anon = KIB * line_value(text, "", "Pss_Anon:");
    *share = (struct process_share){0};
    if (isnan(anon))
        return;
    *share = (struct process_share){
        .known = true,
        .anon = anon,
        .shmem = KIB * line_value(text, "", "Pss_Shmem:"),
        .private_anon = fmin(KIB * line_value(text, "", "Private_Dirty:"), anon),
        .private_hugetlb = KIB * line_value(text, "", "Private_Hugetlb:"),
        .shared_hugetlb = KIB * line_value(text, "", "Shared_Hugetlb:"),
    };
}

bool processes_share_memory(int pid, int other)
{
    return syscall(SYS_kcmp, pid, other, KCMP_VM, 0, 0) == 0;
}

double node_shared_memory(void)
{
    struct sysinfo node;
    return sysinfo(&node) == 0 ? (double)node.sharedram * node.mem_unit : NAN;
}
