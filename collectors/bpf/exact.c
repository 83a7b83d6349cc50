#include "collectors/bpf/exact.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include "lib/util/alloc.h"

enum { MAPPED = EXACT_FD_BANKS + 1 };

struct exact {
    struct exact_shape shape;
    int fds[EXACT_FD_COUNT];
    void *maps[MAPPED];
    size_t sizes[MAPPED];
    struct exact_globals *globals;
    struct exact_cpu *states;
    struct ring_buffer *wakeups;
    uint64_t thread_overflows;
};

struct exact_shape exact_shape_for(int cpus, size_t counters, size_t slots)
{
    return (struct exact_shape){
        .cpus = cpus,
        .counters = MIN(counters, EXACT_COUNTERS),
        .slots = slots,
        .entries = MIN(MAX(4096 / cpus, 16), 128),
        .threads = MIN(MAX(128 * cpus, 2048), 1 << 16),
    };
}

static int run_on(const struct exact *exact, int cpu, uint64_t command)
{
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &command, .ctx_size_in = sizeof(command),
                .flags = cpu < 0 ? 0 : BPF_F_TEST_RUN_ON_CPU, .cpu = MAX(cpu, 0));
    return bpf_prog_test_run_opts(exact->fds[EXACT_FD_FLUSH], &options) < 0 ? -errno : 0;
}

static int ignore_wakeup(UNUSED void *context, UNUSED void *data, UNUSED size_t size)
{
    return 0;
}

static int attach(struct exact *exact)
{
    const struct exact_shape *shape = &exact->shape;
    exact->sizes[EXACT_FD_GLOBALS] = sizeof(struct exact_globals);
    exact->sizes[EXACT_FD_STATES] = shape->cpus * sizeof(struct exact_cpu);
    exact->sizes[EXACT_FD_BANKS] = exact_entry_size(shape) * shape->cpus * 2 * shape->entries;
    for (int i = 0; i < MAPPED; i++) {
        void *map =
            mmap(NULL, exact->sizes[i], PROT_READ | PROT_WRITE, MAP_SHARED, exact->fds[i], 0);
        if (map == MAP_FAILED)
            return -errno;
        exact->maps[i] = map;
    }
    exact->globals = exact->maps[EXACT_FD_GLOBALS];
    exact->states = exact->maps[EXACT_FD_STATES];
    exact->wakeups = ring_buffer__new(exact->fds[EXACT_FD_WAKEUPS], ignore_wakeup, NULL, NULL);
    return exact->wakeups ? run_on(exact, -1, EXACT_CALIBRATE) : -errno;
}

int exact_open(const struct exact_shape *shape, const int fds[EXACT_FD_COUNT],
               struct exact **opened, struct error *error)
{
    struct exact *exact = xcalloc(1, sizeof(*exact));
    exact->shape = *shape;
    memcpy(exact->fds, fds, sizeof(exact->fds));
    libbpf_set_print(NULL);
    int result = attach(exact);
    if (result < 0) {
        exact_close(exact);
        return FAIL(error, -result,
                    "the kernel does not let a process without privilege use BPF descriptors "
                    "(Linux 5.19 does): %s",
                    strerror(-result));
    }
    *opened = exact;
    return 0;
}

void exact_close(struct exact *exact)
{
    if (!exact)
        return;
    ring_buffer__free(exact->wakeups);
    for (int i = 0; i < MAPPED; i++)
        if (exact->maps[i])
            munmap(exact->maps[i], exact->sizes[i]);
    for (int i = 0; i < EXACT_FD_COUNT; i++)
        close(exact->fds[i]);
    free(exact);
}

int exact_set_counter(struct exact *exact, int cpu, size_t slot, int fd)
{
    int map = exact->fds[EXACT_FD_COUNTERS];
    uint32_t index = cpu * exact->shape.slots + slot;
    int result =
        fd < 0 ? bpf_map_delete_elem(map, &index) : bpf_map_update_elem(map, &index, &fd, BPF_ANY);
    return result < 0 ? -errno : 0;
}

void exact_select(struct exact *exact, int cpu, const uint32_t *slots, size_t count)
{
    struct exact_list *wanted = &exact->states[cpu].wanted;
    wanted->generation++;
    wanted->count = count;
    for (size_t i = 0; i < count; i++)
        wanted->slots[i] = cpu * exact->shape.slots + slots[i];
}

void exact_update(struct exact *exact, int cpu)
{
    run_on(exact, cpu, EXACT_UPDATE);
}

static struct exact_entry *idle_bank(const struct exact *exact, int cpu, int index)
{
    size_t first = ((size_t)cpu * 2 + !exact->states[cpu].bank) * exact->shape.entries;
    char *banks = exact->maps[EXACT_FD_BANKS];
    return (void *)(banks + (first + index) * exact_entry_size(&exact->shape));
}

