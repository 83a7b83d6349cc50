/* Preloaded into coretallyd. Appends to the file LOOP_TURNS the CPU time, in nanoseconds, of each
 * turn of the event loop that served the mailbox. A tick that falls due waits for that turn. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <systemd/sd-event.h>

#include "lib/util/clock.h"

static _Thread_local int64_t began_ns;

int eventfd_read(int fd, eventfd_t *value)
{
    began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return read(fd, value, sizeof(*value)) == sizeof(*value) ? 0 : -1;
}

int sd_event_run(sd_event *event, uint64_t timeout_us)
{
    static int (*run)(sd_event *, uint64_t), fd;
    if (!run) {
        const char *path = getenv("LOOP_TURNS");
        fd = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
        run = (int (*)(sd_event *, uint64_t))dlsym(RTLD_NEXT, "sd_event_run");
    }
    began_ns = 0;
    int result = run(event, timeout_us);
    if (began_ns)
        dprintf(fd, "%lld\n", (long long)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns));
    return result;
}
