#include "collectors/bpf/leaf_ring.h"

#include <errno.h>
#include <linux/bpf.h>

/* The kernel shows the ring's pages a second time after its end, so no record is cut in two. */
static size_t mapped_size(const struct leaf_ring *ring)
{
    return ring->size + getpagesize();
}

int leaf_ring_open(struct leaf_ring *ring, int fd, int cpus)
{
    ring->size = leaf_ring_bytes(cpus);
    if (wakeups_open(&ring->positions, fd) < 0 ||
        !(ring->data = map_shared(fd, 2 * (off_t)getpagesize(), mapped_size(ring), 0)))
        return -errno;
    return 0;
}

void leaf_ring_close(struct leaf_ring *ring)
{
    wakeups_close(&ring->positions);
    unmap(ring->data, mapped_size(ring));
    *ring = (struct leaf_ring){0};
}

bool leaf_ring_take(struct leaf_ring *ring, union leaf_record *record)
{
    unsigned long at = *ring->positions.read;
    if (at == __atomic_load_n(ring->positions.written, __ATOMIC_ACQUIRE))
        return false;
    const char *header = ring->data + (at & (ring->size - 1));
    uint32_t length = __atomic_load_n((const uint32_t *)(const void *)header, __ATOMIC_ACQUIRE);
    if (length & BPF_RINGBUF_BUSY_BIT)
        return false;
    memcpy(record, header + BPF_RINGBUF_HDR_SZ, MIN(length, sizeof(*record)));
    __atomic_store_n(ring->positions.read, at + BPF_RINGBUF_HDR_SZ + roundup(length, 8),
                     __ATOMIC_RELEASE);
    return true;
}
