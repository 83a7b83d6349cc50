/* Reads and writes the model file. */
#include "lib/model/model.h"
#include "lib/util/alloc.h"

int model_find_name(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (streq(names[i], name))
            return i;
    return -1;
}

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

/* A number; `fallback` where the member is absent, unless that is NAN. */
static int read_number(const json_t *object, const char *key, double fallback, double *value,
                       struct error *error)
{
    *value = is_absent(json_object_get(object, key)) ? fallback : json_get_figure(object, key);
    return isnan(*value) ? FAIL(error, EINVAL, "\"%s\" must be a number", key) : 0;
}

/* The input that a member names; -1 where it is absent. */
static int read_reference(const struct model_set *set, const json_t *object, const char *key,
                          int *input, struct error *error)
{
    *input = model_find_input(set, json_get_text(object, key));
    if (*input < 0 && !is_absent(json_object_get(object, key)))
        return FAIL(error, EINVAL, "\"%s\" must name one of the inputs", key);
    return 0;
}

static int read_list(const json_t *object, const char *key, size_t least, size_t most,
                     const json_t **list, struct error *error)
{
    *list = json_object_get(object, key);
    size_t count = json_array_size(*list);
    if ((*list && !json_is_array(*list)) || count < least || count > most)
        return FAIL(error, EINVAL, "\"%s\" must be a list of %zu to %zu items", key, least, most);
    return 0;
}

static int read_input(struct model_set *set, const json_t *json, struct error *error)
{
    const char *name = json_get_text(json, "name");
    int role = model_find_name(model_role_names, json_get_text(json, "role"));
    if (!name || model_find_input(set, name) >= 0)
        return FAIL(error, EINVAL, "it needs a \"name\" of its own");
    if (role < 0 || set->role[role] >= 0)
        return FAIL(error, EINVAL, "its \"role\" is unknown, or is another input's");
    if (role != INPUT_COUNTER)
        set->role[role] = (int)set->n_inputs;
    struct model_input *input = &set->inputs[set->n_inputs++];
    *input = (struct model_input){.name = xstrdup(name), .role = role};
    if (read_number(json, "unit", 1, &input->unit, error) < 0 ||
        read_number(json, "least", NAN, &input->least, error) < 0 ||
        read_number(json, "most", NAN, &input->most, error) < 0 ||
        read_number(json, "typical", NAN, &input->typical, error) < 0)
        return -EINVAL;
    if (input->least > input->most || input->unit <= 0)
        return FAIL(error, EINVAL, "its range is empty, or its \"unit\" is not positive");
    return 0;
}

static int read_term(const struct model_set *set, const json_t *json, struct model_term *term,
                     struct error *error)
{
    if (read_number(json, "coefficient", NAN, &term->coefficient, error) < 0 ||
        read_reference(set, json, "input", &term->input, error) < 0 ||
        read_reference(set, json, "per", &term->per, error) < 0 ||
        read_number(json, "cap", INFINITY, &term->cap, error) < 0 ||
        read_number(json, "power", 1, &term->power, error) < 0 ||
        read_number(json, "frequency_power", 0, &term->frequency_power, error) < 0 ||
        read_number(json, "cores_power", 0, &term->cores_power, error) < 0 ||
        read_number(json, "least", -INFINITY, &term->least, error) < 0 ||
        read_number(json, "most", INFINITY, &term->most, error) < 0)
        return -EINVAL;
    if ((term->frequency_power != 0 && set->role[INPUT_FREQUENCY] < 0) ||
        (term->cores_power != 0 && set->role[INPUT_CORES] < 0))
        return FAIL(error, EINVAL, "it uses a frequency or core count that is not an input");
    return 0;
}

