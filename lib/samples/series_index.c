#include "lib/samples/series_index.h"

#include "lib/samples/block.h"
#include "lib/util/alloc.h"

/* Open addressing; a slot holds an entry's index plus one. */
static uint32_t *find_slot(const struct tracks *tracks, int64_t run, int cpu)
{
    uint64_t hash = ((uint64_t)run * 8191 + (uint64_t)cpu) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (;; hash++) {
        uint32_t *slot = &tracks->slots[hash & (tracks->n_slots - 1)];
        if (!*slot ||
            (tracks->entries[*slot - 1].run == run && tracks->entries[*slot - 1].cpu == cpu))
            return slot;
    }
}

static void make_slots(struct tracks *tracks)
{
    free(tracks->slots);
    tracks->n_slots = (size_t)1 << bit_length(2 * tracks->count | 15);
    tracks->slots = xcalloc(tracks->n_slots, sizeof(*tracks->slots));
    for (size_t i = 0; i < tracks->count; i++)
        *find_slot(tracks, tracks->entries[i].run, tracks->entries[i].cpu) = (uint32_t)i + 1;
}

struct tracks_entry *tracks_find(struct tracks *tracks, int64_t run, int cpu)
{
    if (2 * tracks->count >= tracks->n_slots)
        make_slots(tracks);
    uint32_t *slot = find_slot(tracks, run, cpu);
    if (!*slot) {
        *APPEND(tracks->entries, tracks->count) = (struct tracks_entry){run, cpu};
        *slot = (uint32_t)tracks->count;
    }
    return &tracks->entries[*slot - 1];
}

static int compare_entries(const void *left, const void *right)
{
    const struct tracks_entry *a = left, *b = right;
    if (shard_of(a->cpu) == shard_of(b->cpu) && a->run != b->run)
        return a->run < b->run ? -1 : 1;
    return a->cpu - b->cpu;
}

void tracks_sort(struct tracks *tracks)
{
    if (tracks->count)
        qsort(tracks->entries, tracks->count, sizeof(*tracks->entries), compare_entries);
    tracks->n_slots = 0;
}

void tracks_release(struct tracks *tracks)
{
    free(tracks->entries);
    free(tracks->slots);
    *tracks = (struct tracks){0};
}
