#include "lib/events/generic.h"

#include <linux/perf_event.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id

static const struct {
    const char *names[3];
    struct generic_event event;
} named[] = {
    {{"cycles", "cpu-cycles"}, {HARDWARE(CPU_CYCLES), "Core cycles while not halted"}},
    {{"instructions"}, {HARDWARE(INSTRUCTIONS), "Instructions retired"}},
    {{"cache-references"}, {HARDWARE(CACHE_REFERENCES), "Cache accesses"}},
    {{"cache-misses"}, {HARDWARE(CACHE_MISSES), "Cache misses"}},
    {{"branches", "branch-instructions"}, {HARDWARE(BRANCH_INSTRUCTIONS), "Branches retired"}},
    {{"branch-misses"}, {HARDWARE(BRANCH_MISSES), "Mispredicted branches"}},
    {{"bus-cycles"}, {HARDWARE(BUS_CYCLES), "Bus cycles"}},
    {{"stalled-cycles-frontend", "idle-cycles-frontend"},
     {HARDWARE(STALLED_CYCLES_FRONTEND), "Cycles in which the front end delivered nothing"}},
    {{"stalled-cycles-backend", "idle-cycles-backend"},
     {HARDWARE(STALLED_CYCLES_BACKEND), "Cycles in which the back end accepted nothing"}},
    {{"ref-cycles"},
     {HARDWARE(REF_CPU_CYCLES), "Cycles at the nominal frequency while not halted"}},
    {{"cpu-clock"}, {SOFTWARE(CPU_CLOCK), "Nanoseconds on the CPU's clock, idle time included"}},
    {{"task-clock"}, {SOFTWARE(TASK_CLOCK), "Nanoseconds of tasks, the idle task included"}},
    {{"page-faults", "faults"}, {SOFTWARE(PAGE_FAULTS), "Page faults"}},
    {{"context-switches", "cs"}, {SOFTWARE(CONTEXT_SWITCHES), "Context switches"}},
    {{"cpu-migrations", "migrations"}, {SOFTWARE(CPU_MIGRATIONS), "Moves of a task between CPUs"}},
    {{"minor-faults"}, {SOFTWARE(PAGE_FAULTS_MIN), "Page faults that needed no I/O"}},
    {{"major-faults"}, {SOFTWARE(PAGE_FAULTS_MAJ), "Page faults that needed I/O"}},
    {{"alignment-faults"},
     {SOFTWARE(ALIGNMENT_FAULTS), "Unaligned accesses that the kernel fixed"}},
    {{"emulation-faults"}, {SOFTWARE(EMULATION_FAULTS), "Instructions that the kernel emulated"}},
    /* Headers name it PERF_COUNT_SW_CGROUP_SWITCHES only from Linux 5.13. */
    {{"cgroup-switches"}, {PERF_TYPE_SOFTWARE, 11, "Context switches to another cgroup"}},
};

/* Both in the order of the kernel's numbers. */
static const struct {
    const char *names[3];
    const char *description;
    const char *operations; /* the initials of those that it has */
} caches[] = {
    {{"L1-dcache", "l1d", "L1-data"}, "The level 1 data cache", "lsp"},
    {{"L1-icache", "l1i", "L1-instruction"}, "The level 1 instruction cache", "lp"},
    {{"LLC"}, "The last-level cache", "lsp"},
    {{"dTLB", "d-tlb", "Data-TLB"}, "The data TLB", "lsp"},
    {{"iTLB", "i-tlb", "Instruction-TLB"}, "The instruction TLB", "l"},
    {{"branch", "bpu", "btb"}, "The branch predictor", "l"},
    {{"node"}, "Memory; a miss went to another NUMA node", "lsp"},
};
static const char *const operations[][3] = {
    {"loads", "load", "read"}, {"stores", "store", "write"}, {"prefetches", "prefetch"}};

/* What follows one of the words and its hyphen, or NULL. */
__attribute__((nonnull)) static const char *after_word(const char *name, const char *const words[3])
{
    for (size_t i = 0; i < 3 && words[i]; i++) {
        const char *rest = name_after(name, words[i]);
        if (rest && (!*rest || (name_fold(*rest) == '-' && rest[1])))
            return *rest ? rest + 1 : rest;
    }
    return NULL;
}

static bool find_cache(const char *name, struct generic_event *event)
{
    for (size_t cache = 0; cache < ARRAY_LEN(caches); cache++) {
        const char *rest = after_word(name, caches[cache].names);
        for (size_t op = 0; rest && *rest && op < ARRAY_LEN(operations); op++) {
            const char *result = after_word(rest, operations[op]);
            /* LLC-misses is perf's short form, but LLC_MISSES is another event, of Intel's. */
            if (!result && op == 0 && name_equal(rest, "misses") && rest[-1] == '-')
                result = rest;
            if (!result || !strchr(caches[cache].operations, *operations[op][0]))
                continue;
            uint64_t miss = name_equal(result, "misses") || name_equal(result, "miss");
            *event = (struct generic_event){PERF_TYPE_HW_CACHE, cache | op << 8 | miss << 16,
                                            caches[cache].description};
            return miss || !*result || name_equal(result, "refs") || name_equal(result, "access");
        }
    }
    return false;
}

static bool find_raw(const char *name, struct generic_event *event)
{
    const char *digits = name_after(name, "r0x") ? name + 3 : name_after(name, "r");
    size_t length = digits ? strspn(digits, "0123456789abcdefABCDEF") : 0;
    if (!length || length > 16 || digits[length])
        return false;
    *event = (struct generic_event){PERF_TYPE_RAW, strtoull(digits, NULL, 16), "A raw event code"};
    return true;
}

bool generic_find(const char *name, struct generic_event *event)
{
    for (size_t i = 0; i < ARRAY_LEN(named); i++)
        if (streq(after_word(name, named[i].names), "")) {
            *event = named[i].event;
            return true;
        }
    return find_cache(name, event) || find_raw(name, event);
}

void generic_list(struct texts *names)
{
    for (size_t i = 0; i < ARRAY_LEN(named); i++)
        texts_add(names, named[i].names[0]);
    for (size_t cache = 0; cache < ARRAY_LEN(caches); cache++)
        for (size_t op = 0; op < ARRAY_LEN(operations); op++) {
            if (!strchr(caches[cache].operations, *operations[op][0]))
                continue;
            const char *prefix = caches[cache].names[0];
            *APPEND(names->items, names->count) = xasprintf("%s-%s", prefix, operations[op][0]);
            *APPEND(names->items, names->count) =
                xasprintf("%s-%s-misses", prefix, operations[op][1]);
        }
}
