/* The arithmetic behind a job's memory over time, and behind its I/O without BPF. */
#include "collectors/process_io.h"
#include "daemon/jobs/job_memory.h"
#include "tests/unit/check.h"

#define AUTO_LEVEL __attribute__((cleanup(memory_level_release)))
#define assert_pages(bytes, pages) assert_near((bytes) / (double)sysconf(_SC_PAGESIZE), pages, 0)

static void take_scan(struct memory_level *level, int64_t time_ns, double pages)
{
    double bytes = pages * (double)sysconf(_SC_PAGESIZE);
    memory_level_begin_scan(level);
    memory_level_take_scan(level, time_ns, bytes, bytes);
}

static void test_steps_that_peak_in_turn_are_not_added(UNUSED void **state)
{
    AUTO_LEVEL struct memory_level level = {.known = true};
    memory_level_add(&level, 1, &(struct exact_pages){1, 10, 10, 10});
    assert_pages(memory_level_end_sample(&level, 2), 10);
    memory_level_add(&level, 2, &(struct exact_pages){4, 0, 900, 0});
    memory_level_add(&level, 3, &(struct exact_pages){6, 0, 800, 700});
    memory_level_add(&level, 3, &(struct exact_pages){5, 0, 300, 300});
    assert_pages(memory_level_end_sample(&level, 7), 910);
    assert_pages(memory_level_now(&level), 710);
}

static void test_a_scan_without_a_walk_keeps_what_the_last_one_found(UNUSED void **state)
{
    AUTO_LEVEL struct memory_level level = {0};
    double page_bytes = (double)sysconf(_SC_PAGESIZE);
    memory_level_take_scan(&level, 1, NAN, 700 * page_bytes);
    memory_level_take_scan(&level, 2, NAN, 700 * page_bytes);
    assert_true(isnan(memory_level_end_sample(&level, 3)));

    take_scan(&level, 4, 600);
    memory_level_take_scan(&level, 5, NAN, 700 * page_bytes);
    assert_pages(memory_level_end_sample(&level, 6), 600);

    take_scan(&level, 7, 900);
    memory_level_take_scan(&level, 8, NAN, 890 * page_bytes);
    assert_pages(memory_level_end_sample(&level, 9), 890);
}

static void test_a_scan_adds_only_what_bpf_cannot_explain(UNUSED void **state)
{
    AUTO_LEVEL struct memory_level level = {.known = true};
    take_scan(&level, 5, 600);
    assert_pages(memory_level_end_sample(&level, 2), 0);
    memory_level_add(&level, 1, &(struct exact_pages){6, 0, 1000, 1000});
    assert_pages(memory_level_end_sample(&level, 7), 1000);

    take_scan(&level, 8, 1500);
    assert_pages(memory_level_end_sample(&level, 9), 1500);
    memory_level_add(&level, 1, &(struct exact_pages){10, 200, 900, 200});
    memory_level_end_sample(&level, 11);
    assert_pages(memory_level_now(&level), 700);

    memory_level_forget_owners(&level);
    assert_pages(memory_level_end_sample(&level, 12), 700);
}

static void test_what_a_job_had_before_stays_out_when_its_shared_memory_falls(UNUSED void **state)
{
    const double page_bytes = (double)sysconf(_SC_PAGESIZE), held[] = {1000, 300};
    struct run run = {0};
    struct job job = {.run = &run};
    job.memory.inherited_bytes = job.memory.unowned_bytes = 100 * page_bytes;
    for (int i = 0; i < 2; i++) {
        double bytes = (100 + held[i]) * page_bytes;
        struct memory_scan scan = {.bytes = bytes, .most_bytes = bytes, .time_ns = i + 1};
        job_memory_take_scan(&job, &scan, true);
        assert_pages(memory_level_end_sample(&job.memory.level, i + 1), held[i]);
    }
}

/* A shell starts children, which write, end, and are waited for some time later. */
static void test_children_count_once_whenever_they_are_seen(UNUSED void **state)
{
    enum { CHILDREN = 6 };
    for (uint64_t seed = 1, round = 0; round < 50; round++) {
        struct process_io_set set = {0};
        struct process_io shell = {1, 0, 1, 10}, children[CHILDREN] = {0};
        double zombies = 0, truth = 0, counted = 0;
        for (int step = 1; step <= 200; step++) {
            size_t at = random_below(&seed, CHILDREN);
            struct process_io *child = &children[at];
            if (!child->pid)
                *child = (struct process_io){2 + (int)at, 1, (uint64_t)step, 10};
            double bytes = (double)random_below(&seed, 1000);
            child->bytes.written += bytes;
            truth += bytes;
            if (random_below(&seed, 3) == 0) {
                zombies += child->bytes.written;
                *child = (struct process_io){0};
            }
            if (step == 200 || random_below(&seed, 4) == 0) {
                shell.bytes.written += zombies;
                zombies = 0;
            }
            if (step < 200 && random_below(&seed, 5))
                continue;
            struct process_io seen[CHILDREN + 1] = {shell};
            size_t count = 1;
            for (size_t i = 0; i < CHILDREN; i++)
                if (children[i].pid)
                    seen[count++] = children[i];
            counted += process_io_advance(&set, seen, count, 5).written;
            assert_true(counted <= truth);
        }
        assert_near(counted, truth, 0);
        process_io_release(&set);
    }
}

static void test_what_a_process_did_before_the_job_is_left_out(UNUSED void **state)
{
    struct process_io_set set = {0};
    struct process_io old = {7, 1, 1, .born_ns = 1, .bytes = {500, 500}};
    assert_near(process_io_advance(&set, &old, 1, 5).read, 0, 0);
    old.bytes.read += 30;
    assert_near(process_io_advance(&set, &old, 1, 5).read, 30, 0);
    process_io_release(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_steps_that_peak_in_turn_are_not_added),
        cmocka_unit_test(test_a_scan_without_a_walk_keeps_what_the_last_one_found),
        cmocka_unit_test(test_a_scan_adds_only_what_bpf_cannot_explain),
        cmocka_unit_test(test_what_a_job_had_before_stays_out_when_its_shared_memory_falls),
        cmocka_unit_test(test_children_count_once_whenever_they_are_seen),
        cmocka_unit_test(test_what_a_process_did_before_the_job_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
