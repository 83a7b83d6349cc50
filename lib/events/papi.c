/* PAPI's papi_events.csv. */
#include "lib/events/definitions.h"
#include "lib/events/generic.h"
#include "lib/events/text_lines.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define PMU_LIST_LIMIT 1024

enum derivation { PLAIN, COMPOUND, ADD, SUBTRACT, PER_SECOND, ADD_PER_SECOND, POSTFIX, INFIX };
static const char *const derivations[] = {"NOT_DERIVED",     "DERIVED_CMPD", "DERIVED_ADD",
                                          "DERIVED_SUB",     "DERIVED_PS",   "DERIVED_ADD_PS",
                                          "DERIVED_POSTFIX", "DERIVED_INFIX"};

struct reader {
    struct definitions *definitions;
    const char *file;
    struct lines lines;
    bool in_heading;   /* the last record was a CPU line */
    bool skipping;     /* the block is not for a CPU */
    const char *other; /* a CPU of the block, unless it applies here */
    size_t usable;
};

static bool is_text_keyword(const char *field)
{
    return name_equal(field, "NOTE") || name_equal(field, "LDESC") || name_equal(field, "SDESC");
}

static int check_name(const char *name, struct error *error)
{
    if (strlen(name) > NAME_LIMIT)
        return FAIL(error, EINVAL, "a name is over %d characters long", NAME_LIMIT);
    if (strpbrk(name, " \t") && !strchr(name, '/'))
        return FAIL(error, EINVAL, "\"%.80s\" holds a space: a comma or a line break is missing",
                    name);
    return 0;
}

/* Gives the number of fields that it took. The commas of pmu/a=1,b=2/ need no quotes. */
static int read_terms(char **fields, int count, struct texts *terms, struct error *error)
{
    int at = 0;
    while (at < count && *fields[at] != '#' && !is_text_keyword(fields[at])) {
        AUTO_BUF struct buf term = {0};
        buf_puts(&term, fields[at++]);
        while (strchr(term.data, '/') && strchr(term.data, '/') == strrchr(term.data, '/')) {
            if (at == count)
                return FAIL(error, EINVAL, "the term \"%.80s\" lacks its closing /", term.data);
            buf_printf(&term, ",%s", fields[at++]);
        }
        if (check_name(term.data, error) < 0)
            return -EINVAL;
        texts_add(terms, term.data);
    }
    return terms->count ? at : FAIL(error, EINVAL, "it names no event to count");
}

static void read_texts(char **fields, int count, struct definition *definition)
{
    for (int at = 0; at < count && is_text_keyword(fields[at]);) {
        const char *keyword = fields[at++];
        AUTO_BUF struct buf text = {0};
        for (; at < count && !is_text_keyword(fields[at]); at++)
            buf_printf(&text, "%s%s", text.length ? ", " : "", fields[at]);
        if (name_equal(keyword, "NOTE"))
            replace_string(&definition->note, text.data);
        else if (name_equal(keyword, "LDESC") || !definition->description)
            replace_string(&definition->description, text.data);
    }
}

static int bind_terms(const struct formula *written, const struct texts *terms,
                      struct formula *formula, struct error *error)
{
    for (size_t i = 0; i < written->n_steps; i++) {
        const struct formula_step *step = &written->steps[i];
        if (step->kind != STEP_OPERAND) {
            *APPEND(formula->steps, formula->n_steps) = *step;
            continue;
        }
        const char *name = written->operands[step->operand];
        int number = formula_term_number(name);
        if (!streq(name, MAX_HZ_OPERAND) && (number < 0 || (size_t)number >= terms->count))
            return FAIL(error, EINVAL, "the formula uses %.40s, but its terms are N0 to N%zu", name,
                        terms->count - 1);
        formula_push_operand(formula, number < 0 ? name : terms->items[number]);
    }
    return 0;
}

static void push_chain(struct formula *formula, const struct texts *terms, size_t first, size_t end,
                       int symbol)
{
    for (size_t i = first; i < end; i++) {
        formula_push_operand(formula, terms->items[i]);
        if (i > first)
            formula_push_operator(formula, symbol);
    }
}

static int derive(enum derivation derivation, const char *text, const struct texts *terms,
                  struct formula *formula, struct error *error)
{
    for (size_t i = 0; i < terms->count; i++)
        formula_list_operand(formula, terms->items[i]);
    if (derivation == POSTFIX || derivation == INFIX) {
        AUTO_FORMULA struct formula written = {0};
        int result = derivation == INFIX ? formula_parse_infix(text, &written, error)
                                         : formula_parse_postfix(text, &written, error);
        if (result < 0 || bind_terms(&written, terms, formula, error) < 0)
            return -EINVAL;
    } else if (derivation == PER_SECOND || derivation == ADD_PER_SECOND) {
        if (terms->count < 2)
            return FAIL(error, EINVAL, "%s needs cycles and then an event",
                        derivations[derivation]);
        push_chain(formula, terms, 1, derivation == PER_SECOND ? 2 : terms->count, '+');
        formula_push_operand(formula, MAX_HZ_OPERAND);
        formula_push_operator(formula, '*');
        formula_push_operand(formula, terms->items[0]);
        formula_push_operator(formula, '/');
    } else {
        bool all = derivation == ADD || derivation == SUBTRACT;
        push_chain(formula, terms, 0, all ? terms->count : 1, derivation == ADD ? '+' : '-');
    }
    return formula_check(formula, error);
}

