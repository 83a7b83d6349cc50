#include "lib/events/formula.h"
#include "lib/util/alloc.h"
#include "lib/util/buf.h"
#include "tests/unit/check.h"

static const double values[] = {1000, 100, 5000, 300};

static double value_of(const char *text, bool infix)
{
    AUTO_FORMULA struct formula formula = {0};
    assert_int_equal((infix ? formula_parse_infix : formula_parse_postfix)(text, &formula, NULL),
                     0);
    double bound[FORMULA_OPERAND_LIMIT];
    for (size_t i = 0; i < formula.n_operands; i++) {
        int number = formula_term_number(formula.operands[i]);
        bound[i] = number >= 0 && number < (int)ARRAY_LEN(values) ? values[number] : NAN;
    }
    return formula_eval(&formula, bound);
}

static void operators_group_from_the_left(UNUSED void **state)
{
    assert_near(value_of("N0/N1*100", true), 1000, 0);
    assert_near(value_of("N0-N1-N3", true), 600, 0);
    assert_near(value_of("N1 / (N0 - -2*N1*5) + .5e0", true), 0.55, 1e-15);
    assert_near(value_of("N0|N1|-|N2|+|N3|-", false), 5600, 0);
    assert_near(value_of("|N1|N0|/|", false), 0.1, 0);
}

static void missing_operands_and_zero_divisors_give_nothing(UNUSED void **state)
{
    assert_missing(value_of("N0 + 0 * absent", true));
    assert_missing(value_of("N0 / (N1 - 100)", true));
    assert_missing(value_of("1 / (1 / 0)", true));
    assert_missing(value_of("1e308 * N0", true));
}

static void broken_formulas_name_the_cause(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"N0 +", "ends where a number"},      {"(N0", "an operator or )"},
        {"N0 N1", "an operator at \"N1\""},   {"N0 ^ 2", "at \"^ 2\""},
        {"{msr/tsc/", "without its }"},       {"1e999", "finite"},
        {"N0|+|", "+ lacks an operand"},      {"N0|N1|", "leaves 2 values"},
        {"N0 N1 +|", "put | between tokens"}, {"|", "empty"}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FORMULA struct formula formula = {0};
        struct error error;
        const char *text = cases[i][0];
        assert_true((strchr(text, '|') ? formula_parse_postfix
                                       : formula_parse_infix)(text, &formula, &error) < 0);
        assert_contains(error.text, cases[i][1]);
    }
}

static void limits_are_refused(UNUSED void **state)
{
    static const char *const pieces[] = {"(", "-", "1+"};
    for (size_t i = 0; i < ARRAY_LEN(pieces); i++) {
        AUTO_BUF struct buf text = {0};
        for (int k = 0; k < 100000; k++)
            buf_puts(&text, pieces[i]);
        AUTO_FORMULA struct formula formula = {0};
        assert_int_equal(formula_parse_infix(text.data, &formula, NULL), -E2BIG);
    }
}

static void only_weighted_sums_have_weights(UNUSED void **state)
{
    double weights[2];
    AUTO_FORMULA struct formula sum = {0};
    assert_int_equal(formula_parse_infix("(page-faults - 3*{msr/tsc/}) / 4", &sum, NULL), 0);
    assert_true(formula_weights(&sum, weights));
    assert_near(weights[0], 0.25, 0);
    assert_near(weights[1], -0.75, 0);
    static const char *const others[] = {"a * b", "2 / a", "a + 1", "a / 0", "a / (b + 1)"};
    for (size_t i = 0; i < ARRAY_LEN(others); i++) {
        AUTO_FORMULA struct formula formula = {0};
        assert_int_equal(formula_parse_infix(others[i], &formula, NULL), 0);
        assert_false(formula_weights(&formula, weights));
    }
}

/* Writes a random expression as postfix, and computes it directly. */
static double random_postfix(uint64_t *seed, int depth, struct buf *text)
{
    if (!depth || !random_below(seed, 4)) {
        int term = (int)random_below(seed, ARRAY_LEN(values));
        buf_printf(text, "N%d|", term);
        return values[term];
    }
    double a = random_postfix(seed, depth - 1, text), b = random_postfix(seed, depth - 1, text);
    uint64_t symbol = random_below(seed, 4);
    buf_printf(text, "%c|", "+-*/"[symbol]);
    return (double[]){a + b, a - b, a * b, b != 0 ? a / b : NAN}[symbol];
}

static void random_formulas_survive_formatting(UNUSED void **state)
{
    uint64_t seed = 5;
    for (int i = 0; i < 2000; i++) {
        AUTO_BUF struct buf postfix = {0};
        double expected = random_postfix(&seed, 4, &postfix);
        AUTO_FORMULA struct formula formula = {0};
        assert_int_equal(formula_parse_postfix(postfix.data, &formula, NULL), 0);
        AUTO_FREE char *infix = formula_format(&formula);
        if (isnan(expected)) {
            assert_missing(value_of(infix, true));
        } else {
            assert_near(value_of(postfix.data, false), expected, fabs(expected) * 1e-9);
            assert_near(value_of(infix, true), expected, fabs(expected) * 1e-9);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_group_from_the_left),
        cmocka_unit_test(missing_operands_and_zero_divisors_give_nothing),
        cmocka_unit_test(broken_formulas_name_the_cause),
        cmocka_unit_test(limits_are_refused),
        cmocka_unit_test(only_weighted_sums_have_weights),
        cmocka_unit_test(random_formulas_survive_formatting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
