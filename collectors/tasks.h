/* Processes and threads, from /proc. Nothing here blocks but process_read_private(). */
#pragma once

#include "collectors/cgroup.h"
#include "collectors/memory.h"
#include "collectors/process_io.h"
#include "lib/accounting/command_line.h"
#include "lib/accounting/job_environment.h"

struct task_stat {
    char name[16];
    int parent, cpu; /* where it last ran */
    bool kernel;
    bool forked;                /* it has run no program since it was forked */
    bool exiting;               /* a zombie too */
    bool ignores_children;      /* by SIGCHLD's disposition, so it waits for none */
    double own_ns, children_ns; /* in steps of 10 ms */
    uint64_t start_ticks;       /* since boot; with the pid, it names one process for good */
};

/* Of the whole process where `tid` is 0. */
int task_read_stat(int proc_fd, int pid, int tid, struct task_stat *stat);

/* Pids come again, so a process is known by its pid together with its start. */
struct process_id {
    int pid;
    uint64_t start_ticks;
};
bool process_exists(int proc_fd, struct process_id process);

/* Parses the text of a stat file. */
int task_parse_stat(const char *text, struct task_stat *stat);

/* A thread's exact time on a CPU and waiting for one; fails on kernels that do not keep them. */
int task_read_times(int proc_fd, int pid, int tid, double *cpu_ns, double *wait_ns);
bool task_affinity(int tid, struct cpus *cpus);

struct process_status {
    int64_t uid;
    bool has_memory; /* false for a zombie and for a kernel thread */
};
int process_read_status(int proc_fd, int pid, struct process_status *status);

/* How long ago a process of that start_ticks began. */
int64_t process_age_ns(uint64_t start_ticks);

void process_add_threads(int proc_fd, int pid, struct pids *tids);

/* Adds the process and all its descendants. */
void process_add_tree(int proc_fd, int pid, struct pids *pids);
void process_add_all(int proc_fd, struct pids *pids);
bool process_descends_from(int proc_fd, int pid, int ancestor);

#define NUMA_LIMIT 64

/* What only a privileged process may read of another's, and no more of it than is needed. */
enum {
    PRIVATE_EXE = 1,
    PRIVATE_ENVIRONMENT = 2,
    PRIVATE_MEMORY = 4,
    PRIVATE_SHARE = 8,
    PRIVATE_IO = 1 << 8
};
struct process_private {
    struct program_id program;
    char job_variables[JOB_VARIABLES_BYTES]; /* from job_environment_select() */
    size_t job_variables_size;
    int64_t ranks, local_ranks, nodes, cpus_on_node; /* 0 where the environment does not say */
    int64_t rank;                                    /* this process's own, among those `ranks` */
    bool has_rank;
    double numa_bytes[NUMA_LIMIT];
    struct io_bytes io;
    struct process_share share;
    bool borrows_memory; /* it runs in its parent's address space, and `share` is not read */
    int64_t cost_ns;     /* the CPU time that reading `share` or `io` took */
};
void process_read_private(int proc_fd, int pid, unsigned wanted, struct process_private *facts);

/* Parses an environment block, which has a NUL after its `size` bytes, and a line of numa_maps. */
void process_parse_environment(const char *block, size_t size, struct process_private *facts);
void process_parse_mapping(const char *line, struct process_private *facts);
