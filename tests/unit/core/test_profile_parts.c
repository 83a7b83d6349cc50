/* The parts of sampling for profiles that need no kernel. */
#include <sys/mman.h>

#include "collectors/profile/symbol_table.h"
#include "collectors/tasks.h"
#include "daemon/profile/aliasing.h"
#include "daemon/profile/modules.h"
#include "daemon/profile/ranks.h"
#include "daemon/symbols/readable_name.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "tests/unit/check.h"

static void names_are_readable(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"_ZN9LAMMPS_NS9PairLJCut7computeEii", "LAMMPS_NS::PairLJCut::compute"},
        {"_Z5solvePd._omp_fn.0", "solve"},
        {"_Znonsense", "_Znonsense"},
        {"__ocean_MOD_advect", "ocean::advect"},
        {"__sea_ice_MOD_melt._omp_fn.1", "sea_ice::melt._omp_fn.1"},
        {"sea_ice_mp_melt_", "sea_ice::melt"},
        {"_QMsea_icePmelt", "sea_ice::melt"},
        {"_QPmelt", "melt"},
        {"dgemm_", "dgemm_"},
        {"gmp_mp_init", "gmp_mp_init"},
        {"__MOD_", "__MOD_"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *name = readable_name(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
    }
}

static bool map_bytes(struct symbol_table *table, const void *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("table", MFD_ALLOW_SEALING);
    assert_int_equal(write(fd, data, size), size);
    return symbol_table_map(table, fd);
}

enum { SYMBOLS = 20, SPAN = 400 };
struct small_table {
    struct symbol_header header;
    struct symbol symbols[SYMBOLS];
    char names[SYMBOLS][2];
};

/* `owners` gets the letter of the function that holds each byte. */
static struct small_table make_table(unsigned *seed, char owners[SPAN])
{
    struct small_table table = {{sizeof(table), rand_r(seed) % (SYMBOLS + 1)}};
    for (uint32_t i = 0, offset = 0; i < table.header.count; i++) {
        offset += rand_r(seed) % 5;
        uint32_t size = 1 + rand_r(seed) % 10;
        table.symbols[i] =
            (struct symbol){offset, size, offsetof(struct small_table, names) + 2 * i};
        table.names[i][0] = (char)('a' + i);
        memset(owners + offset, table.names[i][0], size);
        offset += size;
    }
    return table;
}

static void a_function_is_named_only_within_its_size(UNUSED void **state)
{
    for (unsigned round = 0, seed = 1; round < 200; round++) {
        char owners[SPAN] = {0}, name[SYMBOL_NAME_LIMIT];
        struct small_table bytes = make_table(&seed, owners);
        struct symbol_table table = {0};
        assert_true(map_bytes(&table, &bytes, sizeof(bytes)));
        for (uint64_t offset = 0; offset < SPAN; offset++) {
            assert_int_equal(symbol_table_find(&table, offset, name) ? *name : 0, owners[offset]);
            assert_false(symbol_table_find(&table, offset + (UINT64_C(1) << 32), name));
        }
        symbol_table_unmap(&table);
    }
}

static void a_damaged_table_gives_only_text(UNUSED void **state)
{
    size_t named = 0;
    for (unsigned round = 0, seed = 2; round < 500; round++) {
        char owners[SPAN], name[SYMBOL_NAME_LIMIT], id[2 * BUILD_ID_LIMIT + 1];
        struct small_table bytes = make_table(&seed, owners);
        for (int i = 0; i < 20; i++)
            ((unsigned char *)&bytes)[rand_r(&seed) % sizeof(bytes)] = rand_r(&seed);
        struct symbol_table table = {0};
        map_bytes(&table, &bytes, sizeof(bytes));
        for (uint64_t offset = 0; offset < SPAN; offset++)
            if (symbol_table_find(&table, offset, name)) {
                assert_true(text_is_utf8(name));
                named++;
            }
        symbol_table_build_id(&table, id);
        assert_int_equal(strspn(id, "0123456789abcdef"), strlen(id));
        symbol_table_unmap(&table);
    }
    assert_true(named > 1000);
}

#define RANK_IN(block) rank_in(block, sizeof(block) - 1)

static int64_t rank_in(const char *block, size_t size)
{
    struct process_private facts = {0};
    process_parse_environment(block, size, &facts);
    return facts.has_rank ? facts.rank : -1;
}

static void a_rank_is_that_of_the_innermost_launcher(UNUSED void **state)
{
    assert_int_equal(RANK_IN("SLURM_PROCID=1\0SLURM_STEP_NUM_TASKS=2\0PMI_RANK=5\0PMI_SIZE=8"), 5);
    assert_int_equal(RANK_IN("FLUX_JOB_SIZE=2\0FLUX_TASK_RANK=0"), 0);
    assert_int_equal(RANK_IN("SLURM_PROCID=0"), -1);
    assert_int_equal(RANK_IN("PMI_SIZE=2\0PMI_RANK=2"), -1);
    assert_int_equal(RANK_IN("PMI_SIZE=2\0PMI_RANK=x"), -1);
}

struct outcome {
    double shares[3], swept;
};

/* Samples a program of that period, whose three functions take those shares of it. With a period of
 * 0 it is in one at random. */
