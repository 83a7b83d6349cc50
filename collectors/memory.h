/* What cgroups and processes hold of memory that the kernel cannot drop: anonymous pages, shared
 * memory and huge pages. All figures are in bytes. */
#pragma once

#include "collectors/file.h"

struct cgroup_memory {
    double needed; /* without hugetlbfs, which most kernels do not charge to it */
    double usage;  /* with file cache and the kernel's own */
    double peak;   /* the highest usage so far; NAN on cgroup v2 before Linux 5.19 */
};

/* Includes the cgroups below it. False where it has no memory controller. */
bool cgroup_read_memory(const char *path, struct cgroup_memory *memory);

/* From the kernel's counters, which are cheap to read but count a page in every process that maps
 * it. */
struct process_memory {
    int pid, parent;
    double anon, shmem, hugetlb;
    double program; /* the size of its code, which changes when it runs another program */
};

/* False if it has ended, or is the kernel's. */
bool process_read_memory(int proc_fd, int pid, struct process_memory *memory);

/* From a walk of its page tables. A page that n processes map counts as 1/n in `anon` and `shmem`.
 */
struct process_share {
    bool known;
    double anon, shmem, private_anon;
    double private_hugetlb, shared_hugetlb;
};

/* Needs privilege for another user's process, may block, and costs about 10 ms for each GiB. */
void process_read_share(int proc_fd, int pid, struct process_share *share);

/* Whether two processes have one address space, as after vfork(). Needs the same privilege. */
bool processes_share_memory(int pid, int other);

/* All shared memory and tmpfs files on this node. */
double node_shared_memory(void);
