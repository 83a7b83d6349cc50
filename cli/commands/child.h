/* Running a command as a shell would, while this process stays alive to report on it. */
#pragma once

#include <signal.h>

#include "lib/util/error.h"

struct child {
    sigset_t held, inherited_mask;
    bool not_started; /* it could not be executed, and the error was printed */
    bool interrupted; /* it died of an interrupt from the terminal */
    bool terminated;  /* another process sent SIGTERM, whatever the command then did */
};

/* From here on, signals that would end this process are held for the command, and the command's
 * orphans become ours, so that they stay in the job. */
void child_prepare(struct child *child);

/* Runs the command, passes signals on, and gives its status as a shell does. */
int child_run(struct child *child, char **argv);

/* If the command was interrupted, dies the same way, which is what stops a shell's loop. */
void child_echo_interrupt(const struct child *child);
