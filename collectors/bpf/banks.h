/* The reader's side of the CPUs' rings of banks, in memory that it shares with the BPF program. */
#pragma once

#include "collectors/bpf/abi.h"
#include "lib/util/buf.h"

struct banks {
    struct exact_cpu *states; /* by CPU */
    char *entries;
    size_t entry_size;
};

/* The CPU's oldest bank that has not been taken, if it was closed by then; or NULL. It lasts until
 * banks_take(). */
const struct exact_bank *banks_oldest(const struct banks *banks, int cpu, int64_t until_ns);

/* The same for the newest. */
const struct exact_bank *banks_newest(const struct banks *banks, int cpu, int64_t until_ns);

/* Appends the oldest bank's entries, and gives its room back to the CPU. */
void banks_take(const struct banks *banks, int cpu, struct buf *entries);
