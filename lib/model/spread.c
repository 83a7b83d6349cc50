#include "lib/model/spread.h"

#include "lib/model/inputs.h"
#include "lib/util/alloc.h"

/* An input is named as the cause of a doubt if it has this much of the weight of the heaviest. */
#define BLAMED_SHARE 0.5

/* Errors are capped at this many times the noise, so that a faulty row shows no false trend. */
#define FAULT 4

static double log_of_setting(const struct model_set *set, int role, const double *row)
{
    int input = set->role[role];
    return input >= 0 && model_input_varies(&set->inputs[input])
               ? log(row[input] / set->inputs[input].typical)
               : 0;
}

/* A product has no term for a count that can be 0, but such a count may still have an effect. */
static double count_in_product(const struct model_input *input, double count)
{
    return input->least > 0 ? log(count / input->typical) : count / fmax(input->most, 1);
}

void spread_row(const struct model_set *set, const struct model *model, const double *row,
                double actual, double *values)
{
    const struct model *design = model->spread.design;
    double predicted = model_predict(set, model, row), scale = fmax(fabs(predicted), design->floor);
    model_term_values(set, design, row, values);
    for (size_t i = 0; i < design->n_terms; i++) {
        int input = design->terms[i].input;
        if (!model->is_product)
            values[i] *= (design->times < 0 ? 1 : row[design->times]) / scale;
        else if (input >= 0)
            values[i] = count_in_product(&set->inputs[input], row[input]);
    }
    double fault = FAULT * model->spread.noise;
    values[design->n_terms] = log_of_setting(set, INPUT_FREQUENCY, row);
    values[design->n_terms + 1] = log_of_setting(set, INPUT_CORES, row);
    values[design->n_terms + 2] = fmin(fmax((actual - predicted) / scale, -fault), fault);
}

static const double *factor_row(const struct model_spread *spread, size_t row)
{
    return spread->factor + row * (row + 1) / 2;
}

/* The input that a column stands for; -1 for the constant. */
static int column_input(const struct model_set *set, const struct model *design, size_t column)
{
    if (column >= design->n_terms)
        return set->role[column == design->n_terms ? INPUT_FREQUENCY : INPUT_CORES];
    const struct model_term *term = &design->terms[column];
    if (term->frequency_power != 0)
        return set->role[INPUT_FREQUENCY];
    return term->cores_power != 0 ? set->role[INPUT_CORES] : term->input;
}

/* Finishes solving the normal equations for the change. The solution is the combination of
 * coefficients that the rows fix least, and its heaviest unchanged input is the one to name. */
static int find_confounder(const struct model_set *set, const struct model_spread *spread,
                           double *solution, const bool *changed)
{
    int blamed = -1;
    double heaviest = 0, heaviest_unchanged = 0;
    for (size_t i = model_spread_columns(spread) - 1; i-- > 0;) {
        const double *row = factor_row(spread, i);
        double squares = row[i] * row[i];
        solution[i] /= row[i];
        for (size_t j = 0; j < i; j++) {
            solution[j] -= row[j] * solution[i];
            squares += row[j] * row[j];
        }
        double weight = fabs(solution[i]) * sqrt(squares);
        int input = column_input(set, spread->design, i);
        heaviest = fmax(heaviest, weight);
        if (input >= 0 && !changed[input] && !input_follows_time(&set->inputs[input]) &&
            weight > heaviest_unchanged) {
            heaviest_unchanged = weight;
            blamed = input;
        }
    }
    return heaviest_unchanged >= BLAMED_SHARE * heaviest ? blamed : -1;
}

struct doubt spread_doubt(const struct model_set *set, const struct model *model,
                          const double *before, const double *after, const bool *changed)
{
    const struct model_spread *spread = &model->spread;
    size_t count = model_spread_columns(spread);
    AUTO_FREE double *change = xcalloc(2 * count, sizeof(double));
    double *start = change + count, squares = 0, bias = 0;
    spread_row(set, model, before, 0, start);
    spread_row(set, model, after, 0, change);
    for (size_t i = 0; i < count - 1; i++) {
        const double *row = factor_row(spread, i);
        change[i] -= start[i];
        for (size_t j = 0; j < i; j++)
            change[i] -= row[j] * change[j];
        change[i] /= row[i];
        squares += change[i] * change[i];
        bias += change[i] * factor_row(spread, count - 1)[i];
    }
    /* `bias` is how much least squares on the model's errors would correct the change. A margin is
     * over twice the error, and so covers it. */
    return (struct doubt){hypot(spread->noise * sqrt(squares), bias / 2),
                          find_confounder(set, spread, change, changed)};
}
