/* A workload whose true figures are known. Each argument is one step, taken in order:
 *   faults=N  touch N fresh pages    spin=MS   use that much CPU time    sleep=MS
 *   cpu=N     move to that CPU       join=DIR  enter that cgroup         wait  until stdin closes
 *   forks=N   start N processes that end at once, one after another
 *   pingpong=N  hand a byte to a child and back N times, and print the nanoseconds for each switch
 *   gaps=N    spin for N times 20 ms, and print each one's microseconds in pauses of over 1 us */
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "lib/util/base.h"
#include "lib/util/clock.h"

static void touch_pages(long count)
{
    size_t page = sysconf(_SC_PAGESIZE), size = 256 * page;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (long i = 0; i < count; i++) {
        if (i % 256 == 0)
            madvise(memory, size, MADV_DONTNEED);
        ((volatile char *)memory)[i % 256 * page] = 1;
    }
}

static void spin(long milliseconds)
{
    int64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + milliseconds * NS_PER_MS;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
        for (volatile int i = 0; i < 20000; i++)
            continue;
}

static double gaps_us(int64_t span_ns)
{
    int64_t last_ns = clock_ns(CLOCK_MONOTONIC), end_ns = last_ns + span_ns, lost_ns = 0;
    for (int64_t now_ns; (now_ns = clock_ns(CLOCK_MONOTONIC)) < end_ns; last_ns = now_ns)
        lost_ns += now_ns - last_ns > NS_PER_US ? now_ns - last_ns : 0;
    return (double)lost_ns / NS_PER_US;
}

static bool ping_pong(long count)
{
    int there[2], back[2];
    char byte = 0;
    if (pipe(there) < 0 || pipe(back) < 0)
        return false;
    bool child = fork() == 0;
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    for (long i = 0; i < count; i++)
        if (child ? read(there[0], &byte, 1) != 1 || write(back[1], &byte, 1) != 1
                  : write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            return false;
    if (child)
        _exit(0);
    printf("%.1f\n", (double)(clock_ns(CLOCK_MONOTONIC) - start_ns) / (2.0 * (double)count));
    return wait(NULL) > 0;
}

static bool join(const char *cgroup)
{
    char path[4096];
    snprintf(path, sizeof(path), "%s/cgroup.procs", cgroup);
    AUTO_FCLOSE FILE *file = fopen(path, "w");
    return file && fprintf(file, "%d\n", getpid()) > 0 && fflush(file) == 0;
}

static bool take_step(const char *step, const char *text)
{
    long number = strtol(text, NULL, 10);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(number, &one);
    if (streq(step, "cpu"))
        return sched_setaffinity(0, sizeof(one), &one) == 0;
    if (streq(step, "join"))
        return join(text);
    if (streq(step, "pingpong"))
        return ping_pong(number);
    if (streq(step, "wait"))
        return puts("waiting") >= 0 && fflush(stdout) == 0 && read(0, &number, 1) >= 0;
    if (streq(step, "sleep"))
        return usleep(number * 1000) == 0;
    for (; streq(step, "forks") && number > 0; number--)
        if (fork() == 0)
            _exit(0);
        else
            wait(NULL);
    if (streq(step, "faults"))
        touch_pages(number);
    if (streq(step, "spin"))
        spin(number);
    for (; streq(step, "gaps") && number > 0; number--)
        printf("%.1f\n", gaps_us(20 * NS_PER_MS));
    return true;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char *text = argv[i], *step = strsep(&text, "=");
        if (!take_step(step, text ? text : "")) {
            perror(step);
            return 1;
        }
    }
    return 0;
}
