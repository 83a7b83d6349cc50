/* The part of exact.bpf.c that takes a CPU's samples: at the daemon's call, or in the interrupt of
 * the CPU's own timer. */
#pragma once

/* With less room than this in its rings, a CPU wakes the daemon, and then leaves its bank open. */
#define WAKE_ENTRIES 24
#define WAKE_BANKS 4
#define LEAST_ENTRIES 8
#define LEAST_BANKS 2

/* Charges all that has run here until now. With `close`, that ends the bank. */
__noinline int take_sample(int close)
{
    struct task_struct *current = current_task();
    struct here here;
    if (!find_here(&here))
        return 0;
    struct exact_cpu *state = here.state;
    __u64 now_ns = bpf_ktime_get_ns();
    enum charge charge = state->task ? CHARGE_ALL : CHARGE_NOTHING;
    catch_up(&here, current, now_ns);
    charge_task(&here, current, now_ns, 0);
    follow_task(&here, current, now_ns);
    read_counters(charge, now_ns);
    if (state->list.generation != state->wanted.generation) {
        state->list = state->wanted;
        read_counters(CHARGE_NOTHING, now_ns);
    }
    if (close)
        close_bank(state, now_ns);
    enter_owner(&here, current);
    return 0;
}

/* Run by the daemon on each CPU in turn. */
SEC("raw_tp/flush")
int flush(__u64 *args)
{
    const struct exact_request *request = (void *)args;
    __u64 command = request->command;
    struct here here;
    if (!find_here(&here))
        return 0;
    if (command == EXACT_CALIBRATE) {
        find_namespace(current_task(), &here.globals->pid_level, &here.globals->pid_namespace);
        return 0;
    }
    if (command == EXACT_SET_JOB)
        return set_job(request->owner, request->job_key);
    if (command == EXACT_SET_TAG)
        return set_tag(request->pid, request->uid, request->tag);
    /* On the daemon's own CPU this runs with interrupts on, and so with the timer's. */
    here.state->flushing = 1;
    take_sample(command == EXACT_CLOSE);
    here.state->flushing = 0;
    return 0;
}

static __always_inline int read_meters(const struct here *here)
{
    __u32 first = (here->cpu + 1) * shape.slots - EXACT_METERS;
#pragma unroll
    for (__u32 i = 0; i < EXACT_METERS; i++) {
        struct exact_reading now;
        if (i >= here->state->meters)
            break;
        if (bpf_perf_event_read_value(&counters, first + i, (void *)&now, sizeof(now)))
            return 0;
        here->state->open.meters[i] = now.value;
    }
    return 1;
}

/* Hotplug ends a timer, and the kernel throttles one whose CPU has long had no scheduler tick. The
 * daemon would sleep on, and all ticks until it woke would become one. */
static __always_inline int watched_has_stopped(const struct here *here, __u64 from_ns)
{
    __u32 cpu = here->state->watched;
    const struct exact_cpu *watched = bpf_map_lookup_elem(&states, &cpu);
    __u64 last_ns = watched ? watched->fired_ns : 0;
    last_ns = last_ns > from_ns ? last_ns : from_ns;
    return here->state->fired_ns > last_ns + here->globals->overdue_ns;
}

SEC("perf_event")
int on_timer(__u64 *context)
{
    struct here here;
    if (!find_here(&here))
        return 0;
    struct exact_cpu *state = here.state;
    state->fired_ns = bpf_ktime_get_ns();
    if (here.globals->profile_at_ticks)
        take_leaf(context, 0);
    __u64 from_ns = here.globals->ticks_from_ns;
    if (state->fired_ns < from_ns || state->flushing || !state->task)
        return 0;
    __u32 free_banks = EXACT_BANKS - (state->bank - state->banks_taken);
    if (free_banks < LEAST_BANKS || free_entries(state) < LEAST_ENTRIES ||
        watched_has_stopped(&here, from_ns) || !read_meters(&here)) {
        hold_ticks(&here);
        return 0;
    }
    if (free_banks < WAKE_BANKS || free_entries(state) < WAKE_ENTRIES)
        wake_daemon();
    take_sample(1);
    return 0;
}

/* A job's cgroup, or a CPU, may be coming or going. If the daemon is held up, it must not charge
 * the ticks after this as if nothing had changed. */
SEC("raw_tp/change")
int on_change(void *context)
{
    struct here here;
    if (!find_here(&here))
        return 0;
    here.globals->changed = 1;
    hold_ticks(&here);
    return 0;
}
