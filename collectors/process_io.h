/* The storage I/O of a changing set of processes, from /proc/PID/io. That file includes the
 * children that a process has waited for, so brief ones count too. */
#pragma once

#include "collectors/file.h"

struct io_bytes {
    double read, written;
};

/* NAN where it cannot be read. Needs privilege for another user's process, and may block. */
struct io_bytes process_read_io(int proc_fd, int pid);

/* Whether this kernel keeps such accounts. */
bool process_io_is_kept(int proc_fd);

struct process_io {
    int pid, parent;
    uint64_t start_ticks;
    int64_t born_ns; /* on the monotonic clock */
    struct io_bytes bytes;
};

/* Starts as all zeros. */
struct process_io_set {
    struct process_io *processes; /* as last read */
    size_t count;
    struct io_bytes owed; /* already counted, and yet to show in those that waited */
};

/* Takes the processes as they are now, by pid, and returns what they have done since the last call;
 * NAN if there are none. One that was born before `since_ns` counts from when it is first seen. */
struct io_bytes process_io_advance(struct process_io_set *set, const struct process_io *processes,
                                   size_t count, int64_t since_ns);

/* Leaves it all zeros. */
void process_io_release(struct process_io_set *set);
