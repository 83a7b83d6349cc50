#include "collectors/events/resolve.h"

#include "lib/events/presets.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define NESTING_LIMIT 32
#define LOOKUP_LIMIT 2048

struct resolver {
    struct catalog *catalog;
    struct error *error;
    int depth, lookups;
    char unknown[NAME_LIMIT + 1]; /* the name that gave -ENOENT */
};

/* A name, split from its modifiers. */
struct request {
    const char *name; /* whole, as it is to be shown */
    const char *bare, *modifiers;
};

void resolved_release(struct resolved *resolved)
{
    formula_release(&resolved->formula);
    for (size_t i = 0; i < resolved->n_natives; i++)
        encoding_release(&resolved->natives[i]);
    free(resolved->natives);
    free(resolved->description);
    free(resolved->note);
    free(resolved->source);
    *resolved = (struct resolved){0};
}

const char *resolved_reason(const struct resolved *resolved)
{
    for (size_t i = 0; i < resolved->n_natives; i++)
        if (resolved->natives[i].event.reason)
            return resolved->natives[i].event.reason;
    return NULL;
}

/* Takes the encoding. */
static void set_native(struct resolved *resolved, const char *name, struct encoding *encoding)
{
    formula_push_operand(&resolved->formula, name);
    encoding->event.name = xstrdup(name);
    resolved->description = xstrdup(encoding->description);
    *APPEND(resolved->natives, resolved->n_natives) = *encoding;
    *encoding = (struct encoding){0};
}

void resolved_set_absent(struct resolved *resolved, const char *name, const char *reason)
{
    struct encoding encoding = {.event.kind = NATIVE_HARDWARE};
    encoding_absent(&encoding, "%s", reason);
    set_native(resolved, name, &encoding);
}

static int encode_plain(const struct machine *machine, const char *name, struct encoding *encoding,
                        struct error *error)
{
    int result = encode_sysfs(machine, name, encoding, error);
    return result == -ENOENT ? encode_generic(machine, name, encoding) : result;
}

static int expand(struct resolver *resolver, const char *name, size_t before, struct resolved *out);

/* On a hybrid CPU, a vendor's event of one name is defined once for each kind of core. */
static void add_other_cores(const struct resolver *resolver, const struct definition *definition,
                            struct encoding *encoding)
{
    const struct catalog *catalog = resolver->catalog;
    struct native_event *event = &encoding->event;
    for (size_t i = 1; i < catalog->machine.cores.count && definition->previous >= 0; i++) {
        definition = &catalog->definitions.items[definition->previous];
        AUTO_ENCODING struct encoding other = {0};
        if (!event->n_codes || !definition->encoding || !text_after(definition->encoding, "cpu_") ||
            encode_sysfs(&catalog->machine, definition->encoding, &other, NULL) < 0 ||
            !other.event.n_codes || other.event.codes->type == event->codes->type)
            return;
        *APPEND(event->codes, event->n_codes) = other.event.codes[0];
        other.event.codes[0].cpus = NULL;
    }
}

static int expand_encoding(struct resolver *resolver, const struct definition *definition,
                           const struct request *request, struct resolved *out)
{
    AUTO_ENCODING struct encoding encoding = {0};
    if (encode_plain(&resolver->catalog->machine, definition->encoding, &encoding,
                     resolver->error) < 0)
        return -EINVAL;
    add_other_cores(resolver, definition, &encoding);
    encoding_modify(&encoding, request->modifiers);
    replace_string(&encoding.description, definition->description);
    set_native(out, request->name, &encoding);
    return 0;
}

/* Whether libpfm4 cannot tell a misspelt term from a real one. */
static bool cannot_check(struct catalog *catalog)
{
    return !pfm_core(catalog_pfm(catalog));
}

static int expand_term(struct resolver *resolver, size_t index, const char *term,
                       const struct request *request, struct resolved *out)
{
    struct catalog *catalog = resolver->catalog;
    if (streq(term, MAX_HZ_OPERAND)) {
        formula_push_constant(&out->formula, catalog->machine.max_hz);
        return 0;
    }
    AUTO_FREE char *name =
        *request->modifiers ? xasprintf("%s:%s", term, request->modifiers) : xstrdup(term);
    int result = expand(resolver, name, index, out);
    if (result != -ENOENT && result != -EINVAL)
        return result;
    /* PAPI's tables name events that only a later libpfm4 knows. */
    const struct definition *definition = &catalog->definitions.items[index];
    bool foreign = !machine_is_here(&catalog->machine) && cannot_check(catalog);
    if (definition->origin == ORIGIN_USER &&
        (result == -EINVAL || (!foreign && !name_after(definition->name, "PAPI_"))))
        return result;
    struct error reason = *resolver->error;
    if (result == -ENOENT && cannot_check(catalog))
        error_format(&reason, "libpfm4 has no tables for this CPU here, so %s has no code", term);
    else if (result == -ENOENT)
        error_format(&reason, "libpfm4 knows no event %s on this CPU", term);
    resolved_release(out);
    resolved_set_absent(out, name, reason.text);
    return 0;
}

