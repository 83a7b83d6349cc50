/* A profile's tables, its categories and its stored forms. */
#include "lib/profile/profile_format.h"
#include "lib/profile/profile_json.h"
#include "lib/text/answer.h"
#include "lib/util/alloc.h"
#include "tests/unit/check.h"

static void add(struct profile *profile, const char *function, int pid, double time_s)
{
    profile_add_sample(profile, &(struct profile_sample){.cpu_s = 1,
                                                         .time_s = time_s,
                                                         .function = function,
                                                         .module = "solver",
                                                         .rank = -1,
                                                         .pid = pid,
                                                         .tid = pid});
}

static double time_in(const struct profile *profile, const char *function)
{
    const struct profile_row *row =
        profile_table_find(&profile->tables[PROFILE_FUNCTIONS],
                           &(struct profile_row){(char *)function, (char *)"solver"});
    return row ? profile_total(row->cpu_s) : 0;
}

static size_t packed_size(const struct profile *profile)
{
    AUTO_BUF struct buf data = {0};
    profile_pack(profile, &data);
    return data.length;
}

static void libraries_and_functions_have_their_categories(UNUSED void **state)
{
    static const char *const cases[][3] = {
        {"libopen-pal.so.40.30.2", "opal_progress", "mpi"},
        {"mca_btl_vader.so", NULL, "mpi"},
        {"libuct.so.0.0.0", NULL, "mpi"},
        {"libmpich.so.12", "memcpy", "mpi"},
        {"static", "MPIDI_SHMI_progress", "mpi"},
        {"libgomp.so.1.0.0", NULL, "threading"},
        {"libc.so.6", "pthread_spin_lock", "threading"},
        {"libc.so.6", "malloc", "system"},
        {"[vdso]", NULL, "system"},
        {"libopenblasp-r0.3.21.so", "dgemm_kernel_SKYLAKEX", "math"},
        {"libm.so.6", "exp", "math"},
        {"python3.11", NULL, "interpreter"},
        {"libmpire.so", "compute", "application"},
        {"pythonic", "main", "application"},
        {"s", NULL, "application"},
        {NULL, NULL, "application"},
    };
    AUTO(categories_free) struct categories *categories = categories_new();
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_string_equal(category_names[categories_match(categories, cases[i][0], cases[i][1])],
                            cases[i][2]);

    struct error error;
    const char *good = "# ours\nmpi, library, libsite*\napplication, library, libm.so*\n";
    const char *bad = "math, library, solver\nmpi, module, x\n";
    assert_int_equal(categories_extend(categories, "site.csv", good, strlen(good), &error), 0);
    assert_true(categories_extend(categories, "site.csv", bad, strlen(bad), &error) < 0);
    assert_contains(error.text, "site.csv, line 2: \"module\"");
    assert_int_equal(categories_match(categories, "libsite.so", NULL), CATEGORY_MPI);
    assert_int_equal(categories_match(categories, "libm.so.6", NULL), CATEGORY_APPLICATION);
    assert_int_equal(categories_match(categories, "solver", NULL), CATEGORY_APPLICATION);
}

static void a_crowd_stays_bounded_and_hides_no_hot_function(UNUSED void **state)
{
    enum { PROCESSES = 100000 };
    AUTO_PROFILE struct profile *profile = profile_new();
    double late = 0;
    for (int pid = 1; pid <= PROCESSES; pid++) {
        char name[32];
        /* The table is full of heavy rows by the time that the late function first comes. */
        snprintf(name, sizeof(name), "f%d", pid < PROCESSES / 2 ? pid % PROFILE_ROWS : pid);
        bool hot = pid > PROCESSES / 2 && pid % 20 == 0;
        late += hot;
        add(profile, hot ? "late" : name, pid, pid);
    }
    assert_in_range(profile_bytes(profile), 1, 512 << 10);
    assert_in_range(packed_size(profile), 1, 8 << 10);
    assert_near(time_in(profile, "late"), late, (double)PROCESSES / PROFILE_ROWS);

    AUTO_JSON json_t *answer = json_object();
    profile_add_members(answer, profile, PROCESSES);
    double listed = 0;
    json_t *row;
    size_t i;
    json_array_foreach (json_object_get(answer, "functions"), i, row)
        listed += json_get_figure(row, "share");
    assert_near(listed + nested_figure(answer, "folded", "functions"), 1, 1e-3);
    assert_true(nested_figure(answer, "folded", "ranks") > 0.9);
    assert_near(nested_figure(answer, "categories", "application"), 1, 0);
}

