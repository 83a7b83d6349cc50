#include "lib/runs/run_arrays.h"

#include <limits.h>

#include "lib/runs/figures.h"
#include "lib/runs/json.h"
#include "lib/runs/values.h"
#include "lib/util/alloc.h"

enum column_type { COLUMN_INT, COLUMN_TEXT, COLUMN_SHORT_TEXT, COLUMN_TIME, COLUMN_FIGURE };

struct part_column {
    const char *name;
    enum column_type type;
    size_t offset;
    const char *group; /* the member object that holds it, if any */
};

#define SHORT_TEXT_SIZE sizeof(((struct run_thread *)NULL)->name)
#define AT(base, offset, type) (*(type *)(void *)((char *)(base) + (offset)))
#define COLUMN(item, member, type) #member, COLUMN_##type, offsetof(struct item, member)
#define ENERGY(name, domain)                                                                       \
    name, COLUMN_FIGURE, offsetof(struct run_cpu, energy_j[domain]), "energy_j"

/* The order of these columns is part of the database's format. */
static const struct part_column cpu_columns[] = {
    {COLUMN(run_cpu, cpu, INT)},
    {COLUMN(run_cpu, cpu_s, FIGURE)},
    {ENERGY("package", DOMAIN_PACKAGE)},
    {ENERGY("dram", DOMAIN_DRAM)},
    {ENERGY("node", DOMAIN_NODE)},
    {ENERGY("gpu", DOMAIN_GPU)},
    {0},
};

static const struct part_column step_columns[] = {
    {COLUMN(run_step, name, TEXT)},
    {COLUMN(run_step, app, TEXT)},
    {"start", COLUMN_TIME, offsetof(struct run_step, start_us)},
    {"end", COLUMN_TIME, offsetof(struct run_step, end_us)},
    {COLUMN(run_step, cpu_s, FIGURE)},
    {0},
};

static const struct part_column thread_columns[] = {
    {COLUMN(run_thread, pid, INT)},
    {COLUMN(run_thread, tid, INT)},
    {COLUMN(run_thread, name, SHORT_TEXT)},
    {COLUMN(run_thread, cpu, INT)},
    {COLUMN(run_thread, cpu_s, FIGURE)},
    {COLUMN(run_thread, wait_s, FIGURE)},
    {0},
};

static const struct part_column memory_columns[] = {
    {COLUMN(run_memory, numa, INT)},
    {COLUMN(run_memory, bytes, FIGURE)},
    {0},
};

