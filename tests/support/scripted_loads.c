/* The linker puts these around the self-test's workloads in coretally-scripted. They tell the
 * scripted machine what was done, and then rest, so that tests take little CPU time. */
#include "cli/selftest/workloads.h"
#include "lib/util/clock.h"
#include "tests/support/scripted_work.h"

#define LOOP_REST_US 30000
#define READS_REST_US 3000

void real_loop(uint64_t turns) __asm__("__real_counted_loop");
void wrapped_loop(uint64_t turns) __asm__("__wrap_counted_loop");
void real_reads(const void *buffer, size_t bytes, uint64_t count,
                uint64_t *position) __asm__("__real_scattered_reads");
void wrapped_reads(const void *buffer, size_t bytes, uint64_t count,
                   uint64_t *position) __asm__("__wrap_scattered_reads");

static void rest(int64_t start_ns, useconds_t rest_us)
{
    static _Thread_local int64_t tallied_ns;
    int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    work_add(WORK_CPU_NS, (double)(cpu_ns - tallied_ns));
    tallied_ns = cpu_ns;
    usleep(rest_us);
    work_add(WORK_WALL_NS, (double)(clock_ns(CLOCK_MONOTONIC) - start_ns));
}

void wrapped_loop(uint64_t turns)
{
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    real_loop(turns);
    work_add(WORK_INSTRUCTIONS, (double)turns * (LOOP_ADDITIONS + 2));
    rest(start_ns, LOOP_REST_US);
}

void wrapped_reads(const void *buffer, size_t bytes, uint64_t count, uint64_t *position)
{
    static double cache_bytes;
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    if (!cache_bytes) {
        AUTO_JSON json_t *script = json_load_file(getenv("CORETALLY_SCRIPT"), 0, NULL);
        cache_bytes = json_get_figure(script, "cache_bytes");
    }
    /* The scripted machine reads as fast as a real one, for a hundredth of the work. */
    real_reads(buffer, bytes, count / 100, position);
    work_add(WORK_MISSES, (double)count * fmax(1 - cache_bytes / (double)bytes, 0));
    rest(start_ns, READS_REST_US);
}