int exact_flush(struct exact *exact, int cpu)
{
    struct exact_cpu *state = &exact->states[cpu];
    uint32_t *used = &state->used[!state->bank];
    memset(idle_bank(exact, cpu, 0), 0, *used * exact_entry_size(&exact->shape));
    *used = 0;
    int result = run_on(exact, cpu, EXACT_FLIP);
    return result < 0 ? result : (int)state->used[!state->bank];
}

const struct exact_entry *exact_entry(const struct exact *exact, int cpu, int index)
{
    return idle_bank(exact, cpu, index);
}

bool exact_lineage(const struct exact *exact, uint64_t owner, struct exact_lineage *lineage)
{
    return bpf_map_lookup_elem(exact->fds[EXACT_FD_LINEAGES], &owner, lineage) == 0;
}

uint64_t exact_get_tag(const struct exact *exact, int tid)
{
    uint64_t tag = 0;
    bpf_map_lookup_elem(exact->fds[EXACT_FD_TAGS], &tid, &tag);
    return tag;
}

void exact_set_tag(struct exact *exact, int tid, uint64_t tag)
{
    if (!tag)
        bpf_map_delete_elem(exact->fds[EXACT_FD_TAGS], &tid);
    else if (bpf_map_update_elem(exact->fds[EXACT_FD_TAGS], &tid, &tag, BPF_ANY) < 0)
        exact->globals->tags_full = 1;
}

bool exact_take_tag_overflow(struct exact *exact)
{
    return exact->globals->tags_full &&
           __atomic_exchange_n(&exact->globals->tags_full, 0, __ATOMIC_RELAXED);
}

void exact_configure(struct exact *exact, bool record_threads, bool use_tags)
{
    /* Tags are only kept right while they are in use. */
    int tid, map = exact->fds[EXACT_FD_TAGS];
    bool stale = exact->globals->use_tags && !use_tags;
    exact->globals->record_threads = record_threads;
    exact->globals->use_tags = use_tags;
    while (stale && bpf_map_get_next_key(map, NULL, &tid) == 0)
        bpf_map_delete_elem(map, &tid);
}

static int compare_records(const void *left, const void *right)
{
    const struct exact_thread_record *a = left, *b = right;
    if (a->key.tid != b->key.tid)
        return a->key.tid < b->key.tid ? -1 : 1;
    if (a->key.exec_id != b->key.exec_id)
        return a->key.exec_id - b->key.exec_id;
    return (unsigned char)b->thread.exe[0] - (unsigned char)a->thread.exe[0];
}

size_t exact_take_threads(struct exact *exact, struct exact_thread_record **taken)
{
    enum { BATCH = 128 };
    struct exact_thread_key keys[BATCH];
    struct exact_thread threads[BATCH];
    struct exact_thread_record *records = NULL;
    size_t total = 0;
    uint32_t place = 0;
    for (int result = 0; result == 0;) {
        uint32_t count = BATCH;
        result = bpf_map_lookup_and_delete_batch(exact->fds[EXACT_FD_THREADS], &place, &place, keys,
                                                 threads, &count, NULL);
        for (uint32_t i = 0; (result == 0 || errno == ENOENT) && i < count; i++)
            *APPEND(records, total) = (struct exact_thread_record){keys[i], threads[i]};
    }
    exact->thread_overflows += exact->globals->threads_full;
    exact->globals->threads_full = 0;

    if (total)
        qsort(records, total, sizeof(*records), compare_records);
    for (size_t i = 0; i < total; i++) {
        struct exact_thread *thread = &records[i].thread;
        thread->name[sizeof(thread->name) - 1] = '\0';
        bool same = i && records[i].key.tid == records[i - 1].key.tid &&
                    records[i].key.exec_id == records[i - 1].key.exec_id;
        if (!thread->exe[0] && same)
            memcpy(thread->exe, records[i - 1].thread.exe, sizeof(thread->exe));
    }
    *taken = records;
    return total;
}

bool exact_threads_full(const struct exact *exact)
{
    return exact->globals->threads_full;
}

int exact_wakeup_fd(const struct exact *exact)
{
    return exact->fds[EXACT_FD_WAKEUPS];
}

void exact_clear_wakeups(struct exact *exact)
{
    ring_buffer__consume(exact->wakeups);
}

struct exact_losses exact_losses(const struct exact *exact)
{
    struct exact_losses losses = {.thread_overflows = exact->thread_overflows};
    for (size_t cpu = 0; cpu < exact->shape.cpus; cpu++) {
        losses.disagreements += exact->states[cpu].disagreements;
        losses.overflows += exact->states[cpu].overflows;
    }
    return losses;
}
