/* The CPU time that a changing set of processes uses, from /proc, for where no cgroup keeps it.
 * Each process is followed by itself, since a plain sum drops when one ends and takes its time
 * along. A process that begins and ends between two reads shows only if another waits for it. */
#pragma once

#include "collectors/cgroup.h"

/* Starts as all zeros. */
struct process_times {
    struct process_time *processes; /* as last read, by pid */
    size_t count;
    int64_t read_ns;  /* when that was, on the monotonic clock; or 0 */
    double ended_ns;  /* already counted, and yet to show as children's time in those that waited */
    bool leaves_gaps; /* one of them ignores SIGCHLD, so it never gets its children's time */
};

/* Returns what `pids` have used since the last call. That is NAN the first time, if there are none,
 * and if a process came or went with an unknown part of its time. With `keep`, a process stays in
 * the set until it ends, as an orphan should. */
double process_times_advance(struct process_times *times, int proc_fd, const struct pids *pids,
                             bool keep);

/* Leaves it all zeros. */
void process_times_release(struct process_times *times);
