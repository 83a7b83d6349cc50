#include "lib/runs/run.h"

#include "lib/runs/field.h"
#include "lib/runs/run_attachments.h"
#include "lib/util/alloc.h"

const char *const domain_names[] = {"package", "dram", "node", "gpu", ""};
const char *const run_state_names[] = {"running", "finished", "lost", ""};
const char *const run_outcome_names[] = {
    NULL, "completed", "failed", "out_of_memory", "timeout", "cancelled", "requeued", "killed", ""};
const char *const attribution_names[] = {NULL, "exact", "cpus", "apportioned", ""};
const char *const energy_method_names[] = {NULL, "measured", "apportioned", ""};
const char *const cpu_family_names[] = {NULL,    "intel", "xeon-phi", "amd", "arm",
                                        "power", "other", "mixed",    ""};

struct run *run_new(void)
{
    struct run *run = xcalloc(1, sizeof(*run));
    for (const struct run_field *field = run_fields; field->name; field++)
        if (field->type != FIELD_TEXT)
            field_set(run, field, NAN);
    return run;
}

#define COPY_ARRAY(copy, run, items, count, wanted)                                                \
    ((copy)->count = (wanted) ? (run)->count : 0,                                                  \
     (copy)->items = copy_array((run)->items, (copy)->count, sizeof(*(run)->items)))

struct run *run_copy(const struct run *run, unsigned parts)
{
    struct run *copy = xmemdup(run, 1, sizeof(*run));
    for (const struct run_field *field = run_fields; field->name; field++)
        if (field->type == FIELD_TEXT)
            RUN_FIELD(copy, field, char *) = xstrdup(RUN_FIELD(run, field, char *));

    copy->sharers = 0;
    copy->parts &= parts;
    COPY_ARRAY(copy, run, counters, n_counters, true);
    COPY_ARRAY(copy, run, node_totals, n_node_totals, true);
    COPY_ARRAY(copy, run, per_cpu, n_per_cpu, parts & RUN_CPUS);
    COPY_ARRAY(copy, run, steps, n_steps, parts & RUN_STEPS);
    COPY_ARRAY(copy, run, thread_times, n_thread_times, parts & RUN_THREADS);
    COPY_ARRAY(copy, run, memory, n_memory, parts & RUN_THREADS);
    ATTACHMENTS_FOREACH (each) {
        const void *object = parts & each->flag ? attachment_get(run, each) : NULL;
        attachment_set(copy, each, object ? each->copy(object) : NULL);
    }

    for (size_t i = 0; i < copy->n_counters; i++)
        copy->counters[i].name = xstrdup(copy->counters[i].name);
    for (size_t i = 0; i < copy->n_node_totals; i++)
        copy->node_totals[i].name = xstrdup(copy->node_totals[i].name);
    for (size_t i = 0; i < copy->n_per_cpu; i++)
        copy->per_cpu[i].values = xmemdup(copy->per_cpu[i].values, run->n_counters, sizeof(double));
    for (size_t i = 0; i < copy->n_steps; i++) {
        struct run_step *step = &copy->steps[i];
        step->name = xstrdup(step->name);
        step->app = xstrdup(step->app);
        step->values = xmemdup(step->values, run->n_counters, sizeof(double));
    }
    return copy;
}

struct run *run_share(const struct run *run)
{
    struct run *shared = (struct run *)run;
    __atomic_fetch_add(&shared->sharers, 1, __ATOMIC_RELAXED);
    return shared;
}

void run_drop_parts(struct run *run, unsigned parts)
{
    if (parts & RUN_CPUS) {
        while (run->n_per_cpu)
            free(run->per_cpu[--run->n_per_cpu].values);
        free(TAKE(run->per_cpu));
    }
    if (parts & RUN_STEPS) {
        while (run->n_steps) {
            struct run_step *step = &run->steps[--run->n_steps];
            free(step->name);
            free(step->app);
            free(step->values);
        }
        free(TAKE(run->steps));
    }
    if (parts & RUN_THREADS) {
        free(TAKE(run->thread_times));
        free(TAKE(run->memory));
        run->n_thread_times = run->n_memory = 0;
    }
    ATTACHMENTS_FOREACH (each)
        if (parts & each->flag && attachment_get(run, each)) {
            each->free(attachment_get(run, each));
            attachment_set(run, each, NULL);
        }
    run->parts &= ~parts;
}

void run_clear_totals(struct run *run)
{
    while (run->n_node_totals)
        free(run->node_totals[--run->n_node_totals].name);
    free(TAKE(run->node_totals));
}

/* A reload may have changed the counters between the two versions. */
static void reorder_values(double **values, const struct run *from, const struct run *to)
{
    AUTO_FREE double *old = *values;
    if (!old)
        return;
    *values = xcalloc(to->n_counters, sizeof(double));
    for (size_t i = 0; i < to->n_counters; i++) {
        int index = run_find_counter(from, to->counters[i].name);
        (*values)[i] = index < 0 ? NAN : old[index];
    }
}

#define MOVE_ARRAY(to, from, items, count)                                                         \
    (free((to)->items), (to)->items = TAKE((from)->items), (to)->count = (from)->count,            \
     (from)->count = 0)