static void take_natives(struct resolved *whole, struct resolved *part)
{
    for (size_t i = 0; i < part->n_natives; i++)
        if (formula_list_operand(&whole->formula, part->formula.operands[i]) == whole->n_natives) {
            *APPEND(whole->natives, whole->n_natives) = part->natives[i];
            part->natives[i] = (struct encoding){0};
        }
}

static int expand_formula(struct resolver *resolver, size_t index, const struct request *request,
                          struct resolved *out)
{
    const struct formula *formula = &resolver->catalog->definitions.items[index].formula;
    struct resolved *terms = xcalloc(formula->n_operands, sizeof(*terms));
    int result = 0;
    for (size_t i = 0; result == 0 && i < formula->n_operands; i++)
        if ((result = expand_term(resolver, index, formula->operands[i], request, &terms[i])) == 0)
            take_natives(out, &terms[i]);
    for (size_t i = 0; result == 0 && i < formula->n_steps; i++) {
        const struct formula_step *step = &formula->steps[i];
        if (step->kind != STEP_OPERAND)
            *APPEND(out->formula.steps, out->formula.n_steps) = *step;
        else if (out->formula.n_steps <= FORMULA_STEP_LIMIT)
            formula_append(&out->formula, &terms[step->operand].formula);
        else
            result = FAIL(resolver->error, E2BIG, "it grows to over %d steps", FORMULA_STEP_LIMIT);
    }
    for (size_t i = 0; i < formula->n_operands; i++)
        resolved_release(&terms[i]);
    free(terms);
    return result < 0 ? result : formula_check(&out->formula, resolver->error);
}

static int expand_definition(struct resolver *resolver, size_t index, const struct request *request,
                             struct resolved *out)
{
    const struct definition *definition = &resolver->catalog->definitions.items[index];
    int result = 0;
    resolver->depth++;
    if (definition->problem)
        result = FAIL(resolver->error, EINVAL, "%s", definition->problem);
    else if (definition->absence)
        resolved_set_absent(out, request->name, definition->absence);
    else if (definition->encoding)
        result = expand_encoding(resolver, definition, request, out);
    else
        result = expand_formula(resolver, index, request, out);
    resolver->depth--;
    /* Past a limit, the chain of definitions would crowd out the cause. */
    if (result < 0 && (result != -E2BIG || !resolver->depth))
        error_format(resolver->error, "%s:%d: %s: %s", definition->file, definition->line,
                     definition->name, resolver->error->text);
    if (result < 0)
        return result;
    free(out->description);
    out->description =
        definition->description ? xstrdup(definition->description) : preset_describe(request->bare);
    out->note = xstrdup(definition->note);
    out->source = xasprintf("%s:%d", definition->file, definition->line);
    return 0;
}

/* The latest definition that can be counted here; failing that, the latest. */
static int expand_best(struct resolver *resolver, long index, const struct request *request,
                       struct resolved *out)
{
    struct catalog *catalog = resolver->catalog;
    const struct definition *items = catalog->definitions.items, *latest = &items[index];
    int result = expand_definition(resolver, index, request, out);
    if (result == 0 &&
        (!resolved_reason(out) || (!machine_is_here(&catalog->machine) && cannot_check(catalog))))
        return 0;
    if ((result < 0 || latest->absence) && latest->origin == ORIGIN_USER)
        return result;
    struct error first = *resolver->error;
    while ((index = items[index].previous) >= 0 && resolver->lookups++ < LOOKUP_LIMIT) {
        AUTO_RESOLVED struct resolved earlier = {0};
        if (expand_definition(resolver, index, request, &earlier) < 0 || resolved_reason(&earlier))
            continue;
        if (latest->origin == ORIGIN_USER)
            definitions_complain(&catalog->definitions, latest->file, latest->line,
                                 "%s: %s; %s is used instead", latest->name, resolved_reason(out),
                                 earlier.source);
        resolved_release(out);
        *out = earlier;
        earlier = (struct resolved){0};
        return 0;
    }
    if (result < 0) {
        resolved_release(out);
        resolved_set_absent(out, request->name, first.text);
    }
    return 0;
}

