#include "lib/text/labels.h"

#include <ctype.h>
#include <strings.h>

#include "lib/events/builtin.h"
#include "lib/util/alloc.h"

#define PER_1000 " per 1,000 instructions"

static const struct label {
    const char *name, *text, *unit;
} labels[] = {
    {"ipc", "Instructions per cycle"},
    {"frequency_ghz", "Clock while busy", "GHz"},
    {"cpu_utilization", "CPU use", "%"},
    {"cache_miss_ratio", "Cache miss rate", "%"},
    {"l1d_miss_ratio", "L1 data miss rate", "%"},
    {"l2_miss_ratio", "L2 miss rate", "%"},
    {"llc_miss_ratio", "Last-level cache miss rate", "%"},
    {"branch_miss_ratio", "Branches mispredicted", "%"},
    {"dtlb_miss_ratio", "Data TLB miss rate", "%"},
    {"cache_mpki", "Cache misses" PER_1000},
    {"l1d_mpki", "L1 data misses" PER_1000},
    {"l2_mpki", "L2 misses" PER_1000},
    {"llc_mpki", "Last-level misses" PER_1000},
    {"branch_mpki", "Branch misses" PER_1000},
    {"dtlb_mpki", "Data TLB misses" PER_1000},
    {"itlb_mpki", "Instruction TLB misses" PER_1000},
    {"gflops", "Floating-point rate", "GFLOP/s"},
    {"dp_gflops", "Double-precision rate", "GFLOP/s"},
    {"sp_gflops", "Single-precision rate", "GFLOP/s"},
    {"energy_per_instruction_nj", "Energy per instruction", "nJ"},
    {"energy_delay_js", "Energy times runtime, in J s"},
    {"memory_bandwidth_mb_s", "Memory traffic", "MB/s"},
    {"memory_read_mb_s", "Memory reads", "MB/s"},
    {"memory_write_mb_s", "Memory writes", "MB/s"},
    {"own_cache_share", "Lines from the core's own cache", "%"},
    {"near_cache_share", "Lines from a near cache", "%"},
    {"far_cache_share", "Lines from a far cache", "%"},
    {"local_dram_share", "Lines from local memory", "%"},
    {"remote_dram_share", "Lines from remote memory", "%"},
    {"mcdram_share", "Lines from MCDRAM", "%"},
    {"modified_share", "Lines that another core had changed", "%"},
    {"clean_share", "Lines that another core had only read", "%"},

    {"cycles", "Cycles"},
    {"instructions", "Instructions"},
    {"cache-references", "Cache accesses"},
    {"cache-misses", "Cache misses"},
    {"branches", "Branches"},
    {"branch-misses", "Branch misses"},
    {"last-level-accesses", "Last-level cache accesses"},
    {"last-level-misses", "Last-level cache misses"},
    {"fp-operations", "Floating-point operations"},
    {"PAPI_DP_OPS", "Double-precision operations"},
    {"PAPI_SP_OPS", "Single-precision operations"},
    {"memory-bytes", "Bytes to and from memory"},
    {"memory-read-bytes", "Bytes from memory"},
    {"memory-write-bytes", "Bytes to memory"},
    {"context-switches", "Context switches"},
    {"cpu-migrations", "CPU migrations"},
    {"page-faults", "Page faults"},

    /* Members of a run, which profiles and comparisons name. */
    {"application_s", "Application"},
    {"mpi_s", "MPI"},
    {"threading_s", "OpenMP and locks"},
    {"math_s", "Math libraries"},
    {"interpreter_s", "Interpreter"},
    {"system_s", "System libraries"},
    {"kernel_s", "Kernel"},
    {"energy_total_j", "Energy"},
    {"energy", "Energy"},
    {"peak_memory_bytes", "Peak memory"},
    {"read_bytes", "Read from storage"},
    {"write_bytes", "Written to storage"},
    {"package_j", "Package"},
    {"dram_j", "DRAM"},
    {"node_j", "Node"},
    {"gpu_j", "GPU"},

    /* Totals of the whole node. */
    {"network_rx_bytes", "Received from the network"},
    {"network_tx_bytes", "Sent to the network"},
    {"infiniband_rx_bytes", "Received over InfiniBand"},
    {"infiniband_tx_bytes", "Sent over InfiniBand"},
    {"lustre_read_bytes", "Read from Lustre"},
    {"lustre_write_bytes", "Written to Lustre"},
    {"lustre_metadata_operations", "Lustre metadata operations"},
    {"nfs_read_bytes", "Read from NFS"},
    {"nfs_write_bytes", "Written to NFS"},

    /* A profile's rows that name no function. */
    {"unnamed_code", "(no symbol)"},
    {"unnamed_kernel_code", "(in the kernel)"},

    /* The other columns of a run table, which models name. */
    {"runtime_s", "Runtime"},
    {"cpu_s", "CPU time"},
    {"cores", "Cores"},
    {"power_sys", "Node power"},
    {"power_cpu", "Package power"},
    {"power_mem", "DRAM power"},
};

static const struct label *find_label(const char *name)
{
    const char *const *spellings = builtin_spellings(name);
    for (size_t i = 0; i < ARRAY_LEN(labels); i++)
        if (strcasecmp(labels[i].name, spellings ? spellings[0] : name) == 0)
            return &labels[i];
    return NULL;
}

const char *label_of(const char *name)
{
    const struct label *label = find_label(name);
    return label ? label->text : name;
}

const char *domain_label(const char *domain)
{
    AUTO_FREE char *member = xasprintf("%s_j", domain);
    const struct label *label = find_label(member);
    return label ? label->text : domain;
}

struct shown show_metric(const char *name, double value)
{
    const struct label *label = find_label(name);
    if (!label || !label->unit || !isfinite(value))
        return show_number(value);
    if (streq(label->unit, "%"))
        return show_percent(value);
    struct shown shown = fabs(value) < 999.5 ? show_number(value) : show_fixed(value, 0);
    size_t length = strlen(shown.text);
    snprintf(shown.text + length, sizeof(shown.text) - length, " %s", label->unit);
    return shown;
}

json_t *labels_to_json(void)
{
    json_t *all = json_object();
    for (const struct label *label = labels; label < labels + ARRAY_LEN(labels); label++) {
        const char *const alone[] = {label->name, NULL};
        const char *const *spellings = builtin_spellings(label->name);
        for (spellings = spellings ? spellings : alone; *spellings; spellings++) {
            AUTO_FREE char *name = xstrdup(*spellings);
            for (char *at = name; *at; at++)
                *at = (char)tolower((unsigned char)*at);
            json_object_set_new(all, name,
                                json_pack("{ss ss?}", "label", label->text, "unit", label->unit));
        }
    }
    return all;
}
