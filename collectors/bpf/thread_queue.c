#include "collectors/bpf/thread_queue.h"

#include "lib/util/alloc.h"
#include "lib/util/sort.h"

/* A sort key holds the tid, which has at most 22 bits, the exec_id, 1 if the executable is not
 * known, and the record's index. */
#define INDEX_BITS 25

static struct exact_thread_record *record_at(const struct thread_queue *queue, size_t place)
{
    return (struct exact_thread_record *)queue->records.data +
           (queue->order[place] & ((1U << INDEX_BITS) - 1));
}

void thread_queue_add(struct thread_queue *queue, const struct exact_thread_record *records,
                      size_t count)
{
    AUTO_FREE uint64_t *keys = xcalloc(count, sizeof(*keys));
    for (size_t i = 0; i < count; i++) {
        uint64_t thread = (uint64_t)records[i].key.tid << 16 | records[i].key.exec_id;
        keys[i] = (thread << 1 | !records[i].thread.exe[0]) << INDEX_BITS | (queue->count + i);
    }
    qsort(keys, count, sizeof(*keys), compare_uint64);
    buf_add(&queue->records, records, count * sizeof(*records));

    size_t old = queue->count;
    queue->count += count;
    uint64_t *order = queue->order = xrealloc(queue->order, queue->count, sizeof(*order));
    for (size_t to = queue->count; count;)
        order[--to] =
            old > queue->next && order[old - 1] > keys[count - 1] ? order[--old] : keys[--count];
}

size_t thread_queue_take(struct thread_queue *queue, size_t most,
                         struct exact_thread_record **records)
{
    size_t count = MIN(most, queue->count - queue->next);
    *records = xrealloc(NULL, count, sizeof(**records));
    for (size_t i = 0; i < count; i++, queue->next++) {
        struct exact_thread_record *record = record_at(queue, queue->next);
        const struct exact_thread_record *last =
            queue->next ? record_at(queue, queue->next - 1) : NULL;
        record->thread.name[sizeof(record->thread.name) - 1] = '\0';
        if (!record->thread.exe[0] && last && last->key.tid == record->key.tid &&
            last->key.exec_id == record->key.exec_id) {
            memcpy(record->thread.exe, last->thread.exe, sizeof(last->thread.exe));
            record->thread.command = last->thread.command;
        }
        (*records)[i] = *record;
    }
    if (queue->next == queue->count)
        thread_queue_release(queue);
    return count;
}

void thread_queue_release(struct thread_queue *queue)
{
    buf_release(&queue->records);
    free(queue->order);
    *queue = (struct thread_queue){0};
}
