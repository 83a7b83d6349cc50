#include "collectors/bpf/profilers.h"

#include "collectors/bpf/mapping.h"
#include "collectors/tasks.h"
#include "lib/util/alloc.h"

struct profilers {
    struct profiler_entry *entries;
    size_t count;
    int wakeup_fd;
    struct wakeups wakeups;
};

int profilers_open(int cpus, const int fds[PROFILERS_FD_COUNT], struct profilers **opened,
                   struct error *error)
{
    struct profilers *profilers = xcalloc(1, sizeof(*profilers));
    profilers->count = (size_t)cpus * PROFILER_ENTRIES;
    profilers->wakeup_fd = fds[PROFILERS_FD_WAKEUPS];
    profilers->entries =
        map_shared(fds[PROFILERS_FD_TABLE], 0, profilers->count * sizeof(struct profiler_entry), 0);
    int result =
        profilers->entries ? wakeups_open(&profilers->wakeups, profilers->wakeup_fd) : -errno;
    close(fds[PROFILERS_FD_TABLE]);
    if (result < 0) {
        profilers_close(profilers);
        return FAIL(error, -result, "cannot map the BPF program's table: %s", strerror(-result));
    }
    *opened = profilers;
    return 0;
}

void profilers_close(struct profilers *profilers)
{
    if (!profilers)
        return;
    unmap(profilers->entries, profilers->count * sizeof(struct profiler_entry));
    wakeups_close(&profilers->wakeups);
    close(profilers->wakeup_fd);
    free(profilers);
}

int profilers_wakeup_fd(const struct profilers *profilers)
{
    return profilers->wakeup_fd;
}

/* Where the task that it counts has ended, the process that opened the events stands for it. */
static struct profiler describe(const struct profiler_entry *entry, bool recent)
{
    struct profiler profiler = {(int)entry->target_pid,
                                entry->uid,
                                entry->kind,
                                .recent = recent,
                                .closed = entry->open <= 0,
                                .parent = (int)entry->parent_pid};
    if (entry->target_tid && task_affinity((int)entry->target_tid, &profiler.cpus))
        return profiler;
    profiler.pid = (int)entry->pid;
    if (!task_affinity(profiler.pid, &profiler.cpus))
        profiler.cpus = (struct cpus){0};
    return profiler;
}

size_t profilers_list(struct profilers *profilers, int64_t now_ns, struct profiler **list,
                      int64_t *again_ns)
{
    size_t count = 0;
    *list = NULL;
    *again_ns = 0;
    wakeups_clear(&profilers->wakeups);
    for (size_t index = 0; index < profilers->count; index++) {
        struct profiler_entry entry = profilers->entries[index];
        int64_t until_ns = (int64_t)entry.changed_ns + PROFILER_LINGER_NS;
        bool recent = until_ns > now_ns;
        if (!entry.pid || (!recent && entry.open <= 0))
            continue;
        *again_ns = MAX(*again_ns, recent ? until_ns : 0);
        struct profiler found = describe(&entry, recent);
        size_t same = 0;
        while (same < count && ((*list)[same].pid != found.pid || (*list)[same].kind != found.kind))
            same++;
        if (same == count)
            *APPEND(*list, count) = found;
        cpus_unite(&(*list)[same].cpus, &found.cpus);
        (*list)[same].recent |= recent;
        (*list)[same].closed &= found.closed;
    }
    return count;
}
