/* The part of exact.bpf.c that tells how the processes that a scheduler started came to end. */
#pragma once

/* An orphan is no root. As the kernel itself does, we tell it by a count of execs that differs from
 * its new parent's. */
static __always_inline int is_root(struct task_struct *task)
{
    struct task_struct *parent = task->real_parent;
    return parent->cgroups != task->cgroups && parent->self_exec_id == task->parent_exec_id;
}

static __always_inline void note_ending(const struct here *here, struct exact_ending *ending,
                                        __u32 flag, struct task_struct *other, __u64 tag)
{
    if (!(ending->flags & ENDING_ROOT_TERMINATED)) {
        ending->time_ns = bpf_ktime_get_ns();
        ending->other_owner = owner_of(here, READ(here, other, cgroups), tag);
        struct task_struct *leader = READ(here, other, group_leader);
        bpf_core_read_str(ending->other_name, sizeof(ending->other_name), &leader->comm);
    }
    ending->flags |= flag;
}

/* Like on_exec(), it leaves the CPU's state alone. */
SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *args)
{
    struct task_struct *task = (void *)args[0];
    struct here here;
    if (!find_here_typed(&here) || !here.globals->record_threads || task->flags & PF_KTHREAD)
        return 0;
    __u64 tag = task_tag(&here, task);
    struct exact_thread *thread = thread_of(&here, task, tag);
    charge_thread(&here, thread, task, 0, 0, bpf_ktime_get_ns());
    struct signal_struct *process = task->signal;
    if (!thread || process->live.counter)
        return 0;
    if (process->oom_mm)
        thread->ending.flags |= ENDING_OUT_OF_MEMORY;
    if (is_root(task)) {
        thread->ending.status =
            process->group_exit_code ? process->group_exit_code : task->exit_code;
        note_ending(&here, &thread->ending, ENDING_ROOT_EXITED, task->real_parent, tag);
    }
    return 0;
}

/* A job that is told to end may catch the signal and exit with 0. */
SEC("tp_btf/signal_generate")
int on_signal(__u64 *args)
{
    int signal = (int)args[0];
    /* The last argument is not 0 where it was ignored, as it is by a process that is exiting. */
    if ((signal != SIGTERM && signal != SIGKILL) || (int)args[4])
        return 0;
    struct task_struct *task = (void *)args[2], *sender = current_task();
    struct here here;
    if (!find_here(&here) || !here.globals->record_threads ||
        READ(&here, sender, cgroups) == task->cgroups || !task->signal->live.counter ||
        !is_root(task))
        return 0;
    __u64 tag = task_tag(&here, task);
    struct exact_thread *thread = thread_of(&here, task, tag);
    if (thread)
        note_ending(&here, &thread->ending, ENDING_ROOT_TERMINATED, sender, tag);
    return 0;
}
