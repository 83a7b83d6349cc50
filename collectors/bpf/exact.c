#include "collectors/bpf/exact.h"

#include <linux/random.h>
#include <sys/random.h>

#include "collectors/bpf/banks.h"
#include "collectors/bpf/mapping.h"
#include "lib/util/alloc.h"
#include "lib/util/sort.h"

enum { MAPPED = EXACT_FD_ENTRIES + 1 };

/* The items that were taken out of a crowded map, newest first. Entries and threads that were
 * recorded before then still need them. Each is a 64-bit key and its value, and they are sorted. */
struct kept {
    char *items[2];
    size_t counts[2];
    uint32_t aged_in; /* the sample in which they last moved on */
};

struct exact {
    struct exact_shape shape;
    int fds[EXACT_FD_COUNT];
    void *maps[MAPPED];
    size_t sizes[MAPPED];
    struct exact_globals *globals;
    struct banks banks;
    struct wakeups wakeups;
    struct exact_privilege privilege;
    bool relayed;
    struct buf entries; /* of the last sample, CPU by CPU */
    struct taken {
        size_t offset;
        int count; /* or a negative errno */
        struct exact_bank last;
    } * taken;             /* by CPU */
    bool flushed;          /* the last sample left no closed bank behind */
    int *chosen, *results; /* room for a call on every CPU */
    uint64_t thread_overflows;
    struct thread_queue threads;
    struct exact_refusal *refusals;
    size_t n_refusals;
    struct kept lineages, commands;
};

struct exact_shape exact_shape_for(int cpus, size_t counters, size_t slots)
{
    return (struct exact_shape){
        .cpus = cpus,
        .counters = MIN(counters, EXACT_COUNTERS),
        .slots = slots + EXACT_METERS,
        .places = {[POOL_SPILL] = MIN(MAX(64 * cpus, 8192), 1 << 16),
                   [POOL_LINEAGES] = MIN(MAX(32 * cpus, 8192), 1 << 15),
                   [POOL_THREADS] = MIN(MAX(256 * cpus, 16384), 1 << 17),
                   [POOL_COMMANDS] = MIN(MAX(16 * cpus, 1024), 1 << 13),
                   [POOL_TAGS] = 1 << 15,
                   [POOL_SPACES] = 1 << 14},
        .page_bytes = getpagesize(),
    };
}

/* A call that goes through the helper costs two context switches, so it does that only once the
 * kernel has refused one. */
static int make_call(struct exact *exact, struct exact_call *call, void *keys, void *values)
{
    int result = exact->relayed ? -EPERM : exact_call(call, keys, values);
    if (result != -EPERM || !exact->privilege.relay)
        return result;
    exact->relayed = true;
    return exact->privilege.relay(exact->privilege.helper, call, keys, values);
}

static struct exact_call map_call(const struct exact *exact, enum exact_operation operation,
                                  enum exact_fd map)
{
    const abi_u32 sizes[EXACT_FD_FLUSH][2] = {
        [EXACT_FD_COUNTERS] = {sizeof(abi_u32), sizeof(int)},
        [EXACT_FD_SPILL] = {sizeof(struct exact_spill_key), exact_entry_size(&exact->shape)},
        [EXACT_FD_LINEAGES] = {sizeof(abi_u64), sizeof(struct exact_lineage)},
        [EXACT_FD_THREADS] = {sizeof(struct exact_thread_key), sizeof(struct exact_thread)},
        [EXACT_FD_COMMANDS] = {sizeof(abi_u64), sizeof(struct exact_command_line)},
        [EXACT_FD_TAGS] = {sizeof(abi_u32), sizeof(struct exact_tag)},
        [EXACT_FD_USERS] = {sizeof(abi_u32), sizeof(struct exact_user)},
        [EXACT_FD_ENVIRONMENTS] = {sizeof(abi_u64), sizeof(struct exact_environment)},
    };
    return (struct exact_call){operation, exact->fds[map], sizes[map][0], sizes[map][1], 1};
}

