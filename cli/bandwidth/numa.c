#include "cli/bandwidth/numa.h"

#include <hwloc.h>
#include <pthread.h>
#include <sys/mman.h>

#include "cli/bandwidth/stopwatch.h"
#include "lib/util/alloc.h"

#define MIB ((size_t)1 << 20)
#define SLOT 128 /* two cache lines, since many CPUs fetch them in pairs */
#define LOADS 100000

struct node {
    hwloc_obj_t object;
    char *source, *destination;
    size_t bytes;
};

struct numa {
    hwloc_topology_t topology;
    struct node *nodes;
    size_t count;
};

/* Threads that copy at the same time, each bound to one CPU. */
struct team {
    hwloc_topology_t topology;
    void (*work)(struct team *team, size_t member);
    const struct node *from, *to;
    size_t size;
    void *position; /* in the source's chain of pointers */
    pthread_mutex_t gate;
    pthread_barrier_t barrier;
};

struct member {
    struct team *team;
    size_t index;
    hwloc_bitmap_t cpu;
    pthread_t thread;
    bool bound;
    double start_s[ROUNDS], end_s[ROUNDS];
};

int numa_open(struct numa **opened, struct error *error)
{
    AUTO(numa_close) struct numa *numa = xcalloc(1, sizeof(*numa));
    /* Without this flag, hwloc would silently stop binding threads where a site sets
     * HWLOC_XMLFILE. */
    if (hwloc_topology_init(&numa->topology) < 0 ||
        hwloc_topology_set_flags(numa->topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM) < 0 ||
        hwloc_topology_load(numa->topology) < 0)
        return FAIL(error, errno, "cannot read the machine's topology: %m");
    numa->count = hwloc_get_nbobjs_by_type(numa->topology, HWLOC_OBJ_NUMANODE);
    numa->nodes = xcalloc(numa->count, sizeof(*numa->nodes));
    for (size_t i = 0; i < numa->count; i++)
        numa->nodes[i].object = hwloc_get_obj_by_type(numa->topology, HWLOC_OBJ_NUMANODE, i);
    *opened = TAKE(numa);
    return 0;
}

void numa_close(struct numa *numa)
{
    if (!numa)
        return;
    for (size_t i = 0; i < numa->count; i++)
        if (numa->nodes[i].source)
            hwloc_free(numa->topology, numa->nodes[i].source, 2 * numa->nodes[i].bytes);
    if (numa->topology)
        hwloc_topology_destroy(numa->topology);
    free(numa->nodes);
    free(numa);
}

size_t numa_count(const struct numa *numa)
{
    return numa->count;
}

struct memory_node numa_describe(const struct numa *numa, size_t node)
{
    /* hwloc gives a node without CPUs (such as HBM) the CPUs of the node beside it. Linux gives the
     * node that really has them the lower number, so they count for that one. */
    hwloc_obj_t object = numa->nodes[node].object;
    hwloc_bitmap_t own = hwloc_bitmap_dup(object->cpuset);
    for (size_t i = 0; i < numa->count; i++)
        if (numa->nodes[i].object->os_index < object->os_index)
            hwloc_bitmap_andnot(own, own, numa->nodes[i].object->cpuset);
    struct memory_node described = {MEMORY_NUMA, (int)object->os_index, hwloc_bitmap_weight(own)};
    hwloc_bitmap_free(own);
    return described;
}

static hwloc_const_cpuset_t nearest_cpus(const struct numa *numa, size_t node)
{
    hwloc_const_cpuset_t cpus = numa->nodes[node].object->cpuset;
    return hwloc_bitmap_iszero(cpus) ? hwloc_topology_get_topology_cpuset(numa->topology) : cpus;
}

static size_t last_level_bytes(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    size_t bytes = 0;
    for (int type = HWLOC_OBJ_L5CACHE; type >= HWLOC_OBJ_L1CACHE && !bytes; type--)
        for (hwloc_obj_t cache = NULL; (cache = hwloc_get_next_obj_by_type(topology, type, cache));)
            if (hwloc_bitmap_intersects(cache->cpuset, cpus))
                bytes += cache->attr->cache.size;
    return bytes;
}

size_t numa_usual_size(const struct numa *numa)
{
    size_t bytes = 256 * MIB, room = SIZE_MAX;
    for (size_t i = 0; i < numa->count; i++) {
        size_t memory = numa->nodes[i].object->attr->numanode.local_memory;
        bytes = MAX(bytes, 4 * last_level_bytes(numa->topology, nearest_cpus(numa, i)));
        if (memory >= 8 * MIB)
            room = MIN(room, memory / 8);
    }
    return MIN(bytes, room) / MIB * MIB;
}

/* Links slots in the order of a full-period congruential generator: one cycle that no prefetcher
 * follows, written without a shuffle. */
static void chain_slots(char *buffer, size_t bytes)
{
    size_t slots = 1;
    while (2 * slots * SLOT <= bytes)
        slots *= 2;
    for (uint64_t i = 0; i < slots; i++) {
        void *next = buffer + (i * UINT64_C(0x9E3779B97F4A7C15) + 12345) % slots * SLOT;
        memcpy(buffer + i * SLOT, &next, sizeof(next));
    }
}

