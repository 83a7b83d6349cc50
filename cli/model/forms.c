#include "cli/model/forms.h"

#include "lib/util/alloc.h"

#define POWER (1U << KIND_POWER | 1U << KIND_ENERGY | 1U << KIND_OTHER)
#define RUNTIME (1U << KIND_RUNTIME | 1U << KIND_OTHER)

/* Bounds on the terms of a form, which bound the time that cross-validation takes. */
#define ALL MODEL_MAX_TERMS
#define MANY 108
#define FEW 72

const struct form forms[] = {
    {"linear", "a cost for each event per second, and f^3", POWER, BASIS_PER_SECOND,
     .frequency = {1, {3}}, .counter = {1, {0}}, .max_terms = ALL},
    {"rate", "a cost for each event per second that grows with f^2, and f^3", POWER,
     BASIS_PER_SECOND, .frequency = {1, {3}}, .counter = {2, {0, 2}}, .non_negative = true,
     .max_terms = MANY},
    {"voltage", "a cost for each event per second that follows the voltage curve", POWER,
     BASIS_PER_SECOND, .frequency = {4, {1, 2, 3, 4}}, .counter = {4, {0, 1, 2, 4}},
     .max_terms = FEW},
    {"root", "rates and their square roots, for costs that level off under load", POWER,
     BASIS_PER_SECOND, .frequency = {4, {1, 2, 3, 4}}, .counter = {3, {0, 2, 4}}, .roots = true,
     .max_terms = FEW},
    {"curve", "a curve for each rate, with bends where the data has them", POWER, BASIS_PER_SECOND,
     .frequency = {4, {1, 2, 3, 4}}, .counter = {3, {0, 2, 4}}, .roots = true, .knots = true,
     .max_terms = FEW},
    {"per-cycle", "a cost for each event per cycle, and f^3", POWER, BASIS_PER_CYCLE,
     .frequency = {1, {3}}, .counter = {1, {0}}, .max_terms = FEW},
    {"mummi", "MuMMI's: selected events per cycle, and f^3", POWER, BASIS_PER_CYCLE,
     .frequency = {1, {3}}, .counter = {1, {0}}, .non_negative = true, .published = true,
     .max_terms = FEW},

    {"rate", "a time for each event, part of which shrinks with the frequency and the cores",
     RUNTIME, BASIS_COUNTS, .frequency = {1, {-1}}, .counter = {2, {0, -1}}, .cores = -1,
     .non_negative = true, .max_terms = MANY},
    {"linear", "a time for each event, of either sign, and 1/f", RUNTIME, BASIS_COUNTS,
     .frequency = {1, {-1}}, .counter = {1, {0}}, .max_terms = ALL},
    {"root", "a time for each event and for its square root", 1U << KIND_RUNTIME, BASIS_COUNTS,
     .frequency = {1, {-1}}, .counter = {2, {0, -1}}, .cores = -1, .roots = true, .max_terms = FEW},
    {"per-cycle", "time per cycle from events per cycle, and 1/f", RUNTIME, BASIS_PER_CYCLE,
     .times_cycles = true, .frequency = {1, {-1}}, .counter = {1, {0}}, .cores = -1,
     .max_terms = FEW},
    {"per-cycle", "a cost for each event per cycle, and 1/f", RUNTIME, BASIS_PER_CYCLE,
     .frequency = {1, {-1}}, .counter = {1, {0}}, .max_terms = FEW},
    {"mummi", "MuMMI's: time per cycle from selected events per cycle, and 1/f", RUNTIME,
     BASIS_PER_CYCLE, .times_cycles = true, .frequency = {1, {-1}}, .counter = {1, {0}},
     .cores = -1, .non_negative = true, .published = true, .max_terms = FEW},
    {"mummi", "MuMMI's: selected events per cycle, and 1/f", RUNTIME, BASIS_PER_CYCLE,
     .frequency = {1, {-1}}, .counter = {1, {0}}, .non_negative = true, .published = true,
     .max_terms = FEW},

    {"rate", "a cost for each second, and for each event one that grows with f^2", 1U << KIND_OTHER,
     BASIS_PER_SECOND, .times_duration = true, .frequency = {1, {3}}, .counter = {2, {0, 2}},
     .non_negative = true, .max_terms = MANY},

    /* A wait for memory takes a fixed time, and so more cycles at a higher frequency. */
    {"rate", "cycles for each event, which may grow with the frequency and the cores",
     1U << KIND_CYCLES, BASIS_COUNTS, .frequency = {1, {1}}, .counter = {2, {0, 1}}, .cores = 1,
     .non_negative = true, .max_terms = MANY},

    {"product", "a product of powers of the counts, the frequency and the cores",
     1U << KIND_RUNTIME | 1U << KIND_CYCLES, BASIS_COUNTS, .frequency = {1, {1}},
     .counter = {1, {0}}, .product = true, .max_terms = FEW},
    {0},
};