static bool get_item(struct exact *exact, enum exact_operation operation, enum exact_fd map,
                     void *key, void *value)
{
    struct exact_call call = map_call(exact, operation, map);
    return make_call(exact, &call, key, value) == 0;
}

/* Adds a batch of a map's items, each its key and then its value. False after the last. */
static bool get_batch(struct exact *exact, enum exact_operation operation, enum exact_fd map,
                      uint32_t *cursor, struct buf *items)
{
    struct exact_call call = map_call(exact, operation, map);
    size_t key_size = call.key_size, value_size = call.value_size;
    call.count = MIN(128, EXACT_CALL_BYTES / (key_size + value_size));
    AUTO_FREE char *keys = xcalloc(call.count, key_size), *values = xcalloc(call.count, value_size);
    call.bucket = *cursor;
    int result = make_call(exact, &call, keys, values);
    for (size_t i = 0; (result == 0 || result == -ENOENT) && i < call.count; i++) {
        buf_add(items, keys + i * key_size, key_size);
        buf_add(items, values + i * value_size, value_size);
    }
    *cursor = call.bucket;
    return result == 0;
}

/* Each item of the result, which the caller frees, is a key and then its value. */
static void *get_all(struct exact *exact, enum exact_operation operation, enum exact_fd map,
                     size_t *total)
{
    struct exact_call call = map_call(exact, operation, map);
    struct buf items = {0};
    for (uint32_t cursor = 0; get_batch(exact, operation, map, &cursor, &items);)
        continue;
    *total = items.length / (call.key_size + call.value_size);
    return items.data;
}

static size_t choose_cpus(struct exact *exact, const struct cpus *cpus)
{
    size_t count = 0;
    for (int cpu = 0; cpu < (int)exact->shape.cpus; cpu++)
        if (cpus_has(cpus, cpu))
            exact->chosen[count++] = cpu;
    return count;
}

/* Fills in `results`. */
static void run_on_chosen(struct exact *exact, size_t count, struct exact_request request)
{
    struct exact_call call = {EXACT_RUN, exact->fds[EXACT_FD_FLUSH], sizeof(int), sizeof(int),
                              count,     .request = request};
    int result = make_call(exact, &call, exact->chosen, exact->results);
    for (size_t i = 0; result < 0 && i < count; i++)
        exact->results[i] = result;
}

static int run_on(struct exact *exact, int cpu, struct exact_request request)
{
    exact->chosen[0] = cpu;
    run_on_chosen(exact, 1, request);
    return exact->results[0];
}

static int attach(struct exact *exact)
{
    const struct exact_shape *shape = &exact->shape;
    exact->sizes[EXACT_FD_GLOBALS] = sizeof(struct exact_globals);
    exact->sizes[EXACT_FD_STATES] = shape->cpus * sizeof(struct exact_cpu);
    exact->sizes[EXACT_FD_ENTRIES] = exact_entry_size(shape) * shape->cpus * EXACT_ENTRIES;
    for (int i = 0; i < MAPPED; i++)
        if (!(exact->maps[i] = map_shared(exact->fds[i], 0, exact->sizes[i], PROT_WRITE)))
            return -errno;
    exact->globals = exact->maps[EXACT_FD_GLOBALS];
    exact->globals->sample = 1;
    if (getrandom(&exact->globals->profile_secret, sizeof(abi_u64), GRND_INSECURE) < 0)
        return -errno;
    exact_hold_ticks(exact);
    exact->banks = (struct banks){exact->maps[EXACT_FD_STATES], exact->maps[EXACT_FD_ENTRIES],
                                  exact_entry_size(shape)};
    if (wakeups_open(&exact->wakeups, exact->fds[EXACT_FD_WAKEUPS]) < 0)
        return -errno;
    return run_on(exact, -1, (struct exact_request){EXACT_CALIBRATE});
}

