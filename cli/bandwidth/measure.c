#include "cli/bandwidth/measure.h"

#include <limits.h>
#include <time.h>

#include "cli/bandwidth/cuda.h"
#include "cli/bandwidth/numa.h"
#include "cli/commands/args.h"
#include "lib/util/alloc.h"

/* Large enough to saturate any link, and small beside a GPU's memory. */
#define GPU_BYTES ((size_t)256 << 20)

struct bench {
    struct numa *numa;
    struct cuda *cuda;
    size_t bytes;
    struct bandwidth *matrix; /* NUMA nodes, then GPUs */
};

static struct bandwidth *describe_machine(const struct numa *numa, size_t gpus)
{
    struct bandwidth *matrix = bandwidth_new(numa_count(numa) + gpus);
    for (size_t i = 0; i < numa_count(numa); i++)
        matrix->nodes[i] = numa_describe(numa, i);
    for (size_t i = 0; i < gpus; i++)
        matrix->nodes[numa_count(numa) + i] = (struct memory_node){MEMORY_GPU, (int)i, 0};
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof(host) - 1);
    matrix->host = xstrdup(host);
    matrix->time_us = time(NULL) * US_PER_S;
    return matrix;
}

static bool find_endpoint(const struct bench *bench, size_t node, struct endpoint *end)
{
    size_t first_gpu = numa_count(bench->numa);
    *end = node < first_gpu ? (struct endpoint){.host = numa_scratch(bench->numa, node)}
                            : (struct endpoint){.gpu = node - first_gpu};
    return node >= first_gpu || end->host;
}

static int measure_cell(const struct bench *bench, size_t from, size_t to, struct error *error)
{
    double *all = bandwidth_cell(bench->matrix, TABLE_ALL_THREADS, from, to);
    double *one = bandwidth_cell(bench->matrix, TABLE_ONE_THREAD, from, to);
    double *latency = bandwidth_cell(bench->matrix, TABLE_LATENCY, from, to);
    struct endpoint source, destination;
    if (!find_endpoint(bench, from, &source) || !find_endpoint(bench, to, &destination))
        return FAIL(error, ENOMEM, "no memory to copy");
    if (!source.host || !destination.host) {
        int result = cuda_copy(bench->cuda, source, destination, MIN(bench->bytes, GPU_BYTES), all,
                               latency, error);
        *one = *all;
        return result;
    }
    *all = numa_copy_mb_s(bench->numa, from, to, false);
    *one = numa_copy_mb_s(bench->numa, from, to, true);
    *latency = numa_latency_us(bench->numa, from, to);
    return isnan(*all) ? FAIL(error, EPERM, "cannot start threads on the nearest CPUs") : 0;
}

/* Gives the number of cells measured. */
static size_t measure_cells(const struct bench *bench)
{
    const struct bandwidth *matrix = bench->matrix;
    size_t cells = matrix->count * matrix->count, measured = 0;
    for (size_t cell = 0; cell < cells; cell++) {
        size_t from = cell / matrix->count, to = cell % matrix->count;
        fprintf(stderr, "[%zu/%zu] %s to %s: ", cell + 1, cells,
                memory_node_name(&matrix->nodes[from]).text,
                memory_node_name(&matrix->nodes[to]).text);
        struct error error;
        if (measure_cell(bench, from, to, &error) < 0) {
            fprintf(stderr, "not measured: %s\n", error.text);
            continue;
        }
        fprintf(stderr, "%.0f MB/s\n", *bandwidth_cell(matrix, TABLE_ALL_THREADS, from, to));
        measured++;
    }
    return measured;
}

int bandwidth_measure(size_t bytes, struct bandwidth **measured, struct error *error)
{
    AUTO(numa_close) struct numa *numa = NULL;
    int result = numa_open(&numa, error);
    if (result < 0)
        return result;
    AUTO(cuda_close) struct cuda *cuda = NULL;
    if (cuda_open(&cuda, error) < 0)
        complain("leaving GPUs out: %s", error->text);
    if (numa_count(numa) + cuda_count(cuda) > BANDWIDTH_NODE_LIMIT)
        return FAIL(error, E2BIG, "this machine has more than %d memory nodes",
                    BANDWIDTH_NODE_LIMIT);

    AUTO(bandwidth_free) struct bandwidth *matrix = describe_machine(numa, cuda_count(cuda));
    struct bench bench = {numa, cuda, bytes ? bytes : numa_usual_size(numa), matrix};
    fprintf(stderr, "Copying %zu MiB at a time.\n", bench.bytes >> 20);
    for (size_t i = 0; i < numa_count(numa); i++)
        if (numa_prepare(numa, i, bench.bytes, error) < 0)
            complain("leaving %s out: %s", memory_node_name(&matrix->nodes[i]).text, error->text);
    if (!measure_cells(&bench))
        return FAIL(error, EIO, "nothing could be measured");
    *measured = TAKE(matrix);
    return 0;
}
