#include "tests/support/scripted_work.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/cpus.h"

static _Atomic uint64_t (*tally)[WORK_KINDS];

static void map_tally(void)
{
    AUTO_FREE char *path = xasprintf("%s.work", getenv("CORETALLY_SCRIPT") ?: "");
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    size_t bytes = CPU_LIMIT * sizeof(*tally);
    if (fd >= 0 && ftruncate(fd, (off_t)bytes) == 0)
        tally = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static bool has_tally(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, map_tally);
    return tally;
}

void work_add(enum work_kind kind, double amount)
{
    if (has_tally())
        tally[sched_getcpu()][kind] += (uint64_t)amount;
}

double work_done(enum work_kind kind, int cpu)
{
    double sum = 0;
    for (int each = MAX(cpu, 0); has_tally() && each < (cpu < 0 ? CPU_LIMIT : cpu + 1); each++)
        sum += (double)tally[each][kind];
    return sum;
}

double work_count(const json_t *script, const char *event, int cpu)
{
    static const char *const names[WORK_KINDS] = {"instructions", "misses", "cpu_ns", "wall_ns"};
    const json_t *factors = json_object_get(json_object_get(script, "per_work"), event);
    const char *list = json_get_text(factors, "cpus");
    struct cpus cpus = {0};
    if (!factors || (list && cpus_parse(list, &cpus, NULL) == 0 && !cpus_has(&cpus, cpu)))
        return 0;
    double count = 0;
    for (int kind = 0; kind < WORK_KINDS; kind++)
        count += json_number_value(json_object_get(factors, names[kind])) * work_done(kind, cpu);
    return count;
}

int work_open_energy_file(const json_t *script, const char *path)
{
    const json_t *file = json_object_get(json_object_get(script, "energy_files"), path);
    if (!file)
        return -1;
    double nanojoules = json_get_figure(file, "idle_w") * (double)clock_ns(CLOCK_MONOTONIC) +
                        json_get_figure(file, "busy_w") * work_done(WORK_WALL_NS, -1);
    int fd = memfd_create("energy_uj", MFD_CLOEXEC);
    dprintf(fd, "%.0f\n",
            fmod(floor(nanojoules / 1e9 / json_get_figure(file, "unit_j")),
                 json_get_figure(file, "range")));
    return fd;
}
