#include <dlfcn.h>
#include <fcntl.h>

#include "collectors/events/bundles.h"
#include "collectors/events/planner.h"
#include "lib/util/buf.h"
#include "tests/unit/events/scratch.h"

#define PMUS "bus/event_source/devices/"
#define AUTO_PLAN AUTO(event_plan_free)

#define SAPPHIRE_RAPIDS                                                                            \
    "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 143\nstepping\t: 8\n"
#define KNIGHTS_LANDING "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 87\n"
#define ALDER_LAKE "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 151\n"
#define ZEN_3 "vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 1\n"
#define ZEN_5 "vendor_id\t: AuthenticAMD\ncpu family\t: 26\nmodel\t\t: 2\n"
#define NEOVERSE_V1 "CPU implementer\t: 0x41\nCPU variant\t: 0x1\nCPU part\t: 0xd40\n"

static struct error error;

/* The scratch folder stands for /sys and /proc. NULL after a failure. */
static struct event_plan *try_build(const char *list, const char *definitions)
{
    struct event_plan *plan = NULL;
    event_plan_build(list, &(struct event_options){AT_FDCWD, AT_FDCWD, definitions, "groups"},
                     &plan, &error);
    return plan;
}

static struct event_plan *build(const char *list, const char *definitions)
{
    struct event_plan *plan = try_build(list, definitions);
    if (!plan) {
        print_error("%s\n", error.text);
        abort();
    }
    return plan;
}

static void assert_refused(const char *list, const char *definitions, const char *part)
{
    AUTO_PLAN struct event_plan *plan = try_build(list, definitions);
    assert_null(plan);
    assert_contains(error.text, part);
}

/* The first native of a column. */
static const struct native_event *native(const struct event_plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->n_columns; i++)
        if (streq(plan->columns[i].name, name))
            return &plan->natives[plan->columns[i].terms[0].native];
    print_error("no column %s\n", name);
    abort();
}

static void assert_code(const struct event_code *code, uint32_t type, uint64_t config)
{
    assert_int_equal(code->type, type);
    assert_int_equal(code->config, config);
}

static void add_pmu(const char *name, const char *type, const char *cpu_file, const char *cpus)
{
    const char *const files[][2] = {{"type", type},
                                    {cpu_file, cpus},
                                    {"format/event", "config:0-7\n"},
                                    {"format/umask", "config:8-15\n"}};
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        AUTO_FREE char *path = xasprintf(PMUS "%s/%s", name, files[i][0]);
        put(path, files[i][1]);
    }
}

static void plain_names_need_no_sysfs(UNUSED void **state)
{
    AUTO_PLAN struct event_plan *plan =
        build("cycles:u, CS,context-switches,LLC-store-misses,r01c2:k,"
              "cpu/event=0x1a0,umask=0x41,cmask=2,inv/u,cycles:u,msr/aperf/",
              NULL);
    assert_int_equal(plan->n_columns, 7);
    assert_int_equal(plan->n_natives, 6);
    assert_true(native(plan, "cycles:u")->codes->exclude_kernel);
    assert_true(native(plan, "r01c2:k")->codes->exclude_user);
    assert_int_equal(native(plan, "CS")->kind, NATIVE_SOFTWARE);
    assert_code(native(plan, "LLC-store-misses")->codes, 3, 0x10102);
    assert_code(native(plan, "r01c2:k")->codes, 4, 0x1c2);
    assert_code(native(plan, "cpu/event=0x1a0,umask=0x41,cmask=2,inv/u")->codes, 4, 0x1028041a0);
    assert_contains(native(plan, "msr/aperf/")->reason, "no PMU \"msr\"");
}

static void the_default_group_is_the_default_list(UNUSED void **state)
{
    AUTO_PLAN struct event_plan *list = build(DEFAULT_EVENTS, NULL);
    AUTO_PLAN struct event_plan *group = build("default", NULL);
    assert_int_equal(list->n_columns, group->n_columns);
    for (size_t i = 0; i < list->n_columns; i++)
        assert_string_equal(list->columns[i].name, group->columns[i].name);
    assert_int_equal(native(list, "cycles")->bundle, native(list, "cache-misses")->bundle);
}