static int read_sum(const struct model_set *set, const json_t *json, struct model *model,
                    struct error *error)
{
    const json_t *terms;
    if (read_reference(set, json, "times", &model->times, error) < 0 ||
        read_number(json, "floor", -INFINITY, &model->floor, error) < 0 ||
        read_list(json, "terms", 1, MODEL_MAX_TERMS, &terms, error) < 0)
        return -EINVAL;
    model->is_product = json_is_true(json_object_get(json, "product"));
    model->n_terms = json_array_size(terms);
    model->terms = xcalloc(model->n_terms, sizeof(*model->terms));
    for (size_t i = 0; i < model->n_terms; i++)
        if (read_term(set, json_array_get(terms, i), &model->terms[i], error) < 0)
            return FAIL(error, EINVAL, "term %zu: %s", i + 1, error->text);
    return 0;
}

static int read_guide(const struct model_set *set, const json_t *json, struct model_guide *guide,
                      struct error *error)
{
    guide->model = xcalloc(1, sizeof(*guide->model));
    if (read_number(json, "least_ratio", NAN, &guide->least_ratio, error) < 0 ||
        read_number(json, "most_ratio", NAN, &guide->most_ratio, error) < 0 ||
        read_number(json, "top", NAN, &guide->top, error) < 0 ||
        read_sum(set, json, guide->model, error) < 0)
        return FAIL(error, EINVAL, "its guide: %s", error->text);
    return 0;
}

static int read_spread(const struct model_set *set, const json_t *json, struct model_spread *spread,
                       struct error *error)
{
    spread->design = xcalloc(1, sizeof(*spread->design));
    if (read_number(json, "noise", NAN, &spread->noise, error) < 0 ||
        read_sum(set, json, spread->design, error) < 0)
        return FAIL(error, EINVAL, "its spread: %s", error->text);
    size_t count = model_spread_columns(spread) * (model_spread_columns(spread) + 1) / 2;
    const json_t *factor;
    if (read_list(json, "factor", count, count, &factor, error) < 0)
        return FAIL(error, EINVAL, "its spread: %s", error->text);
    spread->factor = xcalloc(count, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        if (!json_is_number(json_array_get(factor, i)))
            return FAIL(error, EINVAL, "its spread: \"factor\" must hold numbers");
        spread->factor[i] = json_number_value(json_array_get(factor, i));
    }
    return 0;
}

static int read_model(const struct model_set *set, const json_t *json, struct model *model,
                      struct error *error)
{
    model->target = xstrdup(json_get_text(json, "target"));
    model->kind = model_find_name(model_kind_names, json_get_text(json, "kind"));
    if (!model->target || model->kind < 0)
        return FAIL(error, EINVAL, "it needs a \"target\" and a known \"kind\"");
    if (read_number(json, "unit", 1, &model->unit, error) < 0 ||
        read_sum(set, json, model, error) < 0)
        return -EINVAL;
    const json_t *guide = json_object_get(json, "guide"), *spread = json_object_get(json, "spread");
    if (!is_absent(guide) && read_guide(set, guide, &model->guide, error) < 0)
        return -EINVAL;
    return is_absent(spread) ? 0 : read_spread(set, spread, &model->spread, error);
}

