/* In place of load.c and call.c, where the BPF program was not built. */
#include "collectors/bpf/call.h"
#include "collectors/bpf/load.h"
#include "collectors/bpf/profilers_load.h"

int profilers_load(UNUSED int cpus, UNUSED int fds[PROFILERS_FD_COUNT], struct error *error)
{
    return FAIL(error, ENOPKG, "this coretallyd was built with -Dbpf=false");
}

int exact_load(UNUSED const struct exact_shape *shape, UNUSED int fds[EXACT_FD_COUNT],
               struct error *error)
{
    return FAIL(error, ENOPKG, "this coretallyd was built with -Dbpf=false");
}

int exact_call(UNUSED struct exact_call *call, UNUSED void *keys, UNUSED void *values)
{
    return -ENOTSUP;
}

int exact_call_checked(UNUSED struct exact_call *call, UNUSED char *data)
{
    return -ENOTSUP;
}
