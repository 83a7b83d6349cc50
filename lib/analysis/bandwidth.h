/* Bandwidth and latency between memory nodes. The row is the source and the column the
 * destination; a cell that was not measured is NAN. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

#define BANDWIDTH_NODE_LIMIT 128

enum memory_kind { MEMORY_UNKNOWN, MEMORY_NUMA, MEMORY_GPU };

struct memory_node {
    int kind;   /* enum memory_kind; StarPU's files do not say */
    int number; /* the kernel's node number, or CUDA's device number */
    int cpus;   /* how many CPUs have it as their own; -1 where not known */
};

struct node_name {
    char text[24];
};

/* "NUMA 0", "GPU 1" or "node 2". */
struct node_name memory_node_name(const struct memory_node *node);

enum bandwidth_table {
    TABLE_ALL_THREADS, /* MB/s copied */
    TABLE_ONE_THREAD,  /* MB/s copied */
    TABLE_LATENCY,     /* microseconds */
    TABLE_COUNT,
};

struct bandwidth {
    size_t count;
    struct memory_node *nodes;
    double *tables[TABLE_COUNT];
    char *host;      /* or NULL */
    int64_t time_us; /* or 0 */
};

static inline double *bandwidth_cell(const struct bandwidth *matrix, enum bandwidth_table table,
                                     size_t from, size_t to)
{
    return &matrix->tables[table][from * matrix->count + to];
}

/* With nodes of unknown kind and nothing measured. */
struct bandwidth *bandwidth_new(size_t count);
void bandwidth_free(struct bandwidth *matrix);
DEFINE_AUTO(struct bandwidth *, bandwidth_free)

/* The index of that NUMA node, or -1. `matrix` may be NULL. */
int bandwidth_find_numa(const struct bandwidth *matrix, int64_t numa);

/* The body of /v1/bandwidth: {host, time, nodes: [{name, kind, number, cpus}], bandwidth_mb_s,
 * one_thread_mb_s, latency_us}; the last three are arrays of rows. */
json_t *bandwidth_to_json(const struct bandwidth *matrix);

/* Reads and checks such a body, of which only `nodes` and `bandwidth_mb_s` are required.
 * Fails with -EINVAL. */
int bandwidth_from_json(const json_t *json, struct bandwidth **matrix, struct error *error);

/* Reads the text of a StarPU .bandwidth file; its 0 stands for not measured. Fails with -EINVAL. */
int starpu_read_bandwidth(const char *text, struct bandwidth **matrix, struct error *error);

/* Adds the text of the .latency file that goes with it. Fails with -EINVAL. */
int starpu_read_latency(const char *text, struct bandwidth *matrix, struct error *error);

/* Appends one table as such a file. A diagonal that was not measured is StarPU's 0. */
void starpu_write(const struct bandwidth *matrix, enum bandwidth_table table, struct buf *out);
