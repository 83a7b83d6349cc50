#include "collectors/process_io.h"

#include "lib/util/alloc.h"

#define DEPTH_LIMIT 256

static double field(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? strtod(line + strlen(key), NULL) : NAN;
}

struct io_bytes process_read_io(int proc_fd, int pid)
{
    char text[512] = "";
    file_read(proc_fd, text, sizeof(text), "%d/io", pid);
    return (struct io_bytes){field(text, "\nread_bytes:"), field(text, "\nwrite_bytes:")};
}

bool process_io_is_kept(int proc_fd)
{
    return faccessat(proc_fd, "self/io", F_OK, 0) == 0;
}

static int compare_pids(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static const struct process_io *find_pid(const struct process_io_set *set, int pid)
{
    return set->count
               ? bsearch(&pid, set->processes, set->count, sizeof(*set->processes), compare_pids)
               : NULL;
}

static const struct process_io *find_same(const struct process_io_set *set,
                                          const struct process_io *process)
{
    const struct process_io *found = find_pid(set, process->pid);
    return found && found->start_ticks == process->start_ticks ? found : NULL;
}

static bool has_living_ancestor(const struct process_io_set *before,
                                const struct process_io_set *now, const struct process_io *process)
{
    for (int depth = 0; process && depth < DEPTH_LIMIT; depth++) {
        process = find_pid(before, process->parent);
        if (process && find_same(now, process))
            return true;
    }
    return false;
}

static void add_bytes(struct io_bytes *sum, struct io_bytes bytes, double sign)
{
    sum->read += sign * bytes.read;
    sum->written += sign * bytes.written;
}

struct io_bytes process_io_advance(struct process_io_set *set, const struct process_io *processes,
                                   size_t count, int64_t since_ns)
{
    struct process_io_set now = {xmemdup(processes, count, sizeof(*processes)), count};
    struct io_bytes gained = {0};
    add_bytes(&gained, set->owed, -1);
    for (const struct process_io *each = now.processes; each < now.processes + count; each++) {
        const struct process_io *then = find_same(set, each);
        if (then || each->born_ns >= since_ns)
            add_bytes(&gained, each->bytes, 1);
        if (then)
            add_bytes(&gained, then->bytes, -1);
    }
    for (size_t i = 0; i < set->count; i++)
        if (!find_same(&now, &set->processes[i]) &&
            has_living_ancestor(set, &now, &set->processes[i]))
            add_bytes(&gained, set->processes[i].bytes, -1);
    now.owed = (struct io_bytes){fmax(-gained.read, 0), fmax(-gained.written, 0)};
    process_io_release(set);
    *set = now;
    return count ? (struct io_bytes){fmax(gained.read, 0), fmax(gained.written, 0)}
                 : (struct io_bytes){NAN, NAN};
}

void process_io_release(struct process_io_set *set)
{
    free(set->processes);
    *set = (struct process_io_set){0};
}
