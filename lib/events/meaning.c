#include "lib/events/meaning.h"

#include <linux/perf_event.h>

#include "lib/events/metrics.h"
#include "lib/events/names.h"

#define INTEL (1 << FAMILY_INTEL)
#define PHI (1 << FAMILY_XEON_PHI)
#define AMD (1 << FAMILY_AMD)
#define ARM (1 << FAMILY_ARM)
#define POWER (1 << FAMILY_POWER)

#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define LOADS(cache, result)                                                                       \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_RESULT_##result << 16

/* As Linux maps them in arch/x86/events, drivers/perf/arm_pmuv3.c and arch/powerpc/perf. */
static const struct {
    unsigned families;
    uint32_t type;
    uint64_t config;
    const char *event;
} generics[] = {
    {INTEL | PHI, HARDWARE(CPU_CYCLES), "CPU_CLK_UNHALTED.THREAD"},
    {INTEL | PHI, HARDWARE(INSTRUCTIONS), "INST_RETIRED.ANY"},
    {INTEL | PHI, HARDWARE(CACHE_REFERENCES),
     "LONGEST_LAT_CACHE.REFERENCE, requests to the last-level cache"},
    {INTEL | PHI, HARDWARE(CACHE_MISSES), "LONGEST_LAT_CACHE.MISS, misses of the last-level cache"},
    {INTEL | PHI, HARDWARE(BRANCH_INSTRUCTIONS), "BR_INST_RETIRED.ALL_BRANCHES"},
    {INTEL | PHI, HARDWARE(BRANCH_MISSES), "BR_MISP_RETIRED.ALL_BRANCHES"},
    {INTEL, LOADS(L1D, MISS), "up to Ice Lake, lines filled for stores and prefetches too"},

    {AMD, HARDWARE(CPU_CYCLES), "event 0x76"},
    {AMD, HARDWARE(INSTRUCTIONS), "event 0xc0"},
    {AMD, HARDWARE(CACHE_REFERENCES), "requests to the level 2 cache, with its own prefetches"},
    {AMD, HARDWARE(CACHE_MISSES),
     "misses of the level 2 cache, not of the last level, and without its own prefetches"},
    {AMD, HARDWARE(BRANCH_INSTRUCTIONS), "event 0xc2"},
    {AMD, HARDWARE(BRANCH_MISSES), "event 0xc3"},
    {AMD, LOADS(L1D, ACCESS), "loads and stores"},
    {AMD, LOADS(DTLB, ACCESS), "misses of the level 1 TLB, not accesses"},
    {AMD, LOADS(ITLB, ACCESS), "hits in the level 2 TLB, not accesses"},

    {ARM, HARDWARE(CPU_CYCLES), "CPU_CYCLES"},
    {ARM, HARDWARE(INSTRUCTIONS), "INST_RETIRED"},
    {ARM, HARDWARE(CACHE_REFERENCES), "L1D_CACHE, accesses to the level 1 data cache"},
    {ARM, HARDWARE(CACHE_MISSES),
     "L1D_CACHE_REFILL, misses of the level 1 data cache, not of the last level"},
    {ARM, HARDWARE(BRANCH_MISSES), "BR_MIS_PRED, with branches that never retired"},
    {ARM, LOADS(L1D, ACCESS), "L1D_CACHE, loads and stores"},
    {ARM, LOADS(DTLB, MISS), "L1D_TLB_REFILL, misses of the level 1 TLB, not page walks"},
    {ARM, LOADS(ITLB, MISS), "L1I_TLB_REFILL, misses of the level 1 TLB, not page walks"},

    {POWER, HARDWARE(CACHE_REFERENCES), "PM_LD_REF_L1, loads from the level 1 data cache"},
    {POWER, HARDWARE(CACHE_MISSES), "loads that missed the level 1 data cache, not the last level"},
    {POWER, LOADS(LL, ACCESS), "PM_DATA_FROM_L3, hits and not accesses"},
};

