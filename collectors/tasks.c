#include "collectors/tasks.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>

#include "lib/accounting/node_count.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/text.h"

#define PF_EXITING 0x00000004
#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000
#define ENVIRONMENT_LIMIT (4 << 20)

static double ticks_to_ns(double ticks)
{
    return ticks * NS_PER_S / (double)sysconf(_SC_CLK_TCK);
}

int task_parse_stat(const char *text, struct task_stat *stat)
{
    /* Numbered as in proc(5). */
    enum { PPID = 4, FLAGS = 9, UTIME = 14, STIME, CUTIME, CSTIME, START = 22 };
    enum { SIGIGNORE = 33, PROCESSOR = 39 };
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open || strlen(close) < 4)
        return -EINVAL;
    uint64_t fields[PROCESSOR + 1] = {0};
    char *at = (char *)close + 3;
    for (int field = PPID; field <= PROCESSOR; field++)
        fields[field] = strtoull(at, &at, 10);
    *stat = (struct task_stat){
        .parent = (int)(fields[PPID] & INT_MAX),
        .cpu = (int)(fields[PROCESSOR] % CPU_LIMIT),
        .kernel = fields[FLAGS] & PF_KTHREAD,
        .forked = fields[FLAGS] & PF_FORKNOEXEC,
        .exiting = fields[FLAGS] & PF_EXITING,
        .ignores_children = fields[SIGIGNORE] & 1 << (SIGCHLD - 1),
        .own_ns = ticks_to_ns((double)fields[UTIME] + (double)fields[STIME]),
        .children_ns = ticks_to_ns((double)fields[CUTIME] + (double)fields[CSTIME]),
        .start_ticks = fields[START],
    };
    memcpy(stat->name, open + 1, MIN((size_t)(close - open - 1), sizeof(stat->name) - 1));
    return 0;
}

int task_read_stat(int proc_fd, int pid, int tid, struct task_stat *stat)
{
    char text[1024];
    int result = tid ? file_read(proc_fd, text, sizeof(text), "%d/task/%d/stat", pid, tid)
                     : file_read(proc_fd, text, sizeof(text), "%d/stat", pid);
    return result < 0 ? result : task_parse_stat(text, stat);
}

bool process_exists(int proc_fd, struct process_id process)
{
    struct task_stat stat;
    return task_read_stat(proc_fd, process.pid, 0, &stat) == 0 &&
           stat.start_ticks == process.start_ticks;
}

int task_read_times(int proc_fd, int pid, int tid, double *cpu_ns, double *wait_ns)
{
    char text[96], *rest;
    int result = file_read(proc_fd, text, sizeof(text), "%d/task/%d/schedstat", pid, tid);
    if (result < 0)
        return result;
    *cpu_ns = strtod(text, &rest);
    *wait_ns = strtod(rest, NULL);
    return 0;
}

bool task_affinity(int tid, struct cpus *cpus)
{
    return sched_getaffinity(tid, sizeof(*cpus), (cpu_set_t *)(void *)cpus) == 0;
}

int process_read_status(int proc_fd, int pid, struct process_status *status)
{
    char text[8192];
    int result = file_read(proc_fd, text, sizeof(text), "%d/status", pid);
    const char *uid = strstr(text, "\nUid:");
    if (result < 0 || !uid)
        return -ESRCH;
    status->uid = strtoll(uid + strlen("\nUid:"), NULL, 10);
    status->has_memory = strstr(text, "\nVmRSS:");
    return 0;
}

int64_t process_age_ns(uint64_t start_ticks)
{
    return clock_ns(CLOCK_BOOTTIME) - (int64_t)ticks_to_ns((double)start_ticks);
}

static void add_numbered(int proc_fd, const char *folder, struct pids *pids)
{
    AUTO_LISTING struct listing names = {0};
    file_list(proc_fd, &names, "%s", folder);
    for (size_t i = 0; i < names.count; i++)
        pids_add_text(pids, names.names[i]);
}

void process_add_threads(int proc_fd, int pid, struct pids *tids)
{
    char folder[32];
    snprintf(folder, sizeof(folder), "%d/task", pid);
    add_numbered(proc_fd, folder, tids);
}

void process_add_all(int proc_fd, struct pids *pids)
{
    add_numbered(proc_fd, ".", pids);
}

void process_add_tree(int proc_fd, int pid, struct pids *pids)
{
    size_t next = pids->count;
    *APPEND(pids->ids, pids->count) = pid;
    for (; next < pids->count; next++) {
        AUTO_PIDS struct pids tids = {0};
        process_add_threads(proc_fd, pids->ids[next], &tids);
        for (size_t i = 0; i < tids.count; i++) {
            char path[64];
            AUTO_BUF struct buf text = {0};
            snprintf(path, sizeof(path), "%d/task/%d/children", pids->ids[next], tids.ids[i]);
            file_load(proc_fd, path, 8 * (size_t)PID_LIST_LIMIT, &text, NULL);
            pids_add_text(pids, buf_text(&text));
        }
    }
}

bool process_descends_from(int proc_fd, int pid, int ancestor)
{
    struct task_stat stat;
    for (int depth = 0; depth < 256 && pid != ancestor; depth++, pid = stat.parent)
        if (pid <= 1 || task_read_stat(proc_fd, pid, 0, &stat) < 0)
            return false;
    return pid == ancestor;
}

