#include "collectors/bpf/mapping.h"

#include <errno.h>
#include <unistd.h>

void *map_shared(int fd, off_t offset, size_t size, int writable)
{
    void *map = mmap(NULL, size, PROT_READ | writable, MAP_SHARED, fd, offset);
    return map == MAP_FAILED ? NULL : map;
}

void unmap(void *map, size_t size)
{
    if (map)
        munmap(map, size);
}

int wakeups_open(struct wakeups *wakeups, int fd)
{
    if (!(wakeups->read = map_shared(fd, 0, sizeof(long), PROT_WRITE)) ||
        !(wakeups->written = map_shared(fd, getpagesize(), sizeof(long), 0)))
        return -errno;
    return 0;
}

void wakeups_close(struct wakeups *wakeups)
{
    unmap(wakeups->read, sizeof(long));
    unmap(wakeups->written, sizeof(long));
}

void wakeups_clear(struct wakeups *wakeups)
{
    /* The records say nothing, so they are passed over unread. */
    __atomic_store_n(wakeups->read, __atomic_load_n(wakeups->written, __ATOMIC_ACQUIRE),
                     __ATOMIC_RELEASE);
}