static void hybrid_cpus_get_a_code_for_each_kind_of_core(UNUSED void **state)
{
    put("cpuinfo", ALDER_LAKE);
    add_pmu("cpu_atom", "10\n", "cpus", "12-19\n");
    add_pmu("cpu_core", "4\n", "cpus", "0-11\n");
    put("map/mapfile.csv", "Family-model,Version,Filename,EventType,Core Type,Model,Role\n"
                           "GenuineIntel-6-9[7A],V1,/ADL/atom.json,hybridcore,0x20,0x1,Atom\n"
                           "GenuineIntel-6-9[7A],V1,/ADL/core.json,hybridcore,0x40,0x1,Core\n"
                           "GenuineIntel-6-9,V1,/ADL/other.json,core,,,\n");
    put("map/ADL/atom.json", "[{\"EventName\": \"A.B\", \"EventCode\": \"0x11\"}]");
    put("map/ADL/core.json", "[{\"EventName\": \"A.B\", \"EventCode\": \"0x22\"}]");
    put("map/ADL/other.json", "not read");
    AUTO_PLAN struct event_plan *plan = build("instructions,r3c,cpu_core/event=5/,a.b,cs", "map");
    const struct event_code *codes = native(plan, "instructions")->codes;
    assert_code(&codes[0], 0, UINT64_C(10) << 32 | 1);
    assert_code(&codes[1], 0, UINT64_C(4) << 32 | 1);
    assert_true(cpus_has(codes[0].cpus, 12) && !cpus_has(codes[0].cpus, 11));
    assert_code(&native(plan, "r3c")->codes[0], 10, 0x3c);
    assert_int_equal(native(plan, "cpu_core/event=5/")->n_codes, 1);
    assert_int_equal(native(plan, "a.b")->n_codes, 2);
    assert_code(&native(plan, "a.b")->codes[0], 4, 0x22);
    assert_code(&native(plan, "a.b")->codes[1], 10, 0x11);
    assert_null(native(plan, "cs")->codes->cpus);
}

static void memory_traffic_sums_the_controllers_in_bytes(UNUSED void **state)
{
    put("cpuinfo", ALDER_LAKE);
    add_pmu("uncore_imc_free_running_0", "19\n", "cpumask", "0\n");
    add_pmu("uncore_imc_0", "20\n", "cpumask", "0,56\n");
    add_pmu("uncore_imc_1", "21\n", "cpumask", "0,56\n");
    put(PMUS "uncore_imc_0/events/cas_count_read", "event=0x05,umask=0xcf\n");
    put(PMUS "uncore_imc_1/events/cas_count_read", "event=0x05,umask=0xcf\n");
    put(PMUS "uncore_imc_1/events/cas_count_read.scale", "6.103515625e-5\n");
    AUTO_PLAN struct event_plan *plan = build("memory,cycles", NULL);
    assert_int_equal(plan->n_cpu_columns, 1);
    assert_string_equal(plan->columns[0].name, "cycles");
    assert_string_equal(plan->columns[1].name, "memory-read-bytes");
    assert_near(plan->columns[1].terms[0].weight, 64, 0);
    const struct native_event *reads = native(plan, "memory-read-bytes");
    assert_int_equal(reads->kind, NATIVE_UNCORE);
    assert_int_equal(reads->n_codes, 2);
    assert_code(&reads->codes[1], 21, 0xcf05);
    assert_int_equal(cpus_count(reads->codes[1].cpus), 2);
    assert_non_null(native(plan, "memory-write-bytes")->reason);
    assert_refused("imc/cas_cuont_read/", NULL, "did you mean cas_count_read");
}

