#include "lib/model/question.h"

#include <strings.h>

#include "lib/model/inputs.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define MAX_QUESTION_BYTES 16384

const char *const what_if_keys[WHAT_IF_KEY_COUNT] = {"change", "frequency", "cores", "slowdown",
                                                     "from"};

struct suffix {
    const char *text;
    double factor;
};
static const struct suffix plain[] = {{"", 1}, {0}}, percent[] = {{"", 1}, {"%", 1}, {0}},
                           hertz[] = {{"", 1},       {"GHz", 1},   {"MHz", 1e-3},
                                      {"kHz", 1e-6}, {"Hz", 1e-9}, {0}};

/* NAN unless the text is a number with one of the suffixes. */
static double parse_number(const char *text, const struct suffix *suffixes)
{
    char *end;
    double value = strtod(text, &end);
    AUTO_FREE char *rest = xstrdup(end);
    const char *suffix = text_trim(rest);
    for (; end != text && isfinite(value) && suffixes->text; suffixes++)
        if (strcasecmp(suffix, suffixes->text) == 0)
            return value * suffixes->factor;
    return NAN;
}

static int find_input(const struct model_set *set, const char *name, struct error *error)
{
    int found = -1;
    AUTO_BUF struct buf known = {0};
    for (size_t i = 0; i < set->n_inputs; i++) {
        const char *each = set->inputs[i].name;
        if (streq(each, name) || (found < 0 && input_names_match(each, name)))
            found = (int)i;
        buf_printf(&known, "%s%s", i ? ", " : "", each);
    }
    if (found < 0)
        return FAIL(error, EINVAL, "the model has no input \"%.100s\"; it has %s", name,
                    buf_text(&known));
    return found;
}

/* Reads NAME=NUMBER,... into `values`. Names may hold commas and equals signs, as raw events do,
 * so an item ends only at a comma that follows a known name and a number. */
static int parse_list(const struct model_set *set, const char *key, const char *text,
                      const struct suffix *suffixes, double *values, struct error *error)
{
    const char *item = text;
    int result = 0;
    for (const char *end = strchrnul(text, ',');; end = strchrnul(end + 1, ',')) {
        AUTO_FREE char *name = xstrndup(item, end - item);
        char *equals = strrchr(name, '=');
        double value = equals ? parse_number(equals + 1, suffixes) : NAN;
        if (equals && !isnan(value)) {
            *equals = '\0';
            int input = find_input(set, text_trim(name), result ? NULL : error);
            result = MIN(input, 0);
            if (input >= 0) {
                values[input] = value;
                item = *end ? end + 1 : NULL;
            }
        }
        if (!*end)
            break;
    }
    if (item && !result)
        return FAIL(error, EINVAL, "%s takes NAME=NUMBER, separated by commas, not \"%.100s\"", key,
                    item);
    return result;
}

static int require_varied(const struct model_set *set, int role, struct error *error)
{
    const char *name = role == INPUT_CORES ? "core count" : "frequency";
    if (set->role[role] < 0)
        return FAIL(error, EINVAL, "the model was fitted without a %s", name);
    const struct model_input *input = &set->inputs[set->role[role]];
    if (!model_input_varies(input))
        return FAIL(error, EINVAL,
                    "every run that the model saw had a %s of %.3g: record runs with others and "
                    "fit it again",
                    name, input->typical);
    return 0;
}

static int check_values(const struct model_set *set, const struct question *question,
                        struct error *error)
{
    for (size_t i = 0; i < set->n_inputs; i++) {
        const struct model_input *input = &set->inputs[i];
        bool is_count = model_input_is_count(input);
        if (!isnan(question->percent[i]) && !is_count)
            return FAIL(error, EINVAL, "change takes counters, and %s is not one", input->name);
        if (question->percent[i] < -100)
            return FAIL(error, EINVAL, "%s cannot fall by more than 100%%", input->name);
        if (is_count ? question->from[i] < 0 : question->from[i] <= 0)
            return FAIL(error, EINVAL, "%s cannot start from %g", input->name, question->from[i]);
    }
    return 0;
}

/* Accepts a frequency in the unit of the fitted table as well as in GHz. */
static double in_ghz(const struct model_set *set, double frequency)
{
    int input = set->role[INPUT_FREQUENCY];
    return input >= 0 && frequency >= MODEL_MAX_GHZ
               ? model_match_frequency(&set->inputs[input], frequency)
               : frequency;
}

static int parse_settings(const struct model_set *set, const char *const text[WHAT_IF_KEY_COUNT],
                          struct question *question, struct error *error)
{
    const char *frequency = text[WHAT_IF_FREQUENCY], *cores = text[WHAT_IF_CORES],
               *slowdown = text[WHAT_IF_SLOWDOWN];
    double ghz = question->frequency_ghz =
        frequency ? in_ghz(set, parse_number(frequency, hertz)) : NAN;
    double count = question->cores = cores ? parse_number(cores, plain) : NAN;
    question->slowdown_percent = slowdown ? parse_number(slowdown, percent) : NAN;
    if (frequency && !(ghz > 0 && ghz < MODEL_MAX_GHZ))
        return FAIL(error, EINVAL,
                    "frequency takes GHz, as in 1.8, or a unit, as in 1800MHz, "
                    "not \"%.100s\"",
                    frequency);
    if (cores && !(count >= 1 && count <= 1e9 && count == floor(count)))
        return FAIL(error, EINVAL, "cores takes a whole number from 1, not \"%.100s\"", cores);
    if (slowdown && !(question->slowdown_percent >= 0))
        return FAIL(error, EINVAL, "slowdown takes a percentage from 0, not \"%.100s\"", slowdown);
    if ((frequency || slowdown) && require_varied(set, INPUT_FREQUENCY, error) < 0)
        return -EINVAL;
    return cores ? require_varied(set, INPUT_CORES, error) : 0;
}

int question_parse(const struct model_set *set, const char *const text[WHAT_IF_KEY_COUNT],
                   struct question *question, struct error *error)
{
    for (int key = 0; key < WHAT_IF_KEY_COUNT; key++)
        if (text[key] && strlen(text[key]) > MAX_QUESTION_BYTES)
            return FAIL(error, EINVAL, "%s is longer than %d bytes", what_if_keys[key],
                        MAX_QUESTION_BYTES);
    for (size_t i = 0; i < set->n_inputs; i++) {
        question->from[i] = question->percent[i] = NAN;
        question->correlated[i] = false;
    }
    const char *change = text[WHAT_IF_CHANGE], *from = text[WHAT_IF_FROM];
    if ((change && parse_list(set, "change", change, percent, question->percent, error) < 0) ||
        (from && parse_list(set, "from", from, plain, question->from, error) < 0) ||
        check_values(set, question, error) < 0)
        return -EINVAL;
    int frequency = set->role[INPUT_FREQUENCY];
    if (frequency >= 0)
        question->from[frequency] = in_ghz(set, question->from[frequency]);
    return parse_settings(set, text, question, error);
}
