#include "lib/events/metrics.h"

#include <assert.h>
#include <stdatomic.h>

#include "lib/events/builtin.h"
#include "lib/events/meaning.h"
#include "lib/events/names.h"
#include "lib/util/alloc.h"

enum figure { RUNTIME, CPU_TIME, CPU_COUNT, CPU_ENERGY, ENERGY, FIRST_DOMAIN };
static const char *const figure_names[FIRST_DOMAIN + DOMAIN_COUNT] = {
    "runtime_s", "cpu_s",  "cpu_count", "cpu_energy_j", "energy_j",
    "package_j", "dram_j", "node_j",    "gpu_j"};

struct operand {
    int figure; /* -1 for a counter */
    const char *const *spellings;
};

struct form {
    struct formula formula;
    struct operand *operands;
    bool counters_only;
    bool builtin; /* a site's formula means the counters that it names, whatever they count */
};

struct metric {
    char *name;
    enum metric_kind kind;
    struct form *forms;
    size_t n_forms;
};

struct metrics {
    atomic_int references;
    struct metric *items;
    size_t count;
};

static int find_figure(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(figure_names); i++)
        if (name_equal(name, figure_names[i]))
            return (int)i;
    return -1;
}

bool metrics_is_figure(const char *name)
{
    return find_figure(name) >= 0;
}

static double figure_value(int figure, const struct metric_inputs *inputs)
{
    const double *energy_j = inputs->energy_j;
    double cpu_j = energy_j[DOMAIN_PACKAGE] + add_measured(0, energy_j[DOMAIN_DRAM]);
    switch (figure) {
    case RUNTIME:
        return inputs->runtime_s;
    case CPU_TIME:
        return inputs->cpu_s;
    case CPU_COUNT:
        return inputs->cpu_count > 0 ? inputs->cpu_count : NAN;
    case CPU_ENERGY:
        return cpu_j;
    case ENERGY:
        return isnan(cpu_j) ? energy_j[DOMAIN_NODE] : add_measured(cpu_j, energy_j[DOMAIN_GPU]);
    default:
        return energy_j[figure - FIRST_DOMAIN];
    }
}

static void add_form(struct metric *metric, struct formula *formula, bool builtin)
{
    struct form *form = APPEND(metric->forms, metric->n_forms);
    *form = (struct form){*formula, xcalloc(formula->n_operands, sizeof(struct operand)), true,
                          builtin};
    for (size_t i = 0; i < formula->n_operands; i++) {
        const char *name = formula->operands[i];
        form->operands[i] = (struct operand){find_figure(name), builtin_spellings(name)};
        form->counters_only &= form->operands[i].figure < 0;
    }
    *formula = (struct formula){0};
}

static void metric_release(struct metric *metric)
{
    for (size_t i = 0; i < metric->n_forms; i++) {
        formula_release(&metric->forms[i].formula);
        free(metric->forms[i].operands);
    }
    free(metric->forms);
    free(metric->name);
}

struct metrics *metrics_builtin(void)
{
    struct metrics *metrics = xcalloc(1, sizeof(*metrics));
    atomic_init(&metrics->references, 1);
    for (const struct builtin_metric *builtin = builtin_metrics; builtin->name; builtin++) {
        struct metric *metric = APPEND(metrics->items, metrics->count);
        metric->name = xstrdup(builtin->name);
        for (size_t i = 0; i < METRIC_FORM_LIMIT && builtin->formulas[i]; i++) {
            struct formula formula = {0};
            UNUSED int result = formula_parse_infix(builtin->formulas[i], &formula, NULL);
            assert(result == 0);
            add_form(metric, &formula, true);
        }
    }
    return metrics;
}

long metrics_find(const struct metrics *metrics, const char *name)
{
    for (size_t i = 0; i < metrics->count; i++)
        if (name_equal(metrics->items[i].name, name))
            return (long)i;
    return -1;
}

void metrics_define(struct metrics *metrics, const char *name, enum metric_kind kind,
                    struct formula *formula)
{
    struct metric metric = {xstrdup(name), kind};
    add_form(&metric, formula, false);
    size_t index = 0;
    while (index < metrics->count &&
           (metrics->items[index].kind != kind || !streq(metrics->items[index].name, name)))
        index++;
    if (index < metrics->count) {
        metric_release(&metrics->items[index]);
        metrics->items[index] = metric;
    } else {
        *APPEND(metrics->items, metrics->count) = metric;
    }
}

