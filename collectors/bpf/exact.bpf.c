/* Keeps each CPU's owner, and moves counter deltas and CPU time to it.
 *
 * Every program here runs on the CPU whose state it changes, with preemption off, and the reader
 * only touches the banks that have been closed. So there are no locks. Owners
 * are recorded whether or not they are jobs, so nothing is lost while a new cgroup is noticed. */
#include "collectors/bpf/abi.h"
#include "collectors/bpf/common.bpf.h"

/* libbpf has this only from 0.8. */
#ifndef barrier_var
#define barrier_var(variable) asm volatile("" : "+r"(variable))
#endif

char licence[] SEC("license") = "Dual BSD/GPL";

const volatile struct exact_shape shape = {0};

/* The loader sets the sizes that are 1 here. */
MAP(globals, ARRAY, __u32, sizeof(struct exact_globals), 1, BPF_F_MMAPABLE);
MAP(states, ARRAY, __u32, sizeof(struct exact_cpu), 1, BPF_F_MMAPABLE);
MAP(entries, ARRAY, __u32, 1, 1, BPF_F_MMAPABLE);
MAP(counters, PERF_EVENT_ARRAY, __u32, sizeof(__u32), 1, 0);
MAP(spill, HASH, struct exact_spill_key, 1, 1, 0);
MAP(blank, ARRAY, __u32, 1, 1, 0); /* an entry of zeros */
MAP(users, LRU_HASH, __u32, sizeof(struct exact_user), 1, 0);
MAP(lineages, HASH, __u64, sizeof(struct exact_lineage), 1, 0);
MAP(scratch, ARRAY, __u32, sizeof(struct exact_lineage), 1, 0);
MAP(threads, HASH, struct exact_thread_key, sizeof(struct exact_thread), 1, 0);
MAP(blank_thread, ARRAY, __u32, sizeof(struct exact_thread), 1, 0); /* too large for the stack */
MAP(tags, HASH, __u32, sizeof(struct exact_tag), 1, 0);
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
} wakeups SEC(".maps");

struct here {
    struct exact_globals *globals;
    struct exact_cpu *state;
    __u32 cpu;
    int typed; /* the verifier knows the tasks' type; a constant once all is inlined */
};

/* A tracepoint's arguments are typed pointers, and cost a plain load to read. Linux 5.10 gives the
 * current task only as an address, which takes a call of a helper. */
#define READ(here, pointer, field)                                                                 \
    ((here)->typed ? (pointer)->field : BPF_CORE_READ(pointer, field))

static __always_inline struct task_struct *current_task(void)
{
    return (struct task_struct *)bpf_get_current_task();
}

static __always_inline __u32 uid_of(const struct here *here, struct task_struct *task)
{
    const struct cred *cred = READ(here, task, real_cred);
    return READ(here, cred, uid.val);
}

static __always_inline int find_here(struct here *here)
{
    __u32 zero = 0, cpu = bpf_get_smp_processor_id();
    here->typed = 0;
    here->cpu = cpu;
    here->globals = bpf_map_lookup_elem(&globals, &zero);
    here->state = bpf_map_lookup_elem(&states, &cpu);
    return here->globals && here->state;
}

/* For a program that looks at no task but those among its arguments. */
static __always_inline int find_here_typed(struct here *here)
{
    int found = find_here(here);
    here->typed = 1;
    return found;
}

static __always_inline void wake_daemon(void)
{
    __u64 nothing = 0;
    bpf_ringbuf_output(&wakeups, &nothing, sizeof(nothing), 0);
}

/* Asks the daemon for a sample soon. */
static __always_inline void want_sample(const struct here *here)
{
    if (here->state->wakeup_sent)
        return;
    here->state->wakeup_sent = here->globals->sample_wanted = 1;
    wake_daemon();
}

/* Leaves the next tick to the daemon, which must first learn of some change. */
static __always_inline void hold_ticks(const struct here *here)
{
    if (here->globals->ticks_from_ns == EXACT_HELD)
        return;
    here->globals->ticks_from_ns = EXACT_HELD;
    wake_daemon();
}

static __always_inline struct exact_user *find_user(__u32 uid)
{
    struct exact_user fresh = {0}, *user = bpf_map_lookup_elem(&users, &uid);
    if (user)
        return user;
    bpf_map_update_elem(&users, &uid, &fresh, BPF_NOEXIST);
    return bpf_map_lookup_elem(&users, &uid);
}

/* Takes a place in a pool for that user, or returns 0. Global functions, like this one, are
 * verified once, on their own, which keeps loading quick. */
