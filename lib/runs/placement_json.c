#include "lib/runs/placement_json.h"

#include "lib/profile/profile.h"
#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

static struct cpu_place find_place(const struct topology *topology, int cpu)
{
    const struct cpu_place *place = topology ? topology_find(topology, cpu) : NULL;
    return place ? *place : (struct cpu_place){cpu, -1, -1, -1, 0};
}

static json_t *append_object(json_t *array)
{
    json_t *object = json_object();
    json_array_append_new(array, object);
    return object;
}

static json_t *append_item(json_t *array, const struct run *run)
{
    json_t *item = append_object(array);
    json_put(item, "host", json_text(run->host));
    return item;
}

static json_t *put_array(json_t *object, const char *name)
{
    json_t *array = json_array();
    json_put(object, name, array);
    return array;
}

static void put_core(json_t *object, struct cpu_place place)
{
    json_put(object, "core", json_known(place.core));
    json_put(object, "package", json_known(place.package));
    json_put(object, "numa", json_known(place.numa));
}

static void put_cpu(json_t *object, const struct topology *topology, int cpu)
{
    json_put(object, "cpu", json_known(cpu));
    put_core(object, find_place(topology, cpu));
}

void placement_add_cpus(json_t *array, const struct run *run, const struct topology *topology,
                        const struct metrics *metrics)
{
    AUTO_FREE struct run_counter *counters =
        xmemdup(run->counters, run->n_counters, sizeof(*counters));
    struct run share = *run;
    share.counters = counters;
    share.cpu_count = 1;
    for (size_t i = 0; i < run->n_per_cpu; i++) {
        const struct run_cpu *cpu = &run->per_cpu[i];
        share.cpu_s = cpu->cpu_s;
        memcpy(share.energy_j, cpu->energy_j, sizeof(share.energy_j));
        for (size_t k = 0; k < run->n_counters; k++)
            counters[k].value = cpu->values[k];

        json_t *item = append_item(array, run);
        put_cpu(item, topology, cpu->cpu);
        json_put(item, "cpu_s", json_figure(cpu->cpu_s));
        figures_add_run(item, &share, metrics);
    }
}

/* One thread's time on one CPU, beside its time on all. */
struct visit {
    const struct run_thread *row;
    double thread_s;
    struct cpu_place place;
    const struct run_thread *longest; /* names the thread, whose name exec may have changed */
};

static int compare_integers(int a, int b)
{
    return (a > b) - (a < b);
}

static int compare_threads(const struct run_thread *a, const struct run_thread *b)
{
    return a->pid != b->pid ? compare_integers(a->pid, b->pid) : compare_integers(a->tid, b->tid);
}

static int by_thread(const void *left, const void *right)
{
    const struct visit *a = left, *b = right;
    int order = compare_threads(a->row, b->row);
    return order ? order : compare_integers(a->place.cpu, b->place.cpu);
}

/* A visit without a row stands for the CPU itself, and comes first. */
static int by_core(const void *left, const void *right)
{
    const struct visit *a = left, *b = right;
    if (a->place.core != b->place.core)
        return compare_integers(a->place.core, b->place.core);
    if (a->place.cpu != b->place.cpu)
        return compare_integers(a->place.cpu, b->place.cpu);
    return a->row && b->row ? compare_threads(a->row, b->row) : !b->row - !a->row;
}

/* By thread, with room for `extra` more. */
static struct visit *list_visits(const struct run *run, const struct topology *topology,
                                 size_t extra)
{
    size_t count = run->n_thread_times;
    struct visit *visits = xcalloc(count + extra, sizeof(*visits));
    for (size_t i = 0; i < count; i++)
        visits[i] = (struct visit){&run->thread_times[i], 0,
                                   find_place(topology, run->thread_times[i].cpu)};
    qsort(visits, count, sizeof(*visits), by_thread);
    for (size_t first = 0, end = 0; first < count; first = end) {
        double thread_s = NAN;
        const struct run_thread *longest = visits[first].row;
        for (; end < count && !compare_threads(visits[end].row, visits[first].row); end++) {
            thread_s = add_measured(thread_s, visits[end].row->cpu_s);
            if (visits[end].row->cpu_s > longest->cpu_s)
                longest = visits[end].row;
        }
        for (size_t i = first; i < end; i++) {
            visits[i].thread_s = thread_s;
            visits[i].longest = longest;
        }
    }
    return visits;
}

