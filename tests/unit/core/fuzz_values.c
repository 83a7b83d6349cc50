/* The parsers of single values, of cgroup paths and of /proc. */
#include "collectors/tasks.h"
#include "lib/accounting/cgroup_pattern.h"
#include "lib/runs/job_id.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "lib/util/timefmt.h"
#include "tests/unit/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf text = {0}, out = {0};
    buf_add(&text, data, size);
    struct cpus cpus;
    struct task_stat stat;
    struct process_private facts = {0};
    struct job_match match;
    int64_t value;
    if (cpus_parse(text.data, &cpus, NULL) == 0)
        free(cpus_format(&cpus));
    if (time_parse(text.data, 0, &value, NULL) == 0)
        time_format(value);
    size_parse(text.data, &value, NULL);
    task_parse_stat(text.data, &stat);
    process_parse_environment(text.data, size, &facts);
    AUTO_JSON json_t *fields = json_object();
    struct spelling spellings[SPELLING_LIMIT];
    job_environment_describe(facts.job_variables, facts.job_variables_size, "7", fields);
    job_id_describe(text.data, fields);
    job_id_spellings(text.data, spellings);
    process_parse_mapping(text.data, &facts);
    for (const char *const *pattern = builtin_patterns; size < 512 && *pattern; pattern++)
        pattern_match(*pattern, text.data, &match);
    if (pattern_check(text.data, NULL) == 0)
        pattern_match(text.data, "/sys/fs/cgroup/a.slice/job_12", &match);
    text_add_printable(&out, text.data);
    if (!text_is_utf8(buf_text(&out)) || !text_is_utf8(text_repair_utf8(text.data)))
        abort();
    return 0;
}
