#include "lib/events/formula.h"

#include <ctype.h>

#include "lib/events/names.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

void formula_release(struct formula *formula)
{
    for (size_t i = 0; i < formula->n_operands; i++)
        free(formula->operands[i]);
    free(formula->operands);
    free(formula->steps);
    *formula = (struct formula){0};
}

size_t formula_list_operand(struct formula *formula, const char *name)
{
    for (size_t i = 0; i < formula->n_operands; i++)
        if (name_equal(formula->operands[i], name))
            return i;
    *APPEND(formula->operands, formula->n_operands) = xstrdup(name);
    return formula->n_operands - 1;
}

void formula_push_operand(struct formula *formula, const char *name)
{
    *APPEND(formula->steps, formula->n_steps) =
        (struct formula_step){STEP_OPERAND, .operand = formula_list_operand(formula, name)};
}

void formula_push_constant(struct formula *formula, double constant)
{
    *APPEND(formula->steps, formula->n_steps) =
        (struct formula_step){STEP_CONSTANT, .constant = constant};
}

void formula_push_operator(struct formula *formula, int symbol)
{
    APPEND(formula->steps, formula->n_steps)->kind = symbol;
}

void formula_append(struct formula *formula, const struct formula *part)
{
    for (size_t i = 0; i < part->n_steps; i++)
        if (part->steps[i].kind == STEP_OPERAND)
            formula_push_operand(formula, part->operands[part->steps[i].operand]);
        else
            *APPEND(formula->steps, formula->n_steps) = part->steps[i];
}

static bool is_value(const struct formula_step *step)
{
    return step->kind == STEP_CONSTANT || step->kind == STEP_OPERAND;
}

static int check_size(const struct formula *formula, struct error *error)
{
    if (formula->n_steps > FORMULA_STEP_LIMIT)
        return FAIL(error, E2BIG, "the formula has over %d steps", FORMULA_STEP_LIMIT);
    if (formula->n_operands > FORMULA_OPERAND_LIMIT)
        return FAIL(error, E2BIG, "the formula has over %d operands", FORMULA_OPERAND_LIMIT);
    return 0;
}

static int too_deep(struct error *error)
{
    return FAIL(error, E2BIG, "the formula is nested over %d deep", FORMULA_DEPTH_LIMIT);
}

int formula_check(const struct formula *formula, struct error *error)
{
    int depth = 0;
    for (size_t i = 0; i < formula->n_steps; i++) {
        depth += is_value(&formula->steps[i]) ? 1 : -1;
        if (depth < 1)
            return FAIL(error, EINVAL, "the operator %c lacks an operand", formula->steps[i].kind);
        if (depth > FORMULA_DEPTH_LIMIT)
            return too_deep(error);
    }
    if (!depth)
        return FAIL(error, EINVAL, "the formula is empty");
    if (depth > 1)
        return FAIL(error, EINVAL, "the formula lacks an operator: it leaves %d values", depth);
    return check_size(formula, error);
}

int formula_term_number(const char *name)
{
    int64_t number;
    bool found = toupper((unsigned char)name[0]) == 'N' && isdigit((unsigned char)name[1]) &&
                 text_to_int(name + 1, 0, INT32_MAX, &number);
    return found ? (int)number : -1;
}

/* The length of the bare name that starts `text`. */
static size_t name_length(const char *text)
{
    const unsigned char *name = (const unsigned char *)text;
    if (*name == '#')
        return 1;
    if (!isalpha(*name) && *name != '_')
        return 0;
    size_t length = 1 + strspn(text + 1, "0123456789");
    if (toupper(*name) == 'N' && length > 1 && name[length] == '-')
        return length;
    while (isalnum(name[length]) || (name[length] && strchr("_.:", name[length])) ||
           (name[length] == '-' && isalpha(name[length + 1])))
        length++;
    return length;
}

struct parser {
    const char *at;
    struct formula *formula;
    struct error *error;
    int depth;
};

static char peek(struct parser *parser)
{
    parser->at += strspn(parser->at, " \t");
    return *parser->at;
}

static int expected(const struct parser *parser, const char *what)
{
    if (!*parser->at)
        return FAIL(parser->error, EINVAL, "the formula ends where %s should follow", what);
    return FAIL(parser->error, EINVAL, "the formula needs %s at \"%.20s\"", what, parser->at);
}

static int parse_value(struct parser *parser)
{
    char first = peek(parser);
    if (isdigit((unsigned char)first) || first == '.') {
        char *end;
        double constant = strtod(parser->at, &end);
        if (end == parser->at || !isfinite(constant))
            return expected(parser, "a finite number");
        formula_push_constant(parser->formula, constant);
        parser->at = end;
    } else {
        bool braced = first == '{';
        size_t length = braced ? strcspn(parser->at + 1, "}") : name_length(parser->at);
        if (!length)
            return expected(parser, "a number, a name or (");
        if (braced && !parser->at[length + 1])
            return FAIL(parser->error, EINVAL, "the formula has a { without its }");
        AUTO_FREE char *name = xstrndup(parser->at + braced, length);
        formula_push_operand(parser->formula, name);
        parser->at += length + (braced ? 2 : 0);
    }
    return check_size(parser->formula, parser->error);
}

static int parse_chain(struct parser *parser, bool sum);

