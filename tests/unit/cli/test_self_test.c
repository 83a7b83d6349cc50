/* The self-test's truths, against the kernel's: single steps, and pages that were read. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "cli/selftest/verdict.h"
#include "cli/selftest/workloads.h"

#include <cmocka.h>

static long single_steps(uint64_t turns)
{
    pid_t pid = fork();
    if (pid == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0)
            _exit(1);
        kill(getpid(), SIGSTOP);
        counted_loop(turns);
        _exit(0);
    }
    long steps = 0;
    int status;
    for (; waitpid(pid, &status, 0) == pid && WIFSTOPPED(status); steps++)
        assert_int_equal(ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL), 0);
    return steps;
}

static void a_turn_has_the_stated_instructions(UNUSED void **state)
{
    long few = single_steps(1);
    if (!few || isnan(LOOP_INSTRUCTIONS))
        skip();
    assert_int_equal(single_steps(5) - few, 4 * LOOP_INSTRUCTIONS);
}

static void reads_reach_every_page_and_none_beyond(UNUSED void **state)
{
    enum { PAGES = 301 };
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char present[PAGES + 1];
    char *buffer = mmap(NULL, (PAGES + 1) * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(buffer, (PAGES + 1) * page, MADV_NOHUGEPAGE);
    uint64_t position = 0;
    for (int call = 0; call < 100; call++)
        scattered_reads(buffer, PAGES * page, 60, &position);
    assert_int_equal(mincore(buffer, (PAGES + 1) * page, present), 0);
    for (size_t i = 0; i <= PAGES; i++)
        assert_int_equal(present[i] & 1, i < PAGES);
    munmap(buffer, (PAGES + 1) * page);
}

static void doubt_excuses_only_what_it_could_cause(UNUSED void **state)
{
    const struct {
        double measured;
        enum verdict verdict;
    } cases[] = {{89, VERDICT_FAIL},          {90, VERDICT_PASS},  {110, VERDICT_PASS},
                 {130, VERDICT_CANNOT_CHECK}, {131, VERDICT_FAIL}, {NAN, VERDICT_FAIL}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct comparison comparison = {NULL, cases[i].measured, 90, 110};
        comparison_doubt(&comparison, 0, 0, "nothing");
        comparison_doubt(&comparison, 0, 20, "others");
        assert_int_equal(comparison_verdict(&comparison), cases[i].verdict);
        if (cases[i].verdict == VERDICT_CANNOT_CHECK)
            assert_string_equal(comparison.doubt, "others");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_turn_has_the_stated_instructions),
        cmocka_unit_test(reads_reach_every_page_and_none_beyond),
        cmocka_unit_test(doubt_excuses_only_what_it_could_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