#define PART(member, flag, item)                                                                   \
    (#member), flag, offsetof(struct run, member), offsetof(struct run, n_##member),               \
        sizeof(struct item)

const struct part part_table[PART_COUNT] = {
    {PART(per_cpu, RUN_CPUS, run_cpu), offsetof(struct run_cpu, values), cpu_columns},
    {PART(steps, RUN_STEPS, run_step), offsetof(struct run_step, values), step_columns},
    {PART(thread_times, RUN_THREADS, run_thread), 0, thread_columns},
    {PART(memory, RUN_THREADS, run_memory), 0, memory_columns},
};

size_t part_length(const struct run *run, const struct part *part)
{
    return AT(run, part->count, size_t);
}

/* The arrays are of different types, so their pointers are copied as bytes. */
static char *part_items(const struct run *run, const struct part *part)
{
    char *items;
    memcpy(&items, (const char *)run + part->items, sizeof(items));
    return items;
}

static json_t *column_to_json(const char *item, const struct part_column *column,
                              enum part_form form)
{
    switch (column->type) {
    case COLUMN_INT:
        return json_known(AT(item, column->offset, int));
    case COLUMN_TEXT:
        return json_text(AT(item, column->offset, char *));
    case COLUMN_SHORT_TEXT: {
        char text[SHORT_TEXT_SIZE + 1] = "";
        return json_text(memcpy(text, item + column->offset, SHORT_TEXT_SIZE));
    }
    case COLUMN_TIME: {
        int64_t time_us = AT(item, column->offset, int64_t);
        if (form == FORM_PACKED && time_us)
            return json_integer(time_us);
        return form == FORM_SHOWN ? json_time(time_us) : json_exact_time(time_us);
    }
    default:
        return json_figure(AT(item, column->offset, double));
    }
}

static json_t *member_object(json_t *object, const char *name)
{
    if (!json_object_get(object, name))
        json_put(object, name, json_object());
    return json_object_get(object, name);
}

static json_t *item_to_json(const struct run *run, const struct part *part, const char *item,
                            enum part_form form)
{
    json_t *json = form == FORM_PACKED ? json_array() : json_object();
    for (const struct part_column *column = part->columns; column->name; column++) {
        json_t *value = column_to_json(item, column, form);
        if (form == FORM_PACKED)
            json_array_append_new(json, value);
        else
            json_put(column->group ? member_object(json, column->group) : json, column->name,
                     value);
    }
    if (!part->values)
        return json;

    const double *values = AT(item, part->values, double *);
    json_t *counters = form == FORM_PACKED ? NULL : member_object(json, "counters");
    for (size_t i = 0; i < run->n_counters; i++) {
        json_t *value = form == FORM_SHOWN ? json_count(values[i]) : json_exact(values[i]);
        if (counters)
            json_object_set_new(counters, run->counters[i].name, value);
        else
            json_array_append_new(json, value);
    }
    return json;
}

json_t *part_to_json(const struct run *run, const struct part *part, enum part_form form)
{
    json_t *array = json_array();
    const char *items = part_items(run, part);
    for (size_t i = 0; i < part_length(run, part); i++)
        json_array_append_new(array, item_to_json(run, part, items + i * part->item_size, form));
    return array;
}

static int column_from_json(char *item, const struct part_column *column, const json_t *value,
                            bool packed, struct error *error)
{
    int64_t integer = -1;
    AUTO_FREE char *text = NULL;
    int r;
    switch (column->type) {
    case COLUMN_INT:
        r = value_read_integer(value, column->name, 0, INT_MAX, &integer, error);
        AT(item, column->offset, int) = (int)integer;
        return r;
    case COLUMN_TEXT:
        return value_read_text(value, column->name, RUN_NAME_LIMIT,
                               &AT(item, column->offset, char *), error);
    case COLUMN_SHORT_TEXT:
        r = value_read_text(value, column->name, SHORT_TEXT_SIZE - 1, &text, error);
        snprintf(item + column->offset, SHORT_TEXT_SIZE, "%s", text ? text : "");
        return r;
    case COLUMN_TIME:
        AT(item, column->offset, int64_t) = json_integer_value(value);
        return packed ? 0
                      : value_read_time(value, column->name, &AT(item, column->offset, int64_t),
                                        error);
    default:
        /* What the daemon stored is taken as it is. */
        AT(item, column->offset, double) = json_is_number(value) ? json_number_value(value) : NAN;
        return packed ? 0
                      : value_read_figure(value, column->name, &AT(item, column->offset, double),
                                          error);
    }
}

static char *append_item(struct run *run, const struct part *part)
{
    size_t count = AT(run, part->count, size_t)++;
    char *items = grow_array(part_items(run, part), count, part->item_size);
    memcpy((char *)run + part->items, &items, sizeof(items));
    char *item = items + count * part->item_size;
    if (part->values)
        AT(item, part->values, double *) = missing_figures(run->n_counters);
    return item;
}

/* `places` gives the run's counter for each packed value, or -1. */
static int item_from_array(struct run *run, const struct part *part, const json_t *json,
                           const int *places, size_t n_places, struct error *error)
{
    char *item = append_item(run, part);
    size_t at = 0;
    for (const struct part_column *column = part->columns; column->name; column++)
        if (column_from_json(item, column, json_array_get(json, at++), true, error) < 0)
            return -EINVAL;
    for (size_t i = 0; part->values && i < n_places; i++) {
        const json_t *value = json_array_get(json, at + i);
        if (places[i] >= 0 && json_is_number(value))
            AT(item, part->values, double *)[places[i]] = json_number_value(value);
    }
    return 0;
}

static int item_from_object(struct run *run, const struct part *part, const json_t *json,
                            struct error *error)
{
    const json_t *counters = json_object_get(json, "counters");
    if (!json_is_object(json))
        return FAIL(error, EINVAL, "it must be an object");
    if (value_check_object(counters, "counters", error) < 0)
        return -EINVAL;

    char *item = append_item(run, part);
    for (const struct part_column *column = part->columns; column->name; column++) {
        const json_t *holder = column->group ? json_object_get(json, column->group) : json;
        if (column_from_json(item, column, json_object_get(holder, column->name), false, error) < 0)
            return -EINVAL;
    }
    for (size_t i = 0; part->values && i < run->n_counters; i++) {
        const char *name = run->counters[i].name;
        if (value_read_figure(json_object_get(counters, name), name,
                              &AT(item, part->values, double *)[i], error) < 0)
            return -EINVAL;
    }
    return 0;
}

/* Each item has room for every counter, so a short text could otherwise ask for gigabytes. */
#define PART_VALUE_LIMIT (4 << 20)

int part_from_json(struct run *run, const struct part *part, const json_t *items,
                   const json_t *events, struct error *error)
{
    if (!json_is_array(items))
        return FAIL(error, EINVAL, "%s must be an array", part->name);
    if (!events && part->values && json_array_size(items) * run->n_counters > PART_VALUE_LIMIT)
        return FAIL(error, EINVAL, "%s has more than %d counts", part->name, PART_VALUE_LIMIT);

    size_t n_places = json_array_size(events);
    AUTO_FREE int *places = xcalloc(n_places, sizeof(*places));
    for (size_t i = 0; i < n_places; i++)
        places[i] = run_find_counter(run, json_string_value(json_array_get(events, i)));

    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        struct error cause;
        if ((events ? item_from_array(run, part, item, places, n_places, &cause)
                    : item_from_object(run, part, item, &cause)) < 0)
            return FAIL(error, EINVAL, "item %zu of %s: %s", i + 1, part->name, cause.text);
    }
    return 0;
}
