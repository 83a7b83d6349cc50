#include "cli/commands/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cli/commands/args.h"
#include "lib/util/exit_status.h"

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };

void child_prepare(struct child *child)
{
    static const int held[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                               SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGPIPE};
    *child = (struct child){0};
    sigemptyset(&child->held);
    for (size_t i = 0; i < ARRAY_LEN(held); i++)
        sigaddset(&child->held, held[i]);
    signal(SIGCHLD, SIG_DFL); /* were it ignored, the kernel would discard the status */
    sigprocmask(SIG_BLOCK, &child->held, &child->inherited_mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* A signal that the terminal sent before the fork did not reach the child. */
static void pass_on_early_keys(pid_t pid)
{
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGINT))
        kill(pid, SIGINT);
    if (sigismember(&pending, SIGQUIT))
        kill(pid, SIGQUIT);
}

/* Gives the child's pid. If the command is not running, *failure says why. */
static pid_t spawn(const struct child *child, char **argv, int *failure)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        *failure = errno;
        return -1;
    }
    AUTO_CLOSE int reader = ends[0];
    pid_t pid = fork();
    if (pid == 0) {
        sigprocmask(SIG_SETMASK, &child->inherited_mask, NULL);
        execvp(argv[0], argv);
        int code = errno;
        _exit(write(ends[1], &code, sizeof(code)) < 0 ? EXIT_NOT_EXECUTABLE : EXIT_FAILURE);
    }
    *failure = pid < 0 ? errno : 0;
    if (pid > 0)
        pass_on_early_keys(pid);
    close(ends[1]);
    if (read(reader, failure, sizeof(*failure)) > 0)
        waitpid(pid, NULL, 0);
    return pid;
}

static int supervise(struct child *child, pid_t pid)
{
    for (bool keyboard = false;;) {
        siginfo_t info;
        int number = sigwaitinfo(&child->held, &info), status;
        if (number == SIGCHLD) {
            for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
                if (ended == pid) {
                    child->interrupted =
                        keyboard && WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
                    return shell_status(status);
                }
            }
        } else if ((number == SIGINT || number == SIGQUIT) && info.si_code == SI_KERNEL) {
            keyboard = true; /* the terminal has sent it to the command too */
        } else if (number > 0) {
            child->terminated |= number == SIGTERM && info.si_pid != pid;
            kill(pid, number);
        }
    }
}

int child_run(struct child *child, char **argv)
{
    int failure;
    pid_t pid = spawn(child, argv, &failure);
    if (!failure)
        return supervise(child, pid);
    child->not_started = true;
    complain("cannot run %s: %s", argv[0], strerror(failure));
    return failure == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

void child_echo_interrupt(const struct child *child)
{
    if (!child->interrupted)
        return;
    raise(SIGINT);
    sigprocmask(SIG_SETMASK, &child->inherited_mask, NULL);
}
