/* Loads that are many of something. The cgroups are PREFIX0, PREFIX1 and so on.
 *   crowd wakers N PREFIX   a process in each cgroup, which all wake 40 times once stdin closes
 *   crowd hops N PREFIX UID one process of that real uid, which goes through the cgroups
 *   crowd threads N         that many sleeping threads, until stdin closes
 * The first and the last print a line when they are ready. */
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/util/base.h"
#include "lib/util/clock.h"

static void join(const char *prefix, long number)
{
    char path[4096];
    snprintf(path, sizeof(path), "%s%ld/cgroup.procs", prefix, number);
    AUTO_FCLOSE FILE *file = fopen(path, "w");
    if (!file || fputs("0\n", file) < 0 || fflush(file) != 0) {
        perror(path);
        _exit(1);
    }
}

static void await_end(int fd)
{
    char byte;
    while (read(fd, &byte, 1) > 0)
        continue;
}

static void say_ready(void)
{
    puts("ready");
    fflush(stdout);
}

static _Noreturn void wake_often(void)
{
    for (int i = 0; i < 40; i++) {
        for (int64_t end_ns = clock_ns(CLOCK_MONOTONIC) + 30 * NS_PER_US;
             clock_ns(CLOCK_MONOTONIC) < end_ns;)
            continue;
        usleep(50000);
    }
    _exit(0);
}

static int start_wakers(long count, const char *prefix)
{
    int joined[2], status = 0;
    if (pipe(joined) < 0)
        return 1;
    for (long i = 0; i < count; i++)
        if (fork() == 0) {
            join(prefix, i);
            close(joined[1]);
            await_end(STDIN_FILENO);
            wake_often();
        }
    close(joined[1]);
    await_end(joined[0]);
    say_ready();
    while (!status && wait(&status) > 0)
        continue;
    return status != 0;
}

static int sleep_for_good(UNUSED void *context)
{
    return (int)syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

static int start_threads(long count)
{
    enum { STACK = 8192 };
    char *stacks = calloc(count, STACK);
    for (long i = 1; i <= count; i++)
        if (clone(sleep_for_good, stacks + i * STACK,
                  CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, NULL) < 0)
            return 1;
    say_ready();
    await_end(STDIN_FILENO);
    return 0;
}

static int hop(long count, const char *prefix, uid_t uid)
{
    if (setreuid(uid, -1) < 0)
        return 1;
    for (long i = 0; i < count; i++)
        join(prefix, i);
    return 0;
}

int main(int argc, char **argv)
{
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (argc == 4 && streq(argv[1], "wakers"))
        _exit(start_wakers(count, argv[3]));
    if (argc == 5 && streq(argv[1], "hops"))
        _exit(hop(count, argv[3], (uid_t)strtoul(argv[4], NULL, 10)));
    _exit(argc == 3 && streq(argv[1], "threads") ? start_threads(count) : 2);
}