__noinline int take_place(__u64 which, __u32 uid)
{
    struct here here;
    struct exact_user *user = find_user(uid);
    if (!find_here(&here) || !user)
        return 1;
    /* Linux 6.1's verifier loses the bound of an index that is widened or spilled before its use.
     */
    barrier_var(which);
    if (which >= POOL_COUNT)
        return 0;
    struct exact_pool_use *pool = &here.globals->pools[which];
    struct exact_user_use *own = &user->pools[which];
    int free = (int)shape.places[which] - pool->used;
    if (own->epoch != pool->epoch) {
        own->epoch = pool->epoch;
        own->used = 0;
    }
    /* The daemon can empty the pools before the tags. */
    if (2 * own->used >= free && which < POOL_TAGS) {
        pool->crowded = 1;
        want_sample(&here);
    }
    /* The margin is for other CPUs, which may be taking places at this moment. */
    if (own->used + (int)shape.cpus >= free) {
        own->refused_in = here.globals->sample;
        here.globals->refused = 1;
        return 0;
    }
    __sync_fetch_and_add(&own->used, 1);
    __sync_fetch_and_add(&pool->used, 1);
    return 1;
}

static __always_inline void free_place(const struct here *here, enum exact_pool which, __u32 uid)
{
    struct exact_user *user = find_user(uid);
    __sync_fetch_and_add(&here->globals->pools[which].used, -1);
    if (user)
        __sync_fetch_and_add(&user->pools[which].used, -1);
}

/* Gives a process that tag; 0 takes its tag away. */
__noinline int set_tag(__u32 pid, __u32 uid, __u64 tag)
{
    struct here here;
    struct exact_tag fresh = {tag, uid}, *old = bpf_map_lookup_elem(&tags, &pid);
    if (!find_here(&here))
        return 0;
    if (old && tag) {
        old->tag = tag;
    } else if (old) {
        uid = old->uid;
        if (bpf_map_delete_elem(&tags, &pid) == 0)
            free_place(&here, POOL_TAGS, uid);
    } else if (tag && take_place(POOL_TAGS, uid)) {
        bpf_map_update_elem(&tags, &pid, &fresh, BPF_ANY);
    }
    return 0;
}

static __always_inline __u64 tag_of(__u32 pid)
{
    struct exact_tag *found = bpf_map_lookup_elem(&tags, &pid);
    return found ? found->tag : 0;
}

/* A task's number in the daemon's namespace; 0 if it has none there. */
static __always_inline __u32 number_of(const struct exact_globals *all, struct task_struct *task)
{
    return number_in(all->pid_level, all->pid_namespace, task);
}

static __always_inline __u32 tid_of(const struct here *here, struct task_struct *task)
{
    return here->globals->pid_level ? number_of(here->globals, task) : (__u32)READ(here, task, pid);
}

static __always_inline __u32 pid_of(const struct here *here, struct task_struct *task)
{
    return here->globals->pid_level ? number_of(here->globals, READ(here, task, group_leader))
                                    : (__u32)READ(here, task, tgid);
}

static __always_inline struct cgroup *cgroup_of(const struct here *here, struct css_set *set,
                                                __u64 controller)
{
    struct cgroup_subsys_state *state = READ(here, set, subsys[controller]);
    return READ(here, state, cgroup);
}

#define CONTROLLER(here, set, name)                                                                \
    (bpf_core_enum_value_exists(enum cgroup_subsys_id, name)                                       \
         ? cgroup_of(here, set, bpf_core_enum_value(enum cgroup_subsys_id, name))                  \
         : READ(here, set, dfl_cgrp))

#define EACH_HIERARCHY(here, set, visit)                                                           \
    visit(HIERARCHY_UNIFIED, READ(here, set, dfl_cgrp));                                           \
    visit(HIERARCHY_CPUSET, CONTROLLER(here, set, cpuset_cgrp_id));                                \
    visit(HIERARCHY_FREEZER, CONTROLLER(here, set, freezer_cgrp_id));                              \
    visit(HIERARCHY_CPUACCT, CONTROLLER(here, set, cpuacct_cgrp_id));                              \
    visit(HIERARCHY_MEMORY, CONTROLLER(here, set, memory_cgrp_id));                                \
    visit(HIERARCHY_CPU, CONTROLLER(here, set, cpu_cgrp_id))

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

static __always_inline __u64 id_of(const struct here *here, struct cgroup *cgroup)
{
    struct kernfs_node *node = READ(here, cgroup, kn);
    return READ(here, node, id);
}

