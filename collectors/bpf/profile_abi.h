/* The records in which the BPF program tells where tasks were. None holds a kernel address. */
#pragma once

#include "collectors/bpf/abi.h"

/* The build knows where a timer's context has the program counter on these. */
#if defined(__x86_64__) || defined(__aarch64__)
#define LEAF_SUPPORTED 1
#else
#define LEAF_SUPPORTED 0
#endif

#define LEAF_PATH_BYTES 512
#define LEAF_NAME_BYTES 256

/* The first member of each record. */
enum leaf_kind { LEAF_SAMPLE, LEAF_FILE };

enum {
    LEAF_IN_KERNEL = 1,
    LEAF_IN_VDSO = 2,
    LEAF_ANONYMOUS = 4,   /* in memory that is no file's, as a JIT compiler's code is */
    LEAF_SET_UID = 8,     /* the task has rights that are not its user's */
    LEAF_BY_TASK = 16,    /* a task's timer took it, and not a CPU's */
    LEAF_HAS_EVENTS = 32, /* the task has perf events of its own, such as that timer */
    LEAF_IN_EXEC = 64,    /* its new program has no environment yet */
    LEAF_IN_POLL = 128,   /* in the system call poll(), epoll_wait() or their like */
};

/* A key stands for one version of a file, as one user maps it; 0 is none. */
struct leaf_place {
    abi_u64 file_key, offset; /* of an instruction, in that file */
    abi_u64 start, end;       /* of the mapping */
};

struct leaf_sample {
    abi_u32 kind, flags;
    abi_u64 owner, time_ns;
    abi_u64 period_ns; /* of the timer */
    abi_u64 process;   /* changes with an exec, and when the pid comes again */
    abi_u64 program_key;
    struct leaf_place code;
    struct leaf_place yielder; /* what called sched_yield(), if the task is there */
    abi_u32 pid, tid, uid, cpu;
};

struct file_version {
    abi_u64 inode, size, modified_ns, changed_ns;
};

/* It comes before the first sample that has its key, and may come again. */
struct leaf_file {
    abi_u32 kind, gid;
    abi_u64 key;
    struct file_version version;
    abi_u32 parent; /* of the process */
    abi_u32 length;
    /* The file's name and then its folders', upwards, each ended by a NUL. They may stop short. */
    char names[LEAF_PATH_BYTES + LEAF_NAME_BYTES];
};

/* The size of the ring, a power of two: what about 30 ticks of that many busy CPUs need, or more.
 */
static inline abi_u32 leaf_ring_bytes(abi_u32 cpus)
{
    abi_u32 bytes = 128 << 10;
    while (bytes < cpus * 4096)
        bytes *= 2;
    return bytes;
}
