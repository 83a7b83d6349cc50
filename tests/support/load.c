/* A workload whose true figures are known. Each argument is one step, taken in order:
 *   faults=N  touch N fresh pages    spin=MS   use that much CPU time    sleep=MS
 *   cpu=N     move to that CPU       join=DIR  enter that cgroup         wait  until stdin closes
 *   forks=N   start N processes that end at once, one after another
 *   pingpong=N  hand a byte to a child and back N times, and print the nanoseconds for each switch
 *   hold=MIB  touch that much private memory and keep it; thp=MIB and hugetlb=MIB in huge pages
 *   posix=MIB, sysv=MIB  the same with shared memory     tmpfs=MIB  with a file that is not mapped
 *   map=FILE  map a file and read it all                 read, write  go through all that is held
 *   free      let go of all that is held
 *   team=N    fork N-1 processes, which take the steps up to `part`; there all wait for each other
 *   meet      wait for all of the team                   exit=N, signal=N  end in that way
 *   uid=N     become that user                           usage  print the CPU seconds used so far
 *   exec=PATH  run that program, with the other steps as its arguments
 *   gaps=N    spin for N times 20 ms, and print each one's microseconds in pauses of over 1 us */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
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

#define MIB (1L << 20)

static struct region {
    volatile char *start;
    size_t size;
} held[64];
static size_t n_held;
static int tmpfs_fd = -1;
static pthread_barrier_t *team;
static bool is_member;

static void touch(struct region region, bool write)
{
    for (size_t at = 0; at < region.size; at += 4096)
        if (write)
            region.start[at] = 1;
        else
            (void)region.start[at];
}

static bool keep(void *start, size_t size, bool write)
{
    if (start == MAP_FAILED || n_held == ARRAY_LEN(held))
        return false;
    touch(held[n_held++] = (struct region){start, size}, write);
    return true;
}

static bool hold_private(size_t size, int flags, int advice)
{
    void *start =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    madvise(start, size, advice);
    return keep(start, size, true);
}

static bool hold_sysv(size_t size)
{
    int id = shmget(IPC_PRIVATE, size, 0600);
    void *start = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    return keep(start, size, true);
}

static bool hold_tmpfs(size_t size, bool mapped)
{
    tmpfs_fd = open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
    return posix_fallocate(tmpfs_fd, 0, (off_t)size) == 0 &&
           (!mapped ||
            keep(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, tmpfs_fd, 0), size, true));
}

static bool map_file(const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    return fd >= 0 && fstat(fd, &status) == 0 &&
           keep(mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, fd, 0), status.st_size, false);
}

static void free_held(void)
{
    for (; n_held; n_held--)
        munmap((void *)held[n_held - 1].start, held[n_held - 1].size);
    if (tmpfs_fd >= 0)
        close(tmpfs_fd);
    tmpfs_fd = -1;
}

static bool start_team(long size)
{
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    team = mmap(NULL, sizeof(*team), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (team == MAP_FAILED || pthread_barrier_init(team, &shared, size) != 0)
        return false;
    for (; size > 1 && !is_member; size--)
        is_member = fork() == 0;
    return true;
}

static bool meet(bool part)
{
    if (!team)
        return false;
    pthread_barrier_wait(team);
    if (part && is_member)
        _exit(0);
    while (part && wait(NULL) > 0)
        continue;
    return true;
}

static bool take_memory_step(const char *step, const char *text, long number)
{
    if (streq(step, "hold") || streq(step, "thp"))
        return hold_private(number * MIB, 0, streq(step, "thp") ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    if (streq(step, "hugetlb"))
        return hold_private(number * MIB, MAP_HUGETLB, MADV_NORMAL);
    if (streq(step, "sysv"))
        return hold_sysv(number * MIB);
    if (streq(step, "posix") || streq(step, "tmpfs"))
        return hold_tmpfs(number * MIB, streq(step, "posix"));
    if (streq(step, "map"))
        return map_file(text);
    for (size_t i = 0; (streq(step, "read") || streq(step, "write")) && i < n_held; i++)
        touch(held[i], streq(step, "write"));
    if (streq(step, "free"))
        free_held();
    return true;
}

static double used_s(int who)
{
    struct rusage usage;
    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / US_PER_S;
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
        return is_member ||
               (puts("waiting") >= 0 && fflush(stdout) == 0 && read(0, &number, 1) >= 0);
    if (streq(step, "team"))
        return start_team(number);
    if (streq(step, "meet") || streq(step, "part"))
        return meet(streq(step, "part"));
    if (streq(step, "uid"))
        return setgid(number) == 0 && setuid(number) == 0;
    if (streq(step, "usage"))
        return printf("%f\n", used_s(RUSAGE_SELF) + used_s(RUSAGE_CHILDREN)) > 0 &&
               fflush(stdout) == 0;
    if (streq(step, "exit"))
        exit((int)number);
    if (streq(step, "signal"))
        return setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0 && raise((int)number) == 0;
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
    return take_memory_step(step, text, number);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char *text = argv[i], *step = strsep(&text, "=");
        if (streq(step, "exec") && text) {
            argv[i] = text;
            execv(text, argv + i);
            perror(text);
            return 1;
        }
        if (!take_step(step, text ? text : "")) {
            perror(step);
            return 1;
        }
    }
    return 0;
}
