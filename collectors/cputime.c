/* Each CPU's busy time. Without BPF it comes from /proc/stat, which moves in steps of 10 ms. */
#include "collectors/source.h"
#include "lib/util/alloc.h"

struct cputime {
    struct buf text;
    double *last_ns; /* by CPU; NAN where it was offline */
};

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

static void open_cputime(struct source *source)
{
    size_t limit = source->setup->host->cpu_limit;
    struct cputime *cputime = source->state = xcalloc(1, sizeof(*cputime));
    cputime->last_ns = missing_figures(limit);
    source->outputs->busy_ns = missing_figures(limit);
    source_on(&source->status, source->outputs->exact
                                   ? "from the scheduler, through BPF"
                                   : "from cgroups and /proc/stat, in steps of 10 ms");
}

static void read_cputime(struct source *source, UNUSED int64_t now_ns)
{
    if (source->outputs->exact)
        return;
    struct cputime *cputime = source->state;
    struct host *host = source->setup->host;
    double *busy_ns = source->outputs->busy_ns;
    size_t limit = host->cpu_limit;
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
        busy_ns[cpu] = total_ns >= cputime->last_ns[cpu] ? total_ns - cputime->last_ns[cpu] : NAN;
        cputime->last_ns[cpu] = total_ns;
    }
}

static void close_cputime(struct source *source)
{
    struct cputime *cputime = source->state;
    buf_release(&cputime->text);
    free(cputime->last_ns);
    free(cputime);
    free(source->outputs->busy_ns);
}

const struct source_driver cputime_source = {"cpu-time", open_cputime, read_cputime, close_cputime,
                                             PACE_SAMPLE};
