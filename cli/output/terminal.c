#include "cli/output/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "lib/util/buf.h"
#include "lib/util/clock.h"

/* The alternate screen, with no cursor and no wrapping. */
static const char enter_codes[] = "\033[?1049h\033[?25l\033[?7l";
static const char leave_codes[] = "\033[m\033[?7h\033[?25h\033[?1049l";
static const int leaving_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};

static struct termios original;
static bool has_keyboard;
static sigset_t waiting_mask;

static void switch_terminal(bool enter)
{
    struct termios mode = original;
    if (enter) {
        mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        mode.c_cc[VMIN] = 1;
    }
    if (has_keyboard)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &mode);
    UNUSED ssize_t written = enter ? write(STDOUT_FILENO, enter_codes, sizeof(enter_codes) - 1)
                                   : write(STDOUT_FILENO, leave_codes, sizeof(leave_codes) - 1);
}

/* In the background, the terminal is the shell's, and touching it would stop this process. */
static void restore_terminal(void)
{
    pid_t foreground = tcgetpgrp(STDOUT_FILENO);
    if (foreground <= 0 || foreground == getpgrp())
        switch_terminal(false);
}

static void catch_signal(int number, void (*handler)(int))
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

static void mask_signal(int how, int number)
{
    sigset_t alone;
    sigemptyset(&alone);
    sigaddset(&alone, number);
    sigprocmask(how, &alone, NULL);
}

/* Acts at once, since the program may be waiting for a daemon that hangs. */
static void on_leaving_signal(int number)
{
    int saved_errno = errno;
    restore_terminal();
    catch_signal(number, SIG_DFL);
    raise(number);
    mask_signal(SIG_UNBLOCK, number);
    catch_signal(number, on_leaving_signal); /* only a stop comes back */
    switch_terminal(true);
    raise(SIGWINCH); /* the screen is blank */
    errno = saved_errno;
}

static void on_resize(UNUSED int number)
{
}

bool terminal_is_possible(void)
{
    return isatty(STDOUT_FILENO) && !streq(getenv("TERM"), "dumb");
}

void terminal_enter(void)
{
    has_keyboard = tcgetattr(STDIN_FILENO, &original) == 0;
    sigprocmask(SIG_BLOCK, NULL, &waiting_mask);
    /* A resize is held until terminal_key() waits, so that none is missed. */
    mask_signal(SIG_BLOCK, SIGWINCH);
    catch_signal(SIGWINCH, on_resize);
    for (size_t i = 0; i < ARRAY_LEN(leaving_signals); i++)
        catch_signal(leaving_signals[i], on_leaving_signal);
    switch_terminal(true);
}

void terminal_leave(void)
{
    for (size_t i = 0; i < ARRAY_LEN(leaving_signals); i++) {
        mask_signal(SIG_BLOCK, leaving_signals[i]);
        catch_signal(leaving_signals[i], SIG_DFL);
    }
    restore_terminal();
    sigprocmask(SIG_SETMASK, &waiting_mask, NULL);
}

void terminal_size(int *columns, int *rows)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    *columns = size.ws_col ? size.ws_col : 80;
    *rows = size.ws_row ? size.ws_row : 24;
}

int terminal_draw(const char *text, int first, const char *footer)
{
    int columns, rows, lines = 0;
    terminal_size(&columns, &rows);
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        lines++;
    first = MAX(0, MIN(first, lines - (rows - 1)));
    AUTO_BUF struct buf frame = {0};
    for (int row = 1 - first; row < rows; row++) {
        int length = (int)strcspn(text, "\n");
        if (row >= 1)
            buf_printf(&frame, "\033[%dH\033[K%.*s", row, length, text);
        text += length + (text[length] != '\0');
    }
    buf_printf(&frame, "\033[%dH\033[K\033[7m %s%s \033[m", rows, footer,
               lines >= rows ? "  j/k scroll" : "");
    fputs(frame.data, stdout);
    fflush(stdout);
    return first;
}

int terminal_key(int *timeout_ms)
{
    struct timespec limit = {*timeout_ms / 1000, *timeout_ms % 1000 * NS_PER_MS};
    int64_t before_ns = clock_ns(CLOCK_MONOTONIC);
    int ready = ppoll(&(struct pollfd){STDIN_FILENO, POLLIN}, has_keyboard, &limit, &waiting_mask);
    int64_t waited_ns = clock_ns(CLOCK_MONOTONIC) - before_ns;
    *timeout_ms = (int)MAX(0, *timeout_ms - waited_ns / NS_PER_MS);
    if (ready <= 0)
        return ready == 0 ? KEY_TIMEOUT : KEY_REDRAW;
    /* An arrow is ESC [ or ESC O, then a letter. */
    static unsigned char key;
    bool arrow = key == '[' || key == 'O';
    if (read(STDIN_FILENO, &key, 1) <= 0)
        return KEY_GONE;
    return arrow && key == 'A' ? KEY_UP : arrow && key == 'B' ? KEY_DOWN : key;
}
