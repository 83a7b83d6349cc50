#include "collectors/bpf/refusal.h"

#include <bpf/libbpf.h>

static char tail[1024];

PRINTF(2, 0)
static int keep_warning(enum libbpf_print_level level, const char *format, va_list arguments)
{
    AUTO_FREE char *warning = NULL;
    if (level != LIBBPF_WARN || vasprintf(&warning, format, arguments) < 0)
        return 0;
    size_t length = strlen(warning), added = MIN(length, sizeof(tail) - 1);
    size_t before = strlen(tail), kept = MIN(before, sizeof(tail) - 1 - added);
    memmove(tail, tail + before - kept, kept);
    memcpy(tail + kept, warning + length - added, added + 1);
    return 0;
}

void refusal_listen(void)
{
    tail[0] = '\0';
    libbpf_set_print(keep_warning);
}

int refusal_explain(int result, struct error *error)
{
    if (result != -EPERM)
        fputs(tail, stderr);
    return FAIL(error, -result, "the kernel refused the BPF program: %s", strerror(-result));
}
