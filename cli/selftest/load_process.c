#include "cli/selftest/load_process.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "cli/client/client.h"
#include "cli/selftest/workloads.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* Each takes milliseconds, beside which a look at the clock is nothing. */
#define TURNS_AT_ONCE 20000
#define READS_AT_ONCE 200000

struct worker {
    const struct load *load;
    const void *buffer;
    double until_s;
    int cpu, failure;
    pthread_t thread;
};

/* Binds this thread. Like the other functions here, it gives 0 or an errno. */
static int bind_to(const struct cpus *cpus)
{
    cpu_set_t mask[CPU_LIMIT / CPU_SETSIZE] = {0};
    CPUS_FOREACH (cpu, cpus)
        CPU_SET_S(cpu, sizeof(mask), mask);
    return sched_setaffinity(0, sizeof(mask), mask) < 0 ? errno : 0;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    const struct load *load = worker->load;
    struct cpus own = {0};
    uint64_t done = 0, position = 0;
    cpus_add(&own, worker->cpu);
    if ((worker->failure = bind_to(&own)))
        return NULL;
    do {
        if (load->kind == LOAD_LOOP)
            counted_loop(TURNS_AT_ONCE);
        else
            scattered_reads(worker->buffer, load->bytes, READS_AT_ONCE, &position);
        done += load->kind == LOAD_LOOP ? TURNS_AT_ONCE : READS_AT_ONCE;
    } while (clock_s(CLOCK_MONOTONIC) < worker->until_s);
    load->truth->work[worker->cpu] = (double)done;
    return NULL;
}

static int work_on_each_cpu(const struct load *load, const void *buffer, double until_s)
{
    AUTO_FREE struct worker *workers = xcalloc(cpus_count(&load->cpus), sizeof(*workers));
    int started = 0, failure = 0;
    CPUS_FOREACH (cpu, &load->cpus) {
        workers[started] = (struct worker){load, buffer, until_s, cpu};
        if ((failure = pthread_create(&workers[started].thread, NULL, work, &workers[started])))
            break;
        started++;
    }
    for (int i = 0; i < started; i++) {
        pthread_join(workers[i].thread, NULL);
        failure = failure ? failure : workers[i].failure;
    }
    return failure;
}

/* Until a page is written, it is the kernel's one page of zeros, which stays in the cache. Each
 * page differs from the others, so that none are merged. */
static int fill_buffer(size_t bytes, int advice, void **buffer)
{
    *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (*buffer == MAP_FAILED)
        return errno;
    madvise(*buffer, bytes, advice);
    volatile size_t *words = *buffer;
    size_t stride = (size_t)sysconf(_SC_PAGESIZE) / sizeof(*words);
    for (size_t at = 0; at < bytes / sizeof(*words); at += stride)
        words[at] = at + 1;
    return 0;
}

static int perform(const struct load *load, void *buffer)
{
    double until_s = clock_s(CLOCK_MONOTONIC) + load->seconds;
    if (load->kind == LOAD_LOOP || load->kind == LOAD_READS)
        return work_on_each_cpu(load, buffer, until_s);
    /* Small pages, for a fault on each. */
    int failure =
        load->kind == LOAD_MEMORY ? fill_buffer(load->bytes, MADV_NOHUGEPAGE, &buffer) : 0;
    usleep((useconds_t)(load->seconds * US_PER_S));
    return failure;
}

/* The process asks for itself, since in a container the daemon knows it by another pid. */
static int start_job(const struct tested_node *node, const struct load *load)
{
    AUTO_FREE char *cpus = cpus_format(load->holds_node ? &node->topology->online : &load->cpus);
    AUTO_JSON json_t *body = json_pack("{si ss ss ss sb}", "pid", 0, "cpus", cpus, "app",
                                       SELF_TEST_APP, "name", load->name, "claimed", true);
    AUTO_BUF struct buf path = {0};
    url_add_path(&path, "/v1/jobs/", load->id, "/start");
    return -client_send(node->socket, "POST", path.data, body, NULL, &load->truth->refusal);
}

static double page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)(usage.ru_minflt + usage.ru_majflt);
}

/* Tells the parent how a stage went, and waits for its word. */
static void report_stage(int channel, int failure)
{
    char go;
    if (write(channel, &failure, sizeof(failure)) < 0 ||
        TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1)
        _exit(EXIT_FAILURE);
}

_Noreturn void load_process_main(const struct tested_node *node, const struct load *load,
                                 pid_t parent, int channel)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    void *buffer = NULL;
    int failure = bind_to(&load->cpus);
    /* Huge pages keep the walks of page tables out of the cache misses. */
    if (!failure && load->kind == LOAD_READS)
        failure = fill_buffer(load->bytes, MADV_HUGEPAGE, &buffer);
    report_stage(channel, failure);
    report_stage(channel, start_job(node, load));

    double cpu_s = clock_s(CLOCK_PROCESS_CPUTIME_ID), faults = page_faults();
    failure = perform(load, buffer);
    load->truth->cpu_s = clock_s(CLOCK_PROCESS_CPUTIME_ID) - cpu_s;
    load->truth->page_faults = page_faults() - faults;
    report_stage(channel, failure);
    _exit(EXIT_SUCCESS);
}