/* Its memory_bandwidth_mb_s if each native counted a million in a second. */
static double bandwidth_of_a_million_each(const struct event_plan *plan)
{
    struct run_counter counters[EVENT_LIMIT];
    for (size_t i = 0; i < plan->n_columns; i++) {
        const struct event_column *column = &plan->columns[i];
        counters[i] = (struct run_counter){column->name};
        for (const struct event_term *term = column->terms; term < column->terms + column->n_terms;
             term++)
            counters[i].value += plan->natives[term->native].reason ? NAN : 1e6 * term->weight;
    }
    return metrics_value(plan->metrics, "memory_bandwidth_mb_s",
                         &(struct metric_inputs){counters, plan->n_columns, 1});
}

static void zen_3_sums_its_channels(UNUSED void **state)
{
    put("cpuinfo", ZEN_3);
    AUTO_PLAN struct event_plan *without = build("memory", NULL);
    assert_contains(native(without, "memory-bytes")->reason, "module amd-uncore");

    add_pmu("amd_df", "13\n", "cpumask", "0,64\n");
    put(PMUS "amd_df/format/event", "config:0-7,32-35,59-60\n");
    AUTO_PLAN struct event_plan *plan = build("memory_bandwidth_mb_s,memory", NULL);
    for (uint64_t channel = 0; channel < 8; channel++)
        assert_code(plan->natives[channel].codes, 13,
                    channel / 4 << 32 | channel % 4 << 6 | 0x3807);
    assert_near(bandwidth_of_a_million_each(plan), 8 * 64, 0);
    assert_contains(native(plan, "memory-read-bytes")->reason, "do not tell reads from writes");
}

static void neoverse_counts_at_the_mesh_or_in_graces_fabric(UNUSED void **state)
{
    put("cpuinfo", NEOVERSE_V1);
    AUTO_PLAN struct event_plan *without = build("memory", NULL);
    assert_contains(native(without, "memory-bytes")->reason, "module arm-cmn");

    add_pmu("nvidia_scf_pmu_0", "14\n", "cpumask", "0\n");
    put(PMUS "nvidia_scf_pmu_0/events/cmem_rd_data", "event=1\n");
    put(PMUS "nvidia_scf_pmu_0/events/cmem_wr_total_bytes", "event=2\n");
    AUTO_PLAN struct event_plan *grace = build("memory", NULL);
    assert_int_equal(grace->n_natives, 3);
    assert_near(bandwidth_of_a_million_each(grace), 32 + 1, 0);

    static const char *const homes[][2] = {{"hns_mc_reqs_local_all", "hns_mc_retries_local"},
                                           {"hnf_mc_reqs", "hnf_mc_retries"}};
    add_pmu("arm_cmn_0", "15\n", "cpumask", "0\n");
    for (size_t i = 0; i < ARRAY_LEN(homes); i++) {
        for (size_t k = 0; k < 2; k++) {
            AUTO_FREE char *path = xasprintf(PMUS "arm_cmn_0/events/%s", homes[i][k]);
            put(path, k ? "event=0xc\n" : "event=0xd\n");
        }
        AUTO_PLAN struct event_plan *mesh = build("memory-bytes", NULL);
        assert_contains(mesh->natives[0].name, homes[i][0]);
        assert_near(mesh->columns[0].terms[0].weight, 64, 0);
        assert_near(mesh->columns[0].terms[1].weight, -64, 0);
    }
}

static void presets_share_their_natives(UNUSED void **state)
{
    put("cpuinfo", SAPPHIRE_RAPIDS);
    AUTO_PLAN struct event_plan *plan = build("flops,PAPI_VEC_DP,PAPI_BRU_IDL", NULL);
    assert_int_equal(plan->n_natives, 8 + 1);
    assert_int_equal(plan->columns[0].n_terms, 4);
    assert_near(plan->columns[0].terms[3].weight, 8, 0);
    assert_code(plan->natives[plan->columns[0].terms[3].native].codes, 4, 0x40c7);
    assert_int_equal(plan->natives[0].bundle, plan->natives[3].bundle);
    assert_contains(native(plan, "PAPI_BRU_IDL")->reason, "no table defines PAPI_BRU_IDL");
    assert_null(dlopen("libpfm.so.4", RTLD_NOW | RTLD_NOLOAD));
}