static const struct formula *find_derived(const struct metrics *metrics, const char *name)
{
    for (size_t i = 0; i < metrics->count; i++)
        if (metrics->items[i].kind == METRIC_COUNTER && name_equal(metrics->items[i].name, name))
            return metrics_formula(metrics, i, 0);
    return NULL;
}

/* Whether any operand was replaced, and the result is within the limits. */
static bool inline_derived(const struct metrics *metrics, const struct formula *formula,
                           struct formula *out)
{
    bool replaced = false;
    for (size_t i = 0; i < formula->n_steps && out->n_steps <= FORMULA_STEP_LIMIT; i++) {
        const struct formula_step *step = &formula->steps[i];
        const char *name = step->kind == STEP_OPERAND ? formula->operands[step->operand] : NULL;
        const struct formula *derived = name ? find_derived(metrics, name) : NULL;
        if (derived)
            formula_append(out, derived);
        else if (name)
            formula_push_operand(out, name);
        else
            *APPEND(out->steps, out->n_steps) = *step;
        replaced |= derived != NULL;
    }
    return replaced && formula_check(out, NULL) == 0;
}

void metrics_link(struct metrics *metrics, enum cpu_family family)
{
    for (size_t i = 0; i < metrics->count; i++) {
        struct metric *metric = &metrics->items[i];
        for (size_t k = 0, count = metric->n_forms; metric->kind == METRIC_FIGURE && k < count;
             k++) {
            AUTO_FORMULA struct formula inlined = {0};
            if (!metrics_form_objection(metrics, i, k, family) &&
                inline_derived(metrics, &metric->forms[k].formula, &inlined))
                add_form(metric, &inlined, metric->forms[k].builtin);
        }
    }
}

struct metrics *metrics_ref(struct metrics *metrics)
{
    if (metrics)
        atomic_fetch_add(&metrics->references, 1);
    return metrics;
}

void metrics_unref(struct metrics *metrics)
{
    if (!metrics || atomic_fetch_sub(&metrics->references, 1) > 1)
        return;
    for (size_t i = 0; i < metrics->count; i++)
        metric_release(&metrics->items[i]);
    free(metrics->items);
    free(metrics);
}

size_t metrics_count(const struct metrics *metrics)
{
    return metrics->count;
}

const char *metrics_name(const struct metrics *metrics, size_t index)
{
    return metrics->items[index].name;
}

enum metric_kind metrics_kind(const struct metrics *metrics, size_t index)
{
    return metrics->items[index].kind;
}

const struct formula *metrics_formula(const struct metrics *metrics, size_t index, size_t form)
{
    const struct metric *metric = &metrics->items[index];
    return form < metric->n_forms ? &metric->forms[form].formula : NULL;
}

/* The counter of that name or another of its spellings; a measured one if there is a choice. Those
 * that mean something else on `family` are passed over. */
static int find_counter(const struct metric_inputs *inputs, const char *name,
                        const char *const *spellings, const char *suffix, enum cpu_family family)
{
    int found = -1;
    for (; name; name = spellings ? *spellings++ : NULL)
        for (size_t i = 0; i < inputs->n_counters; i++) {
            const char *rest = name_after(inputs->counters[i].name, name);
            if (!rest || !streq(rest, suffix) || meaning_objection(family, name))
                continue;
            if (!isnan(inputs->counters[i].value))
                return (int)i;
            found = found < 0 ? (int)i : found;
        }
    return found;
}

double metrics_operand(const char *name, const struct metric_inputs *inputs)
{
    int figure = find_figure(name);
    if (figure >= 0)
        return figure_value(figure, inputs);
    int counter = find_counter(inputs, name, builtin_spellings(name), "", FAMILY_UNKNOWN);
    return counter < 0 ? NAN : inputs->counters[counter].value;
}

static bool bind_suffixed(const struct form *form, const struct metric_inputs *inputs,
                          const char *suffix, int *counters)
{
    for (size_t i = 0; i < form->formula.n_operands; i++) {
        const struct operand *operand = &form->operands[i];
        counters[i] = -1;
        if (operand->figure >= 0)
            continue;
        counters[i] = find_counter(inputs, form->formula.operands[i], operand->spellings, suffix,
                                   form->builtin ? inputs->family : FAMILY_UNKNOWN);
        if (counters[i] < 0)
            return false;
    }
    return true;
}

