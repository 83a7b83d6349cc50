/* Usage: selfcount MODE EVENTS MILLISECONDS. Counts its own instructions with a group of so many
 * events, which it enables as soon as they are open, and prints the nanoseconds for which they were
 * enabled and running. The modes:
 *   flexible  an ordinary group
 *   pinned    a pinned one, as PAPI's are
 *   stay      an ordinary group; it then closes that, and spins for as long again
 *   churn     opens and closes the group again and again, and prints how often
 *   forks     the same, each time in a new process */
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int fds[32], events;

static void open_group(int pinned)
{
    for (int i = 0; i < events; i++) {
        /* The PMU has six counters for any event, and one for cycles. */
        struct perf_event_attr attr = {
            .size = sizeof(attr),
            .config = i == 6 ? PERF_COUNT_HW_CPU_CYCLES : PERF_COUNT_HW_INSTRUCTIONS,
            .disabled = i == 0,
            .pinned = i == 0 && pinned,
            .exclude_kernel = 1,
            .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        };
        if ((fds[i] = syscall(SYS_perf_event_open, &attr, 0, -1, i ? fds[0] : -1, 0)) < 0) {
            perror("perf_event_open");
            exit(1);
        }
    }
    ioctl(fds[0], PERF_EVENT_IOC_ENABLE, 0);
}

static void close_group(void)
{
    for (int i = events; i-- > 0;)
        close(fds[i]);
}

static void spin(unsigned long milliseconds)
{
    unsigned long turns = milliseconds * 4000;
    __asm__ volatile("1: .rept 248\n nop\n .endr\n subs %0, %0, 1\n b.ne 1b" : "+r"(turns)::"cc");
}

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The emulator is slow in the kernel, so there is a millisecond of work to each round. */
static int churn(int forks, long milliseconds)
{
    int rounds = 0;
    for (long end = now_ms() + milliseconds; now_ms() < end; rounds++) {
        int status = 0;
        if (forks && fork()) {
            if (wait(&status) < 0 || status)
                return 1;
            continue;
        }
        open_group(0);
        spin(1);
        close_group();
        if (forks)
            _exit(0);
    }
    printf("%d\n", rounds);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 4 || (events = atoi(argv[2])) < 1 || events > 32)
        return 2;
    const char *mode = argv[1];
    long milliseconds = atol(argv[3]);
    if (!strcmp(mode, "churn") || !strcmp(mode, "forks"))
        return churn(!strcmp(mode, "forks"), milliseconds);
    unsigned long long reading[3];
    open_group(!strcmp(mode, "pinned"));
    spin(milliseconds);
    if (read(fds[0], reading, sizeof(reading)) != sizeof(reading))
        return 1;
    close_group();
    printf("%llu %llu\n", reading[1], reading[2]);
    if (!strcmp(mode, "stay"))
        spin(milliseconds);
    return 0;
}
