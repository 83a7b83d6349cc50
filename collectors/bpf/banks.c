#include "collectors/bpf/banks.h"

/* BPF has no memory barrier before Linux 5.12, so the time of closing is what vouches for a bank:
 * it is 0 in a free place, and a caller that has not flushed asks only for older ones. */
static const struct exact_bank *closed_bank(const struct exact_cpu *state, uint32_t number,
                                            int64_t until_ns)
{
    const struct exact_bank *bank = &state->closed[number % EXACT_BANKS];
    bool closed = number != __atomic_load_n(&state->bank, __ATOMIC_ACQUIRE);
    int64_t closed_ns = (int64_t)__atomic_load_n(&bank->closed_ns, __ATOMIC_ACQUIRE);
    return closed && closed_ns && closed_ns <= until_ns ? bank : NULL;
}

const struct exact_bank *banks_oldest(const struct banks *banks, int cpu, int64_t until_ns)
{
    return closed_bank(&banks->states[cpu], banks->states[cpu].banks_taken, until_ns);
}

const struct exact_bank *banks_newest(const struct banks *banks, int cpu, int64_t until_ns)
{
    const struct exact_cpu *state = &banks->states[cpu];
    const struct exact_bank *newest = NULL, *next;
    for (uint32_t number = state->banks_taken; (next = closed_bank(state, number, until_ns));
         number++)
        newest = next;
    return newest;
}

void banks_take(const struct banks *banks, int cpu, struct buf *entries)
{
    struct exact_cpu *state = &banks->states[cpu];
    struct exact_bank *bank = &state->closed[state->banks_taken % EXACT_BANKS];
    uint32_t end = bank->first + bank->used;
    for (uint32_t number = bank->first; number != end; number++) {
        char *entry = banks->entries +
                      ((size_t)cpu * EXACT_ENTRIES + number % EXACT_ENTRIES) * banks->entry_size;
        buf_add(entries, entry, banks->entry_size);
        memset(entry, 0, banks->entry_size);
    }
    bank->closed_ns = 0;
    __atomic_store_n(&state->entries_taken, end, __ATOMIC_RELEASE);
    __atomic_store_n(&state->banks_taken, state->banks_taken + 1, __ATOMIC_RELEASE);
}
