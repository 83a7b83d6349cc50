#include "lib/model/model.h"

#include <strings.h>

#include "lib/util/alloc.h"

/* Measured figures wander a little: 2.501 GHz is not outside a range that ends at 2.5. */
#define RANGE_SLACK 1e-3

/* If the guide moves a prediction by more than this share, the row is unlike the training rows. */
#define GUIDE_SLACK 0.05

/* A frequency is taken to be in another unit only if that puts it within this factor of the trained
 * range. */
#define NEAR_FREQUENCY 5

const char *const model_role_names[] = {"counter",  "cycles", "frequency",
                                        "duration", "cores",  NULL};
const char *const model_kind_names[] = {"power", "runtime", "energy", "other", NULL};

struct model_set *model_set_new(void)
{
    struct model_set *set = xcalloc(1, sizeof(*set));
    for (int role = 0; role < INPUT_ROLE_COUNT; role++)
        set->role[role] = -1;
    return set;
}

void model_spread_release(struct model_spread *spread)
{
    if (spread->design)
        model_release(spread->design);
    free(spread->design);
    free(spread->factor);
    *spread = (struct model_spread){0};
}

void model_release(struct model *model)
{
    free(model->target);
    free(model->terms);
    if (model->guide.model)
        model_release(model->guide.model);
    free(model->guide.model);
    model_spread_release(&model->spread);
    *model = (struct model){0};
}

void model_set_free(struct model_set *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->n_inputs; i++)
        free(set->inputs[i].name);
    for (size_t i = 0; i < set->n_models; i++)
        model_release(&set->models[i]);
    for (size_t i = 0; i < set->n_followers; i++)
        model_release(&set->followers[i]);
    free(set->followers);
    free(set->inputs);
    free(set->models);
    free(set->correlations);
    free(set);
}

double model_match_frequency(const struct model_input *input, double ghz)
{
    double matched = ghz * pow(1000, round(log10(sqrt(input->least * input->most) / ghz) / 3));
    return matched > input->least / NEAR_FREQUENCY && matched < input->most * NEAR_FREQUENCY
               ? matched
               : ghz;
}

int model_find_input(const struct model_set *set, const char *name)
{
    for (size_t i = 0; i < set->n_inputs; i++)
        if (streq(set->inputs[i].name, name))
            return (int)i;
    return -1;
}

const struct model *model_nth(const struct model_set *set, size_t n)
{
    if (n < set->n_followers)
        return &set->followers[n];
    return n - set->n_followers < set->n_models ? &set->models[n - set->n_followers] : NULL;
}

const struct model *model_follower(const struct model_set *set, int input)
{
    for (size_t i = 0; input >= 0 && i < set->n_followers; i++)
        if (streq(set->followers[i].target, set->inputs[input].name))
            return &set->followers[i];
    return NULL;
}

const struct model *model_of_target(const struct model_set *set, const char *target)
{
    for (size_t i = 0; i < set->n_models; i++)
        if (strcasecmp(set->models[i].target, target) == 0)
            return &set->models[i];
    return NULL;
}

const struct model *model_of_kind(const struct model_set *set, int kind)
{
    for (size_t i = 0; i < set->n_models; i++)
        if (set->models[i].kind == kind)
            return &set->models[i];
    return NULL;
}

/* Fitting calls this for every cell, and pow() costs ten times as much. */
static inline double raised(double base, double power)
{
    if (power == 1)
        return base;
    if (power == 2)
        return base * base;
    if (power == 3 || power == 4)
        return base * base * base * (power == 4 ? base : 1);
    if (power == 0.5)
        return copysign(sqrt(fabs(base)), base);
    return power == -1 ? ratio(1, base) : pow(base, power);
}

static inline double term_base(const struct model_term *term, const double *row)
{
    double value = term->input < 0 ? 1 : row[term->input];
    if (term->per < 0 || isnan(value))
        return value;
    return row[term->per] == 0 ? 0 : value / row[term->per];
}

double model_term_base(const struct model_term *term, const double *row)
{
    return term_base(term, row);
}

static inline double term_value(const struct model_set *set, const struct model *model,
                                const struct model_term *term, const double *row)
{
    double value = term_base(term, row);
    value = raised(value > term->cap ? term->cap : value, term->power);
    if (term->frequency_power != 0)
        value *= raised(row[set->role[INPUT_FREQUENCY]], term->frequency_power);
    if (term->cores_power != 0)
        value *= raised(row[set->role[INPUT_CORES]], term->cores_power);
    if (!model->is_product)
        return value;
    bool constant = term->input < 0 && term->frequency_power == 0 && term->cores_power == 0;
    return constant ? 1 : log(value);
}

void model_term_values(const struct model_set *set, const struct model *model, const double *row,
                       double *values)
{
    for (size_t i = 0; i < model->n_terms; i++)
        values[i] = term_value(set, model, &model->terms[i], row);
}

