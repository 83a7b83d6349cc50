#include "cli/model/dataset.h"

#include "cli/model/implausible.h"
#include "cli/model/search.h"
#include "cli/model/statistics.h"
#include "lib/util/alloc.h"

/* A column is dropped if keeping it would lose more than this share of the rows to its empty
 * cells. */
#define MOST_ROWS_LOST 0.5

#define TYPICAL_SAMPLE 2000

void dataset_release(struct dataset *dataset)
{
    model_set_free(dataset->set);
    free(dataset->values);
    free(dataset->groups);
    rows_release(&dataset->rows);
}

static void rows_with_target(const struct input_table *table, struct rows *rows)
{
    *rows = (struct rows){xcalloc(table->n_rows, sizeof(size_t)), 0};
    for (size_t row = 0; row < table->n_rows; row++) {
        bool found = false;
        for (size_t i = 0; !found && i < table->n_columns; i++)
            found = table->columns[i].use == USE_TARGET && !isnan(table->columns[i].values[row]);
        if (found)
            rows->at[rows->count++] = row;
    }
}

static size_t count_gaps(const struct column *column, const struct rows *rows)
{
    size_t gaps = 0;
    for (size_t i = 0; i < rows->count; i++)
        gaps += isnan(column->values[rows->at[i]]) != 0;
    return gaps;
}

/* The fullest column not yet decided, or -1. Counts mean nothing without their duration. */
static int next_column(const struct input_table *table, const size_t *gaps, const bool *decided)
{
    int next = -1;
    for (int i = 0; i < (int)table->n_columns; i++) {
        if (decided[i] || table->columns[i].use >= USE_TARGET)
            continue;
        if (table->columns[i].use == INPUT_DURATION)
            return i;
        if (next < 0 || gaps[i] < gaps[next])
            next = i;
    }
    return next;
}

void note_gaps(struct input_table *table, const struct column *column, const char *outcome)
{
    size_t count = 0, first = 0;
    for (size_t row = 0; row < table->n_rows; row++)
        if (isnan(column->values[row]) && !count++)
            first = row;
    if (count)
        add_note(&table->notes, "%s is empty in %zu of %zu rows%s: %s", column->name, count,
                 table->n_rows, input_table_line(table, first, "first in").text, outcome);
}

/* Goes through the columns, fullest first. For each it drops either the rows where that column is
 * empty, or the column. */
static void settle_gaps(struct input_table *table, struct rows *rows, bool *kept)
{
    size_t least = MAX((size_t)(rows->count * (1 - MOST_ROWS_LOST)), SEARCH_MIN_ROWS);
    AUTO_FREE size_t *gaps = xcalloc(table->n_columns, sizeof(*gaps));
    AUTO_FREE bool *decided = xcalloc(table->n_columns, sizeof(*decided));
    for (size_t i = 0; i < table->n_columns; i++)
        gaps[i] = count_gaps(&table->columns[i], rows);
    for (int i; (i = next_column(table, gaps, decided)) >= 0; decided[i] = true) {
        const struct column *column = &table->columns[i];
        size_t lost = gaps[i] ? count_gaps(column, rows) : 0, count = 0;
        kept[i] = !lost || rows->count - lost >= least || column->use == INPUT_DURATION;
        if (gaps[i])
            note_gaps(table, column,
                      kept[i] ? "those rows were left out" : "the column was left out");
        if (!kept[i] || !lost)
            continue;
        for (size_t j = 0; j < rows->count; j++)
            if (!isnan(column->values[rows->at[j]]))
                rows->at[count++] = rows->at[j];
        rows->count = count;
    }
}