static bool bind_form(const struct form *form, const struct metric_inputs *inputs, int *counters)
{
    if (bind_suffixed(form, inputs, "", counters))
        return true;
    /* User-mode counts may be divided by each other, but not by time or energy, which include the
     * kernel's share. */
    for (size_t i = 0; form->counters_only && i < inputs->n_counters; i++)
        if (strchr(inputs->counters[i].name, ':'))
            return bind_suffixed(form, inputs, ":u", counters);
    return false;
}

const struct formula *metrics_bind(const struct metrics *metrics, size_t index,
                                   const struct metric_inputs *inputs,
                                   int counters[FORMULA_OPERAND_LIMIT])
{
    const struct metric *metric = &metrics->items[index];
    for (size_t i = 0; i < metric->n_forms; i++)
        if (bind_form(&metric->forms[i], inputs, counters))
            return &metric->forms[i].formula;
    return NULL;
}

static const struct formula *bind_by_name(const struct metrics *metrics, size_t index,
                                          const struct metric_inputs *inputs, int *counters)
{
    struct metric_inputs anywhere = *inputs;
    anywhere.family = FAMILY_UNKNOWN;
    return metrics_bind(metrics, index, &anywhere, counters);
}

bool metrics_apply(const struct metrics *metrics, size_t index, const struct metric_inputs *inputs)
{
    int counters[FORMULA_OPERAND_LIMIT];
    return index < METRICS_ALWAYS_SHOWN || bind_by_name(metrics, index, inputs, counters);
}

const char *metrics_objection(const struct metrics *metrics, size_t index,
                              const struct metric_inputs *inputs)
{
    int counters[FORMULA_OPERAND_LIMIT];
    if (metrics_bind(metrics, index, inputs, counters))
        return NULL;
    const struct formula *formula = bind_by_name(metrics, index, inputs, counters);
    const char *objection = NULL;
    for (size_t i = 0; formula && !objection && i < formula->n_operands; i++)
        if (counters[i] >= 0)
            objection = meaning_objection(inputs->family, inputs->counters[counters[i]].name);
    return objection;
}

const char *metrics_form_objection(const struct metrics *metrics, size_t index, size_t form,
                                   enum cpu_family family)
{
    const struct form *written = &metrics->items[index].forms[form];
    const char *objection = NULL;
    for (size_t i = 0; written->builtin && !objection && i < written->formula.n_operands; i++)
        objection = meaning_objection(family, written->formula.operands[i]);
    return objection;
}

double metrics_eval(const struct metrics *metrics, size_t index, const struct metric_inputs *inputs)
{
    const struct metric *metric = &metrics->items[index];
    double value = NAN;
    for (size_t i = 0; i < metric->n_forms && isnan(value); i++) {
        const struct form *form = &metric->forms[i];
        int counters[FORMULA_OPERAND_LIMIT];
        double values[FORMULA_OPERAND_LIMIT];
        if (!bind_form(form, inputs, counters))
            continue;
        for (size_t k = 0; k < form->formula.n_operands; k++)
            values[k] = counters[k] >= 0 ? inputs->counters[counters[k]].value
                                         : figure_value(form->operands[k].figure, inputs);
        value = formula_eval(&form->formula, values);
    }
    return value;
}

double metrics_value(const struct metrics *metrics, const char *name,
                     const struct metric_inputs *inputs)
{
    long index = metrics_find(metrics, name);
    return index >= 0 ? metrics_eval(metrics, index, inputs) : NAN;
}

enum counter_role counter_role(const char *name)
{
    const char *const *spellings = builtin_spellings(name);
    const char *usual = spellings ? spellings[0] : NULL;
    if (streq(usual, "cycles"))
        return ROLE_CPU_CYCLES;
    if (streq(usual, "instructions"))
        return ROLE_INSTRUCTIONS;
    if (streq(usual, "cache-misses"))
        return ROLE_CACHE_MISSES;
    return streq(usual, "last-level-misses") ? ROLE_LAST_LEVEL_MISSES : ROLE_NONE;
}
