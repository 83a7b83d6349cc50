#include "daemon/jobs/job_tags.h"
#include "tests/unit/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_t *record = json_loadb((const char *)data, size, 0, NULL);
    struct job_event event;
    struct error error;
    AUTO_RUN struct run *run = run_new();
    if (job_event_parse_spooled(record, &event, &error) == 0)
        job_tags_give(run, NULL, event.tags);
    return 0;
}