static void every_group_fits_four_counters_at_a_time(UNUSED void **state)
{
    static const char *const cpus[] = {SAPPHIRE_RAPIDS, KNIGHTS_LANDING, ZEN_3, ZEN_5, NEOVERSE_V1};
    for (size_t cpu = 0; cpu < ARRAY_LEN(cpus); cpu++) {
        put("cpuinfo", cpus[cpu]);
        AUTO_PLAN struct event_plan *plan =
            build("default,cache,branch,tlb,flops,memory,locality,papi", NULL);
        int sizes[EVENT_LIMIT] = {0}, offcore[EVENT_LIMIT] = {0};
        for (size_t i = 0; i < plan->n_natives; i++) {
            const struct native_event *each = &plan->natives[i];
            assert_true(++sizes[each->bundle] <= BUNDLE_LIMIT);
            offcore[each->bundle] += each->n_codes && each->codes->config1;
            assert_true(offcore[each->bundle] <= BUNDLE_OFFCORE_LIMIT);
        }
        for (size_t i = 0; i < plan->n_cpu_columns; i++)
            assert_true(plan->columns[i].n_terms <= BUNDLE_LIMIT);
        bool arm = plan->family == FAMILY_ARM;
        const char *const ratios[][2] = {
            {"cycles", "instructions"},
            {"cache-misses", "cache-references"},
            {arm ? "BR_MIS_PRED_RETIRED" : "branch-misses", arm ? "BR_RETIRED" : "branches"},
            {"l2-misses", "l2-accesses"},
            {"last-level-misses", "last-level-accesses"},
            {"dtlb-walks", "dtlb-accesses"}};
        for (size_t i = 0; i < ARRAY_LEN(ratios); i++)
            assert_int_equal(native(plan, ratios[i][0])->bundle,
                             native(plan, ratios[i][1])->bundle);
    }
}

static void a_group_with_nothing_here_has_a_reason(UNUSED void **state)
{
    put("cpuinfo", ALDER_LAKE);
    AUTO_PLAN struct event_plan *plan = build("locality,lines-mcdram", NULL);
    assert_contains(native(plan, "locality")->reason, "no event of the group locality");
    assert_contains(native(plan, "lines-mcdram")->reason, "an event of other PMUs");
}

static void a_ratio_is_computed_from_its_operands(UNUSED void **state)
{
    put("site.csv", "CPU,*\nEVENT,per_switch,DERIVED_INFIX,N0/N1*100,page-faults,cs\nnonsense\n");
    AUTO_PLAN struct event_plan *plan = build("per_switch,page-faults", "site.csv");
    assert_int_equal(plan->n_columns, 2);
    assert_int_equal(metrics_kind(plan->metrics, metrics_count(plan->metrics) - 1), METRIC_COUNTER);
    struct run_counter counters[] = {{"page-faults", 30}, {"cs", 400}};
    assert_near(metrics_value(plan->metrics, "per_switch", &(struct metric_inputs){counters, 2}),
                7.5, 1e-12);
    assert_int_equal(plan->warnings.count, 1);
    assert_contains(plan->warnings.items[0], "site.csv:3:");
}

static void metrics_can_use_computed_events(UNUSED void **state)
{
    put("cpuinfo", SAPPHIRE_RAPIDS);
    put("site.csv", "EVENT,long,DERIVED_ADD,r1,r2,r3,r4,r5\n");
    put("groups/mine.conf", "metric half = long / 2\n");
    AUTO_PLAN struct event_plan *plan = build("mine,PAPI_FP_OPS", "site.csv");
    assert_int_equal(plan->n_columns, 5 + 8);
    struct run_counter counters[5 + 8];
    for (size_t i = 0; i < ARRAY_LEN(counters); i++)
        counters[i] = (struct run_counter){plan->columns[i].name, 1e9};
    struct metric_inputs inputs = {counters, ARRAY_LEN(counters), 2};
    assert_near(metrics_value(plan->metrics, "half", &inputs), 2.5e9, 0);
    assert_near(metrics_value(plan->metrics, "gflops", &inputs), (15 + 29) / 2.0, 0);
}

