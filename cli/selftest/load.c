#include "cli/selftest/load.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli/client/client.h"
#include "cli/hook/event.h"
#include "cli/selftest/load_process.h"
#include "lib/util/alloc.h"

static volatile sig_atomic_t caught;

static void note_signal(int number)
{
    caught = number;
}

void loads_catch_signals(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    struct sigaction before, action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < ARRAY_LEN(fatal); i++)
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(fatal[i], &action, NULL);
    signal(SIGCHLD, SIG_DFL); /* were it ignored, a child's pid could go to another process */
}

void loads_echo_signal(void)
{
    if (caught)
        raise(caught);
}

/* Waits for the child to finish a stage. False where it did not, and `not_run` says why. */
static bool await_child(struct load *load)
{
    int code = EINTR;
    if (!caught && read(load->channel, &code, sizeof(code)) != sizeof(code))
        error_format(&load->not_run, "the load was killed, perhaps by a limit on memory");
    else if (code)
        error_format(&load->not_run, "the load cannot run: %s", strerror(code));
    return !code;
}

static bool spawn(const struct tested_node *node, struct load *load)
{
    int ends[2];
    pid_t parent = getpid();
    snprintf(load->id, sizeof(load->id), "self-test-%llx", (long long)event_now_us());
    void *shared =
        mmap(NULL, sizeof(*load->truth), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    load->truth = shared == MAP_FAILED ? NULL : shared;
    if (load->truth && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        load->pid = fork();
        if (load->pid == 0)
            load_process_main(node, load, parent, ends[1]);
        close(ends[1]);
        load->channel = ends[0];
    }
    if (load->pid > 0)
        return await_child(load);
    error_format(&load->not_run, "the load cannot start: %m");
    return false;
}

static int ask(struct tested_node *node, const struct load *load, const char *action,
               const json_t *body, json_t **answer, struct error *error)
{
    AUTO_BUF struct buf path = {0};
    url_add_path(&path, "/v1/jobs/", load->id, action);
    return body ? client_send(node->socket, "POST", path.data, body, answer, error)
                : client_get(node->socket, path.data, answer, error);
}

/* Waits even after a signal, so as to know whether there is a job to end. */
static int start_job(struct tested_node *node, struct load *load, struct error *error)
{
    int code;
    load->start.before = meter_files_read(&node->meter_files);
    send(load->channel, "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(read(load->channel, &code, sizeof(code))) != sizeof(code))
        return FAIL(error, ECHILD, "a load was killed");
    load->start.after = meter_files_read(&node->meter_files);
    load->started = !code;
    return code ? FAIL(error, code, "%s", load->truth->refusal.text) : 0;
}

static int end_job(struct tested_node *node, struct load *load, bool whole, struct error *error)
{
    AUTO_JSON json_t *body =
        whole ? json_pack("{si}", "exit_code", 0) : json_pack("{sb}", "killed", true);
    load->end.before = meter_files_read(&node->meter_files);
    int result = ask(node, load, "/end", body, whole ? &load->run : NULL, error);
    load->end.after = meter_files_read(&node->meter_files);
    if (result == 0 && whole && cpus_count(&load->cpus) > 1)
        result = ask(node, load, "/cpus", NULL, &load->per_cpu, error);
    return result;
}

static void stop_child(struct load *load)
{
    if (load->pid > 0) {
        kill(load->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(load->pid, NULL, 0));
    }
    load->pid = 0;
    close_fd(&load->channel);
}

static void note_others(struct tested_node *node, struct load *loads, size_t count)
{
    const double *busy_ns = node_busy_ns(node);
    double own_s = 0;
    for (size_t i = 0; i < count; i++)
        own_s += loads[i].truth->cpu_s;
    for (size_t i = 0; i < count; i++) {
        loads[i].others_s = fmax(node_busy_s(busy_ns, &loads[i].cpus) - own_s, 0);
        loads[i].node_others_s = fmax(node_busy_s(busy_ns, &node->topology->online) - own_s, 0);
    }
}

int loads_run(struct tested_node *node, struct load *loads, size_t count, struct error *error)
{
    struct load *const last = loads + count;
    bool whole = true;
    int result = 0;
    for (struct load *load = loads; load < last; load++) {
        load->channel = -1;
        whole = whole && !*load->not_run.text && spawn(node, load);
    }
    node_busy_ns(node);
    for (struct load *load = loads; whole && load < last; load++)
        whole = (result = start_job(node, load, error)) == 0;
    for (struct load *load = loads; whole && load < last; load++)
        send(load->channel, "", 1, MSG_NOSIGNAL);
    for (struct load *load = loads; whole && load < last; load++)
        whole = await_child(load);

    /* A child outlives its job, since without BPF its CPU time is read from /proc. */
    for (struct load *load = loads; load < last; load++) {
        int ended = load->started ? end_job(node, load, whole, result < 0 ? NULL : error) : 0;
        result = result < 0 ? result : ended;
    }
    if (whole)
        note_others(node, loads, count);
    for (struct load *load = loads; load < last; load++) {
        stop_child(load);
        if (!whole && !*load->not_run.text)
            error_format(&load->not_run, "the load beside it did not run");
    }
    return caught ? FAIL(error, EINTR, "interrupted") : result;
}

void load_release(struct load *load)
{
    if (load->truth)
        munmap(load->truth, sizeof(*load->truth));
    json_decref(load->run);
    json_decref(load->per_cpu);
}