static int take_column(const struct input_table *table, const struct column *column, size_t index,
                       struct dataset *dataset, struct error *error)
{
    struct model_set *set = dataset->set;
    struct model_input *input = &set->inputs[index];
    *input = (struct model_input){xstrdup(column->name), column->use, 1, INFINITY, -INFINITY};
    if (input->role != INPUT_COUNTER)
        set->role[input->role] = (int)index;
    if (input->role == INPUT_FREQUENCY &&
        implausible_frequency(table, column, &input->unit, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < dataset->rows.count; i++) {
        size_t row = dataset->rows.at[i];
        double value = column->values[row] * input->unit;
        dataset->values[row * set->n_inputs + index] = value;
        input->least = MIN(input->least, value);
        input->most = MAX(input->most, value);
    }
    return 0;
}

static bool is_multiple(const struct dataset *dataset, size_t a, size_t b)
{
    const struct model_input *inputs = dataset->set->inputs;
    double factor = ratio(inputs[a].most, inputs[b].most);
    for (size_t i = 0; i < dataset->rows.count; i++) {
        const double *row = dataset->values + dataset->rows.at[i] * dataset->set->n_inputs;
        if (!(fabs(row[a] - factor * row[b]) <= 1e-9 * fabs(row[a])))
            return false;
    }
    return true;
}

static bool is_usable(const struct dataset *dataset, size_t index, json_t **notes)
{
    const struct model_set *set = dataset->set;
    const struct model_input *input = &set->inputs[index];
    if (input->role == INPUT_DURATION)
        return true;
    if (model_input_is_count(input) ? input->least == input->most : !model_input_varies(input)) {
        add_note(notes, "%s is constant, so its effect cannot be learnt", input->name);
        return false;
    }
    for (size_t other = 0; input->role == INPUT_COUNTER && other < set->n_inputs; other++) {
        bool comes_first = set->inputs[other].role == INPUT_CYCLES ||
                           (set->inputs[other].role == INPUT_COUNTER && other < index);
        if (comes_first && is_multiple(dataset, index, other)) {
            add_note(notes, "%s is a duplicate or a multiple of %s, and was left out", input->name,
                     set->inputs[other].name);
            return false;
        }
    }
    return true;
}

/* A real row, so that its inputs fit together: the most central of those at full frequency. */
static void choose_typical(struct dataset *dataset)
{
    struct model_set *set = dataset->set;
    int frequency = set->role[INPUT_FREQUENCY];
    AUTO_ROWS struct rows sample;
    rows_sample(&dataset->rows, TYPICAL_SAMPLE, &sample);
    AUTO_FREE double *column = xcalloc(sample.count, sizeof(double));
    AUTO_FREE double *distance = xcalloc(sample.count, sizeof(double));
    for (int input = 0; input < (int)set->n_inputs; input++) {
        for (size_t i = 0; i < sample.count; i++)
            column[i] = dataset->values[sample.at[i] * set->n_inputs + input];
        for (size_t i = 0; input == frequency && i < sample.count; i++)
            distance[i] += column[i] < 0.95 * set->inputs[input].most ? MODEL_MAX_INPUTS : 0;
        standardize_ranks(column, sample.count);
        for (size_t i = 0; i < sample.count; i++)
            distance[i] += fabs(column[i]);
    }
    size_t best = 0;
    for (size_t i = 0; i < sample.count; i++)
        best = distance[i] < distance[best] ? i : best;
    for (size_t input = 0; input < set->n_inputs; input++)
        set->inputs[input].typical = dataset->values[sample.at[best] * set->n_inputs + input];
}

static void take_groups(const struct input_table *table, const struct column *column,
                        struct dataset *dataset)
{
    dataset->groups = xcalloc(table->n_rows, sizeof(int));
    for (size_t row = 0; row < table->n_rows; row++) {
        dataset->groups[row] = (int)column->values[row];
        dataset->n_groups = MAX(dataset->n_groups, (size_t)dataset->groups[row] + 1);
    }
}

int dataset_from_table(struct input_table *table, struct dataset *dataset, struct error *error)
{
    struct model_set *set = model_set_new();
    *dataset = (struct dataset){.set = set};
    AUTO_FREE bool *kept = xcalloc(table->n_columns, sizeof(bool));
    implausible_values(table);
    rows_with_target(table, &dataset->rows);
    if (table->n_rows && !dataset->rows.count)
        return FAIL(error, EINVAL, "the target was not measured in any of the %zu rows",
                    table->n_rows);
    settle_gaps(table, &dataset->rows, kept);
    if (dataset->rows.count < SEARCH_MIN_ROWS)
        return FAIL(error, EINVAL,
                    "too few runs: a model needs at least %d, and %zu of %zu are usable",
                    SEARCH_MIN_ROWS, dataset->rows.count, table->n_rows);
    size_t count = 0;
    for (size_t i = 0; i < table->n_columns; i++)
        count += kept[i];
    if (count > MODEL_MAX_INPUTS)
        return FAIL(error, EINVAL, "a model takes at most %d columns, not %zu", MODEL_MAX_INPUTS,
                    count);
    set->inputs = xcalloc(count, sizeof(*set->inputs));
    set->n_inputs = count;
    dataset->values = xcalloc(table->n_rows * count, sizeof(double));
    for (size_t i = 0, index = 0; i < table->n_columns; i++) {
        if (kept[i] && take_column(table, &table->columns[i], index++, dataset, error) < 0)
            return -EINVAL;
        if (table->columns[i].use == USE_GROUP)
            take_groups(table, &table->columns[i], dataset);
    }
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        dataset->usable[i] = is_usable(dataset, i, &table->notes);
        any |= dataset->usable[i] && set->inputs[i].role != INPUT_DURATION;
    }
    if (!any)
        return FAIL(error, EINVAL,
                    "there is nothing to learn from: every input is constant or empty");
    choose_typical(dataset);
    return 0;
}