static __always_inline __u64 owner_of(const struct here *here, struct css_set *set, __u64 tag)
{
    __u64 owner = mix(1, tag);
#define MIX(hierarchy, cgroup) owner = mix(owner, id_of(here, cgroup))
    EACH_HIERARCHY(here, set, MIX);
    return owner;
}

static __always_inline __u32 ancestor_inode(struct cgroup *cgroup, __u64 level)
{
    __u64 item = 0;
    if (!bpf_core_field_exists(cgroup->ancestors)) {
        bpf_probe_read_kernel(&item, sizeof(item),
                              (void *)cgroup + FIELD_OFFSET(cgroup->ancestor_ids) +
                                  level * sizeof(item));
        return item;
    }
    bpf_probe_read_kernel(&item, sizeof(item),
                          (void *)cgroup + FIELD_OFFSET(cgroup->ancestors) + level * sizeof(item));
    return BPF_CORE_READ((struct cgroup *)item, kn, id);
}

__noinline int note_ancestors(__u64 hierarchy, __u64 address)
{
    __u32 cpu = bpf_get_smp_processor_id();
    struct exact_lineage *lineage = bpf_map_lookup_elem(&scratch, &cpu);
    struct cgroup *cgroup = (void *)address;
    if (!lineage)
        return 0;
    barrier_var(hierarchy);
    if (hierarchy >= HIERARCHY_COUNT)
        return 0;
    __u32 *inodes = lineage->inodes[hierarchy];
    barrier_var(inodes);
    int depth = BPF_CORE_READ(cgroup, level);
#pragma unroll
    for (int level = 0; level < EXACT_LEVELS; level++)
        inodes[level] = level <= depth ? ancestor_inode(cgroup, level) : 0;
    return 0;
}

static __always_inline __u64 delay_of(const struct here *here, struct task_struct *task)
{
    return bpf_core_field_exists(task->sched_info.run_delay)
               ? READ(here, task, sched_info.run_delay)
               : 0;
}

#include "collectors/bpf/banks.bpf.h"
#include "collectors/bpf/command.bpf.h"
#include "collectors/bpf/usage.bpf.h"

enum charge {
    CHARGE_NOTHING, /* only takes a baseline */
    CHARGE_TIME,    /* leaves the counts to the next owner */
    CHARGE_ALL,
};

/* Reads the counters, and gives the current entry what is new. */
__noinline int read_counters(enum charge charge, __u64 now_ns)
{
    struct here here;
    if (!find_here(&here))
        return 0;
    struct exact_cpu *state = here.state;
    __u32 index = state->entry;
    struct exact_spill_key key = {state->spilled, here.cpu, state->bank};
    struct exact_entry *entry;
    if (key.owner) {
        entry = bpf_map_lookup_elem(&spill, &key);
        /* The verifier wants to know the map of each call, so the two must not become one. */
        barrier_var(entry);
    } else {
        entry = bpf_map_lookup_elem(&entries, &index);
    }
    if (!entry)
        return 0;
    if (charge)
        entry->cpu_ns += state->pending_ns;
    state->pending_ns = 0;
    pass_on_usage(state, entry, key.owner ? key.owner : entry->owner);
    if (charge == CHARGE_TIME)
        return 0;
    state->read_ns = now_ns;
    for (__u32 i = 0; i < shape.counters && i < state->list.count; i++) {
        struct exact_reading now, *last = &state->last[i], *sum = &entry->readings[i];
        if (bpf_perf_event_read_value(&counters, state->list.slots[i], (void *)&now, sizeof(now)))
            continue;
        if (charge) {
            sum->value += now.value - last->value;
            sum->enabled_ns += now.enabled_ns - last->enabled_ns;
            sum->running_ns += now.running_ns - last->running_ns;
        }
        *last = now;
    }
    return 0;
}

static __always_inline void enter_owner(const struct here *here, struct task_struct *task)
{
    __u64 owner = here->state->owner;
    __u32 uid = uid_of(here, task);
    if (!choose_entry(uid) || bpf_map_lookup_elem(&lineages, &owner) ||
        !take_place(POOL_LINEAGES, uid))
        return;
    /* A global function takes only numbers, and that is what an untyped read gives. */
    const struct here untyped = {0};
    struct css_set *set = READ(&untyped, task, cgroups);
#define NOTE(hierarchy, cgroup) note_ancestors(hierarchy, (__u64)(cgroup))
    EACH_HIERARCHY(&untyped, set, NOTE);
    __u32 cpu = here->cpu;
    struct exact_lineage *lineage = bpf_map_lookup_elem(&scratch, &cpu);
    if (!lineage)
        return;
    lineage->tag = here->state->tag;
    bpf_map_update_elem(&lineages, &owner, lineage, BPF_ANY);
    /* Its memory counts towards a job's only once the daemon has seen it. */
    hold_ticks(here);
}

