#include "collectors/bpf/load.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>

#include "collectors/bpf/profile_abi.h"
#include "collectors/bpf/refusal.h"
#include "lib/util/cpus.h"
#include "lib/util/embedded.h"

extern const struct embedded exact_object[];

DEFINE_AUTO(struct bpf_object *, bpf_object__close)

static bool shape_is_sane(const struct exact_shape *shape)
{
    for (int pool = 0; pool < POOL_COUNT; pool++)
        if (shape->places[pool] > 1 << 17)
            return false;
    return shape->cpus <= CPU_LIMIT && shape->counters <= EXACT_COUNTERS &&
           shape->slots >= EXACT_METERS && shape->slots <= 4096;
}

static int set_shape(struct bpf_object *object, const struct exact_shape *shape)
{
    const struct {
        const char *map;
        uint32_t entries;
    } sizes[] = {
        {"states", shape->cpus},
        {"scratch", shape->cpus},
        {"entries", shape->cpus * EXACT_ENTRIES},
        {"counters", shape->cpus * shape->slots},
        /* An LRU map keeps up to 128 free elements on each CPU. */
        {"users", 1024 + 128 * MIN(shape->cpus, 128)},
        {"memory_totals", 4096 + 128 * MIN(shape->cpus, 128)},
        {"announced", 1024 + 128 * MIN(shape->cpus, 128)},
        {"leaves", leaf_ring_bytes(shape->cpus)},
        {"io_tasks", 4096 + 128 * MIN(shape->cpus, 128)},
        {"last_changes", shape->cpus},
        {"spaces", shape->places[POOL_SPACES]},
        {"spill", shape->places[POOL_SPILL]},
        {"lineages", shape->places[POOL_LINEAGES]},
        {"threads", shape->places[POOL_THREADS]},
        {"commands", shape->places[POOL_COMMANDS]},
        {"tags", shape->places[POOL_TAGS]},
    };
    for (size_t i = 0; i < ARRAY_LEN(sizes); i++)
        bpf_map__set_max_entries(bpf_object__find_map_by_name(object, sizes[i].map),
                                 sizes[i].entries);
    static const char *const of_entries[] = {"entries", "spill", "blank"};
    for (size_t i = 0; i < ARRAY_LEN(of_entries); i++)
        bpf_map__set_value_size(bpf_object__find_map_by_name(object, of_entries[i]),
                                exact_entry_size(shape));
    return bpf_map__set_initial_value(bpf_object__find_map_by_name(object, "exact.rodata"), shape,
                                      sizeof(*shape));
}

static int find_program(const struct bpf_object *object, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(object, name));
}

static int take_descriptor(const struct bpf_object *object, enum exact_fd which)
{
    /* Maps, programs, programs that name their tracepoint, and the tracepoints of on_change. */
    static const char *const names[EXACT_FD_COUNT] = {
        "globals",      "states",       "entries",       "counters",    "spill",        "lineages",
        "threads",      "commands",     "tags",          "users",       "environments", "wakeups",
        "leaves",       "flush",        "on_timer",      "on_cpu_leaf", "on_task_leaf", "on_switch",
        "on_attach",    "on_exec",      "on_fork",       "on_rss",      "on_exit",      "on_signal",
        "cgroup_mkdir", "cgroup_rmdir", "cgroup_rename", "cpuhp_enter",
    };
    const char *name = names[which];
    int fd;
    if (which < EXACT_FD_FLUSH)
        fd = fcntl(bpf_object__find_map_fd_by_name(object, name), F_DUPFD_CLOEXEC, 0);
    else if (which < EXACT_FD_LINKS)
        fd = fcntl(find_program(object, name), F_DUPFD_CLOEXEC, 0);
    else if (which < EXACT_FD_CHANGE_LINKS)
        fd = bpf_raw_tracepoint_open(NULL, find_program(object, name));
    else
        fd = bpf_raw_tracepoint_open(name, find_program(object, "on_change"));
    return fd < 0 ? -errno : fd;
}

/* A kernel's BTF may have kinds of type that are newer than libbpf. */
static bool can_read_kernel_types(void)
{
    struct btf *types = libbpf_find_kernel_btf();
    if (libbpf_get_error(types))
        return false;
    btf__free(types);
    return true;
}

int exact_load(const struct exact_shape *shape, int fds[EXACT_FD_COUNT], struct error *error)
{
    if (!shape_is_sane(shape))
        return FAIL(error, EINVAL, "the BPF maps would be too large");
    if (access("/sys/kernel/btf/vmlinux", F_OK) < 0)
        return FAIL(error, ENOENT, "the kernel has no BTF (/sys/kernel/btf/vmlinux)");
    refusal_listen();
    DECLARE_LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "exact");
    AUTO(bpf_object__close)
    struct bpf_object *object =
        bpf_object__open_mem(exact_object->data, exact_object->size, &options);
    int result = (int)libbpf_get_error(object);
    if (result == 0)
        result = set_shape(object, shape);
    if (result == 0)
        result = bpf_object__load(object);
    for (int i = 0; result == 0 && i < EXACT_FD_COUNT; i++) {
        fds[i] = take_descriptor(object, i);
        result = MIN(fds[i], 0);
        for (int opened = 0; result < 0 && opened < i; opened++)
            close(fds[opened]);
    }
    if (result < 0 && result != -EPERM && !can_read_kernel_types())
        return FAIL(error, ENOPKG, "libbpf is too old to read this kernel's BTF");
    return result < 0 ? refusal_explain(result, error) : 0;
}
