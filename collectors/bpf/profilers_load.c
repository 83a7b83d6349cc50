#include "collectors/bpf/profilers_load.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>

#include "collectors/bpf/profilers_abi.h"
#include "collectors/bpf/refusal.h"
#include "lib/util/alloc.h"
#include "lib/util/cpus.h"
#include "lib/util/embedded.h"

extern const struct embedded profilers_object[];

/* What sees an end comes before what sees a beginning, and the search for open files comes last, so
 * that nothing falls between them. */
static const char *const programs[] = {"on_event_free", "on_exit", "on_event_alloc",
                                       "on_device_open", "find_open"};
static struct bpf_object *object;
static struct bpf_link *links[ARRAY_LEN(programs)];

static void unload(void)
{
    for (size_t i = 0; i < ARRAY_LEN(links); i++)
        bpf_link__destroy(TAKE(links[i]));
    bpf_object__close(TAKE(object));
}

static int run_iterator(const struct bpf_link *link)
{
    char nothing;
    int fd = bpf_iter_create(bpf_link__fd(link));
    if (fd < 0)
        return -errno;
    /* The kernel takes a break after each million files. */
    while (read(fd, &nothing, sizeof(nothing)) < 0 && errno == EAGAIN)
        continue;
    close(fd);
    return 0;
}

static int load(uint32_t cpus)
{
    DECLARE_LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "watch");
    struct bpf_object *opened =
        bpf_object__open_mem(profilers_object->data, profilers_object->size, &options);
    int result = (int)libbpf_get_error(opened);
    if (result < 0)
        return result;
    object = opened;
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "table"),
                             cpus * PROFILER_ENTRIES);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "followed"),
                             cpus * PROFILER_ENTRIES * PROFILER_EVENTS);
    result = bpf_map__set_initial_value(bpf_object__find_map_by_name(object, "watch.rodata"), &cpus,
                                        sizeof(cpus));
    if (result == 0)
        result = bpf_object__load(object);
    for (size_t i = 0; result == 0 && i < ARRAY_LEN(programs); i++) {
        struct bpf_link *link =
            bpf_program__attach(bpf_object__find_program_by_name(object, programs[i]));
        result = (int)libbpf_get_error(link);
        links[i] = result == 0 ? link : NULL;
    }
    return result < 0 ? result : run_iterator(links[ARRAY_LEN(links) - 1]);
}

int profilers_load(int cpus, int fds[PROFILERS_FD_COUNT], struct error *error)
{
    static const char *const maps[PROFILERS_FD_COUNT] = {"table", "wakeups"};
    unload();
    if (cpus <= 0 || cpus > CPU_LIMIT)
        return FAIL(error, EINVAL, "there is no table for %d CPUs", cpus);
    refusal_listen();
    int result = load(cpus);
    if (result < 0) {
        unload();
        return refusal_explain(result, error);
    }
    for (int i = 0; i < PROFILERS_FD_COUNT; i++)
        fds[i] = fcntl(bpf_object__find_map_fd_by_name(object, maps[i]), F_DUPFD_CLOEXEC, 0);
    return 0;
}
