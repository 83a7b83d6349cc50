#include "collectors/bpf/call.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

static int run_on_each(const struct exact_call *call, const int *cpus, int *results)
{
    for (size_t i = 0; i < call->count; i++) {
        DECLARE_LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &call->request,
                            .ctx_size_in = sizeof(call->request));
        if (cpus[i] >= 0) {
            options.flags = BPF_F_TEST_RUN_ON_CPU;
            options.cpu = cpus[i];
        }
        results[i] = bpf_prog_test_run_opts(call->fd, &options) < 0 ? -errno : 0;
        if (i == 0 && results[i] == -EPERM)
            return -1;
    }
    return 0;
}

/* Sets errno, as every version of libbpf does. */
static int perform(struct exact_call *call, void *keys, void *values)
{
    switch (call->operation) {
    case EXACT_RUN:
        return run_on_each(call, keys, values);
    case EXACT_PUT_COUNTER:
        return bpf_map_update_elem(call->fd, keys, &call->counter_fd, BPF_ANY);
    case EXACT_DELETE:
        return bpf_map_delete_elem(call->fd, keys);
    case EXACT_LOOKUP:
        return bpf_map_lookup_elem(call->fd, keys, values);
    case EXACT_TAKE:
        return bpf_map_lookup_elem(call->fd, keys, values) < 0
                   ? -1
                   : bpf_map_delete_elem(call->fd, keys);
    case EXACT_LOOKUP_BATCH:
        return bpf_map_lookup_batch(call->fd, &call->bucket, &call->bucket, keys, values,
                                    &call->count, NULL);
    case EXACT_TAKE_BATCH:
        return bpf_map_lookup_and_delete_batch(call->fd, &call->bucket, &call->bucket, keys, values,
                                               &call->count, NULL);
    }
    errno = EINVAL;
    return -1;
}

int exact_call(struct exact_call *call, void *keys, void *values)
{
    return perform(call, keys, values) < 0 ? -errno : 0;
}

/* The kernel goes by the map's own sizes, not by the call's. */
static bool suits_descriptor(const struct exact_call *call)
{
    if (call->operation == EXACT_RUN)
        return call->key_size == sizeof(int) && call->value_size == sizeof(int);
    struct bpf_map_info map = {0};
    __u32 size = offsetof(struct bpf_map_info, max_entries);
    if (bpf_obj_get_info_by_fd(call->fd, &map, &size) < 0 || map.key_size != call->key_size ||
        map.value_size != call->value_size)
        return false;
    if (call->operation == EXACT_PUT_COUNTER || call->operation == EXACT_DELETE)
        return map.type == BPF_MAP_TYPE_PERF_EVENT_ARRAY;
    return map.type == BPF_MAP_TYPE_HASH || map.type == BPF_MAP_TYPE_LRU_HASH;
}

int exact_call_checked(struct exact_call *call, char *data)
{
    if (!call->count ||
        (abi_u64)call->key_size + call->value_size > EXACT_CALL_BYTES / call->count ||
        !suits_descriptor(call))
        return -EINVAL;
    return exact_call(call, data, data + (size_t)call->count * call->key_size);
}