int exact_open(const struct exact_shape *shape, const int fds[EXACT_FD_COUNT],
               struct exact_privilege privilege, struct exact **opened, struct error *error)
{
    struct exact *exact = xcalloc(1, sizeof(*exact));
    exact->shape = *shape;
    exact->taken = xcalloc(shape->cpus, sizeof(*exact->taken));
    exact->chosen = xcalloc(shape->cpus, sizeof(int));
    exact->results = xcalloc(shape->cpus, sizeof(int));
    exact->privilege = privilege;
    memcpy(exact->fds, fds, sizeof(exact->fds));
    int result = attach(exact);
    if (result < 0) {
        exact_close(exact);
        return FAIL(error, -result, "the BPF program was loaded, but cannot be used: %s",
                    strerror(-result));
    }
    *opened = exact;
    return 0;
}

void exact_close(struct exact *exact)
{
    if (!exact)
        return;
    wakeups_close(&exact->wakeups);
    for (int i = 0; i < MAPPED; i++)
        unmap(exact->maps[i], exact->sizes[i]);
    for (int i = 0; i < EXACT_FD_COUNT; i++)
        close(exact->fds[i]);
    buf_release(&exact->entries);
    free(exact->taken);
    free(exact->chosen);
    free(exact->results);
    free(exact->refusals);
    thread_queue_release(&exact->threads);
    for (size_t i = 0; i < ARRAY_LEN(exact->lineages.items); i++) {
        free(exact->lineages.items[i]);
        free(exact->commands.items[i]);
    }
    free(exact);
}

int exact_set_counter(struct exact *exact, int cpu, size_t slot, int fd)
{
    uint32_t index = cpu * exact->shape.slots + slot;
    struct exact_call call =
        map_call(exact, fd < 0 ? EXACT_DELETE : EXACT_PUT_COUNTER, EXACT_FD_COUNTERS);
    call.counter_fd = fd;
    return make_call(exact, &call, &index, &fd);
}

void exact_select(struct exact *exact, int cpu, const uint32_t *slots, size_t count)
{
    struct exact_list *wanted = &exact->banks.states[cpu].wanted;
    wanted->generation++;
    wanted->count = count;
    for (size_t i = 0; i < count; i++)
        wanted->slots[i] = cpu * exact->shape.slots + slots[i];
}

void exact_update(struct exact *exact, int cpu)
{
    run_on(exact, cpu, (struct exact_request){EXACT_UPDATE});
}

void exact_update_all(struct exact *exact, const struct cpus *cpus)
{
    run_on_chosen(exact, choose_cpus(exact, cpus), (struct exact_request){EXACT_UPDATE});
}

/* Moves the entries of the CPU's oldest bank out of the spill map. */
static void take_spilled(struct exact *exact, int cpu, const struct exact_bank *bank)
{
    struct exact_spill_key key = {bank->last_spilled, cpu, exact->banks.states[cpu].banks_taken};
    while (key.owner) {
        struct exact_entry *entry = (void *)buf_reserve(&exact->entries, exact->banks.entry_size);
        if (!get_item(exact, EXACT_TAKE, EXACT_FD_SPILL, &key, entry))
            break;
        uint64_t earlier = entry->owner;
        entry->owner = key.owner;
        key.owner = earlier;
        exact->entries.length += exact->banks.entry_size;
    }
}

/* Adds the banks that the CPU had closed by then to this sample. `none` stands for no bank. */
static void take_banks(struct exact *exact, int cpu, int64_t until_ns, int none)
{
    struct taken *taken = &exact->taken[cpu];
    taken->offset = exact->entries.length;
    taken->count = none;
    for (const struct exact_bank *bank; (bank = banks_oldest(&exact->banks, cpu, until_ns));) {
        taken->last = *bank;
        take_spilled(exact, cpu, bank);
        banks_take(&exact->banks, cpu, &exact->entries);
        taken->count = (int)((exact->entries.length - taken->offset) / exact->banks.entry_size);
    }
}

