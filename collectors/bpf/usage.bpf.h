/* The part of exact.bpf.c that follows storage I/O, and passes it and memory on to the entries.
 *
 * Bytes are the task's own accounts, as in /proc/PID/io. Blocked time is sleep in state D, which
 * unlike the kernel's iowait includes the waits for a journal's commit and for an NFS server. */
#pragma once

/* By the address of its task_struct. */
struct sleeper {
    __u64 since_ns; /* 0 once it has run again */
    __u64 delay_ns;
};

MAP(sleepers, LRU_HASH, __u64, sizeof(struct sleeper), 1, 0);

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
    __u64 key = (__u64)task;
    struct sleeper fresh = {here->state->since_ns, delay_of(here, task)};
    struct sleeper *known = bpf_map_lookup_elem(&sleepers, &key);
    if (known)
        *known = fresh;
    else
        bpf_map_update_elem(&sleepers, &key, &fresh, BPF_ANY);
}

#define IO_BYTES(here, task, member)                                                               \
    (bpf_core_field_exists((task)->ioac.member) ? READ(here, task, ioac.member) : 0)

/* For a task that has just been given the CPU. */
static __always_inline void begin_io(const struct here *here, struct task_struct *task)
{
    struct exact_cpu *state = here->state;
    state->read_bytes = IO_BYTES(here, task, read_bytes);
    state->write_bytes = IO_BYTES(here, task, write_bytes);
    state->slept_ns = 0;
    if (!last_slept_blocked(here, task))
        return;
    __u64 key = (__u64)task;
    struct sleeper *sleeper = bpf_map_lookup_elem(&sleepers, &key);
    if (!sleeper)
        return;
    state->slept_ns = sleeper->since_ns;
    state->woke_ns = state->since_ns + sleeper->delay_ns;
    sleeper->since_ns = 0;
}

/* The scheduler adds the wait for the CPU to `delay_ns` only after the switch, so it is here that
 * it can be taken off the sleep. */
static __always_inline void charge_io(const struct here *here, struct task_struct *task,
                                      __u64 delay_ns)
{
    struct exact_cpu *state = here->state;
    __u64 read_bytes = IO_BYTES(here, task, read_bytes);
    __u64 write_bytes = IO_BYTES(here, task, write_bytes);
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