static double unguided(const struct model_set *set, const struct model *model, const double *row)
{
    double sum = 0;
    for (size_t i = 0; i < model->n_terms; i++)
        sum += model->terms[i].coefficient * term_value(set, model, &model->terms[i], row);
    if (model->is_product)
        sum = exp(sum);
    if (model->times >= 0)
        sum *= row[model->times];
    return isfinite(sum) ? fmax(sum, model->floor) : NAN;
}

double model_predict(const struct model_set *set, const struct model *model, const double *row)
{
    const struct model_guide *guide = &model->guide;
    double value = unguided(set, model, row);
    double guess = guide->model ? unguided(set, guide->model, row) : NAN;
    if (isnan(value) || isnan(guess))
        return value;
    double least = fmax(guide->least_ratio * fmin(guess, guide->top), model->floor);
    return fmax(fmin(value, guide->most_ratio * guess), least);
}

bool model_uses(const struct model_set *set, const struct model *model, int input)
{
    for (size_t i = 0; i < model->n_terms; i++) {
        const struct model_term *term = &model->terms[i];
        if (term->input == input || term->per == input ||
            (term->frequency_power != 0 && input == set->role[INPUT_FREQUENCY]) ||
            (term->cores_power != 0 && input == set->role[INPUT_CORES]))
            return true;
    }
    return model->times == input;
}

static void describe_base(const struct model_set *set, const struct model_term *term,
                          struct buf *out)
{
    buf_puts(out, term->input < 0 ? "1" : set->inputs[term->input].name);
    if (term->per >= 0)
        buf_printf(out, " / %s", set->inputs[term->per].name);
}

static bool check_range(const struct model_set *set, const struct model_term *term,
                        const double *row, struct buf *why)
{
    double value = model_term_base(term, row);
    if (!(value < term->least - RANGE_SLACK * fabs(term->least) ||
          value > term->most + RANGE_SLACK * fabs(term->most)))
        return false;
    if (why->length)
        buf_puts(why, "; ");
    describe_base(set, term, why);
    buf_printf(why, " is %.4g, outside the trained %.4g to %.4g", value, term->least, term->most);
    return true;
}

static bool has_base(const struct model_term *terms, size_t count, int input, int per)
{
    for (size_t i = 0; i < count; i++)
        if (terms[i].input == input && terms[i].per == per)
            return true;
    return false;
}

bool model_is_outside(const struct model_set *set, const struct model *model, const double *row,
                      struct buf *why)
{
    bool outside = false;
    for (size_t i = 0; i < model->n_terms; i++) {
        const struct model_term *term = &model->terms[i];
        if (term->input >= 0 && !has_base(model->terms, i, term->input, term->per))
            outside |= check_range(set, term, row, why);
    }
    for (int i = 0; i < (int)set->n_inputs; i++) {
        const struct model_input *input = &set->inputs[i];
        /* What never varied has no term, yet the model knows nothing of its other values. */
        bool matters = input->role == INPUT_FREQUENCY || input->role == INPUT_CORES ||
                       i == model->times ||
                       (input->role == INPUT_COUNTER && input->least == input->most);
        struct model_term plain = {
            .input = i, .per = -1, .least = input->least, .most = input->most};
        /* Counts of equal times far from all that were seen are another kind of work, even if the
         * model has no term for them or takes only their ratios. */
        double width = input->most - input->least;
        matters |= set->role[INPUT_DURATION] < 0 && !outside &&
                   (row[i] > input->most + width || row[i] < input->least - width);
        if (matters && !has_base(model->terms, model->n_terms, i, -1))
            outside |= check_range(set, &plain, row, why);
    }
    if (!outside && model->floor > 0 && model_predict(set, model, row) == model->floor) {
        buf_puts(why, "the model gives less than half of the least value seen, and was held there");
        return true;
    }
    if (!outside && model->guide.model) {
        double unbounded = unguided(set, model, row);
        outside = fabs(model_predict(set, model, row) - unbounded) > GUIDE_SLACK * fabs(unbounded);
        if (outside)
            buf_puts(why, "this mix of counts is outside the trained ones");
    }
    return outside;
}

static void describe_factor(const char *name, double power, bool *first, struct buf *out)
{
    if (power == 0)
        return;
    if (power < 0)
        buf_puts(out, *first ? "1 / " : " / ");
    else if (!*first)
        buf_puts(out, " * ");
    buf_puts(out, name);
    if (fabs(power) != 1)
        buf_printf(out, "^%g", fabs(power));
    *first = false;
}

void model_term_describe(const struct model_set *set, const struct model_term *term,
                         struct buf *out)
{
    bool first = term->input < 0 && term->per < 0, capped = isfinite(term->cap);
    if (!first) {
        buf_puts(out, term->power == 0.5 ? "sqrt(" : term->power != 1 ? "(" : "");
        buf_puts(out, capped ? "min(" : "");
        describe_base(set, term, out);
        if (capped)
            buf_printf(out, ", %.6g)", term->cap);
        buf_puts(out, term->power != 1 ? ")" : "");
        if (term->power != 1 && term->power != 0.5)
            buf_printf(out, "^%g", term->power);
    }
    describe_factor("f", term->frequency_power, &first, out);
    describe_factor("cores", term->cores_power, &first, out);
    if (first)
        buf_putc(out, '1');
}
