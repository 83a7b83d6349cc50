#include "lib/analysis/scaling.h"

#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

#define DOMAIN_BIT(domain) (1U << (domain))

/* 0 where it is not known. */
static double group_size(const struct scaling_group *group)
{
    if (group->ranks > 0 || group->threads > 0)
        return (double)MAX(group->ranks, 1) * (double)MAX(group->threads, 1);
    return (double)MAX(group->cpu_count, 0);
}

static const char *group_tags(const struct scaling_group *group)
{
    return group->tags && !streq(group->tags, "{}") ? group->tags : "";
}

static int compare_figures(double a, double b)
{
    return (a > b) - (a < b);
}

/* Among equal sizes the fastest goes first, so that it is the reference. */
static int compare_groups(const void *first, const void *second)
{
    const struct scaling_group *a = first, *b = second;
    int order = strverscmp(group_tags(a), group_tags(b));
    if (!order)
        order = compare_figures(group_size(a), group_size(b));
    if (!order)
        order = compare_figures(a->runtime_s, b->runtime_s);
    return order ? order : compare_figures((double)a->ranks, (double)b->ranks);
}

static double group_energy(const struct scaling_group *group, unsigned domains)
{
    double sum = domains ? 0 : NAN;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        if (domains & DOMAIN_BIT(domain))
            sum += group->energy_j[domain];
    return sum;
}

/* Energies compare only over the same meters: take the widest set that the most groups have. */
static unsigned choose_domains(const struct scaling_group *groups, size_t count)
{
    const unsigned package = DOMAIN_BIT(DOMAIN_PACKAGE), dram = DOMAIN_BIT(DOMAIN_DRAM),
                   gpu = DOMAIN_BIT(DOMAIN_GPU);
    const unsigned choices[] = {
        DOMAIN_BIT(DOMAIN_NODE), package | dram | gpu, package | gpu, package | dram, package, gpu};
    unsigned best = 0;
    size_t most = 0;
    for (size_t choice = 0; choice < ARRAY_LEN(choices); choice++) {
        size_t measured = 0;
        for (size_t i = 0; i < count; i++)
            measured += !isnan(group_energy(&groups[i], choices[choice]));
        if (measured > most) {
            most = measured;
            best = choices[choice];
        }
    }
    return best;
}

static json_t *point_json(const struct scaling_group *group, const struct scaling_group *reference,
                          unsigned domains)
{
    double size = group_size(group), speedup = reference->runtime_s / group->runtime_s;
    json_t *point = json_object();
    json_object_set_new(point, "ranks", json_known(group->ranks));
    json_object_set_new(point, "threads", json_known(group->threads));
    json_object_set_new(point, "nodes", json_known(group->nodes));
    json_object_set_new(point, "cpus", json_count(size));
    json_object_set_new(point, "runs", json_integer(group->runs));
    json_object_set_new(point, "unknown_outcomes", json_integer(group->unknown_outcomes));
    json_object_set_new(point, "runtime_s", json_figure(group->runtime_s));
    json_object_set_new(point, "runtime_stddev_s", json_figure(group->runtime_stddev_s));
    json_object_set_new(point, "speedup", json_figure(speedup));
    json_object_set_new(point, "efficiency", json_figure(speedup * group_size(reference) / size));
    json_object_set_new(point, "weak_efficiency", json_figure(speedup));
    json_object_set_new(point, "core_hours", json_figure(size * group->runtime_s / 3600));
    json_object_set_new(point, "energy_j", json_figure(group_energy(group, domains)));
    return point;
}

static json_t *study_json(const struct scaling_group *groups, size_t count)
{
    unsigned domains = choose_domains(groups, count);
    json_t *names = json_array(), *points = json_array();
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        if (domains & DOMAIN_BIT(domain))
            json_array_append_new(names, json_string(domain_names[domain]));

    size_t fastest = 0, cheapest = count;
    double least_j = INFINITY;
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(points, point_json(&groups[i], groups, domains));
        if (groups[i].runtime_s < groups[fastest].runtime_s)
            fastest = i;
        if (group_energy(&groups[i], domains) < least_j) {
            least_j = group_energy(&groups[i], domains);
            cheapest = i;
        }
    }
    json_t *tags = json_loads(group_tags(groups), 0, NULL);
    return json_pack("{so so sO sO sO? so}", "tags", tags ? tags : json_object(), "energy_domains",
                     names, "reference", json_array_get(points, 0), "fastest",
                     json_array_get(points, fastest), "cheapest", json_array_get(points, cheapest),
                     "points", points);
}

json_t *scaling_json(const char *app, const struct scaling_group *groups, size_t count)
{
    AUTO_FREE struct scaling_group *sorted = xcalloc(count, sizeof(*sorted));
    size_t usable = 0;
    for (size_t i = 0; i < count; i++)
        if (group_size(&groups[i]) > 0 && groups[i].runtime_s > 0)
            sorted[usable++] = groups[i];
    qsort(sorted, usable, sizeof(*sorted), compare_groups);

    json_t *studies = json_array();
    for (size_t first = 0, end = 0; first < usable; first = end) {
        while (end < usable && streq(group_tags(&sorted[end]), group_tags(&sorted[first])))
            end++;
        json_array_append_new(studies, study_json(&sorted[first], end - first));
    }
    return json_pack("{so so}", "app", json_text(app), "studies", studies);
}
