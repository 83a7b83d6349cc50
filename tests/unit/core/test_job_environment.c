/* What schedulers' variables say of a job. */
#include "lib/accounting/job_environment.h"
#include "lib/util/buf.h"
#include "tests/unit/check.h"

/* The entries are between spaces, and the JSON has ' for ". */
static void expect(const char *entries, const char *id, const char *wanted)
{
    AUTO_BUF struct buf block = {0};
    char kept[JOB_VARIABLES_BYTES];
    for (const char *at = entries; *at; at++)
        buf_putc(&block, *at == ' ' ? '\0' : *at);
    AUTO_JSON json_t *fields = json_object();
    job_environment_describe(kept, job_environment_select(block.data, block.length, kept), id,
                             fields);
    AUTO_FREE char *text = json_dumps(fields, JSON_COMPACT);
    for (char *at = text; (at = strchr(at, '"'));)
        *at = '\'';
    assert_string_equal(text, wanted);
}

static void another_jobs_variables_give_a_name_at_most(UNUSED void **state)
{
    expect("SLURM_JOB_ID=70 SLURM_JOB_NAME=a SLURM_JOB_ACCOUNT=b", "7", "{'name':'a'}");
    expect("JOB_NAME=a QUEUE=q", "7", "{}");
    expect("SLURM_JOB_ID=6 SLURM_JOB_NAME=a PBS_JOBID=7.pbs PBS_QUEUE=q", "7", "{'partition':'q'}");
    expect("SLURM_JOB_SLUID=sX SLURM_JOB_QOS=low SLURM_JOB_QOS=high", "sX", "{'qos':'low'}");
}

static void an_array_is_never_younger_than_its_task(UNUSED void **state)
{
    expect("SLURM_JOB_ID=7 SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=0", "7",
           "{'array_job_id':'7','array_task_id':0}");
    expect("SLURM_JOB_ID=7 SLURM_ARRAY_JOB_ID=8 SLURM_ARRAY_TASK_ID=0", "7", "{}");
    expect("SLURM_JOB_ID=7 SLURM_ARRAY_JOB_ID=6 SLURM_ARRAY_TASK_ID=x", "7", "{}");
}

static void memory_is_known_only_where_it_is_unambiguous(UNUSED void **state)
{
    expect("SLURM_JOB_ID=7 SLURM_MEM_PER_CPU=2 SLURM_JOB_CPUS_PER_NODE=4(x2)", "7",
           "{'memory_limit_bytes':8388608}");
    expect("SLURM_JOB_ID=7 SLURM_MEM_PER_CPU=2 SLURM_JOB_CPUS_PER_NODE=4,2", "7", "{}");
    expect("SLURM_JOB_ID=7 SLURM_MEM_PER_CPU=2 SLURM_MEM_PER_NODE=9", "7", "{}");
    expect("SLURM_JOB_ID=7 SLURM_MEM_PER_NODE=0", "7", "{}");
}

static void a_component_has_its_own_variables(UNUSED void **state)
{
    expect("SLURM_JOB_ID=7 SLURM_JOB_ID_HET_GROUP_0=7 SLURM_JOB_ID_HET_GROUP_1=9 SLURM_JOB_QOS=a "
           "SLURM_JOB_NAME=a SLURM_JOB_NAME_HET_GROUP_1=b SLURM_CLUSTER_NAME=c",
           "9", "{'name':'b','cluster':'c','het_job_id':'7','het_job_offset':1}");
}

static void no_other_variable_is_kept_and_none_overflows(UNUSED void **state)
{
    static const char *const names[] = {"SLURM_JOB_NAME", "SLURM_JOB_NAMES", "TOKEN", "X_JOB_ID"};
    unsigned seed = 16;
    for (int round = 0; round < 500; round++) {
        AUTO_BUF struct buf block = {0};
        char kept[JOB_VARIABLES_BYTES];
        for (int count = 1 + rand_r(&seed) % 40; count > 0; count--) {
            int name = rand_r(&seed) % (int)ARRAY_LEN(names);
            buf_printf(&block, "%s=%s%*s", names[name], name ? "secret" : "", rand_r(&seed) % 600,
                       "");
            buf_putc(&block, '\0');
        }
        size_t size = job_environment_select(block.data, block.length, kept);
        assert_true(size <= sizeof(kept) && (!size || !kept[size - 1]));
        assert_null(memmem(kept, size, "secret", strlen("secret")));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_jobs_variables_give_a_name_at_most),
        cmocka_unit_test(an_array_is_never_younger_than_its_task),
        cmocka_unit_test(memory_is_known_only_where_it_is_unambiguous),
        cmocka_unit_test(a_component_has_its_own_variables),
        cmocka_unit_test(no_other_variable_is_kept_and_none_overflows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
