#include "collectors/cputime.h"

#include "lib/util/alloc.h"

static uint64_t next_number(const char **text)
{
    uint64_t number = 0;
    const char *at = *text;
    while (*at == ' ')
        at++;
    for (; *at >= '0' && *at <= '9'; at++)
        number = number * 10 + (uint64_t)(*at - '0');
    *text = at;
    return number;
}

void cputime_read(struct cputime *cputime, struct host *host, double *busy_ns)
{
    size_t limit = host->cpu_limit;
    bool first = !cputime->last_ns;
    if (first)
        cputime->last_ns = xcalloc(limit, sizeof(double));
    for (size_t cpu = 0; cpu < limit; cpu++)
        busy_ns[cpu] = NAN;

    double tick_ns = (double)NS_PER_S / (double)sysconf(_SC_CLK_TCK);
    const char *at = host->read_stat(host, &cputime->text) < 0 ? "" : cputime->text.data;
    while ((at = strchr(at, '\n')) && strncmp(at, "\ncpu", 4) == 0) {
        enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, FIELDS };
        at += 4;
        uint64_t cpu = next_number(&at), ticks = 0;
        for (int field = 0; field < FIELDS; field++) {
            uint64_t value = next_number(&at);
            ticks += field == IDLE || field == IOWAIT ? 0 : value;
        }
        if (cpu < limit)
            busy_ns[cpu] = (double)ticks * tick_ns;
    }
    for (size_t cpu = 0; cpu < limit; cpu++) {
        double total_ns = busy_ns[cpu];
        busy_ns[cpu] =
            !first && total_ns >= cputime->last_ns[cpu] ? total_ns - cputime->last_ns[cpu] : NAN;
        cputime->last_ns[cpu] = total_ns;
    }
}

void cputime_release(struct cputime *cputime)
{
    buf_release(&cputime->text);
    free(TAKE(cputime->last_ns));
}
