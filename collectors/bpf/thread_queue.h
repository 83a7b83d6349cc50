/* Threads' records on their way from the kernel. They come in any order and leave sorted by thread,
 * a batch at a time, so that no one step has to sort them all. */
#pragma once

#include "collectors/bpf/abi.h"
#include "lib/util/buf.h"

struct exact_thread_record {
    struct exact_thread_key key;
    struct exact_thread thread;
};

/* A zeroed one is empty. */
struct thread_queue {
    struct buf records;
    uint64_t *order; /* a sort key for each; those before `next` have left */
    size_t next, count;
};

void thread_queue_add(struct thread_queue *queue, const struct exact_thread_record *records,
                      size_t count);

/* Takes up to `most`, which the caller frees. One without an executable gets that of another record
 * of its thread. */
size_t thread_queue_take(struct thread_queue *queue, size_t most,
                         struct exact_thread_record **records);

void thread_queue_release(struct thread_queue *queue);
