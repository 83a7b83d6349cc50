/* Spends its CPU time where the arguments say, in turn:
 *   split=S     S seconds in three functions, 6:3:1; prints the time that each took
 *   paced=S     the same, in rounds of 10 ms that keep step with the clock
 *   kernel=S    reading /dev/zero
 *   yield=S     yielding the CPU, in MPI_Barrier() and then for as long in a function of its own
 *   poll=S      in poll(), after a tenth as long in MPI_Test()
 *   jit=S       in code that it has written itself
 *   library=S   in library_work() of the library that is named next, which it then unloads
 *   wait        prints a line, and reads one
 * The macro MOST renames the first function. With -DLIBRARY it is such a library. */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifndef MOST
#define MOST most
#endif
#define SPIN(name, factor)                                                                         \
    __attribute__((noipa)) void name(long count)                                                   \
    {                                                                                              \
        for (unsigned long value = 1; count > 0; count--) {                                        \
            value = value * (factor) + 1;                                                          \
            __asm__ volatile("" : "+r"(value));                                                    \
        }                                                                                          \
    }
#define ROUND 200000

#ifdef LIBRARY
static SPIN(MOST, 7)

    void library_work(long count)
{
    MOST(count);
    __asm__ volatile("");
}
#else
/* Not exported, and just after a function that is. */
SPIN(less, 11)
static SPIN(MOST, 7) SPIN(least, 13) static SPIN(MPI_Test, 17)

    static double cpu_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static double timed(void (*work)(long), long count)
{
    double start = cpu_s();
    work(count);
    return cpu_s() - start;
}

static void repeat(void (*work)(long), double seconds)
{
    while (seconds > 0)
        seconds -= timed(work, 5 * ROUND);
}

static void keep_pace(double seconds)
{
    double end = cpu_s() + seconds, taken[3] = {0}, before = cpu_s();
    for (int part = 0, last = 0; before < end; last = part) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        long ms = now.tv_nsec / 1000000 % 10;
        part = (ms >= 6) + (ms >= 9);
        if (part != last) {
            double time = cpu_s();
            taken[last] += time - before;
            before = time;
        }
        (part == 0 ? MOST : part == 1 ? less : least)(ROUND / 10);
    }
    printf("%f %f %f\n", taken[0], taken[1], taken[2]);
}

static void read_zeros(long count)
{
    static char block[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    for (; count > 0; count -= ROUND)
        if (read(fd, block, sizeof(block)) < 0)
            exit(1);
    close(fd);
}

#define YIELD(name)                                                                                \
    __attribute__((noipa)) static void name(long count)                                            \
    {                                                                                              \
        for (; count > 0; count -= ROUND / 100)                                                    \
            sched_yield();                                                                         \
    }
YIELD(MPI_Barrier)
YIELD(give_way)

static void poll_nothing(long count)
{
    struct pollfd files[200];
    for (int i = 0; i < 200; i++)
        files[i] = (struct pollfd){STDOUT_FILENO};
    for (; count > 0; count -= ROUND / 100)
        poll(files, 200, 0);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        double seconds = strchr(argv[i], '=') ? atof(strchr(argv[i], '=') + 1) : 0;
        if (strncmp(argv[i], "split", 5) == 0) {
            double taken[3] = {0};
            while (taken[0] + taken[1] + taken[2] < seconds) {
                taken[0] += timed(MOST, 120 * ROUND);
                taken[1] += timed(less, 60 * ROUND);
                taken[2] += timed(least, 20 * ROUND);
            }
            printf("%f %f %f\n", taken[0], taken[1], taken[2]);
        } else if (strncmp(argv[i], "paced", 5) == 0) {
            keep_pace(seconds);
        } else if (strncmp(argv[i], "kernel", 6) == 0) {
            repeat(read_zeros, seconds);
        } else if (strncmp(argv[i], "yield", 5) == 0) {
            repeat(MPI_Barrier, seconds);
            repeat(give_way, seconds);
        } else if (strncmp(argv[i], "poll", 4) == 0) {
            repeat(MPI_Test, seconds / 10);
            repeat(poll_nothing, seconds);
        } else if (strncmp(argv[i], "jit", 3) == 0) {
            char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, less, 256);
            __builtin___clear_cache(code, code + 256);
            repeat((void (*)(long))code, seconds);
        } else if (strncmp(argv[i], "library", 7) == 0) {
            void *library = dlopen(argv[++i], RTLD_NOW);
            repeat((void (*)(long))dlsym(library, "library_work"), seconds);
            dlclose(library);
        } else {
            puts("waiting");
            fflush(stdout);
            getchar();
        }
    }
}
#endif