static int expand_elsewhere(struct resolver *resolver, const struct request *request,
                            struct resolved *out)
{
    struct catalog *catalog = resolver->catalog;
    AUTO_FREE char *preset = preset_describe(request->bare);
    const char *other = definitions_find_elsewhere(&catalog->definitions, request->bare);
    /* Without tables for this CPU, libpfm4 cannot say that an event is not one of its own. */
    if (!preset && !other && !(resolver->depth && cannot_check(catalog)))
        other = pfm_find_elsewhere(catalog_pfm(catalog), request->bare);
    if (!preset && !other) {
        snprintf(resolver->unknown, sizeof(resolver->unknown), "%s", request->bare);
        return FAIL(resolver->error, ENOENT, "unknown event \"%.200s\"", request->name);
    }
    const char *pmu = *catalog->machine.pmu ? catalog->machine.pmu : "unknown to libpfm4";
    AUTO_FREE char *reason =
        preset ? xasprintf("no table defines %s for this CPU (%s)", request->bare, pmu)
               : xasprintf("%s is an event of other PMUs, such as %s, and not of this CPU (%s)",
                           request->bare, other, pmu);
    resolved_set_absent(out, request->name, reason);
    out->description = TAKE(preset);
    out->undefined = true;
    return 0;
}

static int expand_request(struct resolver *resolver, const struct request *request, size_t before,
                          struct resolved *out)
{
    struct catalog *catalog = resolver->catalog;
    AUTO_ENCODING struct encoding encoding = {0};
    int result = encode_plain(&catalog->machine, request->bare, &encoding, resolver->error);
    if (result == -ENOENT) {
        const struct definitions *definitions = catalog_definitions(catalog);
        long index = definitions_find(definitions, request->bare, MIN(before, definitions->count));
        if (index >= 0)
            return expand_best(resolver, index, request, out);
        result = encode_tracepoint(&catalog->machine, request->bare, &encoding);
    }
    if (result == -ENOENT)
        result = encode_pfm(catalog_pfm(catalog), request->bare, &encoding, resolver->error);
    if (result == -ENOENT)
        return expand_elsewhere(resolver, request, out);
    if (result < 0)
        return result;
    encoding_modify(&encoding, request->modifiers);
    set_native(out, request->name, &encoding);
    return 0;
}

/* Only definitions below index `before` count, so none can lead back to itself. */
static int expand(struct resolver *resolver, const char *name, size_t before, struct resolved *out)
{
    if (resolver->depth > NESTING_LIMIT || resolver->lookups++ > LOOKUP_LIMIT)
        return FAIL(resolver->error, E2BIG, "it nests over %d deep or has over %d terms in all",
                    NESTING_LIMIT, LOOKUP_LIMIT);
    const struct texts *given = &resolver->catalog->given;
    for (size_t i = 0; i < given->count; i++)
        if (name_equal(name, given->items[i])) {
            set_native(out, name, &(struct encoding){.scale = 1});
            return 0;
        }
    AUTO_FREE char *bare = xstrdup(name);
    AUTO_BUF struct buf modifiers = {0};
    for (char *colon;
         (colon = strrchr(bare, ':')) && colon[1] && !colon[1 + strspn(colon + 1, "ukh")];
         *colon = '\0')
        buf_puts(&modifiers, colon + 1);
    return expand_request(resolver, &(struct request){name, bare, buf_text(&modifiers)}, before,
                          out);
}

static int resolve(struct catalog *catalog, const char *name, bool suggest,
                   struct resolved *resolved, struct error *error)
{
    struct error cause = {0};
    struct resolver resolver = {catalog, &cause};
    int result = expand(&resolver, name, SIZE_MAX, resolved);
    if (result == -ENOENT && suggest)
        catalog_suggest(catalog, resolver.unknown, &cause);
    if (result < 0)
        error_format(error, "%s", cause.text);
    return result;
}

int resolve_event(struct catalog *catalog, const char *name, struct resolved *resolved,
                  struct error *error)
{
    return resolve(catalog, name, true, resolved, error);
}

int resolve_quickly(struct catalog *catalog, const char *name, struct resolved *resolved,
                    struct error *error)
{
    return resolve(catalog, name, false, resolved, error);
}
