#include "lib/analysis/bandwidth.h"
#include "lib/util/alloc.h"
#include "tests/unit/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    AUTO(bandwidth_free) struct bandwidth *matrix = NULL;
    struct error error;
    if (starpu_read_bandwidth(text, &matrix, &error) < 0)
        return 0;
    if (starpu_read_latency(text, matrix, &error) < 0)
        abort();
    AUTO_BUF struct buf written = {0};
    starpu_write(matrix, TABLE_ALL_THREADS, &written);
    if (starpu_read_latency(buf_text(&written), matrix, &error) < 0)
        abort();
    return 0;
}