/* `fields` are those after the name. */
static int read_body(char **fields, int count, struct definition *definition, struct error *error)
{
    struct nearest nearest = {count ? fields[0] : ""};
    if (name_equal(nearest.wanted, "NOT_AVAILABLE")) {
        if (count != 2)
            return FAIL(error, EINVAL, "NOT_AVAILABLE takes the reason, in quotes");
        definition->absence = xstrdup(fields[1]);
        return 0;
    }
    size_t derivation = 0;
    while (derivation < ARRAY_LEN(derivations) &&
           !name_equal(nearest.wanted, derivations[derivation]))
        derivation++;
    if (derivation == ARRAY_LEN(derivations)) {
        for (size_t i = 0; i < ARRAY_LEN(derivations); i++)
            nearest_offer(&nearest, derivations[i]);
        error_format(error, "\"%.40s\" is no type such as NOT_DERIVED", nearest.wanted);
        nearest_suggest(&nearest, error);
        return -EINVAL;
    }
    int at = derivation >= POSTFIX ? 2 : 1;
    if (count < at)
        return FAIL(error, EINVAL, "the formula is missing");
    AUTO_TEXTS struct texts terms = {0};
    int taken = read_terms(fields + at, count - at, &terms, error);
    if (taken < 0)
        return taken;
    read_texts(fields + at + taken, count - at - taken, definition);
    return derive((enum derivation)derivation, fields[at - 1], &terms, &definition->formula, error);
}

/* Our own table gives names to raw codes, and shows those names in formulas. */
static void name_raw_code(struct definition *definition)
{
    const struct formula *formula = &definition->formula;
    if (formula->n_steps != 1 || name_after(definition->name, "PAPI_"))
        return;
    const char *term = formula->operands[0];
    struct generic_event event;
    if (text_after(term, "cpu/") || (*term == 'r' && generic_find(term, &event))) {
        definition->encoding = xstrdup(term);
        formula_release(&definition->formula);
    }
}

static int read_definition(struct reader *reader, char **fields, int count, struct error *error)
{
    reader->in_heading = false;
    if (reader->skipping)
        return 0;
    struct error cause = {"the name is missing"};
    if (count < 2 || check_name(fields[1], &cause) < 0) {
        definitions_complain(reader->definitions, reader->file, reader->lines.number, "%s",
                             cause.text);
        return 0;
    }
    struct definition definition = {xstrdup(fields[1]), .file = reader->file,
                                    .line = reader->lines.number};
    if (read_body(fields + 2, count - 2, &definition, &cause) < 0) {
        formula_release(&definition.formula);
        definition.problem = xstrdup(cause.text);
    } else {
        reader->usable++;
    }
    if (reader->definitions->origin == ORIGIN_BUILTIN)
        name_raw_code(&definition);
    return definitions_add(reader->definitions, &definition, reader->other, error);
}

static void read_cpu(struct reader *reader, const char *pmu)
{
    struct definitions *definitions = reader->definitions;
    bool named = name_equal(pmu, definitions->pmu);
    definitions->has_pmu |= named;
    if (definitions->pmus.count < PMU_LIST_LIMIT)
        texts_add(&definitions->pmus, pmu);
    if (named || streq(pmu, "*") || name_equal(pmu, "any"))
        reader->other = NULL;
    else if (!reader->in_heading || reader->other)
        reader->other = pmu;
    reader->in_heading = true;
    reader->skipping = false;
}

static void read_unknown(struct reader *reader, const char *keyword)
{
    struct nearest nearest = {keyword};
    nearest_offer(&nearest, "CPU");
    /* The definitions after a broken CPU line must not be added to the previous CPU's block. */
    bool heading = nearest.count && nearest.best[0].distance <= 1;
    if (heading && !reader->in_heading) {
        reader->skipping = reader->in_heading = true;
        reader->other = keyword;
    }
    definitions_complain(reader->definitions, reader->file, reader->lines.number, "\"%.40s\" %s",
                         keyword,
                         heading ? "is not of the form CPU,NAME, so its block is skipped"
                                 : "is no record type: a line starts with CPU, PRESET or EVENT");
}

static int read_record(struct reader *reader, char *line, struct error *error)
{
    char *fields[FIELD_LIMIT];
    int count = fields_split(line, fields);
    if (count < 0) {
        definitions_complain(reader->definitions, reader->file, reader->lines.number,
                             "the line has over %d fields", FIELD_LIMIT);
    } else if (!count || *fields[0] == '#' || name_equal(fields[0], "sep=")) {
        return 0;
    } else if (name_equal(fields[0], "PRESET") || name_equal(fields[0], "EVENT")) {
        return read_definition(reader, fields, count, error);
    } else if (name_equal(fields[0], "CPU") && count > 1) {
        read_cpu(reader, fields[1]);
    } else if (name_equal(fields[0], "cuda") || name_after(fields[0], "roc")) {
        reader->in_heading = false;
        reader->skipping = true;
    } else {
        read_unknown(reader, fields[0]);
    }
    return 0;
}

int definitions_read_papi(struct definitions *definitions, const char *file, const char *data,
                          size_t size, struct error *error)
{
    struct reader reader = {definitions, definitions_add_file(definitions, file)};
    size_t problems = definitions->problems.count;
    int result = lines_open(&reader.lines, file, data, size, error);
    for (char *line; result == 0 && (line = lines_next(&reader.lines));)
        result = read_record(&reader, line, error);
    lines_close(&reader.lines);
    if (result < 0 || reader.usable)
        return result;
    if (definitions->problems.count > problems)
        return FAIL(error, EINVAL, "%s", definitions->problems.items[problems]);
    return FAIL(error, EINVAL, "%s has no PRESET or EVENT line for a CPU", file);
}
