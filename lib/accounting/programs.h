/* The programs that ran in a job or a step, by their CPU time. It is bounded, however many the job
 * starts. */
#pragma once

#include "lib/accounting/command_line.h"

/* A zeroed one is empty. */
struct programs {
    struct program {
        char name[PROGRAM_NAME_BYTES];
        double cpu_s;
        int latest_of; /* the language of which it is the script that was seen last; or 0 */
    } slots[24];
    size_t top; /* 1 more than that slot's index; or 0 */
};

enum program_rank { PROGRAM_NOT_TOP, PROGRAM_STILL_TOP, PROGRAM_NEW_TOP };

/* A worker's time goes to the last script of its language. Returns where the one that got the time
 * now stands. */
enum program_rank programs_add(struct programs *programs, const struct program_id *program,
                               double cpu_s);

bool programs_have(const struct programs *programs, const char *name);

/* The one with the most CPU time, or NULL. It is never a launcher, and is a wrapper or a shell that
 * hardly worked only if there is no other. */
const struct program *programs_top(const struct programs *programs);

/* Our own and the scheduler's programs, which would otherwise name every job that only sleeps. */
bool program_is_launcher(const char *name);

/* Whether it is the part of a scheduler that lives in the job's cgroup and starts its tasks. */
bool program_is_scheduler(const char *name);

/* Whether it has a scheduler start its tasks, which are then not its descendants. */
bool program_launches_elsewhere(const char *name);

/* Whether it is one of those, or can start processes on other nodes by itself. */
bool program_starts_ranks(const char *name);
