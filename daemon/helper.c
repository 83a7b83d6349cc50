#include "daemon/helper.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "daemon/capabilities.h"
#include "daemon/process.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

enum channel { CHANNEL_LOOP, CHANNEL_WORKER, CHANNEL_STATS, CHANNEL_PROFILE, CHANNEL_COUNT };

struct helper {
    int pid;
    int fds[CHANNEL_COUNT];
    pthread_mutex_t stats_lock;   /* each source of statistics has a thread */
    pthread_mutex_t profile_lock; /* for questions on that channel */
    const char *symbols_fault;
};

struct message {
    enum {
        ASK_PERF,
        ASK_METER,
        ASK_MSR,
        ASK_STATS,
        ASK_EXACT,
        ASK_EXACT_CALL,
        ASK_PROFILERS,
        ASK_PROCESS,
        ASK_SYMBOLS /* gets no answer */
    } ask;
    int result; /* in the answer: 0, or a negative errno */
    union {
        struct perf_request perf;
        char path[512];
        int cpu;
        struct {
            enum stats_file file;
            char name[256];
        } stats;
        struct exact_shape shape;
        struct exact_call call;
        struct {
            int pid;
            unsigned wanted;
        } process;
        struct process_private facts;
        struct error error;
    };
};

/* What goes with a message. */
struct attached {
    int fds[EXACT_FD_COUNT];
    size_t count;
    struct iovec data[2]; /* the keys and values of a BPF call */
};

/* Sends a message with what goes with it, or receives one. */
static int transfer(int socket, struct message *message, struct attached *passed, bool send)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(passed->fds))] = {0};
    struct iovec body[] = {{message, sizeof(*message)}, passed->data[0], passed->data[1]};
    struct msghdr header = {.msg_iov = body, .msg_iovlen = ARRAY_LEN(body), .msg_control = control};
    struct cmsghdr *rights = (struct cmsghdr *)(void *)control;
    if (!send) {
        header.msg_controllen = sizeof(control);
    } else if (passed->count) {
        header.msg_controllen = CMSG_SPACE(passed->count * sizeof(int));
        *rights = (struct cmsghdr){CMSG_LEN(passed->count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), passed->fds, passed->count * sizeof(int));
    }
    ssize_t length = TEMP_FAILURE_RETRY(send ? sendmsg(socket, &header, MSG_NOSIGNAL)
                                             : recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
    if (length < (ssize_t)sizeof(*message))
        return -EPIPE;
    if (!send) {
        size_t bytes = header.msg_controllen ? rights->cmsg_len - CMSG_LEN(0) : 0;
        passed->count = MIN(bytes, sizeof(passed->fds)) / sizeof(int);
        memcpy(passed->fds, CMSG_DATA(rights), passed->count * sizeof(int));
    }
    return 0;
}

static void close_all(struct attached *passed)
{
    while (passed->count)
        close(passed->fds[--passed->count]);
}

static bool is_meter_path(const char *path)
{
    const char *name = basename(path);
    return !strstr(path, "..") &&
           ((text_after(path, "class/powercap/") && streq(name, "energy_uj")) ||
            (text_after(path, "class/hwmon/") && text_after(name, "power") && strchr(name, '_')) ||
            (text_after(path, "cray/pm_counters/") && strstr(name, "energy")));
}

/* The call's descriptors are those that came with it. Its data go back as the call left them. */
static int answer_call(struct exact_call *call, const struct attached *in, struct attached *out)
{
    size_t size = call->count * ((size_t)call->key_size + call->value_size);
    call->fd = in->count > 0 ? in->fds[0] : -1;
    call->counter_fd = in->count > 1 ? in->fds[1] : -1;
    out->data[0] = (struct iovec){in->data[0].iov_base, MIN(size, in->data[0].iov_len)};
    return exact_call_checked(call, in->data[0].iov_base);
}

static char symbol_program[PATH_MAX];

static const char *find_symbol_program(void)
{
    char own[PATH_MAX] = "";
    ssize_t length = readlink("/proc/self/exe", own, sizeof(own) - 1);
    snprintf(symbol_program, sizeof(symbol_program), "%.*s" SYMBOL_PROGRAM,
             (int)(basename(own) - own), own);
    if (length < 0 || access(symbol_program, X_OK) < 0)
        return SYMBOL_PROGRAM " is not beside coretallyd";
    if (!capabilities_include(CAP_SETUID) || !capabilities_include(CAP_SETGID))
        return "reading a user's files takes CAP_SETUID and CAP_SETGID";
    return NULL;
}