static void a_site_adds_and_replaces_groups(UNUSED void **state)
{
    put("groups/Mine.conf", "\xef\xbb\xbf# ours\r\nevents = \"branch\" # all\r\n"
                            "  Metric faults_per_s = page-faults / runtime_s\r\n");
    put("groups/branch.conf", "events = branches\n");
    AUTO_PLAN struct event_plan *plan = build("mine", NULL);
    assert_int_equal(plan->n_columns, 2);
    struct run_counter counters[] = {{"page-faults", 30}};
    assert_near(
        metrics_value(plan->metrics, "faults_per_s", &(struct metric_inputs){counters, 1, 4}), 7.5,
        0);

    put("groups/loop.conf", "events = loop\n");
    assert_refused("loop", NULL, "groups/loop.conf: the group includes itself");
    put("groups/bad.conf", "events = cs\nmetric x = cycels / 2\n");
    assert_refused("bad", NULL, "bad.conf:2: unknown event \"cycels\"; did you mean cycles");
    put("groups/bad.conf", "\n\nmetric x = (cs\n");
    assert_refused("bad", NULL, "bad.conf:3: the formula ends");
}

static void mistakes_are_named(UNUSED void **state)
{
    assert_refused("cycles,cache-mises", NULL, "did you mean cache-misses");
    assert_refused("PAPI_TOT_CYCC", NULL, "did you mean PAPI_TOT_CYC");
    assert_refused("locallity", NULL, "did you mean locality");
    assert_refused("gflop", NULL, "did you mean gflops");
    assert_refused("cycles:z", NULL, "unknown event");
    assert_refused("cpu/event=1,cycles", NULL, "closing /");
    assert_refused("cpu/evnet=1/", NULL, "did you mean event");
    assert_refused("cpu/cmask=256/", NULL, "too large for cmask");
    assert_refused("cpu/event=2e/", NULL, "needs a number");
    assert_refused("cup/event=1/", NULL, "did you mean cpu");
    assert_refused(" , ", NULL, "empty");
    assert_refused("cycles", "absent.csv", "cannot read absent.csv");

    AUTO_BUF struct buf many = {0};
    for (int i = 0; i <= EVENT_LIMIT; i++)
        buf_printf(&many, "r%x,", i);
    assert_refused(many.data, NULL, "over 128 events");
}

static void definitions_that_explode_are_refused(UNUSED void **state)
{
    AUTO_BUF struct buf text = {0};
    buf_puts(&text, "EVENT,e0,NOT_DERIVED,cs\n");
    for (int i = 1; i <= 100; i++)
        buf_printf(&text, "EVENT,e%d,DERIVED_INFIX,N0*N0+N0,e%d\n", i, i - 1);
    put("deep.csv", text.data);
    assert_refused("e20", "deep.csv", "deep.csv:21: e20: ");
    assert_contains(error.text, "over 1024 steps");
    assert_refused("e100", "deep.csv", "nests over 32 deep");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(plain_names_need_no_sysfs),
        SCRATCH_TEST(the_default_group_is_the_default_list),
        SCRATCH_TEST(hybrid_cpus_get_a_code_for_each_kind_of_core),
        SCRATCH_TEST(memory_traffic_sums_the_controllers_in_bytes),
        SCRATCH_TEST(zen_3_sums_its_channels),
        SCRATCH_TEST(neoverse_counts_at_the_mesh_or_in_graces_fabric),
        SCRATCH_TEST(presets_share_their_natives),
        SCRATCH_TEST(every_group_fits_four_counters_at_a_time),
        SCRATCH_TEST(a_group_with_nothing_here_has_a_reason),
        SCRATCH_TEST(a_ratio_is_computed_from_its_operands),
        SCRATCH_TEST(metrics_can_use_computed_events),
        SCRATCH_TEST(a_site_adds_and_replaces_groups),
        SCRATCH_TEST(mistakes_are_named),
        SCRATCH_TEST(definitions_that_explode_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
