/* Arithmetic over named operands, compiled once to postfix steps. */
#pragma once

#include "lib/util/error.h"

#define FORMULA_STEP_LIMIT 1024
#define FORMULA_OPERAND_LIMIT 64
#define FORMULA_DEPTH_LIMIT 64

enum { STEP_CONSTANT = 'k', STEP_OPERAND = 'v' };

struct formula_step {
    int kind; /* one of the above, or the character of an operator: + - * / */
    size_t operand;
    double constant;
};

/* A zeroed one is empty. An operand may be listed and unused. */
struct formula {
    struct formula_step *steps;
    size_t n_steps;
    char **operands; /* distinct under name_equal() */
    size_t n_operands;
};

void formula_release(struct formula *formula);
#define AUTO_FORMULA AUTO_RELEASE(formula_release)
#define AUTO_RELEASE(release) __attribute__((cleanup(release)))

/* Infix with the usual precedence, from left to right. A name may hold hyphens (`a-b` is one name
 * and `a - b` a difference, but `N0-N1` is a difference too); any other name goes in braces.
 * Both parsers fill an empty formula, which the caller releases even after a failure. */
int formula_parse_infix(const char *text, struct formula *formula, struct error *error);

/* PAPI's postfix: tokens between `|`. */
int formula_parse_postfix(const char *text, struct formula *formula, struct error *error);

/* Building by hand, in postfix order. Finish with formula_check(). */
size_t formula_list_operand(struct formula *formula, const char *name);
void formula_push_operand(struct formula *formula, const char *name);
void formula_push_constant(struct formula *formula, double constant);
void formula_push_operator(struct formula *formula, int symbol);
void formula_append(struct formula *formula, const struct formula *part);

/* Whether it gives exactly one value, within the limits. The functions below need that. */
int formula_check(const struct formula *formula, struct error *error);

/* NAN where a value that it uses is NAN or a divisor is zero. */
double formula_eval(const struct formula *formula, const double *values);

/* Whether it is a weighted sum of its operands; if so, gives the weight of each. */
bool formula_weights(const struct formula *formula, double *weights);

/* As infix, which formula_parse_infix() reads back; a NAN constant, which only an unknown
 * CPU frequency gives, is PAPI's #. The caller frees it. */
char *formula_format(const struct formula *formula);

/* The k of PAPI's operand `Nk`, or -1 for any other name. */
int formula_term_number(const char *name);
