/* The forms that a model can take, and their terms. */
#pragma once

#include "cli/model/problem.h"

#define FORM_NAMES "auto, mummi, rate, linear, voltage, root, curve, product or per-cycle"
#define FORM_MAX_KNOTS 7

enum basis { BASIS_COUNTS, BASIS_PER_SECOND, BASIS_PER_CYCLE };

struct exponents {
    size_t count;
    double values[4];
};

/* Several may share a name: they are that form for different kinds of target. */
struct form {
    const char *name;
    const char *about;
    unsigned kinds;             /* a bit for each that it suits */
    int basis;                  /* enum basis */
    bool times_cycles;          /* it models the target per cycle */
    bool times_duration;        /* it models the target per second, as all do for an energy */
    struct exponents frequency; /* of f by itself */
    struct exponents counter;   /* of the f that multiplies each counter */
    double cores;               /* not 0: each term also comes times the cores to this power */
    bool roots, knots;
    bool product; /* the target is a product of powers of the inputs */
    bool non_negative;
    bool published; /* MuMMI's selection, and plain least squares */
    size_t max_terms;
};

/* Simplest first; ends with a NULL name. */
extern const struct form forms[];

/* Whether the form is one to try, given the kind of target, the inputs and the user's choice. */
bool form_suits(const struct form *form, const struct problem *problem);

/* The input that each counter is divided by, or that the whole sum is multiplied by; or -1. */
int form_per(const struct form *form, const struct problem *problem);
int form_times(const struct form *form, const struct problem *problem);

/* The terms that have no counter, the constant first. Appends to model->terms. */
void form_add_base(const struct form *form, const struct problem *problem, struct model *model);

/* The terms of one counter; `knots` are rates at which its curve may bend. */
void form_add_counter(const struct form *form, const struct problem *problem, int input,
                      const double *knots, size_t n_knots, struct model *model);

/* The first form of that name for the kind. Every kind has a "linear" and a "rate". */
const struct form *form_named(const char *name, int kind);
