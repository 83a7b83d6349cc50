#include "collectors/events/selection.h"

#include "collectors/events/definition_files.h"
#include "collectors/events/plan.h"
#include "lib/events/generic.h"
#include "lib/util/alloc.h"

/* Groups opened for one name; it also ends a group that includes itself. */
#define GROUP_USE_LIMIT 32

struct selector {
    struct selection *selection;
    struct catalog *catalog;
    struct error *error;
    int groups;
    size_t found; /* names that exist here, selected now or before */
};

/* What to do with a name that has nothing to count here. */
enum absence { KEEP, DROP_UNDEFINED, DROP };

void selection_release(struct selection *selection)
{
    for (size_t i = 0; i < selection->n_events; i++) {
        free(selection->events[i].name);
        resolved_release(&selection->events[i].resolved);
    }
    free(selection->events);
    event_group_release(
        &(struct event_group){.metrics = selection->metrics, .n_metrics = selection->n_metrics});
    *selection = (struct selection){0};
}

/* Takes `resolved`, unless the name is there already. */
static int keep(struct selector *selector, const char *name, struct resolved *resolved)
{
    struct selection *selection = selector->selection;
    selector->found++;
    for (size_t i = 0; i < selection->n_events; i++)
        if (streq(selection->events[i].name, name))
            return 0;
    if (selection->n_events == EVENT_LIMIT)
        return FAIL(selector->error, E2BIG, "the event list has over %d events; shorten it",
                    EVENT_LIMIT);
    *APPEND(selection->events, selection->n_events) = (struct selected){xstrdup(name), *resolved};
    *resolved = (struct resolved){0};
    return 0;
}

static int add_event(struct selector *selector, const char *name, enum absence absence)
{
    AUTO_RESOLVED struct resolved resolved = {0};
    int result = resolve_event(selector->catalog, name, &resolved, selector->error);
    if (result < 0 || (absence != KEEP && resolved.undefined))
        return result;
    bool here = machine_is_here(&selector->catalog->machine);
    return absence == DROP && here && resolved_reason(&resolved) ? 0
                                                                 : keep(selector, name, &resolved);
}

static int add_matching(struct selector *selector, const char *pattern)
{
    AUTO_FREE char *prefix = xstrndup(pattern, strlen(pattern) - 1);
    AUTO_TEXTS struct texts names = {0};
    catalog_list_defined(selector->catalog, &names);
    int result = 0;
    for (size_t i = 0; result == 0 && i < names.count; i++)
        if (name_after(names.items[i], prefix))
            result = add_event(selector, names.items[i], DROP);
    return result;
}

static int add_operands(struct selector *selector, const struct formula *formula)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < formula->n_operands; i++)
        if (!metrics_is_figure(formula->operands[i]))
            result = add_event(selector, formula->operands[i], KEEP);
    return result;
}

static bool is_defined(struct catalog *catalog, const struct formula *formula)
{
    for (size_t i = 0; i < formula->n_operands; i++) {
        AUTO_RESOLVED struct resolved resolved = {0};
        if (!metrics_is_figure(formula->operands[i]) &&
            (resolve_quickly(catalog, formula->operands[i], &resolved, NULL) < 0 ||
             resolved.undefined))
            return false;
    }
    return true;
}

const struct formula *selection_formula(struct catalog *catalog, const struct metrics *metrics,
                                        size_t index)
{
    const struct formula *formula;
    for (size_t form = 0; (formula = metrics_formula(metrics, index, form)); form++)
        if (!metrics_form_objection(metrics, index, form, catalog->machine.family) &&
            is_defined(catalog, formula))
            break;
    return formula;
}

/* A built-in metric stands for the events of its formula. */
static int add_event_or_metric(struct selector *selector, const char *name, enum absence absence)
{
    int result = add_event(selector, name, absence);
    if (result != -ENOENT)
        return result;
    AUTO(metrics_unref) struct metrics *metrics = metrics_builtin();
    long index = metrics_find(metrics, name);
    if (index < 0)
        return result;
    const struct formula *formula = selection_formula(selector->catalog, metrics, index);
    if (formula)
        return add_operands(selector, formula);
    AUTO_RESOLVED struct resolved resolved = {0};
    resolved_set_absent(&resolved, name, "the events of this metric are not defined for this CPU");
    return absence == KEEP ? keep(selector, name, &resolved) : 0;
}

static int add_metric(struct selector *selector, struct group_metric *metric)
{
    int result = add_operands(selector, &metric->formula);
    if (result < 0)
        return result;
    selector->found++;
    struct selection *selection = selector->selection;
    *APPEND(selection->metrics, selection->n_metrics) = *metric;
    *metric = (struct group_metric){0};
    return 0;
}

static int add_name(struct selector *selector, const char *name, enum absence absence);

static int add_members(struct selector *selector, struct event_group *group)
{
    int result = 0, line = 0;
    for (size_t i = 0; result == 0 && i < group->n_events; i++) {
        const char *name = group->events[i].name;
        line = group->events[i].line;
        result = name[strlen(name) - 1] == '*' ? add_matching(selector, name)
                                               : add_name(selector, name, DROP_UNDEFINED);
    }
    for (size_t i = 0; result == 0 && i < group->n_metrics; i++) {
        line = group->metrics[i].line;
        result = add_metric(selector, &group->metrics[i]);
    }
    if (result < 0 && result != -ELOOP)
        error_format(selector->error, "%s:%d: %s", group->file, line, selector->error->text);
    return result;
}

static int add_name(struct selector *selector, const char *name, enum absence absence)
{
    struct generic_event generic;
    AUTO_GROUP struct event_group group = {0};
    int result = generic_find(name, &generic) ? -ENOENT
                                              : sources_read_group(selector->catalog->group_dir,
                                                                   name, &group, selector->error);
    if (result < 0)
        return result == -ENOENT ? add_event_or_metric(selector, name, absence) : result;
    if (++selector->groups > GROUP_USE_LIMIT)
        return FAIL(selector->error, ELOOP, "%s: the group includes itself, or over %d others",
                    group.file, GROUP_USE_LIMIT);
    size_t before = selector->found;
    if ((result = add_members(selector, &group)) < 0 || selector->found > before || absence != KEEP)
        return result;
    AUTO_RESOLVED struct resolved resolved = {0};
    AUTO_FREE char *reason = xasprintf("no event of the group %s is defined for this CPU", name);
    resolved_set_absent(&resolved, name, reason);
    resolved.description = xstrdup(group.description);
    return keep(selector, name, &resolved);
}

int selection_add(struct selection *selection, struct catalog *catalog, const char *name,
                  struct error *error)
{
    struct error cause = {0};
    int result = add_name(&(struct selector){selection, catalog, &cause}, name, KEEP);
    if (result < 0)
        error_format(error, "%s", cause.text);
    return result;
}
