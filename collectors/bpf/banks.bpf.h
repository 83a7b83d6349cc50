/* The part of exact.bpf.c that finds each owner its entry in the CPU's open bank. */
#pragma once

/* The open bank, and the one after a flush, must each have room for those that find no other. */
#define SPARE_ENTRIES 2

static __always_inline __u32 entry_index(const struct here *here, __u32 in_bank)
{
    return here->cpu * EXACT_ENTRIES + (here->state->open.first + in_bank) % EXACT_ENTRIES;
}

static __always_inline __u32 free_entries(const struct exact_cpu *state)
{
    return EXACT_ENTRIES - (state->open.first + state->open.used - state->entries_taken);
}

/* Makes the owner's entry in the open bank the current one, if it has one there. */
__noinline int find_entry(__u64 owner)
{
    struct here here;
    if (!find_here(&here))
        return 0;
    for (__u32 i = 0; i < EXACT_BANK_ENTRIES && i < here.state->open.used; i++) {
        __u32 index = entry_index(&here, i);
        struct exact_entry *entry = bpf_map_lookup_elem(&entries, &index);
        if (entry && entry->owner == owner) {
            here.state->entry = index;
            return 1;
        }
    }
    return 0;
}

static __always_inline void add_entry(const struct here *here, __u64 owner)
{
    __u32 index = here->state->entry = entry_index(here, here->state->open.used++);
    struct exact_entry *entry = bpf_map_lookup_elem(&entries, &index);
    if (entry)
        entry->owner = owner;
}

/* Makes the owner's entry in the spill map the current one, unless there is no room for it.
 * Returns 1 if it is new there. */
static __always_inline int choose_spilled(const struct here *here, __u32 uid)
{
    struct exact_cpu *state = here->state;
    struct exact_spill_key key = {state->owner, here->cpu, state->bank};
    if (bpf_map_lookup_elem(&spill, &key)) {
        state->spilled = key.owner;
        return 0;
    }
    __u32 zero = 0;
    struct exact_entry *entry = bpf_map_lookup_elem(&blank, &zero);
    if (!entry || !take_place(POOL_SPILL, uid) ||
        bpf_map_update_elem(&spill, &key, entry, BPF_NOEXIST) != 0 ||
        !(entry = bpf_map_lookup_elem(&spill, &key)))
        return 0;
    entry->owner = state->open.last_spilled;
    state->spilled = state->open.last_spilled = key.owner;
    /* Only a flush empties the map of all CPUs' entries, and so lets users' places be counted. */
    hold_ticks(here);
    return 1;
}

/* Makes the owner's entry the current one. Returns 1 if it is new in this bank. */
__noinline int choose_entry(__u32 uid)
{
    struct here here;
    if (!find_here(&here))
        return 0;
    struct exact_cpu *state = here.state;
    state->spilled = 0;
    if (find_entry(state->owner))
        return 0;
    if (state->open.used < EXACT_BANK_ENTRIES - 1 && free_entries(state) > SPARE_ENTRIES) {
        add_entry(&here, state->owner);
        return 1;
    }
    int fresh = choose_spilled(&here, uid);
    if (state->spilled)
        return fresh;
    state->overflows++;
    if (!find_entry(0))
        add_entry(&here, 0);
    return 0;
}

/* Hands the open bank to the reader. The caller then chooses an entry in the next. */
static __always_inline void close_bank(struct exact_cpu *state, __u64 now_ns)
{
    __u64 place = state->bank;
    barrier_var(place);
    state->open.closed_ns = now_ns;
    state->closed[place % EXACT_BANKS] = state->open;
    state->open.first += state->open.used;
    state->open.used = 0;
    state->open.last_spilled = 0;
    state->wakeup_sent = 0;
    barrier_var(state);
    state->bank++;
}
