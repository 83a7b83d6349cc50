#include "daemon/jobs/job_facts.h"

#include "daemon/jobs/job_gpus.h"
#include "lib/accounting/job_environment.h"
#include "lib/runs/field.h"
#include "lib/util/alloc.h"
#include "lib/util/timefmt.h"

/* The members of a run, which have the names of a start's fields. The second goes with the first.
 */
static const char *const members[FACT_COUNT][2] = {
    [FACT_NAME] = {"name"},
    [FACT_ACCOUNT] = {"account"},
    [FACT_PARTITION] = {"partition"},
    [FACT_QOS] = {"qos"},
    [FACT_CLUSTER] = {"cluster"},
    [FACT_ARRAY] = {"array_job_id", "array_task_id"},
    [FACT_HET_JOB] = {"het_job_id", "het_job_offset"},
    [FACT_MEMORY_LIMIT] = {"memory_limit_bytes"},
    [FACT_TIME_LIMIT] = {"time_limit_s"},
};

static void set_member(struct run *run, const char *name, const json_t *fields)
{
    const struct run_field *field = run_fields;
    while (!streq(field->name, name))
        field++;
    const char *text = json_get_text(fields, name);
    if (field->type == FIELD_TEXT)
        replace_string(&RUN_FIELD(run, field, char *), text && *text ? text : NULL);
    else
        field_set(run, field, json_get_figure(fields, name));
}

static void set_fact(struct job *job, enum job_fact fact, const json_t *fields,
                     enum fact_source source)
{
    const char *deadline = json_get_text(fields, "deadline");
    job->facts.sources[fact] = source;
    for (size_t i = 0; i < ARRAY_LEN(members[fact]) && members[fact][i]; i++)
        set_member(job->run, members[fact][i], fields);
    if (fact == FACT_TIME_LIMIT &&
        (!deadline || time_parse(deadline, 0, &job->facts.deadline_us, NULL) < 0))
        job->facts.deadline_us = 0;
}

static bool has_fact(const json_t *fields, enum job_fact fact)
{
    const json_t *value = json_object_get(fields, members[fact][0]);
    return value && !json_is_null(value);
}

static void take_present(struct job *job, const json_t *fields, enum fact_source source)
{
    for (int fact = 0; fact < FACT_COUNT; fact++)
        if (has_fact(fields, fact) && source >= job->facts.sources[fact])
            set_fact(job, fact, fields, source);
}

void job_facts_give(struct job *job, const struct job_event *event)
{
    take_present(job, event->body, SOURCE_GIVEN);
    /* An epilog that names no GPU does not take back what the prolog gave. */
    if (event->gpus && (*event->gpus || event->action == JOB_START)) {
        job_gpus_give(job, event->gpus, BASIS_GIVEN);
        job->gpus.named_by_prolog = event->from_scheduler;
    }
    /* Nothing shows that an ordinary user may charge that account, or use that cluster's name. */
    for (int fact = FACT_ACCOUNT; !job_is_system(job) && fact <= FACT_HET_JOB; fact++)
        if (has_fact(event->body, fact))
            job->run->claimed = 1;
}

void job_facts_take_environment(struct job *job, const char *variables, size_t size,
                                enum fact_source source)
{
    AUTO_JSON json_t *fields = json_object();
    if ((job->locator != LOCATOR_CGROUP && source != SOURCE_LAUNCH) ||
        !job_environment_describe(variables, size, job->run->id, fields))
        return;
    /* What this environment lacks, a later task's cannot add. */
    for (int fact = 0; fact < (job_is_system(job) ? FACT_COUNT : FACT_NAME + 1); fact++)
        if (source > job->facts.sources[fact])
            set_fact(job, fact, fields, source);
    job_gpus_give(job, json_get_text(fields, "gpus"), BASIS_ENVIRONMENT);
    job->facts.described = true;
}

bool job_facts_want_environment(const struct job *job)
{
    return job->locator == LOCATOR_CGROUP && !job->facts.described;
}

void job_facts_read_id(struct job *job)
{
    AUTO_JSON json_t *fields = json_object();
    if (job_is_system(job))
        job_id_describe(job->run->id, fields);
    take_present(job, fields, SOURCE_CGROUP);
}

void job_facts_read_cgroup(struct job *job, const char *path)
{
    double bytes =
        job->facts.sources[FACT_MEMORY_LIMIT] < SOURCE_GIVEN ? cgroup_memory_limit(path) : NAN;
    if (isnan(bytes))
        return;
    job->run->memory_limit_bytes = bytes;
    job->facts.sources[FACT_MEMORY_LIMIT] = SOURCE_CGROUP;
}

int64_t job_deadline_us(const struct job *job)
{
    const struct run *run = job->run;
    if (job->facts.deadline_us || !(run->time_limit_s > 0))
        return job->facts.deadline_us;
    return run->start_us + llround(run->time_limit_s * US_PER_S);
}

json_t *job_facts_to_json(const struct job *job)
{
    char sources[FACT_COUNT + 1] = "";
    for (int fact = 0; fact < FACT_COUNT; fact++)
        sources[fact] = (char)('0' + job->facts.sources[fact]);
    return json_pack("[sIb]", sources, (json_int_t)job->facts.deadline_us, job->facts.described);
}

void job_facts_from_json(struct job *job, const json_t *state)
{
    const char *sources = json_string_value(json_array_get(state, 0));
    if (!sources && job->run->name)
        job->facts.sources[FACT_NAME] = SOURCE_GIVEN;
    for (int fact = 0; sources && fact < FACT_COUNT && sources[fact] >= '0'; fact++)
        job->facts.sources[fact] = MIN(sources[fact] - '0', SOURCE_GIVEN);
    job->facts.deadline_us = json_integer_value(json_array_get(state, 1));
    job->facts.described = json_is_true(json_array_get(state, 2));
}
