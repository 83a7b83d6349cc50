#include "lib/events/definitions.h"

#include <stdarg.h>

#include "lib/util/alloc.h"

static void definition_release(struct definition *definition)
{
    free(definition->name);
    formula_release(&definition->formula);
    free(definition->encoding);
    free(definition->absence);
    free(definition->problem);
    free(definition->description);
    free(definition->note);
}

void definitions_release(struct definitions *definitions)
{
    for (size_t i = 0; i < definitions->count; i++)
        definition_release(&definitions->items[i]);
    free(definitions->items);
    json_decref(definitions->latest);
    json_decref(definitions->elsewhere);
    json_decref(definitions->standard);
    texts_release(&definitions->pmus);
    texts_release(&definitions->files);
    texts_release(&definitions->problems);
    *definitions = (struct definitions){0};
}

static char *folded(const char *name)
{
    char *key = xstrdup(name);
    for (char *c = key; *c; c++)
        *c = name_fold(*c);
    return key;
}

json_t *name_index_get(const json_t *index, const char *name)
{
    AUTO_FREE char *key = folded(name);
    return json_object_get(index, key);
}

void name_index_set(json_t **index, const char *name, json_t *value)
{
    AUTO_FREE char *key = folded(name);
    if (!*index)
        *index = json_object();
    json_object_set_new_nocheck(*index, key, value);
}

long definitions_find(const struct definitions *definitions, const char *name, size_t before)
{
    const json_t *latest = name_index_get(definitions->latest, name);
    long index = latest ? (long)json_integer_value(latest) : -1;
    while (index >= (long)before)
        index = definitions->items[index].previous;
    return index;
}

const char *definitions_find_elsewhere(const struct definitions *definitions, const char *name)
{
    return json_string_value(json_array_get(name_index_get(definitions->elsewhere, name), 1));
}

const char *definitions_add_file(struct definitions *definitions, const char *file)
{
    texts_add(&definitions->files, file);
    return definitions->files.items[definitions->files.count - 1];
}

void definitions_complain(struct definitions *definitions, const char *file, int line,
                          const char *format, ...)
{
    struct texts *problems = &definitions->problems;
    if (definitions->origin != ORIGIN_USER || problems->count > PROBLEM_LIMIT)
        return;
    char cause[512] = "from here on, unusable lines are no longer listed";
    if (problems->count < PROBLEM_LIMIT) {
        va_list args;
        va_start(args, format);
        vsnprintf(cause, sizeof(cause), format, args);
        va_end(args);
    }
    *APPEND(problems->items, problems->count) = xasprintf("%s:%d: %s", file, line, cause);
}

int definitions_add(struct definitions *definitions, struct definition *definition,
                    const char *other, struct error *error)
{
    if (definition->problem)
        definitions_complain(definitions, definition->file, definition->line, "%s: %s",
                             definition->name, definition->problem);
    if (definitions->count + json_object_size(definitions->elsewhere) >= DEFINITION_LIMIT) {
        definition_release(definition);
        return FAIL(error, E2BIG, "%s:%d: there are over %d definitions", definition->file,
                    definition->line, DEFINITION_LIMIT);
    }
    if (other) {
        name_index_set(&definitions->elsewhere, definition->name,
                       json_pack("[oo]", json_text(definition->name), json_text(other)));
        definition_release(definition);
        return 0;
    }
    definition->origin = definitions->origin;
    definition->previous = definitions_find(definitions, definition->name, definitions->count);
    name_index_set(&definitions->latest, definition->name,
                   json_integer((json_int_t)definitions->count));
    *APPEND(definitions->items, definitions->count) = *definition;
    return 0;
}