void exact_flush(struct exact *exact, const struct cpus *cpus)
{
    size_t count = choose_cpus(exact, cpus);
    exact_hold_ticks(exact);
    run_on_chosen(exact, count, (struct exact_request){EXACT_CLOSE});
    buf_clear(&exact->entries);
    for (size_t i = 0; i < count; i++)
        take_banks(exact, exact->chosen[i], INT64_MAX, MIN(exact->results[i], 0));
    exact->flushed = true;
}

int64_t exact_find_tick(const struct exact *exact, const struct cpus *cpus, int64_t from_ns,
                        int64_t until_ns)
{
    int64_t first_ns = 0;
    for (int cpu = 0; cpu < (int)exact->shape.cpus; cpu++) {
        if (!cpus_has(cpus, cpu))
            continue;
        const struct exact_bank *bank = banks_newest(&exact->banks, cpu, until_ns);
        if (!bank || (int64_t)bank->closed_ns < from_ns)
            return 0;
        if (!first_ns || (int64_t)bank->closed_ns < first_ns)
            first_ns = (int64_t)bank->closed_ns;
    }
    return first_ns;
}

void exact_take_tick(struct exact *exact, const struct cpus *cpus, int64_t until_ns)
{
    size_t count = choose_cpus(exact, cpus);
    buf_clear(&exact->entries);
    for (size_t i = 0; i < count; i++)
        take_banks(exact, exact->chosen[i], until_ns, 0);
    exact->flushed = false;
}

int exact_entries(const struct exact *exact, int cpu)
{
    return exact->taken[cpu].count;
}

const struct exact_entry *exact_entry(const struct exact *exact, int cpu, int index)
{
    return (void *)(exact->entries.data + exact->taken[cpu].offset +
                    index * exact->banks.entry_size);
}

void exact_allow_ticks(struct exact *exact, const struct cpus *cpus, int64_t from_ns,
                       int64_t period_ns)
{
    size_t count = choose_cpus(exact, cpus);
    for (size_t i = 0; i < count; i++)
        exact->banks.states[exact->chosen[i]].watched = exact->chosen[(i + 1) % count];
    exact->globals->overdue_ns = period_ns * 7 / 5;
    __atomic_store_n(&exact->globals->ticks_from_ns, from_ns, __ATOMIC_SEQ_CST);
}

void exact_hold_ticks(struct exact *exact)
{
    __atomic_store_n(&exact->globals->ticks_from_ns, EXACT_HELD, __ATOMIC_SEQ_CST);
}

bool exact_ticks_held(const struct exact *exact)
{
    return __atomic_load_n(&exact->globals->ticks_from_ns, __ATOMIC_SEQ_CST) == EXACT_HELD;
}

bool exact_take_change(struct exact *exact)
{
    return __atomic_exchange_n(&exact->globals->changed, 0, __ATOMIC_SEQ_CST);
}

int exact_fd(const struct exact *exact, enum exact_fd which)
{
    return exact->fds[which];
}

void exact_profile_at_ticks(struct exact *exact, bool at_ticks)
{
    exact->globals->profile_at_ticks = at_ticks;
}

void exact_announce_again(struct exact *exact)
{
    exact->globals->profile_epoch++;
}

int64_t exact_timer_fired_ns(const struct exact *exact, int cpu)
{
    return (int64_t)__atomic_load_n(&exact->banks.states[cpu].fired_ns, __ATOMIC_RELAXED);
}

int exact_set_meter(struct exact *exact, int cpu, size_t place, int fd)
{
    if (cpu < 0 || cpu >= (int)exact->shape.cpus || place >= EXACT_METERS)
        return -ENOSPC;
    struct exact_cpu *state = &exact->banks.states[cpu];
    state->meters = MAX(state->meters, place + 1);
    return exact_set_counter(exact, cpu, exact->shape.slots - EXACT_METERS + place, fd);
}

