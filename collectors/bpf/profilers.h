/* The reader of the BPF program that notices profilers. It needs no privilege and never blocks. */
#pragma once

#include "collectors/bpf/profilers_abi.h"
#include "collectors/bpf/profilers_load.h"
#include "lib/util/cpus.h"

/* A profiler is listed for so long after it has closed its events, since many open them again. */
#define PROFILER_LINGER_NS (PROFILER_QUIET_NS + 50 * NS_PER_MS)

/* A process whose work is counted with the cores' hardware counters. */
struct profiler {
    int pid;
    uint32_t uid; /* of whoever opened them */
    enum profiler_kind kind;
    struct cpus cpus; /* where its counted threads may run; empty if it has ended */
    bool recent;      /* it opened or closed them within the time that they linger */
    bool closed;      /* it has none open, and so may have ended */
    int parent;       /* of whoever opened them, or 0 */
};

struct profilers;

/* Takes the descriptors from profilers_load(), even on failure. */
int profilers_open(int cpus, const int fds[PROFILERS_FD_COUNT], struct profilers **profilers,
                   struct error *error);
void profilers_close(struct profilers *profilers);

/* Readable when the list has changed. */
int profilers_wakeup_fd(const struct profilers *profilers);

/* The present ones, which the caller frees. The caller must list them again at `again_ns`, unless
 * that is 0: until then a change need not make the descriptor readable. */
size_t profilers_list(struct profilers *profilers, int64_t now_ns, struct profiler **list,
                      int64_t *again_ns);
