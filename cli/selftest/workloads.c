#include "cli/selftest/workloads.h"

#define GOLDEN_RATIO UINT64_C(0x9E3779B97F4A7C15)

#if defined(__x86_64__)
#define ADDITION "add %[step], %[sum]"
#define NEXT_TURN "dec %[turns]\n jnz 1b"
#define CLOBBERS "cc"
#elif defined(__aarch64__)
#define ADDITION "add %[sum], %[sum], %[step]"
#define NEXT_TURN "subs %[turns], %[turns], 1\n b.ne 1b"
#define CLOBBERS "cc"
#elif defined(__powerpc64__)
#define ADDITION "add %[sum], %[sum], %[step]"
#define NEXT_TURN "addic. %[turns], %[turns], -1\n bne 1b"
#define CLOBBERS "cr0", "xer"
#endif

#define SPELT(number) #number
#define REPEAT(times, line) ".rept " SPELT(times) "\n" line "\n.endr\n"

void counted_loop(uint64_t turns)
{
#ifdef ADDITION
    /* The step is large, since some CPUs add small constants in no time. */
    uint64_t sum = 0;
    __asm__ volatile("1:\n" REPEAT(LOOP_ADDITIONS, ADDITION) NEXT_TURN
                     : [sum] "+&r"(sum), [turns] "+&r"(turns)
                     : [step] "r"(GOLDEN_RATIO)
                     : CLOBBERS);
#else
    for (volatile uint64_t left = turns * LOOP_ADDITIONS; left; left--)
        continue;
#endif
}

void scattered_reads(const void *buffer, size_t bytes, uint64_t count, uint64_t *position)
{
    const volatile uint64_t *words = buffer;
    uint64_t state = *position, n_words = bytes / sizeof(*words);
    /* A congruential generator, whose high bits are the random ones. */
    while (count--) {
        state = state * GOLDEN_RATIO + 1;
        (void)words[(state >> 32) * n_words >> 32];
    }
    *position = state;
}