static __always_inline struct exact_thread *
add_thread(const struct here *here, const struct exact_thread_key *key, struct task_struct *task)
{
    __u32 zero = 0, uid = uid_of(here, task);
    struct exact_thread *thread = bpf_map_lookup_elem(&blank_thread, &zero);
    if (!thread || !take_place(POOL_THREADS, uid) ||
        bpf_map_update_elem(&threads, key, thread, BPF_ANY) != 0 ||
        !(thread = bpf_map_lookup_elem(&threads, key)))
        return NULL;
    thread->uid = uid;
    thread->pid = pid_of(here, task);
    bpf_core_read_str(thread->name, sizeof(thread->name), &task->comm);
    bpf_probe_read_kernel_str(thread->exe, sizeof(thread->exe),
                              BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
    /* The target of a signal is not the current task. */
    if (thread->exe[0] && task == current_task())
        thread->command = note_command(*(__u64 *)thread->exe, uid);
    return thread;
}

static __always_inline struct exact_thread *
find_thread(const struct here *here, struct task_struct *task, __u64 owner, __u32 tid)
{
    struct exact_thread_key key = {owner, tid, here->cpu, READ(here, task, self_exec_id)};
    struct exact_thread *thread = bpf_map_lookup_elem(&threads, &key);
    return thread ? thread : add_thread(here, &key, task);
}

static __always_inline __u64 task_tag(const struct here *here, struct task_struct *task)
{
    return here->globals->use_tags ? tag_of(pid_of(here, task)) : 0;
}

/* Goes by the task alone. After a switch that the kernel did not report, the CPU's state is still
 * another task's. */
static __always_inline struct exact_thread *thread_of(const struct here *here,
                                                      struct task_struct *task, __u64 tag)
{
    return find_thread(here, task, owner_of(here, READ(here, task, cgroups), tag),
                       tid_of(here, task));
}

static __always_inline void charge_thread(const struct here *here, struct exact_thread *thread,
                                          struct task_struct *task, long long cpu_ns, __u64 wait_ns,
                                          __u64 now_ns)
{
    if (!thread)
        return;
    thread->cpu_ns += cpu_ns;
    thread->wait_ns += wait_ns;
    /* A task that has exited may wait long for the CPU before it is quite gone. */
    if (!READ(here, task, exit_state)) {
        thread->first_ns = thread->first_ns ? thread->first_ns : now_ns - (cpu_ns > 0 ? cpu_ns : 0);
        thread->last_ns = now_ns;
    }
    if (here->typed)
        __builtin_memcpy(thread->name, task->comm, sizeof(thread->name));
    else
        bpf_core_read(thread->name, sizeof(thread->name), &task->comm);
}

/* Charges the running task. While it runs, only the clock is up to date; when it leaves the
 * CPU or its cgroup, the scheduler's own figure, which cpu.stat has too, corrects that for stolen
 * time. */
static __always_inline void charge_task(const struct here *here, struct task_struct *task,
                                        __u64 now_ns, int leaving)
{
    struct exact_cpu *state = here->state;
    if (!state->task || !READ(here, task, pid))
        return;
    long long cpu_ns =
        leaving ? READ(here, task, se.sum_exec_runtime) - state->runtime_ns - state->charged_ns
                : now_ns - state->since_ns;
    __u64 delay_ns = delay_of(here, task);
    state->charged_ns += cpu_ns;
    state->pending_ns += cpu_ns;
    charge_io(here, task, delay_ns);
    if (here->globals->record_threads && !(READ(here, task, flags) & PF_KTHREAD))
        charge_thread(here, find_thread(here, task, state->owner, state->tid), task, cpu_ns,
                      delay_ns - state->delay_ns, now_ns);
    state->delay_ns = delay_ns;
}

/* Makes `task` the running one. Returns whether the owner changes. */
static __always_inline int follow_task(const struct here *here, struct task_struct *task,
                                       __u64 now_ns)
{
    struct exact_cpu *state = here->state;
    state->since_ns = now_ns;
    if (state->task != (__u64)task) {
        state->task = (__u64)task;
        state->runtime_ns = READ(here, task, se.sum_exec_runtime);
        state->delay_ns = delay_of(here, task);
        state->charged_ns = 0;
        state->tid = tid_of(here, task);
        state->pid = pid_of(here, task);
        begin_io(here, task);
    }
    __u64 tag = here->globals->use_tags ? tag_of(state->pid) : 0;
    struct css_set *set = READ(here, task, cgroups);
    if (state->css_set == (__u64)set && state->tag == tag)
        return 0;
    state->css_set = (__u64)set;
    state->tag = tag;
    state->owner = owner_of(here, set, tag);
    return 1;
}

/* Some kernels do not report every switch. The scheduler still knows for how long the task that is
 * found has run, and the counts since the last read go to whoever had most of that time. */
static __always_inline void catch_up(const struct here *here, struct task_struct *task,
                                     __u64 now_ns)
{
    struct exact_cpu *state = here->state;
    if (!state->task || state->task == (__u64)task)
        return;
    state->disagreements++;
    if (!skips_switches)
        skips_switches = 1;
    __u64 ran_ns =
        READ(here, task, se.sum_exec_runtime) - READ(here, task, se.prev_sum_exec_runtime);
    if (!READ(here, task, pid) || ran_ns > now_ns - state->since_ns)
        ran_ns = now_ns - state->since_ns;
    if (follow_task(here, task, now_ns - ran_ns)) {
        read_counters(2 * ran_ns < now_ns - state->read_ns ? CHARGE_ALL : CHARGE_TIME, now_ns);
        enter_owner(here, task);
    }
    state->runtime_ns -= ran_ns;
}

static __always_inline void pass(const struct here *here, struct task_struct *from,
                                 struct task_struct *to)
{
    /* Nothing is counted on a CPU until the daemon's first flush there. */
    if (!here->state->task)
        return;
    __u64 now_ns = bpf_ktime_get_ns();
    catch_up(here, from, now_ns);
    if (from != to && READ(here, from, pid) &&
        here->state->css_set != (__u64)READ(here, from, cgroups))
        here->state->disagreements++;
    charge_task(here, from, now_ns, 1);
    if (follow_task(here, to, now_ns)) {
        read_counters(CHARGE_ALL, now_ns);
        enter_owner(here, to);
    }
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
    struct task_struct *from = (void *)args[1], *to = (void *)args[2];
    struct here here;
    if (!find_here_typed(&here))
        return 0;
    /* A task that has been reaped has no number any more, so the one from before is used. */
    __u32 pid = here.state->task == (__u64)from ? here.state->pid : pid_of(&here, from);
    pass(&here, from, to);
    int preempted = (__u8)args[0];
    if (!preempted && here.globals->record_threads)
        note_sleep(&here, from);
    if (here.globals->use_tags && from->exit_state && from->group_leader->exit_state &&
        from->signal->nr_threads <= 1)
        set_tag(pid, 0, 0);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_attach(__u64 *args)
{
    struct task_struct *moved = (void *)args[2], *current = current_task();
    struct here here;
    if (!find_here(&here))
        return 0;
    /* As in cpu.stat, the new cgroup gets the time that the scheduler has not counted yet. */
    pass(&here, current, current);
    /* What was moved may be running elsewhere, and only a flush can reach it there. */
    if (moved != current || moved->signal->nr_threads > 1)
        want_sample(&here);
    return 0;
}

#include "collectors/bpf/ending.bpf.h"
#include "collectors/bpf/environment.bpf.h"

/* A short program may never be switched out before it has left its memory, and its name with it.
 * A flush can interrupt this one, so it leaves the CPU's state alone. */
SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *args)
{
    struct here here;
    if (!find_here_typed(&here))
        return 0;
    struct task_struct *task = (void *)args[0];
    struct exact_thread *thread = NULL;
    if (here.globals->record_threads)
        thread = thread_of(&here, task, task_tag(&here, task));
    charge_thread(&here, thread, task, 0, 0, bpf_ktime_get_ns());
    /* Its record may date from before the new program had its arguments. */
    if (thread)
        thread->command = note_command(*(__u64 *)thread->exe, thread->uid);
    note_environment(&here, task);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
    struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
    struct here here;
    if (!find_here_typed(&here) || !here.globals->use_tags || child->pid != child->tgid)
        return 0;
    __u32 pid = pid_of(&here, child);
    /* An earlier process of that number may have left its tag. */
    set_tag(pid, 0, 0);
    if (pid)
        set_tag(pid, uid_of(&here, child), tag_of(pid_of(&here, parent)));
    return 0;
}

#include "collectors/bpf/memory.bpf.h"
#include "collectors/bpf/profile.bpf.h"
#include "collectors/bpf/sample.bpf.h"
