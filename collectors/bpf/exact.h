/* The reader of the BPF program: who used each CPU and its counters, and which threads ran where.
 * A sample is a flush of each CPU, or a tick that the CPUs' own timers took earlier. For the event
 * loop's thread. */
#pragma once

#include "collectors/bpf/call.h"
#include "collectors/bpf/load.h"
#include "collectors/bpf/thread_queue.h"
#include "lib/util/cpus.h"

struct exact;

/* The sizes that suit so many CPUs, with `counters` in use at once out of `slots` open ones. */
struct exact_shape exact_shape_for(int cpus, size_t counters, size_t slots);

/* For the calls that the kernel refuses to this process. `relay` may be NULL. */
struct exact_privilege {
    exact_relay *relay;
    struct helper *helper;
};

/* Takes the descriptors from exact_load(), even on failure. */
int exact_open(const struct exact_shape *shape, const int fds[EXACT_FD_COUNT],
               struct exact_privilege privilege, struct exact **exact, struct error *error);
void exact_close(struct exact *exact);

/* Shows the program a counter, or with -1 lets go of it: the kernel's array would keep it open. */
int exact_set_counter(struct exact *exact, int cpu, size_t slot, int fd);

/* The counters that entries hold, in order, from the next flush or update on. */
void exact_select(struct exact *exact, int cpu, const uint32_t *slots, size_t count);

/* Makes the CPU notice a new selection or a new tag now. */
void exact_update(struct exact *exact, int cpu);
void exact_update_all(struct exact *exact, const struct cpus *cpus);

/* Ends those CPUs' intervals now, and holds their ticks. The sample has all that no other took. */
void exact_flush(struct exact *exact, const struct cpus *cpus);

/* By so long after a CPU has begun a tick, all that it wrote can be seen. */
#define EXACT_TICK_SETTLES_NS (500 * NS_PER_US)

/* If each of those CPUs took a tick within that time, which is at least so long ago: when the first
 * did. Otherwise 0. */
int64_t exact_find_tick(const struct exact *exact, const struct cpus *cpus, int64_t from_ns,
                        int64_t until_ns);

/* Makes a sample of the ticks that they took until then. It costs no system call. */
void exact_take_tick(struct exact *exact, const struct cpus *cpus, int64_t until_ns);

/* A CPU's entries stay until the next sample; their number is a negative errno if it was offline.
 */
int exact_entries(const struct exact *exact, int cpu);
const struct exact_entry *exact_entry(const struct exact *exact, int cpu, int index);

/* Those CPUs take ticks from that time on, until the ticks are held. The program holds them too,
 * and wakes the daemon, when a cgroup, an owner or a CPU comes or goes, when it cannot take one, or
 * when one of the timers has stopped. */
void exact_allow_ticks(struct exact *exact, const struct cpus *cpus, int64_t from_ns,
                       int64_t period_ns);
void exact_hold_ticks(struct exact *exact);
bool exact_ticks_held(const struct exact *exact);

/* Whether a cgroup or a CPU has come or gone since the last call. */
bool exact_take_change(struct exact *exact);

/* Lends a descriptor, such as that of a timer's program. */
int exact_fd(const struct exact *exact, enum exact_fd which);

/* Whether the CPUs' timers also take samples for profiles. */
void exact_profile_at_ticks(struct exact *exact, bool at_ticks);

/* Has it announce each file again with its next sample. */
void exact_announce_again(struct exact *exact);

/* When the CPU's timer last fired; 0 if never. */
int64_t exact_timer_fired_ns(const struct exact *exact, int cpu);

/* Has the CPU read that perf event at its ticks. Its places are filled from 0 up. */
int exact_set_meter(struct exact *exact, int cpu, size_t place, int fd);

/* After exact_take_tick(): its count, and when that was read. */
uint64_t exact_meter(const struct exact *exact, int cpu, size_t place, int64_t *time_ns);

/* A user whose tasks found no room in some pools, and so were not all followed. */
struct exact_refusal {
    uint32_t uid;
    unsigned pools; /* 1 << enum exact_pool */
};

/* After each sample. */
void exact_end_sample(struct exact *exact);

/* Those of the sample that was last ended. */
size_t exact_refusals(const struct exact *exact, const struct exact_refusal **refusals);

bool exact_lineage(struct exact *exact, uint64_t owner, struct exact_lineage *lineage);
bool exact_command_line(struct exact *exact, uint64_t key, struct exact_command_line *line);

/* A process's tag passes to all that it starts. 0 is none. It takes one of the places of `uid`. */
uint64_t exact_get_tag(struct exact *exact, int pid);
void exact_set_tag(struct exact *exact, int pid, uint32_t uid, uint64_t tag);

/* From now on the owner's memory is added to that of the job's other owners. */
void exact_set_job(struct exact *exact, uint64_t owner, uint64_t job_key);

/* Switches off what no job needs. */
void exact_configure(struct exact *exact, bool record_threads, bool use_tags);

/* Moves some of the threads' records from the kernel to the queue. *cursor is 0 at first. False
 * once it has been through them all. */
bool exact_gather_threads(struct exact *exact, uint32_t *cursor);
struct thread_queue *exact_thread_queue(struct exact *exact);

/* Whether they should be taken now, to make room. */
bool exact_threads_full(const struct exact *exact);

/* The steps that Slurm has started since the last call, earliest first. The caller frees them. */
struct exact_launch {
    uint64_t owner;
    struct exact_environment environment;
};
struct exact_launch *exact_take_launches(struct exact *exact, size_t *count);

/* Readable when the program has held the ticks, has little room for more, or wants a sample before
 * the next. Taking the wake-ups tells whether it wants one. */
int exact_wakeup_fd(const struct exact *exact);
bool exact_take_wakeups(struct exact *exact);

struct exact_losses {
    uint64_t disagreements;    /* switches at which the task or its cgroups were not as last seen */
    uint64_t overflows;        /* changes of owner that found no room */
    uint64_t thread_overflows; /* samples in which some user's threads found none */
    uint64_t lost_leaves;      /* samples for profiles that found none */
};
struct exact_losses exact_losses(const struct exact *exact);
