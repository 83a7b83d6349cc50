#include "lib/analysis/bandwidth.h"

#include <limits.h>

#include "lib/util/alloc.h"
#include "lib/util/timefmt.h"

static const char *const table_names[TABLE_COUNT] = {"bandwidth_mb_s", "one_thread_mb_s",
                                                     "latency_us"};
static const char *const kind_names[] = {NULL, "numa", "gpu"};
static const char *const kind_labels[] = {"node", "NUMA", "GPU"};

struct bandwidth *bandwidth_new(size_t count)
{
    struct bandwidth *matrix = xcalloc(1, sizeof(*matrix));
    matrix->count = count;
    matrix->nodes = xcalloc(count, sizeof(*matrix->nodes));
    for (size_t i = 0; i < count; i++)
        matrix->nodes[i] = (struct memory_node){MEMORY_UNKNOWN, (int)i, -1};
    for (int table = 0; table < TABLE_COUNT; table++) {
        matrix->tables[table] = xcalloc(count * count, sizeof(double));
        for (size_t i = 0; i < count * count; i++)
            matrix->tables[table][i] = NAN;
    }
    return matrix;
}

void bandwidth_free(struct bandwidth *matrix)
{
    if (!matrix)
        return;
    for (int table = 0; table < TABLE_COUNT; table++)
        free(matrix->tables[table]);
    free(matrix->nodes);
    free(matrix->host);
    free(matrix);
}

int bandwidth_find_numa(const struct bandwidth *matrix, int64_t numa)
{
    for (size_t i = 0; matrix && i < matrix->count; i++)
        if (matrix->nodes[i].kind == MEMORY_NUMA && matrix->nodes[i].number == numa)
            return (int)i;
    return -1;
}

struct node_name memory_node_name(const struct memory_node *node)
{
    struct node_name name;
    snprintf(name.text, sizeof(name.text), "%s %d", kind_labels[node->kind], node->number);
    return name;
}

json_t *bandwidth_to_json(const struct bandwidth *matrix)
{
    json_t *nodes = json_array();
    for (const struct memory_node *node = matrix->nodes; node < matrix->nodes + matrix->count;
         node++)
        json_array_append_new(nodes,
                              json_pack("{ss ss? si so}", "name", memory_node_name(node).text,
                                        "kind", kind_names[node->kind], "number", node->number,
                                        "cpus", json_count(node->cpus < 0 ? NAN : node->cpus)));
    json_t *json = json_pack("{so so so}", "host", json_text(matrix->host), "time",
                             json_time(matrix->time_us), "nodes", nodes);
    for (int table = 0; table < TABLE_COUNT; table++) {
        json_t *rows = json_array();
        for (size_t from = 0; from < matrix->count; from++) {
            json_t *row = json_array();
            for (size_t to = 0; to < matrix->count; to++)
                json_array_append_new(row, json_figure(*bandwidth_cell(matrix, table, from, to)));
            json_array_append_new(rows, row);
        }
        json_object_set_new(json, table_names[table], rows);
    }
    return json;
}

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

static bool read_count(const json_t *value, int *count)
{
    json_int_t number = json_integer_value(value);
    if (!json_is_integer(value) || number < 0 || number > INT_MAX)
        return is_absent(value);
    *count = (int)number;
    return true;
}

static int read_node(const json_t *json, size_t index, struct memory_node *node,
                     struct error *error)
{
    if (!json_is_object(json))
        return FAIL(error, EINVAL, "nodes[%zu] must be an object of kind, number and cpus", index);
    const json_t *kind = json_object_get(json, "kind");
    for (int each = MEMORY_NUMA; each <= MEMORY_GPU; each++)
        if (streq(json_string_value(kind), kind_names[each]))
            node->kind = each;
    if (node->kind == MEMORY_UNKNOWN && !is_absent(kind))
        return FAIL(error, EINVAL, "nodes[%zu].kind must be \"numa\", \"gpu\" or null", index);
    if (!read_count(json_object_get(json, "number"), &node->number) ||
        !read_count(json_object_get(json, "cpus"), &node->cpus))
        return FAIL(error, EINVAL, "nodes[%zu]: number and cpus must be whole and not negative",
                    index);
    return 0;
}

static int read_table(const json_t *rows, struct bandwidth *matrix, int table, struct error *error)
{
    const char *name = table_names[table];
    if (json_array_size(rows) != matrix->count)
        return FAIL(error, EINVAL, "%s must have a row for each of the %zu nodes", name,
                    matrix->count);
    for (size_t from = 0; from < matrix->count; from++) {
        const json_t *row = json_array_get(rows, from);
        if (json_array_size(row) != matrix->count)
            return FAIL(error, EINVAL, "%s[%zu] must have a cell for each of the %zu nodes", name,
                        from, matrix->count);
        for (size_t to = 0; to < matrix->count; to++) {
            const json_t *cell = json_array_get(row, to);
            double value = json_number_value(cell);
            if (!json_is_null(cell) && (!json_is_number(cell) || value < 0))
                return FAIL(error, EINVAL, "%s[%zu][%zu] must be a positive number or null", name,
                            from, to);
            *bandwidth_cell(matrix, table, from, to) = value > 0 ? value : NAN;
        }
    }
    return 0;
}

static int read_origin(const json_t *json, struct bandwidth *matrix, struct error *error)
{
    const json_t *host = json_object_get(json, "host"), *time = json_object_get(json, "time");
    if (!is_absent(host) && (!json_is_string(host) || json_string_length(host) > 255))
        return FAIL(error, EINVAL, "host must be text of at most 255 bytes");
    matrix->host = xstrdup(json_string_value(host));
    if (!is_absent(time) &&
        (!json_is_string(time) ||
         time_parse(json_string_value(time), 0, &matrix->time_us, NULL) < 0 || matrix->time_us < 0))
        return FAIL(error, EINVAL, "time must be like 2027-01-02T09:00:00Z");
    return 0;
}

int bandwidth_from_json(const json_t *json, struct bandwidth **matrix, struct error *error)
{
    const json_t *nodes = json_object_get(json, "nodes");
    size_t count = json_array_size(nodes);
    if (count < 1 || count > BANDWIDTH_NODE_LIMIT)
        return FAIL(error, EINVAL, "nodes must be an array of 1 to %d memory nodes",
                    BANDWIDTH_NODE_LIMIT);
    AUTO(bandwidth_free) struct bandwidth *made = bandwidth_new(count);
    int result = read_origin(json, made, error);
    for (size_t i = 0; i < count && result >= 0; i++)
        result = read_node(json_array_get(nodes, i), i, &made->nodes[i], error);
    for (int table = 0; table < TABLE_COUNT && result >= 0; table++) {
        const json_t *rows = json_object_get(json, table_names[table]);
        if (table == TABLE_ALL_THREADS || !is_absent(rows))
            result = read_table(rows, made, table, error);
    }
    if (result >= 0)
        *matrix = TAKE(made);
    return result;
}