uint64_t exact_meter(const struct exact *exact, int cpu, size_t place, int64_t *time_ns)
{
    *time_ns = (int64_t)exact->taken[cpu].last.closed_ns;
    return exact->taken[cpu].last.meters[place];
}

/* Starts every user's count of places again. */
static void note_emptied(struct exact *exact, enum exact_pool which)
{
    struct exact_pool_use *pool = &exact->globals->pools[which];
    if (pool->used)
        *pool = (struct exact_pool_use){pool->epoch + 1};
}

void exact_end_sample(struct exact *exact)
{
    if (exact->flushed)
        note_emptied(exact, POOL_SPILL);
    free(TAKE(exact->refusals));
    exact->n_refusals = 0;
    uint32_t sample = __atomic_fetch_add(&exact->globals->sample, 1, __ATOMIC_SEQ_CST);
    if (!__atomic_exchange_n(&exact->globals->refused, 0, __ATOMIC_SEQ_CST))
        return;
    size_t count;
    AUTO_FREE struct {
        uint32_t uid;
        struct exact_user user;
    } *users = get_all(exact, EXACT_LOOKUP_BATCH, EXACT_FD_USERS, &count);
    for (size_t i = 0; i < count; i++) {
        unsigned pools = 0;
        for (int pool = 0; pool < POOL_COUNT; pool++)
            pools |= users[i].user.pools[pool].refused_in >= sample ? 1U << pool : 0;
        if (pools)
            *APPEND(exact->refusals, exact->n_refusals) =
                (struct exact_refusal){users[i].uid, pools};
        exact->thread_overflows += pools >> POOL_THREADS & 1;
    }
}

size_t exact_refusals(const struct exact *exact, const struct exact_refusal **refusals)
{
    *refusals = exact->refusals;
    return exact->n_refusals;
}

static bool get_kept(struct exact *exact, enum exact_fd map, const struct kept *kept, uint64_t key,
                     void *value)
{
    if (get_item(exact, EXACT_LOOKUP, map, &key, value))
        return true;
    size_t size = map_call(exact, EXACT_LOOKUP, map).value_size;
    for (size_t i = 0; i < ARRAY_LEN(kept->items); i++) {
        const char *found = kept->counts[i] ? bsearch(&key, kept->items[i], kept->counts[i],
                                                      sizeof(key) + size, compare_uint64)
                                            : NULL;
        if (found) {
            memcpy(value, found + sizeof(key), size);
            return true;
        }
    }
    return false;
}

bool exact_lineage(struct exact *exact, uint64_t owner, struct exact_lineage *lineage)
{
    return get_kept(exact, EXACT_FD_LINEAGES, &exact->lineages, owner, lineage);
}

bool exact_command_line(struct exact *exact, uint64_t key, struct exact_command_line *line)
{
    return key && get_kept(exact, EXACT_FD_COMMANDS, &exact->commands, key, line);
}

/* Empties a pool's map, as get_all(). */
static void *take_all(struct exact *exact, enum exact_pool pool, enum exact_fd map, size_t *total)
{
    void *items = get_all(exact, EXACT_TAKE_BATCH, map, total);
    note_emptied(exact, pool);
    return items;
}

/* The program writes an item again when it next needs it, so only those in use come back. */
static void age_pool(struct exact *exact, enum exact_pool pool, enum exact_fd map,
                     struct kept *kept)
{
    bool crowded = exact->globals->pools[pool].crowded;
    if (!crowded && kept->aged_in == exact->globals->sample)
        return;
    free(kept->items[1]);
    *kept = (struct kept){{NULL, kept->items[0]}, {0, kept->counts[0]}, exact->globals->sample};
    if (!crowded)
        return;
    kept->items[0] = take_all(exact, pool, map, &kept->counts[0]);
    if (kept->counts[0])
        qsort(kept->items[0], kept->counts[0],
              sizeof(uint64_t) + map_call(exact, EXACT_LOOKUP, map).value_size, compare_uint64);
}

