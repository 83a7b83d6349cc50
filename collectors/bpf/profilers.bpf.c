/* Keeps a table of the processes that use the cores' hardware counters, and wakes the daemon when
 * one comes or goes.
 *
 * These are kprobes because a tracepoint on a system call slows every other one, and because arm64
 * has no fentry before Linux 6.4. */
#include "collectors/bpf/common.bpf.h"
#include "collectors/bpf/profilers_abi.h"

char licence[] SEC("license") = "Dual BSD/GPL";

const volatile __u32 cpus = 1;

/* The loader sets the sizes that are 1 here. */
MAP(table, ARRAY, __u32, sizeof(struct profiler_entry), 1, BPF_F_MMAPABLE);
/* The entry's index, by the address of an event, or of a process's signal_struct. */
MAP(followed, HASH, __u64, sizeof(__u32), 1, 0);
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
} wakeups SEC(".maps");

/* Nothing is followed until find_open() has set these. */
__u32 pid_level, helper_tgid, daemon_tgid;
__u64 pid_namespace;

enum { PERF_HW_CONTEXT = 0, FMODE_WRITE = 2 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct pmu {
    int task_ctx_nr;
};
struct hw_perf_event {
    struct task_struct *target;
};
struct perf_event {
    struct perf_event *group_leader, *parent;
    struct pmu *pmu;
    struct hw_perf_event hw;
};
struct pt_regs___x86 {
    unsigned long di, si;
};
struct pt_regs___power {
    unsigned long gpr[5];
};
struct pt_regs___arm64 {
    __u64 regs[2];
};
#pragma clang attribute pop

/* The first or second argument of the probed function. One object serves every architecture. */
static __always_inline void *argument(void *registers, int second)
{
    struct pt_regs___x86 *x86 = registers;
    struct pt_regs___power *power = registers;
    struct pt_regs___arm64 *arm64 = registers;
    if (bpf_core_field_exists(x86->di))
        return (void *)(second ? BPF_CORE_READ(x86, si) : BPF_CORE_READ(x86, di));
    if (bpf_core_field_exists(power->gpr))
        return (void *)(second ? BPF_CORE_READ(power, gpr[4]) : BPF_CORE_READ(power, gpr[3]));
    return (void *)(second ? BPF_CORE_READ(arm64, regs[1]) : BPF_CORE_READ(arm64, regs[0]));
}

static __always_inline void wake_daemon(void)
{
    __u64 nothing = 0;
    bpf_ringbuf_output(&wakeups, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

static __always_inline int is_recent(const struct profiler_entry *entry, __u64 now_ns)
{
    return now_ns - entry->changed_ns < PROFILER_QUIET_NS;
}

/* How many of that user's entries on the CPU have events open or, with `recent`, have just changed.
 * Global functions, like this one, are verified once, on their own, which keeps loading quick. */
__noinline int count_entries(__u32 cpu, __u32 uid, __u32 recent)
{
    __u64 now_ns = bpf_ktime_get_ns();
    int count = 0;
    for (__u32 i = 0; i < PROFILER_ENTRIES; i++) {
        __u32 index = cpu * PROFILER_ENTRIES + i;
        struct profiler_entry *entry = bpf_map_lookup_elem(&table, &index);
        count +=
            entry && entry->uid == uid && (recent ? is_recent(entry, now_ns) : entry->open > 0);
    }
    return count;
}

/* The index of the process's entry on the CPU, or else of the one that has been free for longest;
 * or -1. */
__noinline int choose_entry(__u32 cpu, __u32 pid, __u32 kind)
{
    __u64 oldest_ns = -1;
    int chosen = -1;
    for (__u32 i = 0; i < PROFILER_ENTRIES; i++) {
        __u32 index = cpu * PROFILER_ENTRIES + i;
        struct profiler_entry *entry = bpf_map_lookup_elem(&table, &index);
        if (entry && entry->pid == pid && entry->kind == kind)
            return index;
        if (entry && entry->open <= 0 && entry->changed_ns < oldest_ns) {
            chosen = index;
            oldest_ns = entry->changed_ns;
        }
    }
    return chosen;
}

/* Adds what is at `address` to the process's entry on that CPU, which `wanted` describes. One user
 * gets half of a CPU's entries, and wakes the daemon from there thrice in the quiet time. */
static __always_inline void add(__u64 address, __u32 cpu, const struct profiler_entry *wanted)
{
    __u32 index = choose_entry(cpu, wanted->pid, wanted->kind);
    struct profiler_entry *entry = bpf_map_lookup_elem(&table, &index);
    if (!entry || entry->open >= PROFILER_EVENTS ||
        (entry->open <= 0 && count_entries(cpu, wanted->uid, 0) >= PROFILER_ENTRIES / 2) ||
        bpf_map_update_elem(&followed, &address, &index, BPF_NOEXIST) != 0)
        return;
    __u64 now_ns = bpf_ktime_get_ns();
    int known = entry->pid == wanted->pid && entry->kind == wanted->kind;
    int wake = known ? !is_recent(entry, now_ns) : count_entries(cpu, wanted->uid, 1) < 3;
    __builtin_memcpy(entry, wanted, __builtin_offsetof(struct profiler_entry, open));
    entry->changed_ns = now_ns;
    __sync_fetch_and_add(&entry->open, 1);
    if (wake)
        wake_daemon();
}

static __always_inline void follow(void *what, __u32 cpu, enum profiler_kind kind,
                                   struct task_struct *opener, struct task_struct *target)
{
    __u32 tgid = BPF_CORE_READ(opener, tgid);
    if (!pid_namespace || tgid == helper_tgid || tgid == daemon_tgid ||
        BPF_CORE_READ(opener, flags) & PF_KTHREAD)
        return;
    struct profiler_entry wanted = {
        .pid = number_in(pid_level, pid_namespace, BPF_CORE_READ(opener, group_leader)),
        .parent_pid =
            number_in(pid_level, pid_namespace, BPF_CORE_READ(opener, real_parent, group_leader)),
        .uid = BPF_CORE_READ(opener, real_cred, uid.val),
        .target_pid = number_in(pid_level, pid_namespace, BPF_CORE_READ(target, group_leader)),
        .target_tid = number_in(pid_level, pid_namespace, target),
        .kind = kind,
    };
    if (wanted.pid)
        add((__u64)what, cpu, &wanted);
}

static __always_inline void forget(void *what)
{
    __u64 address = (__u64)what;
    __u32 *found = bpf_map_lookup_elem(&followed, &address);
    if (!found)
        return;
    __u32 index = *found;
    struct profiler_entry *entry = bpf_map_lookup_elem(&table, &index);
    if (!entry || bpf_map_delete_elem(&followed, &address) != 0)
        return;
    __u64 now_ns = bpf_ktime_get_ns();
    int wake = !is_recent(entry, now_ns);
    __sync_fetch_and_add(&entry->open, -1);
    if (entry->open > 0)
        return;
    entry->changed_ns = now_ns;
    if (wake)
        wake_daemon();
}

/* Software events, tracepoints, breakpoints, uncore units and RAPL are of other contexts. */
static __always_inline int takes_counter(struct perf_event *event)
{
    return BPF_CORE_READ(event, pmu, task_ctx_nr) == PERF_HW_CONTEXT;
}

/* A copy that a child inherits goes with its parent, and a group's member with its leader. */
static __always_inline void follow_event(struct perf_event *event, __u32 cpu,
                                         struct task_struct *opener)
{
    struct perf_event *leader = BPF_CORE_READ(event, group_leader);
    struct task_struct *target = BPF_CORE_READ(event, hw.target);
    if (event && !BPF_CORE_READ(event, parent) && takes_counter(event) &&
        (leader == event || !takes_counter(leader)))
        follow(event, cpu, target ? PROFILER_TASKS : PROFILER_CPUS, opener,
               target ? target : opener);
}

/* Whether the file's name begins with that literal. */
#define NAME_BEGINS(file, text)                                                                    \
    ({                                                                                             \
        char name[sizeof(text)] = {0};                                                             \
        int same = 1;                                                                              \
        bpf_probe_read_kernel_str(name, sizeof(name),                                              \
                                  BPF_CORE_READ(file, f_path.dentry, d_name.name));                \
        _Pragma("unroll") for (int i = 0; i < sizeof(text) - 1; i++) same &= name[i] == (text)[i]; \
        same;                                                                                      \
    })

/* The devices are /dev/cpu/N/msr, and msr_safe and msr_batch, whose numbers are not fixed. No cheap
 * probe sees such a file closed, so it counts as open until the process ends. */
static __always_inline void follow_device(struct file *file, __u32 cpu, struct task_struct *opener)
{
    if (BPF_CORE_READ(file, f_mode) & FMODE_WRITE && NAME_BEGINS(file, "msr"))
        follow(BPF_CORE_READ(opener, signal), cpu, PROFILER_MSR, opener, opener);
}

SEC("kprobe/security_perf_event_alloc")
int on_event_alloc(void *registers)
{
    follow_event(argument(registers, 0), bpf_get_smp_processor_id(),
                 (void *)bpf_get_current_task());
    return 0;
}

SEC("kprobe/security_perf_event_free")
int on_event_free(void *registers)
{
    forget(argument(registers, 0));
    return 0;
}

SEC("kprobe/chrdev_open")
int on_device_open(void *registers)
{
    follow_device(argument(registers, 1), bpf_get_smp_processor_id(),
                  (void *)bpf_get_current_task());
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *args)
{
    struct task_struct *task = (void *)args[0];
    if (task->signal->live.counter == 0)
        forget(task->signal);
    return 0;
}

/* Run once by the helper, on every open file, for the profilers that were there first. */
SEC("iter/task_file")
int find_open(__u64 *args)
{
    enum { S_IFMT = 0170000, S_IFCHR = 0020000 };
    struct task_struct *task = (void *)args[1];
    struct file *file = (void *)args[3];
    if (!task || !file)
        return 0;
    if (!pid_namespace) {
        struct task_struct *helper = (void *)bpf_get_current_task();
        helper_tgid = BPF_CORE_READ(helper, tgid);
        daemon_tgid = BPF_CORE_READ(helper, real_parent, tgid);
        find_namespace(helper, &pid_level, &pid_namespace);
    }
    __u32 cpu = (__u32)task->tgid % cpus;
    if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFCHR)
        follow_device(file, cpu, task);
    /* A user can give that name to a file, but not to one that is in no folder. */
    else if (NAME_BEGINS(file, "[perf_event]") &&
             BPF_CORE_READ(file, f_path.dentry, d_parent) == BPF_CORE_READ(file, f_path.dentry))
        follow_event(BPF_CORE_READ(file, private_data), cpu, task);
    return 0;
}