void run_take_parts(struct run *run, struct run *older)
{
    unsigned lacking = older->parts & ~run->parts;
    run_drop_parts(run, lacking);
    if (lacking & RUN_CPUS) {
        MOVE_ARRAY(run, older, per_cpu, n_per_cpu);
        for (size_t i = 0; i < run->n_per_cpu; i++)
            reorder_values(&run->per_cpu[i].values, older, run);
    }
    if (lacking & RUN_STEPS) {
        MOVE_ARRAY(run, older, steps, n_steps);
        for (size_t i = 0; i < run->n_steps; i++)
            reorder_values(&run->steps[i].values, older, run);
    }
    for (size_t i = 0; i < MIN(run->n_steps, older->n_steps); i++)
        if (step_is_left_out(&run->steps[i])) {
            run->steps[i] = older->steps[i];
            older->steps[i] = (struct run_step){0};
            reorder_values(&run->steps[i].values, older, run);
        }
    if (lacking & RUN_THREADS) {
        MOVE_ARRAY(run, older, thread_times, n_thread_times);
        MOVE_ARRAY(run, older, memory, n_memory);
    }
    ATTACHMENTS_FOREACH (each)
        if (lacking & each->flag) {
            attachment_set(run, each, attachment_get(older, each));
            attachment_set(older, each, NULL);
        }
    run->parts |= lacking;
}

void run_free(struct run *run)
{
    if (!run || __atomic_fetch_sub(&run->sharers, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    run_drop_parts(run, RUN_ALL_PARTS);
    for (const struct run_field *field = run_fields; field->name; field++)
        if (field->type == FIELD_TEXT)
            free(RUN_FIELD(run, field, char *));
    for (size_t i = 0; i < run->n_counters; i++)
        free(run->counters[i].name);
    free(run->counters);
    run_clear_totals(run);
    free(run);
}

double energy_widest(const double energy_j[DOMAIN_COUNT])
{
    double cpu_j = add_measured(energy_j[DOMAIN_PACKAGE], energy_j[DOMAIN_DRAM]);
    return fmax(energy_j[DOMAIN_NODE], add_measured(cpu_j, energy_j[DOMAIN_GPU]));
}

double energy_widest_time(const double energy_j[DOMAIN_COUNT], const double metered_s[DOMAIN_COUNT])
{
    double widest_j = energy_widest(energy_j), power_w = 0, shortest_s = NAN;
    if (widest_j == energy_j[DOMAIN_NODE])
        return metered_s[DOMAIN_NODE];
    bool alike = true;
    for (int i = 0; i < DOMAIN_COUNT; i++)
        if (i != DOMAIN_NODE && !isnan(energy_j[i])) {
            power_w += energy_j[i] / metered_s[i];
            alike &= isnan(shortest_s) || shortest_s == metered_s[i];
            shortest_s = fmin(shortest_s, metered_s[i]);
        }
    return alike || !(power_w > 0) ? shortest_s : widest_j / power_w;
}

void run_metered_times(const struct run *run, double metered_s[DOMAIN_COUNT])
{
    for (int i = 0; i < DOMAIN_COUNT; i++)
        metered_s[i] =
            isnan(run->energy_j[i]) ? NAN : covered_time(run->metered_s[i], run->runtime_s);
}

/* One node's stored total falls behind its domains when the run goes on after a restart. But DRAM
 * whose packages went unmeasured makes no total. */
static bool total_is_given(const struct run *run)
{
    const double *energy_j = run->energy_j;
    return run->merged_nodes > 0 || isnan(energy_widest(energy_j)) ||
           (isnan(energy_j[DOMAIN_NODE]) && isnan(energy_j[DOMAIN_PACKAGE]) &&
            !isnan(energy_j[DOMAIN_DRAM]));
}

double run_energy_total(const struct run *run)
{
    return total_is_given(run) ? run->energy_total_j : energy_widest(run->energy_j);
}

double run_metered_total(const struct run *run)
{
    double metered_s[DOMAIN_COUNT];
    run_metered_times(run, metered_s);
    double widest_s = energy_widest_time(run->energy_j, metered_s);
    if (!total_is_given(run))
        return widest_s;
    return isnan(run->energy_total_j)
               ? NAN
               : covered_time(run->metered_total_s, covered_time(widest_s, run->runtime_s));
}

bool run_failed(const struct run *run)
{
    return run->outcome ? run->outcome != OUTCOME_COMPLETED
                        : run->exit_code != 0 && run->exit_code != -1;
}

/* RUN_IS_MEASURED in store/runs/find.h is the opposite, in SQL. */
bool run_is_claimed(const struct run *run)
{
    /* A run that an admin wrote by hand lacks `claimed`, and may well lack its CPU time. */
    bool empty = isnan(run->cpu_s) ? run->claimed != -1 : run->cpu_s <= 0;
    return run->claimed == 1 || (run->scope != SCOPE_SYSTEM && empty);
}

void run_copy_usual(struct run *to, const struct run *from)
{
    to->usual_runs = from->usual_runs;
    to->usual_unknown_outcomes = from->usual_unknown_outcomes;
    to->usual_runtime_s = from->usual_runtime_s;
    to->usual_runtime_stddev_s = from->usual_runtime_stddev_s;
}

int run_find_step(const struct run *run, const char *name)
{
    for (size_t i = run->n_steps; i-- > 0;)
        if (streq(run->steps[i].name, name))
            return (int)i;
    return -1;
}

int run_find_counter(const struct run *run, const char *name)
{
    for (size_t i = 0; i < run->n_counters; i++)
        if (streq(run->counters[i].name, name))
            return (int)i;
    return -1;
}

void run_list_add(struct run_list *list, struct run *run)
{
    *APPEND(list->runs, list->count) = run;
}

void run_list_release(struct run_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        run_free(list->runs[i]);
    free(list->runs);
    *list = (struct run_list){0};
}