int numa_prepare(struct numa *numa, size_t index, size_t bytes, struct error *error)
{
    struct node *node = &numa->nodes[index];
    size_t memory = node->object->attr->numanode.local_memory;
    if (bytes > memory / 4)
        return FAIL(error, ENOMEM, "two buffers of %zu MiB would take over half of its %zu MiB",
                    bytes / MIB, memory / MIB);
    int flags = HWLOC_MEMBIND_BYNODESET | (numa->count > 1 ? HWLOC_MEMBIND_STRICT : 0);
    node->source = hwloc_alloc_membind(numa->topology, 2 * bytes, node->object->nodeset,
                                       HWLOC_MEMBIND_BIND, flags);
    if (!node->source)
        return FAIL(error, errno, "cannot allocate memory there: %m");
    node->destination = node->source + bytes;
    node->bytes = bytes;
    /* Where there are huge pages, they keep TLB misses out of the latency. */
    madvise(node->source, 2 * bytes, MADV_HUGEPAGE);
    memset(node->source, 1, 2 * bytes);
    chain_slots(node->source, bytes);
    return 0;
}

void *numa_scratch(const struct numa *numa, size_t node)
{
    return numa->nodes[node].destination;
}

static void *run_member(void *argument)
{
    struct member *member = argument;
    struct team *team = member->team;
    member->bound = hwloc_set_cpubind(team->topology, member->cpu, HWLOC_CPUBIND_THREAD) == 0;
    pthread_mutex_lock(&team->gate);
    pthread_mutex_unlock(&team->gate);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&team->barrier);
        member->start_s[round] = stopwatch_s();
        team->work(team, member->index);
        member->end_s[round] = stopwatch_s();
    }
    return NULL;
}

static double best_round_s(const struct member *members, size_t count)
{
    double best_s = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start_s = INFINITY, end_s = 0;
        for (const struct member *member = members; member < members + count; member++) {
            if (!member->bound)
                return NAN;
            start_s = MIN(start_s, member->start_s[round]);
            end_s = MAX(end_s, member->end_s[round]);
        }
        best_s = MIN(best_s, end_s - start_s);
    }
    return best_s;
}

/* The time of the team's best round, with a member on each core of `cpus`, up to `limit`. */
static double time_team(struct team *team, hwloc_const_cpuset_t cpus, size_t limit)
{
    if (!team->from->source || !team->to->source)
        return NAN;
    int depth = hwloc_get_type_or_below_depth(team->topology, HWLOC_OBJ_CORE);
    team->size = MIN(limit, hwloc_get_nbobjs_inside_cpuset_by_depth(team->topology, cpus, depth));
    if (!team->size)
        return NAN;
    AUTO_FREE struct member *members = xcalloc(team->size, sizeof(*members));

    /* The threads wait at this lock until the barrier is set up for the number that could be
     * started. */
    pthread_mutex_init(&team->gate, NULL);
    pthread_mutex_lock(&team->gate);
    unsigned started = 0;
    for (size_t i = 0; i < team->size; i++) {
        hwloc_obj_t core = hwloc_get_obj_inside_cpuset_by_depth(team->topology, cpus, depth, i);
        members[i] = (struct member){team, i, hwloc_bitmap_dup(core->cpuset)};
        hwloc_bitmap_singlify(members[i].cpu);
        if (started == i && pthread_create(&members[i].thread, NULL, run_member, &members[i]) == 0)
            started++;
    }
    pthread_barrier_init(&team->barrier, NULL, MAX(started, 1));
    pthread_mutex_unlock(&team->gate);
    for (size_t i = 0; i < team->size; i++) {
        if (i < started)
            pthread_join(members[i].thread, NULL);
        hwloc_bitmap_free(members[i].cpu);
    }
    pthread_barrier_destroy(&team->barrier);
    pthread_mutex_destroy(&team->gate);
    return best_round_s(members, team->size);
}

static void copy_slice(struct team *team, size_t member)
{
    size_t slots = team->from->bytes / SLOT;
    size_t start = slots * member / team->size * SLOT;
    size_t end = slots * (member + 1) / team->size * SLOT;
    memcpy(team->to->destination + start, team->from->source + start, end - start);
}

double numa_copy_mb_s(const struct numa *numa, size_t from, size_t to, bool one_thread)
{
    struct team team = {numa->topology, copy_slice, &numa->nodes[from], &numa->nodes[to]};
    double time_s = time_team(&team, nearest_cpus(numa, to), one_thread ? 1 : SIZE_MAX);
    return ratio((double)team.from->bytes / 1e6, time_s);
}

static void follow_chain(struct team *team, UNUSED size_t member)
{
    void *position = team->position;
    for (int i = 0; i < LOADS; i++)
        position = *(void **)position;
    team->position = position;
}

double numa_latency_us(const struct numa *numa, size_t from, size_t to)
{
    struct team team = {numa->topology, follow_chain, &numa->nodes[from], &numa->nodes[to],
                        .position = numa->nodes[from].source};
    return time_team(&team, nearest_cpus(numa, to), 1) * 1e6 / LOADS;
}
