/* The part of exact.bpf.c that follows storage I/O, and passes it and memory on to the entries.
 *
 * Bytes are the task's own accounts, as in /proc/PID/io. Blocked time is sleep in state D, which
 * unlike the kernel's iowait includes the waits for a journal's commit and for an NFS server. */
#pragma once

/* A task that is younger than this and has no record has not lost one to newer tasks either. */
#define YOUNG_NS 2000000000ULL

/* Of a task that has done I/O or slept for it, by the address of its task_struct. */
struct io_task {
    __u64 start_time;              /* tells it from an earlier task at that address */
    __u64 since_ns, delay_ns;      /* as its sleep began; since_ns is 0 once it has run again */
    __u64 read_bytes, write_bytes; /* when it was last charged */
};

MAP(io_tasks, LRU_HASH, __u64, sizeof(struct io_task), 1, 0);

/* Whether this kernel has failed to report a switch. Only then can a task have done I/O unseen. */
static volatile __u32 skips_switches;

static __always_inline struct io_task *find_io_task(const struct here *here,
                                                    struct task_struct *task)
{
    __u64 key = (__u64)task;
    struct io_task *known = bpf_map_lookup_elem(&io_tasks, &key);
    return known && known->start_time == READ(here, task, start_time) ? known : NULL;
}

#define IO_BYTES(here, task, member)                                                               \
    (bpf_core_field_exists((task)->ioac.member) ? READ(here, task, ioac.member) : 0)

/* For a task that has just been charged. `since_ns` is 0 unless it is going to sleep. */
static __always_inline void note_io_task(const struct here *here, struct task_struct *task,
                                         __u64 since_ns)
{
    __u64 key = (__u64)task;
    struct io_task fresh = {READ(here, task, start_time), since_ns, delay_of(here, task),
                            IO_BYTES(here, task, read_bytes), IO_BYTES(here, task, write_bytes)};
    struct io_task *known = bpf_map_lookup_elem(&io_tasks, &key);
    if (known)
        *known = fresh;
    else
        bpf_map_update_elem(&io_tasks, &key, &fresh, BPF_ANY);
}

/* The scheduler sets this bit at each sleep, for one in state D that is not the freezer's, and
 * leaves it alone until the next. */
static __always_inline int last_slept_blocked(const struct here *here, struct task_struct *task)
{
    __u32 word, *at = (void *)task + FIELD_OFFSET(task->sched_contributes_to_load);
    if (here->typed)
        word = *at;
    else
        bpf_probe_read_kernel(&word, sizeof(word), at);
    return (__u64)word << __builtin_preserve_field_info(task->sched_contributes_to_load,
                                                        BPF_FIELD_LSHIFT_U64) >>
           63;
}

/* The commonest sleeps in state D that have nothing to do with storage: for the lock on its own
 * address space, and for the child of a vfork(), which is its youngest. */
static __always_inline int waits_for_own_kin(struct task_struct *task)
{
    struct mm_struct *mm = task->mm;
    if (!mm || BPF_CORE_READ(mm, mmap_lock.count.counter) & RWSEM_FLAG_WAITERS)
        return 1;
    void *youngest = BPF_CORE_READ(task, children.prev);
    struct task_struct *child = youngest - FIELD_OFFSET(task->sibling);
    return BPF_CORE_READ(child, real_parent, pid) == task->pid &&
           BPF_CORE_READ(child, vfork_done) != NULL;
}

/* For a task that leaves the CPU of its own accord. */
static __always_inline void note_sleep(const struct here *here, struct task_struct *task)
{
    if (!last_slept_blocked(here, task) || task->flags & (PF_KTHREAD | PF_EXITING))
        return;
    long state = bpf_core_field_exists(task->__state)
                     ? task->__state
                     : ((struct task_struct___long_state *)task)->state;
    if (!(state & TASK_UNINTERRUPTIBLE) ||
        (!BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait) && waits_for_own_kin(task)))
        return;
    note_io_task(here, task, here->state->since_ns);
}

/* For a task that has just been given the CPU. */
static __always_inline void begin_io(const struct here *here, struct task_struct *task)
{
    struct exact_cpu *state = here->state;
    state->read_bytes = IO_BYTES(here, task, read_bytes);
    state->write_bytes = IO_BYTES(here, task, write_bytes);
    state->slept_ns = 0;
    int may_lack = skips_switches && (state->read_bytes | state->write_bytes);
    if (!may_lack && !last_slept_blocked(here, task))
        return;
    struct io_task *known = find_io_task(here, task);
    if (known) {
        state->read_bytes = known->read_bytes;
        state->write_bytes = known->write_bytes;
        state->slept_ns = known->since_ns;
        state->woke_ns = state->since_ns + known->delay_ns;
        known->since_ns = 0;
    } else if (may_lack && state->since_ns - READ(here, task, start_time) < YOUNG_NS) {
        state->read_bytes = state->write_bytes = 0;
    }
}

/* The scheduler adds the wait for the CPU to `delay_ns` only after the switch, so it is here that
 * it can be taken off the sleep. */
static __always_inline void charge_io(const struct here *here, struct task_struct *task,
                                      __u64 delay_ns)
{
    struct exact_cpu *state = here->state;
    __u64 read_bytes = IO_BYTES(here, task, read_bytes);
    __u64 write_bytes = IO_BYTES(here, task, write_bytes);
    if (read_bytes != state->read_bytes || write_bytes != state->write_bytes)
        note_io_task(here, task, 0);
    state->io.read_bytes += read_bytes - state->read_bytes;
    state->io.write_bytes += write_bytes - state->write_bytes;
    state->read_bytes = read_bytes;
    state->write_bytes = write_bytes;
    long long blocked_ns = state->woke_ns - delay_ns - state->slept_ns;
    if (state->slept_ns && blocked_ns > 0) {
        state->io.blocked_ns += blocked_ns;
        if (blocked_ns > (long long)state->io.longest_ns)
            state->io.longest_ns = blocked_ns;
    }
    state->slept_ns = 0;
}

static __always_inline void merge_pages(struct exact_pages *into, const struct exact_pages *later)
{
    if (!into->time_ns || later->least < into->least)
        into->least = later->least;
    if (!into->time_ns || later->most > into->most)
        into->most = later->most;
    into->last = later->last;
    into->time_ns = later->time_ns;
}

/* If a flush interrupts this, the change is in the next bank. */
static __always_inline void note_pages(const struct here *here, __u64 owner, __s64 total)
{
    struct exact_cpu *state = here->state;
    __u32 pages = total > 0 ? total : 0;
    if (state->pages_owner != owner)
        state->pages.time_ns = 0;
    state->pages_owner = owner;
    merge_pages(&state->pages, &(struct exact_pages){bpf_ktime_get_ns(), pages, pages, pages});
}

/* Gives the entry of that owner what the CPU has gathered since the last call. */
static __always_inline void pass_on_usage(struct exact_cpu *state, struct exact_entry *entry,
                                          __u64 owner)
{
    struct exact_io *io = &state->io;
    if (io->read_bytes | io->write_bytes | io->blocked_ns) {
        entry->io.read_bytes += io->read_bytes;
        entry->io.write_bytes += io->write_bytes;
        entry->io.blocked_ns += io->blocked_ns;
        if (io->longest_ns > entry->io.longest_ns)
            entry->io.longest_ns = io->longest_ns;
        *io = (struct exact_io){0};
    }
    if (state->pages.time_ns && state->pages_owner == owner) {
        merge_pages(&entry->pages, &state->pages);
        state->pages.time_ns = 0;
    }
}
