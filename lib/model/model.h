/* Fitted models of runtime and power: their file, and what they predict. docs/models.md describes
 * the file. Nothing here fits a model; the client does that. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

#define MODEL_VERSION 2 /* written only for a file that has a product, which version 1 lacks */
#define MODEL_MAX_BYTES (4 << 20) /* of a file; whoever reads one refuses more */
#define MODEL_MAX_INPUTS 256
#define MODEL_MAX_TARGETS 16
#define MODEL_MAX_TERMS 1024
#define MODEL_MAX_CORRELATIONS 2048
#define MODEL_ALIKE 0.95 /* the rank correlation from which two counters are nearly the same */
#define MODEL_MAX_GHZ 20 /* a larger frequency is in another unit */

/* A set has any number of counters, and at most one input in each other role. */
enum model_role {
    INPUT_COUNTER,
    INPUT_CYCLES,
    INPUT_FREQUENCY,
    INPUT_DURATION,
    INPUT_CORES,
    INPUT_ROLE_COUNT
};
enum model_kind { KIND_POWER, KIND_RUNTIME, KIND_ENERGY, KIND_OTHER };

/* Indexed by the enumerations above, and ended by NULL. */
extern const char *const model_role_names[], *const model_kind_names[];

/* The index of `name` in such a list, or -1. */
int model_find_name(const char *const *names, const char *name);

/* One column that models read. Frequencies are in GHz. */
struct model_input {
    char *name;
    int role;           /* enum model_role */
    double unit;        /* what a value in the fitted table was multiplied by */
    double least, most; /* the range in training */
    double typical;     /* in the training row from which a what-if starts */
};

/* coefficient * min(input / per, cap)^power * frequency^frequency_power * cores^cores_power */
struct model_term {
    double coefficient;
    int input, per; /* indices of inputs; -1 stands for the number 1 */
    double cap;     /* INFINITY for none */
    double power, frequency_power, cores_power;
    double least, most; /* the range of input / per in training */
};

/* Holds a prediction from least_ratio * min(guess, top) to most_ratio * guess, where the guess is
 * that of a plainer model. */
struct model_guide {
    struct model *model; /* NULL for no guide; it has only times, floor and terms */
    double least_ratio, most_ratio, top;
};

/* How the training rows were spread, from which spread.h works out how sure an effect is. */
struct model_spread {
    struct model *design; /* NULL for no spread; it has only times, floor and terms */
    double noise;         /* the standard deviation of the model's relative error */
    double *factor;       /* Cholesky's, of the sums of products of its columns; by rows */
};

/* max(floor, times * the sum of the terms, as far as the guide allows). A product is instead exp()
 * of that sum, with the logarithm of each term but the constant: its coefficients are exponents. */
struct model {
    char *target;
    int kind;     /* enum model_kind */
    double unit;  /* the seconds, watts or joules in the target's unit */
    int times;    /* the index of an input, or -1 */
    double floor; /* -INFINITY for none */
    bool is_product;
    struct model_term *terms;
    size_t n_terms;
    struct model_guide guide;
    struct model_spread spread;
};

struct model_correlation {
    int a, b; /* counters */
    double rho;
};

/* The models of one application or table. A row is one value for each input, NAN where missing. */
struct model_set {
    struct model_input *inputs;
    size_t n_inputs;
    int role[INPUT_ROLE_COUNT]; /* the input in each role other than counter, or -1 */
    struct model *models;
    size_t n_models;
    struct model *followers; /* how counts of time, which are their targets, follow the others in a
                              * what-if; that of the cycles is the last */
    size_t n_followers;
    struct model_correlation *correlations;
    size_t n_correlations;
};

/* Checks a model file's document and reads it. -EINVAL with the cause if it is not one, or is of a
 * later version. The document itself, which also holds each fit's report, is what to store and
 * serve: {version, app, fitted, inputs, correlations, models: [{target, kind, form, rows,
 * error_percent, mean_error_percent, ranking: [{counter, share_percent}], terms, notes}]}. */
int model_set_from_json(const json_t *document, struct model_set **set, struct error *error);

/* The document, without the reports. */
json_t *model_set_to_json(const struct model_set *set);

struct model_set *model_set_new(void);
void model_set_free(struct model_set *set);
DEFINE_AUTO(struct model_set *, model_set_free)
#define AUTO_MODEL_SET AUTO(model_set_free)
void model_release(struct model *model);
#define AUTO_MODEL __attribute__((cleanup(model_release)))

void model_spread_release(struct model_spread *spread);

/* The design's terms, the frequency, the core count, and last the model's own error. */
static inline size_t model_spread_columns(const struct model_spread *spread)
{
    return spread->design->n_terms + 3;
}

/* The index of the input of exactly that name, or -1. */
int model_find_input(const struct model_set *set, const char *name);

/* The followers, and then the targets' models; NULL after the last. */
const struct model *model_nth(const struct model_set *set, size_t n);

/* The model that the input follows in a what-if; NULL for none, and for input -1. */
const struct model *model_follower(const struct model_set *set, int input);

static inline bool model_input_is_count(const struct model_input *input)
{
    return input->role == INPUT_COUNTER || input->role == INPUT_CYCLES;
}

/* Whether a frequency or core count varied enough in training to learn its effect. */
static inline bool model_input_varies(const struct model_input *input)
{
    return input->most > 1.02 * input->least;
}

/* The frequency times the power of 1,000 that brings it near the trained ones, if there is one. */
double model_match_frequency(const struct model_input *input, double ghz);

/* The first model of that kind, or NULL. */
const struct model *model_of_kind(const struct model_set *set, int kind);

/* The first model whose target has that name, in any case; or NULL. */
const struct model *model_of_target(const struct model_set *set, const char *target);

/* The term's input / per. A rate over no cycles is 0. */
double model_term_base(const struct model_term *term, const double *row);

/* Each of the model's terms, without its coefficient; for a product, as it enters the sum. */
void model_term_values(const struct model_set *set, const struct model *model, const double *row,
                       double *values);

/* NAN if the row lacks an input that the model uses. */
double model_predict(const struct model_set *set, const struct model *model, const double *row);

bool model_uses(const struct model_set *set, const struct model *model, int input);

/* Whether the row is outside what the model was trained on; if so, appends how to `why`. */
bool model_is_outside(const struct model_set *set, const struct model *model, const double *row,
                      struct buf *why);

/* Appends the term as a formula, without its coefficient. */
void model_term_describe(const struct model_set *set, const struct model_term *term,
                         struct buf *out);