#define OWN_L2 "PAPI's level 2 accesses on Intel lack the prefetches that its misses have: count "
#define ZEN_TLB "PAPI's TLB presets on AMD are misses of the level 1 TLB, not page walks: count "
#define POWER_FLOPS "PAPI's floating-point presets on POWER count instructions, not operations"
#define ARM_BRANCHES                                                                               \
    "branch-misses on Arm includes branches that never retired: count BR_MIS_PRED_RETIRED"

static const struct {
    unsigned families;
    const char *name, *objection;
} objections[] = {
    {INTEL, "PAPI_L2_TCA", OWN_L2 "l2-accesses and l2-misses"},
    {INTEL, "PAPI_L2_DCA", OWN_L2 "l2-accesses and l2-misses"},
    {PHI, "PAPI_TLB_DM", "PAPI_TLB_DM on Xeon Phi is misses of the micro TLB: count dtlb-walks"},
    {AMD, "dTLB-loads", "dTLB-loads on AMD is misses of the level 1 TLB: count dtlb-accesses"},
    {AMD, "PAPI_TLB_DM", ZEN_TLB "dtlb-walks"},
    {AMD, "PAPI_TLB_IM", ZEN_TLB "itlb-walks"},
    {ARM, "dTLB-load-misses",
     "dTLB-load-misses on Arm is misses of the level 1 TLB: count dtlb-walks"},
    {ARM, "iTLB-load-misses",
     "iTLB-load-misses on Arm is misses of the level 1 TLB: count itlb-walks"},
    {ARM, "PAPI_TLB_IM", "PAPI_TLB_IM on Arm may be misses of the level 1 TLB: count itlb-walks"},
    {ARM, "branch-misses", ARM_BRANCHES},
    {ARM, "PERF_COUNT_HW_BRANCH_MISSES", ARM_BRANCHES},
    {POWER, "LLC-loads", "LLC-loads on POWER is hits, not accesses: count last-level-accesses"},
    {POWER, "PAPI_FP_OPS", POWER_FLOPS},
    {POWER, "PAPI_DP_OPS", POWER_FLOPS},
    {POWER, "PAPI_SP_OPS", POWER_FLOPS},
};

const char *meaning_of_generic(enum cpu_family family, uint32_t type, uint64_t config)
{
    for (size_t i = 0; i < ARRAY_LEN(generics); i++)
        if (generics[i].families >> family & 1 && generics[i].type == type &&
            generics[i].config == config)
            return generics[i].event;
    return NULL;
}

const char *meaning_cache_misses_level(enum cpu_family family)
{
    static const char *const levels[FAMILY_MIXED + 1] = {[FAMILY_INTEL] = "last",
                                                         [FAMILY_XEON_PHI] = "last",
                                                         [FAMILY_AMD] = "l2",
                                                         [FAMILY_ARM] = "l1",
                                                         [FAMILY_POWER] = "l1"};
    return levels[family];
}

const char *meaning_objection(enum cpu_family family, const char *name)
{
    /* A sum over several families has the faults of any of them. */
    for (size_t i = 0; i < ARRAY_LEN(objections); i++) {
        bool here = family == FAMILY_MIXED || objections[i].families >> family & 1;
        const char *rest = here ? name_after(name, objections[i].name) : NULL;
        if (rest && (!*rest || *rest == ':'))
            return objections[i].objection;
    }
    return NULL;
}

int meaning_last_level_rank(enum cpu_family family, const char *name)
{
    enum counter_role role = counter_role(name);
    if (role == ROLE_CACHE_MISSES && family == FAMILY_UNKNOWN)
        return MEANING_ASSUMED;
    if (role == ROLE_LAST_LEVEL_MISSES ||
        (role == ROLE_CACHE_MISSES && streq(meaning_cache_misses_level(family), "last")))
        return MEANING_ASSUMED + 2;
    /* It lacks stores, and on most CPUs prefetches. */
    return name_equal(name, "LLC-load-misses") ? MEANING_ASSUMED + 1 : 0;
}
