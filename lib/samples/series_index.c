#include "lib/samples/series_index.h"

#include "lib/samples/block.h"
#include "lib/util/alloc.h"

/* Open addressing; a slot holds an entry's index plus one. */
static uint32_t *find_slot(const struct series_index *index, int64_t run, int cpu)
{
    uint64_t hash = ((uint64_t)run * 8191 + (uint64_t)cpu) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (;; hash++) {
        uint32_t *slot = &index->slots[hash & (index->n_slots - 1)];
        if (!*slot ||
            (index->entries[*slot - 1].run == run && index->entries[*slot - 1].cpu == cpu))
            return slot;
    }
}

static void make_slots(struct series_index *index)
{
    free(index->slots);
    index->n_slots = (size_t)1 << bit_length(2 * index->count | 15);
    index->slots = xcalloc(index->n_slots, sizeof(*index->slots));
    for (size_t i = 0; i < index->count; i++)
        *find_slot(index, index->entries[i].run, index->entries[i].cpu) = (uint32_t)i + 1;
}

struct series_entry *series_index_find(struct series_index *index, int64_t run, int cpu)
{
    if (2 * index->count >= index->n_slots)
        make_slots(index);
    uint32_t *slot = find_slot(index, run, cpu);
    if (!*slot) {
        *APPEND(index->entries, index->count) = (struct series_entry){run, cpu};
        *slot = (uint32_t)index->count;
    }
    return &index->entries[*slot - 1];
}

static int compare_entries(const void *left, const void *right)
{
    const struct series_entry *a = left, *b = right;
    if (shard_of(a->cpu) != shard_of(b->cpu))
        return shard_of(a->cpu) - shard_of(b->cpu);
    if (a->run != b->run)
        return a->run < b->run ? -1 : 1;
    return a->cpu - b->cpu;
}

void series_index_sort(struct series_index *index)
{
    if (index->count)
        qsort(index->entries, index->count, sizeof(*index->entries), compare_entries);
    index->n_slots = 0;
}

void series_index_release(struct series_index *index)
{
    free(index->entries);
    free(index->slots);
    *index = (struct series_index){0};
}
