/* How a process's end is told to people. */
#pragma once

#include <sys/wait.h>

/* A wait status as shells give it: the exit code, or 128 plus the signal. */
static inline int shell_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