static struct profile *random_profile(uint64_t *seed, int ranks, int samples)
{
    struct profile *profile = profile_new();
    double weight_s = pow(10, (double)random_below(seed, 8) - 3) / 3;
    for (int i = 0; i < samples; i++) {
        unsigned function = (unsigned)random_below(seed, 1 + random_below(seed, 900));
        AUTO_FREE char *name =
            xasprintf("Space::Class%0*u::method", (int)(function % 50), function);
        AUTO_FREE char *module = xasprintf("lib%u.so", function % 14);
        int rank = (int)random_below(seed, (uint64_t)ranks);
        profile_add_sample(profile, &(struct profile_sample){1, weight_s, i * weight_s / ranks,
                                                             function ? name : NULL, module,
                                                             function % CATEGORY_COUNT, rank, rank,
                                                             9000 + rank});
    }
    return profile;
}

static void what_is_stored_or_exported_comes_back_the_same(UNUSED void **state)
{
    for (uint64_t seed = 1, round = 0; round < 20; round++) {
        AUTO_PROFILE struct profile *profile = random_profile(
            &seed, 1 + (int)random_below(&seed, 400), 1 + (int)random_below(&seed, 3000));
        AUTO_BUF struct buf data = {0};
        profile_pack(profile, &data);
        AUTO_PROFILE struct profile *stored = profile_unpack(data.data, data.length, NULL);
        assert_near(stored->samples, profile->samples, 0);
        assert_near(profile_total(stored->cpu_s) / profile_total(profile->cpu_s), 1, 2e-3);
        assert_null(profile_unpack(data.data, random_below(&seed, data.length), NULL));

        AUTO_JSON json_t *exported = profile_to_json(profile), *again = profile_to_json(stored);
        struct error error = {""};
        AUTO_PROFILE struct profile *imported = profile_from_json(exported, &error);
        assert_string_equal(error.text, "");
        AUTO_JSON json_t *passed_on = profile_to_json(imported);
        assert_true(json_equal(exported, again) && json_equal(exported, passed_on));
    }
}

static void a_full_node_takes_about_ten_kilobytes(UNUSED void **state)
{
    uint64_t seed = 7;
    AUTO_PROFILE struct profile *profile = random_profile(&seed, 128, 30000);
    assert_in_range(packed_size(profile), 5000, 12500);
}

static void a_long_name_is_cut_between_characters(UNUSED void **state)
{
    AUTO_BUF struct buf name = {0};
    while (name.length < 1000)
        buf_puts(&name, "é");
    AUTO_PROFILE struct profile *profile = profile_new();
    add(profile, name.data, 1, 0);
    AUTO_JSON json_t *kept = json_string(profile->tables[PROFILE_FUNCTIONS].rows->name);
    assert_in_range(json_string_length(kept), PROFILE_NAME_LIMIT - 1, PROFILE_NAME_LIMIT);
    assert_contains(json_string_value(kept), "é...");
}

/* Eight ranks in step, which are all in the function or all outside it. */
static void the_margin_holds_19_times_in_20(UNUSED void **state)
{
    uint64_t seed = 3;
    int outside = 0;
    for (int round = 0; round < 200; round++) {
        AUTO_PROFILE struct profile *profile = profile_new();
        for (int second = 0; second < 60; second++) {
            const char *function = random_below(&seed, 10) < 3 ? "wanted" : "other";
            for (int rank = 1; rank <= 8; rank++)
                add(profile, function, rank, second);
        }
        assert_near(profile->independent, 60, 0.01);
        double share = time_in(profile, "wanted") / profile_total(profile->cpu_s);
        outside += fabs(share - 0.3) > profile_margin(share, profile->independent);
    }
    assert_in_range(outside, 1, 14);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libraries_and_functions_have_their_categories),
        cmocka_unit_test(a_crowd_stays_bounded_and_hides_no_hot_function),
        cmocka_unit_test(what_is_stored_or_exported_comes_back_the_same),
        cmocka_unit_test(a_full_node_takes_about_ten_kilobytes),
        cmocka_unit_test(a_long_name_is_cut_between_characters),
        cmocka_unit_test(the_margin_holds_19_times_in_20),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
