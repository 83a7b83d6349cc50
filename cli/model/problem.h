/* What one model is fitted to. */
#pragma once

#include "lib/model/model.h"

/* The kind of a model of cycles, or of another count of time, while it is fitted. */
enum { KIND_CYCLES = KIND_OTHER + 1 };

struct problem {
    const struct model_set *set; /* only its inputs are used */
    const double *rows;          /* one value for each input, row by row */
    const bool *usable;          /* for each input: whether a term may count it */
    const double *target;        /* for each row */
    const int *groups;           /* for each row, below n_groups; NULL for none */
    size_t n_groups;
    int kind;
    const char *form; /* NULL to choose among all */
    bool selects;     /* false to keep every counter, and the published forms to the letter */
};

/* Some of a problem's rows, by index. */
struct rows {
    size_t *at;
    size_t count;
};

static inline void rows_release(struct rows *rows)
{
    free(rows->at);
}
#define AUTO_ROWS __attribute__((cleanup(rows_release)))

static inline const double *problem_row(const struct problem *problem, size_t row)
{
    return problem->rows + row * problem->set->n_inputs;
}

static inline bool problem_has(const struct problem *problem, int role)
{
    return problem->set->role[role] >= 0 && problem->usable[problem->set->role[role]];
}

/* A term that is just input / per. */
static inline struct model_term plain_term(int input, int per)
{
    return (struct model_term){.input = input,
                               .per = per,
                               .cap = INFINITY,
                               .power = 1,
                               .least = -INFINITY,
                               .most = INFINITY};
}