uint64_t exact_get_tag(struct exact *exact, int pid)
{
    struct exact_tag found = {0};
    get_item(exact, EXACT_LOOKUP, EXACT_FD_TAGS, &pid, &found);
    return found.tag;
}

void exact_set_tag(struct exact *exact, int pid, uint32_t uid, uint64_t tag)
{
    run_on(exact, -1, (struct exact_request){EXACT_SET_TAG, pid, uid, tag});
}

void exact_set_job(struct exact *exact, uint64_t owner, uint64_t job_key)
{
    run_on(exact, -1, (struct exact_request){EXACT_SET_JOB, .owner = owner, .job_key = job_key});
}

void exact_configure(struct exact *exact, bool record_threads, bool use_tags)
{
    /* Tags are only kept right while they are in use. */
    bool stale = exact->globals->use_tags && !use_tags;
    exact->globals->record_threads = record_threads;
    exact->globals->use_tags = use_tags;
    size_t count;
    if (stale)
        free(take_all(exact, POOL_TAGS, EXACT_FD_TAGS, &count));
}

bool exact_gather_threads(struct exact *exact, uint32_t *cursor)
{
    AUTO_BUF struct buf items = {0};
    bool more = get_batch(exact, EXACT_TAKE_BATCH, EXACT_FD_THREADS, cursor, &items);
    thread_queue_add(&exact->threads, (struct exact_thread_record *)items.data,
                     items.length / sizeof(struct exact_thread_record));
    if (!more) {
        note_emptied(exact, POOL_THREADS);
        age_pool(exact, POOL_LINEAGES, EXACT_FD_LINEAGES, &exact->lineages);
        age_pool(exact, POOL_COMMANDS, EXACT_FD_COMMANDS, &exact->commands);
    }
    return more;
}

struct thread_queue *exact_thread_queue(struct exact *exact)
{
    return &exact->threads;
}

static int earliest_first(const void *left, const void *right)
{
    const struct exact_launch *a = left, *b = right;
    return (a->environment.time_ns > b->environment.time_ns) -
           (a->environment.time_ns < b->environment.time_ns);
}

struct exact_launch *exact_take_launches(struct exact *exact, size_t *count)
{
    *count = 0;
    if (!__atomic_exchange_n(&exact->globals->new_environments, 0, __ATOMIC_ACQ_REL))
        return NULL;
    struct exact_launch *launches = get_all(exact, EXACT_TAKE_BATCH, EXACT_FD_ENVIRONMENTS, count);
    if (*count)
        qsort(launches, *count, sizeof(*launches), earliest_first);
    return launches;
}

bool exact_threads_full(const struct exact *exact)
{
    const struct exact_pool_use *pools = exact->globals->pools;
    return pools[POOL_THREADS].crowded || pools[POOL_LINEAGES].crowded ||
           pools[POOL_COMMANDS].crowded;
}

int exact_wakeup_fd(const struct exact *exact)
{
    return exact->fds[EXACT_FD_WAKEUPS];
}

bool exact_take_wakeups(struct exact *exact)
{
    wakeups_clear(&exact->wakeups);
    return __atomic_exchange_n(&exact->globals->sample_wanted, 0, __ATOMIC_SEQ_CST);
}

struct exact_losses exact_losses(const struct exact *exact)
{
    struct exact_losses losses = {.thread_overflows = exact->thread_overflows,
                                  .lost_leaves = exact->globals->lost_leaves};
    for (size_t cpu = 0; cpu < exact->shape.cpus; cpu++) {
        losses.disagreements += exact->banks.states[cpu].disagreements;
        losses.overflows += exact->banks.states[cpu].overflows;
    }
    return losses;
}