static void put_thread(json_t *object, const struct run_thread *row)
{
    AUTO_FREE char *name = xstrndup(row->name, strnlen(row->name, sizeof(row->name)));
    json_put(object, "pid", json_known(row->pid));
    json_put(object, "tid", json_known(row->tid));
    json_put(object, "name", json_text(name));
}

static void put_share(json_t *object, const struct visit *visit)
{
    json_put(object, "cpu_s", json_figure(visit->row->cpu_s));
    json_put(object, "percent", json_figure(100 * ratio(visit->row->cpu_s, visit->thread_s)));
}

static void add_to_member(json_t *object, const char *name, double value)
{
    json_put(object, name, json_figure(add_measured(json_get_figure(object, name), value)));
}

static int rank_of(const struct run *run, int pid)
{
    const struct profile_table *ranks = run->profile ? &run->profile->tables[PROFILE_RANKS] : NULL;
    for (size_t i = 0; pid && ranks && i < ranks->count; i++)
        if (ranks->rows[i].pid == pid)
            return ranks->rows[i].rank;
    return -1;
}

void placement_add_threads(json_t *array, const struct run *run, const struct topology *topology)
{
    AUTO_FREE struct visit *visits = list_visits(run, topology, 0);
    json_t *thread = NULL, *cpus = NULL;
    for (size_t i = 0; i < run->n_thread_times; i++) {
        const struct visit *visit = &visits[i];
        if (i == 0 || compare_threads(visit->row, visit[-1].row)) {
            thread = append_item(array, run);
            put_thread(thread, visit->longest);
            json_put(thread, "rank", json_known(rank_of(run, visit->row->pid)));
            json_put(thread, "cpu_s", json_figure(visit->thread_s));
            json_put(thread, "wait_s", json_null());
            cpus = put_array(thread, "cpus");
        }
        add_to_member(thread, "wait_s", visit->row->wait_s);
        json_t *cpu = append_object(cpus);
        put_cpu(cpu, topology, visit->place.cpu);
        put_share(cpu, visit);
    }
}

void placement_add_cores(json_t *array, const struct run *run, const struct topology *topology)
{
    struct cpus given = {0};
    bool given_known = run->cpus && cpus_parse(run->cpus, &given, NULL) == 0;
    struct cpus shown = given;
    if (topology)
        cpus_unite(&shown, &topology->online);

    size_t count = run->n_thread_times;
    AUTO_FREE struct visit *visits = list_visits(run, topology, (size_t)cpus_count(&shown));
    CPUS_FOREACH (cpu, &shown)
        visits[count++].place = find_place(topology, cpu);
    qsort(visits, count, sizeof(*visits), by_core);

    json_t *cpus = NULL, *cpu = NULL, *threads = NULL;
    for (size_t i = 0; i < count; i++) {
        struct cpu_place place = visits[i].place;
        bool new_cpu = i == 0 || place.cpu != visits[i - 1].place.cpu;
        if (new_cpu && (i == 0 || place.core < 0 || place.core != visits[i - 1].place.core)) {
            json_t *core = append_item(array, run);
            put_core(core, place);
            cpus = put_array(core, "cpus");
        }
        if (new_cpu) {
            cpu = append_object(cpus);
            json_put(cpu, "cpu", json_known(place.cpu));
            json_put(cpu, "given",
                     given_known ? json_boolean(cpus_has(&given, place.cpu)) : json_null());
            json_put(cpu, "cpu_s", json_figure(run->n_thread_times ? 0 : NAN));
            threads = put_array(cpu, "threads");
        }
        if (visits[i].row) {
            json_t *thread = append_object(threads);
            put_thread(thread, visits[i].longest);
            put_share(thread, &visits[i]);
            add_to_member(cpu, "cpu_s", visits[i].row->cpu_s);
        }
    }
}

void placement_add_memory(json_t *array, const struct run *run)
{
    for (size_t i = 0; i < run->n_memory; i++) {
        json_t *item = append_item(array, run);
        json_put(item, "numa", json_known(run->memory[i].numa));
        json_put(item, "bytes", json_count(run->memory[i].bytes));
    }
}
