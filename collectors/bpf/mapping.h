/* BPF maps in this process's memory. Using them takes no call of bpf(), which some kernels refuse
 * to a process without privilege. */
#pragma once

#include <sys/mman.h>

/* `writable` is PROT_WRITE or 0. NULL on failure, with errno set; unmap() takes that too. */
void *map_shared(int fd, off_t offset, size_t size, int writable);
void unmap(void *map, size_t size);

/* A ring buffer whose records only make its descriptor readable. A zeroed one is closed. */
struct wakeups {
    unsigned long *read, *written; /* the ring's two positions */
};

/* Close it even on failure. */
int wakeups_open(struct wakeups *wakeups, int fd);
void wakeups_close(struct wakeups *wakeups);
void wakeups_clear(struct wakeups *wakeups);