void process_parse_environment(const char *block, size_t size, struct process_private *facts)
{
    /* Under mpirun, Slurm's count is that of the launcher's daemons, so it comes last. */
    static const char *const rank_counts[] = {
        "OMPI_COMM_WORLD_SIZE=", "PMI_SIZE=", "SLURM_STEP_NUM_TASKS=", "FLUX_JOB_SIZE="};
    static const char *const own_ranks[ARRAY_LEN(rank_counts)] = {
        "OMPI_COMM_WORLD_RANK=", "PMI_RANK=", "SLURM_PROCID=", "FLUX_TASK_RANK="};
    const char *own[ARRAY_LEN(rank_counts) + 1] = {0};
    /* The same launchers' counts for this node. Slurm's is 8, 8(x4), or a list if the nodes differ.
     */
    static const char *const local_counts[] = {
        "OMPI_COMM_WORLD_LOCAL_SIZE=", "MPI_LOCALNRANKS=", "SLURM_STEP_TASKS_PER_NODE="};
    int64_t locals[ARRAY_LEN(rank_counts) + 1] = {0};
    size_t best = ARRAY_LEN(rank_counts);
    struct node_count nodes = {0};
    for (const char *entry = block, *value; entry < block + size; entry += strlen(entry) + 1) {
        for (size_t i = 0; i < best; i++)
            if ((value = text_after(entry, rank_counts[i])) &&
                text_to_int(value, 1, INT_MAX, &facts->ranks))
                best = i;
        for (size_t i = 0; i < ARRAY_LEN(local_counts); i++)
            if ((value = text_after(entry, local_counts[i])) && !strchr(value, ','))
                locals[i] = strtoll(value, NULL, 10);
        for (size_t i = 0; i < ARRAY_LEN(own_ranks); i++)
            if ((value = text_after(entry, own_ranks[i])))
                own[i] = value;
        node_count_read(&nodes, entry);
        if ((value = text_after(entry, "SLURM_CPUS_ON_NODE=")))
            text_to_int(value, 1, CPU_LIMIT, &facts->cpus_on_node);
    }
    facts->job_variables_size = job_environment_select(block, size, facts->job_variables);
    facts->nodes = nodes.nodes;
    facts->local_ranks = MAX(locals[best], 0);
    facts->has_rank = own[best] && text_to_int(own[best], 0, facts->ranks - 1, &facts->rank);
}

void process_parse_mapping(const char *line, struct process_private *facts)
{
    /* Libraries lie wherever they were first read, which is none of the job's doing. */
    const char *page = strstr(line, " kernelpagesize_kB=");
    if (!page || !(strstr(line, " anon=") || strstr(line, " dirty=")))
        return;
    double page_bytes = 1024 * strtod(strchr(page, '=') + 1, NULL);
    for (const char *at = line; (at = strstr(at, " N")); at++) {
        char *end;
        unsigned long node = strtoul(at + 2, &end, 10);
        if (end > at + 2 && *end == '=' && node < NUMA_LIMIT)
            facts->numa_bytes[node] += strtod(end + 1, NULL) * page_bytes;
    }
}

static void read_exe(int proc_fd, int pid, struct process_private *facts)
{
    char path[32], target[PATH_MAX];
    snprintf(path, sizeof(path), "%d/exe", pid);
    ssize_t length = readlinkat(proc_fd, path, target, sizeof(target) - 1);
    target[MAX(length, 0)] = '\0';
    char *deleted = strstr(target, " (deleted)");
    if (deleted)
        *deleted = '\0';
    AUTO_BUF struct buf arguments = {0};
    snprintf(path, sizeof(path), "%d/cmdline", pid);
    if (program_runs_another(basename(target)) &&
        file_load(proc_fd, path, ENVIRONMENT_LIMIT, &arguments, NULL) < 0)
        buf_clear(&arguments);
    program_identify(
        &(struct command_line){basename(target), target, buf_text(&arguments), arguments.length},
        &facts->program);
}

static void read_share(int proc_fd, int pid, struct process_private *facts)
{
    int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct task_stat stat;
    facts->borrows_memory = task_read_stat(proc_fd, pid, 0, &stat) == 0 && stat.forked &&
                            processes_share_memory(pid, stat.parent);
    if (!facts->borrows_memory)
        process_read_share(proc_fd, pid, &facts->share);
    facts->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

void process_read_private(int proc_fd, int pid, unsigned wanted, struct process_private *facts)
{
    char path[32];
    *facts = (struct process_private){0};
    if (wanted & PRIVATE_EXE)
        read_exe(proc_fd, pid, facts);
    if (wanted & PRIVATE_IO) {
        int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        facts->io = process_read_io(proc_fd, pid);
        facts->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    }
    if (wanted & PRIVATE_SHARE)
        read_share(proc_fd, pid, facts);
    if (wanted & PRIVATE_ENVIRONMENT) {
        AUTO_BUF struct buf block = {0};
        snprintf(path, sizeof(path), "%d/environ", pid);
        if (file_load(proc_fd, path, ENVIRONMENT_LIMIT, &block, NULL) == 0)
            process_parse_environment(buf_text(&block), block.length, facts);
    }
    if (wanted & PRIVATE_MEMORY) {
        snprintf(path, sizeof(path), "%d/numa_maps", pid);
        int fd = openat(proc_fd, path, O_RDONLY | O_CLOEXEC);
        AUTO_FCLOSE FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
        AUTO_FREE char *line = NULL;
        for (size_t size = 0; maps && getline(&line, &size, maps) > 0;)
            process_parse_mapping(line, facts);
    }
}
