/* coretally-symbols: reads the functions of one file that a job has mapped, and ends. The daemon's
 * helper starts it, and it gives up that privilege before it reads a byte of the file. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

#include "collectors/file.h"
#include "daemon/symbols/elf_table.h"
#include "daemon/symbols/mapped_file.h"

#define MEMORY_LIMIT (512 << 20)

/* What a sanitizer has reserved counts as data too. */
static rlim_t data_bytes(void)
{
    char text[256], *at = text;
    unsigned long pages = 0;
    file_read(AT_FDCWD, text, sizeof(text), "/proc/self/statm");
    for (int field = 0; field < 6; field++)
        pages = strtoul(at, &at, 10);
    return (rlim_t)pages * getpagesize();
}

static bool limit(int resource, rlim_t most)
{
    return setrlimit(resource, &(struct rlimit){most, most}) == 0;
}

/* SIGKILL ends even a process that its user has stopped, or that waits for an NFS server. */
static bool set_limits(void)
{
    timer_t timer;
    struct sigevent end = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    /* If memory runs out, this goes before the daemon or a job. */
    AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY);
    dprintf(score, "1000");
    return timer_create(CLOCK_MONOTONIC, &end, &timer) == 0 &&
           timer_settime(timer, 0, &(struct itimerspec){.it_value = {SYMBOL_READ_LIMIT_S}}, NULL) ==
               0 &&
           limit(RLIMIT_DATA, data_bytes() + MEMORY_LIMIT) &&
           limit(RLIMIT_FSIZE, SYMBOL_TABLE_LIMIT) && limit(RLIMIT_CORE, 0) &&
           limit(RLIMIT_NPROC, 0) && limit(RLIMIT_NOFILE, 64);
}

static bool write_table(const struct symbol_request *request)
{
    AUTO_BUF struct buf table = {0};
    int fd = set_limits() ? mapped_file_open(request) : -1;
    if (fd < 0)
        return false;
    elf_table_make(fd, request->path, &table);
    uint32_t size = table.length;
    return !mapped_file_has_changed(fd, request) &&
           pwrite(SYMBOL_FD_TABLE, table.data, size, 0) == size &&
           pwrite(SYMBOL_FD_TABLE, &size, sizeof(size), 0) == sizeof(size);
}

int main(void)
{
    struct symbol_request request;
    if (recv(SYMBOL_FD_REQUEST, &request, sizeof(request), MSG_DONTWAIT) != sizeof(request)) {
        fputs(SYMBOL_PROGRAM " is a part of coretallyd, which starts it when it needs it\n",
              stderr);
        return 2;
    }
    request.path[sizeof(request.path) - 1] = '\0';
    /* A leak checker, which would run at exit(), cannot trace a process that has changed its user.
     */
    _exit(!write_table(&request));
}