static struct outcome sample_program(int64_t period_ns, double first, double second, unsigned seed)
{
    enum { TICKS = 1000 };
    struct aliasing aliasing = {0};
    struct outcome outcome = {0};
    int64_t time_ns = rand_r(&seed) % NS_PER_S, tick_phase_ns = time_ns;
    for (int i = 0; i < TICKS; i++) {
        bool sweep = aliasing_wants_sweep(&aliasing, time_ns);
        time_ns += sweep ? 1038196601 : NS_PER_S - (time_ns - tick_phase_ns) % NS_PER_S;
        double phase = period_ns ? (double)(time_ns % period_ns) / (double)period_ns
                                 : (double)rand_r(&seed) / RAND_MAX;
        int place = (phase >= first) + (phase >= first + second);
        aliasing_note(&aliasing, &(struct aliasing_sample){7, place, time_ns, !sweep}, NS_PER_S,
                      time_ns);
        outcome.shares[place] += 1.0 / TICKS;
        outcome.swept += (double)sweep / TICKS;
    }
    return outcome;
}

static void a_program_in_step_with_the_ticks_gets_its_true_shares(UNUSED void **state)
{
    static const int64_t periods_ms[] = {1, 4, 10, 20, 100, 250, 500, 1000};
    for (unsigned seed = 0; seed < 80; seed++) {
        struct outcome outcome = sample_program(periods_ms[seed % 8] * NS_PER_MS, 0.6, 0.3, seed);
        assert_near(outcome.shares[0], 0.6, 0.03);
        assert_near(outcome.shares[2], 0.1, 0.03);
    }
}

static void other_programs_are_sampled_at_the_ticks(UNUSED void **state)
{
    assert_true(sample_program(0, 1, 0, 1).swept < 0.1);
    assert_true(sample_program(0, 0.5, 0.3, 2).swept < 0.1);
}

static struct leaf_sample sample_of_any_process(unsigned *seed)
{
    uint32_t pid = 1 + rand_r(seed) % 4000000;
    return (struct leaf_sample){.process = (uint64_t)rand_r(seed) << 32 | rand_r(seed), .pid = pid};
}

static void a_full_nodes_ranks_are_remembered_among_brief_processes(UNUSED void **state)
{
    enum { CPUS = 256 };
    unsigned seed = 1;
    struct ranks *ranks = ranks_new(NULL, NULL, &(struct host){.cpu_limit = CPUS}, NULL, NULL);
    struct leaf_sample lasting[CPUS];
    for (int cpu = 0; cpu < CPUS; cpu++)
        lasting[cpu] = sample_of_any_process(&seed);
    for (int tick = 0; tick < 30; tick++) {
        for (int cpu = 0; cpu < CPUS; cpu++) {
            struct leaf_sample brief = sample_of_any_process(&seed);
            ranks_ask(ranks, &lasting[cpu], 0);
            if (cpu % 2)
                ranks_ask(ranks, &brief, 0);
        }
        for (int cpu = 0; cpu < CPUS; cpu++)
            assert_int_equal(ranks_get(ranks, lasting[cpu].process, 0), RANK_AWAITED);
    }
    ranks_free(ranks);
}

static void a_rank_is_not_read_before_the_exec_is_done(UNUSED void **state)
{
    struct ranks *ranks = ranks_new(NULL, NULL, &(struct host){.cpu_limit = 1}, NULL, NULL);
    struct leaf_sample sample = {.flags = LEAF_IN_EXEC, .process = 4711, .pid = 47};
    assert_int_equal(ranks_ask(ranks, &sample, 0), RANK_NONE);
    sample.flags = 0;
    assert_int_equal(ranks_ask(ranks, &sample, 60 * NS_PER_S), RANK_AWAITED);
    ranks_free(ranks);
}

static struct module *use_new_file(struct modules *modules, uint64_t key, uint32_t uid)
{
    modules_announce(modules, &(struct leaf_file){.key = key, .length = 2, .names = "f"}, 1);
    return modules_use(modules, &(struct leaf_sample){.uid = uid}, &(struct leaf_place){key}, uid,
                       1);
}

static void one_users_files_leave_room_for_anothers(UNUSED void **state)
{
    struct modules *modules = modules_new(NULL, NULL, NULL, NULL);
    size_t held = 0;
    for (uint64_t key = 1; key <= 5000; key++)
        held += use_new_file(modules, key, 1201) != NULL;
    assert_int_equal(held, 512);
    assert_non_null(use_new_file(modules, 9999, 1202));
    modules_free(modules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_readable),
        cmocka_unit_test(a_function_is_named_only_within_its_size),
        cmocka_unit_test(a_damaged_table_gives_only_text),
        cmocka_unit_test(a_rank_is_that_of_the_innermost_launcher),
        cmocka_unit_test(a_full_nodes_ranks_are_remembered_among_brief_processes),
        cmocka_unit_test(a_rank_is_not_read_before_the_exec_is_done),
        cmocka_unit_test(one_users_files_leave_room_for_anothers),
        cmocka_unit_test(a_program_in_step_with_the_ticks_gets_its_true_shares),
        cmocka_unit_test(other_programs_are_sampled_at_the_ticks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