bool form_suits(const struct form *form, const struct problem *problem)
{
    if (!(form->kinds & 1U << problem->kind) ||
        (form->basis == BASIS_PER_CYCLE && problem->set->role[INPUT_CYCLES] < 0) ||
        (form->times_duration && problem->set->role[INPUT_DURATION] < 0))
        return false;
    if (form->product && !problem->selects)
        return false;
    if (problem->form)
        return streq(form->name, problem->form);
    /* Without a frequency this is the linear form again. */
    return !streq(form->name, "voltage") || problem_has(problem, INPUT_FREQUENCY);
}

int form_per(const struct form *form, const struct problem *problem)
{
    if (form->basis == BASIS_COUNTS)
        return -1;
    return problem->set->role[form->basis == BASIS_PER_CYCLE ? INPUT_CYCLES : INPUT_DURATION];
}

int form_times(const struct form *form, const struct problem *problem)
{
    if (form->times_cycles)
        return problem->set->role[INPUT_CYCLES];
    return problem->kind == KIND_ENERGY || form->times_duration ? problem->set->role[INPUT_DURATION]
                                                                : -1;
}

static void add_term(const struct form *form, const struct problem *problem, struct model_term term,
                     struct model *model)
{
    if (term.frequency_power != 0 && !problem_has(problem, INPUT_FREQUENCY))
        return;
    *APPEND(model->terms, model->n_terms) = term;
    term.cores_power = form->cores;
    if (form->cores != 0 && problem_has(problem, INPUT_CORES))
        *APPEND(model->terms, model->n_terms) = term;
}

void form_add_base(const struct form *form, const struct problem *problem, struct model *model)
{
    struct model_term term = plain_term(-1, -1);
    add_term(form, problem, term, model);
    for (size_t i = 0; i < form->frequency.count; i++) {
        term.frequency_power = form->frequency.values[i];
        add_term(form, problem, term, model);
    }
    /* What each further core adds: its idle power, or the time to keep it in step. */
    term = plain_term(-1, -1);
    term.cores_power = 1;
    if (problem_has(problem, INPUT_CORES) && !form->published && form->cores != 1)
        *APPEND(model->terms, model->n_terms) = term;
}

void form_add_counter(const struct form *form, const struct problem *problem, int input,
                      const double *knots, size_t n_knots, struct model *model)
{
    const struct model_term plain = plain_term(input, form_per(form, problem));
    if (input == plain.per || (form->product && !(problem->set->inputs[input].least > 0)))
        return;
    struct model_term term = plain;
    for (size_t i = 0; i < form->counter.count; i++) {
        term.frequency_power = form->counter.values[i];
        add_term(form, problem, term, model);
    }
    term = plain;
    term.power = 0.5;
    if (form->roots)
        add_term(form, problem, term, model);
    term = plain;
    for (size_t i = 0; form->knots && i < n_knots; i++) {
        term.cap = knots[i];
        add_term(form, problem, term, model);
    }
}

const struct form *form_named(const char *name, int kind)
{
    const struct form *form = forms;
    unsigned bit = 1U << (kind == KIND_CYCLES ? KIND_RUNTIME : kind);
    while (!(form->kinds & bit) || !streq(form->name, name))
        form++;
    return form;
}
