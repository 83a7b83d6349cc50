/* The one process that keeps privilege. It opens counters, meters and the BPF program on narrow
 * requests and passes the descriptors back, and it reads a few facts from other users' processes.
 * Where the kernel asks privilege for the use of BPF descriptors too, it makes those calls.
 * It starts the program that reads users' symbols. It ends when the daemon does. */
#pragma once

#include "collectors/bpf/call.h"
#include "collectors/bpf/load.h"
#include "collectors/bpf/profilers_load.h"
#include "collectors/host.h"
#include "collectors/profile/symbol_table.h"
#include "collectors/tasks.h"

struct helper;

/* Forks, so it must come before any thread. Points a real host's privileged calls at the helper. */
int helper_start(struct host *host, struct helper **helper, struct error *error);
void helper_stop(struct helper *helper);

/* Hangs up if the helper dies. */
int helper_fd(const struct helper *helper);
int helper_pid(const struct helper *helper);

/* As exact_load(). For the event loop's thread, like the host's calls. */
int helper_load_exact(struct helper *helper, const struct exact_shape *shape,
                      int fds[EXACT_FD_COUNT], struct error *error);

/* As exact_call(), on the same thread. */
int helper_call_exact(struct helper *helper, struct exact_call *call, void *keys, void *values);

/* As profilers_load(), on the same thread. */
int helper_load_profilers(struct helper *helper, int cpus, int fds[PROFILERS_FD_COUNT],
                          struct error *error);

/* As process_read_private(). May block, on a channel of its own: for one worker thread. */
void helper_read_process(struct helper *helper, int pid, unsigned wanted,
                         struct process_private *facts);

/* As the host's perf_open(), for an event of a task. The kernel may take tens of milliseconds over
 * that, so it is for any thread but the event loop's. */
int helper_open_task_timer(struct helper *helper, const struct perf_request *request);

/* Has the symbol program started with those descriptors, and does not wait for that. */
int helper_read_symbols(struct helper *helper, const int fds[SYMBOL_FD_COUNT]);

/* Why that cannot work; or NULL. */
const char *helper_symbols_fault(const struct helper *helper);
