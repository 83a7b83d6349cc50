#include "lib/events/builtin.h"

#include "lib/events/names.h"

#define PER_1000(misses) "1000 * " misses " / instructions"

/* Zen 2 and Neoverse cannot count every source of cache lines, so they count lines-total. On other
 * CPUs the total is the sum of the sources. */
#define LINES_COMMON "lines-own-cache + lines-near-cache + lines-far-cache + lines-local-dram"
#define LINE_SHARE(source)                                                                         \
    {                                                                                              \
        "lines-" source " / lines-total",                                                          \
            "lines-" source " / (" LINES_COMMON " + lines-remote-dram)",                           \
            "lines-" source " / (" LINES_COMMON " + lines-mcdram)"                                 \
    }

const struct builtin_metric builtin_metrics[] = {
    {"ipc", {"instructions / cycles"}},
    {"frequency_ghz", {"cycles / cpu_s / 1e9"}},
    {"cpu_utilization", {"cpu_s / (runtime_s * cpu_count)"}},

    {"cache_miss_ratio", {"cache-misses / cache-references"}},
    {"l1d_miss_ratio",
     {"l1-misses / l1-accesses", "L1-dcache-load-misses / L1-dcache-loads",
      "PAPI_L1_DCM / PAPI_L1_DCA"}},
    {"l2_miss_ratio",
     {"l2-misses / l2-accesses", "PAPI_L2_TCM / PAPI_L2_TCA", "PAPI_L2_DCM / PAPI_L2_DCA"}},
    {"llc_miss_ratio",
     {"last-level-misses / last-level-accesses", "PAPI_L3_TCM / PAPI_L3_TCA",
      "LLC-load-misses / LLC-loads"}},
    {"branch_miss_ratio", {"branch-misses / branches", "BR_MIS_PRED_RETIRED / BR_RETIRED"}},
    {"dtlb_miss_ratio",
     {"dtlb-walks / dtlb-accesses", "dTLB-load-misses / dtlb-accesses",
      "dTLB-load-misses / dTLB-loads"}},

    {"cache_mpki", {PER_1000("cache-misses")}},
    {"l1d_mpki",
     {PER_1000("l1-misses"), PER_1000("L1-dcache-load-misses"), PER_1000("PAPI_L1_DCM")}},
    {"l2_mpki", {PER_1000("l2-misses"), PER_1000("PAPI_L2_TCM"), PER_1000("PAPI_L2_DCM")}},
    {"llc_mpki",
     {PER_1000("last-level-misses"), PER_1000("PAPI_L3_TCM"), PER_1000("LLC-load-misses")}},
    {"branch_mpki", {PER_1000("branch-misses"), PER_1000("BR_MIS_PRED_RETIRED")}},
    {"dtlb_mpki", {PER_1000("dtlb-walks"), PER_1000("dTLB-load-misses"), PER_1000("PAPI_TLB_DM")}},
    {"itlb_mpki", {PER_1000("itlb-walks"), PER_1000("iTLB-load-misses"), PER_1000("PAPI_TLB_IM")}},

    {"gflops",
     {"fp-operations / runtime_s / 1e9", "(PAPI_SP_OPS + PAPI_DP_OPS) / runtime_s / 1e9",
      "PAPI_FP_OPS / runtime_s / 1e9"}},
    {"dp_gflops", {"PAPI_DP_OPS / runtime_s / 1e9"}},
    {"sp_gflops", {"PAPI_SP_OPS / runtime_s / 1e9"}},

    {"energy_per_instruction_nj", {"1e9 * cpu_energy_j / instructions"}},
    {"energy_delay_js", {"energy_j * runtime_s"}},

    {"memory_bandwidth_mb_s",
     {"memory-bytes / runtime_s / 1e6",
      "(memory-read-bytes + memory-write-bytes) / runtime_s / 1e6"}},
    {"memory_read_mb_s", {"memory-read-bytes / runtime_s / 1e6"}},
    {"memory_write_mb_s", {"memory-write-bytes / runtime_s / 1e6"}},

    {"own_cache_share", LINE_SHARE("own-cache")},
    {"near_cache_share", LINE_SHARE("near-cache")},
    {"far_cache_share", LINE_SHARE("far-cache")},
    {"local_dram_share", LINE_SHARE("local-dram")},
    {"remote_dram_share", LINE_SHARE("remote-dram")},
    {"mcdram_share", LINE_SHARE("mcdram")},
    {"modified_share", LINE_SHARE("modified")},
    {"clean_share", LINE_SHARE("clean")},
    {0},
};

static const char *const spellings[][16] = {
    {"cycles", "cpu-cycles", "PAPI_TOT_CYC", "CPU_CLK_UNHALTED.THREAD", "CPU_CLK_UNHALTED.THREAD_P",
     "CPU_CLK_UNHALTED.CORE", "CPU_CLK_THREAD_UNHALTED:THREAD_P", "UNHALTED_CORE_CYCLES",
     "CYCLES_NOT_IN_HALT", "ls_not_halted_cyc", "PERF_COUNT_HW_CPU_CYCLES", "cpu/cycles/",
     "cpu/cpu-cycles/", "perf::cycles"},
    {"instructions", "PAPI_TOT_INS", "INST_RETIRED.ANY", "INST_RETIRED.ANY_P", "INST_RETIRED",
     "INSTRUCTIONS_RETIRED", "INSTRUCTION_RETIRED", "RETIRED_INSTRUCTIONS", "ex_ret_instr",
     "PERF_COUNT_HW_INSTRUCTIONS", "cpu/instructions/", "perf::instructions"},
    {"cache-misses", "LONGEST_LAT_CACHE.MISS", "PERF_COUNT_HW_CACHE_MISSES", "cpu/cache-misses/",
     "perf::cache-misses"},
    {"cache-references", "LONGEST_LAT_CACHE.REFERENCE", "PERF_COUNT_HW_CACHE_REFERENCES",
     "cpu/cache-references/", "perf::cache-references"},
    {"branches", "branch-instructions", "PAPI_BR_INS", "BR_INST_RETIRED.ALL_BRANCHES",
     "BRANCH_INSTRUCTIONS_RETIRED", "RETIRED_BRANCH_INSTRUCTIONS", "BR_RETIRED",
     "PERF_COUNT_HW_BRANCH_INSTRUCTIONS"},
    {"branch-misses", "PAPI_BR_MSP", "BR_MISP_RETIRED.ALL_BRANCHES", "MISPREDICTED_BRANCH_RETIRED",
     "RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED", "BR_MIS_PRED_RETIRED",
     "PERF_COUNT_HW_BRANCH_MISSES"},
    {"last-level-misses", "PAPI_L3_TCM", "LLC_MISSES"},
    {"last-level-accesses", "PAPI_L3_TCA", "LLC_REFERENCES"},
    {"page-faults", "faults"},
    {"context-switches", "cs"},
    {"cpu-migrations", "migrations"},
};

const char *const *builtin_spellings(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(spellings); i++)
        for (const char *const *spelling = spellings[i]; *spelling; spelling++)
            if (name_equal(name, *spelling))
                return spellings[i];
    return NULL;
}