static int parse_factor(struct parser *parser)
{
    char first = peek(parser);
    if (first != '(' && first != '-')
        return parse_value(parser);
    if (++parser->depth > FORMULA_DEPTH_LIMIT)
        return too_deep(parser->error);
    parser->at++;
    int result;
    if (first == '-') {
        formula_push_constant(parser->formula, 0);
        result = parse_factor(parser);
        formula_push_operator(parser->formula, '-');
    } else if ((result = parse_chain(parser, true)) == 0) {
        if (peek(parser) != ')')
            return expected(parser, "an operator or )");
        parser->at++;
    }
    parser->depth--;
    return result;
}

/* A sum of products, or a product of factors. */
static int parse_chain(struct parser *parser, bool sum)
{
    for (char symbol = 0;; parser->at++) {
        int result = sum ? parse_chain(parser, false) : parse_factor(parser);
        if (result < 0)
            return result;
        if (symbol)
            formula_push_operator(parser->formula, symbol);
        symbol = peek(parser);
        if (!symbol || !strchr(sum ? "+-" : "*/", symbol))
            return 0;
    }
}

int formula_parse_infix(const char *text, struct formula *formula, struct error *error)
{
    struct parser parser = {text, formula, error};
    int result = parse_chain(&parser, true);
    if (result < 0)
        return result;
    return peek(&parser) ? expected(&parser, "an operator") : formula_check(formula, error);
}

int formula_parse_postfix(const char *text, struct formula *formula, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *token; (token = strsep(&rest, "|"));) {
        token = text_trim(token);
        double constant;
        if (!*token)
            continue;
        if (!token[1] && strchr("+-*/", *token))
            formula_push_operator(formula, *token);
        else if (text_to_double(token, &constant))
            formula_push_constant(formula, constant);
        else if (name_length(token) == strlen(token))
            formula_push_operand(formula, token);
        else
            return FAIL(error, EINVAL, "\"%.40s\" is no postfix token; put | between tokens",
                        token);
        if (check_size(formula, error) < 0)
            return -E2BIG;
    }
    return formula_check(formula, error);
}

static double apply(int symbol, double a, double b)
{
    return symbol == '+' ? a + b : symbol == '-' ? a - b : symbol == '*' ? a * b : ratio(a, b);
}

double formula_eval(const struct formula *formula, const double *values)
{
    double stack[FORMULA_DEPTH_LIMIT], top = NAN;
    size_t depth = 0;
    for (size_t i = 0; i < formula->n_steps; i++) {
        const struct formula_step *step = &formula->steps[i];
        if (is_value(step)) {
            stack[depth++] = top;
            top = step->kind == STEP_CONSTANT ? step->constant : values[step->operand];
        } else if (depth) {
            top = apply(step->kind, stack[--depth], top);
        }
    }
    return isfinite(top) ? top : NAN;
}

/* Whether no operand is multiplied or divided by another. */
static bool is_affine(const struct formula *formula)
{
    bool varies[FORMULA_DEPTH_LIMIT] = {0};
    size_t depth = 0;
    for (size_t i = 0; i < formula->n_steps; i++) {
        int kind = formula->steps[i].kind;
        if (is_value(&formula->steps[i])) {
            varies[depth++] = kind == STEP_OPERAND;
        } else if (depth > 1 && varies[--depth]) {
            if (kind == '/' || (kind == '*' && varies[depth - 1]))
                return false;
            varies[depth - 1] = true;
        }
    }
    return true;
}

bool formula_weights(const struct formula *formula, double *weights)
{
    double values[FORMULA_OPERAND_LIMIT] = {0};
    if (!is_affine(formula) || formula_eval(formula, values) != 0)
        return false;
    for (size_t i = 0; i < formula->n_operands; i++) {
        values[i] = 1;
        weights[i] = formula_eval(formula, values);
        values[i] = 0;
    }
    return true;
}

static int precedence(const struct formula_step *step)
{
    return is_value(step) ? 2 : step->kind == '*' || step->kind == '/';
}

/* Writes the expression that ends at `last`, in parentheses if it binds less than `least`. */
static void format_from(const struct formula *formula, size_t last, int least, struct buf *out)
{
    const struct formula_step *step = &formula->steps[last];
    if (step->kind == STEP_CONSTANT) {
        if (isnan(step->constant))
            buf_putc(out, '#');
        else
            buf_printf(out, "%.15g", step->constant);
    } else if (step->kind == STEP_OPERAND) {
        const char *name = formula->operands[step->operand];
        bool bare = name_length(name) == strlen(name);
        buf_printf(out, "%s%s%s", bare ? "" : "{", name, bare ? "" : "}");
    } else {
        size_t right = last;
        for (int needed = 1; needed;)
            needed += is_value(&formula->steps[--right]) ? -1 : 1;
        bool enclose = precedence(step) < least;
        buf_puts(out, enclose ? "(" : "");
        format_from(formula, right - 1, precedence(step), out);
        buf_printf(out, " %c ", step->kind);
        format_from(formula, last - 1, precedence(step) + 1, out);
        buf_puts(out, enclose ? ")" : "");
    }
}

char *formula_format(const struct formula *formula)
{
    struct buf out = {0};
    format_from(formula, formula->n_steps - 1, 0, &out);
    return buf_take(&out);
}