/* With no environment, elfutils asks no debuginfod server. */
static void start_symbol_program(const struct attached *in)
{
    posix_spawn_file_actions_t actions;
    if (in->count != SYMBOL_FD_COUNT || posix_spawn_file_actions_init(&actions) != 0)
        return;
    for (int fd = 0; fd < SYMBOL_FD_COUNT; fd++)
        posix_spawn_file_actions_adddup2(&actions, in->fds[fd], fd);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn(NULL, symbol_program, &actions, NULL, (char *[]){symbol_program, NULL},
                (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
}

static void answer(struct host *host, struct message *message, const struct attached *in,
                   struct attached *out)
{
    struct message asked = *message;
    int result = -EINVAL;
    asked.path[sizeof(asked.path) - 1] = '\0';
    switch (asked.ask) {
    case ASK_PERF:
        result = host->perf_open(host, &asked.perf, in->count ? in->fds[0] : -1);
        break;
    case ASK_METER:
        result = is_meter_path(asked.path) ? host->meter_open(host, asked.path) : -EPERM;
        break;
    case ASK_MSR:
        result = host->msr_open(host, asked.cpu);
        break;
    case ASK_STATS:
        asked.stats.name[sizeof(asked.stats.name) - 1] = '\0';
        result = host->stats_open(host, asked.stats.file, asked.stats.name);
        break;
    case ASK_EXACT:
        message->result = exact_load(&asked.shape, out->fds, &message->error);
        out->count = message->result == 0 ? EXACT_FD_COUNT : 0;
        return;
    case ASK_EXACT_CALL:
        message->result = answer_call(&message->call, in, out);
        return;
    case ASK_PROFILERS:
        message->result = profilers_load(asked.cpu, out->fds, &message->error);
        out->count = message->result == 0 ? PROFILERS_FD_COUNT : 0;
        return;
    case ASK_SYMBOLS:
        start_symbol_program(in);
        return;
    case ASK_PROCESS:
        process_read_private(host->proc_fd, asked.process.pid, asked.process.wanted,
                             &message->facts);
        message->result = 0;
        return;
    }
    message->result = MIN(result, 0);
    out->fds[0] = result;
    out->count = result >= 0;
}

struct service {
    struct host *host;
    int socket;
};

static void *serve(void *context)
{
    const struct service *service = context;
    struct message message;
    AUTO_FREE char *data = xcalloc(1, EXACT_CALL_BYTES);
    struct attached in = {.data = {{data, EXACT_CALL_BYTES}}};
    while (transfer(service->socket, &message, &in, false) == 0) {
        struct attached out = {0};
        answer(service->host, &message, &in, &out);
        close_all(&in);
        if (message.ask != ASK_SYMBOLS)
            transfer(service->socket, &message, &out, true);
        close_all(&out);
    }
    return NULL;
}

static _Noreturn void helper_main(struct host *host, int pairs[CHANNEL_COUNT][2],
                                  int passed_sockets)
{
    for (int count = passed_sockets; count > 0; count--)
        close(SD_LISTEN_FDS_START + count - 1);
    struct service services[CHANNEL_COUNT];
    for (int i = 0; i < CHANNEL_COUNT; i++) {
        close(pairs[i][0]);
        services[i] = (struct service){host, pairs[i][1]};
    }
    prctl(PR_SET_NAME, "coretally-priv");
    /* The daemon, under the same uid, must not reach into this process. */
    prctl(PR_SET_DUMPABLE, 0);
    /* Linux 5.10 counts BPF maps as locked memory. The service's unit lifts this limit too. */
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    /* The daemon sees a symbol program end by its socket. */
    signal(SIGCHLD, SIG_IGN);
    pthread_t thread;
    for (int i = CHANNEL_LOOP + 1; i < CHANNEL_COUNT; i++)
        if (pthread_create(&thread, NULL, serve, &services[i]) != 0)
            _exit(0);
    serve(&services[CHANNEL_LOOP]);
    _exit(0);
}

/* `passed` goes with the question and comes back with the answer's descriptors. */
static int ask(struct helper *helper, enum channel channel, struct message *message,
               struct attached *passed, size_t expected)
{
    if (transfer(helper->fds[channel], message, passed, true) < 0 ||
        transfer(helper->fds[channel], message, passed, false) < 0)
        return -EPIPE;
    if (message->result == 0 && passed->count != expected) {
        close_all(passed);
        return -EMFILE;
    }
    return message->result;
}

static int ask_for_fd(struct host *host, struct message *message, int with)
{
    struct attached passed = {{with}, with >= 0};
    int result = ask(host->helper, CHANNEL_LOOP, message, &passed, 1);
    return result < 0 ? result : passed.fds[0];
}

static int perf_open(struct host *host, const struct perf_request *request, int leader)
{
    return ask_for_fd(host, &(struct message){ASK_PERF, .perf = *request}, leader);
}

static int meter_open(struct host *host, const char *path)
{
    struct message message = {ASK_METER};
    snprintf(message.path, sizeof(message.path), "%s", path);
    return ask_for_fd(host, &message, -1);
}

static int msr_open(struct host *host, int cpu)
{
    return ask_for_fd(host, &(struct message){ASK_MSR, .cpu = cpu}, -1);
}

static int stats_open(struct host *host, enum stats_file file, const char *name)
{
    struct message message = {ASK_STATS, .stats = {file}};
    struct attached passed = {0};
    snprintf(message.stats.name, sizeof(message.stats.name), "%s", name);
    pthread_mutex_lock(&host->helper->stats_lock);
    int result = ask(host->helper, CHANNEL_STATS, &message, &passed, 1);
    pthread_mutex_unlock(&host->helper->stats_lock);
    return result < 0 ? result : passed.fds[0];
}

static int ask_to_load(struct helper *helper, struct message *message, int *fds, size_t count,
                       struct error *error)
{
    struct attached passed = {0};
    int result = ask(helper, CHANNEL_LOOP, message, &passed, count);
    if (result < 0)
        return FAIL(error, -result, "%s",
                    message->result ? message->error.text : strerror(-result));
    memcpy(fds, passed.fds, count * sizeof(*fds));
    return 0;
}

int helper_load_exact(struct helper *helper, const struct exact_shape *shape,
                      int fds[EXACT_FD_COUNT], struct error *error)
{
    return ask_to_load(helper, &(struct message){ASK_EXACT, .shape = *shape}, fds, EXACT_FD_COUNT,
                       error);
}

int helper_load_profilers(struct helper *helper, int cpus, int fds[PROFILERS_FD_COUNT],
                          struct error *error)
{
    return ask_to_load(helper, &(struct message){ASK_PROFILERS, .cpu = cpus}, fds,
                       PROFILERS_FD_COUNT, error);
}

int helper_call_exact(struct helper *helper, struct exact_call *call, void *keys, void *values)
{
    struct message message = {ASK_EXACT_CALL, .call = *call};
    size_t count = call->count;
    struct attached passed = {
        .fds = {call->fd, call->counter_fd},
        .count = call->operation == EXACT_PUT_COUNTER ? 2 : 1,
        .data = {{keys, count * call->key_size}, {values, count * call->value_size}},
    };
    int result = ask(helper, CHANNEL_LOOP, &message, &passed, 0);
    call->count = message.call.count;
    call->bucket = message.call.bucket;
    return result;
}

void helper_read_process(struct helper *helper, int pid, unsigned wanted,
                         struct process_private *facts)
{
    struct message message = {ASK_PROCESS, .process = {pid, wanted}};
    bool answered = ask(helper, CHANNEL_WORKER, &message, &(struct attached){0}, 0) == 0;
    *facts = answered ? message.facts : (struct process_private){0};
}

int helper_open_task_timer(struct helper *helper, const struct perf_request *request)
{
    struct attached passed = {0};
    pthread_mutex_lock(&helper->profile_lock);
    int result =
        ask(helper, CHANNEL_PROFILE, &(struct message){ASK_PERF, .perf = *request}, &passed, 1);
    pthread_mutex_unlock(&helper->profile_lock);
    return result < 0 ? result : passed.fds[0];
}

int helper_read_symbols(struct helper *helper, const int fds[SYMBOL_FD_COUNT])
{
    struct pollfd room = {helper->fds[CHANNEL_PROFILE], POLLOUT};
    if (helper->symbols_fault || poll(&room, 1, 0) != 1)
        return -EAGAIN;
    return transfer(room.fd, &(struct message){ASK_SYMBOLS},
                    &(struct attached){{fds[0], fds[1]}, SYMBOL_FD_COUNT}, true);
}

const char *helper_symbols_fault(const struct helper *helper)
{
    return helper->symbols_fault;
}

int helper_start(struct host *host, struct helper **started, struct error *error)
{
    int pairs[CHANNEL_COUNT][2];
    for (int i = 0; i < CHANNEL_COUNT; i++)
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pairs[i]) < 0)
            return FAIL(error, errno, "cannot make a socket for the helper: %m");
    const char *symbols_fault = find_symbol_program();
    int passed_sockets = sd_listen_fds(0), pid = fork();
    if (pid < 0)
        return FAIL(error, errno, "cannot start the helper: %m");
    if (pid == 0)
        helper_main(host, pairs, passed_sockets);

    struct helper *helper = xcalloc(1, sizeof(*helper));
    helper->pid = pid;
    pthread_mutex_init(&helper->stats_lock, NULL);
    helper->symbols_fault = symbols_fault;
    pthread_mutex_init(&helper->profile_lock, NULL);
    for (int i = 0; i < CHANNEL_COUNT; i++) {
        helper->fds[i] = pairs[i][0];
        close(pairs[i][1]);
    }
    host->helper = *started = helper;
    if (host->real) {
        host->perf_open = perf_open;
        host->meter_open = meter_open;
        host->msr_open = msr_open;
        host->stats_open = stats_open;
    }
    return 0;
}

void helper_stop(struct helper *helper)
{
    if (!helper)
        return;
    for (int i = 0; i < CHANNEL_COUNT; i++)
        close(helper->fds[i]);
    /* It cannot end while a read of some process's memory is stuck. */
    for (int tries = 0; tries < 200 && waitpid(helper->pid, NULL, WNOHANG) == 0; tries++)
        usleep(5000);
    free(helper);
}

int helper_fd(const struct helper *helper)
{
    return helper->fds[CHANNEL_LOOP];
}

int helper_pid(const struct helper *helper)
{
    return helper->pid;
}
