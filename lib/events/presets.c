#include "lib/events/presets.h"

#include "lib/util/alloc.h"

static const char *const presets[][2] = {
    {"BRU_IDL", "Cycles with the branch units idle"},
    {"BR_CN", "Conditional branches"},
    {"BR_INS", "Branches"},
    {"BR_MSP", "Mispredicted branches"},
    {"BR_NTK", "Conditional branches that were not taken"},
    {"BR_PRC", "Correctly predicted branches"},
    {"BR_TKN", "Taken branches"},
    {"BR_UCN", "Unconditional branches"},
    {"BTAC_M", "Misses of the branch target cache"},
    {"CA_CLN", "Requests to own a clean cache line"},
    {"CA_INV", "Requests to invalidate a cache line"},
    {"CA_ITV", "Requests that another cache had to answer"},
    {"CA_SHR", "Requests to own a shared cache line"},
    {"CA_SNP", "Snoop requests"},
    {"CSR_FAL", "Conditional stores that failed"},
    {"CSR_SUC", "Conditional stores that succeeded"},
    {"CSR_TOT", "Conditional stores"},
    {"DP_OPS", "Double-precision operations, each lane of a vector counted"},
    {"FAD_INS", "Floating-point additions"},
    {"FDV_INS", "Floating-point divisions"},
    {"FMA_INS", "Fused multiply-adds"},
    {"FML_INS", "Floating-point multiplications"},
    {"FNV_INS", "Floating-point reciprocals"},
    {"FPU_IDL", "Cycles with the floating-point units idle"},
    {"FP_INS", "Floating-point instructions"},
    {"FP_OPS", "Floating-point operations"},
    {"FP_STAL", "Cycles with the floating-point units stalled"},
    {"FSQ_INS", "Floating-point square roots"},
    {"FUL_CCY", "Cycles that completed as many instructions as the core can"},
    {"FUL_ICY", "Cycles that issued as many instructions as the core can"},
    {"FXU_IDL", "Cycles with the integer units idle"},
    {"HP_OPS", "Half-precision operations, each lane of a vector counted"},
    {"HW_INT", "Hardware interrupts"},
    {"INT_INS", "Integer instructions"},
    {"LD_INS", "Loads"},
    {"LST_INS", "Loads and stores"},
    {"LSU_IDL", "Cycles with the load and store units idle"},
    {"MEM_RCY", "Cycles stalled on reading memory"},
    {"MEM_SCY", "Cycles stalled on memory"},
    {"MEM_WCY", "Cycles stalled on writing memory"},
    {"PRF_DM", "Data prefetches that missed the cache"},
    {"REF_CYC", "Cycles at the nominal frequency"},
    {"RES_STL", "Cycles stalled for lack of any resource"},
    {"SP_OPS", "Single-precision operations, each lane of a vector counted"},
    {"SR_INS", "Stores"},
    {"STL_CCY", "Cycles that completed no instruction"},
    {"STL_ICY", "Cycles that issued no instruction"},
    {"SYC_INS", "Synchronizing instructions"},
    {"TLB_DM", "Misses of the data TLB"},
    {"TLB_IM", "Misses of the instruction TLB"},
    {"TLB_SD", "TLB shootdowns"},
    {"TLB_TL", "Misses of all TLBs"},
    {"TOT_CYC", "Cycles"},
    {"TOT_IIS", "Instructions issued"},
    {"TOT_INS", "Instructions completed"},
    {"VEC_DP", "Double-precision vector instructions"},
    {"VEC_HP", "Half-precision vector instructions"},
    {"VEC_INS", "Vector instructions"},
    {"VEC_SP", "Single-precision vector instructions"},
};

/* Each is a preset for each level of cache. */
static const char *const cache_presets[][2] = {
    {"DCA", "data accesses"},      {"DCH", "data hits"},          {"DCM", "data misses"},
    {"DCR", "data reads"},         {"DCW", "data writes"},        {"ICA", "instruction accesses"},
    {"ICH", "instruction hits"},   {"ICM", "instruction misses"}, {"ICR", "instruction reads"},
    {"ICW", "instruction writes"}, {"TCA", "all accesses"},       {"TCH", "all hits"},
    {"TCM", "all misses"},         {"TCR", "all reads"},          {"TCW", "all writes"},
    {"LDM", "load misses"},        {"STM", "store misses"},
};

char *preset_describe(const char *name)
{
    if (!(name = name_after(name, "PAPI_")))
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(presets); i++)
        if (name_equal(name, presets[i][0]))
            return xstrdup(presets[i][1]);
    if (!name_after(name, "L1_") && !name_after(name, "L2_") && !name_after(name, "L3_"))
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(cache_presets); i++)
        if (name_equal(name + 3, cache_presets[i][0]))
            return xasprintf("Level %c cache: %s", name[1], cache_presets[i][1]);
    return NULL;
}

void preset_list(struct texts *names)
{
    for (size_t i = 0; i < ARRAY_LEN(presets); i++)
        *APPEND(names->items, names->count) = xasprintf("PAPI_%s", presets[i][0]);
    for (int level = 1; level <= 3; level++)
        for (size_t i = 0; i < ARRAY_LEN(cache_presets); i++)
            *APPEND(names->items, names->count) =
                xasprintf("PAPI_L%d_%s", level, cache_presets[i][0]);
}