static int read_followers(struct model_set *set, const json_t *document, struct error *error)
{
    const json_t *list, *cycles = json_object_get(document, "cycles");
    if (read_list(document, "followers", 0, set->n_inputs, &list, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct model *model = APPEND(set->followers, set->n_followers);
        *model = (struct model){0};
        if (read_model(set, json_array_get(list, i), model, error) < 0)
            return FAIL(error, EINVAL, "follower %zu: %s", i + 1, error->text);
        int input = model_find_input(set, model->target);
        if (input < 0 || set->inputs[input].role != INPUT_COUNTER ||
            model_follower(set, input) != model)
            return FAIL(error, EINVAL, "follower %zu needs a counter of its own as its \"target\"",
                        i + 1);
    }
    if (is_absent(cycles))
        return 0;
    if (set->role[INPUT_CYCLES] < 0)
        return FAIL(error, EINVAL, "it has a model of cycles, but no such input");
    struct model *model = APPEND(set->followers, set->n_followers);
    *model = (struct model){0};
    if (read_model(set, cycles, model, error) < 0)
        return FAIL(error, EINVAL, "the model of cycles: %s", error->text);
    replace_string(&model->target, set->inputs[set->role[INPUT_CYCLES]].name);
    return 0;
}

static int read_correlations(struct model_set *set, const json_t *document, struct error *error)
{
    const json_t *list;
    if (read_list(document, "correlations", 0, MODEL_MAX_CORRELATIONS, &list, error) < 0)
        return -EINVAL;
    set->n_correlations = json_array_size(list);
    set->correlations = xcalloc(set->n_correlations, sizeof(*set->correlations));
    for (size_t i = 0; i < set->n_correlations; i++) {
        const json_t *json = json_array_get(list, i);
        struct model_correlation *pair = &set->correlations[i];
        pair->a = model_find_input(set, json_get_text(json, "a"));
        pair->b = model_find_input(set, json_get_text(json, "b"));
        pair->rho = json_get_figure(json, "rho");
        if (pair->a < 0 || pair->b < 0 || !(fabs(pair->rho) <= 1) ||
            set->inputs[pair->a].role != INPUT_COUNTER ||
            set->inputs[pair->b].role != INPUT_COUNTER)
            return FAIL(error, EINVAL,
                        "correlation %zu needs two counters and a \"rho\" from -1 to 1", i + 1);
    }
    return 0;
}

static int read_set(struct model_set *set, const json_t *document, struct error *error)
{
    const json_t *inputs, *models;
    if (read_list(document, "inputs", 1, MODEL_MAX_INPUTS, &inputs, error) < 0 ||
        read_list(document, "models", 1, MODEL_MAX_TARGETS, &models, error) < 0)
        return -EINVAL;
    set->inputs = xcalloc(json_array_size(inputs), sizeof(*set->inputs));
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (read_input(set, json_array_get(inputs, i), error) < 0)
            return FAIL(error, EINVAL, "input %zu: %s", i + 1, error->text);
    set->n_models = json_array_size(models);
    set->models = xcalloc(set->n_models, sizeof(*set->models));
    for (size_t i = 0; i < set->n_models; i++)
        if (read_model(set, json_array_get(models, i), &set->models[i], error) < 0)
            return FAIL(error, EINVAL, "model %zu: %s", i + 1, error->text);
    return read_followers(set, document, error) < 0 ? -EINVAL
                                                    : read_correlations(set, document, error);
}

int model_set_from_json(const json_t *document, struct model_set **set, struct error *error)
{
    json_int_t version = json_integer_value(json_object_get(document, "version"));
    if (version < 1)
        return FAIL(error, EINVAL,
                    "not a model file: it has no \"version\"; "
                    "make one with `coretally model fit`");
    if (version > MODEL_VERSION)
        return FAIL(error, EINVAL,
                    "the model file is of version %lld and this coretally reads "
                    "version %d: upgrade, or fit the model again",
                    (long long)version, MODEL_VERSION);
    AUTO_MODEL_SET struct model_set *read = model_set_new();
    struct error cause;
    if (read_set(read, document, &cause) < 0)
        return FAIL(error, EINVAL, "not a valid model file: %s", cause.text);
    *set = TAKE(read);
    return 0;
}

static void put_reference(const struct model_set *set, json_t *object, const char *key, int input)
{
    if (input >= 0)
        json_object_set_new(object, key, json_text(set->inputs[input].name));
}

static void put_unless(json_t *object, const char *key, double value, double usual)
{
    if (value != usual)
        json_object_set_new(object, key, json_figure(value));
}

static json_t *term_to_json(const struct model_set *set, const struct model_term *term)
{
    AUTO_BUF struct buf formula = {0};
    model_term_describe(set, term, &formula);
    json_t *json = json_pack("{so so}", "formula", json_text(buf_text(&formula)), "coefficient",
                             json_figure(term->coefficient));
    put_reference(set, json, "input", term->input);
    put_reference(set, json, "per", term->per);
    put_unless(json, "cap", term->cap, INFINITY);
    put_unless(json, "power", term->power, 1);
    put_unless(json, "frequency_power", term->frequency_power, 0);
    put_unless(json, "cores_power", term->cores_power, 0);
    if (term->input >= 0) {
        put_unless(json, "least", term->least, -INFINITY);
        put_unless(json, "most", term->most, INFINITY);
    }
    return json;
}

static json_t *add_sum(const struct model_set *set, const struct model *model, json_t *json)
{
    json_t *terms = json_array();
    for (size_t i = 0; i < model->n_terms; i++)
        json_array_append_new(terms, term_to_json(set, &model->terms[i]));
    put_reference(set, json, "times", model->times);
    put_unless(json, "floor", model->floor, -INFINITY);
    if (model->is_product)
        json_object_set_new(json, "product", json_true());
    json_object_set_new(json, "terms", terms);
    return json;
}

static json_t *spread_to_json(const struct model_set *set, const struct model_spread *spread)
{
    json_t *factor = json_array();
    size_t columns = model_spread_columns(spread);
    for (size_t i = 0; i < columns * (columns + 1) / 2; i++)
        json_array_append_new(factor, json_figure(spread->factor[i]));
    return add_sum(set, spread->design,
                   json_pack("{so so}", "noise", json_figure(spread->noise), "factor", factor));
}

static json_t *model_to_json(const struct model_set *set, const struct model *model)
{
    json_t *json = json_pack("{so ss}", "target", json_text(model->target), "kind",
                             model_kind_names[model->kind]);
    put_unless(json, "unit", model->unit, 1);
    add_sum(set, model, json);
    const struct model_guide *guide = &model->guide;
    if (guide->model)
        json_object_set_new(
            json, "guide",
            add_sum(set, guide->model,
                    json_pack("{so so so}", "least_ratio", json_figure(guide->least_ratio),
                              "most_ratio", json_figure(guide->most_ratio), "top",
                              json_figure(guide->top))));
    if (model->spread.design)
        json_object_set_new(json, "spread", spread_to_json(set, &model->spread));
    return json;
}

json_t *model_set_to_json(const struct model_set *set)
{
    json_t *inputs = json_array(), *models = json_array(), *correlations = json_array();
    for (size_t i = 0; i < set->n_inputs; i++) {
        const struct model_input *input = &set->inputs[i];
        json_array_append_new(
            inputs, json_pack("{so ss so so so so}", "name", json_text(input->name), "role",
                              model_role_names[input->role], "unit", json_figure(input->unit),
                              "least", json_figure(input->least), "most", json_figure(input->most),
                              "typical", json_figure(input->typical)));
    }
    for (size_t i = 0; i < set->n_models; i++)
        json_array_append_new(models, model_to_json(set, &set->models[i]));
    for (size_t i = 0; i < set->n_correlations; i++) {
        const struct model_correlation *pair = &set->correlations[i];
        json_array_append_new(correlations,
                              json_pack("{so so so}", "a", json_text(set->inputs[pair->a].name),
                                        "b", json_text(set->inputs[pair->b].name), "rho",
                                        json_figure(pair->rho)));
    }
    const struct model *cycles = model_follower(set, set->role[INPUT_CYCLES]);
    json_t *followers = json_array();
    bool has_product = false;
    for (size_t i = 0; model_nth(set, i); i++)
        has_product |= model_nth(set, i)->is_product;
    for (size_t i = 0; i < set->n_followers; i++)
        if (&set->followers[i] != cycles)
            json_array_append_new(followers, model_to_json(set, &set->followers[i]));
    return json_pack("{si so so so so so}", "version", has_product ? 2 : 1, "models", models,
                     "inputs", inputs, "cycles", cycles ? model_to_json(set, cycles) : json_null(),
                     "followers", followers, "correlations", correlations);
}
